"""Laying a part of one subject on another, in 2D or 3D: where to start the rigid matcher."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from morphfield.geometry.arrays import FloatArray, unit
from morphfield.geometry.plane import Plane
from morphfield.geometry.similarity import Similarity, axis_mirrors
from morphfield.regions.ends import BoundaryWithEnds
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.rigid import Placements, along_principal_axes, matched

# A difference of one between unit normals counts as this share of the part's radius.
REACH = 0.2
SPINS = 8
FINALISTS = 3
# Points and steps of each pass.
ROUGH, FINE = (48, 5), (400, 12)


@dataclass(frozen=True)
class Overlap:
    transform: Similarity  # from the part to the subject
    cost: float  # the mean squared distance, over the part's squared radius


def _matched(
    part: OrientedPoints, subject: OrientedPoints, starts: Placements, steps: int, stretch: FloatArray | None = None
) -> Placements:
    target = subject.reaching(REACH * part.radius * float(np.median(starts.scales)))
    return matched(part, target, starts, steps, may_scale=True, stretch=stretch)


def best_overlap(part: OrientedPoints, subject: OrientedPoints, starts: Sequence[Similarity]) -> Overlap:
    found = Placements.of(starts)
    for count, steps in (ROUGH, FINE):
        before, found = found, _matched(part.thinned(count), subject, found, steps)
        # A part fits anywhere once it has shrunk or grown enough.
        costs = found.costs * (1 + (np.log(found.scales / before.scales) / 0.3) ** 2)
        found = found[np.argsort(costs)[:FINALISTS]]
    return Overlap(found.similarities()[0], float(costs.min()))


def _frame(direction: FloatArray) -> FloatArray:
    """Orthonormal columns, of which this is the first."""
    frame = np.linalg.svd(direction[:, None])[0]
    return frame * np.sign(frame[:, 0] @ direction)


def starts_along(
    part: OrientedPoints,
    direction: FloatArray,
    subject: OrientedPoints,
    directions: Iterable[FloatArray],
    scales: Sequence[float],
) -> list[Similarity]:
    """The part points its cut end along each of `directions`, its far end lies at the subject's, and it spins."""
    dim, depth = len(direction), float(np.ptp(part.points @ direction))
    spins = [Similarity.exp(np.array([0, 0, 0, 2 * np.pi * k / SPINS, 0, 0, 0])).rotation for k in range(SPINS)]
    turns = [
        spin @ hand for spin in (spins if dim == 3 else [np.eye(2)]) for hand in (np.eye(dim), axis_mirrors(dim)[1])
    ]
    starts = []
    for theirs, scale in product(directions, scales):
        along = subject.points @ theirs
        centre = subject.points[along < along.min() + scale * depth].mean(axis=0)
        for turn in turns:
            rotation = _frame(theirs) @ turn @ _frame(direction).T
            starts.append(Similarity(rotation, scale, centre - scale * rotation @ part.points.mean(axis=0)))
    return starts


def starts_as_wholes(one: OrientedPoints, other: OrientedPoints) -> list[Similarity]:
    """As the two lie, and with their principal axes laid along each other in every way."""
    rotations, scale = [np.eye(one.dim), *along_principal_axes(one, other)], other.radius / one.radius
    return [Similarity(r, scale, other.points.mean(axis=0) - scale * r @ one.points.mean(axis=0)) for r in rotations]


def mutual_cost(one: OrientedPoints, other: OrientedPoints, stretch: FloatArray | None) -> float:
    """Of two that are meant to cover each other, once the first has been refined."""
    still = Placements.turning(np.eye(one.dim)[None])
    ahead = _matched(one.thinned(FINE[0]), other, still, 6, stretch)
    moved = replace(one, points=ahead(one.points)[0], normals=unit(one.normals @ np.linalg.inv(ahead.maps[0]).T))
    return float(ahead.costs[0] + _matched(other.thinned(FINE[0]), moved, still, 0).costs[0]) / 2


def overlap_on(
    subject: BoundaryWithEnds, part: OrientedPoints, planes: Sequence[Plane], more: Sequence[Similarity] = ()
) -> Overlap:
    """Where the part, which stops at these planes, lies on the subject."""
    axes = subject.boundary.principal_axes
    # A cut runs across its own normal, or across the whole object's length or breadth.
    directions = [plane.normal for plane in subject.planes] or [*axes[-2:], *-axes[-2:]]
    scales = [1.0] if subject.has_size else subject.boundary.radius / part.radius * np.array([1, 0.75, 0.55])
    starts = [
        s for plane in planes for s in starts_along(part, plane.normal, subject.boundary, directions, list(scales))
    ]
    return best_overlap(part, subject.boundary, [*starts, *more])
