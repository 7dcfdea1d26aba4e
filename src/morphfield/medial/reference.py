"""What is frozen so that any subject can be given a figure."""

from __future__ import annotations

from dataclasses import dataclass

from scipy import sparse

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.medial.figure import Figure


@dataclass(frozen=True)
class MedialReference:
    """What a subject is fitted against."""

    mean: Figure
    carrier: sparse.csr_array  # (probes, points): where each probe of the boundary lies among the corresponding points
    offsets: FloatArray  # (probes, 3): from there to the probe

    @classmethod
    def of(cls, figure: Figure, mean_shape: Mesh) -> MedialReference:
        probes = figure.coarse_boundary.points[figure.cage.fitted.probes]
        carrier = mean_shape.interpolation(probes)
        return cls(figure, carrier, probes - carrier @ mean_shape.points)
