"""A plane in 3D or a line in 2D, and the side of it that is kept."""

from __future__ import annotations

from dataclasses import dataclass

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.similarity import Similarity


@dataclass(frozen=True)
class Plane:
    point: FloatArray
    normal: FloatArray  # of unit length, towards the side that is left out

    def heights(self, points: FloatArray) -> FloatArray:
        """Returns the signed distance of each point from the plane, positive on the side that is left out."""
        return points @ self.normal - self.point @ self.normal

    def transformed(self, transform: Similarity) -> Plane:
        return Plane(transform(self.point), transform.rotation @ self.normal)

    def raised(self, height: float) -> Plane:
        """Returns the plane moved by `height` along its normal."""
        return Plane(self.point + height * self.normal, self.normal)
