"""Segmenting new images, with a study's model as the prior."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.api.arguments import PathName, checked_output, opened, subjects_with_rows, table_files
from morphfield.api.fit import mirror_rule
from morphfield.errors import InputError
from morphfield.execution.runner import Progress, Runner
from morphfield.geometry.shape import enclosed
from morphfield.geometry.volume import Volume
from morphfield.io.image_search import image_files
from morphfield.io.shapes import needs_native_reader
from morphfield.study.appearance import segmenter_of
from morphfield.study.covariates import mirrored_by
from morphfield.study.newcomers import frozen_objects
from morphfield.study.options import Labels, check_at_least, groomings_like
from morphfield.study.scaling import inherited_scale, scales_of
from morphfield.study.segmenting import (
    Job,
    Outcome,
    Row,
    Segmentation,
    coordinates_of,
    segmentation_of,
    write_segmentation,
)
from morphfield.study.sources import Sources
from morphfield.study.study import Study


def segment(
    study: Study | PathName,
    images: Any,
    *,
    probabilities: bool = False,
    near: Sequence[float] | None = None,
    label: Labels = None,
    table: PathName | pd.DataFrame | None = None,
    id_column: str | None = None,
    scale: str | float | None = None,
    mirror: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    output: PathName | None = None,
    progress: Progress | None = None,
) -> Segmentation:
    """Finds the study's objects in each image: a folder, files, or a list or dictionary of arrays or `Volume`s.

    With `probabilities`, the images are another tool's soft or rough masks, and the study needs no appearance model.
    """
    check_at_least("--jobs", jobs, 1)
    study, sources = opened(study), _sources(images)
    place = None if near is None else np.ravel(near).astype(float)
    _check(study, probabilities, place)
    folder = checked_output(output, "segmentation", sources.paths + table_files(table))
    groomings = {name: item.grooming for name, item in study.objects.items()}
    labels = [each.labels for each in groomings_like(groomings, label, list(groomings)).values()]
    sources, covariates = subjects_with_rows(sources, None, table, id_column, study.is_paired)
    sources = sources.absolute() if scheduler else sources
    subjects, mirror = sources.subjects, mirror_rule(study, mirror)
    hands = mirrored_by(mirror, covariates, may_be_none=True)
    if scale is None and all(coordinates_of(source, None).unit == "px" for source in subjects):
        scale = inherited_scale(study, covariates)
    scales = [None] * len(subjects) if scale is None else scales_of(str(scale), covariates).tolist()
    coordinates = list(map(coordinates_of, subjects, scales))
    if study.summary["unit"] == "mm" and any(own.unit == "px" for own in coordinates):
        raise InputError("the images are in pixels and the study is in millimetres; give --scale")

    job = Job(segmenter_of(study), None if probabilities else study.appearance, labels, place, frozen_objects(study))
    tasks = [
        (s, c.scale, None if hands is None else bool(hands[k]))
        for k, (s, c) in enumerate(zip(subjects, coordinates, strict=True))
    ]
    crashed = Outcome(None, "excluded", "the file is damaged or too large, and crashed its reader; export it again")
    with Runner(jobs, progress, scheduler, folder) as runner:
        outcomes = runner.guarded(
            "Segmenting", job, tasks, lambda _: crashed, any(map(needs_native_reader, sources.paths))
        )
        rows = list(map(Row, subjects, coordinates, outcomes))
        if all(row.outcome.status == "excluded" for row in rows):
            raise InputError(f"no image can be used ({rows[0].source.name}: {rows[0].outcome.note})")
        settings = {"probabilities": probabilities, "near": None if place is None else place.tolist(), "mirror": mirror}
        result = segmentation_of(study, rows, labels, settings)
        if folder is not None:
            write_segmentation(folder, result)
    return result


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
            "the study has no appearance model; build it again with --images DIR --appearance, "
            "or if these are another tool's masks, add --probabilities"
        )
    if near is not None and probabilities:
        raise InputError("a mask shows where the object is; leave out --near")
    if near is not None and (len(near) != study.summary["dim"] or not np.isfinite(near).all()):
        raise InputError(f"--near needs {study.summary['dim']} numbers for this study; give the object's centre")
