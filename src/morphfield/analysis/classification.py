"""Predicting a class or a number by ridge regression, whose penalty is chosen inside each fold."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray, IntArray

FOLDS = 5
# Beside a total variance of one, for each subject.
PENALTIES = np.geomspace(1e-4, 1, 9)
# The standard deviation of the sizes, beside a total variance of one for shape.
SIZE_WEIGHT = 0.5
# Later principal components are far below the least penalty.
MOST_COMPONENTS = 200


def folds(labels: IntArray, persons: IntArray, rng: np.random.Generator) -> Iterator[tuple[IntArray, IntArray]]:
    """Yields the training and held-out positions of each fold.

    Individuals stay whole, and the classes are spread as evenly as that allows.
    """
    persons = np.unique(persons, return_inverse=True)[1]
    counts = np.zeros((persons.max() + 1, labels.max() + 1))
    np.add.at(counts, (persons, labels), 1)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    loads = np.zeros((min(FOLDS, len(counts)), counts.shape[1]))
    fold_of, order = np.zeros(len(counts), dtype=int), rng.permutation(len(counts))
    for person in order[np.argsort(-counts[order].sum(axis=1), kind="stable")]:
        fold_of[person] = (loads @ shares[person] + 1e-9 * loads.sum(axis=1)).argmin()
        loads[fold_of[person]] += shares[person]
    for fold in np.unique(fold_of):
        yield np.flatnonzero(fold_of[persons] != fold), np.flatnonzero(fold_of[persons] == fold)


def features_of(shapes: FloatArray, sizes: FloatArray, cohort: int) -> FloatArray:
    """Returns features (rows, k) from rows of shapes and of sizes.

    The first `cohort` rows set the scales. No target is seen.
    """
    parts = []
    for values, weight in ((shapes, 1.0), (sizes, SIZE_WEIGHT)):
        values = values - values[:cohort].mean(axis=0)
        scale = weight / max(np.sqrt(values[:cohort].var(axis=0).sum()), 1e-300)
        if values.shape[1] > min(cohort, MOST_COMPONENTS):
            values = values @ LowRankGaussian.fit(values[:cohort]).modes[:MOST_COMPONENTS].T
        parts.append(scale * values)
    return np.hstack(parts)


@dataclass(frozen=True)
class Answers:
    """What a rule predicts for the rows that were judged."""

    predictions: FloatArray  # (rows, classes) of log probabilities; or (rows, 1) of numbers, less the `baseline`
    shaken: FloatArray  # (perturbations, rows, k): the same, had the training individuals counted a little more or less
    baseline: FloatArray  # (rows, 1): for a number, what the covariates alone predict


@dataclass(frozen=True)
class RidgeRule:
    """Regression on a number, or on each class's indicator with the classes weighted alike.

    What the covariates explain of the features is learned from the training rows, and taken out of all.
    """

    features: FloatArray  # (rows, k), of total variance about one
    covariates: FloatArray  # (rows, c)
    target: FloatArray | IntArray  # (rows,); never read for a row that is judged
    persons: IntArray
    classes: int  # 0 for a number
    perturbations: FloatArray  # (perturbations, individuals): small changes in their weights
    seed: int

    def strata(self, rows: IntArray) -> IntArray:
        """Returns what folds are balanced on: the classes, or the fifths of a number."""
        return (
            np.asarray(self.target[rows], dtype=int)
            if self.classes
            else self.target[rows].argsort().argsort() * FOLDS // len(rows)
        )

    def adjusted(self, values: FloatArray, training: IntArray, rows: IntArray) -> FloatArray:
        """Returns these rows of the values, less what the covariates predict by a fit to the training rows."""
        columns = np.column_stack([np.ones(len(self.covariates)), self.covariates])
        return values[rows] - columns[rows] @ (np.linalg.pinv(columns[training], 1e-10) @ values[training])

    def _scores(self, training: IntArray, judged: IntArray, penalties: FloatArray, shaken: bool = False) -> FloatArray:
        """Returns scores (penalties, judged, k).

        If `shaken`, it returns the plain scores for one penalty, and then those of each shake.
        """
        rows, judged_rows = np.split(
            self.adjusted(self.features, training, np.append(training, judged)), [len(training)]
        )
        weights: FloatArray = np.full(len(training), 1 / len(training))
        if self.classes:
            labels = self.strata(training)
            weights = 1 / (np.bincount(labels)[labels] * len(np.unique(labels)))
            targets: FloatArray = np.eye(self.classes)[labels]
        else:
            targets = self.adjusted(1.0 * self.target[:, None], training, training)
        centre, targets = weights @ rows, targets - weights @ targets
        variances, axes = np.linalg.eigh((rows - centre).T * weights @ (rows - centre))
        rows, judged_rows = (rows - centre) @ axes, (judged_rows - centre) @ axes
        gains = 1 / (variances + penalties[:, None])
        slopes = gains[..., None] * (rows.T * weights @ targets)
        if not shaken:
            return judged_rows @ slopes
        # A row's influence on the slopes is its residual when it is left out.
        left_out = (targets - rows @ slopes[0]) / np.maximum(1 - weights * (rows**2 @ gains[0] + 1), 0.05)[:, None]
        pulls = self.perturbations[:, self.persons[training], None] * (weights[:, None] * left_out)
        return judged_rows @ np.concatenate([slopes, slopes + gains[0][:, None] * (rows.T @ pulls)])

    def __call__(self, training: IntArray, judged: IntArray) -> Answers:
        """Returns the answers for the judged rows, with the penalty that does best in folds of the training rows."""
        strata, inner = self.strata(training), np.zeros((len(PENALTIES), len(training), max(self.classes, 1)))
        for learn, held_out in folds(strata, self.persons[training], np.random.default_rng(self.seed)):
            inner[:, held_out] = self._scores(training[learn], training[held_out], PENALTIES)
        if not self.classes:
            known = np.where(np.isin(np.arange(len(self.target)), training), self.target, 0.0)[:, None]
            best = int(((inner - self.adjusted(known, training, training)) ** 2).sum(axis=(1, 2)).argmin())
            scores = self._scores(training, judged, PENALTIES[[best]], shaken=True)
            return Answers(scores[0], scores[1:], known[judged] - self.adjusted(known, training, judged))
        counts = np.bincount(strata)[strata]

        def loss(log_gain: float, scores: FloatArray) -> float:
            logs = log_softmax(np.exp(log_gain) * scores, axis=1)
            # Platt's soft labels keep a perfectly separated sample from giving certainty.
            doubt = 1 / (counts + 2)
            return float(
                -(1 / counts) @ ((1 - doubt) * logs[np.arange(len(strata)), strata] + doubt * logs.mean(axis=1))
            )

        fits = [
            minimize_scalar(loss, bounds=(-3, 8), args=(inner_scores,), options={"xatol": 0.02})
            for inner_scores in inner
        ]
        best = int(np.argmin([fit.fun for fit in fits]))
        logs = log_softmax(
            np.exp(fits[best].x) * self._scores(training, judged, PENALTIES[[best]], shaken=True), axis=2
        )
        return Answers(logs[0], logs[1:], np.zeros((len(judged), 1)))


def answers_by_rule(rules: dict[str, RidgeRule], training: IntArray, judged: IntArray) -> dict[str, Answers]:
    """Returns each rule's answers for one fold."""
    return {name: rule(training, judged) for name, rule in rules.items()}


def slopes_on_scores(scores: FloatArray, values: FloatArray) -> FloatArray:
    """Returns how values (rows, k) change as each of the scores (rows, q) rises by one standard deviation, (q, k)."""
    scores = (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-300)
    return scores.T @ values / len(scores)
