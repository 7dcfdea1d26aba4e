"""The p value of a permutation or bootstrap test (Phipson and Smyth 2010), with one rule for ties.

A test that has too many statistics to hold at once counts those that reach `tie_threshold` as it goes, and ends with
`p_value_from_count`.
"""

import numpy as np
from numpy.typing import ArrayLike

from morphfield.geometry.arrays import FloatArray, IntArray

# A draw that only reorders the data gives the observed statistic again, but for rounding.
TIE_TOLERANCE = 1e-10


def permutation_p_value(observed: float, null_statistics: ArrayLike, scale: float = 0.0) -> float:
    """Returns (1 + the number of null statistics at least as large as the observed one) / (1 + their number).

    A tie within a relative `TIE_TOLERANCE` counts as at least as large. Where a statistic can cancel to about zero, its
    rounding is relative to the terms that cancel, and `scale` is their size.
    """
    reaching = np.asarray(null_statistics, dtype=float) >= tie_threshold(observed, scale)
    return float(p_value_from_count(int(reaching.sum()), len(reaching)))


def tie_threshold(observed: float | FloatArray, scale: float = 0.0) -> FloatArray:
    """Returns the least value that counts as at least as large as each observed statistic."""
    # A product keeps an infinite statistic infinite.
    return np.asarray(observed * (1 - TIE_TOLERANCE * np.sign(observed)) - TIE_TOLERANCE * scale)


def p_value_from_count(count: int | IntArray, draws: int) -> FloatArray:
    """Returns p, where `count` of the null `draws` were at least as large. The data count as one more draw."""
    return np.asarray((1 + count) / (1 + draws))
