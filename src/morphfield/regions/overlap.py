"""Laying a part of one subject on another, in 2D or 3D, by closest-point matching from many starts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations, product

import numpy as np
from scipy.linalg import expm

from morphfield.geometry.arrays import FloatArray, dots, evenly_chosen, rms_radius, unit
from morphfield.geometry.plane import Plane
from morphfield.geometry.similarity import Similarity, axis_mirrors
from morphfield.regions.ends import Ended, Sampled
from morphfield.registration.oriented_points import OrientedPoints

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


def _generators(dim: int) -> FloatArray:
    """Of rotation, and then of scale."""
    units = np.eye(dim)
    return np.array([*(np.outer(a, b) - np.outer(b, a) for a, b in combinations(units, 2)), units])


def refined(
    part: Sampled, subject: Sampled, starts: Sequence[Similarity], steps: int, stretch: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """The part's points (starts, n, dim) after point-to-plane steps from all the starts at once, and their costs.

    With `stretch`, a direction on the subject, the part may also grow along that.
    """
    points, normals = (np.array([getattr(part.transformed(s), name) for s in starts]) for name in ("points", "normals"))
    dim, nearest = (
        points.shape[2],
        OrientedPoints(subject.points, subject.normals, REACH * float(np.median(rms_radius(points)))).nearest,
    )
    generators = _generators(dim) if stretch is None else np.array([*_generators(dim), np.outer(stretch, stretch)])
    for step in range(steps + 1):
        found, radii = nearest(points, normals), rms_radius(points)[:, None, None]
        gaps, planes = (subject.points.take(found, axis=0) - points) / radii, subject.normals.take(found, axis=0)
        heights, centres = dots(gaps, planes), points.mean(axis=1, keepdims=True)
        if step == steps:
            break
        arms = (points - centres) / radii
        slopes = np.concatenate(
            [
                planes,
                np.einsum("sni,snj->snij", planes, arms).reshape(*heights.shape, -1)
                @ generators.reshape(len(generators), -1).T,
            ],
            axis=2,
        )
        weighted = slopes / (1 + dots(gaps, gaps) / 0.2**2)[..., None]
        damping = 0.003 * len(part.points) * np.eye(slopes.shape[2])
        move = np.linalg.solve(weighted.mT @ slopes + damping, weighted.mT @ heights[..., None])[..., 0]
        change = expm(np.einsum("sg,gij->sij", move[:, dim:].clip(-0.3, 0.3), generators))
        points = centres + (arms @ change.mT + move[:, None, :dim]) * radii
        normals = unit(normals @ np.linalg.inv(change))
    return points, (heights**2 + 0.1 * dots(gaps, gaps) + 0.002 * dots(normals - planes, normals - planes)).mean(axis=1)


def best_overlap(part: Sampled, subject: Sampled, starts: Sequence[Similarity]) -> Overlap:
    def tried(starts: Sequence[Similarity], count: int, steps: int) -> list[Overlap]:
        some = part.thinned(count)
        points, costs = refined(some, subject, starts, steps)
        moves = [Similarity.between(some.points, own, s.mirrored) for own, s in zip(points, starts, strict=True)]
        # A part fits anywhere once it has shrunk or grown enough.
        costs = costs * (1 + (np.log([move.scale / s.scale for move, s in zip(moves, starts, strict=True)]) / 0.3) ** 2)
        return sorted(map(Overlap, moves, costs.tolist()), key=lambda each: each.cost)

    return tried([each.transform for each in tried(starts, *ROUGH)[:FINALISTS]], *FINE)[0]


def _frame(direction: FloatArray) -> FloatArray:
    """Orthonormal columns, of which this is the first."""
    frame = np.linalg.svd(direction[:, None])[0]
    return frame * np.sign(frame[:, 0] @ direction)


def starts_along(
    part: Sampled, direction: FloatArray, subject: Sampled, directions: Iterable[FloatArray], scales: Sequence[float]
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


def principal_directions(boundary: Sampled) -> FloatArray:
    """As rows, the longest last."""
    return np.linalg.eigh(np.cov(boundary.points.T))[1].T


def starts_as_wholes(one: Sampled, other: Sampled) -> list[Similarity]:
    """As the two lie, and with their principal axes laid along each other in every way."""
    dim, scale = one.points.shape[1], other.radius / one.radius
    swaps = (
        np.eye(dim)[list(order)] * signs for order in permutations(range(dim)) for signs in product((1, -1), repeat=dim)
    )
    rotations = [np.eye(dim), *(principal_directions(other).T @ swap @ principal_directions(one) for swap in swaps)]
    return [Similarity(r, scale, other.points.mean(axis=0) - scale * r @ one.points.mean(axis=0)) for r in rotations]


def mutual_cost(one: Sampled, other: Sampled, stretch: FloatArray | None) -> float:
    """Of two that are meant to cover each other, once the first has been refined."""
    some, still = one.thinned(FINE[0]), [Similarity.identity(one.points.shape[1])]
    (points,), (ahead,) = refined(some, other, still, 6, stretch)
    basis = np.column_stack([one.points, np.ones(len(one.points))])
    affine = np.linalg.lstsq(basis[evenly_chosen(len(basis), FINE[0])], points, rcond=None)[0]
    moved = Sampled(basis @ affine, unit(one.normals @ np.linalg.inv(affine[:-1]).T))
    return float(ahead + refined(other.thinned(FINE[0]), moved, still, 0)[1][0]) / 2


def overlap_on(subject: Ended, part: Sampled, planes: Sequence[Plane], more: Sequence[Similarity] = ()) -> Overlap:
    """Where the part, which stops at these planes, lies on the subject."""
    axes = principal_directions(subject.boundary)
    # A cut runs across its own normal, or across the whole object's length or breadth.
    directions = [plane.normal for plane in subject.planes] or [*axes[-2:], *-axes[-2:]]
    scales = [1.0] if subject.has_size else subject.boundary.radius / part.radius * np.array([1, 0.75, 0.55])
    starts = [
        s for plane in planes for s in starts_along(part, plane.normal, subject.boundary, directions, list(scales))
    ]
    return best_overlap(part, subject.boundary, [*starts, *more])
