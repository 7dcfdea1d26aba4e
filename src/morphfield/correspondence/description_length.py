"""The description length of a cohort: equation 2 of Wang, Qi and Li.

After Procrustes alignment to unit centroid size, a mode of variance λ costs 1 + ln(λ/λcut) above the cut and
λ/λcut below it. The paper drops the 1, which would make the cost jump. `cut` is the standard deviation √λcut,
as a share of the root-mean-square radius.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray, dots
from morphfield.geometry.procrustes import Superimposition, generalised_procrustes, similarity_directions


def length_of_modes(variances: FloatArray, cut: float) -> float:
    ratios = variances / cut**2
    return float((np.minimum(ratios, 1) + np.log(np.maximum(ratios, 1))).sum())


def description_length(shapes: FloatArray, cut: float) -> float:
    """For corresponding points (subjects, points, dim) in any pose."""
    aligned = generalised_procrustes(shapes)
    return length_of_modes(LowRankGaussian.fit(aligned.reshape(len(shapes), -1)).variances, cut)


@dataclass(frozen=True)
class LengthSlope:
    """The description length near one subject's points, for a Gauss-Newton step.

    The second derivative is taken as stiffness · (I − modesᵀ · freedom · modes) in the frame of the mean: moves that
    the other subjects also make, and changes of pose, are nearly free.
    """

    cost: float
    gradient: FloatArray  # (points, dim)
    stiffness: float
    modes: FloatArray  # (k, points · dim)
    freedom: FloatArray  # (k,), from 0 to 1
    rotation: FloatArray  # from the subject's frame to the mean's

    def curvature_times(self, move: FloatArray) -> FloatArray:
        free = (self.freedom * (self.modes @ (move @ self.rotation.T).ravel())) @ self.modes
        return self.stiffness * (move - free.reshape(move.shape) @ self.rotation)

    def curvature_along(self, tangents: FloatArray, moves: FloatArray) -> FloatArray:
        """The second derivative within the span of `moves` (points, k), which are along each point's own tangent."""
        modes = self.modes.reshape(-1, *tangents.shape)
        free = sum(modes[..., axis] * along for axis, along in enumerate(self.rotation @ tangents.T)) @ moves
        return self.stiffness * ((moves.T * dots(tangents, tangents)) @ moves - (free.T * self.freedom) @ free)


@dataclass(frozen=True)
class AddedLength:
    """How much one subject adds to the description length of the others, times the number of subjects.

    The model holds only the others, so a subject cannot explain itself. Adding it changes their covariance by one
    rank, so the cost and its gradient come from a (rank + 1)² eigenproblem, whatever the number of points.
    """

    others: LowRankGaussian  # of aligned preshapes
    count: int  # subjects, this one included
    cut: float
    dim: int

    @cached_property
    def _mean(self) -> FloatArray:
        return self.others.mean.reshape(-1, self.dim)

    @cached_property
    def _variances(self) -> FloatArray:
        """The others' share of the cohort's variances, and zero for the direction that only this subject has."""
        return np.append(self.others.variances * (self.count - 2) / (self.count - 1), 0)

    @cached_property
    def _free_moves(self) -> tuple[FloatArray, FloatArray]:
        loose = np.flatnonzero(self._variances > self.cut**2)
        pose = similarity_directions(self._mean)
        # The modes lean slightly on the pose directions; freeing both in full would make the curvature negative.
        modes = self.others.modes[loose] - (self.others.modes[loose] @ pose.T) @ pose
        return np.concatenate([modes, pose]), np.append(1 - self.cut**2 / self._variances[loose], np.ones(len(pose)))

    def __call__(self, points: FloatArray) -> LengthSlope:
        fit = Superimposition.of(points, self._mean)
        offset = fit.aligned.ravel() - self.others.mean
        along = self.others.modes @ offset
        beyond = offset - along @ self.others.modes
        place = np.append(along, np.linalg.norm(beyond))

        variances, vectors = np.linalg.eigh(np.diag(self._variances) + np.outer(place, place) / self.count)
        cost = self.count * (length_of_modes(variances, self.cut) - length_of_modes(self._variances, self.cut))
        pull = 2 * vectors @ (place @ vectors / np.maximum(variances, self.cut**2))
        gradient = pull[:-1] @ self.others.modes + pull[-1] * beyond / max(place[-1], 1e-300)

        # The cost grows like the logarithm of the Mahalanobis distance, so an unusual subject is held less firmly.
        mahalanobis = place @ (place / np.maximum(self._variances, self.cut**2))
        firmness = (pull @ place + 2e-12) / (mahalanobis + 1e-12)
        stiffness = float(firmness / (self.cut * fit.size) ** 2)
        return LengthSlope(
            cost, fit.pull_back(gradient.reshape(-1, self.dim)), stiffness, *self._free_moves, fit.rotation
        )
