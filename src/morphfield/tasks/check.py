"""What a build would read, repair or leave out, before any long run."""

import pandas as pd

from morphfield.cohort.enrolment import Enrolment
from morphfield.cohort.intake import Admission, included, prepared
from morphfield.cohort.landmarks import anchoring_landmarks
from morphfield.cohort.screening import screened
from morphfield.execution.runner import Runner
from morphfield.options.declaration import task
from morphfield.options.groups import CheckOptions
from morphfield.pipeline.restricting import restricted
from morphfield.pipeline.settings import rules_for
from morphfield.study.records import Record, record_table
from morphfield.wording import log


@task(CheckOptions)
def check(options: CheckOptions) -> pd.DataFrame:
    """A row for each subject, with its status and what was found."""
    enrolment = Enrolment.of(options.inputs, options, bool(options.pair))
    admission = Admission(fewest=1, include=included(enrolment.sources, options.include))
    rules = rules_for(options, enrolment.objects, enrolment.images is not None)
    enrolment = (enrolment.with_images() if rules.images else enrolment).with_scales(options.scale)
    with Runner(options.jobs, options.progress) as runner:
        subjects, regions = restricted(
            prepared(enrolment.sources, rules, admission, runner), options, admission, runner
        )
    subjects = screened(subjects)
    if regions:
        log.info("only a region would be modelled, and the sizes are those of it")
    anchoring_landmarks(subjects, options.landmarks)
    records = {s.id: Record.of_complex({name: Record.of_object(s, name) for name in s.objects}) for s in subjects}
    records |= {id_: records[id_].noting(cause) for id_, cause in admission.doubted.items() if id_ in records}
    table = record_table(records | {each.id: Record.of_excluded(each) for each in admission.excluded}, subjects[0].dim)
    table.insert(3, "points", pd.Series({each.id: len(next(iter(each.shapes.values())).points) for each in subjects}))
    return table.drop(columns="mirrored")
