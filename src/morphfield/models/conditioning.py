"""The shapes of a point model that have given values of some measures."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.models.point_model import PointModel

STEPS = 40
# These are in standard deviations: of the scores, and for the last, of each measure.
DIFFERENCE, LONGEST_STEP, MET = 1e-3, 2.0, 1e-5
# Slopes are taken along this many leading modes. The others change a measure too little to be worth moving.
MOST_MODES = 100


@dataclass(frozen=True)
class Condition:
    """Values that a model's shapes are to have. Scores here start with that of size, and then are the modes'."""

    model: PointModel
    measure: Callable[[FloatArray], FloatArray]  # from shapes (shapes, points, dim) to values (shapes, measures)
    wanted: FloatArray  # (measures,)

    def shapes(self, scores: FloatArray) -> FloatArray:
        """Returns the shapes (shapes, points, dim) with these scores, at the size that goes with them."""
        shapes, size = self.model.instance(scores[:, 1:]), self.model.size
        if size is None:
            return shapes
        sizes = np.exp(size.log_mean + scores @ np.append(size.spread, size.slopes))
        return shapes * (sizes / rms_radius(shapes))[:, None, None]

    def slopes(self, scores: FloatArray) -> FloatArray:
        """Returns the change of each measure with each score (measures, scores), at these scores."""
        steps = DIFFERENCE * np.eye(len(scores))[: MOST_MODES + 1]
        ahead, behind = (self.measure(self.shapes(scores + sign * steps)) for sign in (1, -1))
        return np.pad((ahead - behind).T / (2 * DIFFERENCE), ((0, 0), (0, len(scores) - len(steps))))

    def likeliest(self) -> FloatArray | None:
        """Returns the scores nearest zero that meet the values, by Gauss-Newton steps, or None if none are found."""
        scores = np.zeros(self.model.gaussian.rank + 1)
        for _ in range(STEPS):
            slopes = self.slopes(scores)
            spreads = np.maximum(lengths(slopes), 1e-12)
            misses = (self.wanted - self.measure(self.shapes(scores[None]))[0]) / spreads
            slopes = slopes / spreads[:, None]
            step = np.linalg.pinv(slopes, 1e-6) @ (misses + slopes @ scores) - scores
            if np.abs(misses).max() < MET and lengths(step) < DIFFERENCE:
                return scores
            scores = scores + step * min(LONGEST_STEP / max(float(lengths(step)), 1e-12), 1)
        return None

    def drawn(self, likeliest: FloatArray, rng: np.random.Generator, count: int) -> FloatArray:
        """Returns random scores (count, scores) that meet the values.

        Each draw moves along the measures' slopes until it does, which is exact conditioning for linear measures.
        """
        slopes = self.slopes(likeliest)
        spreads = np.maximum(lengths(slopes), 1e-12)
        back = np.linalg.pinv(slopes / spreads[:, None], 1e-6).T
        scores, waiting = np.zeros((count, len(likeliest))), np.arange(count)
        for attempt in range(STEPS):
            # A far draw may never get there, so those that are left are drawn again, nearer each time.
            draws = rng.standard_normal((len(waiting), len(likeliest))) * 0.9**attempt
            scores[waiting] = likeliest + draws - (draws @ slopes.T / spreads) @ back
            for _ in range(STEPS):
                misses = (self.wanted - self.measure(self.shapes(scores[waiting]))) / spreads
                scores[waiting] += np.clip(misses, -LONGEST_STEP, LONGEST_STEP) @ back
                waiting = waiting[np.abs(misses).max(axis=1) >= 100 * MET]
                if not len(waiting):
                    return scores
        scores[waiting] = likeliest
        return scores
