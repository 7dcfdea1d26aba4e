"""How many modes a model can keep before it shows who was in it.

A model fits its own members better than others, and the more so with each mode. So each individual's residual is taken
twice: under the model of everyone, and under a model that was made without that individual.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from morphfield.analysis.linear_model import person_means
from morphfield.geometry.arrays import FloatArray, IntArray, evenly_chosen

# A measured AUC then stays under 0.7 in five trials of six, with 60 members and 60 others.
HIGHEST_AUC = 0.65
# An AUC is an average, and may hide a mode that is one individual. So nobody who would be fitted worse than
# usual may, by being a member, be left with this share of the usual residual.
LEAST_LEFT = 0.5
# A smaller cohort hides its members less well, so these limits err on the safe side.
MOST_INDIVIDUALS, MOST_ROWS, FOLDS = 300, 900, 30


def _squared_residuals(gram: FloatArray, training: IntArray, judged: IntArray, most: int) -> FloatArray:
    """Returns what the training rows' mean and first 0 to `most` modes leave of the judged rows: (judged, most + 1)."""
    to_mean = gram[:, training].mean(axis=1)
    centred = gram - to_mean - to_mean[:, None] + to_mean[training].mean()
    sums, vectors = np.linalg.eigh(centred[np.ix_(training, training)])
    kept = np.flatnonzero(sums > 1e-11 * sums[-1])[::-1][:most]
    squares = np.zeros((len(judged), most + 1))
    squares[:, 1 : len(kept) + 1] = (centred[np.ix_(judged, training)] @ vectors[:, kept]) ** 2 / sums[kept]
    return np.maximum(centred.diagonal()[judged, None] - squares.cumsum(axis=1), 1e-9 * gram.diagonal().mean() + 1e-300)


@dataclass(frozen=True)
class Exposure:
    """Each individual's squared residual, (individuals, modes + 1), with no mode, one mode, and so on."""

    as_member: FloatArray
    held_out: FloatArray

    @classmethod
    def of(cls, values: FloatArray, persons: IntArray) -> Exposure:
        """Returns the exposure of the individuals whose rows these values (rows, k) are."""
        rows = np.flatnonzero(np.isin(persons, evenly_chosen(int(persons.max()) + 1, MOST_INDIVIDUALS)))
        rows = rows[evenly_chosen(len(rows), MOST_ROWS)]
        persons = np.unique(persons[rows], return_inverse=True)[1]
        values = values[rows] - values[rows].mean(axis=0)
        gram, everyone, most = values @ values.T, np.arange(len(rows)), int(persons.max()) // 2
        held_out = np.zeros((len(rows), most + 1))
        for fold in np.unique(persons % FOLDS):
            is_out = persons % FOLDS == fold
            held_out[is_out] = _squared_residuals(gram, everyone[~is_out], everyone[is_out], most)
        as_member = _squared_residuals(gram, everyone, everyone, most)
        return cls(person_means(as_member, persons), person_means(held_out, persons))

    @classmethod
    def together(cls, parts: Sequence[Exposure]) -> Exposure:
        """Returns the exposure to someone who adds up the residuals of several models of the same individuals."""
        return cls(
            np.sum([part.as_member / part.held_out.mean(axis=0) for part in parts], axis=0),
            np.sum([part.held_out / part.held_out.mean(axis=0) for part in parts], axis=0),
        )

    @property
    def aucs(self) -> FloatArray:
        """Returns the chance, (modes + 1,), that a member has a smaller residual than another who is held out."""
        others = ~np.eye(len(self.held_out), dtype=bool)
        return (1 + np.sign(self.held_out - self.as_member[:, None])[others].mean(axis=0)) / 2

    @property
    def hiding_modes(self) -> int:
        """Returns the most modes up to which the AUC stays within its limit, and no individual stands out."""
        usual = np.median(self.held_out, axis=0)
        stands_out = (self.held_out > usual) & (self.as_member < LEAST_LEFT**2 * usual)
        shows = (self.aucs > HIGHEST_AUC) | stands_out.any(axis=0)
        return int(np.append(shows[1:], True).argmax())
