"""Two-block partial least squares (Rohlf and Corti 2000): the directions in which two sets of variables covary most."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.analysis.linear_model import basis_of
from morphfield.analysis.permutations import permutation_p_value
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, dots, unit

# The test sees this many principal components of each block, which hold nearly all of any covariance.
MOST_COMPONENTS = 30
DRAWS_AT_ONCE = 100


@dataclass(frozen=True)
class Covariation:
    """The pairs of axes along which two blocks covary, with the strongest first."""

    singular_values: FloatArray  # (axes,), of the covariances between the blocks
    scores: FloatArray  # (2, rows, axes)
    loadings: FloatArray  # (variables of the second block, axes)
    p: float  # of the first axis

    @property
    def correlations(self) -> FloatArray:
        """Returns the correlation (axes,) between the two blocks' scores."""
        return dots(*unit(self.scores.mT))

    @classmethod
    def of(
        cls, first: FloatArray, second: FloatArray, nuisance: FloatArray, rng: np.random.Generator, permutations: int
    ) -> Covariation:
        """Returns the covariation of two blocks (rows, variables), each less what the `nuisance` columns explain."""
        columns = np.column_stack([np.ones(len(first)), nuisance])
        basis = basis_of(columns, np.linalg.norm(columns, axis=0))
        components = []
        for block in (first, second):
            left, spans, axes = np.linalg.svd(block - basis @ (basis.T @ block), full_matrices=False)
            kept = spans > 1e-9 * np.linalg.norm(block)
            if not kept.any():
                raise InputError("nothing is left to vary in one of the blocks; check `against`, and adjust for less")
            components.append((left * spans)[:, kept])
        first_components, second_components = components
        left, values, right = np.linalg.svd(first_components.T @ second_components, full_matrices=False)
        loadings = axes[kept].T @ right.T
        signs = np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(len(values))])
        p = _first_axis_p(
            first_components[:, :MOST_COMPONENTS], second_components[:, :MOST_COMPONENTS], basis, rng, permutations
        )
        return cls(
            values / (len(first) - basis.shape[1]),
            np.array([first_components @ left, second_components @ right.T]) * signs,
            loadings * signs,
            p,
        )


def steps_along_axes(scores: FloatArray, values: FloatArray) -> FloatArray:
    """Returns the change (2, axes, k) in values (rows, k) per standard deviation of centred scores (2, rows, axes)."""
    return unit(scores.mT) @ values / np.sqrt(len(values) - 1)


def _first_axis_p(
    first: FloatArray, second: FloatArray, basis: FloatArray, rng: np.random.Generator, permutations: int
) -> float:
    """Returns the p of the first axis, by permuting the rows of the second block.

    The singular value is studentised, or a covariance would be found wherever one block's spread grows with the other.
    """
    count, squares = len(first), dots(first, first)

    def strength(rows: FloatArray) -> FloatArray:
        rows = rows - basis @ (basis.T @ rows)
        products = first.T @ rows
        return np.linalg.eigvalsh(products.mT @ products)[..., -1] / (dots(rows, rows) @ squares + 1e-300)

    null_strengths = np.empty(permutations)
    for start in range(0, permutations, DRAWS_AT_ONCE):
        orders = rng.permuted(np.tile(np.arange(count), (min(DRAWS_AT_ONCE, permutations - start), 1)), axis=1)
        null_strengths[start : start + len(orders)] = strength(second[orders])
    return permutation_p_value(float(strength(second)), null_strengths)
