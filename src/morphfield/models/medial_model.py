"""The medial side of a study."""

from __future__ import annotations

from dataclasses import dataclass, replace

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.medial.atoms import Atoms
from morphfield.medial.figure import Figure
from morphfield.medial.reference import MedialReference


@dataclass(frozen=True)
class MedialModel:
    mean: Figure  # the intrinsic mean, in the frame of the point model
    atoms: Atoms  # (subjects, atoms), each in its subject's own space
    displacements: FloatArray  # (subjects, vertices), in units of the local radius
    reference: MedialReference  # at unit radius

    def figure(self, subject: int) -> Figure:
        return replace(self.mean, atoms=self.atoms[subject])

    def detailed(self, subject: int) -> Mesh:
        return self.figure(subject).boundary.displaced(self.displacements[subject])
