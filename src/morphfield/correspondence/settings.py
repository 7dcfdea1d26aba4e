"""What a user may choose about the correspondence."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from morphfield.correspondence.pose_choice import PoseRule
from morphfield.geometry.arrays import BoolArray

Method: TypeAlias = Literal["mdl", "equal", "given"]
Optimiser: TypeAlias = Literal["gradient", "nodes"]

DEFAULT_POINTS = {2: 128, 3: 1024}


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
