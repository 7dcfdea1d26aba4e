"""All that depends only on a figure's grid: its spokes, and the matrices that turn their ends into a boundary.

The spoke ends are the corners of a closed quad cage: the bottom grid, the top grid, and the ring of crest ends between
them. One Catmull-Clark control point for each end would leave the normals several degrees off. So the cage is
subdivided twice, and the control points are the smoothest that meet every end and two tangents at it. (After one
subdivision the tangents around a closed ring are not independent.) The boundary is then a fixed matrix times the ends
and the corrections that turn those tangents across the spokes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Solid
from morphfield.medial.subdivision import QuadMesh

BOTTOM, CREST, TOP = -1, 0, 1
SLAB = "slab"
FEWEST_WRITTEN_VERTICES = 2000
FEWEST_FITTED_VERTICES = 600
MOST_ATOMS = 200


@dataclass(frozen=True)
class Sampling:
    """The boundary at one level of subdivision. A surface's first vertices are the spoke ends, in their order."""

    cells: Solid  # only its connectivity counts
    weights: FloatArray  # (vertices, 3 · spokes): of the ends, and then of two tangent corrections each
    coordinates: FloatArray  # (vertices, 3): u along the rows, v along the columns, t from −1 (bottom) to 1 (top)
    from_atoms: FloatArray  # (vertices, atoms): the spline that interpolates the atoms' values at each (u, v)

    def mesh(self, controls: FloatArray) -> Solid:
        """Returns the boundary that a figure's `controls` imply."""
        # One axis at a time is twice as quick as a product with so thin a matrix.
        return self.cells.moved(np.stack([self.weights @ axis for axis in controls.T.copy()], axis=1))

    @cached_property
    def quad_edges(self) -> IntArray:
        """Returns the quads' sides (edges, 2), which are the triangles' edges less each quad's diagonal."""
        if not isinstance(self.cells, Mesh):
            return self.cells.cells
        sides = self.cells.topology.half_edges.reshape(-1, 6, 2)[:, [0, 1, 4, 5]].reshape(-1, 2)
        return sides[sides[:, 0] < sides[:, 1]]

    @cached_property
    def probes(self) -> IntArray:
        """Returns the vertices that the dense correspondence holds in place."""
        return np.linspace(0, len(self.weights) - 1, min(FEWEST_FITTED_VERTICES, len(self.weights))).astype(int)

    @cached_property
    def nearest_atoms(self) -> IntArray:
        """Returns, for each vertex, the atom that has the most weight there."""
        return self.from_atoms.argmax(axis=1)


@dataclass(frozen=True)
class Cage:
    """The connectivity of the spoke ends of a grid of atoms."""

    rows: int
    columns: int

    @cached_property
    def border(self) -> IntArray:
        """Returns the border's atoms in order: from (0, 0) along row 0, down the last column, and back."""
        grid = self._grid
        return np.concatenate([grid[0, :-1], grid[:-1, -1], grid[-1, :0:-1], grid[:0:-1, 0]])

    @property
    def _grid(self) -> IntArray:
        return np.arange(self.rows * self.columns).reshape(self.rows, self.columns)

    @property
    def period(self) -> int:
        """Returns the range after which v comes round again, or zero if the rows do not close."""
        return 0

    @property
    def _joined_grid(self) -> IntArray:
        """Returns the grid, with its first column again at the end if the rows close."""
        return self._grid

    @property
    def _next_on_border(self) -> IntArray:
        """Returns, for each place in `border`, the place that follows it."""
        return np.roll(np.arange(len(self.border)), -1)

    @cached_property
    def spoke_atoms(self) -> IntArray:
        """Returns each spoke's atom. The bottom spokes come first, then the top ones, then the crest's."""
        return np.concatenate([self._grid.ravel(), self._grid.ravel(), self.border])

    @cached_property
    def spoke_sides(self) -> IntArray:
        """Returns BOTTOM, TOP or CREST for each spoke."""
        return np.repeat([BOTTOM, TOP, CREST], [self._grid.size, self._grid.size, len(self.border)])

    @cached_property
    def neighbours(self) -> IntArray:
        """Returns the pairs (pairs, 2) of atoms that are next to each other in a row or a column."""
        grid = self._grid
        pairs = (grid[:, :-1], grid[:, 1:]), (grid[:-1], grid[1:])
        return np.concatenate([np.column_stack([first.ravel(), second.ravel()]) for first, second in pairs])

    @cached_property
    def sheet(self) -> IntArray:
        """Returns the medial sheet's quads.

        Unless a figure is mirrored, they run anticlockwise about n, as in Pablo.
        """
        grid = self._joined_grid
        return np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2).reshape(-1, 4)

    @cached_property
    def mesh(self) -> QuadMesh:
        """Returns the closed quad mesh whose vertices are the spoke ends."""
        atoms = self._grid.size
        bottom, top, crest = self.border, atoms + self.border, 2 * atoms + np.arange(len(self.border))
        walls = [
            np.column_stack([high, low, low[self._next_on_border], high[self._next_on_border]])
            for high, low in ((top, crest), (crest, bottom))
        ]
        return QuadMesh(np.concatenate([self.sheet[:, ::-1], atoms + self.sheet, *walls]))

    @cached_property
    def corners(self) -> tuple[IntArray, IntArray]:
        """Returns each spoke with its neighbours in one cell (corners, dim), and the sign of their orientation."""
        quads = self.mesh.quads
        corners = np.stack([quads, np.roll(quads, -1, axis=1), np.roll(quads, 1, axis=1)], axis=2).reshape(-1, 3)
        return corners, np.ones(len(corners), dtype=int)

    @property
    def _halved(self) -> QuadMesh:
        """Returns the cage subdivided once."""
        return self.mesh.refined

    @property
    def _spoke_places(self) -> FloatArray:
        """Returns the values at the spoke ends that are interpolated to give `_coordinates`."""
        return np.column_stack([*np.divmod(self.spoke_atoms, self.columns), self.spoke_sides])

    @property
    def _halved_places(self) -> FloatArray:
        return self.mesh.linear_step() @ self._spoke_places

    def _coordinates(self, places: FloatArray) -> FloatArray:
        """Returns the (u, v, t) of interpolated places."""
        return places

    @property
    def net(self) -> QuadMesh:
        """Returns the mesh of the control points, which is the cage subdivided twice."""
        return self._halved.refined

    @cached_property
    def _controls(self) -> tuple[FloatArray, FloatArray]:
        """Returns the control points' weights, and the tangents (2 · spokes, spokes) that the ends alone would give."""
        from scipy.sparse.linalg import splu

        net, spokes = self.net, len(self.spoke_atoms)
        bending = net.laplacian @ net.limit()
        ends, tangents = net.limit()[:spokes], net.tangents(spokes)

        def smoothest(conditions: sparse.csr_array, wanted: int) -> FloatArray:
            """Returns the smoothest net for a unit value of each of the last `wanted` conditions."""
            system = sparse.block_array([[bending.T @ bending, conditions.T], [conditions, None]], format="csc")
            return splu(system).solve(np.eye(system.shape[0], wanted, wanted - system.shape[0]))[: net.count]

        through_ends = smoothest(ends, spokes)
        corrections = smoothest(sparse.vstack([ends, tangents], format="csr"), tangents.shape[0])
        return np.hstack([through_ends, corrections]), tangents @ through_ends

    @property
    def free_tangents(self) -> FloatArray:
        """Returns the matrix that takes the spoke ends to the tangents there, before any correction."""
        return self._controls[1]

    def sampling(self, fewest_vertices: int) -> Sampling:
        """Returns the coarsest subdivision of the `net` that has at least this many vertices."""
        mesh, weights = self.net, self._controls[0]
        places = self._halved.linear_step() @ self._halved_places
        while mesh.count < fewest_vertices:
            weights = mesh.smooth_step() @ weights
            places = mesh.linear_step() @ places
            mesh = mesh.refined
        coordinates = self._coordinates(places)
        return Sampling(
            Mesh.of(coordinates, mesh.triangles), mesh.limit() @ weights, coordinates, self._splines(coordinates)
        )

    def _splines(self, coordinates: FloatArray) -> FloatArray:
        """Returns the weights (vertices, atoms) that interpolate the atoms' values at each vertex's (u, v)."""
        from scipy.interpolate import make_interp_spline

        across, along = (
            make_interp_spline(np.arange(size), np.eye(size), k=min(3, size - 1))(positions)
            for size, positions in zip((self.rows, self.columns), coordinates.T, strict=False)
        )
        return (across[:, :, None] * along[:, None]).reshape(len(coordinates), -1)

    @cached_property
    def written(self) -> Sampling:
        """Returns the fine sampling, in which boundaries are reported."""
        return self.sampling(FEWEST_WRITTEN_VERTICES)

    @cached_property
    def fitted(self) -> Sampling:
        """Returns the coarse sampling, which is used while fitting."""
        return self.sampling(FEWEST_FITTED_VERTICES)

    @cached_property
    def bending(self) -> FloatArray:
        """Returns a square matrix that takes the controls to numbers whose squares sum to the boundary's roughness."""
        rough, cells = self.fitted.weights, self.fitted.cells
        for _ in range(2):
            rough = rough - neighbour_mean(cells) @ rough
        # The powers make it an integral, which does not depend on the number of vertices.
        scale = len(rough) ** 1.5 / 1000 if isinstance(cells, Mesh) else len(rough) ** 3.5 / 1e6
        return np.linalg.qr(rough, mode="r") * scale

    @cached_property
    def laplacian(self) -> FloatArray:
        """Returns the Laplacian (atoms, atoms) of the graph of neighbouring atoms."""
        entries = (
            np.tile([1.0, -1.0], len(self.neighbours)),
            self.neighbours.ravel(),
            np.arange(0, self.neighbours.size + 1, 2),
        )
        differences = sparse.csr_array(entries, shape=(len(self.neighbours), self._grid.size))
        return (differences.T @ differences).toarray()


@dataclass(frozen=True)
class Chain(Cage):
    """The cage of one row of atoms in the plane, whose two end atoms have a crest.

    Its boundary is the Hermite curve through the spoke ends, with a spline's tangents turned across the spokes.
    """

    @cached_property
    def border(self) -> IntArray:
        return np.array([0, self.columns - 1])

    @cached_property
    def ring(self) -> IntArray:
        """Returns the spokes in their order around the boundary."""
        row = np.arange(self.columns)
        return np.concatenate([row, [2 * self.columns + 1], self.columns + row[::-1], [2 * self.columns]])

    @cached_property
    def corners(self) -> tuple[IntArray, IntArray]:
        pairs = [np.column_stack([self.ring, np.roll(self.ring, step)]) for step in (-1, 1)]
        return np.vstack(pairs), np.repeat([-1, 1], len(self.ring))

    @cached_property
    def free_tangents(self) -> FloatArray:
        ahead, behind = (np.roll(np.eye(len(self.ring)), step, axis=1) for step in (1, -1))
        around = np.linalg.solve(4 * np.eye(len(ahead)) + ahead + behind, 3 * (ahead - behind))
        order = np.argsort(self.ring)
        return around[np.ix_(order, order)]

    def sampling(self, fewest_vertices: int) -> Sampling:
        """Returns the Hermite curve, sampled with about an eighth as many vertices as a surface would have."""
        count = len(self.ring)
        steps = max(3, -(-fewest_vertices // 8 // count))
        t = np.arange(steps)[:, None] / steps
        here, there = self.ring[:, None], np.roll(self.ring, -1)[:, None]
        starts, ends = np.eye(count)[here], np.eye(count)[there]
        places = (starts + t**2 * (3 - 2 * t) * (ends - starts)).reshape(-1, count)
        slopes = (t * (1 - t) * ((1 - t) * starts - t * ends)).reshape(-1, count)
        spoke_coordinates = np.column_stack([0 * self.spoke_atoms, self.spoke_atoms, self.spoke_sides])
        coordinates = (starts + t * (ends - starts)).reshape(-1, count) @ spoke_coordinates
        weights = np.hstack([places + slopes @ self.free_tangents, slopes])
        return Sampling(Outline(coordinates[:, 1:]), weights, coordinates, self._splines(coordinates))


def neighbour_mean(shape: Solid) -> sparse.csr_array:
    """Returns the matrix that replaces each vertex's value by the mean of its neighbours'."""
    if isinstance(shape, Mesh):
        return shape.topology.neighbour_mean
    return sparse.csr_array((np.full(shape.cells.size, 0.5), (shape.cells.ravel(), shape.cells[:, ::-1].ravel())))


def check_grid(rows: int, columns: int, dim: int = 3) -> None:
    """Raises an InputError unless a figure in this dimension can have this grid."""
    if dim == 2 and not (rows == 1 and 3 <= columns <= MOST_ATOMS):
        raise InputError(f"an outline or a tube takes one row of 3 to {MOST_ATOMS} atoms; use a `grid` such as 1x16")
    if dim == 3 and (min(rows, columns) < 2 or rows * columns > MOST_ATOMS):
        raise InputError(
            f"a grid of {rows}×{columns} atoms cannot be used; it needs 2 or more each way and {MOST_ATOMS} at most"
        )
