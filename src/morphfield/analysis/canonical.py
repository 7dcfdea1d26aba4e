"""Canonical variates of groups (Campbell and Atchley 1981), judged on individuals that are held out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orthogonal_procrustes

from morphfield.analysis.linear_model import person_means, rows_by_person
from morphfield.analysis.ordination import effective_rows, principal_axes
from morphfield.analysis.permutations import permutation_p_value
from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray

PERMUTATIONS = 199
# Up to this many individuals are held out one at a time, and more in `FOLDS` parts.
MOST_SINGLY, FOLDS = 100, 10
USUAL_SHARE, MOST_USUAL_MODES = 0.95, 30
# Each fold finds its own principal components among this many of the cohort's.
MOST_REFITTED = 200


def modes_for(scores: FloatArray, groups: IntArray, persons: IntArray, asked: int | None) -> int:
    """Returns how many leading columns of principal scores (rows, modes) the discriminants should use.

    By default they hold 95% of the variance, with three degrees of freedom within groups for each. A number that is
    `asked` for is cut to two thirds of those degrees of freedom, beyond which the pooled covariance is nearly singular.
    """
    freedom = effective_rows(scores - person_means(scores, groups)[groups], persons) - groups.max() - 1
    variances = scores.var(axis=0)
    enough = int(np.searchsorted(np.cumsum(variances), USUAL_SHARE * variances.sum())) + 1
    wanted = min(asked, 2 * freedom / 3) if asked else min(enough, freedom / 3, MOST_USUAL_MODES)
    return int(np.clip(wanted, 1, scores.shape[1]))


@dataclass(frozen=True)
class Variates:
    """The axes that best part some groups. A unit along each is one pooled standard deviation within groups."""

    centre: FloatArray  # (modes,)
    weights: FloatArray  # (modes, axes)
    means: FloatArray  # (groups, axes): their distances are Mahalanobis distances
    shares: FloatArray  # (axes,): of the variance between groups

    @classmethod
    def of(cls, scores: FloatArray, groups: IntArray) -> Variates:
        """Returns the canonical variates of scores (rows, modes), whose groups are numbered from zero."""
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        centre, means = scores.mean(axis=0), person_means(scores, groups)
        residuals = scores - means[groups]
        if (residuals**2).sum() <= 1e-16 * ((scores - centre) ** 2).sum():
            raise InputError("the subjects of each group all have one shape; leave out the copies with `exclude`")
        weights = LinearDiscriminantAnalysis(tol=1e-7).fit(scores, groups).scalings_[:, : len(means) - 1]
        weights = weights / np.sqrt(((residuals @ weights) ** 2).sum(axis=0) / (len(scores) - len(means)))
        weights = weights * np.where((means[-1] - centre) @ weights < 0, -1, 1)
        between = np.bincount(groups) @ ((means - centre) @ weights) ** 2
        return cls(centre, weights, (means - centre) @ weights, between / between.sum())

    def __call__(self, scores: FloatArray) -> FloatArray:
        """Returns the canonical scores (rows, axes) of rows whose leading columns are the modes."""
        return (scores[:, : len(self.centre)] - self.centre) @ self.weights


@dataclass(frozen=True)
class HeldOut:
    """What discriminants say of rows whose individual they have not seen."""

    distances: FloatArray  # (rows, groups): squared Mahalanobis distances, less a constant for each row
    scores: FloatArray  # (rows, axes): canonical scores, turned to lie as those of the whole cohort do
    p: float  # that shuffled groups are assigned as well
    folds: int

    @classmethod
    def of(
        cls, scores: FloatArray, groups: IntArray, persons: IntArray, variates: Variates, rng: np.random.Generator
    ) -> HeldOut:
        """Returns the cross-validation of the variates. Each fold finds its principal components afresh."""
        folds, strata = _folds(groups, persons, rng)
        modes = len(variates.centre)
        training = folds[persons] != np.arange(folds.max() + 1)[:, None]
        by_fold = np.array([_whitened(scores[:, : max(MOST_REFITTED, modes)], rows, modes) for rows in training])
        distances = _distances(by_fold, training, groups)
        null = [
            _balanced_accuracy(_distances(by_fold, training, shuffled), shuffled)
            for shuffled in (_shuffled(groups, persons, strata, rng) for _ in range(PERMUTATIONS))
        ]
        whole = variates(scores)
        placed = np.zeros_like(whole)
        for fold_scores, rows in zip(by_fold, training, strict=True):
            if not (present := np.unique(groups[rows], return_inverse=True)[1]).any():
                continue  # With one group left there is no axis, and the fold stays at the origin.
            fitted = Variates.of(fold_scores[rows], present)(fold_scores)
            fitted = np.pad(fitted, ((0, 0), (0, whole.shape[1])))[:, : whole.shape[1]]
            centre = whole[rows].mean(axis=0)
            placed[~rows] = centre + fitted[~rows] @ orthogonal_procrustes(fitted[rows], whole[rows] - centre)[0]
        return cls(distances, placed, permutation_p_value(_balanced_accuracy(distances, groups), null), len(training))

    def pair_accuracy(self, groups: IntArray, one: int, other: int) -> float:
        """Returns the share of two groups' rows that are nearer their own of the two, with the groups weighed alike."""
        is_nearer = self.distances[:, one] < self.distances[:, other]
        return float(is_nearer[groups == one].mean() + 1 - is_nearer[groups == other].mean()) / 2


def _folds(groups: IntArray, persons: IntArray, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Returns each individual's fold, and the strata within which shuffling keeps the folds balanced."""
    count = persons.max() + 1
    if count <= MOST_SINGLY and count * len(persons) <= 20 * MOST_SINGLY**2:
        return np.arange(count), np.zeros(count, int)
    order = np.lexsort([rng.random(count), groups[np.unique(persons, return_index=True)[1]]])
    # A fold of one individual would leave nothing to shuffle.
    folds = np.argsort(order) % int(np.clip(count // 4, 2, FOLDS))
    return (folds, folds) if count > 2 * FOLDS else (np.arange(count), np.zeros(count, int))


def _whitened(scores: FloatArray, training: BoolArray, modes: int) -> FloatArray:
    """Returns all rows on the training rows' leading components, along which those have a unit sum of squares."""
    leading = (scores - scores[training].mean(axis=0)) @ principal_axes(scores[training])[:modes].T
    return np.pad(leading / np.linalg.norm(leading[training], axis=0), ((0, 0), (0, modes - leading.shape[1])))


def _distances(by_fold: FloatArray, training: BoolArray, groups: IntArray) -> FloatArray:
    """Returns each row's squared distances (rows, groups) in the fold that holds it out, less a constant.

    This is linear discriminant analysis with equal priors, for all folds at once, since it runs for every shuffle.
    """
    members = (groups == np.arange(groups.max() + 1)[:, None]) & training[:, None]
    counts, sums = members.sum(axis=2), members.astype(float) @ by_fold
    means = sums / np.maximum(counts, 1)[..., None]
    within = (1 + 1e-10) * np.eye(by_fold.shape[2]) - sums.swapaxes(1, 2) @ means
    weights = np.linalg.solve(within, means.swapaxes(1, 2)) * (counts.sum(axis=1) - counts.shape[1])[:, None, None]
    offsets = np.where(counts > 0, np.einsum("fgk,fkg->fg", means, weights), np.inf)
    folds = training.argmin(axis=0)
    return offsets[folds] - 2 * (by_fold @ weights)[folds, np.arange(len(groups))]


def _balanced_accuracy(distances: FloatArray, groups: IntArray) -> float:
    return float(np.mean(np.bincount(groups, distances.argmin(axis=1) == groups) / np.bincount(groups)))


def _shuffled(groups: IntArray, persons: IntArray, strata: IntArray, rng: np.random.Generator) -> IntArray:
    """Returns the groups dealt out again among individuals, and within them if an individual is in several."""

    def exchange(among: IntArray) -> IntArray:
        order = np.empty(len(among), int)
        order[np.argsort(among, kind="stable")] = np.lexsort([rng.random(len(among)), among])
        return order

    by_person = np.empty(len(strata), int)
    by_person[persons] = groups
    if (by_person[persons] == groups).all():
        return by_person[exchange(strata)][persons]
    shuffled = groups.copy()
    for rows in rows_by_person(persons):
        shuffled[rows] = rng.permuted(groups[rows][exchange(strata[persons[rows[:, 0]]])], axis=1)
    return shuffled
