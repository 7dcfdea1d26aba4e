"""The ways to lay one subject over a template."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.similarity import axis_mirrors, rotation_angle

# Subjects within this angle of each other lie the same way.
SAME_POSE = np.radians(40)


# Left and right differ in x, so a reflection in another axis has to match this much better.
MIRROR_HANDICAPS = np.array([1, 1.3, 1.3])


@dataclass(frozen=True)
class Pose:
    """One way to lay a subject of unit radius over the template."""

    rotation: FloatArray  # (dim, dim), of determinant −1 for a mirror
    cost: float
    strayed: bool  # it began as the subject lies, but had to turn far from there

    @cached_property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.rotation) < 0)

    @cached_property
    def turn(self) -> float:
        """The angle from how it lay, or from the nearest reflection of that in a coordinate plane."""
        lying = axis_mirrors(len(self.rotation)) if self.mirrored else np.eye(len(self.rotation))[None]
        return float(rotation_angle(self.rotation @ lying).min())

    def is_like(self, other: Pose) -> bool:
        return self.mirrored == other.mirrored and self.angle_to(other) < SAME_POSE

    def angle_to(self, other: Pose) -> float:
        return float(rotation_angle(self.rotation @ other.rotation.T))


P = TypeVar("P", bound=Pose)


@dataclass(frozen=True)
class PoseOptions(Generic[P]):
    """The best poses of one subject, each as (plain, mirrored)."""

    kept: tuple[P, P]  # refined from how it lies, or from its reflection in a coordinate plane
    free: tuple[P, P]  # from any start
    tried: tuple[P, ...]  # these and every other that was refined

    @classmethod
    def of(cls, kept: tuple[P, P], tried: Sequence[P]) -> PoseOptions[P]:
        plain, mirrored = (
            min((p for p in tried if p.mirrored == hand), key=lambda p: p.cost) for hand in (False, True)
        )
        return cls(kept, (plain, mirrored), tuple(tried))

    @cached_property
    def rival(self) -> list[float]:
        """For each hand, the least cost of a pose that lies otherwise than the best."""
        return [
            min(
                (p.cost for p in self.tried if p.mirrored == best.mirrored and p.angle_to(best) > SAME_POSE),
                default=np.inf,
            )
            for best in self.free
        ]
