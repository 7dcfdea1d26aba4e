"""The one p value of the permutation and bootstrap tests."""

import numpy as np
import pytest

from morphfield.analysis.permutations import p_value_from_count, permutation_p_value, tie_threshold


def test_the_data_count_as_one_more_draw():
    assert permutation_p_value(2.0, [0.0, 1.0, 2.0, 3.0]) == 3 / 5
    assert permutation_p_value(9.0, [0.0, 1.0, 2.0, 3.0]) == 1 / 5
    assert permutation_p_value(9.0, []) == 1


@pytest.mark.parametrize("observed", [1e-30, 1.0, -1.0, 1e30])
def test_a_tie_is_relative_to_the_statistic(observed):
    assert permutation_p_value(observed, [observed - 1e-12 * abs(observed)]) == 1
    assert permutation_p_value(observed, [observed - 1e-8 * abs(observed)]) == 1 / 2


def test_sums_that_differ_only_by_rounding_tie_even_where_they_cancel():
    rng = np.random.default_rng(0)
    values = rng.standard_normal(50)
    values -= values.mean()
    sums = [rng.permutation(values).sum() for _ in range(99)]
    assert permutation_p_value(max(sums), sums) < 1
    assert permutation_p_value(max(sums), sums, scale=np.abs(values).sum()) == 1


def test_an_infinite_statistic_ties_only_with_another():
    assert permutation_p_value(np.inf, [1e300, np.inf]) == 2 / 3


def test_p_is_uniform_under_the_null_and_the_same_when_counted_in_bulk():
    statistics = np.random.default_rng(1).standard_normal((2000, 20))
    p = np.array([permutation_p_value(row[0], row[1:]) for row in statistics])
    assert (p <= 0.05).mean() == pytest.approx(0.05, abs=0.015)
    counts = (statistics[:, 1:] >= tie_threshold(statistics[:, :1])).sum(axis=1)
    assert np.array_equal(p_value_from_count(counts, 19), p)
