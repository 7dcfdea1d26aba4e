"""All that depends only on a figure's grid: its spokes, and the matrices that turn their ends into a boundary.

The spoke ends are the corners of a closed quad cage: the bottom grid, the top grid, and the ring of crest ends between
them. One Catmull-Clark control point for each end would leave the normals several degrees off. So the cage is
subdivided twice, and the control points are the smoothest that meet every end and two tangents at it. (After one
subdivision the tangents around a closed ring are not independent.) The boundary is then a fixed matrix times the ends
and the corrections that turn those tangents across the spokes.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.geometry.mesh import Mesh, Topology
from morphfield.medial.subdivision import QuadMesh

BOTTOM, CREST, TOP = -1, 0, 1
FEWEST_WRITTEN_VERTICES = 2000
FEWEST_FITTED_VERTICES = 600
MOST_ATOMS = 200


@dataclass(frozen=True)
class Sampling:
    """The boundary at one level of subdivision. Its first vertices are the spoke ends, in their order."""

    topology: Topology
    weights: FloatArray  # (vertices, 3 · spokes): of the ends, and then of two tangent corrections each
    coordinates: FloatArray  # (vertices, 3): u along the rows, v along the columns, t from −1 (bottom) to 1 (top)
    from_atoms: FloatArray  # (vertices, atoms): the spline that interpolates the atoms' values at each (u, v)

    def mesh(self, controls: FloatArray) -> Mesh:
        return Mesh(self.weights @ controls, self.topology)

    @cached_property
    def quad_edges(self) -> IntArray:
        """(edges, 2): those of the triangles, less each quad's diagonal."""
        sides = self.topology.half_edges.reshape(-1, 6, 2)[:, [0, 1, 4, 5]].reshape(-1, 2)
        return sides[sides[:, 0] < sides[:, 1]]

    @property
    def probes(self) -> IntArray:
        """The vertices at which a boundary is compared with a surface."""
        return np.linspace(0, self.topology.vertex_count - 1, FEWEST_FITTED_VERTICES).astype(int)


@dataclass(frozen=True)
class Cage:
    rows: int
    columns: int

    @cached_property
    def border(self) -> IntArray:
        """The border's atoms in order: from (0, 0) along row 0, down the last column, and back."""
        grid = self._grid
        return np.concatenate([grid[0, :-1], grid[:-1, -1], grid[-1, :0:-1], grid[:0:-1, 0]])

    @property
    def _grid(self) -> IntArray:
        return np.arange(self.rows * self.columns).reshape(self.rows, self.columns)

    @cached_property
    def spoke_atoms(self) -> IntArray:
        return np.concatenate([self._grid.ravel(), self._grid.ravel(), self.border])

    @cached_property
    def spoke_sides(self) -> IntArray:
        return np.repeat([BOTTOM, TOP, CREST], [self._grid.size, self._grid.size, len(self.border)])

    @cached_property
    def neighbours(self) -> IntArray:
        """(pairs, 2): atoms that are next to each other in a row or a column."""
        grid = self._grid
        pairs = (grid[:, :-1], grid[:, 1:]), (grid[:-1], grid[1:])
        return np.concatenate([np.column_stack([one.ravel(), other.ravel()]) for one, other in pairs])

    @cached_property
    def sheet(self) -> IntArray:
        """The medial sheet's quads. Unless a figure is mirrored, they run anticlockwise about n, as in Pablo."""
        grid = self._grid
        return np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2).reshape(-1, 4)

    @cached_property
    def mesh(self) -> QuadMesh:
        atoms = self._grid.size
        bottom, top, crest = self.border, atoms + self.border, 2 * atoms + np.arange(len(self.border))
        walls = [
            np.column_stack([high, low, np.roll(low, -1), np.roll(high, -1)])
            for high, low in ((top, crest), (crest, bottom))
        ]
        return QuadMesh(np.concatenate([self.sheet[:, ::-1], atoms + self.sheet, *walls]))

    @property
    def net(self) -> QuadMesh:
        return self.mesh.refined.refined

    @cached_property
    def _controls(self) -> tuple[FloatArray, FloatArray]:
        """The control points' weights, and the tangents (2 · spokes, spokes) that the ends alone would give."""
        from scipy.sparse.linalg import splu

        net, spokes = self.net, len(self.spoke_atoms)
        bending, ends, tangents = net.laplacian @ net.limit(), net.limit()[:spokes], net.tangents(spokes)

        def smoothest(conditions: sparse.csr_array) -> FloatArray:
            system = sparse.block_array([[bending.T @ bending, conditions.T], [conditions, None]], format="csc")
            return splu(system).solve(np.eye(system.shape[0], conditions.shape[0], -net.count))[: net.count]

        through_ends = smoothest(ends)
        corrections = smoothest(sparse.vstack([ends, tangents], format="csr"))[:, spokes:]
        return np.hstack([through_ends, corrections]), tangents @ through_ends

    @property
    def free_tangents(self) -> FloatArray:
        return self._controls[1]

    def sampling(self, fewest_vertices: int) -> Sampling:
        from scipy.interpolate import make_interp_spline

        mesh, weights = self.net, self._controls[0]
        coordinates = (
            self.mesh.refined.linear_step()
            @ self.mesh.linear_step()
            @ np.column_stack([*np.divmod(self.spoke_atoms, self.columns), self.spoke_sides])
        )
        while mesh.count < fewest_vertices:
            mesh, weights, coordinates = mesh.refined, mesh.smooth_step() @ weights, mesh.linear_step() @ coordinates
        across, along = (
            make_interp_spline(np.arange(size), np.eye(size), k=min(3, size - 1))(at)
            for size, at in zip((self.rows, self.columns), coordinates.T, strict=False)
        )
        from_atoms = (across[:, :, None] * along[:, None]).reshape(mesh.count, -1)
        return Sampling(Topology(mesh.triangles, mesh.count), mesh.limit() @ weights, coordinates, from_atoms)

    @cached_property
    def written(self) -> Sampling:
        return self.sampling(FEWEST_WRITTEN_VERTICES)

    @cached_property
    def fitted(self) -> Sampling:
        return self.sampling(FEWEST_FITTED_VERTICES)

    @cached_property
    def bending(self) -> FloatArray:
        """A square matrix that takes the controls to numbers whose sum of squares is the boundary's roughness."""
        topology = self.fitted.topology
        rough = self.fitted.weights - topology.neighbour_mean @ self.fitted.weights
        rough = rough - topology.neighbour_mean @ rough
        return np.linalg.qr(rough, mode="r") * topology.vertex_count**1.5 / 1000

    @cached_property
    def laplacian(self) -> FloatArray:
        """Of the graph of neighbouring atoms."""
        entries = (
            np.tile([1.0, -1.0], len(self.neighbours)),
            self.neighbours.ravel(),
            np.arange(0, self.neighbours.size + 1, 2),
        )
        differences = sparse.csr_array(entries, shape=(len(self.neighbours), self._grid.size))
        return (differences.T @ differences).toarray()


def check_grid(rows: int, columns: int) -> None:
    if min(rows, columns) < 2 or rows * columns > MOST_ATOMS:
        raise InputError(
            f"a grid of {rows}×{columns} atoms cannot be used; it needs 2 or more each way and {MOST_ATOMS} at most"
        )


@lru_cache(maxsize=4)
def cage_of(rows: int, columns: int) -> Cage:
    return Cage(rows, columns)
