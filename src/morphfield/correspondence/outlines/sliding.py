"""Sliding one subject's points along its outline, by Gauss-Newton steps on the objective."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from morphfield.correspondence.description_length import LengthSlope
from morphfield.correspondence.objective import Placement, Reference, SubjectObjective
from morphfield.geometry.arrays import FloatArray, dots
from morphfield.geometry.outline import Outline

TRACK_SAMPLES = 1024
# Standard deviations of the smoothing, as shares of the length.
CURVATURE_SCALES = (0.0075,)
POSITION_SCALE = 0.001
# Curvature, in units of one over the radius, beyond which it counts by its logarithm.
CURVATURE_KNEE = 3.0
STRETCH_WEIGHT = 30.0
KINK_WEIGHT = 0.03
# The others' model moves towards a subject while the subject moves towards it, so whole steps would overshoot.
STEP_SHARE = 0.5
MOMENTUM = 0.8


@dataclass(frozen=True)
class Track:
    """Position and features at equal steps along an outline of unit radius, for quick look-up."""

    table: FloatArray  # (samples + 1, 2 + features); the last row repeats the first

    @classmethod
    def of(cls, outline: Outline) -> Track:
        points = outline.resampled(TRACK_SAMPLES).points

        def smoothed(scale: float) -> FloatArray:
            return gaussian_filter1d(points, scale * TRACK_SAMPLES, axis=0, mode="wrap")

        curvatures = [
            np.arcsinh(_curvature(smoothed(scale), outline.length) / CURVATURE_KNEE) for scale in CURVATURE_SCALES
        ]
        table = np.column_stack([smoothed(POSITION_SCALE), *curvatures])
        return cls(np.concatenate([table, table[:1]]))

    @property
    def features(self) -> FloatArray:
        return self.table[:-1, 2:]

    def at(self, fractions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The values at these fractions of the length, and their derivatives."""
        steps = len(self.table) - 1
        whole, part = np.divmod(fractions * steps, 1)
        row = whole.astype(int) % steps
        before = self.table[row]
        rise = self.table[row + 1] - before
        return before + part[:, None] * rise, rise * steps

    def placement(self, fractions: FloatArray) -> Placement:
        values = self.at(fractions)[0]
        return Placement(values[:, :2], (fractions - fractions.mean())[:, None], values[:, 2:])


def _curvature(points: FloatArray, length: float) -> FloatArray:
    """The turn for each unit of the unsmoothed outline's length, which stays finite at a cusp."""
    steps = (np.roll(points, -1, axis=0) - points) @ np.array([1, 1j])
    return np.angle(steps * np.roll(steps, 1).conj()) * len(points) / length


def gaps_between(fractions: FloatArray) -> FloatArray:
    return _to_next(fractions, lap=1)


def _to_next(values: FloatArray, lap: float = 0) -> FloatArray:
    """The next row less this one, around the outline."""
    return np.concatenate([values[1:], values[:1] + lap]) - values


def _to_previous(values: FloatArray) -> FloatArray:
    """The transpose of `_to_next`."""
    return _to_next(values[::-1])[::-1]


@lru_cache(maxsize=8)
def hat_functions(count: int, nodes: int) -> FloatArray:
    """(count, nodes): how the points follow when one node moves and those between are interpolated."""
    nodes = min(nodes, count)
    apart = (np.arange(count)[:, None] / count - np.arange(nodes) / nodes + 0.5) % 1 - 0.5
    return np.maximum(1 - np.abs(apart) * nodes, 0)


@dataclass(frozen=True)
class Slide:
    """One subject's cost at these fractions of its length, with derivatives on demand.

    Beside the objective's terms it charges for the logarithm of each gap, and for its change from gap to gap. That
    keeps the points in order and their spacing smooth.
    """

    track: Track
    objective: SubjectObjective
    target_gaps: FloatArray  # (points,)
    fractions: FloatArray  # (points,), rising

    @cached_property
    def _terms(self) -> tuple[float, FloatArray, LengthSlope, FloatArray]:
        values, slopes = self.track.at(self.fractions)
        length = self.objective.length(values[:, :2])
        node_cost, node_gradient = self.objective.node((self.fractions - self.fractions.mean())[:, None])
        feature_cost, feature_gradient = self.objective.feature(values[:, 2:])

        gaps = gaps_between(self.fractions)
        stretch = np.log(gaps / self.target_gaps)
        kinks = _to_next(stretch)
        stretch_weight, kink_weight = self._spacing_weights
        tension = 2 * (stretch_weight * stretch + kink_weight * _to_previous(kinks)) / gaps

        cost = length.cost + node_cost + feature_cost + stretch_weight * stretch @ stretch + kink_weight * kinks @ kinks
        gradient = dots(np.hstack([length.gradient, feature_gradient]), slopes)
        gradient += node_gradient[:, 0] - node_gradient.mean() + _to_previous(tension)
        return float(cost), gradient, length, slopes

    @property
    def _spacing_weights(self) -> tuple[float, float]:
        """Scaled so that the cost of a given warp does not depend on the number of points."""
        count = len(self.fractions)
        return STRETCH_WEIGHT / count, KINK_WEIGHT * count

    @property
    def cost(self) -> float:
        return self._terms[0]

    @property
    def gradient(self) -> FloatArray:
        return self._terms[1]

    def curvature(self, moves: FloatArray) -> FloatArray:
        """A positive approximation of the second derivative, within the span of the columns of `moves`."""
        _, _, length, slopes = self._terms
        stretch_weight, kink_weight = self._spacing_weights
        stretch = _to_next(moves) / gaps_between(self.fractions)[:, None]
        kinks = _to_next(stretch)
        springs = slopes[:, 2:] ** 2 @ self.objective.feature.stiffness + self.objective.node.stiffness
        return (
            length.curvature_along(slopes[:, :2], moves)
            + (moves.T * springs) @ moves
            + 2 * (stretch_weight * (stretch.T @ stretch) + kink_weight * (kinks.T @ kinks))
        )


def slide(reference: Reference, nodes: int, track: Track, fractions: FloatArray) -> FloatArray:
    """A member's fractions after one downhill step, in which `nodes` evenly spread points lead the rest."""
    target_gaps = gaps_between(reference.objective.node_target[:, 0])
    here = Slide(track, reference.for_member(track.placement(fractions)), target_gaps, fractions)
    hats = hat_functions(len(fractions), nodes)
    step = _in_order(fractions, -STEP_SHARE * hats @ np.linalg.solve(here.curvature(hats), here.gradient @ hats))
    for shortening in (1, 0.3):
        if replace(here, fractions=fractions + shortening * step).cost < here.cost:
            return fractions + shortening * step
    return fractions


def coast(fractions: FloatArray, earlier: FloatArray) -> FloatArray:
    """Carries on in the direction of the last round's move, which speeds up moves that all subjects must share."""
    return fractions + _in_order(fractions, MOMENTUM * (fractions - earlier))


def _in_order(fractions: FloatArray, step: FloatArray) -> FloatArray:
    """The step, shortened so that no gap loses more than half of itself."""
    return step / max(1, -2 * (_to_next(step) / gaps_between(fractions)).min())
