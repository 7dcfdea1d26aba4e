"""The field of the boundary's displacements: section 4 of Lu, Pizer and Joshi.

Equations 5a and 5b hold for a whole boundary only, so sections are fitted jointly. Areas are taken once the subject's
size is out, in the model's units.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from morphfield.gaussian.graph import Graph
from morphfield.gaussian.likelihood import Family, Shrinkage, corrected, most_likely
from morphfield.gaussian.markov import ModalField
from morphfield.gaussian.modes import split_off_modes
from morphfield.geometry.arrays import FloatArray, IntArray, dots
from morphfield.medial.boundary import Boundary
from morphfield.models.node_fields import NOISE_FLOOR
from morphfield.work import Map, serial_map

# How far the logarithm of a section's q1 or q2 strays from the rest's.
SECTION_SPREAD = 1.0
# A correction for the subjects' own geometry that is under this share leaves an error of about 1e-5.
SETTLED = 0.1
# Neighbouring vertices differ by far less than the floor of the coarser levels.
DISPLACEMENT_FLOOR = NOISE_FLOOR / 10


def term_weights(boundary: Boundary, edges: IntArray) -> FloatArray:
    """Returns the weights of equation 3: s for each vertex, and then b for each edge."""
    areas = np.maximum(boundary.areas, 1e-9 * boundary.areas.mean())
    sides = np.subtract(*boundary.mesh.points[edges.T])
    squares = np.maximum(dots(sides, sides), 1e-9 * areas.mean())
    return np.append(areas, areas[edges].mean(axis=1) * boundary.radii[edges].mean(axis=1) ** 2 / squares)


@dataclass(frozen=True)
class Sections:
    """A boundary's graph, cut into parts that each have a q1 and a q2. An edge goes with its first vertex."""

    graph: Graph
    of_vertex: IntArray  # (vertices,): any labels

    @cached_property
    def labels(self) -> IntArray:
        """Returns the labels of the sections that have both vertices and edges, in the order of the parameters."""
        return np.unique(self.of_vertex[self.graph.edges[:, 0]])

    @cached_property
    def numbers(self) -> IntArray:
        """Returns, for each vertex, the row of its section's parameters."""
        return np.searchsorted(self.labels, self.of_vertex).clip(0, len(self.labels) - 1)

    @cached_property
    def parameter_of(self) -> IntArray:
        """Returns each term's place in the flat parameters: its section's q1 for a vertex, and q2 for an edge."""
        return np.append(2 * self.numbers, 2 * self.numbers[self.graph.edges[:, 0]] + 1)

    def family(self, weights: FloatArray) -> Family:
        return Family(self.graph, self.parameter_of, weights)

    @property
    def shrinkage(self) -> Shrinkage:
        places, kinds = np.divmod(np.arange(2 * len(self.labels)), 2)
        return Shrinkage(kinds, places, SECTION_SPREAD, SECTION_SPREAD)

    def observed(self, weights: FloatArray, squares: FloatArray) -> FloatArray:
        """Returns the subjects' mean statistic for each parameter, from arrays (subjects, terms)."""
        return self.family((weights * (squares + DISPLACEMENT_FLOOR**2)).mean(axis=0)).statistics(np.ones(1))

    def fit(
        self, weights: FloatArray, squares: FloatArray, start: FloatArray | None = None, map_: Map = serial_map
    ) -> FloatArray:
        """Returns q1 and q2 (sections, 2), from each subject's `term_weights` and the squares of its terms."""

        def expected(parameters: FloatArray) -> FloatArray:
            statistics = map_(
                "Learning the boundary field", partial(_expected_statistics, self, parameters), list(weights)
            )
            return np.mean(statistics, axis=0)

        usual, observed = self.family(_usual_weights(weights)), self.observed(weights, squares)
        parameters, _ = corrected(usual, expected, observed, len(weights), self.shrinkage, start, settled=SETTLED)
        return parameters.reshape(-1, 2)


def _usual_weights(weights: FloatArray) -> FloatArray:
    """Returns the geometric mean of the subjects' weights."""
    return np.exp(np.log(weights).mean(axis=0))


def _expected_statistics(sections: Sections, parameters: FloatArray, weights: FloatArray) -> FloatArray:
    """Returns the statistics that the field expects of a subject with these weights."""
    return sections.family(weights).expected(parameters)[1]


@dataclass(frozen=True)
class BoundaryField:
    sections: Sections
    parameters: FloatArray  # (sections, 2): q1 and q2
    whole: FloatArray  # (2,): q1 and q2 with one section and no modes
    mode_vectors: FloatArray  # (modes, vertices), each one standard deviation long

    @classmethod
    def learn(
        cls, sections: Sections, weights: Sequence[FloatArray], values: FloatArray, with_modes: bool, map_: Map
    ) -> BoundaryField:
        """Fits the field to the displacements `values` (subjects, vertices) about their mean.

        `weights` holds each subject's `term_weights`.
        """
        subject_weights = np.array(weights)
        graph, count = sections.graph, len(values)
        squares: FloatArray = graph.squares(values) * count / (count - 1)
        modes = values[:0]
        whole = Sections(graph, 0 * sections.of_vertex).fit(subject_weights, squares, map_=map_)[0]
        parameters: FloatArray = np.tile(whole, len(sections.labels))
        usual = sections.family(_usual_weights(subject_weights))
        if with_modes:
            split = split_off_modes(usual.field(parameters), values[:0], values, DISPLACEMENT_FLOOR)
            observed = sections.observed(subject_weights, split.squares)
            parameters = most_likely(usual, observed, count, sections.shrinkage, parameters, tolerance=1)
            split = split_off_modes(usual.field(parameters), values[:0], values, DISPLACEMENT_FLOOR)
            squares, modes = split.squares, split.field.modes
        return cls(sections, sections.fit(subject_weights, squares, parameters, map_), whole, modes)

    @property
    def modes(self) -> int:
        return len(self.mode_vectors)

    def on(self, boundary: Boundary) -> ModalField:
        """Returns the field on one implied boundary, in the model's frame."""
        family = self.sections.family(term_weights(boundary, self.sections.graph.edges))
        return ModalField(family.field(self.parameters.ravel()), self.mode_vectors, self.mode_vectors[:0])
