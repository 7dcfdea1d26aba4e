"""What an update stores on the template: landmarks, regions, values and measures."""

from morphfield.annotations.hosts import marked_subjects
from morphfield.annotations.landmarks import place_at
from morphfield.annotations.storing import (
    check_measures,
    placed_again,
    with_landmarks,
    with_markings,
    with_measure_errors,
    with_measures,
)
from morphfield.covariates.selection import several
from morphfield.covariates.table import RENAMED
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.options.commands import UpdateOptions
from morphfield.study.assembly import with_covariates
from morphfield.study.study import Study
from morphfield.wording import log


def annotated(study: Study, earlier: Study, options: UpdateOptions, runner: Runner) -> tuple[Study, list[str]]:
    """Returns the study with what this update marks and declares, and the names of what it marks."""
    if options.subject is not None and options.annotate is None:
        raise InputError("`subject` says whose markings to store; give those with `annotate`")
    changed = [
        landmarks
        for id_, landmarks in study.marked.landmarks.items()
        if id_ not in study.ids or (study.points[id_] != earlier.points[id_]).any()
    ]
    study = placed_again(study, {name for landmarks in changed for name in landmarks})
    named = {
        name: place_at(study, point)
        for name, point in study.corrections.landmarks.items()
        if earlier.corrections.landmarks.get(name) != point
    }
    study, names = with_landmarks(study, named), list(named)
    if options.annotate is not None:
        study, marked = with_markings(study, marked_subjects(study, options.annotate, several(options.subject), runner))
        names += marked
    if options.measures is not None:
        study = with_measures(study, options.measures)
        for name in set(study.annotations.measures) & set(study.covariates):
            log.warning("'%s' is a measure, so the table's column of that name is now '%s'", name, name + RENAMED)
    elif names:
        check_measures(study)
    return with_covariates(with_measure_errors(study), study.covariates), list(dict.fromkeys(names))
