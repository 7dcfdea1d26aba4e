"""What is frozen so that any subject can be given a figure."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Solid, weights_at
from morphfield.geometry.similarity import Similarity
from morphfield.medial.tree import FigureTree


@dataclass(frozen=True)
class MedialReference:
    """What a subject is fitted against."""

    mean: FigureTree
    carrier: sparse.csr_array  # (probes, points): where each figure's probes lie among the corresponding points
    offsets: FloatArray  # (probes, 3): from there to the probe

    @classmethod
    def of(cls, tree: FigureTree, mean_shape: Solid) -> MedialReference:
        """Returns the reference that ties the tree's probes to their nearest places on the mean shape."""
        probes = np.concatenate([figure.coarse_boundary.points[figure.cage.fitted.probes] for figure in tree.figures])
        carrier = weights_at(mean_shape, probes)
        return cls(tree, carrier, probes - carrier @ mean_shape.points)

    def transformed(self, turn: Similarity) -> MedialReference:
        return MedialReference(self.mean.transformed(turn), self.carrier, turn(self.offsets))
