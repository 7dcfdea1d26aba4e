"""A figure: a grid of atoms, its implied boundary, and the test of its legality."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from morphfield.geometry.arrays import FloatArray, IntArray, crosses, dots, lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Solid
from morphfield.geometry.similarity import Similarity
from morphfield.medial.atoms import Atoms
from morphfield.medial.boundary import Boundary
from morphfield.medial.cage import CREST, SLAB, Cage
from morphfield.medial.cages import cage_of
from morphfield.medial.coordinates import from_space, to_space
from morphfield.medial.tube_cage import TUBE, Tube

# Shares of the spokes' length at which they are checked for crossing.
DEPTHS = np.array([0.0, 0.5, 1.0])


@dataclass(frozen=True)
class Figure:
    rows: int
    columns: int
    atoms: Atoms  # (rows · columns,), row by row
    kind: str = SLAB  # which cage its grid has

    def __reduce__(self) -> tuple[object, ...]:
        return Figure, (self.rows, self.columns, self.atoms, self.kind)

    @property
    def cage(self) -> Cage:
        return cage_of(self.rows, self.columns, self.kind)

    def transformed(self, transform: Similarity) -> Figure:
        return replace(self, atoms=self.atoms.transformed(transform))

    @cached_property
    def local_directions(self) -> FloatArray:
        """Returns each spoke's direction (spokes, 3) in its atom's frame."""
        if isinstance(self.cage, Tube):
            return self.cage.local_directions(self.atoms.angles, self.hand)
        sides = self.cage.spoke_sides
        angles = self.atoms.angles[self.cage.spoke_atoms] * sides
        return np.column_stack([np.cos(angles), np.sin(angles), np.zeros(len(sides))])[:, : self.atoms.dim]

    @cached_property
    def directions(self) -> FloatArray:
        """Returns each spoke's unit direction (spokes, 3) in space."""
        return np.einsum("kij,kj->ki", self.atoms.frames[self.cage.spoke_atoms], self.local_directions)

    @cached_property
    def spokes(self) -> FloatArray:
        """Returns (spokes, 3) vectors: the bottom ones row by row, the top ones, then the crest's round the border."""
        owners = self.cage.spoke_atoms
        stretch = np.where(self.cage.spoke_sides == CREST, self.atoms.elongations[owners], 1)
        return (self.atoms.radii[owners] * stretch)[:, None] * self.directions

    @property
    def spoke_hubs(self) -> FloatArray:
        return self.atoms.hubs[self.cage.spoke_atoms]

    @cached_property
    def free_tangents(self) -> FloatArray:
        """Returns the tangents (spokes, 2, 3) at the ends, before they are turned across the spokes."""
        return (self.cage.free_tangents @ (self.spoke_hubs + self.spokes)).reshape(len(self.spokes), -1, self.atoms.dim)

    @cached_property
    def controls(self) -> FloatArray:
        """Returns the spoke ends and then the tangents' corrections, to which a `Sampling`'s weights apply."""
        corrections = -dots(self.free_tangents, self.directions[:, None])[..., None] * self.directions[:, None]
        return np.concatenate([self.spoke_hubs + self.spokes, corrections.reshape(-1, self.atoms.dim)])

    @cached_property
    def hand(self) -> int:
        """Returns 1, or −1 if the grid runs the other way about n, as it does after a mirror."""
        if self.atoms.dim == 2:
            turns = np.linalg.det(np.stack([np.diff(self.atoms.hubs, axis=0), self.atoms.frames[1:, :, 1]], axis=1))
            return 1 if turns.sum() >= 0 else -1
        if self.kind == TUBE:
            return 1 if dots(np.diff(self.atoms.hubs, axis=0), self.atoms.frames[1:, :, 2]).sum() >= 0 else -1
        quads = self.cage.sheet
        a, b, c, d = self.atoms.hubs[quads.T]
        return 1 if dots(np.cross(c - a, d - b), self.atoms.frames[quads, :, 1].sum(axis=1)).sum() >= 0 else -1

    @cached_property
    def boundary(self) -> Boundary:
        sampling = self.cage.written
        mesh = sampling.mesh(self.controls)
        mesh = mesh.inside_out() if self.hand < 0 and isinstance(mesh, Mesh) else mesh
        radii = np.exp(sampling.from_atoms @ np.log(self.atoms.radii))
        # At the spoke ends the smooth surface's normal is known exactly; elsewhere the triangles' is taken.
        known = self.directions if isinstance(mesh, Mesh) else self.directions[:0]
        normals = np.concatenate([known, mesh.vertex_normals[len(known) :]])
        hubs = sampling.from_atoms @ self.atoms.hubs
        return Boundary(mesh, sampling.coordinates, radii, hubs, normals, self.cage.period)

    @cached_property
    def coarse_boundary(self) -> Solid:
        """Returns the boundary with fewer vertices. It is for fitting, where figures are never mirrored."""
        return self.cage.fitted.mesh(self.controls)

    def to_space(self, coordinates: ArrayLike) -> FloatArray:
        """Returns the points (n, 3) with the figure coordinates (u, v, t, depth)."""
        return to_space(self.boundary, coordinates)

    def from_space(self, points: ArrayLike) -> FloatArray:
        """Returns the figure coordinates (n, 4) of points in or near the solid."""
        return from_space(self.boundary, points)

    @cached_property
    def corners(self) -> Corners:
        return Corners.of(self)

    @property
    def is_legal(self) -> bool:
        """Returns whether the radii are positive, the sheet does not fold, and no spokes cross."""
        return bool((self.atoms.radii > 0).all() and (self.hand * self.corners.margins > 0).all())


@dataclass(frozen=True)
class Corners:
    """Every corner of the cage at every depth, as its spoke and its two edges.

    Their triple product is positive when the sheet is unfolded and the spokes have not crossed by that depth, which is
    the discrete form of r·κ < 1. An edge is the difference of two hubs plus `reaches` times that of their spokes.
    """

    spokes: IntArray  # (corners, 3): numbers of the spoke at the corner and of the two beside it
    reaches: FloatArray  # (corners, 2)
    vectors: FloatArray  # (corners, 3, 3): the two edges and the spoke
    scales: FloatArray  # (corners,): one over the lengths that the three have on the sheet, with the sign that is legal

    @classmethod
    def of(cls, figure: Figure) -> Corners:
        corners, signs = figure.cage.corners
        owners = figure.cage.spoke_atoms
        spokes = np.tile(corners, (len(DEPTHS), 1))
        # Two spokes of one atom fan out from a point, so their edge has the same direction at every depth.
        fans = owners[spokes[:, 1:]] == owners[spokes[:, :1]]
        reaches = np.where(fans, 1, np.repeat(DEPTHS, len(corners))[:, None])
        hubs, arms = figure.spoke_hubs[spokes], figure.spokes[spokes]
        on_sheet = hubs[:, 1:] - hubs[:, :1]
        edges = on_sheet + reaches[..., None] * (arms[:, 1:] - arms[:, :1])
        sizes = np.where(fans, lengths(arms[:, :1]), lengths(on_sheet)).prod(axis=1) * lengths(arms[:, 0])
        return cls(
            spokes,
            reaches,
            np.concatenate([edges, arms[:, :1]], axis=1),
            np.tile(signs, len(DEPTHS)) / np.maximum(sizes, 1e-300),
        )

    @cached_property
    def volumes(self) -> FloatArray:
        """Returns the triple product at each corner."""
        return dots(self.vectors[:, 0], cofactors(self.vectors)[:, 0])

    @cached_property
    def margins(self) -> FloatArray:
        """Returns the triple products without units, which are positive where an unmirrored figure is legal."""
        return self.volumes * self.scales


def cofactors(rows: FloatArray) -> FloatArray:
    """Returns the derivatives of the determinants of matrices (n, dim, dim)."""
    if rows.shape[1] == 2:
        return rows[:, ::-1, ::-1] * [[1, -1], [-1, 1]]
    return crosses(rows[:, [1, 2, 0]], rows[:, [2, 0, 1]])
