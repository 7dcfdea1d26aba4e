"""Tests by the wild cluster bootstrap (Cameron, Gelbach and Miller 2008), corrected by the largest statistic.

The model without the tested columns is fitted. Each person's residuals are corrected for their leverage, and their
sign is flipped at random, all together. The whole model is then fitted again, and studentised as the data were. Each
person keeps their own spread and their own rate of change, which a permutation would hand to another.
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
    return rng.choice(np.array([-1, 1], np.int8), (draws, people))


@dataclass(frozen=True)
class _Studentiser:
    """Its directions are the tested basis, and then any contrasts."""

    basis: FloatArray
    directions: FloatArray  # (directions, q)
    weights: list[Any]  # for each, a matrix that sums people's residuals; or one for all, of their squares
    width: int

    @classmethod
    def of(cls, model: LinearModel, width: int, kind: type) -> _Studentiser:
        q, contrasts = model.tested.shape[1], model.to_contrasts
        directions = np.vstack([np.eye(q), contrasts / lengths(contrasts)[:, None]])[: 1 if q == 1 else None]
        weights = model.sandwich_weights(directions).T
        each = [sparse.csr_array(summing(model.clusters) * own) for own in weights] if model.within else [weights**2]
        return cls(model.basis.astype(kind), directions.astype(kind), [own.astype(kind) for own in each], width)

    def __call__(self, residuals: FloatArray, signs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Signed roots of F, and variances, both (rows, draws, places), for signs (draws, reduced rows).

        The signs go onto the basis and not the data, which is far larger, and drop out of a person's square.
        """
        flipped, (count, columns), q = self.basis * signs[..., None], residuals.shape, self.directions.shape[1]
        along = (flipped.mT.reshape(-1, count) @ residuals).reshape(len(signs), -1, columns)
        left: FloatArray = np.empty((count, len(signs), columns), residuals.dtype)
        np.matmul(flipped, along, out=left.swapaxes(0, 1))
        left -= residuals[:, None]
        left = left.reshape(count, -1)
        if isinstance(self.weights[0], np.ndarray):
            variances = self.weights[0] @ np.square(left, out=left)
        else:
            variances = np.array([np.square(each @ left).sum(axis=0) for each in self.weights])
        estimates = np.tensordot(self.directions, along[:, :q], (1, 1))
        squares, variances = (self._pooled(each.reshape(estimates.shape)) for each in (estimates**2, variances))
        roots = np.sqrt(squares / (variances + 1e-12))
        if self.width == 1:
            roots[q > 1 :] *= np.sign(estimates[q * (q > 1) :])
        return roots, variances

    def _pooled(self, parts: FloatArray) -> FloatArray:
        """Over the coordinates of a place, and over the tested basis."""
        parts, q = parts.reshape(*parts.shape[:2], -1, self.width).sum(axis=3), self.directions.shape[1]
        return np.concatenate([parts[:q].sum(axis=0, keepdims=True), parts[q:]])


def bootstrap_test(
    model: LinearModel, values: FloatArray, signs: IntArray, enhancement: Enhancement | None = None
) -> Tested:
    """For values (rows, places, k), and signs (draws, people).
    The k coordinates of a place are pooled, as Goodall's F does.
    """
    flat, (places, width) = values.reshape(len(values), -1), values.shape[1:]
    residuals, enhanced = model.null_residuals(flat), enhancement or np.abs

    def squares(parts: FloatArray) -> FloatArray:
        return (parts**2).sum(axis=0).reshape(places, width).sum(axis=1)

    # Each place is brought to unit size, for single precision. One that only rounding moves is taken not to vary.
    sizes = np.sqrt(squares(residuals))
    scales = np.repeat(np.where(sizes > 1e-10 * np.sqrt(squares(flat)), 1 / (sizes + 1e-300), 0), width)
    roots, variances = (
        each[:, 0] for each in _Studentiser.of(model, width, float)(residuals * scales, np.ones((1, len(residuals))))
    )
    scaled = leverage_corrected(residuals * scales, model.null_basis, model.clusters).astype(np.float32)
    thresholds = tie_threshold(np.abs(roots))
    as_large = np.zeros(roots.shape, dtype=int)
    peaks = np.zeros((2, len(signs)))
    # A draw that flips everyone or nobody is the data themselves. Counting it keeps p honest for very few people.
    involved = summing(model.clusters) @ lengths(model.tested_basis) > 1e-9
    repeats = np.abs(signs[:, involved].sum(axis=1)) == involved.sum()
    for draws, drawn in _drawn(model, scaled, width, signs):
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


def _drawn(
    model: LinearModel, residuals: FloatArray, width: int, signs: IntArray
) -> Iterator[tuple[slice, FloatArray]]:
    """Statistics (rows, draws, places) for some draws at a time, worked out in pieces that stay in the cache."""
    studentised, places = _Studentiser.of(model, width, np.float32), residuals.shape[1] // width
    cuts = width * np.arange(PLACES_AT_ONCE, places, PLACES_AT_ONCE)
    pieces = [np.ascontiguousarray(each) for each in np.split(residuals, cuts, axis=1)]
    step = max(
        1,
        NUMBERS_AT_ONCE
        // (max(len(residuals), len(studentised.directions)) * max(pieces[0].shape[1], model.basis.shape[1])),
    )
    batch = step * max(1, NUMBERS_AT_ONCE // (step * places * len(studentised.directions)))
    for start in range(0, len(signs), batch):
        own = signs[start : start + batch, model.clusters].astype(np.float32)
        found = [[studentised(piece, own[k : k + step])[0] for piece in pieces] for k in range(0, len(own), step)]
        yield slice(start, start + batch), np.concatenate([np.concatenate(each, axis=2) for each in found], axis=1)


def corrected_p(tests: Sequence[Tested]) -> list[FloatArray]:
    """For tests of one level that had the same signs: each one's p (rows, places), corrected over all their places.

    Contrasts are corrected over each other too. Tests are compared by their own corrected p, since their statistics may
    be on different scales (Westfall and Young 1993).
    """

    def reaching(peaks: FloatArray, heights: FloatArray) -> IntArray:
        return len(peaks) - np.searchsorted(np.sort(peaks), tie_threshold(heights))

    found: list[FloatArray] = []
    for test in tests:
        rows = []
        for row, heights in enumerate(test.heights):
            peaks = [each.peaks[int(row > 0 and len(each.heights) > 1)] for each in tests]
            best = np.min(
                [reaching(own, own) - (each is not test) for own, each in zip(peaks, tests, strict=True)], axis=0
            )
            as_good = np.searchsorted(np.sort(best), reaching(test.peaks[int(row > 0)], heights), side="right")
            rows.append(p_value_from_count(as_good, len(best)))
        found.append(np.array(rows))
    return found
