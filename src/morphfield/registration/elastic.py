"""Elastic matching of outlines, by dynamic programming on square-root velocities.

A curve of unit length is held as its square-root velocity, one complex number for each of m equal steps of its
parameter. The squared distance between two of them charges for both bending and stretching. A warp gives, for each of
the template's m + 1 knots, the matching fraction of the subject's length; it rises by exactly one along the curve.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from morphfield.geometry.arrays import ComplexArray, FloatArray, IntArray
from morphfield.geometry.outline import Outline

# How many steps of the template and of the subject one move may take. No part stretches more than threefold.
_MOVES = np.array([(1, 1), (1, 2), (2, 1), (2, 3), (3, 2), (1, 3), (3, 1)])
_LONGEST = int(_MOVES.max())

Mismatch: TypeAlias = Callable[[IntArray, FloatArray], FloatArray]
"""A further cost (knots, places) for each step, of matching these knots of the template to these fractions."""


def velocities(outline: Outline, warps: FloatArray) -> ComplexArray:
    """Returns square-root velocities (..., m), of mean square one, between the fractions `warps` (..., m + 1)."""
    steps = np.diff(outline.at(warps) @ np.array([1, 1j]), axis=-1)
    return _normalised(steps / np.sqrt(np.maximum(np.abs(steps), 1e-300)))


def _normalised(velocity: ComplexArray) -> ComplexArray:
    """Returns the velocities scaled to a mean square of one."""
    return velocity / np.sqrt((np.abs(velocity) ** 2).mean(axis=-1, keepdims=True))


def even_warps(starts: FloatArray, steps: int) -> FloatArray:
    """Returns the warps (..., steps + 1) that run at constant speed from each of `starts`."""
    return starts[..., None] + np.linspace(0, 1, steps + 1)


def warp_at(warp: FloatArray, fractions: FloatArray) -> FloatArray:
    """Returns a warp's values at any fractions of the template, beyond one lap too."""
    laps, within = np.divmod(fractions, 1)
    return laps + np.interp(within, np.linspace(0, 1, len(warp)), warp)


@dataclass(frozen=True)
class Warps:
    """This holds several matches of one subject to a template."""

    warps: FloatArray  # (matches, m + 1)
    turns: ComplexArray  # (matches,), of modulus one: times the subject gives the template's orientation
    costs: FloatArray  # (matches,)

    @classmethod
    def of(cls, template: ComplexArray, outline: Outline, warps: FloatArray) -> Warps:
        """Returns the matches that these warps give, each with its best turn and its cost."""
        overlap = (template * velocities(outline, warps).conj()).mean(axis=-1)
        return cls(warps, np.exp(1j * np.angle(overlap)), 2 - 2 * np.abs(overlap))

    def __getitem__(self, which: IntArray) -> Warps:
        return Warps(self.warps[which], self.turns[which], self.costs[which])

    def refined(self, template: ComplexArray, outline: Outline, seam: int, mismatch: Mismatch | None = None) -> Warps:
        """Returns the best warps for the present turns that agree with the present warps at knot `seam`.

        Dynamic programming needs one point fixed, so on closed outlines callers move the seam from pass to pass.
        """
        steps = len(template)
        if not outline.closed:
            seam = 0
        starts = self.warps[:, seam]
        places = even_warps(starts, steps)
        subjects = velocities(outline, places) * self.turns[:, None]
        knots = np.arange(seam, seam + steps + 1) % (steps if outline.closed else steps + 1)
        costs = None if mismatch is None else np.stack([mismatch(knots, fractions) for fractions in places], axis=-1)
        from_seam = starts[:, None] + best_warps(np.roll(template, -seam), subjects, costs)
        warps = np.concatenate([from_seam[:, steps - seam : -1] - 1, from_seam[:, : steps - seam + 1]], axis=1)
        return Warps.of(template, outline, warps)


def best_warps(template: ComplexArray, subjects: ComplexArray, costs: FloatArray | None = None) -> FloatArray:
    """Returns the warps (n, m + 1), from 0 to 1, that bring each of `subjects` (n, m) closest to `template` (m,).

    `costs` (m + 1, m + 1, n) is charged where a move ends, for each step of the template that it covers.
    """
    count, steps = subjects.shape
    width = steps + 1 + _LONGEST
    # The gain of a move is the product of what it covers on the two curves.
    on_template = _span_sums(template[None], _MOVES[:, 0])[..., 0].T  # (knots, moves)
    on_subjects = _span_sums(subjects, _MOVES[:, 1])  # (moves, knots, subjects)
    # (moves, knots, 2) times (moves, 2, cells), which BLAS does several times as quickly as broadcasting.
    gains = np.empty((steps + 1, len(_MOVES), steps + 1, count), np.float32)
    np.matmul(
        np.stack([on_template.real.T, on_template.imag.T], axis=2, dtype=np.float32),
        np.stack([on_subjects.real, on_subjects.imag], axis=1, dtype=np.float32).reshape(len(_MOVES), 2, -1),
        out=gains.reshape(steps + 1, len(_MOVES), -1).swapaxes(0, 1),
    )
    if costs is not None:
        gains -= _MOVES[:, 0, None, None].astype(np.float32) * costs[:, None].astype(np.float32)

    # Rows of `best` are grid cells, padded so that no move starts outside it.
    best = np.full((width * width, count), -np.inf, dtype=np.float32)
    origin = _LONGEST * width + _LONGEST
    best[origin] = 0
    sources = origin + np.arange(steps + 1) - (_MOVES @ [width, 1])[:, None]
    for knot in range(1, steps + 1):
        gains[knot] += best[knot * width :].take(sources, axis=0)
        row = origin + knot * width
        np.maximum.reduce(gains[knot], axis=0, out=best[row : row + steps + 1])

    moves = _MOVES.tolist()
    even = np.arange(steps + 1.0)
    warps = np.empty((count, steps + 1))
    for subject_gains, warp in zip(gains.transpose(3, 0, 2, 1), warps, strict=True):
        knot = place = steps
        knots, places = [knot], [place]
        while knot:
            back, down = moves[subject_gains[knot, place].argmax()]
            knot -= back
            place -= down
            knots.append(knot)
            places.append(place)
        warp[:] = np.interp(even, knots[::-1], places[::-1])
    return warps / steps


def _span_sums(curves: ComplexArray, spans: IntArray) -> ComplexArray:
    """Returns the sum of the velocities over each span that ends at each knot, over √span: (spans, knots, curves)."""
    totals = np.concatenate([np.zeros((1, len(curves))), np.cumsum(curves.T, axis=0)])
    starts = np.maximum(np.arange(len(totals)) - spans[:, None], 0)
    return (totals - totals.take(starts, axis=0)) * (spans**-0.5)[:, None, None]


def centred_warps(warps: FloatArray) -> FloatArray:
    """Returns the same correspondence (subjects, m + 1), with the knots respaced so that the mean warp is even."""
    even = np.linspace(0, 1, warps.shape[1])
    knots = np.interp(even, (warps - warps[:, :1]).mean(axis=0), even)
    return np.array([np.interp(knots, even, warp) for warp in warps])


def mean_velocity(template: ComplexArray, outlines: list[Outline], warps: FloatArray) -> ComplexArray:
    """Returns the mean square-root velocity of the warped outlines, each turned onto `template`."""
    warped = np.array([velocities(outline, warp) for outline, warp in zip(outlines, warps, strict=True)])
    turns = np.exp(1j * np.angle(warped.conj() @ template))
    return _normalised(turns @ warped)
