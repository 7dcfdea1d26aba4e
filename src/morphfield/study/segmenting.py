"""Segmenting images with a study, and writing what was found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from morphfield.correspondence.newcomer import Frozen
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.raster import inside
from morphfield.geometry.shape import enclosed
from morphfield.geometry.volume import Volume
from morphfield.grooming.groomed import Groomed
from morphfield.io import pictures
from morphfield.io.folder import replacing
from morphfield.io.images import write_mask
from morphfield.io.notebook import Displayed
from morphfield.io.specimens import PIXELS, Coordinates
from morphfield.io.tables import write_table
from morphfield.medial.cohort import MedialFit
from morphfield.reconstruction.appearance import Appearance
from morphfield.reconstruction.segmentation import Segmented, Segmenter
from morphfield.report.segmentation import segmentation_page, slices
from morphfield.study.intake import Cohort
from morphfield.study.newcomers import Placed, points_like, study_of, with_typicality
from morphfield.study.output import summary_of, write_report, write_subjects
from morphfield.study.reading import Member, Source, grey_image
from morphfield.study.study import Study
from morphfield.wording import listed, log


@dataclass(frozen=True)
class Grid:
    """An image, less its values."""

    shape: tuple[int, ...]
    axes: FloatArray
    origin: FloatArray


@dataclass(frozen=True)
class Outcome:
    """Of one image, or of one side of it."""

    found: Segmented | None
    status: str  # ok, failed, or excluded if the image could not be used
    note: str = ""
    grid: Grid | None = None
    picture: str = ""


@dataclass(frozen=True)
class Job:
    segmenter: Segmenter
    appearance: Appearance | None  # none for probabilities
    labels: Sequence[tuple[int | str, ...]]  # of each object
    near: FloatArray | None
    frozen: dict[str, Frozen]

    def __call__(self, task: tuple[Source, float, bool | None]) -> Outcome:
        source, scale, mirrored = task
        try:
            image, dim = grey_image(source.item, scale), self.segmenter.model.prior.mean.shape[1]
            if image.values.ndim != dim:
                raise InputError(f"it is {image.values.ndim}D and the study is {dim}D; give {dim}D images")
            if image.values.dtype.kind not in "biuf" or not np.isfinite(image.values).all():
                raise InputError("it holds NaN, infinite or complex values; set them to 0 and save it again")
            found: Segmented | None
            if self.appearance:
                found = self.segmenter.in_image(self.appearance, image, self._near_in(image, scale), mirrored)
            else:
                labels = self.labels if source.side is None else [(own[source.side],) for own in self.labels]
                found = self.segmenter.in_masks(_probabilities(image, labels), mirrored)
        except InputError as error:
            return Outcome(None, "excluded", str(error))
        failure = found.failure if found else "it shows no object"
        if found and found.medial and not failure:
            found = self._corresponded(found)
        picture = slices(image, found.surfaces if found else [])
        return Outcome(
            found, "failed" if failure else "ok", failure, Grid(image.values.shape, image.axes, image.origin), picture
        )

    def _corresponded(self, found: Segmented) -> Segmented:
        """Points that ride on a figure slide otherwise than the cohort's did, which would pass for an unusual shape."""
        shapes = [
            shape.moved(points_like(self.frozen[name], own.detailed, shape.points, found.to_own.mirrored))
            for (name, own), shape in zip(found.medial.items(), found.shapes, strict=True)
        ]
        return replace(found, shapes=shapes)

    def _near_in(self, image: Volume, scale: float) -> FloatArray | None:
        if self.near is None:
            return None
        indices = image.to_indices(self.near * scale)
        if ((indices < -0.5) | (indices > np.array(image.values.shape) - 0.5)).any():
            raise InputError("--near lies outside it; give pixels for a picture, and LPS millimetres for a volume")
        return self.near * scale


def _probabilities(image: Volume, labels: Sequence[tuple[int | str, ...]]) -> list[Volume]:
    """A label image with the study's labels, or for one object also a mask, probabilities on any scale, or logits."""
    values = image.values
    corners = values[np.ix_(*[[0, -1]] * values.ndim)]
    if len(labels) == 1 and not labels[0] and np.median(corners) > (float(values.min()) + float(values.max())) / 2:
        # The object is dark on a light ground.
        values = -1.0 * values + (values.max() if values.min() >= 0 else 0)
    if (values == np.rint(values)).all() and len(present := np.unique(values)) < 200:
        if all(np.isin(own, present).any() for own in labels) and (len(labels) > 1 or len(present) > 2):
            return [replace(image, values=1.0 * np.isin(values, own)) for own in labels]
        if len(labels) == 1 and len(present) <= 10 and not (labels[0] and len(present) > 2) and present[0] >= 0:
            return [replace(image, values=1.0 * (values > 0))]
        if len(labels) == 1 and labels[0] and present[-1] not in {100, 255} and len(present) > 2:
            raise InputError(f"it has no label {listed(list(map(str, labels[0])))}; give the right one with --label")
    if len(labels) > 1:
        raise InputError("it lacks some of the objects' labels; give a label image, and its labels with --label")
    top = float(values.max())
    return [replace(image, values=expit(values) if values.min() < -0.5 else np.maximum(values, 0) / max(top, 1))]


@dataclass(frozen=True)
class Row:
    source: Source
    coordinates: Coordinates
    outcome: Outcome


@dataclass(frozen=True, repr=False)
class Segmentation(Displayed):
    subjects: pd.DataFrame  # as subjects.csv, indexed by id
    fitted: Study | None  # of the subjects that were found, as `fit` gives it
    summary: dict[str, Any]
    rows: list[Row]
    labels: Sequence[tuple[int | str, ...]]

    def __repr__(self) -> str:
        return f"<Segmentation of {len(self.subjects)} images: {(self.subjects.status == 'ok').sum()} found>"

    def _shown(self) -> pd.DataFrame:
        return self.subjects

    def mask(self, id_: str) -> Volume:
        """On the image's own grid. One object is 1; several, and the two of a pair, have the study's labels."""
        rows = [row for row in self.rows if row.source.subject == id_ and row.outcome.status == "ok"]
        if not rows or (grid := rows[0].outcome.grid) is None:
            raise InputError(f"nothing was found in an image '{id_}'; see the status in subjects")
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
            for surface, own in zip(row.outcome.found.surfaces if row.outcome.found else (), values, strict=True):
                mask.values[inside(surface, mask)] = own[row.source.side or 0]
        return mask.scaled(1 / rows[0].coordinates.scale)


def coordinates_of(source: Source, scale: float | None) -> Coordinates:
    is_picture = source.file.lower().endswith(pictures.EXTENSIONS) or (not source.file and np.ndim(source.item) == 2)
    if scale is not None:
        return Coordinates("mm", scale=scale, y_down=is_picture, scaled=True)
    return PIXELS if is_picture else Coordinates("mm", "LPS")


def segmentation_of(
    study: Study, rows: list[Row], labels: Sequence[tuple[int | str, ...]], settings: dict[str, Any]
) -> Segmentation:
    good = [(row, row.outcome.found) for row in rows if row.outcome.found and row.outcome.status == "ok"]
    others = {}
    for row in rows:
        if row.outcome.status != "ok":
            log.warning("%s: %s: %s", row.source.name, row.outcome.status, row.outcome.note)
            others[row.source.id] = {"status": row.outcome.status, "note": row.outcome.note, "file": row.source.file}
    table, fitted = pd.DataFrame.from_dict(others, orient="index"), None
    if good:
        cohorts = {
            name: Cohort([Member(row.source, _groomed(found, k), row.coordinates) for row, found in good], [])
            for k, name in enumerate(study.objects)
        }
        fitted = with_typicality(
            study, study_of(study.with_stored_multiscale(), cohorts, [_placed(study, found) for _, found in good], {})
        )
        table = pd.concat([fitted.subjects.drop(columns="medial_error", errors="ignore"), table])
    table = table.loc[[row.source.id for row in rows]].rename_axis("id")
    table.insert(3, "confidence", [row.outcome.found.confidence if row.outcome.found else 0.0 for row in rows])
    counts = {status: int((table.status == status).sum()) for status in ("ok", "failed", "excluded")}
    return Segmentation(table, fitted, summary_of(settings, subjects=counts), rows, labels)


def _groomed(found: Segmented, number: int) -> Groomed:
    return Groomed(found.surfaces[number], 0.0, enclosed(found.surfaces[number]))


def _placed(study: Study, found: Segmented) -> dict[str, Placed]:
    medial = {name: MedialFit(shape.tree, 0.0, shape.displacements) for name, shape in found.medial.items()}
    return {
        name: Placed(shape.points, found.to_own.mirrored, [], medial=medial.get(name))
        for name, shape in zip(study.objects, found.shapes, strict=True)
    }


def write_segmentation(folder: Path, result: Segmentation) -> None:
    good = [row for row in result.rows if row.outcome.status == "ok"]
    page = segmentation_page(
        result.summary, result.subjects, {row.source.id: row.outcome.picture for row in result.rows}
    )
    with replacing(folder, "segmentation", result.summary) as staging:
        if result.fitted:
            write_subjects(staging, result.fitted, [row.coordinates for row in good])
        for id_, coordinates in {row.source.subject: row.coordinates for row in good}.items():
            write_mask(staging / "masks", id_, result.mask(id_), as_picture=coordinates.y_down)
        write_table(staging / "subjects.csv", result.subjects)
        write_report(staging, page)
