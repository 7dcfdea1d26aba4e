"""Segmenting new images, with a study's model as the prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.building.registrar import enrolled_like, mirror_rule
from morphfield.cohort.intake import Admission, each_source, included
from morphfield.cohort.sources import Sources
from morphfield.cohort.spaces import image_in
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.raster import inside
from morphfield.geometry.shape import enclosed
from morphfield.geometry.volume import Volume
from morphfield.grooming.subject import Excluded
from morphfield.io.folder import checked_output
from morphfield.io.image_search import find_images, image_files
from morphfield.io.images import read_image, write_mask
from morphfield.io.names import file_name
from morphfield.io.notebook import Displayed
from morphfield.io.tables.table import write_table
from morphfield.new_subjects.segmentation import Outcome, SegmentationJob
from morphfield.new_subjects.typicality import adjusting_design, built_study, judged, verdicts_on_new
from morphfield.options.declaration import task
from morphfield.options.groups import SegmentOptions
from morphfield.report.segmentation import segmentation_page
from morphfield.storage.model_file import MODEL_FILE, write_model_file
from morphfield.storage.result_file import write_result_file
from morphfield.storage.results import result_folder, summary_of, write_subjects
from morphfield.study.assembly import assemble
from morphfield.study.priors import segmenter_of
from morphfield.study.records import Record, record_table
from morphfield.study.study import Study


@dataclass(frozen=True, repr=False)
class Segmentation(Displayed):
    subjects: pd.DataFrame  # as subjects.csv, indexed by id
    fitted: Study | None  # of the subjects that were found, as `fit` gives it
    summary: dict[str, Any]
    outcomes: Sequence[Outcome] = ()
    labels: Sequence[tuple[int | str, ...]] = ()
    folder: Path | None = None  # that it was opened from

    def __repr__(self) -> str:
        return f"<Segmentation of {len(self.subjects)} images: {(self.subjects.status == 'ok').sum()} found>"

    def _shown(self) -> pd.DataFrame:
        return self.subjects

    def mask(self, id_: str) -> Volume:
        """On the image's own grid. One object is 1; several, and the two of a pair, have the study's labels."""
        rows = [row for row in self.outcomes if row.source.owner == id_ and not row.failure]
        if self.folder and (
            path := find_images(self.folder / "masks").get(file_name(id_, "")) if self.fitted else None
        ):
            return read_image(path)
        if not rows:
            raise InputError(f"nothing was found in an image '{id_}'; see the status in subjects")
        grid = rows[0].grid
        several = len(self.labels) > 1 or rows[0].source.side is not None
        values = (
            [
                own if own and all(isinstance(v, int) for v in own) else (number,)
                for number, own in enumerate(self.labels, start=1)
            ]
            if several
            else [(1,)]
        )
        mask = Volume(
            np.zeros(grid.shape, np.min_scalar_type(max(int(v) for own in values for v in own))), grid.axes, grid.origin
        )
        for row in rows:
            for surface, own in zip(row.found.surfaces if row.found else (), values, strict=True):
                mask.values[inside(surface, mask)] = own[row.source.side or 0]
        return image_in("RAS" * (rows[0].coordinates.space == "RAS"), mask.scaled(1 / rows[0].coordinates.scale))


@task(SegmentOptions)
def segment(options: SegmentOptions) -> Segmentation:
    """Finds the study's objects in each image. With `probabilities`, the study needs no appearance model."""
    whole, near = built_study(options.study), None if options.near is None else np.ravel(options.near).astype(float)
    study = whole.modelled_subjects
    _check(study, options.probabilities, near)
    enrolment, rules = enrolled_like(study, _sources(options.images), options)
    folder, atlases = (
        checked_output(options.output, "segmentation", enrolment.files),
        {k: o.atlas for k, o in study.objects.items()},
    )
    job = SegmentationJob(
        segmenter_of(study), None if options.probabilities else study.appearance, rules, near, atlases
    )
    with Runner(options.jobs, options.progress, options.scheduler, folder) as runner:
        admission = Admission(fewest=1, include=included(enrolment.sources, options.include))
        outcomes = admission.kept(each_source("Segmenting", job, enrolment.sources, runner))
        found = [own for each in outcomes if not isinstance(own := each.registered(list(study.objects)), Excluded)]
        ids = [each.subject.id for each, _ in found]
        verdicts = dict(
            zip(ids, verdicts_on_new(study, [each for each, _ in found], admission) if found else (), strict=True)
        )
        failed = {id_: verdict.error for id_, verdict in verdicts.items() if verdict.error}
        outcomes = [replace(each, failure=failed.get(each.source.id, each.failure)) for each in outcomes]
        found = replace(admission, fewest=0).kept([each.registered(list(study.objects)) for each in outcomes])
        admission.say_who_is_out()
        fitted, table = (
            None,
            record_table({each.id: Record.of_excluded(each) for each in admission.excluded}, study.dim),
        )
        if found:
            registered, figures = zip(*found, strict=True)
            fitted = judged(
                study,
                assemble(
                    study,
                    registered,
                    figures,
                    admission.excluded,
                    enrolment.covariates,
                    admission.doubted,
                    [verdicts[each.subject.id] for each in registered],
                ),
                adjusting_design(study),
            )
            table = fitted.subjects.drop(columns="medial_error", errors="ignore")
        confidence = pd.Series({each.source.id: each.found.confidence for each in outcomes if each.found}, dtype=float)
        table = table.rename(columns={"confidence": "confidence (table)"})
        table.insert(3, "confidence", confidence.reindex(table.index, fill_value=0.0))
        settings = {"probabilities": options.probabilities, "near": None if near is None else near.tolist()}
        counts = {status: int((table.status == status).sum()) for status in ("ok", "failed", "excluded")}
        summary = summary_of(
            settings | {"mirror": mirror_rule(study, options.mirror)}, subjects=counts, **whole.verdicts
        )
        result = Segmentation(table, fitted, summary, outcomes, [each.labels for each in rules.groomings.values()])
        if folder is not None:
            _write(folder, result)
    return result


def _write(folder: Path, result: Segmentation) -> None:
    page = segmentation_page(
        result.summary, result.subjects, {each.source.id: each.picture for each in result.outcomes}
    )
    with result_folder(folder, "segmentation", result.summary, page) as staging:
        if result.fitted:
            write_subjects(staging, result.fitted)
            write_model_file(staging / MODEL_FILE, result.fitted)
        write_result_file(staging, result, "fitted", "outcomes", "labels", "folder")
        for id_, own in {each.source.owner: each for each in result.outcomes if not each.failure}.items():
            write_mask(staging / "masks", id_, result.mask(id_), own.coordinates.y_down and len(own.grid.shape) == 2)
        write_table(staging / "subjects.csv", result.subjects)


def _sources(images: Any) -> Sources:
    if isinstance(images, Mapping):
        return Sources.of(images)
    items: list[Any] = [images] if isinstance(images, str | PathLike | Volume | np.ndarray) else list(images)
    if not items:
        raise InputError("there are no images to segment; give a folder, files or arrays")
    if all(isinstance(item, str | PathLike) for item in items):
        return Sources.of(image_files([Path(item).expanduser() for item in items]))
    return Sources.of(items)


def _check(study: Study, probabilities: bool, near: Any) -> None:
    if np.isnan(list(map(enclosed, study.shapes_of(study.model.mean).values()))).any():
        raise InputError(
            "the study is of landmarks or open shapes, which have no inside to segment; build one of closed shapes"
        )
    if not probabilities and study.appearance is None:
        raise InputError(
            "the study has no appearance model; build it again with `images` `appearance`, "
            "or if these are another tool's masks, add `probabilities=True`"
        )
    if near is not None and probabilities:
        raise InputError("a mask shows where the object is; leave out `near`")
    if near is not None and (len(near) != study.dim or not np.isfinite(near).all()):
        raise InputError(f"`near` needs {study.dim} numbers for this study; give the object's centre")
