"""The field of the atoms' residues: section 5 of Lu, Pizer and Joshi.

The paper divides τij by the squared distance between two parent atoms, which would depend on the unit of length. Here
that distance is the norm of either atom's residue from the other, symmetrised. It only rescales τij.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from morphfield.gaussian.graph import Graph
from morphfield.gaussian.likelihood import Family, Shrinkage, corrected, most_likely
from morphfield.gaussian.markov import MarkovField, ModalField
from morphfield.gaussian.rotations import Chains, RotationField
from morphfield.geometry.arrays import FloatArray
from morphfield.medial.atoms import COORDINATES, ELONGATION, METRIC, SPATIAL_TURN
from morphfield.medial.tree import FigureTree
from morphfield.models.node_fields import NodeField, NodeGraph, floored

# So wide that it matters only where the data says nothing.
FAINT_SPREAD = 3.0
CHAINS, STEPS = 64, 400
# What a run must reach to count as converged.
LARGEST_R_HAT, FEWEST_EFFECTIVE_DRAWS, LARGEST_DRIFT = 1.05, 1000, 0.01


def atom_level(parent: FigureTree) -> NodeGraph:
    """Returns the graph of a tree's atoms, in which only border atoms have an elongation."""
    level = NodeGraph.plain(parent.neighbours, len(parent.atoms.radii), COORDINATES[parent.atoms.dim])
    level.present[:, ELONGATION] = parent.on_border
    return level


@dataclass(frozen=True)
class PaperFields:
    """Equations 8 and 9 about one parent. The parameters are σ for each atom, and then τ for each pair."""

    parent: FigureTree

    @cached_property
    def level(self) -> NodeGraph:
        return atom_level(self.parent)

    @cached_property
    def weights(self) -> FloatArray:
        """Returns one for each atom, and then one over the squared distance between each pair in the parent."""
        first, second = (self.parent.atoms[ends] for ends in self.level.edges.T)
        squares = (first.residue(second).log() ** 2 + second.residue(first).log() ** 2) @ METRIC[first.dim] / 2
        return np.append(np.ones(len(self.level.present)), 1 / np.maximum(squares, 1e-6))

    @cached_property
    def family(self) -> Family:
        places, coordinates = self.level.terms
        return Family(self.level.graph, places, self.weights[places] * METRIC[self.parent.atoms.dim][coordinates])

    @property
    def _shrinkage(self) -> Shrinkage:
        places = np.arange(len(self.weights))
        return Shrinkage(1 * (places >= len(self.level.present)), places, FAINT_SPREAD, 1e-3)

    def linear(self, parameters: FloatArray, mean: FloatArray) -> NodeField:
        """Returns the Gaussian field of equation 9 with these parameters."""
        return NodeField(self.level, mean, ModalField.of(self.family.field(parameters)))

    def _squares(self, residues: FloatArray) -> FloatArray:
        """Returns the mean square of each term over the subjects, with the noise floor added."""
        return floored(self.level.graph, self.level.graph.squares(self.level.flat(residues)).mean(axis=0))

    def fit_linear(self, residues: FloatArray) -> FloatArray:
        """Returns the most likely parameters of equation 9, for residues (subjects, atoms, 9) about zero."""
        return most_likely(self.family, self.family.statistics(self._squares(residues)), len(residues), self._shrinkage)

    def fit_exact(
        self, residues: FloatArray, rng: np.random.Generator, steps: int = STEPS
    ) -> tuple[FloatArray, Convergence]:
        """Returns the parameters of equation 8, by MCMC maximum likelihood, and how well the chains converged.

        Only the turns need chains: the rest is Gaussian, and independent of them.
        """
        turns = np.isin(self.level.terms[1], np.arange(COORDINATES[3])[SPATIAL_TURN])
        runs = []

        def statistics(squares: FloatArray, angles: FloatArray) -> FloatArray:
            return self.family.statistics(np.where(turns, angles[self.level.terms[0]] / 3, squares))

        def expected(parameters: FloatArray) -> FloatArray:
            linear = self.linear(parameters, 0 * residues[0])
            runs.append(ExactField.of(linear).rotations.run(rng, CHAINS, steps))
            return statistics(linear.field.variances(), runs[-1].squares)

        atoms = Graph(len(self.level.present), self.level.edges)
        angles = RotationField(MarkovField(atoms, self.weights)).squares(residues[..., SPATIAL_TURN]).mean(axis=0)
        observed = statistics(self._squares(residues), 3 * floored(atoms, angles / 3))
        parameters, drift = corrected(
            self.family, expected, observed, len(residues), self._shrinkage, settled=LARGEST_DRIFT
        )
        return parameters, Convergence.of(runs[-1], len(runs), drift)


@dataclass(frozen=True)
class Convergence:
    """The diagnostics of the last round of an MCMC fit."""

    rounds: int
    r_hat: float
    effective_draws: float
    acceptance: float
    drift: float  # the share by which the chains' answer changed in the last round

    @classmethod
    def of(cls, chains: Chains, rounds: int, drift: float) -> Convergence:
        return cls(rounds, min(chains.r_hat, 1e6), chains.effective_draws, chains.acceptance, drift)

    @property
    def converged(self) -> bool:
        return (
            self.r_hat < LARGEST_R_HAT and self.effective_draws > FEWEST_EFFECTIVE_DRAWS and self.drift < LARGEST_DRIFT
        )


@dataclass(frozen=True)
class ExactField(NodeField):
    """Equation 8, with the precisions of a field of equation 9.

    Its density is on the whole group, against Haar measure. Its conditional is the linear field's.
    """

    @classmethod
    def of(cls, linear: NodeField) -> ExactField:
        return cls(linear.level, linear.mean, linear.field)

    @cached_property
    def rotations(self) -> RotationField:
        precisions = np.concatenate(self.precisions)[:, SPATIAL_TURN.start]
        return RotationField(MarkovField(Graph(len(self.mean), self.level.edges), precisions))

    @cached_property
    def _log_normaliser(self) -> float:
        return self.rotations.log_normaliser(np.random.default_rng(0))

    def log_density(self, residues: FloatArray) -> FloatArray:
        turns = (residues - self.mean)[..., SPATIAL_TURN]
        whole = replace(self.field, unseen=self.field.unseen[:0])
        linear = sum(self.rotations.linear.log_density(turns[..., axis]) for axis in range(3))
        exact = -self.rotations.energy(turns) - self._log_normaliser
        return whole.log_density(self.level.flat(residues - self.mean)) - linear + exact

    def sample(self, rng: np.random.Generator, count: int) -> FloatArray:
        residues = self.level.unflat(self.field.markov.sample(rng, count))
        residues[..., SPATIAL_TURN] = self.rotations.run(rng, max(count, 16), steps=50).last[:count]
        return self.mean + self.level.unflat(self.field.seen(self.level.flat(residues)))
