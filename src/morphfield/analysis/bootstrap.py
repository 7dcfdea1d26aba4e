"""Tests by the wild cluster bootstrap (Cameron, Gelbach and Miller 2008), corrected by the largest statistic.

The model without the tested columns is fitted. Each individual's residuals are corrected for their leverage, and
their sign is flipped at random, all together. The whole model is then fitted again, and studentised as the data were.
Each individual keeps its own spread and its own rate of change, which a permutation would hand to another.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from morphfield.analysis.linear_model import LinearModel, leverage_corrected, summing
from morphfield.analysis.permutations import p_value_from_count, tie_threshold
from morphfield.geometry.arrays import FloatArray, IntArray, lengths

NUMBERS_AT_ONCE = 300_000
PLACES_AT_ONCE = 128
Enhancement: TypeAlias = Callable[[FloatArray], FloatArray]
"""From signed maps (maps, places) to the heights by which their places are ranked."""


@dataclass(frozen=True)
class Tested:
    """Row 0 of the statistics is for the tested columns together. With several, a row for each contrast follows."""

    effects: FloatArray  # (contrasts, places, k)
    errors: FloatArray  # (contrasts, places): the standard error of each coordinate of an effect
    margins: FloatArray  # (contrasts, places): half the 95% interval of an effect
    f: FloatArray  # (rows, places): the square of t, where there is one
    p: FloatArray
    heights: FloatArray  # (rows, places): what is corrected
    peaks: FloatArray  # (2, draws): the greatest height of row 0, and of the contrasts
    r_squared: FloatArray  # (places,): the share of all the variance that the tested columns add


def random_signs(rng: np.random.Generator, draws: int, people: int) -> IntArray:
    """Returns 1 or -1 at random, (draws, individuals)."""
    return rng.choice(np.array([-1, 1], np.int8), (draws, people))


@dataclass(frozen=True)
class _Studentiser:
    """Studentises a model's estimates along some directions: the tested basis, and then any contrasts."""

    basis: FloatArray
    directions: FloatArray  # (directions, q)
    weights: list[Any]  # for each, a matrix that sums individuals' residuals; or one for all, of their squares
    width: int

    @classmethod
    def of(cls, model: LinearModel, width: int, dtype: type) -> _Studentiser:
        q, contrasts = model.tested.shape[1], model.to_contrasts
        directions = np.vstack([np.eye(q), contrasts / lengths(contrasts)[:, None]])
        if q == 1:
            directions = directions[:1]
        weights = model.sandwich_weights(directions).T
        if model.within:
            matrices = [sparse.csr_array(summing(model.clusters) * row) for row in weights]
        else:
            matrices = [weights**2]
        return cls(
            model.basis.astype(dtype), directions.astype(dtype), [matrix.astype(dtype) for matrix in matrices], width
        )

    def __call__(self, residuals: FloatArray, signs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Returns signed roots of F, and variances, both (rows, draws, places), for signs (draws, reduced rows).

        The signs go onto the basis and not the data, which is far larger, and drop out of an individual's square.
        """
        flipped = self.basis * signs[..., None]
        count, columns = residuals.shape
        q = self.directions.shape[1]
        along = (flipped.mT.reshape(-1, count) @ residuals).reshape(len(signs), -1, columns)
        refitted_residuals: FloatArray = np.empty((count, len(signs), columns), residuals.dtype)
        np.matmul(flipped, along, out=refitted_residuals.swapaxes(0, 1))
        refitted_residuals -= residuals[:, None]
        refitted_residuals = refitted_residuals.reshape(count, -1)
        if isinstance(self.weights[0], np.ndarray):
            variances = self.weights[0] @ np.square(refitted_residuals, out=refitted_residuals)
        else:
            variances = np.array([np.square(summed @ refitted_residuals).sum(axis=0) for summed in self.weights])
        estimates = np.tensordot(self.directions, along[:, :q], (1, 1))
        squares, variances = (self._pooled(part.reshape(estimates.shape)) for part in (estimates**2, variances))
        roots = np.sqrt(squares / (variances + 1e-12))
        if self.width == 1 and q == 1:
            roots *= np.sign(estimates)
        elif self.width == 1:
            # Several columns together have no sign, but their contrasts do.
            roots[1:] *= np.sign(estimates[q:])
        return roots, variances

    def _pooled(self, parts: FloatArray) -> FloatArray:
        """Returns the parts summed over the coordinates of a place, and over the tested basis."""
        parts = parts.reshape(*parts.shape[:2], -1, self.width).sum(axis=3)
        q = self.directions.shape[1]
        return np.concatenate([parts[:q].sum(axis=0, keepdims=True), parts[q:]])


def bootstrap_test(
    model: LinearModel, values: FloatArray, signs: IntArray, enhancement: Enhancement | None = None
) -> Tested:
    """Returns the test at every place, for values (rows, places, k) and signs (draws, individuals).

    The k coordinates of a place are pooled, as Goodall's F does.
    """
    flat = values.reshape(len(values), -1)
    places, width = values.shape[1:]
    residuals = model.null_residuals(flat)
    enhanced = enhancement or np.abs

    def squares(parts: FloatArray) -> FloatArray:
        return (parts**2).sum(axis=0).reshape(places, width).sum(axis=1)

    # Each place is brought to unit size, for single precision. One that only rounding moves is taken not to vary.
    sizes = np.sqrt(squares(residuals))
    scales = np.repeat(np.where(sizes > 1e-10 * np.sqrt(squares(flat)), 1 / (sizes + 1e-300), 0), width)
    roots, variances = (
        result[:, 0]
        for result in _Studentiser.of(model, width, float)(residuals * scales, np.ones((1, len(residuals))))
    )
    scaled = leverage_corrected(residuals * scales, model.null_basis, model.clusters).astype(np.float32)
    thresholds = tie_threshold(np.abs(roots))
    as_large = np.zeros(roots.shape, dtype=int)
    peaks = np.zeros((2, len(signs)))
    # A draw that flips everyone or nobody is the data themselves. Counting it keeps p honest for very few individuals.
    involved = summing(model.clusters) @ lengths(model.tested_basis) > 1e-9
    repeats = np.abs(signs[:, involved].sum(axis=1)) == involved.sum()
    for draws, drawn in _null_statistics(model, scaled, width, signs):
        as_large += ((np.abs(drawn) >= thresholds[:, None]) | repeats[draws, None]).sum(axis=1)
        highest = enhanced(drawn.reshape(-1, places)).max(axis=1).reshape(drawn.shape[:2])
        peaks[:, draws] = highest[0], highest[1:].max(axis=0, initial=0)
    peaks[:, repeats] = np.inf
    along, contrasts = model.tested_basis.T @ residuals, model.to_contrasts
    errors = lengths(contrasts)[:, None] * np.sqrt(variances[-len(contrasts) :] / width) * sizes
    return Tested(
        (contrasts @ along).reshape(len(contrasts), places, width),
        errors,
        stdtrit(model.freedom, 0.975)[:, None] * errors,
        roots**2,
        p_value_from_count(as_large, len(signs)),
        enhanced(roots),
        peaks,
        squares(along)
        / (squares(flat - flat.mean(axis=0)) + 1e-300)
        * (len(flat) / len(residuals))
        * (scales[::width] > 0),
    )


def _null_statistics(
    model: LinearModel, residuals: FloatArray, width: int, signs: IntArray
) -> Iterator[tuple[slice, FloatArray]]:
    """Yields a slice of the draws at a time, with its statistics (rows, draws, places).

    They are worked out in pieces that stay in the cache.
    """
    studentised, places = _Studentiser.of(model, width, np.float32), residuals.shape[1] // width
    cuts = width * np.arange(PLACES_AT_ONCE, places, PLACES_AT_ONCE)
    pieces = [np.ascontiguousarray(piece) for piece in np.split(residuals, cuts, axis=1)]
    step = max(
        1,
        NUMBERS_AT_ONCE
        // (max(len(residuals), len(studentised.directions)) * max(pieces[0].shape[1], model.basis.shape[1])),
    )
    batch = step * max(1, NUMBERS_AT_ONCE // (step * places * len(studentised.directions)))
    for start in range(0, len(signs), batch):
        batch_signs = signs[start : start + batch, model.clusters].astype(np.float32)
        by_step = [
            [studentised(piece, batch_signs[k : k + step])[0] for piece in pieces]
            for k in range(0, len(batch_signs), step)
        ]
        yield (
            slice(start, start + batch),
            np.concatenate([np.concatenate(by_piece, axis=2) for by_piece in by_step], axis=1),
        )


def corrected_p(tests: Sequence[Tested]) -> list[FloatArray]:
    """Returns each test's p (rows, places), corrected over all the places of tests with one level and the same signs.

    Contrasts are corrected over each other too. Tests are compared by their own corrected p, since their statistics may
    be on different scales (Westfall and Young 1993).
    """

    def reaching(peaks: FloatArray, heights: FloatArray) -> IntArray:
        """Returns how many of the peaks are at least as large as each height."""
        return len(peaks) - np.searchsorted(np.sort(peaks), tie_threshold(heights))

    corrected: list[FloatArray] = []
    for test in tests:
        rows = []
        for row, heights in enumerate(test.heights):
            peaks = [other.peaks[1 if row > 0 and len(other.heights) > 1 else 0] for other in tests]
            ranks = []
            for other_peaks, other in zip(peaks, tests, strict=True):
                reached = reaching(other_peaks, other_peaks)
                ranks.append(reached if other is test else reached - 1)
            best = np.min(ranks, axis=0)
            as_good = np.searchsorted(np.sort(best), reaching(test.peaks[1 if row > 0 else 0], heights), side="right")
            rows.append(p_value_from_count(as_good, len(best)))
        corrected.append(np.array(rows))
    return corrected
