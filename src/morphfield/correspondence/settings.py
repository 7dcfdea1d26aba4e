"""What a user may choose about the correspondence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from morphfield.correspondence.pose import PoseRule
from morphfield.geometry.arrays import BoolArray

Method: TypeAlias = Literal["mdl", "equal", "given"]
Optimiser: TypeAlias = Literal["gradient", "nodes"]

DEFAULT_POINTS = {2: 128, 3: 1024}
T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    dim: int
    points: int
    method: Method = "mdl"
    pose: PoseRule = "auto"
    mirrored: BoolArray | None = None  # (subjects,), or None to go by the evidence
    curvature: float = 1.0  # times the default weight
    invariants: float = 1.0  # likewise
    optimiser: Optimiser = "gradient"


def evenly_chosen(count: int, most: int) -> list[int]:
    """Up to `most` indices, spread over the cohort so that no group that sorts together is missed."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def even_subset(items: Sequence[T], most: int) -> list[T]:
    return [items[k] for k in evenly_chosen(len(items), most)]
