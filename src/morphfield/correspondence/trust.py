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
    """Of each subject, beside a cohort."""

    strain: FloatArray  # the spread of the logarithms of its edges over the cohort's median edges
    agreement: FloatArray  # the correlation of its smoothed mean curvature with the others' at the same points

    @classmethod
    def of(cls, aligned: FloatArray, faces: IntArray, members: list[int]) -> MatchCosts:
        """`aligned` (subjects, points, 3) are superimposed at unit radius. The `members` among them are the cohort."""
        template, count = Mesh.of(aligned[0], faces), len(aligned)
        logs, curvatures = map(
            np.array, zip(*(_edges_and_curvatures(template.moved(own)) for own in aligned), strict=True)
        )
        curvatures -= curvatures.mean(axis=1, keepdims=True)
        others = curvatures[members].sum(axis=0) - np.isin(np.arange(count), members)[:, None] * curvatures
        return cls(
            (logs - np.median(logs[members], axis=0)).std(axis=1),
            dots(curvatures, others) / (lengths(curvatures) * lengths(others) + 1e-12),
        )


def untrusted(aligned: FloatArray, faces: IntArray, members: list[int], slid: FloatArray) -> BoolArray:
    """For each subject, as `MatchCosts.of` takes them. `slid` is how far images moved each one's points, on average."""
    limits = BEYOND_REACH + 3 * slid
    if not (beyond := _reach(aligned, members) > limits).any():
        return beyond
    costs = MatchCosts.of(aligned, faces, members)
    return beyond & (costs.strain > STRAINED) & (costs.agreement < DISAGREEING)


def _reach(aligned: FloatArray, members: list[int]) -> FloatArray:
    """How far each one's farthest hundredth lies from the median shape."""
    return np.quantile(lengths(aligned - np.median(aligned[members], axis=0)), 0.99, axis=1)


def _edges_and_curvatures(mesh: Mesh) -> tuple[FloatArray, FloatArray]:
    """The logarithm of each edge's length, and the compressed mean curvature around each vertex."""
    (one, other), count = mesh.topology.edges.T, len(mesh.points)
    steps = mesh.points[other] - mesh.points[one]
    turns, squares = dots(mesh.vertex_normals[other] - mesh.vertex_normals[one], steps), dots(steps, steps) + 1e-18
    sums = sum_by(np.append(one, other), np.tile(np.column_stack([turns, squares]), (2, 1)), count)
    for _ in range(round(PATCH * count)):
        sums = (sums + mesh.topology.neighbour_mean @ sums) / 2
    return np.log(squares) / 2, np.arcsinh(sums[:, 0] / np.maximum(sums[:, 1], 1e-18) / 3)
