"""The ways that one subject may lie on a template."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray
from morphfield.geometry.similarity import axis_mirrors, rotation_angle

# Poses within this angle of each other lead to the same match, so they count as one.
SAME_POSE = np.radians(35)


@dataclass(frozen=True)
class PoseCandidate:
    """A candidate is one way that a subject of unit radius may lie on the template, with its coarse match."""

    rotation: FloatArray  # (dim, dim): what the subject is turned by; a determinant of −1 is a mirror
    attitude: FloatArray  # (dim, dim): the rotation that then best lays its matched places over the template's
    as_it_lies: bool  # it was not turned, but at most reflected in a coordinate plane
    description: tuple[FloatArray, ...]  # how it differs from the template, as a flat array for each kind of cost

    @cached_property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.rotation) < 0)


P = TypeVar("P", bound=PoseCandidate)


def lying_poses(dim: int) -> FloatArray:
    """Returns the identity and then the reflection of each coordinate axis, (dim + 1, dim, dim)."""
    return np.concatenate([np.eye(dim)[None], axis_mirrors(dim)])


def are_alike(first: FloatArray, second: FloatArray) -> BoolArray:
    """Returns whether rotations (..., dim, dim) are of one hand and within `SAME_POSE` of each other."""
    between = first @ second.mT
    return (np.linalg.det(between) > 0) & (rotation_angle(between) < SAME_POSE)
