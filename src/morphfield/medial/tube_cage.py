"""The cage of a tube: one row of atoms in space, each with a cone of spokes that ends on a circle.

A tube atom's b and n span its section, and b × n runs along the tube. A mirror reverses that axis, so the atoms alone
say which hand a tube has. Four spokes stand for the cone, since four ends fix a circle.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.geometry.mesh import Mesh
from morphfield.medial.cage import BOTTOM, CREST, TOP, Cage, Sampling
from morphfield.medial.subdivision import QuadMesh

TUBE = "tube"
SPOKES = 4
FEWEST_ATOMS = 4
BEARINGS = 2 * np.pi * np.arange(SPOKES) / SPOKES
# Vertices around a section, rings from one atom to the next, and rings on a cap.
FITTED, WRITTEN = (16, 2, 4), (24, 4, 6)


@dataclass(frozen=True)
class Tube(Cage):
    """The spokes are numbered atom by atom, and the two that close the ends come last.

    A vertex's (u, t) is the cosine and the sine of its bearing from b, and shrinks to zero over each cap.
    """

    @cached_property
    def border(self) -> IntArray:
        return np.array([0, self.columns - 1])

    @cached_property
    def spoke_atoms(self) -> IntArray:
        return np.append(np.repeat(np.arange(self.columns), SPOKES), self.border)

    @cached_property
    def spoke_sides(self) -> IntArray:
        return np.append(np.tile([TOP, TOP, BOTTOM, BOTTOM], self.columns), [CREST, CREST])

    def local_directions(self, angles: FloatArray, hand: int) -> FloatArray:
        """Returns each spoke's direction (spokes, 3) in its atom's frame. `angles` are from the way the row runs."""
        sines, cosines = np.sin(angles)[:, None], np.cos(angles)[:, None]
        cones = np.broadcast_arrays(sines * np.cos(BEARINGS), sines * np.sin(BEARINGS), hand * cosines)
        return np.vstack([np.stack(cones, axis=2).reshape(-1, 3), [0, 0, -hand], [0, 0, hand]])

    def openings(self, angles: FloatArray, hand: int) -> FloatArray:
        """Returns the derivatives (spokes, 3) of `local_directions` with respect to each spoke's own angle."""
        return self.local_directions(angles + np.pi / 2, hand) * (self.spoke_sides != CREST)[:, None]

    @cached_property
    def corners(self) -> tuple[IntArray, IntArray]:
        rings = np.arange(SPOKES * self.columns).reshape(-1, SPOKES)
        beside = np.roll(rings, -1, axis=1)
        ahead, behind = (rings[:-1], beside[:-1], rings[1:]), (rings[1:], rings[:-1], beside[1:])
        corners = np.concatenate([np.stack(corner, axis=2).reshape(-1, 3) for corner in (ahead, behind)])
        return corners, np.ones(len(corners), dtype=int)

    @cached_property
    def _slopes(self) -> FloatArray:
        """Returns the matrix that takes values at the atoms to their spline's slopes there."""
        from scipy.interpolate import CubicSpline

        row = np.arange(self.columns)
        return np.asarray(CubicSpline(row, np.eye(self.columns), bc_type="natural")(row, 1))

    @cached_property
    def free_tangents(self) -> FloatArray:
        return np.pad(np.kron(self._slopes, np.eye(SPOKES)), (0, 2))

    @cached_property
    def written(self) -> Sampling:
        return self._swept(*WRITTEN)

    @cached_property
    def fitted(self) -> Sampling:
        return self._swept(*FITTED)

    def _swept(self, around: int, steps: int, cap_rings: int) -> Sampling:
        """Returns circles swept along Hermite curves through the spoke ends, closed by two halves of an ellipsoid."""
        from scipy.interpolate import CubicHermiteSpline

        row, same = np.arange(self.columns), np.eye(self.columns)
        latitudes = np.pi / 2 * np.arange(1, cap_rings + 1) / (cap_rings + 1)
        along = np.pad(np.arange(steps * row[-1] + 1) / steps, cap_rings, mode="edge")
        latitudes = np.concatenate([-latitudes[::-1], np.zeros(len(along) - 2 * cap_rings), latitudes])
        bearings = 2 * np.pi * np.arange(around) / around
        widths, heights = np.repeat(np.cos(latitudes), around), np.repeat(np.sin(latitudes), around)

        centre, circle = np.full((around, SPOKES), 1 / SPOKES), 2 / SPOKES * np.cos(bearings[:, None] - BEARINGS)
        places = CubicHermiteSpline(row, same, self._slopes)(along)
        ends = (1 - np.abs(heights))[:, None] * np.kron(places, centre) + widths[:, None] * np.kron(places, circle)
        corrections = np.kron(CubicHermiteSpline(row, 0 * same, same)(along), centre + circle)
        to_poles = np.maximum(np.outer(heights, [-1, 1]), 0)
        weights = np.hstack([ends, to_poles, corrections, 0 * to_poles])
        weights = np.vstack([weights, np.eye(2, weights.shape[1], ends.shape[1])])
        turned = widths * np.tile(np.exp(1j * bearings), len(along))
        coordinates = np.column_stack([turned.real, np.repeat(along, around), turned.imag])
        coordinates = np.vstack([coordinates, [0, 0, 0], [0, row[-1], 0]])

        rings, poles = np.arange(len(widths)).reshape(-1, around), len(widths) + np.arange(2)
        first = np.append(rings[cap_rings:-cap_rings:steps, :: around // SPOKES], poles)
        order = np.append(first, np.setdiff1d(np.arange(len(weights)), first))
        faces = QuadMesh(np.argsort(order)[_closed_quads(rings, poles)]).triangles
        coordinates = coordinates[order]
        return Sampling(Mesh.of(coordinates, faces), weights[order], coordinates, self._splines(coordinates))


def _closed_quads(rings: IntArray, poles: IntArray) -> IntArray:
    """Returns the outward quads between rings of vertices (rings, around), and from the outer rings to the poles."""
    beside = np.roll(rings, -1, axis=1)
    wall = np.stack([rings[:-1], beside[:-1], beside[1:], rings[1:]], axis=2).reshape(-1, 4)
    caps = [
        np.column_stack([np.full(len(ring) // 2, pole), ring[::2], ring[1::2], np.roll(ring, -2)[::2]])
        for pole, ring in zip(poles, (rings[0, ::-1], rings[-1]), strict=True)
    ]
    return np.concatenate([wall, *caps])
