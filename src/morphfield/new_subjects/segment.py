"""Segmenting new images, with a study's model as the prior."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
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
from morphfield.options.commands import SegmentOptions
from morphfield.options.declaration import task
from morphfield.report.segmentation import segmentation_page
from morphfield.storage.model_file import MODEL_FILE, write_model_file
from morphfield.storage.result_file import write_result_file
from morphfield.storage.results import result_folder, summary_of, write_subjects
from morphfield.study.assembly import assemble
from morphfield.study.priors import segmenter_of
from morphfield.study.records import Record, record_table
from morphfield.study.study import Study
from morphfield.wording import listed, log


@dataclass(frozen=True, repr=False)
class Segmentation(Displayed):
    """What `segment` found in a set of images."""

    subjects: pd.DataFrame  # as subjects.csv, indexed by id
    fitted: Study | None  # of the subjects that were found, as `fit` gives it
    summary: dict[str, Any]
    outcomes: Sequence[Outcome] = ()
    labels: Sequence[tuple[int | str, ...]] = ()
    folder: Path | None = None  # that it was opened from
    pictures: dict[str, str] = field(default_factory=dict)  # each image's slices, which `plot.slices` draws

    def __repr__(self) -> str:
        return f"<Segmentation of {len(self.subjects)} images: {(self.subjects.status == 'ok').sum()} found>"

    def _shown(self) -> pd.DataFrame:
        return self.subjects

    def mask(self, id_: str) -> Volume:
        """Returns the mask that was found in an image, on the image's own grid.

        One object is 1; several, and the two of a pair, have the study's labels.
        """
        rows = [row for row in self.outcomes if row.source.owner == id_ and not row.failure]
        if self.folder and self.fitted:
            path = find_images(self.folder / "masks").get(file_name(id_, ""))
            if path:
                return read_image(path)
        if not rows:
            raise InputError(f"nothing was found in an image '{id_}'; see the status in subjects")
        grid = rows[0].grid
        several = len(self.labels) > 1 or rows[0].source.side is not None
        object_labels: list[tuple[int | str, ...]] = [(1,)]
        if several:
            object_labels = [
                labels if labels and all(isinstance(label, int) for label in labels) else (number,)
                for number, labels in enumerate(self.labels, start=1)
            ]
        largest = max(int(label) for labels in object_labels for label in labels)
        mask = Volume(np.zeros(grid.shape, np.min_scalar_type(largest)), grid.axes, grid.origin)
        for row in rows:
            for surface, labels in zip(row.found.surfaces if row.found else (), object_labels, strict=True):
                mask.values[inside(surface, mask)] = labels[row.source.side or 0]
        coordinates = rows[0].coordinates
        return image_in("RAS" if coordinates.space == "RAS" else "", mask.scaled(1 / coordinates.scale))


@task(SegmentOptions)
def segment(options: SegmentOptions) -> Segmentation:
    """Finds the study's objects in each image. With `probabilities`, the study needs no appearance model."""
    whole = built_study(options.study)
    near = None if options.near is None else np.ravel(options.near).astype(float)
    study = whole.modelled_subjects
    _check_study(study, options.probabilities, near)
    enrolment, rules = enrolled_like(study, _sources(options.images), options)
    folder = checked_output(options.output, "segmentation", enrolment.files)
    atlases = {name: study_object.atlas for name, study_object in study.objects.items()}
    job = SegmentationJob(
        segmenter_of(study), None if options.probabilities else study.appearance, rules, near, atlases
    )
    with Runner(options.jobs, options.progress, options.scheduler, folder) as runner:
        admission = Admission(fewest=1, include=included(enrolment.sources, options.include))
        outcomes = admission.kept(each_source("Segmenting", job, enrolment.sources, runner))
        names = list(study.objects)
        attempts = [outcome.registered(names) for outcome in outcomes]
        candidates = [attempt[0] for attempt in attempts if not isinstance(attempt, Excluded)]
        ids = [candidate.subject.id for candidate in candidates]
        verdicts = dict(zip(ids, verdicts_on_new(study, candidates, admission) if candidates else (), strict=True))
        failed = {id_: verdict.error for id_, verdict in verdicts.items() if verdict.error}
        outcomes = [replace(outcome, failure=failed.get(outcome.source.id, outcome.failure)) for outcome in outcomes]
        kept = replace(admission, fewest=0).kept([outcome.registered(names) for outcome in outcomes])
        admission.say_who_is_out()
        fitted = None
        table = record_table({excluded.id: Record.of_excluded(excluded) for excluded in admission.excluded}, study.dim)
        if kept:
            registered, figures = zip(*kept, strict=True)
            fitted = judged(
                study,
                assemble(
                    study,
                    registered,
                    figures,
                    admission.excluded,
                    enrolment.covariates,
                    admission.doubted,
                    [verdicts[member.subject.id] for member in registered],
                ),
                adjusting_design(study),
            )
            table = fitted.subjects.drop(columns=["medial_error", "medial_missed", "medial_overshot"], errors="ignore")
        confidence = pd.Series(
            {outcome.source.id: outcome.found.confidence for outcome in outcomes if outcome.found}, dtype=float
        )
        table = table.rename(columns={"confidence": "confidence (table)"})
        table.insert(3, "confidence", confidence.reindex(table.index, fill_value=0.0))
        table = _with_doubts(table, outcomes)
        settings = {"probabilities": options.probabilities, "near": None if near is None else near.tolist()}
        counts = {status: int((table.status == status).sum()) for status in ("ok", "failed", "excluded")}
        summary = summary_of(
            settings | {"mirror": mirror_rule(study, options.mirror)},
            subjects=counts,
            doubtful=table.index[table.doubtful].tolist(),
            ranking=job.appearance and asdict(job.appearance.ranking),
            **whole.verdicts,
        )
        labels = [grooming.labels for grooming in rules.groomings.values()]
        pictures = {outcome.source.id: outcome.picture for outcome in outcomes}
        result = Segmentation(table, fitted, summary, outcomes, labels, pictures=pictures)
        if folder is not None:
            _write_segmentation(folder, result)
    return result


def _with_doubts(table: pd.DataFrame, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """Returns the table with the column `doubtful` and each doubt in `note`, and warns of those results."""
    doubts = {row.source.id: row.found.doubt for row in outcomes if row.found and row.found.doubt and not row.failure}
    table = table.rename(columns={"doubtful": "doubtful (table)"})
    table.insert(4, "doubtful", table.index.isin(list(doubts)))
    for id_, doubt in doubts.items():
        table.loc[id_, "note"] = "; ".join(filter(None, [f"doubtful: {doubt}", str(table.note[id_])]))
    if doubts:
        log.warning("the result is doubtful in %s; look at the contours before using it", listed(list(doubts)))
    return table


def _write_segmentation(folder: Path, result: Segmentation) -> None:
    page = segmentation_page(result.summary, result.subjects, result.pictures)
    with result_folder(folder, "segmentation", result.summary, page) as staging:
        if result.fitted:
            write_subjects(staging, result.fitted)
            write_model_file(staging / MODEL_FILE, result.fitted)
        write_result_file(staging, result, "fitted", "outcomes", "labels", "folder")
        for id_, outcome in {
            outcome.source.owner: outcome for outcome in result.outcomes if not outcome.failure
        }.items():
            write_mask(
                staging / "masks", id_, result.mask(id_), outcome.coordinates.y_down and len(outcome.grid.shape) == 2
            )
        write_table(staging / "subjects.csv", result.subjects)


def _sources(images: Any) -> Sources:
    """Returns the images to segment, from paths, arrays or a dictionary of them."""
    if isinstance(images, Mapping):
        return Sources.of(images)
    items: list[Any] = [images] if isinstance(images, str | PathLike | Volume | np.ndarray) else list(images)
    if not items:
        raise InputError("there are no images to segment; give a folder, files or arrays")
    if all(isinstance(item, str | PathLike) for item in items):
        return Sources.of(image_files([Path(item).expanduser() for item in items]))
    return Sources.of(items)


def _check_study(study: Study, probabilities: bool, near: Any) -> None:
    """Refuses a study that cannot segment, and a `near` that does not suit it."""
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
