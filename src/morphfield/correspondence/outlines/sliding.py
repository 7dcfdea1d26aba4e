"""The objective as one subject's points slide along its outline, and its Gauss-Newton step."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from morphfield.correspondence.objective import Reference, SubjectObjective
from morphfield.correspondence.outlines.track import Track
from morphfield.geometry.arrays import FloatArray, dots

STRETCH_WEIGHT = 15.0
KINK_WEIGHT = 0.05


def gaps_between(fractions: FloatArray, closed: bool) -> FloatArray:
    """Returns the gap from each fraction to the next, including the one that closes a closed outline."""
    return _differences(fractions, closed, lap=1)


def _differences(values: FloatArray, closed: bool, lap: float = 0) -> FloatArray:
    """Returns the next row less this one, along the outline. `lap` is added where a closed one wraps round."""
    return np.concatenate([values[1:], values[:1] + lap]) - values if closed else values[1:] - values[:-1]


def _transposed_differences(values: FloatArray, closed: bool) -> FloatArray:
    """Applies the transpose of `_differences`."""
    return _differences(values[::-1], True)[::-1] if closed else np.append(0, values) - np.append(values, 0)


@dataclass(frozen=True)
class Spacing:
    """A charge for the logarithm of each gap over its target, and for the change in that from gap to gap.

    It keeps the points in order and their spacing smooth. A given warp costs the same for any number of points.
    """

    target_gaps: FloatArray
    closed: bool

    @classmethod
    def of(cls, node_target: FloatArray, closed: bool) -> Spacing:
        return cls(gaps_between(node_target[:, 0], closed), closed)

    @property
    def _weights(self) -> tuple[float, float]:
        return STRETCH_WEIGHT / len(self.target_gaps), KINK_WEIGHT * len(self.target_gaps)

    def __call__(self, fractions: FloatArray) -> tuple[float, FloatArray]:
        """Returns the cost and its gradient."""
        gaps = gaps_between(fractions, self.closed)
        stretch = np.log(gaps / self.target_gaps)
        stretch_weight, kink_weight = self._weights
        tension = stretch_weight * stretch + kink_weight * _transposed_differences(
            _differences(stretch, self.closed), self.closed
        )
        return float(stretch @ tension), _transposed_differences(2 * tension / gaps, self.closed)

    def curvature(self, fractions: FloatArray, moves: FloatArray) -> FloatArray:
        """Returns the Gauss-Newton second derivative (k, k) along the columns of `moves` (points, k)."""
        stretch = _differences(moves, self.closed) / gaps_between(fractions, self.closed)[:, None]
        kinks = _differences(stretch, self.closed)
        stretch_weight, kink_weight = self._weights
        return 2 * (stretch_weight * (stretch.T @ stretch) + kink_weight * (kinks.T @ kinks))


@dataclass(frozen=True)
class Slide:
    """One subject's cost as a function of its points' fractions of the length."""

    track: Track
    objective: SubjectObjective
    spacing: Spacing

    @classmethod
    def of(
        cls, reference: Reference, track: Track, fractions: FloatArray, alone: bool = False, member: bool = True
    ) -> Slide:
        parameterisation = track.parameterisation(fractions)
        objective = (
            reference.for_member(parameterisation, alone) if member else reference.for_outsider(parameterisation)
        )
        return cls(track, objective, Spacing.of(reference.objective.node_target, track.closed))

    def cost(self, fractions: FloatArray) -> float:
        terms = self.objective
        values = self.track.at(fractions)[0]
        length = terms.length.cost(values[:, : terms.length.width])
        return (
            length
            + terms.node(self.track.nodes(fractions))[0]
            + terms.feature(values[:, 2:])[0]
            + self.spacing(fractions)[0]
        )

    def expansion(self, fractions: FloatArray, moves: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        """Returns the cost, its gradient, and a positive stand-in for its second derivative along `moves`' columns."""
        terms = self.objective
        values, slopes = self.track.at(fractions)
        width = terms.length.width
        length = terms.length(values[:, :width])
        node_cost, node_gradient = terms.node(self.track.nodes(fractions))
        feature_cost, feature_gradient = terms.feature(values[:, 2:])
        spacing_cost, spacing_gradient = self.spacing(fractions)

        gradient = dots(length.gradient, slopes[:, :width]) + dots(feature_gradient, slopes[:, 2:])
        gradient += self.track.nodes(node_gradient[:, 0])[:, 0] + spacing_gradient
        springs = slopes[:, 2:] ** 2 @ terms.feature.stiffness + terms.node.stiffness
        curvature = length.curvature_along(slopes[:, :width], moves) + (moves.T * springs) @ moves
        curvature += self.spacing.curvature(fractions, moves)
        return length.cost + node_cost + feature_cost + spacing_cost, gradient, curvature

    def newton_step(
        self, fractions: FloatArray, nodes: int, pinned: tuple[int, ...]
    ) -> tuple[float, FloatArray, FloatArray]:
        """Returns the cost, its gradient, and the Gauss-Newton step when `nodes` evenly spread points lead the rest."""
        hats = hat_functions(len(fractions), nodes, self.track.closed, pinned)
        cost, gradient, curvature = self.expansion(fractions, hats)
        return cost, gradient, -hats @ np.linalg.solve(curvature, gradient @ hats)


def held_points(count: int, closed: bool, pinned: tuple[int, ...]) -> list[int]:
    """Returns the points that never move: those at landmarks, and the ends of an open outline."""
    return sorted({*pinned, *(() if closed else (0, count - 1))})


@lru_cache(maxsize=32)
def hat_functions(count: int, nodes: int, closed: bool, pinned: tuple[int, ...]) -> FloatArray:
    """Returns (count, free nodes): how the points follow when one node moves and those between are interpolated."""
    held = held_points(count, closed, pinned)
    gaps = count if closed else count - 1
    knots = sorted({*np.rint(np.linspace(0, gaps, nodes + 1)).astype(int) % count, *held})
    free = np.eye(len(knots))[~np.isin(knots, held)]
    return np.array([np.interp(np.arange(count), knots, hat, period=count) for hat in free]).reshape(-1, count).T


def in_order(fractions: FloatArray, step: FloatArray, closed: bool) -> FloatArray:
    """Returns the step, shortened so that no gap loses more than half of itself."""
    return step / max(1, -2 * (_differences(step, closed) / gaps_between(fractions, closed)).min())
