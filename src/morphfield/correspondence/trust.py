"""Whether the finished match of a surface can be trusted.

A small gap proves nothing, since a warp closes any gap. A wrong match shows in the other costs of a pose. Where a part
lies beyond the warp's reach, as a limb in another posture does, the template loses its own and grows a new one from
elsewhere. That strains it, and pairs places whose curvatures disagree. Soft organs vary as much in those two, but
within reach; and a limb that was followed has moved as far, but without them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, lengths, sum_by
from morphfield.geometry.mesh import Mesh

# On generated figures with limbs, these three part the cohorts that were matched rightly from the others. The first
# is a share of the radius.
BEYOND_REACH, STRAINED, DISAGREEING = 0.5, 0.15, 0.92
# Curvatures are compared once they are averaged over about this share of the surface.
PATCH = 1 / 300
UNTRUSTED = "has a part so far from where the others have it that its match cannot be trusted"


@dataclass(frozen=True)
class MatchCosts:
    """How strained each subject's match is, and how well its curvature agrees with a cohort's."""

    strain: FloatArray  # the spread of the logarithms of its edges over the cohort's median edges
    agreement: FloatArray  # the correlation of its smoothed mean curvature with the others' at the same points

    @classmethod
    def of(cls, aligned: FloatArray, faces: IntArray, members: list[int]) -> MatchCosts:
        """Returns the costs of shapes (subjects, points, 3) superimposed at unit radius. `members` are the cohort."""
        template, count = Mesh.of(aligned[0], faces), len(aligned)
        logs, curvatures = map(
            np.array, zip(*(_edges_and_curvatures(template.moved(points)) for points in aligned), strict=True)
        )
        curvatures -= curvatures.mean(axis=1, keepdims=True)
        others = curvatures[members].sum(axis=0) - np.isin(np.arange(count), members)[:, None] * curvatures
        return cls(
            (logs - np.median(logs[members], axis=0)).std(axis=1),
            dots(curvatures, others) / (lengths(curvatures) * lengths(others) + 1e-12),
        )


def untrusted(aligned: FloatArray, faces: IntArray, members: list[int], moved_by_images: FloatArray) -> BoolArray:
    """Returns which subjects' matches cannot be trusted. The first three arguments are as for `MatchCosts.of`.

    `moved_by_images` is how far images moved each subject's points, on average.
    """
    limits = BEYOND_REACH + 3 * moved_by_images
    beyond = _farthest_departure(aligned, members) > limits
    if not beyond.any():
        return beyond
    costs = MatchCosts.of(aligned, faces, members)
    return beyond & (costs.strain > STRAINED) & (costs.agreement < DISAGREEING)


def _farthest_departure(aligned: FloatArray, members: list[int]) -> FloatArray:
    """Returns how far each subject's farthest hundredth lies from the median shape."""
    return np.quantile(lengths(aligned - np.median(aligned[members], axis=0)), 0.99, axis=1)


def _edges_and_curvatures(mesh: Mesh) -> tuple[FloatArray, FloatArray]:
    """Returns the logarithm of each edge's length, and the compressed mean curvature around each vertex."""
    starts, ends = mesh.topology.edges.T
    count = len(mesh.points)
    steps = mesh.points[ends] - mesh.points[starts]
    turns = dots(mesh.vertex_normals[ends] - mesh.vertex_normals[starts], steps)
    squares = dots(steps, steps) + 1e-18
    sums = sum_by(np.append(starts, ends), np.tile(np.column_stack([turns, squares]), (2, 1)), count)
    for _ in range(round(PATCH * count)):
        sums = (sums + mesh.topology.neighbour_mean @ sums) / 2
    return np.log(squares) / 2, np.arcsinh(sums[:, 0] / np.maximum(sums[:, 1], 1e-18) / 3)
