"""Tests, intervals and typicality on arrays, against dense formulas and simulations with a known answer."""

from dataclasses import astuple, replace
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.linalg import fractional_matrix_power
from sklearn.metrics import roc_auc_score

from morphfield.analysis.bootstrap import bootstrap_test, corrected_p, random_signs
from morphfield.analysis.classification import Answers, RidgeRule, folds
from morphfield.analysis.linear_model import LinearModel
from morphfield.analysis.tfce import THRESHOLDS, tfce
from morphfield.analysis.typicality import Population
from morphfield.analysis.validation import Validation, permutation_p, random_perturbations

ONE = np.ones((1, 1))


def dense_t(design, values, persons):
    """Of the first column, by the CR2 sandwich as it is written."""
    solver, variance = np.linalg.pinv(design), 0
    left = np.eye(len(design)) - design @ solver
    for own in (persons == k for k in np.unique(persons)):
        variance += (solver[0, own] @ fractional_matrix_power(left[own][:, own], -0.5) @ (left @ values)[own]) ** 2
    return solver[0] @ values / np.sqrt(variance)


@given(st.integers(0, 1000))
def test_the_statistic_and_its_draws_are_those_of_a_dense_refit(seed):
    rng = np.random.default_rng(seed)
    persons = rng.permutation(np.repeat(np.arange(9), rng.integers(2, 5, 9)))
    columns, values = rng.normal(size=(len(persons), 3)), rng.normal(size=(len(persons), 4))
    model, signs = LinearModel(columns[:, :1], columns[:, 1:], ONE, persons, within=True), random_signs(rng, 5, 9)
    signs[:, :2] = [1, -1]
    found, design, values = (
        bootstrap_test(model, values[..., None], signs),
        model.reduced(columns),
        model.reduced(values),
    )
    np.testing.assert_allclose(found.f[0], dense_t(design, values, persons) ** 2, rtol=1e-6)
    left = np.eye(len(design)) - design[:, 1:] @ np.linalg.pinv(design[:, 1:])
    scaled = fractional_matrix_power(left * (persons == persons[:, None]), -0.5).real @ left @ values
    peaks = [np.abs(dense_t(design, own[persons, None] * scaled, persons)).max() for own in signs]
    np.testing.assert_allclose(found.peaks[0], peaks, rtol=1e-3)


def unequal_groups(rng):
    group = np.repeat([0.0, 1], [45, 15])[:, None]
    return LinearModel(group, group[:, :0], ONE, np.arange(60)), (1 + group) * rng.normal(size=(60, 20))


def skewed_dose(rng):
    dose = rng.lognormal(size=(60, 1))
    return LinearModel(dose, dose[:, :0], ONE, np.arange(60)), np.sqrt(dose) * rng.normal(size=(60, 20))


def own_rates(rng):
    persons = np.repeat(np.arange(20), counts := rng.integers(2, 7, 20))
    time = np.concatenate(list(map(np.arange, counts)))[:, None] * 1.0
    values = time * rng.normal(size=(20, 20))[persons] + rng.normal(size=(len(time), 20))
    return LinearModel(time * (persons % 2)[:, None], time, ONE, persons, within=True), values


@pytest.mark.parametrize("design", [unequal_groups, skewed_dose, own_rates])
def test_errors_and_intervals_hold_where_rows_are_not_exchangeable(design, rng):
    found, covered = [], []
    for _ in range(400):
        model, values = design(rng)
        tested = bootstrap_test(model, values[..., None], random_signs(rng, 39, model.people))
        found.append(corrected_p([tested])[0].min() <= 0.05)
        covered.append(np.abs(tested.effects[..., 0]) <= tested.margins)
    assert 0.02 < np.mean(found) < 0.09 and np.mean(covered) > 0.92


def test_tfce_is_the_sum_over_thresholds_of_each_clusters_extent(rng):
    maps = 12 * ndimage.gaussian_filter1d(rng.normal(size=(3, 60)), 2)
    expected, edges = np.zeros(maps.shape), np.column_stack([np.arange(59), np.arange(1, 60)])
    for (low, high), sign, k in product(pairwise([0, *THRESHOLDS]), (-1, 1), range(3)):
        clusters = ndimage.label(sign * maps[k] >= high)[0]
        expected[k] += (clusters > 0) * np.bincount(clusters)[clusters] * (high**3 - low**3) / 3
    np.testing.assert_allclose(tfce(edges, maps), expected)


def rule_for(features, target, rng, persons=None, classes=2):
    persons = np.arange(len(target)) if persons is None else persons
    return RidgeRule(
        features, features[:, :0], target, persons, classes, random_perturbations(rng, persons.max() + 1), 0
    )


@pytest.mark.parametrize("classes", [2, 0])
def test_a_rule_never_sees_the_targets_that_it_is_judged_on_and_people_stay_whole(rng, classes):
    labels, persons = np.arange(40) // 2 % 2, np.arange(40) // 2
    rule = rule_for(rng.normal(size=(40, 9)) / 3, labels, rng, persons, classes)
    for training, held_out in folds(labels, persons, rng):
        assert not set(persons[training]) & set(persons[held_out]) and labels[held_out].mean() == 0.5
        spoiled = replace(rule, target=np.where(np.isin(np.arange(40), held_out), 1 - labels, labels))
        np.testing.assert_equal(*(astuple(each(training, held_out)) for each in (rule, spoiled)))


def test_the_auc_of_one_fold_is_scikit_learns(rng):
    labels = np.arange(50) % 2
    probabilities = rng.uniform(0.1, 0.6, 50) + 0.2 * labels
    answers = Answers(np.log(np.c_[1 - probabilities, probabilities]), np.zeros((0, 50, 2)), np.zeros((50, 1)))
    auc, low, high = Validation(labels, np.arange(50), [np.arange(50)], [answers]).auc()
    assert low < auc == pytest.approx(roc_auc_score(labels, probabilities)) and auc < high


def test_with_random_labels_the_interval_covers_a_half_and_p_is_uniform(rng):
    labels, covered, found = np.arange(40) % 2, [], []
    for _ in range(80):
        rule = rule_for(rng.normal(size=(40, 12)) * 0.7 ** np.arange(12), labels, rng)
        training, held_out = zip(*(each for _ in range(2) for each in folds(labels, rule.persons, rng)), strict=True)
        _, low, high = Validation(labels, rule.persons, held_out, list(map(rule, training, held_out))).auc()
        covered.append(low < 0.5 < high)
        found.append(permutation_p(rule, rule.persons, rng))
    assert 0.89 < np.mean(covered) < 0.99 and 0.35 < np.median(found) < 0.65 and np.mean(np.less(found, 0.05)) < 0.12


@pytest.mark.parametrize("scans", [1, 3])
def test_typicality_is_uniform_for_unseen_people_however_often_the_cohort_was_scanned(rng, scans):
    persons, spreads, found = np.arange(30 * scans) // scans, 0.8 ** np.arange(60), []
    for _ in range(60):
        rows = rng.normal(size=(50, 60))[np.append(persons, np.arange(30, 50))]
        rows, population = (rows + 0.2 * rng.normal(size=rows.shape)) * spreads, Population(persons, rows[:, :0])
        scores = [population.distances(rows), np.abs(population.local_z(rows[..., None])).max(axis=1)]
        found.append(population.typicality(population.jointly(scores)))
    assert 0.02 < np.mean(np.less(found, 0.05)) < 0.07 and 0.43 < np.median(found) < 0.57
    rows[-1] = 1
    assert population.typicality(population.distances(rows))[-1] < 1e-4


def test_a_held_out_distance_is_that_of_a_model_without_the_person(rng):
    persons, rows, ages = np.arange(24) // 2, rng.normal(size=(24, 5)), rng.normal(size=(24, 1))
    found = Population(persons, ages).adjusted(rows)
    design = np.column_stack([np.ones(24), ages])
    np.testing.assert_allclose(found[:2], rows[:2] - design[:2] @ np.linalg.lstsq(design[2:], rows[2:])[0], atol=1e-4)
