"""An alignment that resists a local change.

Least squares spreads a dent over the whole shape, so that the far side seems to have moved too. Here the subjects are
aligned again on the part that does not change. It is linear, since they already lie within a small move of that.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, lengths

# In standard errors: a place within this is unchanged, and Tukey's biweight gives none beyond twice that a say.
UNCHANGED = 2.0
STEPS = 30


@dataclass(frozen=True)
class Realignment:
    """Takes the small moves of one object out of its values, as weighted places show them."""

    moves: FloatArray  # (moves, places, k): what each small shift, turn or scaling does to the values
    weights: FloatArray  # (places,)

    def amounts(self, values: FloatArray) -> FloatArray:
        """Returns how much (rows, moves) of each move is in values (rows, places, k), by weighted least squares."""
        roots = np.sqrt(self.weights)[:, None]
        moves, rows = ((array * roots).reshape(len(array), -1) for array in (self.moves, values))
        # A round shape's normals hardly see it turn, so that move stays as least squares had it.
        return np.linalg.lstsq(moves.T, rows.T, rcond=0.1)[0].T

    def __call__(self, values: FloatArray) -> FloatArray:
        return values - np.tensordot(self.amounts(values), self.moves, 1)


def resistant_alignment(
    effects: FloatArray, errors: FloatArray, moves: FloatArray, significant: BoolArray
) -> Realignment | None:
    """Returns the alignment under which the effect is local, if there is one and least squares has misled.

    `effects` (contrasts, places, k) have the standard `errors` (contrasts, places), and a difference is `significant`
    at some places. Under the new alignment most places have to be unchanged, and some of the significant ones plainly
    so.
    """
    errors = np.maximum(errors, np.median(errors) / 3 + 1e-300)

    def departures(alignment: Realignment) -> FloatArray:
        return (lengths(alignment(effects)) / errors).max(axis=0) / np.sqrt(effects.shape[2])

    precisions = (errors.min() / errors.max(axis=0)) ** 2
    alignment = Realignment(moves, np.ones(effects.shape[1]))
    for step in range(STEPS):
        sizes = departures(alignment)
        # Least absolute values find the unchanged part from afar, and the biweight then lets go of the rest.
        limit = 2 * max(UNCHANGED, float(np.median(sizes)))
        weights = 1 / np.maximum(sizes, 0.5) if step < STEPS / 2 else np.maximum(1 - (sizes / limit) ** 2, 0) ** 2
        alignment = Realignment(moves, weights * precisions)
    sizes = departures(alignment)
    return alignment if (sizes < UNCHANGED).mean() > 0.5 and (sizes[significant] < 0.75 * UNCHANGED).any() else None
