"""Principal geodesic analysis: principal components of the atoms' residues, in the metric of equation 6."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray
from morphfield.medial.atoms import METRIC, Atoms
from morphfield.medial.moves import Posing
from morphfield.medial.tree import FigureTree
from morphfield.models.point_model import checked_scores


@dataclass(frozen=True)
class GeodesicModel:
    """The principal geodesics of a cohort's trees, with pose and size taken out first.

    Scores are in standard deviations.
    """

    mean: FigureTree
    gaussian: LowRankGaussian
    scores: FloatArray  # (subjects, modes)

    @classmethod
    def fit(cls, mean: FigureTree, trees: Sequence[FigureTree]) -> GeodesicModel:
        tangents = _tangents(mean, trees)
        gaussian = LowRankGaussian.fit(tangents)
        return cls(mean, gaussian, gaussian.project(tangents))

    @property
    def variances(self) -> FloatArray:
        return self.gaussian.variances

    def project(self, tree: FigureTree) -> FloatArray:
        """Returns the scores (modes,) of a tree in any pose."""
        return self.gaussian.project(_tangents(self.mean, [tree])[0])

    def instance(self, scores: ArrayLike = ()) -> FigureTree:
        """Returns the tree with these leading scores, in the mean's pose."""
        metric = METRIC[self.mean.atoms.dim]
        tangent = self.gaussian.instance(checked_scores(scores, self.gaussian.rank)).reshape(-1, len(metric))
        return self.mean.with_atoms(self.mean.atoms.moved_by(Atoms.exp(tangent / np.sqrt(metric))))


def _tangents(mean: FigureTree, trees: Sequence[FigureTree]) -> FloatArray:
    """Returns each tree's residues from the mean (trees, atoms · coordinates), unposed and scaled by the metric."""
    posing = Posing(mean.main)
    atoms = Atoms.stack([tree.atoms.transformed(posing.pose_of(tree.main).inverse()) for tree in trees])
    return (mean.atoms.residue(atoms).log() * np.sqrt(METRIC[atoms.dim])).reshape(len(trees), -1)
