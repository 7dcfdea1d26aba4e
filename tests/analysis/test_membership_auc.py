import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from morphfield.analysis.membership import Exposure
from morphfield.analysis.typicality import Ranks
from morphfield.models.remainder import Remainder, Waves


def rows_of(rng, count):
    return rng.normal(size=(count, 80)) / np.arange(1, 81) ** 0.8


def residuals(training, judged, modes):
    pca = PCA(modes, svd_solver="full").fit(training)
    return ((judged - pca.inverse_transform(pca.transform(judged))) ** 2).sum(axis=1)


def test_residuals_are_those_of_models_made_without_each_individual(rng):
    rows, persons = rows_of(rng, 24), np.arange(24) // 2
    exposure = Exposure.of(rows, persons)
    assert exposure.as_member[:, 3] == pytest.approx(residuals(rows, rows, 3).reshape(12, 2).mean(axis=1))
    assert exposure.held_out[5, 3] == pytest.approx(residuals(rows[persons != 5], rows[persons == 5], 3).mean())


def test_the_modes_that_are_kept_hide_members_from_real_others(rng):
    aucs = []
    for _ in range(10):
        members, others = rows_of(rng, 60), rows_of(rng, 400)
        modes = Exposure.of(members, np.arange(60)).hiding_modes
        left = residuals(members, np.vstack([members, others]), modes)
        aucs.append(roc_auc_score(np.arange(460) >= 60, left))
    assert 0.57 < np.mean(aucs) < 0.67


def test_repeated_scans_do_not_buy_more_modes(rng):
    rows = rows_of(rng, 30)
    repeated = rows.repeat(4, axis=0) + rng.normal(0, 1e-3, (120, 80))
    modes = Exposure.of(rows, np.arange(30)).hiding_modes
    assert Exposure.of(repeated, np.arange(120) // 4).hiding_modes == modes
    assert Exposure.of(repeated, np.arange(120)).hiding_modes > modes


def test_a_mode_that_is_one_individual_is_not_kept(rng):
    rows = rows_of(rng, 100)
    rows[7, 70] = 30
    exposure = Exposure.of(rows, np.arange(100))
    assert exposure.aucs[1] < 0.55 and exposure.hiding_modes == 0


@pytest.mark.parametrize("count", [12, 60])
def test_pooled_ranks_are_calibrated_and_hold_nobodys_score(rng, count):
    chances = []
    for _ in range(200):
        scores, persons = rng.lognormal(0, 0.3, count), np.arange(count)
        ranks = Ranks.of(scores, persons).pooled(persons)
        assert not np.isin(ranks.scores, scores).any()
        chances.append(ranks.typicality(rng.lognormal(0, 0.3, 100)))
    for level in (0.05, 0.5, 0.9):
        assert np.mean(np.array(chances) < level) == pytest.approx(level, abs=0.03)


def test_the_remainder_varies_as_much_and_where_the_residuals_do(rng):
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    heights = rng.normal(size=(200, 6)) @ np.sin(np.outer(np.arange(2, 8), angles) + rng.uniform(0, 7, (6, 1)))
    given = (heights * (1.5 + circle[:, 0]))[..., None] * circle
    waves = Waves.on(circle, circle)
    drawn = Remainder.of(given, waves).sample(waves, rng, 2000)
    given_squares, drawn_squares = ((moves**2).sum(axis=2).mean(axis=0) for moves in (given, drawn))
    assert drawn_squares.sum() == pytest.approx(given_squares.sum(), rel=0.1)
    assert np.corrcoef(given_squares, drawn_squares)[0, 1] > 0.9
