"""Ancestral values under Brownian motion, in two passes over a tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from morphfield.analysis.phylogeny import Phylogeny
from morphfield.geometry.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Ancestry:
    """A tree with a value at every node. Its tips come first, then each fork after its children, and the root last."""

    parents: IntArray  # (nodes − 1,)
    values: FloatArray  # (nodes, k)

    @classmethod
    def of(cls, tree: Phylogeny, tips: Sequence[int], values: FloatArray) -> Ancestry:
        """Returns the tree of these tips alone, whose values are (tips, k), with each fork's most likely value.

        These are the estimates of generalised least squares (Schluter et al. 1997), found in linear time. The pass
        towards the root weighs each fork's descendants, and the pass back adds what the rest of the tree says.
        """
        parents, lengths = _pruned(tree, tips)
        # A branch of no length would have infinite weight.
        lengths = np.maximum(lengths, 1e-12 * (lengths.max() or 1.0))
        count = len(parents) + 1
        estimates = np.vstack([values, np.zeros((count - len(tips), values.shape[1]))])
        precisions, variances = np.zeros(count), np.zeros(count)
        for node in range(count):
            if node >= len(tips):
                variances[node] = 1 / precisions[node]
                estimates[node] *= variances[node]
            if node < count - 1:
                weight = 1 / (variances[node] + lengths[node])
                precisions[parents[node]] += weight
                estimates[parents[node]] += weight * estimates[node]
        for node in range(count - 2, len(tips) - 1, -1):
            pull = variances[node] / (variances[node] + lengths[node])
            estimates[node] += pull * (estimates[parents[node]] - estimates[node])
        return cls(parents, estimates)

    def names(self, tips: Sequence[str]) -> list[str]:
        """Returns each node's name, which is the names of its tips, sorted and joined by a bar."""
        below = {node: [name] for node, name in enumerate(tips)}
        names = []
        for node, parent in enumerate([*self.parents.tolist(), -1]):
            descendants = sorted(below.pop(node))
            names.append("|".join(descendants))
            below.setdefault(parent, []).extend(descendants)
        return names


def _pruned(tree: Phylogeny, tips: Sequence[int]) -> tuple[IntArray, FloatArray]:
    """Returns the parents and branch lengths of the tree that has only these tips and the forks between them."""
    # For each node of the whole tree: the kept nodes that hang from it, and how far below it they are.
    hanging = {node: [(number, 0.0)] for number, node in enumerate(tips)}
    parents, lengths = [0] * len(tips), [0.0] * len(tips)
    for node, (parent, length) in enumerate(zip([*tree.parents.tolist(), -1], [*tree.lengths, 0.0], strict=True)):
        children = hanging.pop(node, [])
        if len(children) > 1:
            for child, depth in children:
                parents[child], lengths[child] = len(parents), depth
            children = [(len(parents), 0.0)]
            parents.append(0)
            lengths.append(0.0)
        hanging.setdefault(parent, []).extend((child, depth + length) for child, depth in children)
    return np.array(parents[:-1]), np.array(lengths[:-1])
