"""A Gaussian given by its principal components, so that no dimensions × dimensions matrix is ever needed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray, IntArray

# Eigenvalues of a Gram matrix are good to about this share of the largest; smaller ones are rounding.
_RELATIVE_RANK_TOLERANCE = 1e-11


@dataclass(frozen=True)
class LowRankGaussian:
    """The distribution of mean + Σ score · √variance · mode, with independent standard normal scores."""

    mean: FloatArray  # (dimensions,)
    modes: FloatArray  # (rank, dimensions), orthonormal rows
    variances: FloatArray  # (rank,), largest first

    @classmethod
    def fit(cls, rows: FloatArray) -> LowRankGaussian:
        """Returns the Gaussian with the sample mean and unbiased covariance of `rows` (samples, dimensions)."""
        mean = rows.mean(axis=0)
        rounding = 1e-24 * float(mean @ mean)
        return cls.from_factor(mean, (rows - mean) / np.sqrt(len(rows) - 1), rounding)

    @classmethod
    def from_factor(cls, mean: FloatArray, factor: FloatArray, floor: float = 0.0) -> LowRankGaussian:
        """Returns the Gaussian with covariance factorᵀ · factor, from the Gram matrix of the smaller side.

        The largest entry of each mode is positive, which fixes its sign. Variances under `floor` are dropped.
        """
        wide = factor.shape[0] <= factor.shape[1]
        variances, vectors = np.linalg.eigh(factor @ factor.T if wide else factor.T @ factor)
        kept = np.flatnonzero(variances > max(floor, _RELATIVE_RANK_TOLERANCE * variances.max(initial=0)))[::-1]
        variances, vectors = variances[kept], vectors[:, kept].T
        modes = vectors @ factor / np.sqrt(variances)[:, None] if wide else vectors
        signs = np.sign(modes[np.arange(len(modes)), np.abs(modes).argmax(axis=1)])
        return cls(mean, modes * signs[:, None], variances)

    @property
    def rank(self) -> int:
        return len(self.variances)

    @property
    def factor(self) -> FloatArray:
        """Returns the modes (rank, dimensions), each one standard deviation long."""
        return self.modes * np.sqrt(self.variances)[:, None]

    def instance(self, scores: FloatArray) -> FloatArray:
        """Returns the point with these leading scores (..., k), in standard deviations."""
        count = scores.shape[-1]
        return self.mean + (scores * np.sqrt(self.variances[:count])) @ self.modes[:count]

    def project(self, rows: FloatArray) -> FloatArray:
        """Returns the scores (..., rank) of rows (..., dimensions), in standard deviations."""
        return (rows - self.mean) @ self.modes.T / np.sqrt(self.variances)

    def truncate(self, rank: int) -> LowRankGaussian:
        return LowRankGaussian(self.mean, self.modes[:rank], self.variances[:rank])

    def without(self, member: FloatArray, count: int) -> LowRankGaussian:
        """Returns what `fit` gives when one `member` of the `count` rows is left out.

        It is exact unless modes were truncated.
        """
        mean, axes, variances = self.spectrum_without(member, count)
        return LowRankGaussian(mean, axes @ self.modes, variances)

    def spectrum_without(self, member: FloatArray, count: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Returns the mean, modes and variances of `without`, with the modes as combinations of the present ones."""
        offset = member - self.mean
        along = self.modes @ offset
        scatter = np.diag((count - 1) * self.variances) - count / (count - 1) * np.outer(along, along)
        variances, vectors = np.linalg.eigh(scatter / (count - 2))
        kept = np.flatnonzero(variances > _RELATIVE_RANK_TOLERANCE * self.variances.max(initial=0))[::-1]
        return self.mean - offset / (count - 1), vectors[:, kept].T, variances[kept]

    def posterior(self, observed: IntArray, values: FloatArray, noise: float) -> LowRankGaussian:
        """Returns the Gaussian given that the dimensions `observed` were seen as `values`.

        `noise` is the standard deviation of each observation.
        """
        factor = self.factor
        seen = factor[:, observed] / noise
        gains, directions = np.linalg.eigh(seen @ seen.T)
        root = directions.T / np.sqrt(1 + np.maximum(gains, 0))[:, None]
        scores = root.T @ (root @ (seen @ (values - self.mean[observed]))) / noise
        return LowRankGaussian.from_factor(self.mean + scores @ factor, root @ factor)
