"""A build's settings, checked before any work is done."""

import math
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from numbers import Integral
from typing import TypeVar

import numpy as np

from morphfield.cohort.objects import is_all, is_each, parse_objects
from morphfield.cohort.prepare import Rules
from morphfield.correspondence.outlines import places
from morphfield.correspondence.surfaces.start import AUTO_POINTS
from morphfield.errors import InputError
from morphfield.grooming.groomed import GroomingSettings
from morphfield.medial.cage import check_grid
from morphfield.medial.tree import MOST_FIGURES
from morphfield.options.commands import ModelOptions
from morphfield.options.declaration import check_choice
from morphfield.options.groups import Enrolled, Settings

POINT_LIMITS = {2: (8, 4096), 3: (64, 20_000)}
LARGEST_WEIGHT = 10_000
LEAST_COMPACTNESS, MOST_COMPACTNESS = 0.01, 100
MOST_SCALES = 6
E = TypeVar("E", bound=Enrolled)


def checked_settings(options: ModelOptions) -> Settings:
    """Returns the settings that the study keeps, checked, and each in its one spelling."""
    settings = Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})
    if options.points_are_given:
        settings = replace(settings, method="given")
    if options.sliders is not None:
        settings = replace(settings, slide=settings.slide or "bending")
    grid = parse_grid(settings.grid)
    figures = str(settings.figures).strip().lower()
    check_choice("figures", figures, [*map(str, range(1, MOST_FIGURES + 1)), "auto"])
    scales = () if settings.image_scales is None else tuple(map(float, np.ravel(settings.image_scales)))
    for name, weight in (("curvature", settings.curvature), ("invariants", settings.invariants or 0)):
        if not 0 <= weight <= LARGEST_WEIGHT:
            raise InputError(f"`{name}` must be from 0 to {LARGEST_WEIGHT}; 1 is the default weight")
    if not LEAST_COMPACTNESS <= settings.compactness <= MOST_COMPACTNESS:
        raise InputError(f"`compactness` must be from {LEAST_COMPACTNESS} to {MOST_COMPACTNESS}; 1 is the default")
    if len(scales) > MOST_SCALES or not all(0 < scale < math.inf for scale in scales):
        raise InputError(f"`image_scales` takes up to {MOST_SCALES} lengths above 0, such as 4,5,6")
    points = str(settings.points).strip().lower()
    if points == "auto":
        settings = replace(settings, points=None)
    elif points.isdecimal():
        settings = replace(settings, points=int(points))
    if settings.method == "given" and settings.points is not None:
        raise InputError("`method='given'` keeps the points that the files have; leave out `points`")
    if settings.method == "given" and options.landmarks is not None:
        raise InputError(
            "`method='given'` does not move points, so landmarks cannot pin them; leave one of the two out"
        )
    if settings.appearance and settings.open:
        raise InputError("`appearance` is for objects with an inside, and open curves have none; leave one out")
    chosen = [
        name
        for name, differs in {
            "grid": grid,
            "figures": figures not in {"1", "auto"},
            "atom_field": settings.atom_field != "auto",
        }.items()
        if differs
    ]
    if chosen and not settings.medial and settings.method != "given":
        raise InputError(f"`{chosen[0]}` is about medial models; add `medial=True`")
    return replace(
        settings,
        scale=None if settings.scale is None else str(settings.scale),
        seed=int(settings.seed),
        # Instances lie anyhow. Where shapes say little of their pose, how they lie would otherwise pass for shape.
        pose="free" if settings.pose == "auto" and is_each(options.label) else settings.pose,
        mirror="side=right" if options.pair and settings.mirror == "auto" else settings.mirror,
        image_scales=scales,
        medial=settings.medial or bool(chosen),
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
    """Returns the number of points that was asked for, checked, or None to leave it to the matcher."""
    if settings.optimiser == "nodes" and dim == 3:
        raise InputError("`optimiser='nodes'` is for outlines; leave it out for surfaces")
    fewest, most = POINT_LIMITS[dim]
    usual = places.AUTO_POINTS[0] if dim == 2 else AUTO_POINTS[0]
    points = usual if settings.points is None else settings.points
    if not (isinstance(points, Integral) and fewest <= points <= most):
        raise InputError(f"`points` is {points}; in {dim}D use auto, or a whole number from {fewest} to {most}")
    if landmarks > points // 4:
        raise InputError(f"{landmarks} landmarks need `points={4 * landmarks}` or more; or give fewer")
    return None if settings.points is None else int(points)


def rules_for(options: Enrolled, objects: Sequence[str], images: bool) -> Rules:
    """Returns the rules by which the subjects are read and groomed."""
    shared = GroomingSettings(
        (),
        options.piece,
        options.open,
        as_given=options.points_are_given,
        as_landmarks=options.kind == "landmarks",
        instances=is_each(options.label),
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
    """Returns the rows and columns from "3x8" or (3, 8), or None for "auto"."""
    text = grid.strip().lower() if isinstance(grid, str) else "x".join(map(str, grid))
    if text == "auto":
        return None
    if not (match := re.fullmatch(r"(\d{1,9})\s*[x×]\s*(\d{1,9})", text)):
        raise InputError(f"`grid` is '{text}'; use auto, or rows and columns such as 3x8")
    check_grid(int(match[1]), int(match[2]), 2 if int(match[1]) == 1 else 3)
    return int(match[1]), int(match[2])
