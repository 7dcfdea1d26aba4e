"""Catmull-Clark subdivision of a closed quad mesh, as matrices that act on values at its vertices."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from morphfield.geometry.arrays import IntArray


def _count_matrix(rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> sparse.csr_array:
    """Returns the matrix that counts how often each (row, column) occurs."""
    return sparse.csr_array((np.ones(rows.size), (rows.ravel(), columns.ravel())), shape=shape)


@dataclass(frozen=True)
class QuadMesh:
    """A closed mesh of quads.

    After subdivision the old vertices keep their numbers, and are followed by one for each edge and each quad.
    """

    quads: IntArray  # (quads, 4)

    @property
    def count(self) -> int:
        return int(self.quads.max()) + 1

    @cached_property
    def _edges(self) -> tuple[IntArray, IntArray]:
        """Returns the ends of each edge, and the edge that leaves each corner of each quad."""
        ends = np.sort(np.stack([self.quads, np.roll(self.quads, -1, axis=1)], axis=2), axis=2).reshape(-1, 2)
        edges, numbers = np.unique(ends, axis=0, return_inverse=True)
        return edges, numbers.reshape(-1, 4)

    @cached_property
    def _incidence(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Returns the incidence matrices (edges, vertices) and (quads, vertices)."""
        on_edges, on_quads = (
            _count_matrix(np.indices(cells.shape)[0], cells, (len(cells), self.count))
            for cells in (self._edges[0], self.quads)
        )
        return on_edges, on_quads

    @cached_property
    def refined(self) -> QuadMesh:
        """Returns the mesh with every quad split into four."""
        edges, leaving = self._edges
        middles = self.count + leaving
        centres = np.broadcast_to(self.count + len(edges) + np.arange(len(self.quads))[:, None], self.quads.shape)
        return QuadMesh(np.stack([self.quads, middles, centres, np.roll(middles, 1, axis=1)], axis=2).reshape(-1, 4))

    def middles(self, starts: IntArray, ends: IntArray) -> IntArray:
        """Returns the vertices of the refined mesh that halve the edges between these vertices."""
        keys = np.minimum(starts, ends) * self.count + np.maximum(starts, ends)
        return self.count + np.searchsorted(self._edges[0] @ [self.count, 1], keys)

    @property
    def triangles(self) -> IntArray:
        return self.quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)

    @property
    def laplacian(self) -> sparse.csr_array:
        on_edges = self._incidence[0]
        return sparse.csr_array(2 * sparse.diags_array(on_edges.sum(axis=0)) - on_edges.T @ on_edges)

    def linear_step(self) -> sparse.csr_array:
        """Returns the matrix that interpolates values linearly onto the refined mesh."""
        on_edges, on_quads = self._incidence
        return sparse.vstack([sparse.eye_array(self.count), on_edges / 2, on_quads / 4], format="csr")

    def smooth_step(self) -> sparse.csr_array:
        """Returns the matrix of one Catmull-Clark step onto the refined mesh."""
        edges, leaving = self._edges
        on_edges, on_quads = self._incidence
        centres, per_valence = on_quads / 4, sparse.diags_array(1 / on_edges.sum(axis=0))
        beside = _count_matrix(leaving, np.indices(leaving.shape)[0], (len(edges), len(self.quads)))
        around = per_valence @ (on_quads.T @ centres + on_edges.T @ on_edges)
        old = sparse.eye_array(self.count) + per_valence @ (around - 3 * sparse.eye_array(self.count))
        return sparse.vstack([old, (on_edges + beside @ centres) / 4, centres], format="csr")

    def limit(self) -> sparse.csr_array:
        """Returns the matrix that takes each vertex to where it ends up after endless subdivision."""
        on_edges, on_quads = self._incidence
        valence = on_edges.sum(axis=0)
        weights = on_quads.T @ on_quads + 2 * on_edges.T @ on_edges + sparse.diags_array(valence * (valence - 3))
        return sparse.csr_array(sparse.diags_array(1 / (valence * (valence + 5))) @ weights)

    def tangents(self, vertices: int) -> sparse.csr_array:
        """Returns the matrix whose rows 2k and 2k + 1 give two tangents of the limit surface at vertex k.

        It covers the first `vertices` vertices.
        """
        corners = np.concatenate([np.roll(self.quads, -turn, axis=1) for turn in range(4)])
        rings: list[dict[int, tuple[int, int]]] = [{} for _ in range(vertices)]
        for vertex, neighbour, opposite, following in corners[corners[:, 0] < vertices].tolist():
            rings[vertex][neighbour] = opposite, following
        masks = sparse.lil_array((2 * vertices, self.count))
        for vertex, ring in enumerate(rings):
            sector, neighbour = 2 * np.pi / len(ring), min(ring)
            edge_weight = 1 + np.cos(sector) + np.cos(sector / 2) * np.sqrt(18 + 2 * np.cos(sector))
            for k in range(len(ring)):
                opposite, following = ring[neighbour]
                for row, wave in enumerate((np.cos, np.sin), start=2 * vertex):
                    masks[row, neighbour] += edge_weight * wave(k * sector) / 12
                    masks[row, opposite] += (wave(k * sector) + wave((k + 1) * sector)) / 12
                neighbour = following
        return sparse.csr_array(masks)
