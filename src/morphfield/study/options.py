"""The settings of a build, checked before any work is done."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from numbers import Integral
from typing import Any, TypeAlias, get_args

import numpy as np

from morphfield.correspondence.pose_choice import PoseRule
from morphfield.correspondence.settings import DEFAULT_POINTS, Method, Optimiser, Settings
from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray
from morphfield.grooming.groomed import GroomingSettings, Piece
from morphfield.io.ids import id_key
from morphfield.medial.cage import check_grid
from morphfield.medial.tree import MOST_FIGURES
from morphfield.models.atom_fields import AtomFieldKind
from morphfield.wording import listed

Labels: TypeAlias = int | str | Sequence[int] | Sequence[str] | Mapping[str, int | Sequence[int]] | None

POINT_LIMITS = {2: (8, 4096), 3: (64, 20_000)}
LARGEST_WEIGHT = 10_000
MOST_SCALES = 6
MOST_OBJECTS = 40


@dataclass(frozen=True)
class BuildOptions:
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
    scale: str | None = None
    appearance: bool = False

    def __post_init__(self) -> None:
        for option, value, choices in (
            ("--method", self.method, get_args(Method)),
            ("--optimiser", self.optimiser, get_args(Optimiser)),
            ("--pose", self.pose, get_args(PoseRule)),
            ("--piece", self.piece or "largest", get_args(Piece)),
        ):
            check_choice(option, value, choices)
        check_mirror(self.mirror)
        for option, weight in (("--curvature", self.curvature), ("--invariants", self.invariants or 0)):
            if not 0 <= weight <= LARGEST_WEIGHT:
                raise InputError(f"{option} must be from 0 to {LARGEST_WEIGHT}; 1 is the default weight")
        if len(self.image_scales) > MOST_SCALES or not all(0 < scale < math.inf for scale in self.image_scales):
            raise InputError(f"--image-scales takes up to {MOST_SCALES} lengths above 0, such as 4,5,6")
        if self.method == "given" and self.points is not None:
            raise InputError("--method given keeps the points that the files have; leave out --points")
        if self.appearance and self.open:
            raise InputError("--appearance is for objects with an inside, and open curves have none; leave one out")
        check_at_least("--seed", self.seed, 0)

    @property
    def images_guide(self) -> bool:
        return self.method == "mdl" and self.invariants != 0

    def grooming(self, labels: tuple[int | str, ...]) -> GroomingSettings:
        return GroomingSettings(labels, self.piece, self.open, as_given=self.method == "given")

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


def check_mirror(rule: str) -> None:
    if rule not in {"auto", "never"} and "=" not in str(rule):
        raise InputError(f"--mirror is '{rule}'; use auto, never, or COLUMN=VALUE such as side=R")


def check_choice(option: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{option} is '{value}'; use one of {', '.join(choices)}")


def check_at_least(option: str, value: int | None, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and value >= least):
        raise InputError(f"{option} is {value}; use a whole number of {least} or more")


def parse_objects(label: Labels, pair: Labels, given: Sequence[str] = ()) -> dict[str, tuple[int | str, ...]]:
    """Each object's name and labels. `given` names the objects that have files of their own."""
    labelled, paired = _named_labels("--label", label), _named_labels("--pair", pair)
    if labelled and paired:
        raise InputError("--pair makes two rows of each subject and --label one; use one or the other")
    option, named = "--pair" if paired else "--label", labelled + paired
    if any(len(set(labels)) != 2 or len(labels) != 2 for _, labels in paired):
        raise InputError("--pair takes the left and the right label of one structure, such as hippocampus=20,21")
    if given and len(named) == 1 and not named[0][0]:
        return dict.fromkeys(given, named[0][1])
    names = [name or ("shape" if len(named) == 1 else "_".join(map(str, labels))) for name, labels in named]
    if repeated := [name for name in names if sum(id_key(name) == id_key(other) for other in names) > 1]:
        raise InputError(f"{option} names two objects '{repeated[0]}'; rename one, or join their labels with commas")
    objects = {name: labels for name, (_, labels) in zip(names, named, strict=True)}
    if given and (strangers := [name for name in names if name not in given]):
        raise InputError(f"{option} names '{strangers[0]}', but the objects are {listed(given, 30)}; use those names")
    for (name, labels), (other, theirs) in combinations(() if given else objects.items(), 2):
        if shared := set(labels) & set(theirs):
            raise InputError(f"label {min(map(str, shared))} is in both {name} and {other}; give it to one of them")
    if len(given or objects) > MOST_OBJECTS:
        raise InputError(
            f"there are {len(given or objects)} objects and the limit is {MOST_OBJECTS}; build several studies"
        )
    return {name: objects.get(name, ()) for name in given or names or ["shape"]}


def groomings_like(
    study: dict[str, GroomingSettings], label: Labels, given: Sequence[str]
) -> dict[str, GroomingSettings]:
    """A study's own, for new subjects, who may have other labels. `given` is as in `parse_objects`."""
    if (given or len(study) > 1) and set(given or study) != set(study):
        raise InputError(f"the study's objects are {listed(list(study), 30)}, not {listed(given, 30)}; name them alike")
    named = {name or next(iter(study)): labels for name, labels in _named_labels("--label", label)}
    if strangers := set(named) - set(study):
        raise InputError(f"--label names '{min(strangers)}', but the objects are {listed(list(study), 30)}; use those")
    groomings = {name: replace(each, labels=named.get(name, each.labels)) for name, each in study.items()}
    if len(study) > 1 and not given and not all(each.labels for each in groomings.values()):
        raise InputError(
            f"the study has several objects; give a table with a column of paths for each of {listed(list(study))}"
        )
    return groomings


def _named_labels(option: str, given: Labels) -> list[tuple[str, tuple[int | str, ...]]]:
    """From 17, [17, 53], "17,53" or "hippocampus=17"; or from several such texts, or a dictionary."""

    def text_of(labels: Any) -> str:
        return ",".join(map(str, np.ravel(labels)))

    if isinstance(given, Mapping):
        texts = [f"{name}={text_of(labels)}" for name, labels in given.items()]
    elif given is None or (isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)):
        texts = list(map(str, given or ()))
    else:
        texts = [text_of(given)]
    named = []
    for text in texts:
        name, _, numbers = text.rpartition("=")
        parts = [part.strip() for part in numbers.split(",")]
        if not all(re.fullmatch(r"-?[0-9]{1,18}|.*[^\W\d].*", part) for part in parts):
            raise InputError(f"{option} is '{text}'; use whole numbers or segments' names, such as hippocampus=17,53")
        named.append((name.strip(), tuple(int(part) if re.fullmatch(r"-?[0-9]+", part) else part for part in parts)))
    return named


@dataclass(frozen=True)
class MedialOptions:
    grid: tuple[int, int] | None  # None for auto
    figures: int | None  # likewise
    atom_field: AtomFieldKind

    @classmethod
    def of(cls, grid: str | Sequence[int], figures: int | str, atom_field: AtomFieldKind) -> MedialOptions:
        check_choice("--atom-field", atom_field, get_args(AtomFieldKind))
        text = str(figures).strip().lower()
        check_choice("--figures", text, [*map(str, range(1, MOST_FIGURES + 1)), "auto"])
        return cls(parse_grid(grid), None if text == "auto" else int(text), atom_field)

    @property
    def chosen(self) -> list[str]:
        """The options that differ from their defaults."""
        differ = {"--grid": self.grid, "--figures": self.figures != 1, "--atom-field": self.atom_field != "auto"}
        return [option for option, differs in differ.items() if differs]

    @property
    def settings(self) -> dict[str, Any]:
        grid = "{}x{}".format(*self.grid) if self.grid else "auto"
        return {"medial": True, "grid": grid, "figures": self.figures or "auto", "atom_field": self.atom_field}


def parse_grid(grid: str | Sequence[int]) -> tuple[int, int] | None:
    """Rows and columns from "3x8" or (3, 8); None for "auto"."""
    text = grid.strip().lower() if isinstance(grid, str) else "x".join(map(str, grid))
    if text == "auto":
        return None
    if not (match := re.fullmatch(r"(\d{1,9})\s*[x×]\s*(\d{1,9})", text)):
        raise InputError(f"--grid is '{text}'; use auto, or rows and columns such as 3x8")
    check_grid(int(match[1]), int(match[2]))
    return int(match[1]), int(match[2])
