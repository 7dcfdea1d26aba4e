"""Brownian motion on a tree: independent contrasts (Felsenstein 1985), and Kmult (Adams 2014)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.analysis.permutations import permutation_p_value
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, unit
from morphfield.wording import listed


@dataclass(frozen=True)
class Phylogeny:
    """A tree whose nodes come before their parents, so that the root is the last."""

    parents: IntArray  # (nodes − 1,)
    lengths: FloatArray  # of the branch above each
    tips: dict[int, str]  # names, by node

    def among(self, tips: Sequence[int]) -> Brownian:
        """Returns Brownian motion among these tips alone, in this order, and rooted where they meet."""
        count, contrasts = len(tips), []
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
                weights, variance = (
                    (sister_variance * weights + variance * sister_weights) / (variance + sister_variance),
                    variance * sister_variance / (variance + sister_variance),
                )
                depths, tips_below = depths + sister_depths, tips_below + sister_tips
            reached[parent] = root = weights, variance, depths, tips_below
        return Brownian(np.array(contrasts), root[0], (root[2] - count * root[1]) / (count - 1))


@dataclass(frozen=True)
class Brownian:
    """Brownian motion among some tips of a tree."""

    contrasts: FloatArray  # (tips − 1, tips): independent, and each of unit variance
    root: FloatArray  # (tips,): the weights that estimate the ancestor
    expected_ratio: float  # of the tips' mean square about the ancestor to that of the contrasts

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
        gram = values @ values.T
        precision = self.contrasts.T @ self.contrasts

        def ratio(products: FloatArray) -> float:
            return float(
                (np.trace(products) + count * self.root @ products @ self.root)
                / (np.vdot(products, precision) + 1e-300)
            )

        orders = (rng.permutation(count) for _ in range(permutations))
        observed = ratio(gram)
        p = permutation_p_value(observed, [ratio(gram[order][:, order]) for order in orders])
        return observed / self.expected_ratio, p
