"""Cross-validation: how good held-out answers are, how far that could be out, and whether it could be chance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
    return SHAKE_SIZE * rng.choice([-1.0, 1.0], (SHAKES, people))


@dataclass(frozen=True)
class Validation:
    """Held-out answers from several repeats of the folds.

    The variance of a score has two parts. One is from who was judged, and is the sum of each person's squared
    influence.
    The other is from who was learned from, and is seen by shaking their weights. With no signal the two are equal.
    """

    target: FloatArray | IntArray  # (rows,)
    persons: IntArray  # (rows,)
    held_out: Sequence[IntArray]  # for each fold of each repeat
    answers: Sequence[Answers]

    def mean(self, of: Callable[[Answers], FloatArray]) -> FloatArray:
        """(rows, k): over the repeats."""
        rows = np.concatenate(self.held_out)
        return person_means(np.concatenate(list(map(of, self.answers))), rows)

    def _variance(self, influences: FloatArray, shaken: FloatArray) -> float:
        people = np.bincount(self.persons, influences)
        judged = float(people @ people) * len(people) / max(len(people) - 2, 1)
        learned = float(shaken.var()) / SHAKE_SIZE**2 if len(shaken) else np.inf
        return judged + float(np.clip(learned, *(judged * np.array(TRAINING_SHARES))))

    def auc(self) -> tuple[float, float, float]:
        """The mean over the classes, each against the rest, and its 95% interval.

        Only rows of one fold are compared. Pooling the folds would put an AUC with no signal below a half.
        """
        aucs, influences = [], []
        for label in range(self.answers[0].predictions.shape[1]):
            wins, own_wins, own_pairs = 0, *np.zeros((2, len(self.target)))
            for rows, answers in zip(self.held_out, self.answers, strict=True):
                logits, ours = (
                    _logits(np.concatenate([answers.predictions[None], answers.shaken]), label),
                    self.target[rows] == label,
                )
                ranks, count = rankdata(logits, axis=1), ours.sum()
                wins += ranks[:, ours].sum(axis=1) - count * (count + 1) / 2
                own_wins[rows[ours]] += ranks[0, ours] - rankdata(logits[0, ours])
                own_wins[rows[~ours]] += count - ranks[0, ~ours] + rankdata(logits[0, ~ours])
                own_pairs[rows] += np.where(ours, len(rows) - count, count)
            pairs = own_pairs.sum() / 2
            aucs.append(wins / pairs)
            influences.append((own_wins - aucs[-1][0] * own_pairs) / pairs)
        auc, *shaken = np.mean(aucs, axis=0).tolist()
        # Wilson's interval, for as many trials as give that variance. A perfect score counts each person once.
        people = int(self.persons.max()) + 1
        trials = (auc * (1 - auc) + 0.25 / people) / (
            self._variance(np.mean(influences, axis=0), np.array(shaken)) + 0.25 / people**2
        )
        centre, half = auc + Z**2 / (2 * trials), Z * np.sqrt(auc * (1 - auc) / trials + Z**2 / (4 * trials**2))
        low, high = np.clip((centre + np.array([-half, half])) / (1 + Z**2 / trials), 0, 1).tolist()
        return auc, low, high

    def r_squared(self) -> tuple[float, float, float]:
        """The share of the squared error of the baseline that is taken away, and its 95% interval."""
        errors, totals = np.zeros((1 + len(self.answers[0].shaken), len(self.target))), np.zeros(len(self.target))
        for rows, answers in zip(self.held_out, self.answers, strict=True):
            left = self.target[rows] - answers.baseline[:, 0]
            errors[:, rows] += (left - np.concatenate([answers.predictions[None], answers.shaken])[..., 0]) ** 2
            totals[rows] += left**2
        share, *shaken = (errors.sum(axis=1) / totals.sum()).tolist()
        # The interval is symmetric in the logarithm of the share that is left.
        half = (
            Z
            * np.sqrt(self._variance((errors[0] - share * totals) / totals.sum(), np.array(shaken)))
            / max(share, 1e-300)
        )
        return 1 - share, float(1 - share * np.exp(half)), float(1 - share * np.exp(-half))

    def mean_absolute_error(self) -> float:
        rows = zip(self.held_out, self.answers, strict=True)
        return float(
            np.abs(np.concatenate([self.target[k] - (own.baseline + own.predictions)[:, 0] for k, own in rows])).mean()
        )

    def curve(self, label: int) -> tuple[FloatArray, FloatArray]:
        """False and true positive rates."""
        ours = (self.target == label)[
            np.argsort(-self.mean(lambda own: _logits(own.predictions, label)[:, None])[:, 0])
        ]
        return np.append(0, (~ours).cumsum() / (~ours).sum()), np.append(0, ours.cumsum() / ours.sum())


def _logits(log_probabilities: FloatArray, label: int) -> FloatArray:
    return log_probabilities[..., label] - np.logaddexp.reduce(np.delete(log_probabilities, label, axis=-1), axis=-1)


def permutation_p(rule: RidgeRule, known: IntArray, rng: np.random.Generator) -> float:
    """The share of shuffled targets that are predicted as well as the true one, in folds that ignore it.

    The statistic is the best held-out correlation over the penalties. Ridge regression is linear in its target, so all
    the shuffles are learned at once. Targets move only between people whose covariates predict about the same.
    """
    persons = np.unique(rule.persons[known], return_inverse=True)[1]
    targets = (
        np.eye(rule.classes)[rule.strata(known)][:, rule.classes == 2 :]
        if rule.classes
        else 1.0 * rule.target[known, None]
    )
    basis = basis_of(
        columns := np.column_stack([np.ones(len(known)), rule.covariates[known]]), np.linalg.norm(columns, axis=0)
    )
    each = _shuffled(targets, basis @ (basis.T @ targets), persons, rng)
    each = (each - np.tensordot(basis, np.tensordot(basis, each, (0, 0)), 1)).reshape(len(known), -1)
    products, squares = np.zeros((2, len(PENALTIES), each.shape[1]))
    for _ in range(2):
        for training, held_out in folds(0 * persons, persons, rng):
            rows = rule.adjusted(rule.features, known[training], known)
            variances, axes = np.linalg.eigh(rows[training].T @ rows[training] / len(training))
            rows, gains = rows @ axes, 1 / (variances + PENALTIES[:, None])
            pulls, judged = rows[training].T @ each[training], rows[held_out]
            products += gains @ (pulls * (judged.T @ each[held_out]))
            squares += [((judged * own @ pulls) ** 2).sum(axis=0) for own in gains]
    products, squares, totals = (
        a.reshape(*a.shape[:-1], -1, targets.shape[1]).sum(axis=-1) for a in (products, squares, (each**2).sum(axis=0))
    )
    correlations = (products / np.sqrt(squares * totals + 1e-300)).max(axis=0)
    return permutation_p_value(correlations[0], correlations[1:], scale=1.0)


def _shuffled(targets: FloatArray, expected: FloatArray, persons: IntArray, rng: np.random.Generator) -> FloatArray:
    """(rows, 1 + permutations, k), with the true targets first.

    Where people have one target each, they exchange it. Otherwise those with as many rows exchange them whole, and if
    the targets are classes, such as left and right, each person's rows are shuffled too.
    """
    means, found = person_means(targets, persons), np.repeat(targets[:, None], 1 + PERMUTATIONS, axis=1)
    constant = np.allclose(means[persons], targets)
    leading = np.linalg.svd(expected - expected.mean(axis=0), full_matrices=False)
    propensity = person_means(leading.U[:, :1] * leading.S[0], persons)[:, 0].round(
        9 - int(np.log10(np.abs(targets).max() + 1))
    )
    for rows in [np.unique(persons, return_index=True)[1][:, None]] if constant else rows_by_person(persons):
        own = propensity[persons[rows[:, 0]]]
        values, strata = np.unique(own, return_inverse=True)
        if len(values) > max(len(own) // 8, STRATA):
            strata = own.argsort().argsort() // max(len(own) // (4 * STRATA), 4)
        order = (strata + rng.random((PERMUTATIONS, len(own)))).argsort(axis=1)[
            :, strata.argsort(kind="stable").argsort()
        ]
        sources = rng.permuted(rows[order], axis=2) if set(np.unique(targets)) <= {0, 1} else rows[order]
        found[rows, 1:] = targets[sources].transpose(1, 2, 0, 3)
    return found[np.unique(persons, return_index=True)[1][persons]] if constant else found
