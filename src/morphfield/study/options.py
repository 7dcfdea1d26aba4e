"""The settings of a build, checked before any work is done."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import get_args

from morphfield.correspondence.pose import PoseRule
from morphfield.correspondence.settings import DEFAULT_POINTS, Method, Optimiser, Settings
from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray
from morphfield.grooming.groomed import GroomingSettings, Piece
from morphfield.medial.cage import check_grid

POINT_LIMITS = {2: (8, 4096), 3: (64, 20_000)}
LARGEST_WEIGHT = 10_000
MOST_SCALES = 6


@dataclass(frozen=True)
class BuildOptions:
    labels: tuple[int, ...] = ()
    piece: Piece | None = None
    points: int | None = None
    pose: PoseRule = "auto"
    mirror: str = "auto"
    keep_size: bool = False
    method: Method = "mdl"
    curvature: float = 1.0
    invariants: float | None = None
    image_scales: tuple[float, ...] = ()
    optimiser: Optimiser = "gradient"
    open: bool = False
    seed: int = 0
    strict: bool = False

    def __post_init__(self) -> None:
        for option, value, choices in (
            ("--method", self.method, get_args(Method)),
            ("--optimiser", self.optimiser, get_args(Optimiser)),
            ("--pose", self.pose, get_args(PoseRule)),
            ("--piece", self.piece or "largest", get_args(Piece)),
        ):
            if value not in choices:
                raise InputError(f"{option} is '{value}'; use one of {', '.join(choices)}")
        if self.mirror not in {"auto", "never"} and "=" not in str(self.mirror):
            raise InputError(f"--mirror is '{self.mirror}'; use auto, never, or COLUMN=VALUE such as side=R")
        for option, weight in (("--curvature", self.curvature), ("--invariants", self.invariants or 0)):
            if not 0 <= weight <= LARGEST_WEIGHT:
                raise InputError(f"{option} must be from 0 to {LARGEST_WEIGHT}; 1 is the default weight")
        if len(self.image_scales) > MOST_SCALES or not all(0 < scale < math.inf for scale in self.image_scales):
            raise InputError(f"--image-scales takes up to {MOST_SCALES} lengths above 0, such as 4,5,6")
        if self.method == "given" and self.points is not None:
            raise InputError("--method given keeps the points that the files have; leave out --points")
        check_at_least("--seed", self.seed, 0)

    @property
    def grooming(self) -> GroomingSettings:
        return GroomingSettings(self.labels, self.piece, self.open, as_given=self.method == "given")

    def settings(self, dim: int, mirrored: BoolArray | None) -> Settings:
        if self.optimiser == "nodes" and dim == 3:
            raise InputError("--optimiser nodes is for outlines; leave it out for surfaces")
        invariants = 1.0 if self.invariants is None else self.invariants
        return Settings(
            dim, self._points(dim), self.method, self.pose, mirrored, self.curvature, invariants, self.optimiser
        )

    def _points(self, dim: int) -> int:
        fewest, most = POINT_LIMITS[dim]
        points = DEFAULT_POINTS[dim] if self.points is None else self.points
        if not (isinstance(points, Integral) and fewest <= points <= most):
            raise InputError(f"--points is {points}; in {dim}D use a whole number from {fewest} to {most}")
        return int(points)


def check_at_least(option: str, value: int | None, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and value >= least):
        raise InputError(f"{option} is {value}; use a whole number of {least} or more")


def parse_labels(label: int | str | Sequence[int] | None) -> tuple[str, tuple[int, ...]]:
    """The object's name and its labels, from 17, [17, 53], "17,53" or "hippocampus=17"."""
    if label is None:
        return "shape", ()
    text = ",".join(map(str, label)) if isinstance(label, list | tuple | range) else str(label)
    name, _, numbers = text.rpartition("=")
    try:
        return name.strip() or "shape", tuple(int(number) for number in numbers.split(","))
    except ValueError:
        raise InputError(f"--label is '{text}'; use whole numbers, such as 17, or 17,53, or hippocampus=17") from None


def parse_grid(grid: str | Sequence[int]) -> tuple[int, int] | None:
    """Rows and columns from "3x8" or (3, 8); None for "auto"."""
    text = grid.strip().lower() if isinstance(grid, str) else "x".join(map(str, grid))
    if text == "auto":
        return None
    if not (match := re.fullmatch(r"(\d{1,9})\s*[x×]\s*(\d{1,9})", text)):
        raise InputError(f"--grid is '{text}'; use auto, or rows and columns such as 3x8")
    check_grid(int(match[1]), int(match[2]))
    return int(match[1]), int(match[2])
