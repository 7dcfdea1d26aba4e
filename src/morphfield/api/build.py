"""Building a study, and opening one."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from morphfield.correspondence.pose import PoseRule
from morphfield.correspondence.settings import Method, Optimiser
from morphfield.errors import InputError
from morphfield.grooming.groomed import Piece
from morphfield.io.folder import check_output
from morphfield.io.tables import Table, read_table
from morphfield.study.covariates import covariates_for
from morphfield.study.evidence import anchoring_landmarks, images_by_id, with_images
from morphfield.study.intake import gather
from morphfield.study.jobs import Progress, Runner
from morphfield.study.options import BuildOptions, check_at_least, parse_grid, parse_labels
from morphfield.study.output import write_study
from morphfield.study.pipeline import build_study
from morphfield.study.sources import Sources
from morphfield.study.store import read_study
from morphfield.study.study import Study

PathName: TypeAlias = str | PathLike[str]


def build(
    inputs: Any,
    *,
    output: PathName | None = None,
    table: PathName | pd.DataFrame | None = None,
    id_column: str | None = None,
    images: PathName | Mapping[str, Any] | None = None,
    landmarks: PathName | pd.DataFrame | None = None,
    label: int | str | Sequence[int] | None = None,
    piece: Piece | None = None,
    points: int | None = None,
    open: bool = False,
    pose: PoseRule = "auto",
    mirror: str = "auto",
    keep_size: bool = False,
    method: Method = "mdl",
    curvature: float = 1.0,
    invariants: float | None = None,
    image_scales: Sequence[float] | None = None,
    optimiser: Optimiser = "gradient",
    medial: bool = False,
    grid: str | Sequence[int] = "auto",
    jobs: int | None = None,
    seed: int = 0,
    strict: bool = False,
    progress: Progress | None = None,
) -> Study:
    """Finds dense correspondence across a cohort and fits a point model to it.

    `inputs` is a folder, files, or a table of ids and paths; or a list or dictionary of outlines (n, 2), masks,
    (points, faces) pairs or PyVista meshes. `images` is a folder, or a dictionary from id to a path, an array or a
    `Volume`. The other arguments are the options of `morphfield build`. With no `output`, nothing is written.
    Warnings go to the "morphfield" logger, and bad input raises `InputError`.
    """
    started = time.perf_counter()
    name, labels = parse_labels(label)
    scales = () if image_scales is None else tuple(map(float, np.ravel(image_scales)))
    options = BuildOptions(
        labels,
        piece,
        points,
        pose,
        mirror,
        keep_size,
        method,
        curvature,
        invariants,
        scales,
        optimiser,
        open,
        seed,
        strict,
    )
    check_at_least("--jobs", jobs, 1)
    rows_and_columns = parse_grid(grid)
    if rows_and_columns and not medial:
        raise InputError("--grid is the grid of a medial model; add --medial")
    if landmarks is not None and method == "given":
        raise InputError("--method given does not move points, so landmarks cannot pin them; leave one of the two out")
    table_files = [Path(given).expanduser() for given in (table, landmarks) if isinstance(given, str | PathLike)]
    sources = Sources.of(inputs).without(table_files)
    folder = None if output is None else Path(output).expanduser()
    if folder is not None:
        check_output(folder, "study", sources.paths + table_files)
    covariates = covariates_for([source.id for source in sources.subjects], sources.manifest, _table(table), id_column)
    paired, marks = _images_to_use(sources.images if images is None else images, options), _table(landmarks)

    with Runner(jobs, progress) as runner:
        cohort = gather(sources, options, runner)
        medial = medial or (method == "given" and all(member.figure for member in cohort.members))
        if medial:
            from morphfield.study.medial import check_slabs, with_medial

            check_slabs(cohort)
        if paired is not None:
            cohort = with_images(cohort, paired, strict, runner)
        built = build_study(cohort, covariates, anchoring_landmarks(cohort, marks), name, options, runner)
        if medial:
            built = with_medial(built, rows_and_columns, runner)
        timings = {**runner.timings, "total": time.perf_counter() - started}
        summary = built.study.summary | {"timings": {stage: round(seconds, 3) for stage, seconds in timings.items()}}
        built = replace(built, study=replace(built.study, summary=summary))
        if folder is not None:
            write_study(folder, built)
    return built.study


def _images_to_use(images: Any, options: BuildOptions) -> dict[str, Any] | None:
    if images is None:
        if options.invariants or options.image_scales:
            raise InputError(
                "--invariants and --image-scales are about grey-level images; give those with --images DIR"
            )
        return None
    by_id = images_by_id(images)
    if options.method != "mdl":
        logging.getLogger("morphfield").warning("--method %s does not use the images", options.method)
    return by_id if options.method == "mdl" and options.invariants != 0 else None


def _table(given: PathName | pd.DataFrame | None) -> Table | None:
    if given is None:
        return None
    if isinstance(given, str | PathLike):
        return read_table(Path(given).expanduser())
    return Table.of_frame(pd.DataFrame(given))


def load(study: PathName) -> Study:
    """Opens a study from its folder, or from its model.h5."""
    return read_study(Path(study).expanduser())
