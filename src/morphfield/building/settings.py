"""A build's settings, checked before any work is done."""

import math
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from numbers import Integral
from typing import TypeVar

import numpy as np

from morphfield.cohort.objects import is_all, parse_objects
from morphfield.cohort.prepare import Rules
from morphfield.correspondence.outlines import places
from morphfield.correspondence.surfaces.start import AUTO_POINTS
from morphfield.errors import InputError
from morphfield.grooming.groomed import GroomingSettings
from morphfield.medial.cage import check_grid
from morphfield.medial.tree import MOST_FIGURES
from morphfield.options.declaration import check_choice
from morphfield.options.groups import Enrolled, ModelOptions, Settings

POINT_LIMITS = {2: (8, 4096), 3: (64, 20_000)}
LARGEST_WEIGHT = 10_000
LEAST_COMPACTNESS, MOST_COMPACTNESS = 0.01, 100
MOST_SCALES = 6
E = TypeVar("E", bound=Enrolled)


def checked_settings(options: ModelOptions) -> Settings:
    """Those that the study keeps, each in its one spelling."""
    given = Settings(**{each.name: getattr(options, each.name) for each in fields(Settings)})
    given = replace(given, method="given") if options.points_are_given else given
    given = replace(given, slide=given.slide or "bending") if options.sliders is not None else given
    grid, figures = parse_grid(given.grid), str(given.figures).strip().lower()
    check_choice("figures", figures, [*map(str, range(1, MOST_FIGURES + 1)), "auto"])
    scales = () if given.image_scales is None else tuple(map(float, np.ravel(given.image_scales)))
    for name, weight in (("curvature", given.curvature), ("invariants", given.invariants or 0)):
        if not 0 <= weight <= LARGEST_WEIGHT:
            raise InputError(f"`{name}` must be from 0 to {LARGEST_WEIGHT}; 1 is the default weight")
    if not LEAST_COMPACTNESS <= given.compactness <= MOST_COMPACTNESS:
        raise InputError(f"`compactness` must be from {LEAST_COMPACTNESS} to {MOST_COMPACTNESS}; 1 is the default")
    if len(scales) > MOST_SCALES or not all(0 < scale < math.inf for scale in scales):
        raise InputError(f"`image_scales` takes up to {MOST_SCALES} lengths above 0, such as 4,5,6")
    points = str(given.points).strip().lower()
    given = replace(given, points=None if points == "auto" else int(points) if points.isdecimal() else given.points)
    if given.method == "given" and given.points is not None:
        raise InputError("`method='given'` keeps the points that the files have; leave out `points`")
    if given.method == "given" and options.landmarks is not None:
        raise InputError(
            "`method='given'` does not move points, so landmarks cannot pin them; leave one of the two out"
        )
    if given.appearance and given.open:
        raise InputError("`appearance` is for objects with an inside, and open curves have none; leave one out")
    chosen = [
        name
        for name, differs in {"grid": grid, "figures": figures != "1", "atom_field": given.atom_field != "auto"}.items()
        if differs
    ]
    if chosen and not given.medial and given.method != "given":
        raise InputError(f"`{chosen[0]}` is about medial models; add `medial=True`")
    return replace(
        given,
        scale=None if given.scale is None else str(given.scale),
        seed=int(given.seed),
        mirror="side=right" if options.pair and given.mirror == "auto" else given.mirror,
        image_scales=scales,
        medial=given.medial or bool(chosen),
        grid="{}x{}".format(*grid) if grid else "auto",
        figures=figures if figures == "auto" else int(figures),
    )


def as_landmarks(options: E) -> E:
    """Returns the options for a table with a column `landmark`, whose points correspond as they are."""
    if options.method != "mdl" or options.open or options.landmarks is not None or getattr(options, "points", None):
        raise InputError(
            "the table has a column 'landmark', so its points are landmarks and are used as they are; leave out "
            "`method`, `open`, `points` and `landmarks`, or if they run along outlines, rename that column to 'point'"
        )
    return replace(options, method="given")


def checked_points(settings: Settings, dim: int, landmarks: int) -> int | None:
    """None leaves it to the matcher."""
    if settings.optimiser == "nodes" and dim == 3:
        raise InputError("`optimiser='nodes'` is for outlines; leave it out for surfaces")
    (fewest, most), usual = POINT_LIMITS[dim], places.AUTO_POINTS[0] if dim == 2 else AUTO_POINTS[0]
    points = usual if settings.points is None else settings.points
    if not (isinstance(points, Integral) and fewest <= points <= most):
        raise InputError(f"`points` is {points}; in {dim}D use auto, or a whole number from {fewest} to {most}")
    if landmarks > points // 4:
        raise InputError(f"{landmarks} landmarks need `points={4 * landmarks}` or more; or give fewer")
    return None if settings.points is None else int(points)


def rules_for(options: Enrolled, objects: Sequence[str], images: bool) -> Rules:
    shared = GroomingSettings(
        (),
        options.piece,
        options.open,
        as_given=options.points_are_given,
        as_landmarks=options.kind == "landmarks",
    )
    groomings = {
        name: replace(shared, all_labels=True) if is_all(labels) else replace(shared, labels=labels)
        for name, labels in parse_objects(options.label, options.pair, objects).items()
    }
    return Rules(
        groomings,
        images=images,
        keep_slices=options.keep_slices,
        resample=options.slide not in {None, "none"} and options.sliders is None,
    )


def parse_grid(grid: str | Sequence[int]) -> tuple[int, int] | None:
    """Rows and columns from "3x8" or (3, 8); None for "auto"."""
    text = grid.strip().lower() if isinstance(grid, str) else "x".join(map(str, grid))
    if text == "auto":
        return None
    if not (match := re.fullmatch(r"(\d{1,9})\s*[x×]\s*(\d{1,9})", text)):
        raise InputError(f"`grid` is '{text}'; use auto, or rows and columns such as 3x8")
    check_grid(int(match[1]), int(match[2]), 2 if int(match[1]) == 1 else 3)
    return int(match[1]), int(match[2])
