"""Smooth covariances between places, in low rank."""

import numpy as np

from morphfield.geometry.arrays import FloatArray

# The variance that may be left out at any place.
TOLERANCE = 1e-10


def smooth_factor(places: FloatArray, length: float, most_rows: int) -> tuple[FloatArray, float]:
    """Returns rows (rank, places) with rowsᵀ · rows = exp(−d² / length²), and the most variance that they leave out.

    It is a Cholesky factorisation with pivoting, which never forms the whole matrix.
    """
    rows, remaining = np.zeros((min(most_rows, len(places)), len(places))), np.ones(len(places))
    for rank in range(len(rows)):
        pivot = int(remaining.argmax())
        if remaining[pivot] < TOLERANCE:
            return rows[:rank], float(remaining[pivot])
        covariances = np.exp(-((places - places[pivot]) ** 2).sum(axis=1) / length**2)
        rows[rank] = (covariances - rows[:rank, pivot] @ rows[:rank]) / np.sqrt(remaining[pivot])
        remaining -= rows[rank] ** 2
    return rows, float(remaining.max())
