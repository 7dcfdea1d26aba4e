"""How far a slab's frames are from the paper's, in which n is the sheet's normal and b the way of fastest narrowing.

Both directions are taken from differences along the grid's rows and columns.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots, lengths, unit
from morphfield.geometry.similarity import small_turns
from morphfield.medial.atoms import COORDINATES, RADIUS, SPATIAL_TURN
from morphfield.medial.cage import SLAB
from morphfield.medial.figure import Figure
from morphfield.medial.wall_cages import CUP, RING

# Where the radius falls by less than this for each unit of length, the narrowing has hardly a direction.
FLAT = 0.1


@lru_cache(maxsize=8)
def _differences(rows: int, columns: int, is_wall: bool) -> FloatArray:
    """Returns the weights (atoms, 2, atoms) that differentiate the atoms' values along the rows and the columns."""
    each_atom = np.eye(rows * columns).reshape(rows, columns, -1)
    along, across = (np.asarray(np.gradient(each_atom, axis=axis)) for axis in (1, 0))
    if is_wall:
        along = (np.roll(each_atom, -1, axis=1) - np.roll(each_atom, 1, axis=1)) / 2
        # A wall bends too much for a chord to give its direction at a rim.
        across = np.asarray(np.gradient(each_atom, axis=0, edge_order=2 if rows > 2 else 1))
    return np.stack([along, across], axis=2).reshape(rows * columns, 2, -1)


def has_sheet(figure: Figure) -> bool:
    """Returns whether the figure is a slab in space or a wall, and so has `SheetFrames`."""
    return figure.kind in {SLAB, RING, CUP} and figure.atoms.dim == 3


@dataclass(frozen=True)
class SheetFrames:
    """The directions that a slab's hubs and radii give to its atoms."""

    figure: Figure
    normals: FloatArray  # (atoms, 3), on the side of n
    gradient: FloatArray  # (atoms, 3, atoms): takes the atoms' values to their gradient on the sheet

    @classmethod
    def of(cls, figure: Figure) -> SheetFrames:
        differences = _differences(figure.rows, figure.columns, bool(figure.cage.period))
        tangents = differences @ figure.atoms.hubs
        normals = figure.hand * unit(np.cross(tangents[:, 0], tangents[:, 1]))
        return cls(figure, normals, np.linalg.pinv(tangents) @ differences)

    @cached_property
    def narrowing(self) -> FloatArray:
        """Returns the way (atoms, 3) in which the radius falls fastest, as long as its fall for each unit of length."""
        return -self.gradient @ self.figure.atoms.radii

    @property
    def tilts(self) -> FloatArray:
        """Returns each atom's angle between n and the sheet's normal, in radians."""
        return np.arccos(np.clip(dots(self.normals, self.figure.atoms.frames[..., 1]), -1, 1))

    @property
    def turns(self) -> FloatArray:
        """Returns each atom's angle between b and the narrowing, in radians."""
        return np.arccos(np.clip(dots(unit(self.narrowing), self.figure.atoms.frames[..., 0]), -1, 1))

    def departures(self) -> tuple[FloatArray, FloatArray]:
        """Returns n's two tilts and b's turn about n (atoms, 3), and their derivatives (atoms, 3, 9 · atoms).

        The turn fades where the narrowing is `FLAT`.
        """
        atoms, count = self.figure.atoms, len(self.normals)
        here = np.arange(count)
        across = atoms.frames[..., [0, 2]].mT
        tilts, narrowing = dots(across, self.normals[:, None]), dots(across, self.narrowing[:, None])
        steepness = np.maximum(lengths(narrowing), 1e-9)
        fading = steepness**2 / (steepness**2 + FLAT**2)
        sideways = (fading / steepness**2)[:, None] * narrowing[:, ::-1] * [-1, 1]

        # Each departure changes with a vector along one direction: the normal along b and b × n, and the narrowing.
        vectors = np.stack([self.normals, self.normals, self.narrowing], axis=1)
        directions = np.concatenate([across, sideways[:, None] @ across], axis=1)
        weights = directions @ self.gradient
        slopes = np.zeros((count, 3, count, COORDINATES[3]))
        slopes[..., :3] = -(weights * atoms.radii)[..., None] * vectors[:, :, None]
        slopes[:, 2, :, RADIUS] = -weights[:, 2] * atoms.radii
        turning = small_turns(directions @ atoms.frames)
        slopes[here, :, here, SPATIAL_TURN] = ((vectors @ atoms.frames)[:, :, None] @ turning)[:, :, 0]
        turns = fading * np.arctan2(narrowing[:, 1], narrowing[:, 0])
        return np.column_stack([tilts, turns]), slopes.reshape(count, 3, -1)
