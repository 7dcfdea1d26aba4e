"""A linear model at every place, with errors that may differ in spread and be shared by a person's rows.

Variances are the CR2 sandwich of Bell and McCaffrey (2002), and intervals use their degrees of freedom.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from morphfield.geometry.arrays import FloatArray, IntArray, dots, lengths


def basis_of(columns: FloatArray, scale: float | FloatArray = 1.0) -> FloatArray:
    """Orthonormal columns with the same span. What is tiny beside `scale` is rounding."""
    left, spans, _ = np.linalg.svd(columns / np.maximum(scale, 1e-300), full_matrices=False)
    return left[:, spans > 1e-8]


def summing(groups: IntArray) -> sparse.csr_array:
    """(groups, rows): adds up the rows of each group."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def person_means(values: FloatArray, persons: IntArray) -> FloatArray:
    return summing(persons) @ values / np.bincount(persons)[:, None]


def rows_by_person(persons: IntArray) -> Iterator[IntArray]:
    """The rows (people, k) of all who have k of them, for each k."""
    order, sizes = np.argsort(persons, kind="stable"), np.bincount(persons)
    for size in np.unique(sizes[sizes > 0]):
        yield order[sizes[persons[order]] == size].reshape(-1, size)


def leverage_corrected(values: FloatArray, basis: FloatArray, persons: IntArray) -> FloatArray:
    """Each person's rows of `values` (rows, k) times (I − H)^−½, for that person's block of the basis's hat matrix."""
    corrected = np.empty_like(values)
    for rows in rows_by_person(persons):
        left, vectors = np.linalg.eigh(np.eye(rows.shape[1]) - basis[rows] @ basis[rows].mT)
        gains = (left > 1e-9) / np.sqrt(np.maximum(left, 1e-9))
        corrected[rows] = vectors * gains[:, None] @ (vectors.mT @ values[rows])
    return corrected


@dataclass(frozen=True)
class LinearModel:
    """With `within`, each person gets a mean of their own. Otherwise each person's rows are averaged."""

    tested: FloatArray  # (rows, q)
    nuisance: FloatArray  # (rows, k), with no constant column
    contrasts: FloatArray  # (contrasts, q)
    persons: IntArray  # (rows,), numbered from zero
    within: bool = False

    @property
    def people(self) -> int:
        return int(self.persons.max()) + 1

    @property
    def clusters(self) -> IntArray:
        """The person of each reduced row."""
        return self.persons if self.within else np.arange(self.people)

    def reduced(self, values: FloatArray) -> FloatArray:
        """Rows (rows, k) as they are fitted."""
        means = person_means(values, self.persons)
        return values - means[self.persons] if self.within else means

    @cached_property
    def null_basis(self) -> FloatArray:
        columns = np.column_stack([np.ones(len(self.nuisance)), self.nuisance])
        return basis_of(self.reduced(columns), np.linalg.norm(columns, axis=0))

    def null_residuals(self, values: FloatArray) -> FloatArray:
        reduced = self.reduced(values)
        return reduced - self.null_basis @ (self.null_basis.T @ reduced)

    @cached_property
    def tested_basis(self) -> FloatArray:
        return basis_of(self.null_residuals(self.tested), np.linalg.norm(self.tested, axis=0))

    @cached_property
    def basis(self) -> FloatArray:
        return np.hstack([self.tested_basis, self.null_basis])

    @property
    def is_estimable(self) -> bool:
        return self.tested_basis.shape[1] == self.tested.shape[1]

    @property
    def residual_freedom(self) -> int:
        return len(self.basis) - self.basis.shape[1] - self.people * self.within

    @cached_property
    def to_contrasts(self) -> FloatArray:
        """(contrasts, q): from coordinates along the tested basis."""
        return self.contrasts @ np.linalg.inv(self.tested_basis.T @ self.null_residuals(self.tested))

    def sandwich_weights(self, directions: FloatArray) -> FloatArray:
        """(rows, k). An estimate's variance is the sum over people of their squared sums of weighted residuals."""
        return leverage_corrected(self.tested_basis @ directions.T, self.basis, self.clusters)

    @cached_property
    def freedom(self) -> FloatArray:
        """(contrasts,): about how many people each one's variance rests on, less one."""
        adding, found = summing(self.clusters), []
        for weights in self.sandwich_weights(self.to_contrasts).T:
            own, shared = adding @ weights**2, adding @ (self.basis * weights[:, None])
            squares = own @ own - 2 * own @ dots(shared, shared) + ((shared.T @ shared) ** 2).sum()
            found.append((own.sum() - (shared**2).sum()) ** 2 / max(squares, 1e-300))
        return np.maximum(found, 1)


def coefficients(
    columns: FloatArray, values: FloatArray, persons: IntArray, within: bool
) -> tuple[FloatArray, FloatArray]:
    """The intercept and the slopes of values (rows, k), as `LinearModel` estimates them.

    With `within`, what that cannot estimate is taken from the people's means.
    """
    means, scales = person_means(columns, persons), np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    slopes, free = np.zeros((columns.shape[1], values.shape[1])), np.eye(columns.shape[1]) / scales[:, None]
    if within:
        apart = (columns - means[persons]) / scales
        _, spans, axes = np.linalg.svd(
            np.pad(apart, [(0, max(apart.shape[1] - len(apart), 0)), (0, 0)]), full_matrices=False
        )
        seen, free = free @ axes[spans > 1e-8].T, free @ axes[spans <= 1e-8].T
        slopes = seen @ np.linalg.lstsq((columns - means[persons]) @ seen, values)[0]
    left = person_means(values, persons) - means @ slopes
    solved = np.linalg.lstsq(np.column_stack([np.ones(len(means)), means @ free]), left, rcond=1e-9)[0]
    return solved[0], slopes + free @ solved[1:]


def left_out_residuals(values: FloatArray, basis: FloatArray, persons: IntArray) -> FloatArray:
    """Of values (rows, k), each from a fit to the other people."""
    return leverage_corrected(leverage_corrected(values - basis @ (basis.T @ values), basis, persons), basis, persons)


def distances_from_fit(columns: FloatArray, values: FloatArray, persons: IntArray) -> FloatArray:
    """How far each row of `values` lies from what the columns predict, allowing for its pull on the fit.

    Distances from one fitted mean are correlated, and would seem to scatter less than they do.
    So their own residuals are
    those of a jackknife, much as in O'Brien's test of variances. Their fitted values stay as they are.
    """
    basis = basis_of(columns := np.column_stack([np.ones(len(columns)), columns]), np.linalg.norm(columns, axis=0))
    distances = lengths(leverage_corrected(values - basis @ (basis.T @ values), basis, persons))
    scatter = left_out_residuals(distances[:, None], basis, persons)[:, 0]
    return scatter + basis @ (basis.T @ (distances - scatter))
