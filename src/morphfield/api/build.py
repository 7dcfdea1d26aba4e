"""Building a study, and opening one."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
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
from morphfield.models.atom_fields import AtomFieldKind
from morphfield.study.building import build_study
from morphfield.study.covariates import covariates_for, for_rows
from morphfield.study.evidence import images_by_id
from morphfield.study.intake import gather
from morphfield.study.jobs import Progress, Runner
from morphfield.study.options import BuildOptions, Labels, MedialOptions, check_at_least, parse_objects
from morphfield.study.output import write_study
from morphfield.study.selection import Conditions, selected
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
    where: Conditions = (),
    exclude: str | Sequence[str] = (),
    scale: str | float | None = None,
    images: PathName | Mapping[str, Any] | None = None,
    appearance: bool = False,
    landmarks: PathName | pd.DataFrame | None = None,
    label: Labels = None,
    pair: Labels = None,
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
    figures: int | str = 1,
    atom_field: AtomFieldKind = "auto",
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
    scales = () if image_scales is None else tuple(map(float, np.ravel(image_scales)))
    mirror = "side=right" if pair and mirror == "auto" else mirror
    options = BuildOptions(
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
        None if scale is None else str(scale),
        appearance,
    )
    check_at_least("--jobs", jobs, 1)
    medial_options = MedialOptions.of(grid, figures, atom_field)
    if medial_options.chosen and not medial and method != "given":
        raise InputError(f"{medial_options.chosen[0]} is about medial models; add --medial")
    if landmarks is not None and method == "given":
        raise InputError("--method given does not move points, so landmarks cannot pin them; leave one of the two out")
    sources = Sources.of(inputs).without(table_files(table, landmarks))
    groomings = {name: options.grooming(each) for name, each in parse_objects(label, pair, sources.objects).items()}
    folder = checked_output(output, "study", sources.paths + table_files(table, landmarks))
    covariates = covariates_for(
        [source.id for source in sources.subjects], sources.manifest, table_of(table), id_column
    )
    sources = sources.in_pairs() if pair else sources
    covariates = for_rows(covariates, sources.subjects)
    sources = sources.only(selected(covariates, where, exclude))
    paired, marks = _images_to_use(sources.images if images is None else images, options), table_of(landmarks)

    with Runner(jobs, progress) as runner:
        cohorts = gather(sources, groomings, strict, runner)
        given = method == "given" and all(member.tree for cohort in cohorts.values() for member in cohort.members)
        wanted = medial_options if medial or given or medial_options.chosen else None
        built = build_study(cohorts, groomings, covariates, paired, marks, options, wanted, runner)
        timings = {**runner.timings, "total": time.perf_counter() - started}
        built = built.changed({"timings": {stage: round(seconds, 3) for stage, seconds in timings.items()}})
        if folder is not None:
            write_study(folder, built)
    return built.study


def checked_output(output: PathName | None, kind: str, inputs: Iterable[Path] = ()) -> Path | None:
    """Refuses a folder before the work, not after it."""
    if output is None:
        return None
    check_output(Path(output).expanduser(), kind, inputs)
    return Path(output).expanduser()


def _images_to_use(images: Any, options: BuildOptions) -> dict[str, Any] | None:
    if images is None:
        if options.invariants or options.image_scales or options.appearance:
            raise InputError(
                "--invariants, --image-scales and --appearance are about grey-level images; give those with --images DIR"
            )
        return None
    by_id = images_by_id(images)
    if options.method != "mdl" and not options.appearance:
        logging.getLogger("morphfield").warning("--method %s does not use the images", options.method)
    return by_id if options.images_guide or options.appearance else None


def table_files(*tables: PathName | pd.DataFrame | None) -> list[Path]:
    return [Path(given).expanduser() for given in tables if isinstance(given, str | PathLike)]


def table_of(given: PathName | pd.DataFrame | None) -> Table | None:
    if given is None:
        return None
    if isinstance(given, str | PathLike):
        return read_table(Path(given).expanduser())
    return Table.of_frame(pd.DataFrame(given))


def load(study: PathName) -> Study:
    """Opens a study from its folder, or from its model.h5."""
    return read_study(Path(study).expanduser())


def opened(study: Study | PathName) -> Study:
    return study if isinstance(study, Study) else load(study)
