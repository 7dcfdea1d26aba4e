import numpy as np
import pytest
from support import fins

from morphfield import Volume
from morphfield.geometry.similarity import Similarity
from morphfield.reconstruction.appearance import Frame
from morphfield.reconstruction.ranking import DECOY_RATE, Ranking
from morphfield.reconstruction.training import _plan
from morphfield.reconstruction.trials import scrambled


@pytest.mark.parametrize(("true", "decoy"), [((30, 10), (1, 12)), ((4, 2), (2, 4)), ((2, 2), (2, 2))])
def test_the_stated_error_rates_hold_however_the_scores_overlap(rng, true, decoy):
    rankings = [Ranking.of(rng.beta(*true, 10), rng.beta(*decoy, 59)) for _ in range(1500)]
    assert np.mean([ranking.refuses(rng.beta(*true)) for ranking in rankings]) < 1 / 11 + 0.02
    assert np.mean([ranking.is_sure(rng.beta(*decoy)) for ranking in rankings]) < 1 / 60 + 0.01


def test_the_ceiling_is_the_quantile_of_an_exponential_tail(rng):
    ceilings = [Ranking.of([], 1 - np.exp(-rng.exponential(0.05, 60))).decoy_ceiling for _ in range(300)]
    assert np.median(ceilings) == pytest.approx(1 - DECOY_RATE**0.05, rel=0.08)


def test_a_result_that_passes_only_one_kind_is_neither_sure_nor_refused():
    for ranking in (Ranking(0.6, 0.3), Ranking(0.3, 0.6)):
        verdicts = [(ranking.refuses(score), ranking.is_sure(score)) for score in (0.2, 0.45, 0.7)]
        assert verdicts == [(True, False), (False, False), (False, True)]


def test_an_individual_is_held_out_whole_and_tried_once():
    individuals = np.repeat(np.arange(115), 2)
    folds, tried, decoy_starts = _plan(individuals.tolist())
    assert (folds[::2] == folds[1::2]).all() and len(set(individuals[tried])) == len(tried)
    assert np.bincount(folds[tried]).tolist() == [13] * 3 and decoy_starts[tried].sum() == decoy_starts.sum() == 20
    assert sorted(_plan([0, 0, 1])[0]) == [0, 1, 2]


def test_scrambling_keeps_the_spectrum_and_nothing_else(rng):
    values = rng.normal(size=(40, 31))
    noise = scrambled(values, rng)
    np.testing.assert_allclose(np.abs(np.fft.fftn(noise)), np.abs(np.fft.fftn(values)), atol=1e-8)
    assert abs(np.corrcoef(noise.ravel(), values.ravel())[0, 1]) < 0.15


def test_padding_is_beyond_the_image_unless_it_reaches_the_object(rng):
    fin = fins(1)[0]
    frame = Frame([fin], 1.0)
    grid = frame.grid([fin])
    values = rng.normal(100, 5, grid.values.shape)
    for width, is_padding in ((5, True), (len(values) // 2 - 4, False)):
        values[:width] = values[-width:] = 0
        look = frame.looked_at(Volume(values, grid.axes, grid.origin), Similarity.identity(2), [fin])
        assert look.covered[:width].any() != is_padding
