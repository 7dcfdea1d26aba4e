"""Cross-validation: how good held-out answers are, how far that could be out, and whether it could be chance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata

from morphfield.analysis.classification import PENALTIES, Answers, RidgeRule, folds
from morphfield.analysis.linear_model import basis_of, person_means, rows_by_person
from morphfield.analysis.permutations import permutation_p_value
from morphfield.geometry.arrays import FloatArray, IntArray

SHAKES = 100
# Small enough that the answers follow in proportion.
SHAKE_SIZE = 0.3
# The limits of the variance from training, beside that from judging. Shakes are noisy, and miss the choice of penalty.
TRAINING_SHARES = (0.4, 1.1)
PERMUTATIONS = 999
STRATA = 8
Z = 1.96


def random_perturbations(rng: np.random.Generator, people: int) -> FloatArray:
    """Returns small random changes (perturbations, individuals) in the individuals' weights."""
    return SHAKE_SIZE * rng.choice([-1.0, 1.0], (SHAKES, people))


@dataclass(frozen=True)
class Score:
    """A score of held-out answers, with what its variance is worked out from."""

    value: float
    influences: FloatArray  # (rows,): what each judged row adds to it
    shaken: FloatArray  # (perturbations,): its value under each shake of the training individuals' weights


@dataclass(frozen=True)
class Validation:
    """Held-out answers from several repeats of the folds.

    The variance of a score has two parts. One is from who was judged, and is the sum of each individual's squared
    influence. The other is from who was learned from, and is seen by shaking their weights. With no signal the two are
    equal.
    """

    target: FloatArray | IntArray  # (rows,)
    persons: IntArray  # (rows,)
    held_out: Sequence[IntArray]  # for each fold of each repeat
    answers: Sequence[Answers]

    def mean(self, of: Callable[[Answers], FloatArray]) -> FloatArray:
        """Returns each row's mean (rows, k) over the repeats, of what `of` takes from the answers."""
        rows = np.concatenate(self.held_out)
        return person_means(np.concatenate(list(map(of, self.answers))), rows)

    def _variance(self, score: Score) -> float:
        """Returns a score's variance, from each row's influence on it and from its values under the shakes."""
        by_individual = np.bincount(self.persons, score.influences)
        judged = float(by_individual @ by_individual) * len(by_individual) / max(len(by_individual) - 2, 1)
        learned = float(score.shaken.var()) / SHAKE_SIZE**2 if len(score.shaken) else np.inf
        return judged + float(np.clip(learned, *(judged * np.array(TRAINING_SHARES))))

    def _auc(self) -> Score:
        """Returns the mean AUC over the classes, each against the rest.

        Only rows of one fold are compared. Pooling the folds would put an AUC with no signal below a half.
        """
        aucs, influences = [], []
        for label in range(self.answers[0].predictions.shape[1]):
            wins: Any = 0
            row_wins, row_pairs = np.zeros((2, len(self.target)))
            for rows, answers in zip(self.held_out, self.answers, strict=True):
                logits = _logits(np.concatenate([answers.predictions[None], answers.shaken]), label)
                in_class = self.target[rows] == label
                ranks, count = rankdata(logits, axis=1), in_class.sum()
                wins += ranks[:, in_class].sum(axis=1) - count * (count + 1) / 2
                row_wins[rows[in_class]] += ranks[0, in_class] - rankdata(logits[0, in_class])
                row_wins[rows[~in_class]] += count - ranks[0, ~in_class] + rankdata(logits[0, ~in_class])
                row_pairs[rows] += np.where(in_class, len(rows) - count, count)
            pairs = row_pairs.sum() / 2
            aucs.append(wins / pairs)
            influences.append((row_wins - aucs[-1][0] * row_pairs) / pairs)
        auc, *shaken = np.mean(aucs, axis=0).tolist()
        return Score(auc, np.mean(influences, axis=0), np.array(shaken))

    def auc(self) -> tuple[float, float, float]:
        """Returns the mean AUC over the classes, and its 95% interval."""
        score = self._auc()
        # Wilson's interval, for as many trials as give that variance. A perfect score counts each individual once.
        auc, people = score.value, int(self.persons.max()) + 1
        trials = (auc * (1 - auc) + 0.25 / people) / (self._variance(score) + 0.25 / people**2)
        centre, half = auc + Z**2 / (2 * trials), Z * np.sqrt(auc * (1 - auc) / trials + Z**2 / (4 * trials**2))
        low, high = np.clip((centre + np.array([-half, half])) / (1 + Z**2 / trials), 0, 1).tolist()
        return auc, low, high

    def _r_squared(self) -> Score:
        """Returns the share of the squared error of the baseline that is taken away."""
        errors, totals = np.zeros((1 + len(self.answers[0].shaken), len(self.target))), np.zeros(len(self.target))
        for rows, answers in zip(self.held_out, self.answers, strict=True):
            residuals = self.target[rows] - answers.baseline[:, 0]
            errors[:, rows] += (residuals - np.concatenate([answers.predictions[None], answers.shaken])[..., 0]) ** 2
            totals[rows] += residuals**2
        share, *shaken = (errors.sum(axis=1) / totals.sum()).tolist()
        return Score(1 - share, (share * totals - errors[0]) / totals.sum(), 1 - np.array(shaken))

    def r_squared(self) -> tuple[float, float, float]:
        """Returns the held-out R², and its 95% interval."""
        score = self._r_squared()
        # The interval is symmetric in the logarithm of the share that is left.
        left = 1 - score.value
        half = Z * np.sqrt(self._variance(score)) / max(left, 1e-300)
        return score.value, float(1 - left * np.exp(half)), float(1 - left * np.exp(-half))

    def gain_over(self, other: Self, of_classes: bool) -> tuple[float, float, float]:
        """Returns how far the AUC, or else R², is above that of another rule, and the 95% interval of the difference.

        Both rules must have had the same folds and shakes. The comparison is paired: an individual counts once, by the
        difference of its influences on the two scores, however many rows it has and however often they were held out.
        """
        first, second = (validation._auc() if of_classes else validation._r_squared() for validation in (self, other))
        gain = Score(first.value - second.value, first.influences - second.influences, first.shaken - second.shaken)
        # Two rules that happen to agree on everyone who was judged may still differ on the next individual.
        half = Z * float(np.sqrt(self._variance(gain) + 1 / (self.persons.max() + 1) ** 2))
        return gain.value, gain.value - half, gain.value + half

    def mean_absolute_error(self) -> float:
        by_fold = zip(self.held_out, self.answers, strict=True)
        return float(
            np.abs(
                np.concatenate(
                    [
                        self.target[held_out] - (answers.baseline + answers.predictions)[:, 0]
                        for held_out, answers in by_fold
                    ]
                )
            ).mean()
        )

    def curve(self, label: int) -> tuple[FloatArray, FloatArray]:
        """Returns the false and true positive rates of one class against the rest."""
        in_class = (self.target == label)[
            np.argsort(-self.mean(lambda answers: _logits(answers.predictions, label)[:, None])[:, 0])
        ]
        return np.append(0, (~in_class).cumsum() / (~in_class).sum()), np.append(0, in_class.cumsum() / in_class.sum())


def _logits(log_probabilities: FloatArray, label: int) -> FloatArray:
    """Returns the log odds of one class against the rest."""
    return log_probabilities[..., label] - np.logaddexp.reduce(np.delete(log_probabilities, label, axis=-1), axis=-1)


def permutation_p(rule: RidgeRule, known: IntArray, rng: np.random.Generator) -> float:
    """Returns the share of shuffled targets that are predicted as well as the true one, in folds that ignore it.

    The statistic is the best held-out correlation over the penalties. Ridge regression is linear in its target, so all
    the shuffles are learned at once. Targets move only between individuals whose covariates predict about the same.
    """
    persons = np.unique(rule.persons[known], return_inverse=True)[1]
    if rule.classes:
        targets: FloatArray = np.eye(rule.classes)[rule.strata(known)]
        if rule.classes == 2:
            targets = targets[:, 1:]
    else:
        targets = 1.0 * rule.target[known, None]
    columns = np.column_stack([np.ones(len(known)), rule.covariates[known]])
    basis = basis_of(columns, np.linalg.norm(columns, axis=0))
    shuffles = _shuffled(targets, basis @ (basis.T @ targets), persons, rng)
    shuffles = (shuffles - np.tensordot(basis, np.tensordot(basis, shuffles, (0, 0)), 1)).reshape(len(known), -1)
    products, squares = np.zeros((2, len(PENALTIES), shuffles.shape[1]))
    for _ in range(2):
        for training, held_out in folds(np.zeros_like(persons), persons, rng):
            rows = rule.adjusted(rule.features, known[training], known)
            variances, axes = np.linalg.eigh(rows[training].T @ rows[training] / len(training))
            rows, gains = rows @ axes, 1 / (variances + PENALTIES[:, None])
            pulls, judged = rows[training].T @ shuffles[training], rows[held_out]
            products += gains @ (pulls * (judged.T @ shuffles[held_out]))
            squares += [((judged * gain @ pulls) ** 2).sum(axis=0) for gain in gains]
    products, squares, totals = (
        sums.reshape(*sums.shape[:-1], -1, targets.shape[1]).sum(axis=-1)
        for sums in (products, squares, (shuffles**2).sum(axis=0))
    )
    correlations = (products / np.sqrt(squares * totals + 1e-300)).max(axis=0)
    return permutation_p_value(correlations[0], correlations[1:], scale=1.0)


def _shuffled(targets: FloatArray, expected: FloatArray, persons: IntArray, rng: np.random.Generator) -> FloatArray:
    """Returns shuffled targets (rows, 1 + permutations, k), with the true targets first.

    Where individuals have one target each, they exchange it. Otherwise those with as many rows exchange them whole, and
    if the targets are classes, such as left and right, each individual's rows are shuffled too. Numbers are instead
    reflected about each individual's mean at random, which keeps how one visit follows another. Without that, nothing
    would change where all have the same targets, such as the days of a fixed schedule.
    """
    means = person_means(targets, persons)
    shuffles = np.repeat(targets[:, None], 1 + PERMUTATIONS, axis=1)
    constant = np.allclose(means[persons], targets)
    leading = np.linalg.svd(expected - expected.mean(axis=0), full_matrices=False)
    propensity = person_means(leading.U[:, :1] * leading.S[0], persons)[:, 0].round(
        9 - int(np.log10(np.abs(targets).max() + 1))
    )
    first_rows = np.unique(persons, return_index=True)[1]
    blocks = [first_rows[:, None]] if constant else rows_by_person(persons)
    for rows in blocks:
        propensities = propensity[persons[rows[:, 0]]]
        values, strata = np.unique(propensities, return_inverse=True)
        if len(values) > max(len(propensities) // 8, STRATA):
            strata = propensities.argsort().argsort() // max(len(propensities) // (4 * STRATA), 4)
        order = (strata + rng.random((PERMUTATIONS, len(propensities)))).argsort(axis=1)[
            :, strata.argsort(kind="stable").argsort()
        ]
        are_classes = set(np.unique(targets)) <= {0, 1}
        moved = targets[rng.permuted(rows[order], axis=2) if are_classes else rows[order]]
        if not (are_classes or constant):
            # What the covariates predict stays as it is.
            residuals = moved - expected[rows[order]]
            moved -= (
                2 * rng.integers(2, size=(*order.shape, 1, 1)) * (residuals - residuals.mean(axis=2, keepdims=True))
            )
        shuffles[rows, 1:] = moved.transpose(1, 2, 0, 3)
    return shuffles[first_rows[persons]] if constant else shuffles
