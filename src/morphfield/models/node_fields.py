"""The fields of the levels whose nodes have several coordinates: objects, subfigures and atoms.

A level supplies its graph, and `NodeGraph` spreads it into one Markov field with a node for each coordinate.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.gaussian.graph import Graph
from morphfield.gaussian.likelihood import Family, Shrinkage, most_likely
from morphfield.gaussian.markov import ModalField
from morphfield.gaussian.modes import split_off_modes
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray

# No residue is taken to be known better than this, so that one that never varies has a finite precision.
NOISE_FLOOR = 1e-3
# How far the logarithm of a precision strays: for its own sake, and together with the others at its place.
OWN_SPREAD, PLACE_SPREAD = 0.5, 0.7
ROUNDS = 2


@dataclass(frozen=True)
class NodeGraph:
    """The neighbours among a level's nodes, and the coordinates that each node has."""

    edges: IntArray  # (edges, 2)
    present: BoolArray  # (nodes, coordinates)

    @classmethod
    def plain(cls, edges: IntArray, nodes: int, coordinates: int) -> NodeGraph:
        """Returns the graph in which every node has every coordinate."""
        return cls(edges, np.ones((nodes, coordinates), dtype=bool))

    @cached_property
    def numbers(self) -> IntArray:
        """Returns the field's node (nodes, coordinates) for each coordinate that is present."""
        return self.present.cumsum().reshape(self.present.shape) - 1

    @cached_property
    def terms(self) -> tuple[IntArray, IntArray]:
        """Returns the place and the coordinate of each term of the field.

        A term's place is its node, or the number of nodes plus its edge.
        """
        places, coordinates = np.nonzero(np.concatenate([self.present, self.present[self.edges].all(axis=1)]))
        return places, coordinates

    @cached_property
    def graph(self) -> Graph:
        """Returns the field's graph, whose edges join the same coordinate of neighbouring nodes."""
        places, coordinates = (labels[self.present.sum() :] for labels in self.terms)
        edges = self.numbers[self.edges[places - len(self.present)], coordinates[:, None]]
        return Graph(int(self.present.sum()), edges)

    def flat(self, residues: FloatArray) -> FloatArray:
        """Returns the coordinates that are present in residues (..., nodes, coordinates), along one last axis."""
        return residues[..., self.present]

    def unflat(self, values: FloatArray) -> FloatArray:
        """Returns the residues (..., nodes, coordinates) with these flat values, and zero where one is absent."""
        residues = np.zeros((*values.shape[:-1], *self.present.shape))
        residues[..., self.present] = values
        return residues

    def unseen(self, taken_out: FloatArray) -> FloatArray:
        """Returns orthonormal flat rows that span the directions `taken_out` (k, nodes, coordinates)."""
        return np.linalg.qr(self.flat(taken_out).T)[0].T


@dataclass(frozen=True)
class NodeField:
    """A Gaussian over residues (nodes, coordinates)."""

    level: NodeGraph
    mean: FloatArray  # (nodes, coordinates)
    field: ModalField

    @property
    def modes(self) -> int:
        return len(self.field.modes)

    def log_density(self, residues: FloatArray) -> FloatArray:
        return self.field.log_density(self.level.flat(residues - self.mean))

    def sample(self, rng: np.random.Generator, count: int) -> FloatArray:
        return self.mean + self.level.unflat(self.field.sample(rng, count))

    def conditional(self, node: int, residues: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Returns the mean and the covariance of the coordinates that one node has, given the other nodes'."""
        present = self.level.present[node]
        values = self.level.flat(residues - self.mean)
        mean, covariance = self.field.conditional(self.level.numbers[node, present], values)
        return self.mean[node, present] + mean, covariance

    @property
    def precisions(self) -> tuple[FloatArray, FloatArray]:
        """Returns the precisions (nodes, coordinates) and (edges, coordinates), with NaN where one is absent."""
        table = np.full((len(self.mean) + len(self.level.edges), self.mean.shape[1]), np.nan)
        table[self.level.terms] = self.field.markov.precisions
        return table[: len(self.mean)], table[len(self.mean) :]


def floored(graph: Graph, squares: FloatArray) -> FloatArray:
    """Returns the square of each term, with what the noise floor adds to it."""
    return squares + NOISE_FLOOR**2 * np.repeat([1, 2], [graph.count, len(graph.edges)])


def flexible_field(level: NodeGraph, residues: FloatArray, taken_out: FloatArray) -> NodeField:
    """Fits precisions for each coordinate at each place, shrunk together, and the modes that cross-validation supports.

    The two parts are fitted in turn: the modes in the field's metric, and the field to what the modes leave.
    """
    graph = level.graph
    places, coordinates = level.terms
    mean = residues.mean(axis=0)
    rows, unseen = level.flat(residues - mean), level.unseen(taken_out)
    family = Family(graph, np.arange(len(places)), np.ones(len(places)))
    shrinkage = Shrinkage(2 * coordinates + (places >= len(mean)), places, OWN_SPREAD, PLACE_SPREAD)
    squares, precisions = graph.squares(rows), None
    for _ in range(ROUNDS):
        observed = floored(graph, squares.mean(axis=0))
        precisions = most_likely(family, observed, len(rows) - 1, shrinkage, precisions, tolerance=0.05)
        split = split_off_modes(family.field(precisions), unseen, rows, NOISE_FLOOR)
        squares = split.squares
    return NodeField(level, mean, split.field)
