"""What a subject's file itself shows of where it was cut. A flat end alone may as well be a base."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, lengths, sum_by, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.plane import Plane
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume

# The cosine of two degrees.
IN_A_SLICE = 0.9994


@dataclass(frozen=True)
class CutSigns:
    """The openings, image edges and slice directions at which a subject may have been cut."""

    places: FloatArray  # (k, dim): the middle of each opening, and of each stretch along the image's edge
    slice_normals: FloatArray  # (k, dim)

    @classmethod
    def of_mesh(cls, mesh: Mesh) -> CutSigns:
        """Returns the signs of a mesh whose openings have not yet been closed."""
        loops = np.unique(mesh.topology.border_loops, return_inverse=True)[1]
        sums = sum_by(loops, mesh.points[mesh.topology.border[:, 0]], loops.max() + 1)
        return cls(sums / np.bincount(loops)[:, None], np.zeros((0, 3)))

    @classmethod
    def of_mask(cls, image: Volume, inside: BoolArray) -> CutSigns:
        """Returns the directions of a volume's slices, or the places where a picture's object meets its edge.

        A picture has no slices, and one that was cropped to its object touches every edge without a cut.
        """
        if inside.ndim == 3:
            return cls(np.zeros((0, 3)), unit(np.linalg.inv(image.axes)))
        middles = []
        for axis in range(2):
            for end in (0, inside.shape[axis] - 1):
                if len(edge_pixels := np.flatnonzero(inside[:, end] if axis else inside[end])):
                    middles.append(np.insert([edge_pixels.mean()], axis, end))
        return cls(image.to_world(np.reshape(middles if len(middles) < 4 else [], (-1, 2))), np.zeros((0, 2)))

    def transformed(self, move: Similarity) -> CutSigns:
        return CutSigns(move(self.places), self.slice_normals @ move.rotation.T)

    def show_a_cut(self, plane: Plane, face: FloatArray) -> bool:
        """Returns whether the flat face with these points lies in a slice, on the image's edge or over an opening."""
        middle = face.mean(axis=0)
        is_on_it = lengths(self.places - middle) < lengths(face - middle).max() / 2
        return bool(is_on_it.any() or (np.abs(self.slice_normals @ plane.normal) > IN_A_SLICE).any())
