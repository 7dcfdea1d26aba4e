"""The distance between a deforming template and a subject, as a quadratic in the moves of the template's probes.

It is measured both ways, so that no part is missed, and to tangent planes, which leaves the probes free to slide.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from morphfield.geometry.arrays import FloatArray, IntArray, dots
from morphfield.registration.oriented_points import OrientedPoints

# The share of the weight on distances from the subject to the template.
BACKWARD_SHARE = 0.3
# Light, since where a surface was cut says less about its anatomy than the surface does.
RIM_WEIGHT = 0.03


@dataclass(frozen=True)
class Probes:
    """Probes are the places on the template at which its distance from a subject is measured."""

    places: FloatArray  # (probes, 3)
    normals: FloatArray
    shares: FloatArray  # (probes,): of the whole surface
    rim: IntArray  # those on its border
    outward: FloatArray  # (rim, 3): the directions out of the border


@dataclass(frozen=True)
class Contact:
    cost: float  # the mean squared distance
    gradient: FloatArray  # (probes, 3), of half the cost
    springs: FloatArray  # (probes, 3, 3): its second derivative

    @classmethod
    def of(
        cls,
        probes: Probes,
        subject: OrientedPoints,
        backward: int,
        grip: float = 0.0,
        tolerance: float = np.inf,
        backward_share: float = BACKWARD_SHARE,
    ) -> Contact:
        """Returns the contact of the probes with a subject, of whose points `backward` are matched back to them.

        `grip` is the weight of the distance between the matched points themselves. A match that is much farther than
        `tolerance` counts for little.
        """
        places, normals, count = probes.places, probes.normals, len(probes.places)
        probe, targets, planes = _matches(places, normals, subject, subject.thinned(backward))
        backward_count = len(probe) - count
        weights = np.append(
            (1 - backward_share) * probes.shares, np.full(backward_count, backward_share / backward_count)
        )
        # A match that faces the other way is on another part, or inside a tunnel that the template bridges.
        weights *= np.clip(2 * dots(planes, normals.take(probe, axis=0)), 0, 1) ** 2
        if subject.rim and len(probes.rim):
            # A border is matched to a border in the same way, with the planes that stand across the surface there.
            rim_samples = subject.rim.thinned(len(probes.rim))
            rim_probes, rim_targets, across = _matches(places[probes.rim], probes.outward, subject.rim, rim_samples)
            probe = np.append(probe, probes.rim[rim_probes])
            weights = np.append(weights, [RIM_WEIGHT / len(rim_probes)] * len(rim_probes))
            targets, planes = np.concatenate([targets, rim_targets]), np.concatenate([planes, across])
        gaps = places.take(probe, axis=0) - targets
        heights = dots(gaps, planes)
        weights /= 1 + (heights / tolerance) ** 2
        summed = sparse.csc_array((weights, probe, np.arange(len(probe) + 1)), shape=(count, len(probe)))
        springs = (summed @ np.einsum("pi,pj->pij", planes, planes).reshape(-1, 9)).reshape(-1, 3, 3)
        if grip:
            springs.reshape(-1, 9)[:, ::4] += grip * np.bincount(probe, weights, count)[:, None]
        return cls(float(weights @ heights**2), summed @ (heights[:, None] * planes + grip * gaps), springs)

    @cached_property
    def resistance(self) -> Callable[[FloatArray], FloatArray]:
        """Returns the function that gives the forces (probes, 3) with which the springs resist moves of the probes."""
        return block_diagonal(self.springs)


def block_diagonal(blocks: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """Returns the function that multiplies each of some vectors (n, 3) by its own one of the `blocks` (n, 3, 3)."""
    places = np.arange(len(blocks) + 1, dtype=np.int32)
    matrix = sparse.bsr_array((blocks, places[:-1], places), shape=(3 * len(blocks),) * 2)
    return lambda vectors: (matrix @ vectors.ravel()).reshape(-1, 3)


def _matches(
    places: FloatArray, normals: FloatArray, subject: OrientedPoints, samples: OrientedPoints
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Matches each place to its nearest point of the subject, and then each of `samples` to its nearest place.

    Returns the number of the place in each match, and the subject's point and normal.
    """
    ahead = subject.nearest(places, normals)
    back = OrientedPoints(places, normals, subject.reach).nearest(samples.points, samples.normals)
    return (
        np.append(np.arange(len(places)), back),
        np.concatenate([subject.points.take(ahead, axis=0), samples.points]),
        np.concatenate([subject.normals.take(ahead, axis=0), samples.normals]),
    )


def conjugate_gradients(
    curvature_times: Callable[[FloatArray], FloatArray],
    gradient: FloatArray,
    precondition: Callable[[FloatArray], FloatArray],
    steps: int,
    least_gain: float = 0.0,
) -> FloatArray:
    """Returns the move after a few conjugate gradients towards the Newton step.

    The matches change after each move, so an exact solve would be wasted. It stops early once a step lowers the cost by
    less than the share `least_gain` of what all have.
    """
    # SciPy's solver spends as long on its checks as these small products take.
    move, direction = np.zeros_like(gradient), np.zeros_like(gradient)
    residual = -gradient
    previous_size, gained = 1.0, 0.0
    for _ in range(steps):
        preconditioned = precondition(residual)
        size = float(np.vdot(residual, preconditioned))
        if size < 1e-30:
            break
        direction, previous_size = preconditioned + size / previous_size * direction, size
        force = curvature_times(direction)
        length = size / np.vdot(direction, force)
        move, residual = move + length * direction, residual - length * force
        gained += length * size
        if length * size < least_gain * gained:
            break
    return move
