"""The optimiser of Wang, Qi and Li (after Thodberg): hierarchical nodes, each probed with its own step length.

It uses no gradient, and is kept as the reference for the optimiser that does. The first node turns all the points
around a closed outline. Each later one lies between two parents of a lower level, and when it moves, the points on
either side are stretched in proportion.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from morphfield.correspondence.outlines.sliding import Slide
from morphfield.geometry.arrays import FloatArray

NODES = 8
PASSES = 40
PROBES_A_PASS = 5
# As a share of the distance between a node's parents.
FIRST_STEP = 0.02
SHORTEST_STEP = 1e-4


@dataclass(frozen=True)
class Node:
    """A point that moves between two parents. A node with no parents has itself for both.

    All three are indices of points, which may run past the last one into the next lap.
    """

    point: int
    before: int
    after: int

    def moved(self, fractions: FloatArray, step: float) -> FloatArray:
        """Returns the fractions with this node moved by `step`, a share of the distance between its parents."""
        if self.before == self.point:
            return fractions + step
        laps, index = np.divmod(np.arange(self.before, self.after + 1), len(fractions))
        span = fractions[index] + laps
        low, middle, high = span[[0, self.point - self.before, -1]]
        # It keeps at least half of its distance from either parent.
        target = np.clip(middle + step * (high - low), (low + middle) / 2, (middle + high) / 2)
        moved = fractions.copy()
        moved[index[1:-1]] = (np.interp(span, [low, middle, high], [low, target, high]) - laps)[1:-1]
        return moved


def hierarchy(count: int, closed: bool, held: list[int], nodes: int = NODES) -> list[Node]:
    """Returns the nodes in ascending level. Points that are `held` are parents that never move."""
    levels = [] if held else [Node(0, 0, 0)]
    ends = held or [0]
    spans = list(zip(ends, [*ends[1:], ends[0] + count] if closed else ends[1:], strict=False))
    while spans := [(before, after) for before, after in spans if after - before > max(1.5 * count / nodes, 1)]:
        level = [Node((before + after) // 2, before, after) for before, after in spans]
        spans = [half for node in level for half in ((node.before, node.point), (node.point, node.after))]
        levels += level
    return levels


def probes(slide: Slide, nodes: list[Node], steps: FloatArray, fractions: FloatArray) -> Iterator[FloatArray]:
    """Probes each of a subject's nodes, yields the best fractions so far after each evaluation, and updates `steps`.

    A step that helps is kept and lengthened. One that does not is reversed, and halved once both ways have failed.
    """
    best = slide.cost(fractions)
    yield fractions
    for number, node in enumerate(nodes):
        failures = 0
        for _ in range(PROBES_A_PASS):
            trial = node.moved(fractions, steps[number])
            if (cost := slide.cost(trial)) < best:
                best, fractions, failures = cost, trial, 0
                steps[number] *= 1.5
            else:
                failures += 1
                steps[number] *= -0.5 if failures % 2 == 0 and abs(steps[number]) > SHORTEST_STEP else -1
            yield fractions
