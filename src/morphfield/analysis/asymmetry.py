"""The Procrustes ANOVA of two sides (Klingenberg and McIntyre 1998; Klingenberg, Barluenga and Meyer 2002).

Degrees of freedom are those of the design, and are not multiplied by the number of coordinates.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.analysis.linear_model import person_means
from morphfield.analysis.permutations import permutation_p_value
from morphfield.geometry.arrays import FloatArray, IntArray, lengths, unit

TERMS = ("individual", "side", "individual:side", "error")


@dataclass(frozen=True)
class Sides:
    """The rows of individuals that were each measured on two sides, perhaps several times."""

    values: FloatArray  # (rows, k)
    individuals: IntArray  # (rows,), numbered from zero; each has both sides
    sides: IntArray  # (rows,): 0 or 1

    @cached_property
    def cells(self) -> IntArray:
        """Returns a number (rows,) for each row's individual and side together."""
        return 2 * self.individuals + self.sides

    @cached_property
    def means(self) -> FloatArray:
        """Returns the mean (individuals, 2, k) of each side of each individual."""
        return person_means(self.values, self.cells).reshape(-1, 2, self.values.shape[1])

    @property
    def differences(self) -> FloatArray:
        """Returns each individual's second side less its first, (individuals, k)."""
        return self.means[:, 1] - self.means[:, 0]

    def anova(self) -> tuple[IntArray, FloatArray, FloatArray]:
        """Returns the degrees of freedom, the sequential sum of squares and F of each of the `TERMS`."""
        count, values = len(self.means), self.values - self.values.mean(axis=0)
        within = values - person_means(values, self.individuals)[self.individuals]
        side = unit(self.sides - person_means(self.sides[:, None] * 1.0, self.individuals)[self.individuals, 0])
        total, inside, of_side, error = (
            float((part**2).sum())
            for part in (values, within, side @ within, values - person_means(values, self.cells)[self.cells])
        )
        freedom = np.array([count - 1, 1, count - 1, len(values) - 2 * count])
        squares = np.array([total - inside, of_side, max(inside - of_side - error, 0), error])
        means = np.where(squares > 1e-20 * total, squares, np.nan) / np.maximum(freedom, 1)
        return freedom, squares, np.append(means[:3] / means[[2, 2, 3]], np.nan)

    def repeatabilities(self) -> tuple[float, float]:
        """Returns the intraclass correlations of shape and of asymmetry: the shares of variance that are not error."""
        freedom, squares, _ = self.anova()
        sizes = np.bincount(self.cells)
        replicates = (sizes.sum() - sizes @ sizes / sizes.sum()) / (len(sizes) - 1)
        error = squares[3] / freedom[3]
        among = np.array([squares[[0, 2]].sum() / freedom[[0, 2]].sum(), squares[2] / freedom[2]])
        shape, asymmetry = np.clip((among - error) / (among + (replicates - 1) * error + 1e-300), 0, 1).tolist()
        return shape, asymmetry

    def p_of_individuals(self, signs: IntArray, dimensions: float) -> float:
        """Returns the p of individuals differing by more than their sides do. `signs` are (draws, individuals).

        `dimensions` is the ratio of the number of ways in which a shape can vary symmetrically to that of the others.
        """
        means = self.means - self.means.mean(axis=0)
        excess = lengths(means.sum(axis=1)) ** 2 - dimensions * lengths(means[:, 1] - means[:, 0]) ** 2
        return permutation_p_value(excess.sum(), signs @ excess, scale=np.abs(excess).sum())

    def p_of_fluctuation(self, rng: np.random.Generator, permutations: int) -> float:
        """Returns the p of individuals' asymmetries differing by more than error, or NaN with no replicates.

        The replicates are shuffled among the individuals.
        """
        rows = [np.flatnonzero(self.cells == cell) for cell in range(2 * len(self.means))]
        pairs = np.array(
            [pair for k in range(len(self.means)) for pair in zip(rows[2 * k], rows[2 * k + 1], strict=False)]
        )
        if len(pairs) == len(self.means):
            return float("nan")
        differences = self.values[pairs[:, 1]] - self.values[pairs[:, 0]]
        owners = self.individuals[pairs[:, 0]]
        gram = differences @ differences.T
        first, second = np.nonzero(owners[:, None] == owners)
        shares = 1 / np.bincount(owners)[owners[first]]
        observed = gram[first, second] @ shares
        orders = (rng.permutation(len(pairs)) for _ in range(permutations))
        return permutation_p_value(observed, [gram[order[first], order[second]] @ shares for order in orders])


def symmetric_dimension_ratio(pairing: IntArray) -> float:
    """Returns the number of ways in which a bilateral shape in 3D can vary symmetrically, over that of the others.

    `pairing` (points,) holds each point's partner on the other side. A point of the midline is its own.
    """
    midline = int((pairing == np.arange(len(pairing))).sum())
    paired = 3 * (len(pairing) - midline) / 2
    return (paired + 2 * midline - 4) / max(paired + midline - 3, 1)
