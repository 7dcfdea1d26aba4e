"""Building a study, and opening one."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from morphfield.correspondence.pose import PoseRule
from morphfield.correspondence.settings import Method
from morphfield.grooming.groomed import Piece
from morphfield.io.folder import check_output
from morphfield.io.tables import Table, read_table
from morphfield.study.covariates import covariates_for
from morphfield.study.intake import gather
from morphfield.study.jobs import Progress, Runner
from morphfield.study.options import BuildOptions, check_at_least, parse_labels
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
    label: int | str | Sequence[int] | None = None,
    piece: Piece | None = None,
    points: int | None = None,
    pose: PoseRule = "auto",
    mirror: str = "auto",
    keep_size: bool = False,
    method: Method = "mdl",
    curvature: float = 1.0,
    jobs: int | None = None,
    seed: int = 0,
    strict: bool = False,
    progress: Progress | None = None,
) -> Study:
    """Finds dense correspondence across a cohort and fits a point model to it.

    `inputs` is a folder, files, or a table of ids and paths; or a list or dictionary of outlines (n, 2), masks,
    (points, faces) pairs or PyVista meshes. The other arguments are the options of `morphfield build`. With no
    `output`, nothing is written. Warnings go to the "morphfield" logger, and bad input raises `InputError`.
    """
    started = time.perf_counter()
    name, labels = parse_labels(label)
    options = BuildOptions(labels, piece, points, pose, mirror, keep_size, method, curvature, seed, strict)
    check_at_least("--jobs", jobs, 1)
    table_file = None if table is None or isinstance(table, pd.DataFrame) else Path(table).expanduser()
    sources = Sources.of(inputs).without(table_file)
    folder = None if output is None else Path(output).expanduser()
    if folder is not None:
        check_output(folder, "study", [*sources.paths, *filter(None, [table_file])])
    rows = read_table(table_file) if table_file else None if table is None else Table.of_frame(table)
    covariates = covariates_for([source.id for source in sources.subjects], sources.manifest, rows, id_column)

    with Runner(jobs, progress) as runner:
        built = build_study(gather(sources, options, runner), covariates, name, options, runner)
        timings = {**runner.timings, "total": time.perf_counter() - started}
        summary = built.study.summary | {"timings": {stage: round(seconds, 3) for stage, seconds in timings.items()}}
        built = replace(built, study=replace(built.study, summary=summary))
        if folder is not None:
            write_study(folder, built)
    return built.study


def load(study: PathName) -> Study:
    """Opens a study from its folder, or from its model.h5."""
    return read_study(Path(study).expanduser())
