"""Cross-validated classification: a ridge discriminant whose penalty is chosen inside each fold, and its AUC."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray

FOLDS = 5
# Beside a total variance of one, for each subject.
PENALTIES = np.geomspace(1e-4, 1, 9)
# The standard deviation of the sizes, beside a total variance of one for shape.
SIZE_WEIGHT = 0.5
RESAMPLES = 1000


def folds(labels: IntArray, blocks: IntArray, rng: np.random.Generator) -> Iterator[tuple[IntArray, IntArray]]:
    """Training and held-out positions. Blocks stay whole, and the classes are spread as evenly as that allows."""
    blocks = np.unique(blocks, return_inverse=True)[1]
    counts = np.zeros((blocks.max() + 1, labels.max() + 1))
    np.add.at(counts, (blocks, labels), 1)
    shares, loads = counts / np.maximum(counts.sum(axis=0), 1), np.zeros((min(FOLDS, len(counts)), counts.shape[1]))
    fold_of, order = np.zeros(len(counts), dtype=int), rng.permutation(len(counts))
    for block in order[np.argsort(-counts[order].sum(axis=1), kind="stable")]:
        fold_of[block] = (loads @ shares[block] + 1e-9 * loads.sum(axis=1)).argmin()
        loads[fold_of[block]] += shares[block]
    for fold in np.unique(fold_of):
        yield np.flatnonzero(fold_of[blocks] != fold), np.flatnonzero(fold_of[blocks] == fold)


@dataclass(frozen=True)
class RidgeRule:
    """Regression on each class's indicator, with the classes weighted alike. Only `labels` is the target."""

    features: FloatArray  # (rows, k), of total variance about one
    labels: IntArray  # (rows,); never read for a row that is judged
    blocks: IntArray
    classes: int
    seed: int

    @classmethod
    def features_of(cls, shapes: FloatArray, sizes: FloatArray, cohort: int) -> FloatArray:
        """From rows of either, of which the first `cohort` set the scales."""
        parts = []
        for values, weight in ((shapes, 1.0), (sizes, SIZE_WEIGHT)):
            values = values - values[:cohort].mean(axis=0)
            if values.shape[1] > cohort:
                values = values @ np.linalg.svd(values[:cohort], full_matrices=False)[2].T
            parts.append(values * weight / max(np.sqrt(values[:cohort].var(axis=0).sum()), 1e-300))
        return np.hstack(parts)

    def _scores(self, training: IntArray, judged: IntArray) -> FloatArray:
        """(penalties, judged, classes)"""
        labels = self.labels[training]
        weights = 1 / (np.bincount(labels)[labels] * len(np.unique(labels)))
        centre, targets = weights @ self.features[training], np.eye(self.classes)[labels]
        rows = self.features[training] - centre
        variances, axes = np.linalg.eigh(rows.T * weights @ rows)
        pulls = axes.T @ (rows.T * weights @ (targets - weights @ targets))
        return (self.features[judged] - centre) @ axes @ (pulls / (variances[:, None] + PENALTIES[:, None, None]))

    def __call__(self, training: IntArray, judged: IntArray) -> FloatArray:
        """The logarithm of each class's probability, for the rows to judge."""
        labels, inner = self.labels[training], np.zeros((len(PENALTIES), len(training), self.classes))
        for learn, held_out in folds(labels, self.blocks[training], np.random.default_rng(self.seed)):
            inner[:, held_out] = self._scores(training[learn], training[held_out])
        weights = 1 / np.bincount(labels)[labels]

        def loss(log_gain: float, scores: FloatArray) -> float:
            logs = log_softmax(np.exp(log_gain) * scores, axis=1)
            # Platt's soft labels keep a perfectly separated sample from giving certainty.
            doubt = 1 / (np.bincount(labels)[labels] + 2)
            return float(-weights @ ((1 - doubt) * logs[np.arange(len(labels)), labels] + doubt * logs.mean(axis=1)))

        fits = [minimize_scalar(loss, bounds=(-3, 8), args=(each,), options={"xatol": 0.02}) for each in inner]
        best = int(np.argmin([fit.fun for fit in fits]))
        return log_softmax(np.exp(fits[best].x) * self._scores(training, judged)[best], axis=1)


@dataclass(frozen=True)
class Validation:
    """Held-out answers from several repeats of the folds."""

    labels: IntArray  # (rows,)
    blocks: IntArray  # (rows,)
    log_probabilities: FloatArray  # (repeats, rows, classes)
    fold_of: IntArray  # (repeats, rows)

    @property
    def probabilities(self) -> FloatArray:
        return np.exp(self.log_probabilities).mean(axis=0)

    def _logits(self, label: int) -> FloatArray:
        rest = np.logaddexp.reduce(np.delete(self.log_probabilities, label, axis=2), axis=2)
        return self.log_probabilities[..., label] - rest

    def _pairs(self, label: int) -> tuple[BoolArray, FloatArray, FloatArray]:
        """For each member of the class and each other row: how often it ranked higher, and how often they met.

        Only rows of one fold are compared. Pooling the folds would put an AUC with no signal below a half.
        """
        ours, wins, meetings = self.labels == label, np.zeros(1), np.zeros(1)
        for odds, fold in zip(self._logits(label), self.fold_of, strict=True):
            met = fold[ours, None] == fold[~ours]
            wins, meetings = wins + met * (np.sign(odds[ours, None] - odds[~ours]) + 1) / 2, meetings + met
        return ours, wins, meetings

    def auc(self, rng: np.random.Generator) -> tuple[float, float, float]:
        """The mean over the classes, each against the rest, and its 95% interval from resampling the blocks."""
        count = int(self.blocks.max()) + 1
        weights = np.vstack([np.ones(count), rng.multinomial(count, np.full(count, 1 / count), RESAMPLES)])[
            :, self.blocks
        ]
        each = []
        for label in range(self.log_probabilities.shape[2]):
            ours, *tables = self._pairs(label)
            wins, meetings = ((weights[:, ours] @ table * weights[:, ~ours]).sum(axis=1) for table in tables)
            each.append(wins / np.where(meetings > 0, meetings, np.nan))
        found = np.mean(each, axis=0)
        low, high = np.nanquantile(found[1:], [0.025, 0.975])
        return float(found[0]), float(low), float(high)

    def curve(self, label: int) -> tuple[FloatArray, FloatArray]:
        """False and true positive rates."""
        ours = (self.labels == label)[np.argsort(-self._logits(label).mean(axis=0))]
        return np.append(0, (~ours).cumsum() / (~ours).sum()), np.append(0, ours.cumsum() / ours.sum())
