"""Gaussian Markov fields: equations 3 and 9 of Lu, Pizer and Joshi, and the same with a few global modes added."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from morphfield.gaussian.graph import Graph
from morphfield.geometry.arrays import FloatArray, IntArray, dots


@dataclass(frozen=True)
class MarkovField:
    """A zero-mean Gaussian on a graph: each node is pulled towards zero and towards its neighbours."""

    graph: Graph
    precisions: FloatArray  # (terms,): of each node, and then of each edge

    def __reduce__(self) -> tuple[object, ...]:
        return MarkovField, (self.graph, self.precisions)

    @cached_property
    def precision(self) -> sparse.csc_array:
        return sparse.csc_array(self.graph.terms.T @ (self.graph.terms * self.precisions[:, None]))

    @cached_property
    def _factor(self) -> Any:
        return splu(self.precision, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    @property
    def solve(self) -> Callable[[FloatArray], FloatArray]:
        """Returns the function that multiplies columns (nodes, k) by the covariance."""
        return self._factor.solve

    @cached_property
    def log_normaliser(self) -> float:
        return float(self.graph.count * np.log(2 * np.pi) - np.log(self._factor.U.diagonal()).sum()) / 2

    def log_density(self, values: FloatArray) -> FloatArray:
        """Returns the log density of values (..., nodes)."""
        return -self.graph.squares(values) @ self.precisions / 2 - self.log_normaliser

    def sample(self, rng: np.random.Generator, count: int) -> FloatArray:
        """Returns draws (count, nodes), each the field at rest under a random force on each of its terms."""
        forces = rng.standard_normal((count, len(self.precisions))) * np.sqrt(self.precisions)
        return self.solve(self.graph.terms.T @ forces.T).T


@dataclass(frozen=True)
class ModalField:
    """A Markov field plus global modes with standard normal scores.

    The directions `unseen` were taken out by the level above. The density is that of what is at right angles to them.
    Each row of `holds` pulls one further combination of the nodes towards zero, with a precision of one.
    """

    markov: MarkovField
    modes: FloatArray  # (rank, nodes), each one standard deviation long
    unseen: FloatArray  # (k, nodes), orthonormal
    holds: FloatArray | None = None  # (k, nodes), at right angles to what is unseen

    @classmethod
    def of(cls, markov: MarkovField) -> ModalField:
        """Returns the Markov field alone, with no modes and nothing unseen."""
        nothing = np.zeros((0, markov.graph.count))
        return cls(markov, nothing, nothing)

    @property
    def dimensions(self) -> int:
        return self.markov.graph.count - len(self.unseen)

    @cached_property
    def _woodbury(self) -> tuple[FloatArray, float]:
        """Returns rows V for which the precision is Q − VᵀV, and what they add to the logarithm of the normaliser.

        An unseen direction is a mode of endless variance.
        """
        directions = np.concatenate([self.modes, self.unseen])
        pulls = directions @ self.markov.precision
        root = np.linalg.cholesky(pulls @ directions.T + np.diag(1.0 * (np.arange(len(pulls)) < len(self.modes))))
        added = np.log(root.diagonal()).sum() - len(self.unseen) * np.log(2 * np.pi) / 2
        return np.linalg.solve(root, pulls), float(added)

    def loose_covariance_times(self, rows: FloatArray) -> FloatArray:
        """Returns rows (k, nodes) times the covariance that the field has without its holds."""
        rows = self.seen(rows)
        return self.seen(self.markov.solve(rows.T).T + rows @ self.modes.T @ self.modes)

    @cached_property
    def _hold_terms(self) -> tuple[FloatArray, FloatArray, float]:
        """Returns the holds, how a draw gives way to each, and what they take from the logarithm of the normaliser."""
        if self.holds is None:
            return self.modes[:0], self.modes[:0], 0.0
        spread = self.loose_covariance_times(self.holds)
        joint = np.eye(len(spread)) + spread @ self.holds.T
        return self.holds, np.linalg.solve(joint, spread), float(np.linalg.slogdet(joint)[1]) / 2

    @property
    def log_normaliser(self) -> float:
        return self.markov.log_normaliser + self._woodbury[1] - self._hold_terms[2]

    def pull(self, values: FloatArray) -> FloatArray:
        """Returns the precision times values (..., nodes)."""
        freed, holds = self._woodbury[0], self._hold_terms[0]
        return values @ self.markov.precision - values @ freed.T @ freed + values @ holds.T @ holds

    def log_density(self, values: FloatArray) -> FloatArray:
        return -dots(self.pull(values), values) / 2 - self.log_normaliser

    def seen(self, values: FloatArray) -> FloatArray:
        """Returns values (..., nodes) with the unseen directions projected out."""
        return values - values @ self.unseen.T @ self.unseen

    def sample(self, rng: np.random.Generator, count: int) -> FloatArray:
        loose = self.seen(self.markov.sample(rng, count) + rng.standard_normal((count, len(self.modes))) @ self.modes)
        holds, gains, _ = self._hold_terms
        return loose - (loose @ holds.T + rng.standard_normal((count, len(holds)))) @ gains

    def conditional(self, nodes: IntArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Returns the mean and covariance of `nodes` given the other `values`, before anything is taken out.

        With no modes, only their neighbours count.
        """
        whole = replace(self, unseen=self.unseen[:0])
        rows = whole.pull(1.0 * (np.arange(len(values)) == nodes[:, None]))
        covariance = np.linalg.inv(rows[:, nodes])
        return values[nodes] - covariance @ (rows @ values), covariance

    def variances(self) -> FloatArray:
        """Returns the variance of each term, before anything is taken out."""
        graph = self.markov.graph
        return graph.moments(self.markov.precisions)[1] + graph.squares(self.modes).sum(axis=0)
