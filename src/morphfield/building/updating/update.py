"""Updating a study."""

from dataclasses import replace
from pathlib import Path

from morphfield.building.previews import Previews, read_previews
from morphfield.building.updating.annotating import annotated
from morphfield.building.updating.arrivals import Arrivals, with_empty_images
from morphfield.building.updating.history import with_history
from morphfield.building.updating.matching import Matching
from morphfield.building.updating.members import as_excluded
from morphfield.building.updating.requests import asked_corrections
from morphfield.building.updating.subjects import with_places, with_subjects
from morphfield.building.updating.table import with_columns, with_named_person, with_person
from morphfield.building.updating.values import with_updated_values
from morphfield.building.writing import write_study
from morphfield.covariates.selection import several
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.grooming.instances import ROUTINE
from morphfield.grooming.subject import Excluded
from morphfield.io.folder import checked_output
from morphfield.io.tables.table import table_files
from morphfield.options.commands import UpdateOptions
from morphfield.options.declaration import task
from morphfield.options.groups import PathName
from morphfield.report.verdicts import MOST_PICTURES
from morphfield.storage.model_file import opened
from morphfield.study.stored_inputs import recorded_place
from morphfield.study.study import Study
from morphfield.wording import counted, listed, log


@task(UpdateOptions)
def update(options: UpdateOptions) -> Study:
    """Adds or drops subjects and columns, applies corrections, and stores landmarks and measures. Returns the study.

    The points keep their numbering, and a subject that is not corrected keeps its points exactly. `inputs` is as in
    `build`, and may hold what `fit` wrote or returned. `output` may be the study's own folder.
    """
    folder = checked_output(options.output, "study", table_files(options.table))
    # The folder is claimed before the study is read, so that two updates cannot undo each other.
    with Runner(options.jobs, options.progress, options.scheduler, folder) as runner:
        earlier = opened(options.study)
        if earlier.maps:
            raise InputError("these are subjects that were fitted to another study; update that, with them as an INPUT")
        arrivals = Arrivals.of(earlier, options)
        checked_output(folder, "study", arrivals.enrolment.files)
        study, columns = with_columns(earlier, arrivals, options)
        study = with_named_person(study, options.person)
        asked = asked_corrections(study, options)
        study = replace(study, corrections=earlier.corrections.followed_by(asked))
        _check_something_to_do(arrivals, options)
        matching = Matching.of(study, arrivals, options, runner)
        matching.check_moved(arrivals.moved)
        study = with_subjects(with_places(study, arrivals.moved), earlier, arrivals, matching, options.strict)
        study, marks = annotated(with_person(study, earlier), earlier, options, runner)
        study = with_updated_values(study, earlier, arrivals, matching, options)
        study = with_empty_images(study, arrivals)
        study = with_history(study, earlier, arrivals, columns, marks, several(options.values))
        if folder is not None:
            previews = _previews(study, options.study, arrivals, matching)
            write_study(folder, study, previews, None, _pictured_exclusions(study, matching))
    return study


def _check_something_to_do(arrivals: Arrivals, options: UpdateOptions) -> None:
    """Refuses inputs that the study has already, unless they come with something new, and a scale with no inputs."""
    if options.scale is not None and options.inputs is None:
        raise InputError("`scale` applies only to new inputs; to change the scale of the study's own, build it again")
    given = (options.table, options.corrections, options.annotate, options.measures, options.person)
    asks = any(item is not None for item in given) or options.exclude or options.include or options.values
    repeated = [*arrivals.known, *(source for source in arrivals.moved if not source.paths)]
    if repeated and not (asks or arrivals.ids or any(source.paths for source in arrivals.moved)):
        raise InputError(
            f"there is nothing to add: the study already has the id {listed([source.id for source in repeated])}; "
            "give new files, or if these have changed or are other subjects, rename them"
        )
    if arrivals.known:
        log.info(
            "passed over %s that the study has already",
            counted(len({source.file for source in arrivals.known}), "file"),
        )


def _previews(study: Study, stored: Study | PathName, arrivals: Arrivals, matching: Matching) -> Previews:
    """Returns the inputs for the report, from the `stored` study's folder where it has them."""
    held = {}
    if not isinstance(stored, Study):
        path = Path(stored).expanduser()
        held = read_previews(path.parent if path.is_file() else path, study, arrivals.ids)
    if lost := [id_ for id_ in study.ids if id_ not in matching.sources and recorded_place(study, id_)]:
        log.warning(
            "the inputs of %s have moved (one was %s); to record their new place, give it as an INPUT",
            listed(lost),
            recorded_place(study, lost[0]),
        )
    return Previews(study, matching.inputs, held)


def _pictured_exclusions(study: Study, matching: Matching) -> list[Excluded]:
    """Returns some of the subjects that are left out, with their shapes."""
    return [
        replace(as_excluded(subject.id, study.excluded[subject.id]), shapes=tuple(subject.shapes.values()))
        for subject in matching.inputs(
            [id_ for id_, record in study.excluded.items() if record.note not in ROUTINE][:MOST_PICTURES]
        )
    ]
