import numpy as np
import pytest
from scipy import stats

from morphfield.analysis.norms import Norm, row_weights


def test_z_is_that_of_the_textbook_prediction_interval(rng):
    x, y, at = rng.normal(size=(12, 2)), rng.normal(size=(12, 3)), np.array([[2.0, -1]])
    design, row = np.column_stack([np.ones(12), x]), np.append(1, at)
    slopes, squares = np.linalg.lstsq(design, y)[:2]
    t = (1.5 - row @ slopes) / np.sqrt(squares / 9 * (1 + row @ np.linalg.inv(design.T @ design) @ row))
    expected = Norm.of(y, x, np.ones(12)).expected(at)
    assert expected.z(np.full((1, 3), 1.5))[0] == pytest.approx(stats.norm.ppf(stats.t.cdf(t, 9)))
    assert expected.z(expected.quantile(0.975)) == pytest.approx(1.959964)


def test_repeating_an_individuals_rows_changes_nothing(rng):
    x, y = rng.normal(size=(15, 1)), rng.normal(size=(15, 40))
    rows = np.repeat(np.arange(15), rng.integers(1, 6, 15))
    once, again = (Norm.of(y[k], x[k], row_weights(k), None, np.array([0])) for k in (np.arange(15), rows))
    assert again.expected(x).z(y) == pytest.approx(once.expected(x).z(y))


@pytest.mark.parametrize(("count", "widening"), [(12, 0), (300, 0), (300, 0.8)])
def test_one_in_twenty_is_outside_at_either_end_of_the_covariate(rng, count, widening):
    x = np.append(np.linspace(-1, 1, count), [-0.9, 0.9])[:, None]
    y = 3 * x + np.exp(widening * x) * rng.normal(size=(count + 2, 3000))
    norm = Norm.of(y[:count], x[:count], np.ones(count), None, np.array([0]))
    assert (np.abs(norm.expected(x[count:]).z(y[count:])) > 1.96).mean(axis=1) == pytest.approx(0.05, abs=0.018)
    assert (norm.log_variance[1] != 0).mean() == pytest.approx(1.0 if widening else 0.0, abs=0.1)


@pytest.mark.parametrize("scale", [0.1, 0.8])
@pytest.mark.parametrize("controls", [0, 5])
def test_a_new_site_is_judged_honestly_whether_sites_differ_little_or_much(rng, scale, controls):
    sites = np.repeat(np.arange(11), 20)
    y, x = rng.normal(size=(220, 600)) + rng.normal(0, scale, (11, 600))[sites], np.zeros((220, 0))
    norm = Norm.of(y[:200], x[:200], np.ones(200), sites[:200])
    shift = norm.shifts(y[200:], x[200:], sites[200:], np.arange(20), np.arange(controls))
    # These sites are normal, so a prior with heavy tails errs on the wide side.
    assert 0.03 < (np.abs(norm.expected(x[200:], shift).z(y[200:])) > 1.96).mean() < 0.06


def test_a_control_does_not_adapt_its_own_norm_by_any_of_its_scans(rng):
    norm = Norm.of(rng.normal(size=(60, 2)), np.zeros((60, 0)), np.ones(60), np.arange(60) % 3)
    y, persons = rng.normal(size=(6, 2)), np.array([0, 0, 1, 2, 3, 4])
    before, after = (
        norm.shifts(y + lift * (persons == 0)[:, None], np.zeros((6, 0)), np.full(6, 3), persons, np.arange(1, 5)).mean
        for lift in (0, 9)
    )
    assert after[:2] == pytest.approx(before[:2]) and (after[2:] > before[2:] + 0.5).all()


def test_what_does_not_vary_gets_no_z():
    norm = Norm.of(np.full((9, 1), 3.0), np.arange(9.0)[:, None], np.ones(9))
    assert np.isnan(norm.expected(np.ones((1, 1))).z(np.full((1, 1), 3.0))).all()
