"""Whether mirroring or turning some of a cohort has mended it, or has only folded it.

In a symmetric or shapeless population each subject is lopsided by chance. Bringing them all to one side makes it more
alike, and shortens its description. But many of its subjects are then hardly better for it, whereas a true hand, or a
true top and bottom, shows in nearly all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from morphfield.correspondence.poses.cost import NOISE, template_costs
from morphfield.geometry.arrays import FloatArray

# A rival that the search gave up on counts as leaving e³ times the residual.
WIDEST_MARGIN = 3.0
# Whatever is saved, the log odds of two hands are at most this intercept and slope of the margin: a shape that matches
# as well either way has no hand to be wrong about.
NO_MARGIN = (-3.5, 6.0)
# Folding divides the squared distance from the mean by 2.8 along a Gaussian mode, by 4 along an even one, and by 4.7
# round a pair of Gaussian ones. Turns that divide it by more than this, in a large cohort, are no folding.
BEYOND_FOLDING = 6.0


@dataclass(frozen=True)
class Clarity:
    """How plainly a cohort's shapes tell their pose from its rivals of one kind."""

    margin: float  # by which nine subjects in ten prefer their pose
    evenness: float  # the logarithm of how much the least lopsided tenth differ from their rivals, over the median
    unit: float  # in nats: what savings are measured in, which is larger for a small cohort

    @classmethod
    def of(
        cls, picked: Sequence[FloatArray], rivals: Sequence[FloatArray], margins: FloatArray, weights: Sequence[float]
    ) -> Clarity:
        """Returns the clarity, from descriptions of each subject's pose and best rival, and the rival's extra nats.

        The margin is infinite for a subject that has no rival.
        """
        numbers = sum(weights) / 2
        count = len(margins)
        has_rival = np.isfinite(margins)
        ratios = np.clip(margins / numbers, -WIDEST_MARGIN, WIDEST_MARGIN)
        # A few subjects may all be lopsided by chance.
        credit = max(count - 1, 1) / (count + 2)
        margin = float(np.quantile(ratios, 0.1) * np.sqrt(numbers) * credit)
        if not has_rival.any():
            return cls(margin, 0.0, numbers / credit)
        differences = [(pose - rival)[has_rival] for pose, rival in zip(picked, rivals, strict=True)]
        least, usual = np.quantile(template_costs(differences, weights) / sum(weights), [0.1, 0.5])
        return cls(margin, float(least - usual), numbers / credit)


@dataclass(frozen=True)
class Change:
    """A logistic regression, on generated cohorts, of whether a kind of change was right."""

    intercept: float
    by_margin: float
    by_evenness: float
    by_saving: float  # over the root of the number changed, as a sum of that many chance gains would grow
    by_saving_each: float = 0.0
    needs_margin: bool = False

    def log_odds(self, clarity: Clarity, saved: float, changed: int) -> float:
        """Returns the log odds that changing this many subjects was right, if it shortens the description by `saved`.

        `saved` is in nats.
        """
        of_cohort = self.by_margin * clarity.margin + self.by_evenness * clarity.evenness
        savings = np.arcsinh(saved / clarity.unit / np.array([np.sqrt(changed), changed]))
        fitted = self.intercept + of_cohort + savings @ [self.by_saving, self.by_saving_each]
        return float(min(fitted, saved, NO_MARGIN[0] + NO_MARGIN[1] * clarity.margin if self.needs_margin else np.inf))


def is_beyond_folding(before: FloatArray, after: FloatArray) -> bool:
    """Returns whether turning some subjects has narrowed a cohort more than folding it could.

    `before` and `after` are its displacements (subjects, values) from the template.
    """
    wide, narrow = (displacements.var(axis=0).mean() + NOISE**2 for displacements in (before, after))
    return bool(np.log(wide / narrow) * (len(before) - 2) / len(before) > np.log(BEYOND_FOLDING))


MIRRORING = Change(-1.2, 2.0, 7.4, 0.9, needs_margin=True)
# The fitted intercept is 0.7 higher, but there two cohorts in three truly lie in several poses, and fewer of users' do.
TURNING = Change(-2.7, 0.8, 4.4, 1.1, 3.4)
