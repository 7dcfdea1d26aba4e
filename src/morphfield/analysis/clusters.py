"""Groups without labels: how many there are, how stable each is, and which subject stands for it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from morphfield.analysis.linear_model import person_means
from morphfield.analysis.ordination import effective_rows, principal_axes
from morphfield.geometry.arrays import FloatArray, IntArray, lengths

MOST_FOUND, LEAST_MEMBERS = 10, 3
# A mixture is fitted on one mode for this many rows.
ROWS_FOR_A_MODE, MOST_MIXED_MODES = 8, 10
MOST_MODES, MOST_ROWS, RESAMPLES = 50, 2000, 30
# Samples of fewer individuals than this repeat the cohort, or a few parts of it, too often.
FEW_INDIVIDUALS = 10
# Twice the logarithm of a Bayes factor that is "strong" (Kass and Raftery 1995).
STRONG_EVIDENCE = 6.0


@dataclass(frozen=True)
class Clusters:
    """A division of rows into clusters, which are numbered from zero, the largest first."""

    labels: IntArray  # (rows,)
    stabilities: FloatArray  # (clusters,): the mean Jaccard index with its best match in a resample (Hennig 2007)
    representatives: IntArray  # (clusters,): the row nearest to each one's mean
    distinct: int  # how many clusters the data themselves show

    @classmethod
    def of(
        cls, scores: FloatArray, persons: IntArray, count: int | None, modes: int | None, rng: np.random.Generator
    ) -> Clusters:
        """Returns `count` clusters of principal scores (rows, modes), or as many as are distinct.

        Distinct clusters are the components of a Gaussian mixture. Any other number cuts a continuum, and k-means
        does that so that every row is near a centre.
        """
        from sklearn.exceptions import ConvergenceWarning

        leading = scores[:, : modes or MOST_MODES] / scores[:, 0].std()
        rows = _independent_rows(leading, persons, rng)
        mixed = leading[:, : int(np.clip(len(rows) // ROWS_FOR_A_MODE, 2, MOST_MIXED_MODES))]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            components, labels = _distinct_clusters(mixed, rows, rng)
            distinct = int(labels.max()) + 1

            def divided(sample: IntArray, starts: int = 10) -> IntArray:
                if count in {None, distinct}:
                    found = _assigned(_mixture(mixed[sample], components, rng)[1], mixed, sample)
                    return _merged(mixed, np.unique(sample), found) if components > distinct else found
                centres = _k_means(leading[sample], min(count or 1, len(sample)), rng, starts)
                return np.asarray(centres.predict(leading))

            if count not in {None, distinct}:
                labels = divided(rng.permutation(len(scores))[: 5 * MOST_ROWS], starts=50)
            labels = np.unique(labels, return_inverse=True)[1]
            ranks = np.lexsort([np.unique(labels, return_index=True)[1], -np.bincount(labels)])
            labels = np.argsort(ranks)[labels]
            matches = [
                _best_matches(labels, divided(_resample(persons, rng))) for _ in range(RESAMPLES if labels.any() else 0)
            ]
        gaps = lengths(scores - person_means(scores, labels)[labels])
        representatives = pd.Series(gaps).groupby(labels).idxmin().to_numpy()
        return cls(labels, np.mean(matches, axis=0) if matches else np.ones(1), representatives, distinct)


def _independent_rows(scores: FloatArray, persons: IntArray, rng: np.random.Generator) -> IntArray:
    """Returns as many rows of each individual as are independent. Its repeats would look like a cluster."""
    order, effective = rng.permutation(len(scores)), effective_rows(scores, persons)
    turns = pd.Series(order).groupby(persons[order]).cumcount().to_numpy()
    whole_turns = max(1, np.searchsorted(np.cumsum(np.bincount(turns)), effective, side="right"))
    return np.sort(order[turns < whole_turns][:MOST_ROWS])


def _resample(persons: IntArray, rng: np.random.Generator) -> IntArray:
    """Returns the rows of individuals that are drawn with replacement. If they are few, so are their rows."""
    count = persons.max() + 1
    times = np.bincount(rng.integers(count, size=count), minlength=count)
    rows = np.repeat(np.arange(len(persons)), times[persons])
    if count < min(FEW_INDIVIDUALS, len(persons)):
        # Every sample of one image would hold the same cells, and any cut through them would look stable.
        by_person = [rows[persons[rows] == person] for person in np.flatnonzero(times)]
        rows = np.concatenate([rng.choice(members, len(members)) for members in by_person])
    return rng.permutation(rows)[:MOST_ROWS]


def _distinct_clusters(scores: FloatArray, rows: IntArray, rng: np.random.Generator) -> tuple[int, IntArray]:
    """Returns the number of components of the mixture that describes these `rows` best, and every row's cluster."""
    most = min(MOST_FOUND, len(rows) // (LEAST_MEMBERS + 1))
    if most < 2:
        return 1, np.zeros(len(scores), int)
    fits = [_mixture(scores[rows], count, rng) for count in range(1, most + 1)]
    best = int(np.argmin([cost + STRONG_EVIDENCE * more for more, (cost, _) in enumerate(fits)]))
    return best + 1, _merged(scores, rows, _assigned(fits[best][1], scores, rows))


def _merged(scores: FloatArray, rows: IntArray, labels: IntArray) -> IntArray:
    """Returns the labels after joining neighbours whose `rows`, taken by themselves, are better described as one.

    One covariance for all cuts a varied species in pieces, if the others are uniform.
    """

    def gain_of_two(pair: tuple[int, ...]) -> float:
        """Returns how much less the pair costs as two clusters than as one, on the scale of `_mixture`."""
        members = rows[np.isin(labels[rows], pair)]
        sides = np.unique(labels[members], return_inverse=True)[1]
        both = scores[members] @ principal_axes(scores[members])[: max(2, len(members) // ROWS_FOR_A_MODE)].T
        within = both - person_means(both, sides)[sides]
        shrinking = np.log(both.var(axis=0)).sum() - np.linalg.slogdet(within.T @ within / len(both))[1]
        naming = -2 * np.log(np.bincount(sides)[sides] / len(both)).sum()
        return float(len(both) * shrinking - naming - (both.shape[1] + 1) * np.log(len(both)))

    while labels.max() > 1:
        gaps = squareform(pdist(person_means(scores, labels)))
        np.fill_diagonal(gaps, np.inf)
        pairs = sorted({tuple(sorted(pair)) for pair in enumerate(gaps.argmin(axis=1).tolist())})
        gain, (kept, joined) = min((gain_of_two(pair), pair) for pair in pairs)
        if gain > STRONG_EVIDENCE:
            break
        labels = np.unique(np.where(labels == joined, kept, labels), return_inverse=True)[1]
    return labels


def _k_means(scores: FloatArray, count: int, rng: np.random.Generator, starts: int) -> Any:
    from sklearn.cluster import KMeans

    return KMeans(count, n_init=starts, random_state=int(rng.integers(2**31))).fit(scores)


def _mixture(scores: FloatArray, count: int, rng: np.random.Generator) -> tuple[float, Any]:
    """Returns a cost, and a mixture of Gaussians that share one covariance.

    The cost is the integrated completed likelihood (Biernacki et al. 2000). Unlike BIC it charges for overlap, so that
    a skewed cloud is not taken for several.
    """
    from sklearn.mixture import GaussianMixture

    fits = []
    ridge = 1e-6 * np.eye(scores.shape[1])
    # The second start finds clusters that differ along a lesser mode.
    for start in (scores, scores / (scores.std(axis=0) + 1e-9)):
        labels = np.unique(_k_means(start, min(count, len(scores)), rng, 3).labels_, return_inverse=True)[1]
        means = person_means(scores, labels)
        residuals = scores - means[labels]
        mixture = GaussianMixture(
            len(means),
            covariance_type="tied",
            max_iter=30,
            weights_init=np.bincount(labels) / len(labels),
            means_init=means,
            precisions_init=np.linalg.inv(residuals.T @ residuals / len(scores) + ridge),
            init_params="random",
            random_state=0,
        ).fit(scores)
        fits.append((float(mixture.bic(scores) - 2 * np.log(mixture.predict_proba(scores).max(axis=1)).sum()), mixture))
    return min(fits, key=lambda fit: fit[0])


def _assigned(mixture: Any, scores: FloatArray, fitted: IntArray) -> IntArray:
    """Returns each row's cluster. A component with only one or two of the `fitted` rows is passed over."""
    steps = (scores[:, None] - mixture.means_) @ mixture.precisions_cholesky_
    costs = (steps**2).sum(axis=2) - 2 * np.log(mixture.weights_)
    sizes = np.bincount(costs[np.unique(fitted)].argmin(axis=1), minlength=costs.shape[1])
    return costs[:, sizes >= min(LEAST_MEMBERS, sizes.max())].argmin(axis=1)


def _best_matches(labels: IntArray, others: IntArray) -> FloatArray:
    """Returns each cluster's greatest Jaccard index with a cluster of another division of the same rows."""
    shared = np.zeros((labels.max() + 1, others.max() + 1))
    np.add.at(shared, (labels, others), 1)
    return (shared / (shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared)).max(axis=1)
