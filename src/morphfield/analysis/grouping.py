"""Whether a way of grouping the subjects shows in their values."""

import numpy as np

from morphfield.analysis.linear_model import basis_of
from morphfield.analysis.permutations import permutation_p_value
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray

PERMUTATIONS = 999
# Of the total sum of squares.
RIDGE = 0.02


def indicators(codes: IntArray) -> FloatArray:
    """Returns a column (rows, groups) for each group."""
    return 1.0 * (codes[:, None] == np.unique(codes))


def span_of(*blocks: FloatArray) -> FloatArray:
    """Returns an orthonormal basis of a constant and these columns."""
    columns = np.column_stack([np.ones(len(blocks[0])), *blocks])
    return basis_of(columns, np.linalg.norm(columns, axis=0))


def whitened(values: FloatArray) -> FloatArray:
    """Returns principal scores in which every mode that is above the ridge counts about the same."""
    centred = values - values.mean(axis=0)
    squares, scores = np.linalg.eigh(centred @ centred.T)
    squares = np.maximum(squares, 0)
    return scores * np.sqrt(squares / (squares + RIDGE * squares.sum() + 1e-300))


def association_p(values: FloatArray, tested: FloatArray, nuisance: FloatArray | None = None) -> float:
    """Returns the probability that columns (rows, q) would explain values (rows, k) so well by chance.

    The statistic is Goodall's F, and the residuals from the `nuisance` columns are permuted (Freedman and Lane 1983).
    """
    reduced = span_of(tested[:, :0] if nuisance is None else nuisance)
    full = span_of(reduced, tested)
    residuals = values - reduced @ (reduced.T @ values)
    if residuals.shape[1] > len(residuals):
        residuals = residuals @ np.linalg.qr(residuals.T).Q
    total, rng = float((residuals**2).sum()), np.random.default_rng(0)
    if full.shape[1] in {reduced.shape[1], len(full)} or total <= 1e-20 * (values**2).sum():
        return 1.0

    def share_left(rows: FloatArray) -> float:
        return float((total - ((full.T @ rows) ** 2).sum()) / max(total - ((reduced.T @ rows) ** 2).sum(), 1e-300))

    # The less is left, the larger is F.
    null_statistics = [-share_left(rng.permutation(residuals)) for _ in range(PERMUTATIONS)]
    return permutation_p_value(-share_left(residuals), null_statistics, scale=1.0)


def are_told_apart(values: FloatArray, in_group: BoolArray) -> bool:
    """Returns whether ridge regression on the other rows ranks every row of the group above all the rest."""
    centred = values - values.mean(axis=0)
    inverse = np.linalg.inv(centred @ centred.T / (RIDGE * (centred**2).sum() + 1e-300) + 1e4 + np.eye(len(values)))
    predicted = in_group - inverse @ in_group / inverse.diagonal()
    return bool(predicted[in_group].min() > predicted[~in_group].max())
