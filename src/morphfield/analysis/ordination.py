"""Principal components of rows, and how many independent rows they are worth."""

import numpy as np

from morphfield.analysis.linear_model import person_means
from morphfield.geometry.arrays import FloatArray, IntArray


def principal_axes(values: FloatArray) -> FloatArray:
    """Returns the orthonormal axes (modes, k) along which values (rows, k) vary, the most variable first."""
    centred = values - values.mean(axis=0)
    is_wide = centred.shape[1] > len(centred)
    squares, vectors = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    kept = np.flatnonzero(squares > max(1e-11 * squares[-1], 1e-22 * np.vdot(values, values)))[::-1]
    axes = (vectors[:, kept] / np.sqrt(squares[kept])).T @ centred if is_wide else vectors[:, kept].T
    # An eigenvector's sign is arbitrary, and a figure should not flip between machines.
    return axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]


def effective_rows(values: FloatArray, persons: IntArray) -> float:
    """Returns how many independent rows the values (rows, k) are worth, by Kish's design effect.

    Repeated scans of one individual count about once, and unlike cells of one image count nearly in full.
    """
    rows, sizes = len(values), np.bincount(persons)
    if len(sizes) in {1, rows}:
        return float(rows)
    within = ((values - person_means(values, persons)[persons]) ** 2).sum() / (rows - len(sizes))
    correlation = np.clip(1 - within / (values.var(axis=0, ddof=1).sum() + 1e-300), 0, 1)
    return float(max(len(sizes), rows / (1 + (sizes @ sizes / rows - 1) * correlation)))
