"""The global modes that a Markov field leaves unexplained, as many as cross-validation supports.

They are principal components in the field's own metric, in which it would leave the same variance in every direction.
A mode's variance is taken from subjects that had no part in finding it. All comes from the subjects' Gram matrix.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from morphfield.gaussian.markov import MarkovField, ModalField
from morphfield.geometry.arrays import FloatArray, IntArray

FOLDS = 10
MOST_MODES = 100
# Held-out variance is fitted as a power of the variance in training.
POWERS = np.linspace(0.5, 2, 16)
# Nats a subject that one more mode has to gain.
MODE_PRICE = 0.05


@dataclass(frozen=True)
class _Components:
    """The principal components of the training rows.

    Whatever has a column for each subject is a combination of the subjects' rows.
    """

    variances: FloatArray  # (rank,)
    directions: FloatArray  # (rank, subjects), of unit length in the field's metric
    offsets: FloatArray  # (held out, subjects), from the training mean
    scores: FloatArray  # (held out, rank)

    @classmethod
    def of(cls, gram: FloatArray, training: IntArray, held_out: IntArray) -> _Components:
        centred = np.eye(len(gram)) - np.isin(np.arange(len(gram)), training) / len(training)
        sums, vectors = np.linalg.eigh(centred[training] @ gram @ centred[training].T)
        kept = np.flatnonzero(sums > 1e-9 * max(sums[-1], 1))[::-1]
        directions = (vectors[:, kept] / np.sqrt(sums[kept])).T @ centred[training]
        offsets = centred[held_out]
        return cls(sums[kept] / (len(training) - 1), directions, offsets, offsets @ gram @ directions.T)


@dataclass(frozen=True)
class Split:
    """Rows as modes plus a remainder."""

    field: ModalField
    remainders: FloatArray  # (subjects, nodes): what the modes of other subjects leave of each
    doubt: FloatArray  # (k, nodes): a factor of the covariance of the true remainder about that

    @property
    def squares(self) -> FloatArray:
        """Returns the squares (subjects, terms) that the Markov field should be fitted to."""
        graph = self.field.markov.graph
        return graph.squares(self.remainders) + graph.squares(self.doubt).sum(axis=0)


def split_off_modes(markov: MarkovField, unseen: FloatArray, rows: FloatArray, floor: float) -> Split:
    """Splits rows (subjects, nodes) into the modes that cross-validation supports and a remainder.

    The field is also scaled to the held-out remainder, to which noise of standard deviation `floor` is added.
    """
    plain = replace(ModalField.of(markov), unseen=unseen)
    count, rows = len(rows), rows - rows.mean(axis=0)
    gram = plain.pull(rows) @ rows.T
    fold_of = np.arange(len(rows)) % FOLDS
    folds = [
        _Components.of(gram, np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in np.unique(fold_of)
    ]
    whole = _Components.of(gram, np.arange(count), np.arange(0))
    most = min(MOST_MODES, plain.dimensions - 1, *(len(components.variances) for components in (whole, *folds)))

    held_out = np.concatenate([fold.scores[:, :most] ** 2 for fold in folds]).mean(axis=0)
    total = sum(np.vdot(fold.offsets @ gram, fold.offsets) for fold in folds) / count
    total += floor**2 * markov.precision.trace()
    in_training = np.mean([fold.variances[:most] for fold in folds], axis=0)
    variances, rest = _best_spectrum(in_training, held_out, total, plain.dimensions)

    rank, explained = len(variances), 1 - rest / variances
    directions = whole.directions[:rank] @ rows
    remainders = np.zeros_like(rows)
    for k, fold in enumerate(folds):
        remainders[fold_of == k] = (fold.offsets - fold.scores[:, :rank] * explained @ fold.directions[:rank]) @ rows
    # Along an unseen direction the remainder could be anything that the field allows.
    loose = np.linalg.solve(np.linalg.cholesky(unseen @ markov.precision @ unseen.T), unseen)

    def settled(values: FloatArray) -> FloatArray:
        return values - values @ markov.precision @ loose.T @ loose

    field = ModalField(
        MarkovField(markov.graph, markov.precisions / rest), directions * np.sqrt(variances - rest)[:, None], unseen
    )
    doubt = np.sqrt(rest) * np.concatenate([settled(directions) * np.sqrt(explained)[:, None], loose])
    return Split(field, settled(remainders), doubt)


def _best_spectrum(
    in_training: FloatArray, held_out: FloatArray, total: float, dimensions: int
) -> tuple[FloatArray, float]:
    """Returns the variances of the modes that pay, and the variance in every other direction."""
    best_cost = dimensions * (np.log(total / dimensions) + 1)
    best_variances, best_rest = np.zeros(0), total / dimensions
    for rank in range(1, len(held_out) + 1):
        rest = max(total - held_out[:rank].sum(), 1e-12 * total) / (dimensions - rank)
        shapes = (in_training[:rank] / in_training[0]) ** POWERS[:, None]
        variances = np.maximum(shapes * (held_out[:rank] / shapes).mean(axis=1, keepdims=True), rest)
        costs = (np.log(variances) + held_out[:rank] / variances).sum(axis=1)
        cost = costs.min() + (dimensions - rank) * (np.log(rest) + 1) + 2 * MODE_PRICE * rank
        if cost < best_cost:
            best_cost, best_variances, best_rest = cost, variances[costs.argmin()], rest
    return best_variances, float(best_rest)
