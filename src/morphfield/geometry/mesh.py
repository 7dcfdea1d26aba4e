"""Triangle meshes. Connectivity is kept apart from positions, so that a cohort shares one `Topology`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from pykdtree.kdtree import KDTree
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from morphfield.geometry.arrays import FloatArray, IntArray, crosses, dots, lengths, sum_by, unit
from morphfield.geometry.similarity import Similarity

# Steps of a low-discrepancy sequence in the unit square: the inverse powers of the plastic number.
_SEQUENCE_STEPS = np.array([0.7548776662466927, 0.5698402909980532])


@dataclass(frozen=True)
class Topology:
    """A topology says which vertices make which triangles.

    Half-edge 3f + k runs from corner k of face f to the next corner.
    """

    faces: IntArray  # (faces, 3)
    vertex_count: int

    @property
    def half_edges(self) -> IntArray:
        """Returns the start and end vertex of each half-edge, (3 · faces, 2)."""
        return self.faces.take([0, 1, 1, 2, 2, 0], axis=1).reshape(-1, 2)

    @cached_property
    def _edge_table(self) -> tuple[IntArray, IntArray, IntArray]:
        """Returns the half-edges sorted by edge, where each edge begins in that order, and how many each has."""
        start, end = self.half_edges.T
        keys = np.minimum(start, end) * self.vertex_count + np.maximum(start, end)
        order = np.argsort(keys)
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        return order, firsts, np.diff(firsts, append=len(keys))

    @cached_property
    def edges(self) -> IntArray:
        """Returns the two vertices of each edge (edges, 2), with the lower number first."""
        order, firsts, _ = self._edge_table
        start, end = self.half_edges.take(order[firsts], axis=0).T
        return np.column_stack([np.minimum(start, end), np.maximum(start, end)])

    @cached_property
    def border(self) -> IntArray:
        """Returns the half-edges (n, 2) that have no face on their other side."""
        order, firsts, uses = self._edge_table
        return self.half_edges[np.sort(order[firsts[uses == 1]])]

    @cached_property
    def twins(self) -> IntArray:
        """Returns the two half-edges (n, 2) of each edge that lies between exactly two faces."""
        order, firsts, uses = self._edge_table
        half, twin = order[firsts[uses == 2]], order[firsts[uses == 2] + 1]
        return np.column_stack([np.minimum(half, twin), np.maximum(half, twin)])

    @cached_property
    def hinges(self) -> IntArray:
        """Returns four vertices (4, n) for each pair of `twins`: the edge's ends, and the two corners that face it."""
        halves, corners = self.twins.T, self.faces.ravel()
        return np.concatenate([corners[halves], corners[halves - halves % 3 + (halves + 2) % 3]])

    @property
    def is_closed_manifold(self) -> bool:
        """Returns whether every edge lies between exactly two faces."""
        return bool((self._edge_table[2] == 2).all())

    @property
    def genus(self) -> int:
        """Returns the number of tunnels through a manifold."""
        openings = int(self.border_loops.max(initial=-1)) + 1
        return (2 * self.piece_count - openings - (self.vertex_count - len(self.edges) + len(self.faces))) // 2

    @cached_property
    def vertex_pieces(self) -> IntArray:
        """Returns the number of the connected piece that each vertex belongs to."""
        return connected_components(self.adjacency, directed=False)[1]

    @property
    def piece_count(self) -> int:
        return int(self.vertex_pieces.max(initial=-1)) + 1

    @cached_property
    def border_loops(self) -> IntArray:
        """Returns, for each half-edge of the border, the number of the opening that it runs around."""
        start, end = self.border.T
        if not len(start):
            return start
        rims = sparse.coo_array((np.ones(len(start)), (start, end)), shape=(self.vertex_count,) * 2)
        return np.unique(connected_components(rims, directed=False)[1][start], return_inverse=True)[1]

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """Returns the matrix (vertices, vertices) that is one where an edge joins two vertices."""
        start, end = self.edges.T
        entries = np.ones(2 * len(start)), (np.r_[start, end], np.r_[end, start])
        return sparse.csr_array(entries, shape=(self.vertex_count, self.vertex_count))

    @cached_property
    def incidence(self) -> sparse.csc_array:
        """Returns the matrix (vertices, faces) that is one where the vertex is a corner of the face."""
        entries = np.ones(self.faces.size), self.faces.ravel(), np.arange(0, self.faces.size + 1, 3)
        return sparse.csc_array(entries, shape=(self.vertex_count, len(self.faces)))

    @cached_property
    def neighbour_mean(self) -> sparse.csr_array:
        """Returns the matrix that replaces each vertex's value by the mean of its neighbours'."""
        return sparse.diags_array(1 / np.maximum(self.adjacency.sum(axis=1), 1)) @ self.adjacency

    def face_pieces(self) -> IntArray:
        """Returns the number of the piece that each face belongs to. Pieces are joined along edges."""
        face, neighbour = (self.twins // 3).T
        touching = sparse.coo_array((np.ones(len(face)), (face, neighbour)), shape=(len(self.faces),) * 2)
        return connected_components(touching, directed=False)[1]


@dataclass(frozen=True)
class Mesh:
    """A mesh is a surface of triangles. The faces of a closed one run anticlockwise when seen from outside."""

    points: FloatArray  # (vertices, 3)
    topology: Topology

    @classmethod
    def of(cls, points: FloatArray, faces: IntArray) -> Mesh:
        """Returns the mesh with these points (vertices, 3) and faces (faces, 3)."""
        points = np.ascontiguousarray(points, dtype=np.float64)
        return cls(points, Topology(np.ascontiguousarray(faces, dtype=np.int64), len(points)))

    def __reduce__(self) -> tuple[object, ...]:
        # What is cached is several times the size of the mesh, and quicker to work out again than to send.
        return Mesh.of, (self.points, self.faces)

    @property
    def faces(self) -> IntArray:
        return self.topology.faces

    @property
    def cells(self) -> IntArray:
        return self.faces

    def to_pyvista(self) -> Any:
        """Returns a copy of the mesh as `pyvista.PolyData`."""
        return poly_data(self.points, self.cells)

    def moved(self, points: FloatArray) -> Mesh:
        """Returns the mesh with these points in place of its own. The topology is shared."""
        return Mesh(np.ascontiguousarray(points), self.topology)

    def bare(self) -> Mesh:
        """Returns the same mesh with nothing cached, for keeping a cohort in memory."""
        return Mesh.of(self.points, self.faces)

    def with_faces(self, faces: IntArray) -> Mesh:
        """Returns the mesh of these faces, with only the vertices that they use."""
        used = np.bincount(faces.ravel(), minlength=len(self.points)) > 0
        return Mesh.of(self.points[used], (used.cumsum() - 1)[faces])

    def inside_out(self) -> Mesh:
        """Returns the mesh with every face reversed."""
        return Mesh.of(self.points, self.faces[:, ::-1])

    def forwards(self) -> Mesh:
        """Returns the mesh with its faces pointing outward if it is closed, and unchanged if it has a border."""
        return self if self.signed_volume > 0 or len(self.topology.border) else self.inside_out()

    def transformed(self, transform: Similarity) -> Mesh:
        """Returns the moved mesh. A mirror also reverses its faces, so that they still point outward."""
        moved = self.moved(transform(self.points))
        return moved.inside_out() if transform.mirrored else moved

    @cached_property
    def face_vectors(self) -> FloatArray:
        """Returns each face's normal (faces, 3), with its area as length."""
        a, b, c = self.points.take(self.faces.T, axis=0)
        return crosses(b - a, c - a) / 2

    @cached_property
    def face_areas(self) -> FloatArray:
        return lengths(self.face_vectors)

    @cached_property
    def face_normals(self) -> FloatArray:
        return self.face_vectors / np.maximum(self.face_areas, 1e-300)[:, None]

    @property
    def face_centres(self) -> FloatArray:
        a, b, c = self.points.take(self.faces.T, axis=0)
        return (a + b + c) / 3

    def summed_at_vertices(self, values: FloatArray) -> FloatArray:
        """Returns, for each vertex, the sum of the `values` (faces, k) of the faces around it."""
        return self.topology.incidence @ values

    @cached_property
    def vertex_normals(self) -> FloatArray:
        return unit(self.summed_at_vertices(self.face_vectors))

    @property
    def vertex_areas(self) -> FloatArray:
        return self.summed_at_vertices(self.face_areas[:, None] / 3)[:, 0]

    @property
    def area(self) -> float:
        return float(self.face_areas.sum())

    @property
    def signed_volume(self) -> float:
        """Returns the enclosed volume, which is positive when the faces point outward."""
        return float(dots(self.face_centres - self.points[0], self.face_vectors).sum()) / 3

    def centre_and_radius(self) -> tuple[FloatArray, float]:
        """Returns the centroid and root-mean-square radius of the surface itself, however it is triangulated."""
        shares = self.face_areas / self.area
        centre = shares @ self.face_centres
        a, b, c = (self.points - centre).take(self.faces.T, axis=0)
        return centre, float(np.sqrt(shares @ sum(dots(vectors, vectors) for vectors in (a, b, c, a + b + c)) / 12))

    def spread_points(self, count: int) -> tuple[FloatArray, IntArray]:
        """Returns `count` points that each stand for the same area, and their faces. No randomness is used."""
        running = np.cumsum(self.face_areas)
        faces = np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1])
        corners = self.points.take(self.faces.take(faces, axis=0), axis=0)
        return np.einsum("pk,pkd->pd", _spread_weights(count), corners), faces

    def rim(self) -> tuple[IntArray, FloatArray]:
        """Returns the vertices on the border, and the directions in which the surface would go on from them."""
        start, end = self.topology.border.T
        if not len(start):
            return start, np.zeros((0, 3))
        ahead = sum_by(np.append(start, end), np.tile(self.points[end] - self.points[start], (2, 1)), len(self.points))
        return start, unit(np.cross(ahead[start], self.vertex_normals[start]))

    def crease_cosines(self) -> FloatArray:
        """Returns the cosine of the angle by which the normal turns across each edge, in the order of `twins`."""
        normals, neighbour_normals = self.face_normals.take((self.topology.twins // 3).T, axis=0)
        return dots(normals, neighbour_normals)

    def closest(self, points: FloatArray) -> tuple[FloatArray, IntArray]:
        """Returns the nearest place on the surface to each of `points` (n, 3), and the face that it lies on."""
        import igl

        _, face, place = igl.point_mesh_squared_distance(np.ascontiguousarray(points), self.points, self.faces)
        return place, face

    @cached_property
    def _centre_tree(self) -> KDTree:
        return KDTree(self.face_centres)

    def distances(self, points: FloatArray) -> FloatArray:
        """Returns the distance from each of `points` (n, 3) to the surface."""
        return lengths(self.closest(points)[0] - points)

    @cached_property
    def corner_gradients(self) -> FloatArray:
        """Returns the gradients (faces, 3, 3) of the functions that are one at a corner and zero at the other two."""
        corners = self.points.take(self.faces, axis=0)
        opposite = corners[:, [2, 0, 1]] - corners[:, [1, 2, 0]]
        return np.cross(self.face_normals[:, None], opposite) / np.maximum(2 * self.face_areas, 1e-300)[:, None, None]

    def interpolation(self, points: FloatArray) -> sparse.csr_array:
        """Returns the matrix that carries vertex values to the nearest places to `points`."""
        place, face = self.closest(points)
        corners = self.faces[face]
        weights = np.eye(3)[0] + dots(self.corner_gradients[face], (place - self.points[corners[:, 0]])[:, None])
        entries = weights.ravel(), corners.ravel(), np.arange(0, weights.size + 1, 3)
        return sparse.csr_array(entries, shape=(len(points), len(self.points)))

    def values_near(self, values: FloatArray, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Returns vertex `values` (vertices, k) at points near an even mesh, and their gradients (n, k, 3) there.

        Each is carried linearly from the face whose centre is nearest.
        """
        face = self._centre_tree.query(np.ascontiguousarray(points))[1]
        corners = self.faces.take(face, axis=0)
        at_corners = values.take(corners, axis=0)
        gradients = at_corners.mT @ self.corner_gradients.take(face, axis=0)
        return at_corners[:, 0] + dots(
            gradients, (points - self.points.take(corners[:, 0], axis=0))[:, None]
        ), gradients

    def smoothed(self, passes: int) -> Mesh:
        """Returns the mesh after Taubin's filter, which removes roughness of the triangles' size without shrinking."""
        points = self.points
        for step in (0.5, -0.53) * passes:
            points = points + step * (self.topology.neighbour_mean @ points - points)
        return self.moved(points)


@lru_cache(maxsize=16)
def _spread_weights(count: int) -> FloatArray:
    """Returns barycentric coordinates (count, 3) that cover a triangle evenly."""
    square = (0.5 + np.arange(count)[:, None] * _SEQUENCE_STEPS) % 1
    u, v = np.where(square.sum(axis=1, keepdims=True) > 1, 1 - square, square).T
    return np.column_stack([1 - u - v, u, v])


def poly_data(points: FloatArray, cells: IntArray) -> Any:
    """Returns the points and cells as `pyvista.PolyData`. An outline lies in the plane z = 0."""
    import pyvista

    sized_cells = np.insert(cells, 0, cells.shape[1], axis=1).ravel()
    points = np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
    if not len(cells):
        return pyvista.PolyData(points)
    if cells.shape[1] == 3:
        return pyvista.PolyData(points, faces=sized_cells)
    return pyvista.PolyData(points, lines=sized_cells)
