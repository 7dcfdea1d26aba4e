"""The surface that a figure implies."""

from dataclasses import dataclass

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Solid


@dataclass(frozen=True)
class Boundary:
    """A figure's implied boundary, with outward faces. A surface's first vertices are the spoke ends."""

    mesh: Solid
    coordinates: FloatArray  # (vertices, 3): u, v and t
    radii: FloatArray  # (vertices,)
    hubs: FloatArray  # (vertices, 3): the place on the medial sheet that each vertex belongs to
    normals: FloatArray  # (vertices, 3)
    period: int = 0  # of v, if it runs around the figure

    @property
    def areas(self) -> FloatArray:
        return self.mesh.vertex_areas

    def displaced(self, displacements: FloatArray) -> Solid:
        """Returns the mesh with each vertex moved along its normal, by this multiple of its radius."""
        return self.mesh.moved(self.mesh.points + (displacements * self.radii)[:, None] * self.normals)
