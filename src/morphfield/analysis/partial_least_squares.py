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
    singular_values: FloatArray  # (axes,), of the covariances between the blocks
    scores: FloatArray  # (2, rows, axes)
    loadings: FloatArray  # (variables of the second block, axes)
    p: float  # of the first axis

    @property
    def correlations(self) -> FloatArray:
        return dots(*unit(self.scores.mT))

    @classmethod
    def of(
        cls, first: FloatArray, second: FloatArray, nuisance: FloatArray, rng: np.random.Generator, permutations: int
    ) -> Covariation:
        """Blocks are (rows, variables). What the `nuisance` columns explain is taken from both."""
        columns = np.column_stack([np.ones(len(first)), nuisance])
        basis, components = basis_of(columns, np.linalg.norm(columns, axis=0)), []
        for block in (first, second):
            left, spans, axes = np.linalg.svd(block - basis @ (basis.T @ block), full_matrices=False)
            if not (kept := spans > 1e-9 * np.linalg.norm(block)).any():
                raise InputError("nothing is left to vary in one of the blocks; check `against`, and adjust for less")
            components.append((left * spans)[:, kept])
        ours, theirs = components
        left, values, right = np.linalg.svd(ours.T @ theirs, full_matrices=False)
        loadings = axes[kept].T @ right.T
        signs = np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(len(values))])
        p = _p(ours[:, :MOST_COMPONENTS], theirs[:, :MOST_COMPONENTS], basis, rng, permutations)
        return cls(
            values / (len(first) - basis.shape[1]),
            np.array([ours @ left, theirs @ right.T]) * signs,
            loadings * signs,
            p,
        )


def _p(ours: FloatArray, theirs: FloatArray, basis: FloatArray, rng: np.random.Generator, permutations: int) -> float:
    """By permuting the rows of one block.

    The singular value is studentised, or a covariance would be found wherever one block's spread grows with the other.
    """
    count, squares = len(ours), dots(ours, ours)

    def strength(rows: FloatArray) -> FloatArray:
        rows = rows - basis @ (basis.T @ rows)
        products = ours.T @ rows
        return np.linalg.eigvalsh(products.mT @ products)[..., -1] / (dots(rows, rows) @ squares + 1e-300)

    null_strengths = np.empty(permutations)
    for start in range(0, permutations, DRAWS_AT_ONCE):
        orders = rng.permuted(np.tile(np.arange(count), (min(DRAWS_AT_ONCE, permutations - start), 1)), axis=1)
        null_strengths[start : start + len(orders)] = strength(theirs[orders])
    return permutation_p_value(float(strength(theirs)), null_strengths)
