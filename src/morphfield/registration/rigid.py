"""Rigid closest-point matching from many starts at once, in 2D or 3D.

It lays a template on a subject or a complex, a region on a subject, and a fragment on a model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations, product

import numpy as np

from morphfield.geometry.arrays import FloatArray, IntArray, dots, unit
from morphfield.geometry.similarity import Similarity, best_rotation
from morphfield.registration.oriented_points import OrientedPoints

# A match that is this share of the radius away counts half, since one of the two may have parts that the other lacks.
FAR = 0.2
# A step costs this much beside the distances to tangent planes, by how far it moves the points. So a long bone still
# turns about its shaft.
DAMPING = 0.01
LARGEST_STEP = 0.4


@dataclass(frozen=True)
class Placements:
    """Placements are ways to lay one boundary on another, each x ↦ x · map + shift."""

    maps: FloatArray  # (placements, dim, dim)
    shifts: FloatArray  # (placements, 1, dim)
    costs: FloatArray  # (placements,): the mean squared distance, over the squared radius; zero until matched

    @classmethod
    def of(cls, transforms: Sequence[Similarity]) -> Placements:
        maps = np.array([transform.scale * transform.rotation.T for transform in transforms])
        return cls(maps, np.array([transform.translation for transform in transforms])[:, None], np.zeros(len(maps)))

    @classmethod
    def turning(cls, rotations: FloatArray) -> Placements:
        """Returns the placements that only apply these rotations (placements, dim, dim)."""
        return cls(rotations.mT, np.zeros((len(rotations), 1, rotations.shape[1])), np.zeros(len(rotations)))

    def __len__(self) -> int:
        return len(self.maps)

    def __getitem__(self, kept: IntArray | list[int]) -> Placements:
        return Placements(self.maps[kept], self.shifts[kept], self.costs[kept])

    def followed_by(self, others: Placements) -> Placements:
        """Returns these placements and then the `others`, as one set."""
        pairs = (self.maps, others.maps), (self.shifts, others.shifts), (self.costs, others.costs)
        return Placements(*(np.concatenate(pair) for pair in pairs))

    def __call__(self, points: FloatArray) -> FloatArray:
        return points @ self.maps + self.shifts

    @property
    def scales(self) -> FloatArray:
        return np.abs(np.linalg.det(self.maps)) ** (1 / self.maps.shape[1])

    @property
    def rotations(self) -> FloatArray:
        return best_rotation(np.eye(self.maps.shape[1]), self.maps, None)

    def similarities(self) -> list[Similarity]:
        return list(map(Similarity, self.rotations, self.scales.tolist(), self.shifts[:, 0]))

    def distinct(self, moving: OrientedPoints, order: IntArray, apart: float, most: int) -> list[int]:
        """Returns the numbers of up to `most` placements, taken in this `order`.

        Each lays the points more than `apart` from where every earlier choice does, or is of the other hand.
        """
        places, hands = self(moving.thinned(16).points).reshape(len(self), -1), np.linalg.det(self.maps) < 0
        squares = dots(places, places)
        is_apart = squares[:, None] + squares - 2 * places @ places.T > apart**2 * places.shape[1] / moving.dim
        is_apart |= hands[:, None] != hands
        chosen: list[int] = []
        while len(order) and len(chosen) < most:
            chosen.append(int(order[0]))
            order = order[is_apart[order[0], order]]
        return chosen


@cache
def axis_swaps(dim: int) -> FloatArray:
    """Returns every way (n, dim, dim) to lay axes along axes, in both hands."""
    orders, signs = permutations(range(dim)), product((1, -1), repeat=dim)
    return np.array([np.eye(dim)[list(order)] * sign for order, sign in product(orders, signs)])


def along_principal_axes(moving: OrientedPoints, fixed: OrientedPoints, swaps: FloatArray | None = None) -> FloatArray:
    """Returns the rotations that lay the axes of `moving` along those of `fixed`, after each of the `swaps`.

    By default, all swaps are used.
    """
    return fixed.principal_axes.T @ (axis_swaps(moving.dim) if swaps is None else swaps) @ moving.principal_axes


@cache
def _rotation_generators(dim: int) -> FloatArray:
    """Returns the generator of rotation in each coordinate plane, (planes, dim, dim)."""
    units = np.eye(dim)
    return np.array([np.outer(a, b) - np.outer(b, a) for a, b in combinations(units, 2)])


def matched(
    moving: OrientedPoints,
    fixed: OrientedPoints,
    starts: Placements,
    steps: int,
    may_scale: bool = False,
    stretch: FloatArray | None = None,
) -> Placements:
    """Returns the placements after damped point-to-plane steps.

    Only `moving` has to find a match, so it may be a part of `fixed`.

    With `stretch`, a direction on `fixed`, it may also grow along that.
    """
    dim, count = moving.dim, len(moving)
    identity = np.eye(dim)
    motions = list(_rotation_generators(dim))
    if may_scale:
        motions.append(identity)
    if stretch is not None:
        motions.append(np.outer(stretch, stretch))
    generators = np.array(motions)
    maps, shifts = starts.maps, starts.shifts
    middle = moving.points.mean(axis=0, keepdims=True)
    offsets = moving.points - middle
    moments = offsets.T @ offsets
    for step in range(steps + 1):
        centres = middle @ maps + shifts
        arms = offsets @ maps
        inertia = maps.mT @ moments @ maps
        radii = np.sqrt(np.trace(inertia, axis1=1, axis2=2) / count)[:, None, None]
        points, normals = arms + centres, unit(moving.normals @ (maps if stretch is None else np.linalg.inv(maps).mT))
        nearest = fixed.nearest(points, normals, moving.objects)
        gaps, planes = (fixed.points.take(nearest, axis=0) - points) / radii, fixed.normals.take(nearest, axis=0)
        heights = dots(gaps, planes)
        if step == steps:
            break
        outer = np.einsum("sni,snj->snij", planes, arms / radii).reshape(*heights.shape, -1)
        slopes = np.concatenate([planes, outer @ generators.reshape(len(generators), -1).T], axis=2)
        weighted = slopes / (1 + dots(gaps, gaps) / FAR**2)[..., None]
        normal_matrix = weighted.mT @ slopes
        normal_matrix[:, :dim, :dim] += DAMPING * count * identity
        levers = np.einsum("gij,sjk,hik->sgh", generators, inertia / radii**2, generators)
        normal_matrix[:, dim:, dim:] += DAMPING * levers + 1e-9 * np.eye(len(generators))
        move = np.linalg.solve(normal_matrix, weighted.mT @ heights[..., None])[..., 0]
        half = np.einsum("sg,gij->sji", move[:, dim:].clip(-LARGEST_STEP, LARGEST_STEP) / 2, generators)
        # Cayley's map, which takes a small turn to an exact rotation.
        maps = maps @ np.linalg.solve(identity - half, identity + half)
        shifts = centres + move[:, None, :dim] * radii - middle @ maps
    misses = heights**2 + 0.1 * dots(gaps, gaps) + 0.002 * dots(normals - planes, normals - planes)
    return Placements(maps, shifts, misses.mean(axis=1))
