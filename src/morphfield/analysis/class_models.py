"""The maximum posterior rule of Lu, Pizer and Joshi: one multi-scale model for each class.

The classes share one parent figure, or a thinner class would gain by its units alone. They also share the pattern of
the boundary's precisions, which was learned with no sight of them; each has its own mean, scale and modes there.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from morphfield.analysis.classification import Answers
from morphfield.gaussian.markov import MarkovField
from morphfield.gaussian.modes import split_off_modes
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.models.boundary_field import DISPLACEMENT_FLOOR
from morphfield.models.multiscale import MultiscaleModel, upper_level
from morphfield.models.node_fields import NodeGraph, flexible_field
from morphfield.models.residues import Key, Residues


@dataclass(frozen=True)
class ClassModels:
    """Learns a model of each class from some rows, and gives the density of other rows under each."""

    values: dict[Key, FloatArray]  # (rows, nodes, coordinates)
    graphs: dict[Key, tuple[NodeGraph, FloatArray]]
    boundaries: dict[Key, MarkovField]
    labels: IntArray  # (rows,); never read for a row that is judged
    classes: int

    @classmethod
    def of(cls, model: MultiscaleModel, rows: list[Residues], labels: IntArray, classes: int) -> ClassModels:
        boundaries = {
            ("boundary", name): field.on(model.hierarchy.parents[name].tree.boundary).markov
            for name, field in model.boundaries.items()
        }
        graphs = {key: upper_level(model.hierarchy, model.neighbours, key) for key in model.fields}
        return cls(
            {key: np.array([row[key] for row in rows]) for key in rows[0].values}, graphs, boundaries, labels, classes
        )

    def __call__(self, training: IntArray, judged: IntArray) -> dict[str, FloatArray]:
        """Returns the log densities (judged, classes) at each level."""
        members = [training[self.labels[training] == label] for label in range(self.classes)]
        by_level: dict[str, FloatArray] = {}
        for key, values in self.values.items():
            densities = np.column_stack([self._log_density(key, values[rows], values[judged]) for rows in members])
            by_level[key[0]] = by_level.get(key[0], 0) + densities
        return by_level

    def answers(self, training: IntArray, judged: IntArray) -> dict[str, Answers]:
        """Returns the log probabilities of the classes by each level alone, and under "total" by all of them."""
        levels = self(training, judged)
        levels["total"] = np.sum(list(levels.values()), axis=0)
        return {
            name: Answers(log_softmax(densities, axis=1), np.zeros((0, *densities.shape)), densities[:, :0])
            for name, densities in levels.items()
        }

    def _log_density(self, key: Key, known: FloatArray, judged: FloatArray) -> FloatArray:
        if key in self.graphs:
            return flexible_field(self.graphs[key][0], known, self.graphs[key][1]).log_density(judged)
        known, judged = known[..., 0], judged[..., 0]
        field = split_off_modes(self.boundaries[key], known[:0], known, DISPLACEMENT_FLOOR).field
        return field.log_density(judged - known.mean(axis=0))
