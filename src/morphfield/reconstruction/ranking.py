"""The one rule by which `segment` goes on to another start, doubts a result or refuses it.

A result's score is ranked among those of held-out scans that were segmented rightly, and among those of decoys, which
are fits in the wrong place. A result is sure if it passes both, refused if it passes neither, and else doubtful.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# A fit is wrong if its Dice with the truth is below the first, and right from the second on.
WRONG_DICE, RIGHT_DICE = 0.6, 0.7
# The share of wrong fits that may pass the decoys.
DECOY_RATE = 0.005
# The share of the decoys, from the best down, whose scores are taken to fall off exponentially.
TAIL = 0.25


@dataclass(frozen=True)
class Ranking:
    """A ranking holds the two scores that decide, and how many fits each was learned from."""

    true_floor: float  # a right fit is below this with a probability of at most 1 / (scans + 1)
    decoy_ceiling: float  # a wrong fit is above this with a probability of at most 1 / (decoys + 1)
    scans: int = 0
    decoys: int = 0

    @classmethod
    def of(cls, true_scores: Sequence[float], decoy_scores: Sequence[float]) -> Ranking:
        """Returns the ranking among these scores. With no true scan, no score up to one is sure."""
        return cls(min(true_scores, default=1.0), _ceiling(decoy_scores), len(true_scores), len(decoy_scores))

    def is_sure(self, score: float) -> bool:
        return score >= self.true_floor and score > self.decoy_ceiling

    def refuses(self, score: float) -> bool:
        return score < self.true_floor and score <= self.decoy_ceiling


# A mask is its own truth, and a fit's score is its Dice with it. So the two scores are known without any trial.
MASK_RANKING = Ranking(RIGHT_DICE, WRONG_DICE)


def _ceiling(scores: Sequence[float]) -> float:
    """Returns the score that a share `DECOY_RATE` of decoys exceed, and at least the best of them.

    There are too few decoys to count so far. So the excesses of the best are fitted by an exponential distribution,
    on a scale that puts a perfect score at infinity.
    """
    descending = np.sort(-np.log1p(-np.minimum(scores, 1 - 1e-9)))[::-1]
    count, best = int(TAIL * len(descending)), max(scores, default=0.0)
    if not count:
        return float(best)
    scale = descending[:count].mean() - descending[count]
    return float(max(best, -np.expm1(-descending[count] - scale * np.log(count / len(descending) / DECOY_RATE))))
