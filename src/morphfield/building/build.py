"""Building a study."""

import time
from dataclasses import replace
from pathlib import Path

from morphfield.annotations.values import asked_values, check_arrays, with_values
from morphfield.building.membership import NoCorrespondence
from morphfield.building.previews import Previews
from morphfield.building.settings import as_landmarks, checked_settings, rules_for
from morphfield.building.stages import build_study, images_guide
from morphfield.building.writing import write_study
from morphfield.cohort.enrolment import Enrolment
from morphfield.covariates.instances import unit_column
from morphfield.covariates.persons import person_column
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.io.folder import checked_output
from morphfield.options.commands import BuildOptions
from morphfield.options.declaration import task
from morphfield.options.groups import Settings
from morphfield.report.verdicts import failure_page
from morphfield.storage.model_file import MODEL_FILE
from morphfield.storage.results import result_folder, summary_of
from morphfield.study.study import Study
from morphfield.study.values import INTENSITY
from morphfield.study.wireframe import named_links
from morphfield.wording import log, spelled


@task(BuildOptions)
def build(options: BuildOptions) -> Study:
    """Finds dense correspondence across a cohort and fits a point model to it.

    Shapes in memory are a list or a dictionary of outlines (n, 2), masks, (points, faces) pairs or PyVista meshes.
    With no `output`, nothing is written. Warnings go to the "morphfield" logger, and bad input raises `InputError`.
    """
    started = time.perf_counter()
    settings = checked_settings(options)
    enrolment = Enrolment.of(options.inputs, options, bool(options.pair))
    if enrolment.holds_landmarks and not options.points_are_given:
        options = as_landmarks(options)
        settings = checked_settings(options)
    values = asked_values(options, enrolment.images is not None, settings.medial)
    rules = rules_for(options, enrolment.objects, _uses_images(enrolment, settings, INTENSITY in values))
    folder = checked_output(options.output, "study", enrolment.files)
    unit_of = person_column if enrolment.empty_images is None else unit_column
    settings = replace(settings, person=unit_of(enrolment.covariates, settings.person, "`person`"))
    if rules.images:
        enrolment = enrolment.with_images()
    enrolment = enrolment.with_scales(settings.scale).with_sides(settings.mirror)
    with Runner(options.jobs, options.progress, options.scheduler, folder) as runner:
        check_arrays(values, enrolment.sources, runner)
        try:
            built = build_study(enrolment, rules, settings, options, runner)
        except NoCorrespondence as failure:
            if folder is None:
                raise
            raise InputError(f"{failure}. They are drawn in {_write_failure_report(failure, folder)}") from None
        study = with_values(built.study, values, enrolment.sources, enrolment.images, runner, settings.strict)
        if settings.wireframe is not None:
            # The study keeps the links, and not the name of their file.
            links = named_links(settings.wireframe, list(study.objects.values()))
            study = replace(study, settings=replace(study.settings, wireframe=links))
        timings = {
            stage: round(seconds, 3)
            for stage, seconds in {**runner.timings, "total": time.perf_counter() - started}.items()
        }
        study = replace(
            study,
            missing_words=enrolment.missing_words,
            provenance=replace(built.study.provenance, timings=timings, empty_images=enrolment.empty_images),
        )
        if folder is not None:
            write_study(folder, study, Previews(study, built.inputs), built.moved_by_images, built.excluded)
    return study


def _write_failure_report(failure: NoCorrespondence, folder: Path) -> Path:
    """Writes the report of a failed correspondence, and returns its path.

    An earlier study in the folder stays whole, and the report then goes in a folder inside it.
    """
    folder = folder / "failed" if (folder / MODEL_FILE).exists() else folder
    page = failure_page(spelled(str(failure)), failure.failed, failure.cells)
    with result_folder(
        folder, "study", summary_of({}, failed={member.subject.id: cause for member, cause in failure.failed}), page
    ):
        return folder / "report.html"


def _uses_images(enrolment: Enrolment, settings: Settings, are_sampled: bool) -> bool:
    """Returns whether the build reads grey-level images, and refuses settings that need them if there are none."""
    if enrolment.images is None:
        if settings.invariants or settings.image_scales or settings.appearance:
            raise InputError(
                "`invariants`, `image_scales` and `appearance` need grey-level images; give those with `images`"
            )
        return False
    if settings.method != "mdl" and not (settings.appearance or are_sampled):
        log.warning("`method=%r` does not use the images", settings.method)
    return images_guide(settings) or settings.appearance
