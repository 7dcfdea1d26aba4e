"""Brownian motion on a tree: independent contrasts (Felsenstein 1985), and Kmult (Adams 2014)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.analysis.permutations import permutation_p_value
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, dots, unit
from morphfield.wording import listed

NUMBERS_AT_ONCE = 30_000


@dataclass(frozen=True)
class Phylogeny:
    """A tree whose nodes come before their parents, so that the root is the last."""

    parents: IntArray  # (nodes − 1,)
    lengths: FloatArray  # of the branch above each
    tips: dict[int, str]  # names, by node

    def among(self, tips: Sequence[int]) -> Brownian:
        """Returns Brownian motion among these tips alone, in this order, and rooted where they meet."""
        count, contrasts, joins = len(tips), [], []
        stand_ins = {node: k for k, node in enumerate(tips)}
        # For each node: the weights of its tips in its estimate, that estimate's variance, and their summed depths.
        reached = {node: (np.eye(1, count, k)[0], 0.0, 0.0, 1) for k, node in enumerate(tips)}
        for node, (parent, length) in enumerate(zip(self.parents.tolist(), self.lengths.tolist(), strict=True)):
            if node not in reached:
                continue
            root = reached.pop(node)
            weights, variance, depths, tips_below = root
            if tips_below == count:
                break
            variance, depths = variance + length, depths + tips_below * length
            if parent in reached:
                sister_weights, sister_variance, sister_depths, sister_tips = reached[parent]
                if variance + sister_variance <= 1e-12 * self.lengths.max():
                    names = [self.tips[tips[k]] for k in np.flatnonzero(weights + sister_weights).tolist()]
                    raise InputError(
                        f"in the tree, no length of branch parts {listed(names)}; correct that, or keep one of them"
                    )
                contrasts.append((weights - sister_weights) / np.sqrt(variance + sister_variance))
                joins.append((stand_ins[node], stand_ins[parent], variance, sister_variance))
                weights, variance = (
                    (sister_variance * weights + variance * sister_weights) / (variance + sister_variance),
                    variance * sister_variance / (variance + sister_variance),
                )
                depths, tips_below = depths + sister_depths, tips_below + sister_tips
            reached[parent] = root = weights, variance, depths, tips_below
            stand_ins.setdefault(parent, stand_ins[node])
        return Brownian(np.array(contrasts), root[0], (root[2] - count * root[1]) / (count - 1), joins)


@dataclass(frozen=True)
class Brownian:
    """Brownian motion among some tips of a tree."""

    contrasts: FloatArray  # (tips − 1, tips): independent, and each of unit variance
    root: FloatArray  # (tips,): the weights that estimate the ancestor
    expected_ratio: float  # of the tips' mean square about the ancestor to that of the contrasts
    # For each contrast: a tip that stands for each of its two clades, and the variances of their estimates.
    joins: Sequence[tuple[int, int, float, float]]

    @cached_property
    def whitening(self) -> FloatArray:
        """Returns a matrix (tips, tips) that gives rows on which ordinary least squares is generalised least squares.

        A reflection spreads the ancestor over all the rows, so that a constant stays that constant.
        """
        count = len(self.root)
        mirror = unit(np.eye(1, count, count - 1)[0] - 1 / np.sqrt(count))
        rows = np.vstack([self.contrasts, np.sqrt(count) * self.root])
        return rows - 2 * np.outer(mirror, mirror @ rows)

    def signal(self, values: FloatArray, rng: np.random.Generator, permutations: int) -> tuple[float, float]:
        """Returns Kmult of values (tips, k), which is one under Brownian motion, and its p among shuffled tips."""
        values = values - values.mean(axis=0)
        count = len(values)
        if permutations and values.shape[1] > count:
            values = np.ascontiguousarray(np.transpose(np.linalg.qr(values.T, mode="r")))
        orders = np.array([np.arange(count), *(rng.permutation(count) for _ in range(permutations))])
        batches = np.array_split(orders, min(len(orders), 1 + len(orders) * values.shape[1] // NUMBERS_AT_ONCE))
        ratios = np.concatenate([self._ratios(values, batch) for batch in batches])
        return float(ratios[0] / self.expected_ratio), permutation_p_value(ratios[0], ratios[1:])

    def _ratios(self, values: FloatArray, orders: IntArray) -> FloatArray:
        """Returns the sum of squares about the ancestor over that of the contrasts, for each order (orders, tips).

        One pass from the tips to the root serves all the orders, so the time grows only as the number of tips.
        """
        estimates: dict[int, FloatArray] = {}
        squares = np.full(len(orders), 1e-300)
        for clade, sister, variance, sister_variance in self.joins:
            step, estimate = (estimates.pop(k) if k in estimates else values[orders[:, k]] for k in (clade, sister))
            step -= estimate
            squares += dots(step, step) / (variance + sister_variance)
            step *= sister_variance / (variance + sister_variance)
            estimates[sister] = np.add(estimate, step, out=estimate)
        (ancestors,) = estimates.values()
        return (np.vdot(values, values) + len(values) * dots(ancestors, ancestors)) / squares
