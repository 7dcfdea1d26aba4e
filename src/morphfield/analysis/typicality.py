"""The probability that a member of the population is as unusual as a new subject, or more.

A model fits its own subjects too well for any formula to be trusted. So each individual is measured against the
others, just as a new subject is measured against all, and the answer is the new subject's rank among them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.analysis.linear_model import person_means, rows_by_person
from morphfield.geometry.arrays import FloatArray, IntArray, dots, lengths

# No direction is taken to vary by less than this share of the total variance.
RIDGE = 0.02
# A local departure is the residual after about this many modes, or a third as many as there are individuals.
LOCAL_MODES = 20
# Shared ranks are means over this many individuals' scores or more.
POOLED = 3


@dataclass(frozen=True)
class Ranks:
    """The share of a population that scores above each of some scores."""

    scores: FloatArray  # rising
    above: FloatArray  # falling
    tail: float  # how far beyond the highest score that share falls by a factor of e

    @classmethod
    def of(cls, scores: FloatArray, persons: IntArray) -> Ranks:
        """Returns the ranks of a cohort's scores (rows,). Individuals count alike, however many rows they have."""
        order, shares = np.argsort(scores), 1 / np.bincount(persons)[persons]
        scores, shares = scores[order], shares[order]
        above = (shares[::-1].cumsum()[::-1] + (1 - shares) / 2) / (shares.sum() + 1)
        top = scores[-max(len(scores) // 4, 2) - 1 :]
        return cls(scores, above, float(np.mean(top[1:] - top[0]) + 1e-12))

    def pooled(self, persons: IntArray) -> Ranks:
        """Returns nearly the same ranks, from means of neighbouring scores, so that none is an individual's own."""
        count = len(set(persons.tolist())) // POOLED
        # One extreme individual would otherwise lift the highest mean, and hide all who score less.
        capped = np.minimum(self.scores, self.scores[-2] + self.tail)
        scores, above = (
            np.array([group.mean() for group in np.array_split(values, count)]) for values in (capped, self.above)
        )
        # The highest group's mean lies farther out in an exponential tail than its mean rank.
        above[-1] = np.exp(np.log(np.array_split(self.above, count)[-1]).mean())
        least = scores[0] - (scores[1] - scores[0]) * (1 - above[0]) / (above[0] - above[1])
        return Ranks(np.append(least, scores), np.append(1, above), self.tail)

    @property
    def middle_and_high(self) -> FloatArray:
        """Returns the median and the ninth decile."""
        middle, high = np.interp([-0.5, -0.1], -self.above, self.scores)
        return np.array([middle, high + self.tail * np.log(max(self.above[-1] / 0.1, 1))])

    def typicality(self, scores: FloatArray) -> FloatArray:
        """Returns the probability of each score or a higher one.

        It is interpolated between the ranks, and falls exponentially beyond the highest, as the top quarter does.
        """
        beyond = np.maximum(scores - self.scores[-1], 0) / self.tail
        return np.interp(scores, self.scores, self.above, left=1) * np.exp(-np.minimum(beyond, 600))

    def limit(self, probability: float) -> float:
        """Returns the score beyond which `typicality` is under this probability."""
        beyond = self.tail * np.log(max(self.above[-1] / probability, 1))
        return float(np.interp(-probability, -self.above, self.scores) + beyond)


def joint_scores(scores: Sequence[FloatArray], quantiles: Sequence[FloatArray]) -> FloatArray:
    """Returns the most extreme of several scores, once each one's median and ninth decile are at zero and one.

    The last score is the local one. It is raised so that, with exponential tails, it gives half of the false alarms.
    """
    middle, high = np.array(quantiles).T[..., None]
    scaled = (np.array(scores) - middle) / (high - middle + 1e-12 * high + 1e-300)
    scaled[-1] += np.log(max(len(scores) - 1, 1)) / np.log(0.5 / 0.1)
    return scaled.max(axis=0)


@dataclass(frozen=True)
class Population:
    """A cohort against which new subjects are ranked. Rows are the cohort's subjects, and then the new ones."""

    persons: IntArray  # of the cohort's rows
    covariates: FloatArray  # (rows, k)

    @cached_property
    def _covariate_kriging(self) -> tuple[FloatArray, FloatArray]:
        """Returns the kriging weights and costs from the covariates alone."""
        return self._kriging(np.zeros((len(self.covariates), 0)))

    def _kriging(self, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Returns the kriging weights (rows, cohort), and the least cost of each row plus one.

        Each row is taken as a sum of other individuals' rows that has its covariates, with a unit penalty on the
        weights.
        """
        count, columns = len(self.persons), np.column_stack([np.ones(len(rows)), self.covariates])
        scales = np.linalg.norm(columns[:count], axis=0)
        # A wide prior on the covariates' slopes also serves an individual who alone has some level.
        rows = np.hstack([rows, columns * (1e3 * np.sqrt(1 + (rows[:count] ** 2).sum()) / scales)])
        gram = rows @ rows[:count].T
        inverse = np.linalg.inv(gram[:count] + np.eye(count))
        weights = np.vstack([np.eye(count), gram[count:] @ inverse])
        for block in rows_by_person(self.persons):
            weights[block] -= np.linalg.solve(inverse[block[..., None], block[:, None]], inverse[block])
        residuals = rows - weights @ rows[:count]
        return weights, 1 + dots(weights, weights) + dots(residuals, residuals)

    def adjusted(self, values: FloatArray) -> FloatArray:
        """Returns values (rows, k), less what other individuals predict from the covariates."""
        return values - self._covariate_kriging[0] @ values[: len(self.persons)]

    def _centred(self, values: FloatArray) -> FloatArray:
        """Returns values (rows, k), less the cohort's regression on the covariates."""
        columns = np.column_stack([np.ones(len(values)), self.covariates])
        return values - columns @ np.linalg.lstsq(columns[: len(self.persons)], values[: len(self.persons)])[0]

    def distances(self, values: FloatArray) -> FloatArray:
        """Returns the regularised Mahalanobis distances (rows,) of values (rows, k)."""
        values = self._centred(values)
        ridge = RIDGE * (values[: len(self.persons)] ** 2).sum() + 1e-300
        return np.sqrt(np.maximum(self._kriging(values / np.sqrt(ridge))[1] / self._covariate_kriging[1] - 1, 0))

    def residuals(self, values: FloatArray) -> FloatArray:
        """Returns what the covariates and the other individuals' leading modes leave of values (rows, places, k)."""
        flat, count = self._centred(values.reshape(len(values), -1)), len(self.persons)
        spans = np.linalg.eigvalsh(flat[:count] @ flat[:count].T)[::-1]
        modes = min(LOCAL_MODES, (int(self.persons.max()) + 1) // 3, flat.shape[1] // 4)
        weights = self._kriging(flat / np.sqrt(max(spans[modes], 1e-6 * spans[0], 1e-300)))[0]
        return (flat - weights @ flat[:count]).reshape(values.shape)

    def spreads(self, squares: FloatArray, pooled: Callable[[FloatArray], FloatArray] = np.asarray) -> FloatArray:
        """Returns for each row the root of the other individuals' mean of `squares`, (rows, places).

        `pooled` may smooth the squares between places.
        """
        means = pooled(person_means(squares[: len(self.persons)], self.persons))
        variances = np.vstack(
            [
                np.maximum(means.sum(axis=0) - means, 0)[self.persons] / max(len(means) - 1, 1),
                np.tile(means.mean(axis=0), (len(squares) - len(self.persons), 1)),
            ]
        )
        # A place's own variance is uncertain, and a tiny one would make much of nothing.
        return np.sqrt(0.75 * variances + 0.25 * np.median(variances, axis=1, keepdims=True) + 1e-300)

    def local_z(self, values: FloatArray) -> FloatArray:
        """Returns the residual of values (rows, places, k) after the leading modes, in the others' standard deviations.

        For k above one it is a length, which is never negative.
        """
        residuals = self.residuals(values)
        spreads = self.spreads(dots(residuals, residuals) / values.shape[2])
        return (residuals[..., 0] if values.shape[2] == 1 else lengths(residuals)) / spreads

    def typicality(self, scores: FloatArray) -> FloatArray:
        """Returns the probability for each new row, from every row's score."""
        known, new = np.split(scores, [len(self.persons)])
        return Ranks.of(known, self.persons).typicality(new)

    def jointly(self, scores: Sequence[FloatArray]) -> FloatArray:
        """Returns one score for each row: the most extreme of several, once their upper tails are on one scale."""
        return joint_scores(scores, [np.quantile(score[: len(self.persons)], [0.5, 0.9]) for score in scores])
