"""The medial side of one object of a study."""

from dataclasses import dataclass
from functools import cached_property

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
        return self.mean_tree.with_atoms(self.atoms[subject])

    def figure(self, subject: int) -> Figure:
        return self.tree(subject).main

    def detailed(self, subject: int) -> Solid:
        return self.tree(subject).boundary.displaced(self.displacements[subject])

    @cached_property
    def geodesics(self) -> GeodesicModel:
        return GeodesicModel.fit(self.mean_tree, [self.tree(subject) for subject in range(len(self.displacements))])
