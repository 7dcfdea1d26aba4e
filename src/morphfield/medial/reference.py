"""What is frozen so that any subject can be given a figure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Solid, weights_at
from morphfield.geometry.similarity import Similarity
from morphfield.medial.curvatures import Curvatures
from morphfield.medial.frames import has_sheet
from morphfield.medial.tree import FigureTree


@dataclass(frozen=True)
class MedialReference:
    """What a subject is fitted against."""

    mean: FigureTree
    carrier: sparse.csr_array  # (probes, points): where each figure's probes lie among the corresponding points
    offsets: FloatArray  # (probes, 3): from there to the probe
    # Studies of formats 1 to 3 left the frames free, and a new subject has to be fitted as their members were.
    holds_frames: bool = True

    @classmethod
    def of(cls, tree: FigureTree, mean_shape: Solid) -> MedialReference:
        """Returns the reference that ties the tree's probes to their nearest places on the mean shape."""
        probes = np.concatenate([figure.coarse_boundary.points[figure.cage.fitted.probes] for figure in tree.figures])
        carrier = weights_at(mean_shape, probes)
        return cls(tree, carrier, probes - carrier @ mean_shape.points)

    def transformed(self, turn: Similarity) -> MedialReference:
        return replace(self, mean=self.mean.transformed(turn), offsets=turn(self.offsets))

    @property
    def is_one_slab(self) -> bool:
        """Returns whether it is a single slab whose frames are held, which is fitted with its `curvatures`."""
        return self.holds_frames and not self.mean.joints and has_sheet(self.mean.main)

    @cached_property
    def curvatures(self) -> Curvatures:
        return Curvatures.of(self.mean.main)
