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
    values: FloatArray  # (rows, k)
    individuals: IntArray  # (rows,), numbered from zero; each has both sides
    sides: IntArray  # (rows,): 0 or 1

    @cached_property
    def cells(self) -> IntArray:
        return 2 * self.individuals + self.sides

    @cached_property
    def means(self) -> FloatArray:
        """(individuals, 2, k)"""
        return person_means(self.values, self.cells).reshape(-1, 2, self.values.shape[1])

    @property
    def differences(self) -> FloatArray:
        return self.means[:, 1] - self.means[:, 0]

    def anova(self) -> tuple[IntArray, FloatArray, FloatArray]:
        """The degrees of freedom, the sequential sum of squares and F of each term."""
        count, values = len(self.means), self.values - self.values.mean(axis=0)
        within = values - person_means(values, self.individuals)[self.individuals]
        side = unit(self.sides - person_means(self.sides[:, None] * 1.0, self.individuals)[self.individuals, 0])
        total, inside, of_side, error = (
            float((each**2).sum())
            for each in (values, within, side @ within, values - person_means(values, self.cells)[self.cells])
        )
        freedom = np.array([count - 1, 1, count - 1, len(values) - 2 * count])
        squares = np.array([total - inside, of_side, max(inside - of_side - error, 0), error])
        means = np.where(squares > 1e-20 * total, squares, np.nan) / np.maximum(freedom, 1)
        return freedom, squares, np.append(means[:3] / means[[2, 2, 3]], np.nan)

    def repeatabilities(self) -> tuple[float, float]:
        """Intraclass correlations of shape and of asymmetry: the share of their variance that is not error."""
        (freedom, squares, _), sizes = self.anova(), np.bincount(self.cells)
        replicates, error = (sizes.sum() - sizes @ sizes / sizes.sum()) / (len(sizes) - 1), squares[3] / freedom[3]
        among = np.array([squares[[0, 2]].sum() / freedom[[0, 2]].sum(), squares[2] / freedom[2]])
        shape, asymmetry = np.clip((among - error) / (among + (replicates - 1) * error + 1e-300), 0, 1).tolist()
        return shape, asymmetry

    def p_of_individuals(self, signs: IntArray, dimensions: float) -> float:
        """Whether individuals differ by more than their sides do. `signs` are (draws, individuals).

        `dimensions` is the ratio of the number of ways in which a shape can vary symmetrically to that of the others.
        """
        means = self.means - self.means.mean(axis=0)
        excess = lengths(means.sum(axis=1)) ** 2 - dimensions * lengths(means[:, 1] - means[:, 0]) ** 2
        return permutation_p_value(excess.sum(), signs @ excess, scale=np.abs(excess).sum())

    def p_of_fluctuation(self, rng: np.random.Generator, permutations: int) -> float:
        """Whether individuals' asymmetries differ by more than error: their replicates are shuffled among them."""
        rows = [np.flatnonzero(self.cells == cell) for cell in range(2 * len(self.means))]
        pairs = np.array(
            [pair for k in range(len(self.means)) for pair in zip(rows[2 * k], rows[2 * k + 1], strict=False)]
        )
        if len(pairs) == len(self.means):
            return float("nan")
        differences, owners = self.values[pairs[:, 1]] - self.values[pairs[:, 0]], self.individuals[pairs[:, 0]]
        gram, (one, other) = differences @ differences.T, np.nonzero(owners[:, None] == owners)
        shares = 1 / np.bincount(owners)[owners[one]]
        observed = gram[one, other] @ shares
        orders = (rng.permutation(len(pairs)) for _ in range(permutations))
        return permutation_p_value(observed, [gram[order[one], order[other]] @ shares for order in orders])
