"""What a model's modes leave, as a random deformation that follows no subject.

It is a sum of waves that depend only on the mean shape. All that it takes from a cohort is how much variance each band
of waves holds, and a smooth map of where that variance lies.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from morphfield.geometry.arrays import FloatArray, IntArray, dots, rms_radius
from morphfield.registration.warp import farthest_first

MOST_WAVES, WAVES_OF_THE_MAP = 300, 40


@dataclass(frozen=True)
class Waves:
    """Functions on the points of a mean shape, from the broadest to the finest."""

    values: FloatArray  # (waves, points), orthonormal
    normals: FloatArray  # (points, dim); zero on landmarks

    @classmethod
    def on(cls, mean: FloatArray, normals: FloatArray) -> Waves:
        anchors = farthest_first(mean, min(MOST_WAVES, len(mean)))
        distances = cdist(mean, mean[anchors]) / (0.5 * rms_radius(mean))
        kernel = (1 + distances) * np.exp(-distances)
        return cls(np.linalg.qr(kernel @ np.linalg.eigh(kernel[anchors])[1][:, ::-1]).Q.T, normals)

    @property
    def bands(self) -> IntArray:
        """Returns the band of each wave, (waves,). Each band has twice as many waves as the last."""
        return np.log2(np.arange(len(self.values)) + 2).astype(int) - 1


@dataclass(frozen=True)
class Remainder:
    across: FloatArray  # (bands,): the variance of a wave that moves the points along their normals
    along: FloatArray  # (bands,): likewise of one that moves them along the boundary, or landmarks in any direction
    gains: FloatArray  # (points,): what the moves are multiplied by
    unevenness: float  # the standard deviation, between subjects, of the logarithm of their size

    @classmethod
    def of(cls, residuals: FloatArray, waves: Waves) -> Remainder:
        """Returns the remainder that is like these residuals (subjects, points, dim)."""
        heights = dots(residuals, waves.normals)
        slides = residuals - heights[..., None] * waves.normals
        bands, squares = waves.bands, dots(residuals, residuals)

        def by_band(moves: FloatArray) -> FloatArray:
            """Returns each band's variance. Detail that is finer than the waves is shared among them."""
            variances = np.bincount(bands, ((waves.values @ moves) ** 2).sum(axis=2).mean(axis=0))
            return variances / np.bincount(bands) * (moves**2).sum() / len(moves) / (variances.sum() + 1e-300)

        across, along = by_band(heights[..., None]), by_band(slides)
        expected = (across + along)[bands] @ waves.values**2
        broad = waves.values[:WAVES_OF_THE_MAP]
        ratios = np.exp(broad @ np.log(squares.mean(axis=0) / (expected + 1e-300) + 1e-3) @ broad)
        ratios *= expected.sum() / (ratios @ expected + 1e-300)
        return cls(across, along, np.sqrt(ratios), float(np.log(squares.sum(axis=1) + 1e-300).std() / 2))

    def sample(self, waves: Waves, rng: np.random.Generator, count: int) -> FloatArray:
        """Returns moves (count, points, dim)."""
        normals, bands = waves.normals, waves.bands
        dim = normals.shape[1]
        draws = rng.standard_normal((count, dim + 1, len(bands)))
        heights = (draws[:, 0] * np.sqrt(self.across[bands])) @ waves.values
        freedom = dim - dots(normals, normals).mean()
        slides = ((draws[:, 1:] * np.sqrt(self.along[bands] / freedom)) @ waves.values).mT
        moves = (slides + (heights - dots(slides, normals))[..., None] * normals) * self.gains[:, None]
        # A draw's own size varies by chance already, so only the rest is added.
        by_chance = np.log((moves**2).sum(axis=(1, 2)) + 1e-300).var() / 4
        spread = np.sqrt(max(self.unevenness**2 - by_chance, 0))
        return moves * np.exp(spread * rng.standard_normal(count) - spread**2)[:, None, None]
