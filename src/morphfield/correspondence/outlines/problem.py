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
    """A cohort's tracks, pinned points and objective.

    Both optimisers yield, after each round, the number of evaluations of one subject's cost and the fractions.
    """

    tracks: Sequence[Track]
    pinned: Sequence[tuple[int, ...]]  # for each subject, its points that lie at landmarks
    objective: Objective

    @property
    def closed(self) -> bool:
        return self.tracks[0].closed

    def parameterisations(self, fractions: Fractions) -> list[Parameterisation]:
        return [track.parameterisation(row) for track, row in zip(self.tracks, fractions, strict=True)]

    def costs(self, fractions: Fractions) -> dict[str, float]:
        """Returns each term of the objective by name, with the mean charge for uneven spacing."""
        spacing = Spacing.of(self.objective.node_target, self.closed)
        return self.objective.costs(self.parameterisations(fractions)) | {
            "spacing": float(np.mean([spacing(row)[0] for row in fractions]))
        }

    def total(self, fractions: Fractions) -> float:
        return sum(self.costs(fractions).values())

    def seeing(self, invariants: Sequence[FloatArray]) -> Problem:
        """Returns the problem with each subject's image features added to its track."""
        return replace(
            self, tracks=[track.seeing(values) for track, values in zip(self.tracks, invariants, strict=True)]
        )

    def trusting_images(self, fractions: Fractions, weight: float) -> Problem:
        """Returns the problem with each invariant weighted by how well the subjects agree on it at these fractions."""
        return replace(self, objective=self.objective.trusting_images(self.parameterisations(fractions), weight))

    def descend(
        self, fractions: Fractions, rounds: Sequence[int], map_: Map = serial_map
    ) -> Iterator[tuple[int, Fractions]]:
        """Runs conjugate gradients over the whole cohort, preconditioned by each subject's own Gauss-Newton step.

        The others' model moves towards a subject while the subject moves towards it, so the steps cannot all be
        taken in full. How much of them is taken is settled on the cohort's cost, which therefore never rises.
        """
        cost = self.total(fractions)
        share = 0.5
        direction = earlier_gradient = np.zeros_like(fractions)
        earlier_slope, earlier_nodes = 0.0, 0
        for nodes in rounds:
            step_of = partial(_member_step, self.objective.freeze(self.parameterisations(fractions)), nodes)
            gradient, step = np.swapaxes(
                map_("Shortening the description", step_of, self.tracks, self.pinned, fractions), 0, 1
            )
            momentum = (
                np.vdot(step, gradient - earlier_gradient) / earlier_slope
                if nodes == earlier_nodes and earlier_slope
                else 0
            )
            direction = step + max(momentum, 0) * direction
            if np.vdot(direction, gradient) >= 0:
                direction = step
            earlier_gradient = gradient
            earlier_slope = float(np.vdot(step, gradient))
            earlier_nodes = nodes
            cost, share, fractions = self._line_search(fractions, cost, gradient, direction, share)
            yield EVALUATIONS_A_ROUND * len(fractions), fractions

    def _line_search(
        self, fractions: Fractions, cost: float, gradient: FloatArray, direction: FloatArray, share: float
    ) -> tuple[float, float, Fractions]:
        """Returns the best cost found along the direction, with its share of the direction and its fractions.

        It tries the last round's share, then the bottom of the parabola through that.
        """

        def taking(share: float) -> tuple[float, float, Fractions]:
            moved: Fractions = [
                row + in_order(row, share * move, self.closed) for row, move in zip(fractions, direction, strict=True)
            ]
            return self.total(moved), share, moved

        first = taking(share)
        fall = -np.vdot(gradient, np.subtract(first[2], fractions)) / len(fractions)
        bend = first[0] - cost + fall
        second = taking(share * float(np.clip(fall / (2 * bend), 0.1, 3)) if bend > 0 else 3 * share)
        return min((cost, share / 10, fractions), first, second, key=lambda outcome: outcome[0])

    def search_nodes(self, fractions: Fractions, passes: int = node_search.PASSES) -> Iterator[tuple[int, Fractions]]:
        """Runs the node search, in which subjects take turns, and each sees where the last one left its points."""
        count = len(fractions[0])
        fractions = list(fractions)
        nodes = [
            node_search.hierarchy(count, self.closed, held_points(count, self.closed, pinned)) for pinned in self.pinned
        ]
        steps = [np.full(len(subject_nodes), node_search.FIRST_STEP) for subject_nodes in nodes]
        parameterisations = self.parameterisations(fractions)
        for _ in range(passes):
            evaluations = 0
            for i, track in enumerate(self.tracks):
                slide = Slide.of(self.objective.freeze(parameterisations), track, fractions[i], alone=True)
                visited = list(node_search.probes(slide, nodes[i], steps[i], fractions[i]))
                fractions[i] = visited[-1]
                parameterisations[i] = track.parameterisation(visited[-1])
                evaluations += len(visited)
            yield evaluations, list(fractions)


def _member_step(
    reference: Reference, nodes: int, track: Track, pinned: tuple[int, ...], fractions: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Returns the gradient and the Gauss-Newton step of one member of the reference."""
    return Slide.of(reference, track, fractions).newton_step(fractions, nodes, pinned)[1:]
