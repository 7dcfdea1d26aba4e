"""The numbers of a Procrustes ANOVA (Goodall 1991), and the disparity of groups."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from morphfield.analysis.linear_model import LinearModel, person_means
from morphfield.geometry.arrays import FloatArray, IntArray, lengths


@dataclass(frozen=True)
class Anova:
    """Each array has an entry for each term, then one for the residuals, and then one for the total."""

    freedom: IntArray
    sums_of_squares: FloatArray

    @property
    def r_squared(self) -> FloatArray:
        """Returns each sum of squares as a share of the total."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.sums_of_squares / self.sums_of_squares[-1]

    @property
    def f(self) -> FloatArray:
        """Returns F. It is NaN for the residuals, for the total, and for a term with no degrees of freedom."""
        with np.errstate(divide="ignore", invalid="ignore"):
            mean_squares = self.sums_of_squares / np.where(self.freedom > 0, self.freedom, np.nan)
            return np.append(mean_squares[:-2] / mean_squares[-2], [np.nan, np.nan])


def sequential_anova(model: LinearModel, nested_columns: Iterable[FloatArray], values: FloatArray) -> Anova:
    """Returns the sequential (type I) sums of squares of values (rows, k).

    `nested_columns` are those of no term, of the first, of the first two, and so on up to the whole `model`.
    """
    unexplained, ranks = [], []
    for columns in nested_columns:
        nested = replace(model, nuisance=columns)
        unexplained.append(float((nested.null_residuals(values) ** 2).sum()))
        ranks.append(nested.null_basis.shape[1])
    total_freedom = model.residual_freedom + ranks[-1] - ranks[0]
    return Anova(
        np.array([*np.diff(ranks), model.residual_freedom, total_freedom]),
        np.array([*-np.diff(unexplained), unexplained[-1], unexplained[0]]),
    )


def ordinary_f(model: LinearModel, values: FloatArray) -> float:
    """Returns Goodall's F of the tested columns for values (rows, k), which takes all the errors to be alike."""
    residuals = model.null_residuals(values)
    explained = float(((model.tested_basis.T @ residuals) ** 2).sum())
    return explained / model.tested.shape[1] * model.residual_freedom / max((residuals**2).sum() - explained, 1e-300)


def squared_distances_from_means(coordinates: FloatArray, groups: IntArray) -> tuple[FloatArray, FloatArray]:
    """Returns the squared distance of each row of coordinates (rows, k) from its group's mean, and from that of all."""
    from_group = lengths(coordinates - person_means(coordinates, groups)[groups]) ** 2
    from_all = lengths(coordinates - coordinates.mean(axis=0)) ** 2
    return from_group, from_all
