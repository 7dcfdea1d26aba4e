"""Canonical variates, clusters and ancestors, beside closed forms and known answers."""

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline

from morphfield.analysis.ancestors import Ancestry
from morphfield.analysis.canonical import HeldOut, Variates, modes_for
from morphfield.analysis.clusters import Clusters
from morphfield.analysis.ordination import principal_axes
from morphfield.analysis.phylogeny import Phylogeny

SPREADS = 1 / np.arange(1, 13)


def scores_of(values):
    return (values - values.mean(axis=0)) @ principal_axes(values).T


def test_variates_solve_the_eigenproblem_for_unequal_groups():
    rng, groups = np.random.default_rng(0), np.repeat(range(4), [5, 9, 14, 30])
    values = (rng.normal(size=(58, 6)) + rng.normal(size=(4, 6))[groups]) @ rng.normal(size=(6, 6))
    means = np.array([values[groups == k].mean(axis=0) for k in range(4)])
    within, between = (part.T @ part for part in (values - means[groups], means[groups] - values.mean(axis=0)))
    roots, found = eigh(between, within)[0][:-4:-1], Variates.of(values, groups)
    assert found.shares == pytest.approx(roots / roots.sum())
    assert pdist(found.means) == pytest.approx(pdist(means, "mahalanobis", VI=np.linalg.inv(within / 54)))


def test_held_out_individuals_are_assigned_as_scikit_learn_assigns_them():
    rng, persons = np.random.default_rng(1), np.repeat(range(18), 2)
    groups = persons % 3
    scores = scores_of(rng.normal(size=(36, 12)) * SPREADS + 0.3 * rng.normal(size=(3, 12))[groups])
    found = HeldOut.of(scores, groups, persons, Variates.of(scores[:, :4], groups), rng)
    pipeline = make_pipeline(PCA(4), LinearDiscriminantAnalysis(priors=np.ones(3) / 3))
    expected = cross_val_predict(pipeline, scores, groups, groups=persons, cv=LeaveOneGroupOut())
    assert (found.distances.argmin(axis=1) == expected).all()


@pytest.mark.parametrize(("individuals", "repeats", "crossed"), [(16, 5, False), (120, 2, False), (12, 4, True)])
def test_repeated_scans_in_random_groups_are_not_separated(individuals, repeats, crossed):
    rng, persons, p, gaps = np.random.default_rng(2), np.repeat(range(individuals), repeats), [], []
    groups = persons % 2 + crossed * 2 * (np.arange(len(persons)) % 2)
    for _ in range(6):
        scores = scores_of(rng.normal(size=(individuals, 40))[persons] + 0.05 * rng.normal(size=(len(persons), 40)))
        modes = modes_for(scores, groups, persons, 40)
        assert modes < 0.7 * individuals
        variates = Variates.of(scores[:, :modes], groups)
        found = HeldOut.of(scores, groups, persons, variates, rng)
        p.append(found.p)
        gaps.append([np.corrcoef(axes[:, 0], persons % 2)[0, 1] for axes in (variates(scores), found.scores)])
    fitted, held_out = np.mean(gaps, axis=0)
    assert np.median(p) > 0.15
    assert fitted > 0.4 > 0.2 > held_out


def test_a_skewed_cloud_and_repeated_scans_are_one_cluster():
    rng = np.random.default_rng(3)
    skewed = scores_of(rng.lognormal(0, 0.5, (200, 12)) * SPREADS)
    assert Clusters.of(skewed, np.arange(200), None, None, rng).distinct == 1
    persons = np.repeat(range(8), 10)
    repeated = scores_of((rng.normal(size=(8, 12))[persons] + 0.03 * rng.normal(size=(80, 12))) * SPREADS)
    assert Clusters.of(repeated, persons, None, None, rng).distinct == 1


def test_species_of_unequal_spread_are_found_in_spite_of_a_stray():
    rng, species = np.random.default_rng(4), np.arange(60) % 3
    values = rng.normal(size=(60, 12)) * SPREADS * np.array([0.5, 1, 2])[species, None] + 8 * np.eye(12)[species + 2]
    values[0, -1] += 15
    found = Clusters.of(scores_of(values), np.arange(60), None, None, rng)
    assert adjusted_rand_score(species[1:], found.labels[1:]) == 1
    assert found.stabilities.min() > 0.75
    assert list(found.labels[found.representatives]) == [0, 1, 2]


def test_cuts_through_a_round_cloud_are_unstable():
    rng = np.random.default_rng(5)
    found = Clusters.of(scores_of(rng.normal(size=(60, 8))), np.arange(60), 4, None, rng)
    assert (found.distinct, len(found.stabilities)) == (1, 4)
    assert found.stabilities.max() < 0.75


def test_cuts_through_the_cells_of_one_image_are_unstable():
    rng = np.random.default_rng(5)
    found = Clusters.of(scores_of(rng.normal(size=(60, 2))), np.zeros(60, int), 5, None, rng)
    assert found.stabilities.min() < 0.75


@pytest.mark.parametrize("seed", range(5))
def test_ancestors_are_those_of_generalised_least_squares_on_a_pruned_tree(seed):
    rng, count = np.random.default_rng(seed), 30
    parents = np.array([rng.integers(max(node + 1, 16), count) for node in range(count - 1)])
    lengths = rng.exponential(size=count - 1) * ((np.arange(count - 1) < 16) | (rng.random(count - 1) < 0.8))
    paths = np.eye(count)
    for node in range(count - 2, -1, -1):
        paths[node] += paths[parents[node]]
    covariance = paths[:, :-1] * lengths @ paths[:, :-1].T
    tips, values = rng.permutation(16)[:11], rng.normal(size=(11, 3))
    inverse = np.linalg.inv(covariance[np.ix_(tips, tips)])
    root = inverse.sum(axis=0) @ values / inverse.sum()
    expected = root + covariance[:, tips] @ inverse @ (values - root)
    found = Ancestry.of(Phylogeny(parents, lengths, {}), tips.tolist(), values)
    for name, value in zip(found.names([f"{tip:02}" for tip in tips]), found.values, strict=True):
        fork = paths[list(map(int, name.split("|")))].all(axis=0).argmax()
        assert value == pytest.approx(expected[fork], abs=1e-8)
