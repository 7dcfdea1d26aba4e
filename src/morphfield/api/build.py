"""Building a study, and opening one."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from morphfield.api.arguments import PathName, checked_output, subjects_with_rows, table_files, table_of
from morphfield.correspondence.pose_choice import PoseRule
from morphfield.correspondence.settings import Method, Optimiser
from morphfield.errors import InputError
from morphfield.execution.runner import Progress, Runner
from morphfield.grooming.groomed import Piece
from morphfield.models.atom_fields import AtomFieldKind
from morphfield.study.building import Request, build_study
from morphfield.study.evidence import images_by_id
from morphfield.study.options import BuildOptions, Labels, MedialOptions, check_at_least, parse_objects
from morphfield.study.output import write_study
from morphfield.study.selection import Conditions
from morphfield.study.study import Study
from morphfield.wording import log


def build(
    inputs: Any,
    *,
    output: PathName | None = None,
    match: str | None = None,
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
    scheduler: str | None = None,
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
    sources, covariates = subjects_with_rows(inputs, match, table, id_column, bool(pair), where, exclude, landmarks)
    groomings = {name: options.grooming(each) for name, each in parse_objects(label, pair, sources.objects).items()}
    folder = checked_output(output, "study", sources.paths + table_files(table, landmarks))
    paired = _images_to_use(sources.images if images is None else images_by_id(images, sources.folders, match), options)
    sources, wanted = sources.absolute() if scheduler else sources, medial or bool(medial_options.chosen)
    request = Request(sources, groomings, covariates, paired, table_of(landmarks), options, medial_options, wanted)

    with Runner(jobs, progress, scheduler, folder) as runner:
        built = build_study(request, runner)
        timings = {**runner.timings, "total": time.perf_counter() - started}
        built = built.changed({"timings": {stage: round(seconds, 3) for stage, seconds in timings.items()}})
        if folder is not None:
            write_study(folder, built)
    return built.study


def _images_to_use(images: Any, options: BuildOptions) -> dict[str, Any] | None:
    if images is None:
        if options.invariants or options.image_scales or options.appearance:
            raise InputError(
                "--invariants, --image-scales and --appearance need grey-level images; give those with --images DIR"
            )
        return None
    if options.method != "mdl" and not options.appearance:
        log.warning("--method %s does not use the images", options.method)
    return images if options.images_guide or options.appearance else None
