"""A cohort of outlines with its objective, and the two optimisers that shorten its description."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from morphfield.correspondence.objective import Objective, Parameterisation, Reference
from morphfield.correspondence.outlines import node_search
from morphfield.correspondence.outlines.sliding import Slide, Spacing, held_points, in_order
from morphfield.correspondence.outlines.track import Track
from morphfield.geometry.arrays import FloatArray
from morphfield.work import Map, serial_map

# For each subject: one with the gradient, and two in the line search.
EVALUATIONS_A_ROUND = 3

Fractions: TypeAlias = list[FloatArray]
"""For each subject, its points' fractions of its length."""


@dataclass(frozen=True)
class Problem:
    """Both optimisers yield, after each round, the number of evaluations of one subject's cost and the fractions."""

    tracks: Sequence[Track]
    pinned: Sequence[tuple[int, ...]]  # for each subject, its points that lie at landmarks
    objective: Objective

    @property
    def closed(self) -> bool:
        return self.tracks[0].closed

    def parameterisations(self, fractions: Fractions) -> list[Parameterisation]:
        return [track.parameterisation(own) for track, own in zip(self.tracks, fractions, strict=True)]

    def costs(self, fractions: Fractions) -> dict[str, float]:
        spacing = Spacing.of(self.objective.node_target, self.closed)
        return self.objective.costs(self.parameterisations(fractions)) | {
            "spacing": float(np.mean([spacing(f)[0] for f in fractions]))
        }

    def total(self, fractions: Fractions) -> float:
        return sum(self.costs(fractions).values())

    def seeing(self, invariants: Sequence[FloatArray]) -> Problem:
        return replace(self, tracks=[track.seeing(own) for track, own in zip(self.tracks, invariants, strict=True)])

    def trusting_images(self, fractions: Fractions, weight: float) -> Problem:
        return replace(self, objective=self.objective.trusting_images(self.parameterisations(fractions), weight))

    def descend(
        self, fractions: Fractions, rounds: Sequence[int], map_: Map = serial_map
    ) -> Iterator[tuple[int, Fractions]]:
        """Conjugate gradients over the whole cohort, preconditioned by each subject's own Gauss-Newton step.

        The others' model moves towards a subject while the subject moves towards it, so the steps cannot all be
        taken in full. How much of them is taken is settled on the cohort's cost, which therefore never rises.
        """
        cost, share = self.total(fractions), 0.5
        direction = earlier_gradient = np.zeros_like(fractions)
        earlier_slope, earlier_nodes = 0.0, 0
        for nodes in rounds:
            step_of = partial(_member_step, self.objective.freeze(self.parameterisations(fractions)), nodes)
            gradient, step = np.swapaxes(
                map_("Shortening the description", step_of, self.tracks, self.pinned, fractions), 0, 1
            )
            carried = (
                np.vdot(step, gradient - earlier_gradient) / earlier_slope
                if nodes == earlier_nodes and earlier_slope
                else 0
            )
            direction = step + max(carried, 0) * direction
            if np.vdot(direction, gradient) >= 0:
                direction = step
            earlier_gradient, earlier_slope, earlier_nodes = gradient, float(np.vdot(step, gradient)), nodes
            cost, share, fractions = self._line_search(fractions, cost, gradient, direction, share)
            yield EVALUATIONS_A_ROUND * len(fractions), fractions

    def _line_search(
        self, fractions: Fractions, cost: float, gradient: FloatArray, direction: FloatArray, share: float
    ) -> tuple[float, float, Fractions]:
        """Tries the last round's share of the direction, then the bottom of the parabola through that."""

        def taking(share: float) -> tuple[float, float, Fractions]:
            moved: Fractions = [
                own + in_order(own, share * way, self.closed) for own, way in zip(fractions, direction, strict=True)
            ]
            return self.total(moved), share, moved

        first = taking(share)
        fall = -np.vdot(gradient, np.subtract(first[2], fractions)) / len(fractions)
        bend = first[0] - cost + fall
        second = taking(share * float(np.clip(fall / (2 * bend), 0.1, 3)) if bend > 0 else 3 * share)
        return min((cost, share / 10, fractions), first, second, key=lambda outcome: outcome[0])

    def search_nodes(self, fractions: Fractions, passes: int = node_search.PASSES) -> Iterator[tuple[int, Fractions]]:
        """Subjects take turns, and each sees where the last one left its points."""
        count, fractions = len(fractions[0]), list(fractions)
        nodes = [node_search.hierarchy(count, self.closed, held_points(count, self.closed, own)) for own in self.pinned]
        steps = [np.full(len(own), node_search.FIRST_STEP) for own in nodes]
        parameterisations = self.parameterisations(fractions)
        for _ in range(passes):
            evaluations = 0
            for i, track in enumerate(self.tracks):
                own = Slide.of(self.objective.freeze(parameterisations), track, fractions[i], alone=True)
                visited = list(node_search.probes(own, nodes[i], steps[i], fractions[i]))
                fractions[i], parameterisations[i] = visited[-1], track.parameterisation(visited[-1])
                evaluations += len(visited)
            yield evaluations, list(fractions)


def _member_step(
    reference: Reference, nodes: int, track: Track, pinned: tuple[int, ...], fractions: FloatArray
) -> tuple[FloatArray, FloatArray]:
    return Slide.of(reference, track, fractions).newton_step(fractions, nodes, pinned)[1:]
