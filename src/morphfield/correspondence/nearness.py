"""How near the points of an object are to the labels beside it."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from pykdtree.kdtree import KDTree

from morphfield.geometry.arrays import FloatArray

NeighbourPoints: TypeAlias = Mapping[int, FloatArray]
"""Points spread through each label."""

# Nearness falls off over this share of the radius.
REACH = 0.12


def nearness(neighbours: NeighbourPoints, labels: Sequence[int], points: FloatArray, radius: float = 1.0) -> FloatArray:
    """Returns (points, labels), from one where a label touches to zero; all NaN if any label is absent."""
    if not set(labels) <= set(neighbours):
        return np.full((len(points), len(labels)), np.nan)
    distances = np.column_stack([KDTree(neighbours[label]).query(points)[0] for label in labels])
    return np.exp(-((distances / (REACH * radius)) ** 2))
