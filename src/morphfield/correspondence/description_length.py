"""The description length of a cohort: equation 2 of Wang, Qi and Li.

After Procrustes alignment to unit centroid size, a mode of variance λ costs 1 + ln(λ/λcut) above the cut and
λ/λcut below it. The paper drops the 1, which would make the cost jump. `cut` is the standard deviation √λcut,
as a share of the root-mean-square radius.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray, dots
from morphfield.geometry.procrustes import Superimposition, generalised_procrustes, similarity_directions


def length_of_modes(variances: FloatArray, cut: float) -> float:
    """Returns the summed cost of modes with these variances."""
    ratios = variances / cut**2
    return float((np.minimum(ratios, 1) + np.log(np.maximum(ratios, 1))).sum())


def description_length(shapes: FloatArray, cut: float) -> float:
    """Returns the description length of corresponding points (subjects, points, dim) in any pose."""
    aligned = generalised_procrustes(shapes)
    return length_of_modes(LowRankGaussian.fit(aligned.reshape(len(shapes), -1)).variances, cut)


@dataclass(frozen=True)
class LengthSlope:
    """The description length near one subject's values, for a Gauss-Newton step.

    The second derivative is taken as stiffness · (I − modesᵀ · freedom · modes) in the frame of the mean: moves that
    the other subjects also make, and changes of pose, are nearly free.
    """

    cost: float
    gradient: FloatArray  # (points, width)
    stiffness: float
    modes: FloatArray  # (k, points · width)
    freedom: FloatArray  # (k,), from 0 to 1
    frame: FloatArray  # (width, width): takes a point's move to the frame and scale of the mean

    def curvature_times(self, move: FloatArray) -> FloatArray:
        """Returns the second derivative applied to a move (points, width)."""
        move = move @ self.frame.T
        free = (self.freedom * (self.modes @ move.ravel())) @ self.modes
        return self.stiffness * (move - free.reshape(move.shape)) @ self.frame

    def curvature_along(self, tangents: FloatArray, moves: FloatArray) -> FloatArray:
        """Returns the second derivative within the span of `moves` (points, k), each along its point's tangent."""
        modes, tangents = self.modes.reshape(-1, *tangents.shape), tangents @ self.frame.T
        free = sum(modes[..., axis] * along for axis, along in enumerate(tangents.T)) @ moves
        return self.stiffness * ((moves.T * dots(tangents, tangents)) @ moves - (free.T * self.freedom) @ free)


@dataclass(frozen=True)
class AddedLength:
    """How much one subject adds to the description length of the others, times the number of subjects.

    The model holds only the others, so a subject cannot explain itself. Adding it changes their covariance by one
    rank, so the cost and its gradient come from a (rank + 1)² eigenproblem, whatever the number of points.

    Its values are (points, width): each point's coordinates, and then any features that are described with them.
    """

    others: LowRankGaussian  # of aligned preshapes
    count: int  # subjects, this one included
    cut: float
    dim: int
    feature_scales: FloatArray  # (width − dim,)

    @property
    def width(self) -> int:
        return self.dim + len(self.feature_scales)

    @cached_property
    def _mean(self) -> FloatArray:
        return self.others.mean.reshape(-1, self.width)[:, : self.dim]

    @cached_property
    def _variances(self) -> FloatArray:
        """Returns the others' share of the cohort's variances, and zero for the direction only this subject has."""
        return np.append(self.others.variances * (self.count - 2) / (self.count - 1), 0)

    @cached_property
    def _free_moves(self) -> tuple[FloatArray, FloatArray]:
        """Returns the modes above the cut and the directions of pose, and how free each is, from 0 to 1."""
        loose = self._variances[self._variances > self.cut**2]
        directions = similarity_directions(self._mean)
        pose = np.zeros((len(directions), self.others.mean.size))
        pose.reshape(len(pose), -1, self.width)[..., : self.dim] = directions.reshape(len(pose), -1, self.dim)
        # The modes lean slightly on the pose directions; freeing both in full would make the curvature negative.
        modes = self.others.modes[: len(loose)]
        modes = modes - (modes @ pose.T) @ pose
        return np.concatenate([modes, pose]), np.append(1 - self.cut**2 / loose, np.ones(len(pose)))

    def _project(self, values: FloatArray) -> tuple[Superimposition, FloatArray, FloatArray]:
        """Returns the subject's fit to the mean, its coordinates, and the direction that only it has.

        The coordinates are along the others' modes, and then along that direction.
        """
        fit = Superimposition.of(values[:, : self.dim], self._mean)
        offset = np.hstack([fit.aligned, values[:, self.dim :] * self.feature_scales]).ravel() - self.others.mean
        along = self.others.modes @ offset
        beyond = offset - along @ self.others.modes
        distance = float(np.linalg.norm(beyond))
        return fit, np.append(along, distance), beyond / max(distance, 1e-300)

    def _covariance(self, place: FloatArray) -> FloatArray:
        """Returns the cohort's covariance once a subject with these coordinates has joined it."""
        return np.diag(self._variances) + np.outer(place, place) / self.count

    def _added_cost(self, variances: FloatArray) -> float:
        """Returns how much longer the description is with these variances, times the number of subjects."""
        return self.count * (length_of_modes(variances, self.cut) - length_of_modes(self._variances, self.cut))

    def cost(self, values: FloatArray) -> float:
        return self._added_cost(np.linalg.eigvalsh(self._covariance(self._project(values)[1])))

    def __call__(self, values: FloatArray) -> LengthSlope:
        """Returns the cost at these values (points, width), with its gradient and curvature."""
        fit, place, beyond = self._project(values)
        variances, vectors = np.linalg.eigh(self._covariance(place))
        pull = 2 * vectors @ (place @ vectors / np.maximum(variances, self.cut**2))
        gradient = (pull[:-1] @ self.others.modes + pull[-1] * beyond).reshape(-1, self.width)
        gradient = np.hstack([fit.pull_back(gradient[:, : self.dim]), gradient[:, self.dim :] * self.feature_scales])

        # The cost grows like the logarithm of the Mahalanobis distance, so an unusual subject is held less firmly.
        mahalanobis = place @ (place / np.maximum(self._variances, self.cut**2))
        firmness = float((pull @ place + 2e-12) / (mahalanobis + 1e-12))
        frame = np.diag(np.append(np.zeros(self.dim), self.feature_scales))
        frame[: self.dim, : self.dim] = fit.rotation / fit.size
        return LengthSlope(self._added_cost(variances), gradient, firmness / self.cut**2, *self._free_moves, frame)
