"""A linear model at every place, with errors that may differ in spread and be shared by an individual's rows.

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
    """Returns orthonormal columns with the same span. What is tiny beside `scale` is taken for rounding."""
    left, spans, _ = np.linalg.svd(columns / np.maximum(scale, 1e-300), full_matrices=False)
    return left[:, spans > 1e-8]


def summing(groups: IntArray) -> sparse.csr_array:
    """Returns a matrix (groups, rows) that adds up the rows of each group."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def person_means(values: FloatArray, persons: IntArray) -> FloatArray:
    """Returns the mean (individuals, k) of each individual's rows of values (rows, k)."""
    return summing(persons) @ values / np.bincount(persons)[:, None]


def rows_by_person(persons: IntArray) -> Iterator[IntArray]:
    """Yields the rows (individuals, k) of all who have k of them, for each k."""
    order, sizes = np.argsort(persons, kind="stable"), np.bincount(persons)
    for size in np.unique(sizes[sizes > 0]):
        yield order[sizes[persons[order]] == size].reshape(-1, size)


def leverage_corrected(values: FloatArray, basis: FloatArray, persons: IntArray) -> FloatArray:
    """Returns each individual's `values` (rows, k) times (I − H)^−½, for its block H of the basis's hat matrix."""
    corrected = np.empty_like(values)
    for rows in rows_by_person(persons):
        eigenvalues, vectors = np.linalg.eigh(np.eye(rows.shape[1]) - basis[rows] @ basis[rows].mT)
        gains = (eigenvalues > 1e-9) / np.sqrt(np.maximum(eigenvalues, 1e-9))
        corrected[rows] = vectors * gains[:, None] @ (vectors.mT @ values[rows])
    return corrected


@dataclass(frozen=True)
class LinearModel:
    """A design of tested and nuisance columns.

    With `within`, each individual gets a mean of its own. Otherwise each individual's rows are averaged.
    """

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
        """Returns the individual of each reduced row."""
        return self.persons if self.within else np.arange(self.people)

    def reduced(self, values: FloatArray) -> FloatArray:
        """Returns values (rows, k) as they are fitted: centred within each individual, or averaged."""
        means = person_means(values, self.persons)
        return values - means[self.persons] if self.within else means

    @cached_property
    def null_basis(self) -> FloatArray:
        """Returns an orthonormal basis of the reduced model without the tested columns."""
        columns = np.column_stack([np.ones(len(self.nuisance)), self.nuisance])
        return basis_of(self.reduced(columns), np.linalg.norm(columns, axis=0))

    def null_residuals(self, values: FloatArray) -> FloatArray:
        """Returns the reduced values, less their fit by the model without the tested columns."""
        reduced = self.reduced(values)
        return reduced - self.null_basis @ (self.null_basis.T @ reduced)

    @cached_property
    def tested_basis(self) -> FloatArray:
        """Returns an orthonormal basis of what the tested columns add."""
        return basis_of(self.null_residuals(self.tested), np.linalg.norm(self.tested, axis=0))

    @cached_property
    def basis(self) -> FloatArray:
        return np.hstack([self.tested_basis, self.null_basis])

    @property
    def is_estimable(self) -> bool:
        return self.tested_basis.shape[1] == self.tested.shape[1]

    @property
    def residual_freedom(self) -> int:
        individual_means = self.people if self.within else 0
        return len(self.basis) - self.basis.shape[1] - individual_means

    @cached_property
    def to_contrasts(self) -> FloatArray:
        """Returns the matrix (contrasts, q) that takes coordinates along the tested basis to the contrasts."""
        return self.contrasts @ np.linalg.inv(self.tested_basis.T @ self.null_residuals(self.tested))

    def sandwich_weights(self, directions: FloatArray) -> FloatArray:
        """Returns weights (rows, directions) for the residuals.

        An estimate's variance is the sum over individuals of their squared sums of weighted residuals.
        """
        return leverage_corrected(self.tested_basis @ directions.T, self.basis, self.clusters)

    @cached_property
    def freedom(self) -> FloatArray:
        """Returns the degrees of freedom (contrasts,): about how many individuals each variance rests on, less one."""
        adding, freedoms = summing(self.clusters), []
        for weights in self.sandwich_weights(self.to_contrasts).T:
            diagonal, shared = adding @ weights**2, adding @ (self.basis * weights[:, None])
            squares = diagonal @ diagonal - 2 * diagonal @ dots(shared, shared) + ((shared.T @ shared) ** 2).sum()
            freedoms.append((diagonal.sum() - (shared**2).sum()) ** 2 / max(squares, 1e-300))
        return np.maximum(freedoms, 1)


def coefficients(
    columns: FloatArray, values: FloatArray, persons: IntArray, within: bool
) -> tuple[FloatArray, FloatArray]:
    """Returns the intercept and the slopes of values (rows, k), as `LinearModel` estimates them.

    With `within`, what that cannot estimate is taken from the individuals' means.
    """
    means, scales = person_means(columns, persons), np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    slopes, free = np.zeros((columns.shape[1], values.shape[1])), np.eye(columns.shape[1]) / scales[:, None]
    if within:
        apart = (columns - means[persons]) / scales
        _, spans, axes = np.linalg.svd(
            np.pad(apart, [(0, max(apart.shape[1] - len(apart), 0)), (0, 0)]), full_matrices=False
        )
        estimable, free = free @ axes[spans > 1e-8].T, free @ axes[spans <= 1e-8].T
        slopes = estimable @ np.linalg.lstsq((columns - means[persons]) @ estimable, values)[0]
    remainder = person_means(values, persons) - means @ slopes
    solved = np.linalg.lstsq(np.column_stack([np.ones(len(means)), means @ free]), remainder, rcond=1e-9)[0]
    return solved[0], slopes + free @ solved[1:]


def person_slopes(times: FloatArray, values: FloatArray, persons: IntArray) -> FloatArray:
    """Returns each individual's least-squares slopes (individuals, k) of values (rows, k) on times (rows,).

    They are NaN for an individual whose rows all have one time.
    """
    centred_times = times - person_means(times[:, None], persons)[persons, 0]
    first_times = times[np.unique(persons, return_index=True)[1]]
    has_several_times = np.bincount(persons, times != first_times[persons]) > 0
    squares = np.where(has_several_times, np.bincount(persons, centred_times**2), np.nan)
    return summing(persons) @ (centred_times[:, None] * values) / squares[:, None]


def left_out_residuals(values: FloatArray, basis: FloatArray, persons: IntArray) -> FloatArray:
    """Returns the residuals of values (rows, k), each from a fit to the other individuals."""
    return leverage_corrected(leverage_corrected(values - basis @ (basis.T @ values), basis, persons), basis, persons)


def distances_from_fit(columns: FloatArray, values: FloatArray, persons: IntArray) -> FloatArray:
    """Returns how far each row of `values` lies from what the columns predict, allowing for its pull on the fit.

    Distances from one fitted mean are correlated, and would seem to scatter less than they do. So their own residuals
    are those of a jackknife, much as in O'Brien's test of variances. Their fitted values stay as they are.
    """
    columns = np.column_stack([np.ones(len(columns)), columns])
    basis = basis_of(columns, np.linalg.norm(columns, axis=0))
    distances = lengths(leverage_corrected(values - basis @ (basis.T @ values), basis, persons))
    scatter = left_out_residuals(distances[:, None], basis, persons)[:, 0]
    return scatter + basis @ (basis.T @ (distances - scatter))
