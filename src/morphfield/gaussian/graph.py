"""The neighbours of a Markov field, and the parts of its covariance that lie on them.

A likelihood's gradient needs the covariance only at the nodes and along the edges. With the nodes in an order that
keeps neighbours near each other, the precision is block tridiagonal, and those entries follow from one sweep each way.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.sparse.csgraph import reverse_cuthill_mckee

from morphfield.geometry.arrays import FloatArray, IntArray

# Smaller blocks would spend their time in Python.
NARROWEST_BLOCK = 48


@dataclass(frozen=True)
class Graph:
    """The nodes and edges of a Markov field. Its terms are its nodes and then its edges."""

    count: int
    edges: IntArray  # (edges, 2), each pair once

    def __reduce__(self) -> tuple[object, ...]:
        return Graph, (self.count, self.edges)

    @cached_property
    def terms(self) -> sparse.csr_array:
        """Returns the matrix (terms, nodes) that gives each node's value, and then the difference along each edge."""
        entries = np.tile([1.0, -1.0], len(self.edges)), self.edges.ravel(), np.arange(0, self.edges.size + 1, 2)
        differences = sparse.csr_array(entries, shape=(len(self.edges), self.count))
        return sparse.vstack([sparse.eye_array(self.count), differences], format="csr")

    @cached_property
    def _incidence(self) -> sparse.csr_array:
        """Returns the matrix (nodes, terms) with a one where a term involves a node."""
        return sparse.csr_array(abs(self.terms).T)

    def squares(self, values: FloatArray) -> FloatArray:
        """Returns the square of each term (..., terms), for values (..., nodes)."""
        return (values @ self.terms.T) ** 2

    @cached_property
    def _band_layout(self) -> tuple[tuple[int, int, int], IntArray, IntArray]:
        """Returns the shape of the band, and where each node and each edge lies in it.

        Row k of the band holds the block to the left of the diagonal, and then the lower half of that on it.
        """
        order = reverse_cuthill_mckee(sparse.csr_array(self.terms.T @ self.terms), symmetric_mode=True)
        rank = np.argsort(order)
        low, high = np.sort(rank[self.edges], axis=1).T
        width = min(self.count, max(NARROWEST_BLOCK, int((high - low).max(initial=0))))

        def place(row: IntArray, column: IntArray) -> IntArray:
            return 2 * width * row + column - (row // width - 1) * width

        return (-(-self.count // width), width, 2 * width), place(rank, rank), place(high, low)

    def moments(self, precisions: FloatArray) -> tuple[float, FloatArray]:
        """Returns the precision's log-determinant and each term's expected square, given each term's precision."""
        (blocks, width, _), at_nodes, at_edges = self._band_layout
        band = np.zeros((blocks, width, 2 * width))
        # The last block is filled up with nodes that stand alone.
        np.fill_diagonal(band[-1, :, width:], 1)
        band.ravel()[at_nodes] = self._incidence @ precisions
        band.ravel()[at_edges] = -precisions[self.count :]

        log_determinant = 0.0
        inverses = []
        gains = [np.zeros((width, width))]
        for k in range(blocks):
            root, failed = dpotrf(band[k, :, width:] - gains[k] @ band[k, :, :width].T, lower=1)
            if failed:
                raise np.linalg.LinAlgError("the precision is not positive definite")
            log_determinant += 2 * float(np.log(root.diagonal()).sum())
            inverse_root = dtrtri(root, lower=1)[0]
            inverses.append(inverse_root.T @ inverse_root)
            if k + 1 < blocks:
                gains.append(band[k + 1, :, :width] @ inverses[k])
        within = inverses[-1]
        for k in reversed(range(blocks)):
            between = -within @ gains[k]
            band[k, :, :width], band[k, :, width:] = between, within
            within = inverses[k - 1] - gains[k].T @ between

        variances = band.ravel()[at_nodes]
        return log_determinant, np.append(variances, variances[self.edges].sum(axis=1) - 2 * band.ravel()[at_edges])
