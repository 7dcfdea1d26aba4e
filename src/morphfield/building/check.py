"""What a build would read, repair or leave out, before any long run."""

from dataclasses import replace

import numpy as np
import pandas as pd

from morphfield.analysis.outliers import MOST_COMPARED, OutlierScores
from morphfield.building.regions import restricted
from morphfield.building.settings import as_landmarks, rules_for
from morphfield.building.stages import membership_for
from morphfield.cohort.defects import with_duplicates_noted
from morphfield.cohort.enrolment import Enrolment
from morphfield.cohort.intake import FEWEST_SUBJECTS, Admission, included, prepared
from morphfield.cohort.landmarks import anchoring_landmarks
from morphfield.cohort.sizes import have_sizes_apart
from morphfield.cohort.verdict import Verdict
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, evenly_chosen, lengths
from morphfield.geometry.shape import Shape, spread_over
from morphfield.grooming.groomed import Finding
from morphfield.grooming.subject import Subject
from morphfield.io.specimens import CLASS
from morphfield.options.declaration import task
from morphfield.options.groups import CheckOptions, Settings
from morphfield.study.records import Record, record_table
from morphfield.wording import log

UNUSUAL_PROPORTIONS = "has very unusual proportions, and may not belong; a build says whether it is an outlier"


@task(CheckOptions)
def check(options: CheckOptions) -> pd.DataFrame:
    """A row for each subject, with its status and what was found."""
    enrolment = Enrolment.of(options.inputs, options, bool(options.pair))
    if enrolment.holds_landmarks and not options.points_are_given:
        options = as_landmarks(options)
    admission = Admission(fewest=1, include=included(enrolment.sources, options.include))
    rules = rules_for(options, enrolment.objects, enrolment.images is not None)
    enrolment = (enrolment.with_images() if rules.images else enrolment).with_scales(options.scale)
    with Runner(options.jobs, options.progress) as runner:
        subjects, _ = prepared(enrolment.sources, rules, admission, runner)
        subjects, regions = restricted(subjects, options, admission, runner)
        subjects = with_duplicates_noted(_in_one_unit(subjects, options, enrolment.covariates, admission, runner))
    subjects = _with_proportions_noted(subjects)
    if regions:
        log.info("only a region would be modelled, and the sizes are those of it")
    anchoring_landmarks(subjects, options.landmarks)
    records = {s.id: Record.of_complex({name: Record.of_object(s, name) for name in s.objects}) for s in subjects}
    records |= {id_: records[id_].noting(cause) for id_, cause in admission.doubted.items() if id_ in records}
    table = record_table(records | {each.id: Record.of_excluded(each) for each in admission.excluded}, subjects[0].dim)
    table.insert(3, "points", pd.Series({each.id: len(next(iter(each.shapes.values())).points) for each in subjects}))
    table = table.drop(columns="mirrored")
    return table.join(enrolment.covariates[CLASS]) if CLASS in enrolment.covariates else table


def _with_proportions_noted(subjects: list[Subject]) -> list[Subject]:
    """With no correspondence yet, the outlier score sees only the proportions that no pose changes."""
    members, note = evenly_chosen(len(subjects), MOST_COMPARED), Finding(UNUSUAL_PROPORTIONS, repaired=False)
    for name in subjects[0].objects:
        rows = np.array([_proportions(subject.objects[name].shape.bare()) for subject in subjects])
        is_far = OutlierScores.of(rows - np.median(rows, axis=0), members).is_far
        subjects = [
            replace(subject, objects=subject.objects | {name: subject.objects[name].noting(note)}) if far else subject
            for subject, far in zip(subjects, is_far, strict=True)
        ]
    return subjects


def _proportions(shape: Shape) -> FloatArray:
    """Its extents along its principal axes, and its least and greatest reach, as shares of the radius."""
    (centre, radius), points = shape.centre_and_radius(), spread_over(shape, 500)
    extents = np.sqrt(np.maximum(np.linalg.eigvalsh(np.cov(points.T)), 0))
    return np.append(extents, np.quantile(lengths(points - centre), [0.1, 0.9])) / radius


def _in_one_unit(
    subjects: list[Subject], options: CheckOptions, covariates: pd.DataFrame, admission: Admission, runner: Runner
) -> list[Subject]:
    """Only shape can tell a unit from a small species, so where sizes lie apart, the subjects are matched roughly."""
    if len(subjects) < FEWEST_SUBJECTS or not have_sizes_apart(subjects):
        return subjects
    is_given = options.points_are_given or any(own.resampled for own in subjects[0].objects.values())
    membership = membership_for(
        subjects, Settings(method="given" if is_given else "equal"), options, covariates, admission
    )
    matched = membership.matched(subjects, set(), runner)
    verdicts = [Verdict(wrong_unit=verdict.wrong_unit) for verdict in matched.verdicts]
    ids = {each.subject.id for each in membership.without_errors(matched.registered, verdicts)}
    return [subject for subject in subjects if subject.id in ids]
