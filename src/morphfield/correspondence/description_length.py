"""The description length of a cohort: equation 2 of Wang, Qi and Li.

After Procrustes alignment to unit centroid size, a mode of variance λ costs 1 + ln(λ/λcut) above the cut and
λ/λcut below it. The paper drops the 1, which would make the cost jump. `cut` is the standard deviation √λcut,
as a share of the root-mean-square radius.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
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

    The second derivative is taken as stiffness · (I − movesᵀ · freedom · moves) in the frame of the mean: moves that
    the other subjects also make, and changes of pose, are nearly free.
    """

    cost: float
    gradient: FloatArray  # (points, width)
    stiffness: float
    moves: FloatArray  # (k, points · width)
    freedom: FloatArray  # (k, k), with eigenvalues from 0 to 1
    frame: FloatArray  # (width, width): takes a point's move to the frame and scale of the mean

    @property
    def spring(self) -> FloatArray:
        """Returns the second derivative (width, width) at each point, were no move free."""
        return self.stiffness * self.frame.T @ self.frame

    def relief(self, move: FloatArray) -> FloatArray:
        """Returns what the free moves take from the `spring`'s resistance to a move (points, width)."""
        free = self.stiffness * (self.freedom @ (self.moves @ (move @ self.frame.T).ravel()))
        return (free @ self.moves).reshape(move.shape) @ self.frame

    def curvature_along(self, tangents: FloatArray, moves: FloatArray) -> FloatArray:
        """Returns the second derivative within the span of `moves` (points, k), each along its point's tangent."""
        tangents = tangents @ self.frame.T
        free = self.moves @ (tangents[:, :, None] * moves[:, None]).reshape(tangents.size, -1)
        return self.stiffness * ((moves.T * dots(tangents, tangents)) @ moves - free.T @ self.freedom @ free)


@dataclass(frozen=True)
class AddedLength:
    """How much one subject adds to the description length of the others, times the number of subjects.

    The model holds only the others, so a subject cannot explain itself. Adding it changes their covariance by one
    rank, so the cost and its gradient come from a (rank + 1)² eigenproblem, whatever the number of points.

    Its values are (points, width): each point's coordinates, and then any features that are described with them.
    The others' modes are held as combinations of the cohort's, so that leaving a member out makes no large array.
    """

    cohort: LowRankGaussian  # of aligned preshapes
    free_moves: FloatArray  # the cohort's modes, and then the directions of pose
    mean: FloatArray  # of the others
    axes: FloatArray  # (the others' rank, the cohort's rank)
    variances: FloatArray  # of the others
    count: int  # subjects, this one included
    cut: float
    dim: int
    feature_scales: FloatArray  # (width − dim,)

    @classmethod
    def to(cls, cohort: LowRankGaussian, count: int, cut: float, dim: int, feature_scales: FloatArray) -> AddedLength:
        """Returns what an outsider adds to a cohort of `count` subjects."""
        width = dim + len(feature_scales)
        directions = similarity_directions(cohort.mean.reshape(-1, width)[:, :dim])
        pose = np.zeros((len(directions), cohort.mean.size))
        pose.reshape(len(pose), -1, width)[..., :dim] = directions.reshape(len(pose), -1, dim)
        # The modes lean slightly on the pose directions; freeing both in full would make the curvature negative.
        moves = np.concatenate([cohort.modes - (cohort.modes @ pose.T) @ pose, pose])
        axes = np.eye(cohort.rank)
        return cls(cohort, moves, cohort.mean, axes, cohort.variances, count + 1, cut, dim, feature_scales)

    def of_member(self, row: FloatArray) -> AddedLength:
        """Returns what the cohort's member with these flattened values adds to the rest."""
        mean, axes, variances = self.cohort.spectrum_without(row, self.count - 1)
        return replace(self, mean=mean, axes=axes, variances=variances, count=self.count - 1)

    @property
    def width(self) -> int:
        return self.dim + len(self.feature_scales)

    @cached_property
    def _variances(self) -> FloatArray:
        """Returns the others' share of the cohort's variances, and zero for the direction only this subject has."""
        return np.append(self.variances * (self.count - 2) / (self.count - 1), 0)

    @cached_property
    def _freedom(self) -> FloatArray:
        """Returns how free the `free_moves` are. Poses are wholly free, and modes as far as they are above the cut."""
        loose = self._variances[self._variances > self.cut**2]
        axes = self.axes[: len(loose)]
        freedom, rank = np.eye(len(self.free_moves)), self.cohort.rank
        freedom[:rank, :rank] = (axes.T * (1 - self.cut**2 / loose)) @ axes
        return freedom

    def _project(self, values: FloatArray) -> tuple[Superimposition, FloatArray, FloatArray]:
        """Returns the subject's fit to the mean, its coordinates, and the direction that only it has.

        The coordinates are along the others' modes, and then along that direction.
        """
        fit = Superimposition.of(values[:, : self.dim], self.mean.reshape(-1, self.width)[:, : self.dim])
        offset = self._with_features(fit.aligned, values).ravel() - self.mean
        along = self.axes @ (self.cohort.modes @ offset)
        beyond = offset - (along @ self.axes) @ self.cohort.modes
        distance = float(beyond @ beyond) ** 0.5
        return fit, np.append(along, distance), beyond / max(distance, 1e-300)

    def _with_features(self, coordinates: FloatArray, values: FloatArray) -> FloatArray:
        """Returns the coordinates (points, dim), followed by any features of `values`, scaled."""
        if self.width == self.dim:
            return coordinates
        return np.hstack([coordinates, values[:, self.dim :] * self.feature_scales])

    def _covariance(self, place: FloatArray) -> FloatArray:
        """Returns the cohort's covariance once a subject with these coordinates has joined it."""
        return np.diag(self._variances) + np.outer(place, place) / self.count

    def _added_cost(self, variances: FloatArray) -> float:
        """Returns how much longer the description is with these variances, times the number of subjects."""
        return self.count * (length_of_modes(variances, self.cut) - self._length_of_others)

    @cached_property
    def _length_of_others(self) -> float:
        return length_of_modes(self._variances, self.cut)

    def cost(self, values: FloatArray) -> float:
        return self._added_cost(np.linalg.eigvalsh(self._covariance(self._project(values)[1])))

    def __call__(self, values: FloatArray) -> LengthSlope:
        """Returns the cost at these values (points, width), with its gradient and curvature."""
        fit, place, beyond = self._project(values)
        variances, vectors = np.linalg.eigh(self._covariance(place))
        pull = 2 * vectors @ (place @ vectors / np.maximum(variances, self.cut**2))
        gradient = ((pull[:-1] @ self.axes) @ self.cohort.modes + pull[-1] * beyond).reshape(-1, self.width)
        gradient = self._with_features(fit.pull_back(gradient[:, : self.dim]), gradient)

        # The cost grows like the logarithm of the Mahalanobis distance, so an unusual subject is held less firmly.
        mahalanobis = place @ (place / np.maximum(self._variances, self.cut**2))
        firmness = float((pull @ place + 2e-12) / (mahalanobis + 1e-12))
        frame = np.diag(np.append(np.zeros(self.dim), self.feature_scales))
        frame[: self.dim, : self.dim] = fit.rotation / fit.size
        return LengthSlope(
            self._added_cost(variances), gradient, firmness / self.cut**2, self.free_moves, self._freedom, frame
        )
