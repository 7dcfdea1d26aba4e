"""A linear model at every place, tested by the permutations of Freedman and Lane.

What the nuisance columns leave of the responses is permuted, and the whole model is fitted again. The largest statistic
over the places of a level corrects for their number.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from morphfield.geometry.arrays import FloatArray, IntArray

NUMBERS_AT_ONCE = 2_000_000


def _basis(columns: FloatArray, scale: float | FloatArray) -> FloatArray:
    """Orthonormal columns with the same span. What is tiny beside `scale` is rounding."""
    left, spans, _ = np.linalg.svd(columns / np.maximum(scale, 1e-300), full_matrices=False)
    return left[:, spans > 1e-8]


def _averaging(groups: IntArray) -> sparse.csr_array:
    return sparse.csr_array((1 / np.bincount(groups)[groups], (groups, np.arange(len(groups)))))


@dataclass(frozen=True)
class Design:
    """Rows in one block are not independent.

    If the tested columns vary inside blocks, each block gets a mean of its own and rows are permuted inside it. If they
    do not, each block is one unit, stands in by its mean, and is permuted whole.
    """

    tested: FloatArray  # (rows, q)
    nuisance: FloatArray  # (rows, k), with no constant column
    contrasts: FloatArray  # (contrasts, q)
    blocks: IntArray  # (rows,), numbered from zero; all different if the rows are independent

    @cached_property
    def _varying(self) -> IntArray:
        """The blocks in which the tested columns vary."""
        apart = self.tested - (_averaging(self.blocks) @ self.tested)[self.blocks]
        return np.unique(self.blocks[(np.abs(apart) > 1e-9 * np.abs(self.tested).max(axis=0)).any(axis=1)])

    @property
    def inside_blocks(self) -> bool:
        return bool(len(self._varying))

    @property
    def units(self) -> int:
        """How many independent ones the test rests on."""
        return len(self._varying) or int(self.blocks.max()) + 1

    def reduced(self, values: FloatArray) -> FloatArray:
        """Rows (rows, k) as they are permuted, with the constants taken out."""
        means = _averaging(self.blocks) @ values
        return values - means[self.blocks] if self.inside_blocks else means - means.mean(axis=0)

    @cached_property
    def _nuisance_basis(self) -> FloatArray:
        return _basis(self.reduced(self.nuisance), np.linalg.norm(self.nuisance, axis=0))

    def residuals(self, values: FloatArray) -> FloatArray:
        reduced = self.reduced(values)
        return reduced - self._nuisance_basis @ (self._nuisance_basis.T @ reduced)

    @cached_property
    def _tested_basis(self) -> FloatArray:
        return _basis(self.residuals(self.tested), np.linalg.norm(self.tested, axis=0))

    @property
    def is_estimable(self) -> bool:
        return self._tested_basis.shape[1] == self.tested.shape[1]

    @property
    def freedom(self) -> int:
        constants = int(self.blocks.max()) + 1 if self.inside_blocks else 1
        return len(self._tested_basis) - constants - self._nuisance_basis.shape[1] - self._tested_basis.shape[1]

    @cached_property
    def _to_coefficients(self) -> FloatArray:
        """From coordinates along the tested basis."""
        return np.linalg.inv(self._tested_basis.T @ self.residuals(self.tested))

    def coefficients(self, values: FloatArray) -> FloatArray:
        """(q, k), for values (rows, k)."""
        return self._to_coefficients @ (self._tested_basis.T @ self.residuals(values))

    def orders(self, rng: np.random.Generator, count: int) -> IntArray:
        """(count, reduced rows): random permutations that the null hypothesis allows."""
        keys = rng.random((count, len(self._tested_basis)))
        if not self.inside_blocks:
            return keys.argsort(axis=1)
        return (keys + self.blocks).argsort(axis=1)[:, np.argsort(np.argsort(self.blocks, kind="stable"))]

    def test(self, values: FloatArray, orders: IntArray) -> Tested:
        """For values (rows, places, k). The k coordinates of a place are pooled, as in Goodall's F."""
        flat, (places, width), q = values.reshape(len(values), -1), values.shape[1:], self.tested.shape[1]
        residuals = self.residuals(flat)
        basis = np.hstack([self._tested_basis, self._nuisance_basis])
        contrasts = self.contrasts @ self._to_coefficients
        spans = np.linalg.norm(contrasts, axis=1, keepdims=True)

        def squares(parts: FloatArray) -> FloatArray:
            return (parts**2).reshape(*parts.shape[:-1], places, width).sum(axis=-1)

        totals, rounding = squares(residuals).sum(axis=0), 1e-20 * squares(flat).sum(axis=0) + 1e-300

        def statistics(some: IntArray) -> tuple[FloatArray, FloatArray]:
            """(orders, 1 + contrasts, places): F for all and for each contrast. And the error variance."""
            along = (basis[some].mT.reshape(-1, len(basis)) @ residuals).reshape(len(some), basis.shape[1], -1)
            sums = squares(along)
            variances = np.maximum(totals - sums.sum(axis=1), 1e-14 * totals + rounding)[:, None] / self.freedom
            whole = sums[:, :q].mean(axis=1, keepdims=True)
            each = [squares(contrasts / spans @ along[:, :q])] if q > 1 else []
            return np.concatenate([whole, *each], axis=1) * (totals > rounding) / variances, variances

        (observed,), ((variances,),) = statistics(np.arange(len(basis))[None])
        bar, beaten = observed * (1 - 1e-9), np.ones(observed.shape)
        largest, step = [], max(1, NUMBERS_AT_ONCE // (max(basis.shape[1], len(observed)) * max(flat.shape)))
        for start in range(0, len(orders), step):
            found = statistics(orders[start : start + step])[0]
            beaten += (found >= bar).sum(axis=0)
            largest.append(found.max(axis=2))
        peaks = np.concatenate(largest)
        families = [np.sort(peaks[:, 0]), *[np.sort(peaks[:, 1:].max(axis=1, initial=0))] * (len(bar) - 1)]
        corrected = [1 + len(orders) - np.searchsorted(family, own) for family, own in zip(families, bar, strict=True)]

        along = self._tested_basis.T @ residuals
        return Tested(
            (contrasts @ along).reshape(len(contrasts), places, width),
            stdtrit(self.freedom, 0.975) * spans * np.sqrt(variances / width),
            observed,
            beaten / (len(orders) + 1),
            np.array(corrected) / (len(orders) + 1),
            squares(along).sum(axis=0)
            / np.maximum(squares(flat - flat.mean(axis=0)).sum(axis=0), rounding)
            * (len(flat) / len(basis)),
        )


@dataclass(frozen=True)
class Tested:
    """Row 0 of the statistics is for the tested columns together. With several, a row for each contrast follows.

    The contrasts are corrected over each other as well as over the places.
    """

    effects: FloatArray  # (contrasts, places, k)
    margins: FloatArray  # (contrasts, places): half the 95% interval of an effect
    f: FloatArray  # (rows, places)
    p: FloatArray
    p_corrected: FloatArray
    r_squared: FloatArray  # (places,): the share of all the variance that the tested columns add
