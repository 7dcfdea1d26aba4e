"""The chance that a member of the population is as unusual as a new subject, or more.

A model fits its own subjects too well for any formula to be trusted. So each of them is measured against the others,
just as a new subject is measured against all, and the answer is the new subject's rank among them.
"""

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots

# No direction is taken to vary by less than this share of the total variance.
RIDGE = 0.02


def _distances(cohort: FloatArray, new: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Squared Mahalanobis distances: of each row of the cohort from the other rows, and of each new row from all."""
    count, centre = len(cohort), cohort.mean(axis=0)
    _, spans, axes = np.linalg.svd(cohort - centre, full_matrices=False)
    ridge = RIDGE * (spans**2).sum() + 1e-300

    def leverages(rows: FloatArray) -> FloatArray:
        along = (rows - centre) @ axes.T
        beyond = np.maximum(dots(rows - centre, rows - centre) - dots(along, along), 0)
        return along**2 @ (1 / (spans**2 + ridge)) + beyond / ridge

    own, gain = leverages(cohort), count / (count - 1)
    return (count - 2) * gain**2 * own / (1 - gain * own), (count - 1) * leverages(new)


def _probabilities(known: FloatArray, values: FloatArray) -> FloatArray:
    """Interpolated between the ranks, and falling exponentially beyond the highest, as the top quarter does."""
    known = np.sort(known)
    top = known[-max(len(known) // 4, 2) - 1 :]
    within = np.interp(values, known, np.arange(len(known), 0, -1) / (len(known) + 1), left=1)
    return within * np.exp(-np.minimum(np.maximum(values - known[-1], 0) / (np.mean(top[1:] - top[0]) + 1e-12), 600))


def typicality(cohort: FloatArray, new: FloatArray) -> FloatArray:
    """For each new row."""
    known, theirs = _distances(cohort, new)
    return _probabilities(np.sqrt(known), np.sqrt(theirs))
