"""The cages of walls, whose rows close on themselves: a ring has two rims, and a cup has one rim and an apex."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.medial.cage import BOTTOM, TOP, Cage
from morphfield.medial.subdivision import QuadMesh

RING, CUP = "ring", "cup"
# The coordinate u of a cup's apex. Its first row of atoms is then as far across as rows are apart.
APEX = -0.5


@dataclass(frozen=True)
class Ring(Cage):
    """The cage of a grid whose last column lies beside its first. Its first and last rows have a crest."""

    @property
    def period(self) -> int:
        return self.columns

    @property
    def _rims(self) -> list[IntArray]:
        """Returns the atoms of each rim, in the direction in which the sheet's quads run along it."""
        return [self._grid[0], self._grid[-1, ::-1]]

    @property
    def _joined_grid(self) -> IntArray:
        return np.column_stack([self._grid, self._grid[:, 0]])

    @cached_property
    def border(self) -> IntArray:
        return np.concatenate(self._rims)

    @cached_property
    def neighbours(self) -> IntArray:
        return np.concatenate([Cage(self.rows, self.columns).neighbours, self._grid[:, [-1, 0]]])

    @property
    def _next_on_border(self) -> IntArray:
        return np.roll(np.arange(len(self.border)).reshape(-1, self.columns), -1, axis=1).ravel()

    @property
    def _spoke_places(self) -> FloatArray:
        """Returns u, the cosine and sine of the angle around the wall, and t. Unlike v, these have no seam."""
        rows, columns = np.divmod(self.spoke_atoms, self.columns)
        angles = 2 * np.pi * columns / self.columns
        return np.column_stack([rows, np.cos(angles), np.sin(angles), self.spoke_sides])

    def _coordinates(self, places: FloatArray) -> FloatArray:
        turns = np.arctan2(places[:, 2], places[:, 1]) / (2 * np.pi)
        return np.column_stack([places[:, 0], np.round(turns * self.columns, 9) % self.columns, places[:, 3]])

    def _around(self, v: FloatArray) -> FloatArray:
        """Returns the weights (n, columns) of the periodic spline through a row."""
        from scipy.interpolate import CubicSpline

        knots = np.arange(self.columns + 1)
        return CubicSpline(knots, np.eye(self.columns)[knots % self.columns], bc_type="periodic")(v)

    def _splines(self, coordinates: FloatArray) -> FloatArray:
        from scipy.interpolate import CubicSpline

        across = CubicSpline(np.arange(self.rows), np.eye(self.rows))(coordinates[:, 0])
        return (across[:, :, None] * self._around(coordinates[:, 1])[:, None]).reshape(len(coordinates), -1)


@dataclass(frozen=True)
class Cup(Ring):
    """A ring whose first row has no crest. The boundary closes smoothly over that row, on either side of the sheet."""

    @property
    def _rims(self) -> list[IntArray]:
        return [self._grid[-1, ::-1]]

    @cached_property
    def _halved(self) -> QuadMesh:
        """Returns the cage subdivided once, with each of its two holes closed by quads around a new vertex."""
        halved, caps = self.mesh.refined, []
        for number, hole in enumerate((self._grid[0], self._grid.size + self._grid[0, ::-1])):
            middles = self.mesh.middles(hole, np.roll(hole, -1))
            caps.append(
                np.column_stack([hole, middles, np.full(len(hole), halved.count + number), np.roll(middles, 1)])
            )
        return QuadMesh(np.concatenate([halved.quads, *caps]))

    @property
    def _halved_places(self) -> FloatArray:
        return np.vstack([super()._halved_places, [APEX, 0, 0, BOTTOM], [APEX, 0, 0, TOP]])

    def _splines(self, coordinates: FloatArray) -> FloatArray:
        from scipy.interpolate import CubicSpline

        across = CubicSpline(np.append(APEX, np.arange(self.rows)), np.eye(self.rows + 1))(coordinates[:, 0])
        weights = across[:, 1:, None] * self._around(coordinates[:, 1])[:, None]
        # The value at the apex is that of the even parabola through the means of the first two rows.
        weights[:, :2] += across[:, :1, None] * np.array([[9 / 8], [-1 / 8]]) / self.columns
        return weights.reshape(len(coordinates), -1)
