"""Maximum likelihood for a Markov field whose precision is linear in its parameters.

The likelihood is concave, and greatest where each parameter's statistic has the value that the field expects of it.
With one parameter for the nodes and one for the edges, those conditions are equations 5a and 5b of Lu, Pizer and Joshi.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from morphfield.gaussian.graph import Graph
from morphfield.gaussian.markov import MarkovField
from morphfield.geometry.arrays import FloatArray, IntArray

# A parameter stays within e to this power of what its own statistic suggests, which keeps the precision solvable.
WIDEST_RANGE = 12.0


@dataclass(frozen=True)
class Family:
    """The fields on a graph in which each term's precision is its weight times one of the parameters."""

    graph: Graph
    parameter_of: IntArray  # (terms,)
    weights: FloatArray  # (terms,)

    def field(self, parameters: FloatArray) -> MarkovField:
        return MarkovField(self.graph, self.weights * parameters[self.parameter_of])

    def statistics(self, squares: FloatArray) -> FloatArray:
        """Returns, for each parameter, the weighted sum of its terms' `squares`."""
        return np.bincount(self.parameter_of, self.weights * squares).astype(float)

    def expected(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        """Returns the log-determinant of the precision, and the statistics that the field expects."""
        log_determinant, squares = self.graph.moments(self.weights * parameters[self.parameter_of])
        return log_determinant, self.statistics(squares)


@dataclass(frozen=True)
class Shrinkage:
    """A normal prior on the parameters' logarithms. Each kind has a free mean, and a place adds to all its kinds."""

    kinds: IntArray  # (parameters,)
    places: IntArray  # (parameters,)
    spread: float  # what is a parameter's own
    place_spread: float

    @cached_property
    def _effects(self) -> tuple[sparse.csr_array, FloatArray]:
        """Returns the design matrix of the kinds and places, and the inverse of its ridged normal matrix."""
        kinds, places = (np.unique(labels, return_inverse=True)[1] for labels in (self.kinds, self.places))
        design = sparse.hstack(
            [sparse.eye_array(codes.max() + 1, format="csr")[codes] for codes in (kinds, places)], format="csr"
        )
        ridge = np.repeat([0, (self.spread / self.place_spread) ** 2], [kinds.max() + 1, places.max() + 1])
        return design, np.linalg.inv((design.T @ design).toarray() + np.diag(ridge))

    def pull(self, logs: FloatArray) -> FloatArray:
        """Returns the prior's precision times the parameters' logarithms, which is the gradient of its cost."""
        design, inverse = self._effects
        return (logs - design @ (inverse @ (design.T @ logs))) / self.spread**2


def most_likely(
    family: Family,
    observed: FloatArray,
    subjects: int,
    shrinkage: Shrinkage | None = None,
    start: FloatArray | None = None,
    tolerance: float = 0.02,
) -> FloatArray:
    """Returns the most likely parameters, from the mean of the subjects' statistics.

    `tolerance` is in standard errors of those.
    """
    from scipy.optimize import minimize

    sizes = np.bincount(family.parameter_of)
    guess = np.log(sizes / sizes.sum() * family.graph.count / observed)
    units = np.sqrt(2 / (subjects * sizes) * sizes.sum() / family.graph.count)

    def cost(scaled: FloatArray) -> tuple[float, FloatArray]:
        logs = guess + units * scaled
        parameters = np.exp(logs)
        log_determinant, expected = family.expected(parameters)
        pull = 0 * logs if shrinkage is None else shrinkage.pull(logs)
        value = subjects * (parameters @ observed - log_determinant) / 2 + pull @ logs / 2
        return value, units * (subjects * parameters * (observed - expected) / 2 + pull)

    first = 0 * guess if start is None else np.clip(np.log(start) - guess, -WIDEST_RANGE, WIDEST_RANGE) / units
    bounds = np.outer(WIDEST_RANGE / units, [-1, 1])
    options = {"gtol": tolerance, "ftol": 0, "maxiter": 300, "maxcor": 30}
    return np.exp(guess + units * minimize(cost, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)


def corrected(
    family: Family,
    truly_expected: Callable[[FloatArray], FloatArray],
    observed: FloatArray,
    subjects: int,
    shrinkage: Shrinkage | None = None,
    start: FloatArray | None = None,
    *,
    settled: float,
) -> tuple[FloatArray, float]:
    """Returns the most likely parameters of a model whose expected statistics are costly to compute.

    Those must be nearly in proportion to the family's. Each round measures the proportions and solves the family with
    them. It also returns by what share they changed in the last round, which is under `settled` if the rounds
    converged.
    """
    parameters, ratios = most_likely(family, observed, subjects, shrinkage, start), np.ones(len(observed))
    for _ in range(8):
        earlier, ratios = ratios, truly_expected(parameters) / family.expected(parameters)[1]
        parameters = most_likely(family, observed / ratios, subjects, shrinkage, parameters)
        change = float(np.abs(ratios / earlier - 1).max())
        if change < settled:
            break
    return parameters, change
