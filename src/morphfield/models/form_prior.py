"""A Gaussian process over a cohort's forms, for fitting to evidence about where the boundary is.

A form is a shape at its own size. A few subjects show correlations between distant parts that are only chance, and miss
most ways of varying. So a share of their covariance fades with distance, and smooth motion in any direction is added.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.spatial.distance import cdist

from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray, IntArray, dots, evenly_chosen, rms_radius
from morphfield.geometry.procrustes import infinitesimal_turns
from morphfield.geometry.similarity import Similarity

# Of the smooth motion and of the fading, as a share of the radius.
REACH = 0.5
# The smooth functions that stand in for the kernel, where a finite model is needed.
WAVES = 50


@dataclass(frozen=True)
class Planes:
    """Evidence that each of some points lies in a plane."""

    points: IntArray  # (planes,)
    normals: FloatArray  # (planes, dim)
    places: FloatArray  # (planes, dim)
    variances: FloatArray  # (planes,)

    @classmethod
    def through(cls, points: IntArray, places: FloatArray, noise: FloatArray) -> Planes:
        """Returns the evidence that each point is at its place, give or take its `noise` in each coordinate."""
        count, dim = places.shape
        normals = np.tile(np.eye(dim), (count, 1))
        return cls(points.repeat(dim), normals, places.repeat(dim, axis=0), noise.repeat(dim) ** 2)

    def gaps(self, form: FloatArray) -> FloatArray:
        """Returns the signed distance (planes,) from each of the form's points to its plane."""
        return dots(self.places - form[self.points], self.normals)

    def transformed(self, transform: Similarity) -> Planes:
        normals, variances = self.normals @ transform.rotation.T, self.variances * transform.scale**2
        return Planes(self.points, normals, transform(self.places), variances)


@dataclass(frozen=True)
class FormPrior:
    mean: FloatArray  # (points, dim), centred
    factor: FloatArray  # (rank, points, dim): its rows' outer products add up to the cohort's covariance
    free_size: bool  # whether size is as free as pose
    fading: float = 0.1  # the share of the covariance that fades
    motion: float = 0.02  # the variance of the smooth motion, over the cohort's
    free_pose: bool = True

    @classmethod
    def of(cls, forms: FloatArray, free_size: bool) -> FormPrior:
        """Returns the prior with the mean and covariance of these forms (subjects, points, dim)."""
        mean = forms.mean(axis=0)
        return cls(mean, (forms - mean) / np.sqrt(len(forms) - 1), free_size)

    @cached_property
    def radius(self) -> float:
        return float(rms_radius(self.mean))

    @cached_property
    def spread(self) -> float:
        """Returns the standard deviation of one coordinate."""
        return max(float(np.sqrt((self.factor**2).sum(axis=0).mean())), 1e-3 * self.radius)

    @cached_property
    def _poses(self) -> FloatArray:
        """Returns the moves of pose (moves, points, dim), in the order of `Similarity.exp`.

        Each is about one radius long.
        """
        count, dim = self.mean.shape
        turns = infinitesimal_turns(self.mean)
        turns = turns if dim == 2 else turns[::-1] * np.array([1, -1, 1])[:, None, None]
        shifts = self.radius * np.tile(np.eye(dim)[:, None], (1, count, 1))
        return np.concatenate([shifts, turns, self.mean[None] * self.free_size]) * self.free_pose

    def _nearness(self, points: IntArray) -> FloatArray:
        """Returns the Gaussian kernel (all points, these points) on the mean form."""
        squares = cdist(self.mean, self.mean[points], "sqeuclidean").astype(np.float32)
        return np.exp(squares / np.float32(-2 * (REACH * self.radius) ** 2))

    def given(self, planes: Planes) -> Posterior:
        """Returns the posterior, given that the points lie in these planes."""
        nearness = self._nearness(planes.points)
        near = nearness[planes.points].astype(float)
        seen, poses = (dots(factor[:, planes.points], planes.normals) for factor in (self.factor, self._poses))
        covariance = (1 - self.fading + self.fading * near) * (seen.T @ seen) + poses.T @ poses
        covariance += self.motion * self.spread**2 * near * (planes.normals @ planes.normals.T)
        root = cho_factor(covariance + np.diag(planes.variances), lower=True, check_finite=False)
        return Posterior(self, planes, nearness, seen, poses, root, cho_solve(root, planes.gaps(self.mean)))

    def low_rank(self) -> FloatArray:
        """Returns rows (rank, points, dim) whose outer products add up to nearly the whole covariance, with pose's."""
        anchors, dim = np.array(evenly_chosen(len(self.mean), 300)), self.mean.shape[1]
        nearness = self._nearness(anchors).astype(float)
        spans, waves = (array[..., ::-1][..., :WAVES] for array in np.linalg.eigh(nearness[anchors]))
        waves = (nearness @ waves / np.sqrt(np.maximum(spans, 1e-6 * spans[0]))).T[..., None]
        flat = LowRankGaussian.from_factor(self.mean.ravel(), self.factor.reshape(len(self.factor), -1))
        leading = flat.factor[: WAVES // 5].reshape(-1, 1, *self.mean.shape)
        fading = np.sqrt(self.fading) * leading * waves[: WAVES // 2]
        motion = np.sqrt(self.motion) * self.spread * np.eye(dim)[:, None, None] * waves
        parts = np.sqrt(1 - self.fading) * self.factor, fading, motion, self._poses
        return np.concatenate([part.reshape(-1, *self.mean.shape) for part in parts])

    def without(self, members: int | IntArray) -> FormPrior:
        """Returns the prior with these members of the cohort left out. It must be one that `of` made."""
        others = FormPrior.of(np.delete(self.forms, members, axis=0), self.free_size)
        return replace(self, mean=others.mean, factor=others.factor)

    @property
    def forms(self) -> FloatArray:
        """Returns the cohort's forms (subjects, points, dim), for a prior that `of` made."""
        return self.mean + self.factor * np.sqrt(len(self.factor) - 1)


@dataclass(frozen=True)
class Posterior:
    """A `FormPrior` given the evidence of some planes."""

    prior: FormPrior
    planes: Planes
    nearness: FloatArray  # (points, planes)
    seen: FloatArray  # (rank, planes)
    poses: FloatArray  # (moves, planes)
    root: tuple[FloatArray, bool]
    weights: FloatArray  # (planes,)

    @cached_property
    def form(self) -> FloatArray:
        """Returns the most probable form (points, dim), less its `move`."""
        prior, pulls = self.prior, self.seen * self.weights
        forces = np.column_stack([pulls.T, self.planes.normals * self.weights[:, None]])
        local = self.nearness @ forces.astype(np.float32)
        scores = (1 - prior.fading) * pulls.sum(axis=1) + prior.fading * local[:, : len(pulls)]
        motion = prior.motion * prior.spread**2 * local[:, len(pulls) :]
        return prior.mean + np.einsum("pr,rpd->pd", scores, prior.factor) + motion

    @property
    def move(self) -> Similarity:
        """Returns the change of pose that goes with the most probable form."""
        steps = self.poses @ self.weights
        steps[: self.prior.mean.shape[1]] *= self.prior.radius
        return Similarity.exp(steps)

    @property
    def strain(self) -> float:
        """Returns the squared Mahalanobis distance of the form."""
        return float(self.weights @ (self.planes.gaps(self.prior.mean) - self.planes.variances * self.weights))

    def spreads(self) -> FloatArray:
        """Returns the root-mean-square distance (points,) of each point from where it is expected."""
        prior, near = self.prior, self.nearness.astype(float)
        variances = (prior.factor**2).sum(axis=(0, 2)) + (prior._poses**2).sum(axis=(0, 2))
        for axis, normals in enumerate(self.planes.normals.T):
            cross = (1 - prior.fading + prior.fading * near) * (prior.factor[..., axis].T @ self.seen)
            cross += prior.motion * prior.spread**2 * near * normals + prior._poses[..., axis].T @ self.poses
            explained = solve_triangular(self.root[0], cross.T, lower=True, check_finite=False)
            variances += prior.motion * prior.spread**2 - (explained**2).sum(axis=0)
        return np.sqrt(np.maximum(variances, 0))
