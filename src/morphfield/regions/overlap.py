"""Laying a part of one subject on another, in 2D or 3D: where to start the rigid matcher."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from morphfield.geometry.arrays import FloatArray, unit
from morphfield.geometry.plane import Plane
from morphfield.geometry.similarity import Similarity, axis_mirrors, rotations_by
from morphfield.regions.ends import BoundaryWithEnds
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.rigid import Placements, along_principal_axes, matched

# A difference of one between unit normals counts as this share of the part's radius.
REACH = 0.2
SPINS = 8
FINALISTS = 3
# The points of the rough pass, and in 2D and 3D those of the fine one. An outline needs fewer.
ROUGH_POINTS, FINE_POINTS = 48, {2: 128, 3: 400}
ROUGH_STEPS, FINE_STEPS = 5, 12


@dataclass(frozen=True)
class Overlap:
    """Where a part lies on a subject, and how well it fits there."""

    transform: Similarity  # from the part to the subject
    cost: float  # the mean squared distance, over the part's squared radius


def _refined(
    part: OrientedPoints, subject: OrientedPoints, starts: Placements, steps: int, stretch: FloatArray | None = None
) -> Placements:
    """Returns the starts, each refined by this many steps of rigid matching with scale."""
    target = subject.reaching(REACH * part.radius * float(np.median(starts.scales)))
    return matched(part, target, starts, steps, may_scale=True, stretch=stretch)


def best_overlap(part: OrientedPoints, subject: OrientedPoints, starts: Sequence[Similarity]) -> Overlap:
    """Returns the best placement of the part on the subject, from a rough and then a fine pass over the starts."""
    placements = Placements.of(starts)
    for count, steps in ((ROUGH_POINTS, ROUGH_STEPS), (FINE_POINTS[part.dim], FINE_STEPS)):
        before = placements
        placements = _refined(part.thinned(count), subject, placements, steps)
        # A part fits anywhere once it has shrunk or grown enough.
        costs = placements.costs * (1 + (np.log(placements.scales / before.scales) / 0.3) ** 2)
        placements = placements[np.argsort(costs)[:FINALISTS]]
    return Overlap(placements.similarities()[0], float(costs.min()))


def _frame(direction: FloatArray) -> FloatArray:
    """Returns a matrix of orthonormal columns, of which `direction` is the first."""
    frame = np.linalg.svd(direction[:, None])[0]
    return frame * np.sign(frame[:, 0] @ direction)


def starts_along(
    part: OrientedPoints,
    direction: FloatArray,
    subject: OrientedPoints,
    directions: Iterable[FloatArray],
    scales: Sequence[float],
) -> list[Similarity]:
    """Returns placements of the part on the subject, from which to start matching.

    The part points its cut end along each of `directions`, its far end lies at the subject's, and it spins.
    """
    dim = len(direction)
    depth = float(np.ptp(part.points @ direction))
    spins = rotations_by(np.outer(np.arange(SPINS), [2 * np.pi / SPINS, 0, 0])) if dim == 3 else np.eye(2)[None]
    turns = np.array([spin @ mirror for spin in spins for mirror in (np.eye(dim), axis_mirrors(dim)[1])])
    turns, middle = turns @ _frame(direction).T, part.points.mean(axis=0)
    starts = []
    for subject_direction in directions:
        heights, rotations = subject.points @ subject_direction, _frame(subject_direction) @ turns
        for scale in scales:
            centre = subject.points.compress(heights < heights.min() + scale * depth, axis=0).mean(axis=0)
            starts += [Similarity(rotation, scale, centre - scale * rotation @ middle) for rotation in rotations]
    return starts


def starts_as_wholes(moving: OrientedPoints, target: OrientedPoints) -> list[Similarity]:
    """Returns starts that lay one whole on another: as the two lie, and along their principal axes in every way."""
    rotations = [np.eye(moving.dim), *along_principal_axes(moving, target)]
    scale = target.radius / moving.radius
    return [
        Similarity(rotation, scale, target.points.mean(axis=0) - scale * rotation @ moving.points.mean(axis=0))
        for rotation in rotations
    ]


def mutual_cost(moving: OrientedPoints, target: OrientedPoints, stretch: FloatArray | None) -> float:
    """Returns the mean cost, both ways, of two that are meant to cover each other, once `moving` has been refined."""
    identity, count = Placements.turning(np.eye(moving.dim)[None]), FINE_POINTS[moving.dim]
    ahead = _refined(moving.thinned(count), target, identity, 6, stretch)
    moved = replace(
        moving, points=ahead(moving.points)[0], normals=unit(moving.normals @ np.linalg.inv(ahead.maps[0]).T)
    )
    return float(ahead.costs[0] + _refined(target.thinned(count), moved, identity, 0).costs[0]) / 2


def overlap_on(
    subject: BoundaryWithEnds, part: OrientedPoints, planes: Sequence[Plane], more: Sequence[Similarity] = ()
) -> Overlap:
    """Returns where the part, which stops at these planes, lies on the subject. `more` are further starts to try."""
    axes = subject.boundary.principal_axes
    # A cut runs across its own normal, or across the whole object's length or breadth.
    directions = [plane.normal for plane in subject.planes] or [*axes[-2:], *-axes[-2:]]
    scales = [1.0] if subject.has_size else subject.boundary.radius / part.radius * np.array([1, 0.75, 0.55])
    starts = [
        start
        for plane in planes
        for start in starts_along(part, plane.normal, subject.boundary, directions, list(scales))
    ]
    return best_overlap(part, subject.boundary, [*starts, *more])
