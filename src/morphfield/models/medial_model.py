"""The medial side of one object of a study."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Solid
from morphfield.medial.atoms import Atoms
from morphfield.medial.figure import Figure
from morphfield.medial.reference import MedialReference
from morphfield.medial.tree import FigureTree
from morphfield.models.geodesic_model import GeodesicModel


@dataclass(frozen=True)
class MedialModel:
    mean_tree: FigureTree  # the intrinsic mean, in the frame of the point model
    atoms: Atoms  # (subjects, atoms), each in its subject's own space
    displacements: FloatArray  # (subjects, vertices), in units of the local radius
    reference: MedialReference  # at unit radius

    @property
    def mean(self) -> Figure:
        return self.mean_tree.main

    def tree(self, subject: int) -> FigureTree:
        """Returns one subject's tree of figures, in its own space."""
        return self.mean_tree.with_atoms(self.atoms[subject])

    def figure(self, subject: int) -> Figure:
        """Returns one subject's main figure, in its own space."""
        return self.tree(subject).main

    def detailed(self, subject: int) -> Solid:
        """Returns one subject's implied boundary with its displacements, in its own space."""
        return self.tree(subject).boundary.displaced(self.displacements[subject])

    @property
    def mean_thickness(self) -> FloatArray:
        """Returns twice the subjects' mean radius (vertices,) at each vertex of the boundary."""
        tree = self.mean_tree
        logs = np.log(self.atoms.radii if len(self.displacements) else tree.atoms.radii[None])
        figure_radii = [
            np.exp(logs[:, span] @ figure.cage.written.from_atoms.T)
            for figure, span in zip(tree.figures, tree.spans, strict=True)
        ]
        radii = np.hstack(figure_radii).mean(axis=0)
        return 2 * (tree.skin.carrier @ radii if tree.skin else radii)

    @cached_property
    def geodesics(self) -> GeodesicModel:
        """Returns the principal geodesic analysis of the subjects' trees."""
        return GeodesicModel.fit(self.mean_tree, [self.tree(subject) for subject in range(len(self.displacements))])
