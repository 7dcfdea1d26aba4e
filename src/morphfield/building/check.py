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
from morphfield.covariates.persons import IMAGE, INSTANCE
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, evenly_chosen, lengths
from morphfield.geometry.shape import Shape, spread_over
from morphfield.grooming.groomed import Finding
from morphfield.grooming.subject import Subject
from morphfield.io.specimens import CLASS
from morphfield.options.commands import CheckOptions
from morphfield.options.declaration import task
from morphfield.options.groups import Settings
from morphfield.study.records import Record, record_table
from morphfield.wording import log

UNUSUAL_PROPORTIONS = "has very unusual proportions, and may not belong; a build says whether it is an outlier"


@task(CheckOptions)
def check(options: CheckOptions) -> pd.DataFrame:
    """Returns a table with a row for each subject, with its status and what was found."""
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
    records = {
        subject.id: Record.of_complex({name: Record.of_object(subject, name) for name in subject.objects})
        for subject in subjects
    }
    records |= {id_: records[id_].noting(cause) for id_, cause in admission.doubted.items() if id_ in records}
    table = record_table(
        records | {excluded.id: Record.of_excluded(excluded) for excluded in admission.excluded}, subjects[0].dim
    )
    table.insert(
        3, "points", pd.Series({subject.id: len(next(iter(subject.shapes.values())).points) for subject in subjects})
    )
    table = table.drop(columns="mirrored")
    names = [CLASS] if enrolment.empty_images is None else [IMAGE, INSTANCE, CLASS]
    return table.join(enrolment.covariates.filter(names))


def _with_proportions_noted(subjects: list[Subject]) -> list[Subject]:
    """Returns the subjects, with a note on those whose proportions are far from the cohort's.

    With no correspondence yet, the outlier score sees only the proportions that no pose changes.
    """
    members = evenly_chosen(len(subjects), MOST_COMPARED)
    note = Finding(UNUSUAL_PROPORTIONS, repaired=False)
    for name in subjects[0].objects:
        rows = np.array([_proportions(subject.objects[name].shape.bare()) for subject in subjects])
        is_far = OutlierScores.of(rows - np.median(rows, axis=0), members).is_far
        subjects = [
            replace(subject, objects=subject.objects | {name: subject.objects[name].noting(note)}) if far else subject
            for subject, far in zip(subjects, is_far, strict=True)
        ]
    return subjects


def _proportions(shape: Shape) -> FloatArray:
    """Returns the extents along the principal axes, and the least and greatest reach, as shares of the radius."""
    centre, radius = shape.centre_and_radius()
    points = spread_over(shape, 500)
    extents = np.sqrt(np.maximum(np.linalg.eigvalsh(np.cov(points.T)), 0))
    return np.append(extents, np.quantile(lengths(points - centre), [0.1, 0.9])) / radius


def _in_one_unit(
    subjects: list[Subject], options: CheckOptions, covariates: pd.DataFrame, admission: Admission, runner: Runner
) -> list[Subject]:
    """Returns the subjects without those that seem to be in another unit.

    Only shape can tell a unit from a small species, so where sizes lie apart, the subjects are matched roughly.
    """
    if len(subjects) < FEWEST_SUBJECTS or not have_sizes_apart(subjects):
        return subjects
    is_given = options.points_are_given or any(groomed.resampled for groomed in subjects[0].objects.values())
    membership = membership_for(
        subjects, Settings(method="given" if is_given else "equal"), options, covariates, admission
    )
    matched = membership.matched(subjects, set(), runner)
    verdicts = [Verdict(wrong_unit=verdict.wrong_unit) for verdict in matched.verdicts]
    ids = {member.subject.id for member in membership.without_errors(matched.registered, verdicts)}
    return [subject for subject in subjects if subject.id in ids]
