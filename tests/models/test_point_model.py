import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist
from support import fins

from morphfield import InputError, PointModel
from morphfield.analysis.quality import quality_curves
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import lengths, rms_radius
from morphfield.geometry.outline import Outline
from morphfield.geometry.similarity import Similarity
from morphfield.models.form_prior import REACH, FormPrior, Planes
from morphfield.models.known_points import KnownPoints
from morphfield.models.point_model import superimposed
from morphfield.synthetic.cohorts import random_pose

SEEDS = st.integers(0, 2**32)
SIZES = st.sampled_from([(5, 12), (20, 4)])


def covariance(gaussian):
    return gaussian.factor.T @ gaussian.factor


@given(SEEDS, SIZES)
def test_a_low_rank_gaussian_has_the_sample_covariance_and_signed_modes(seed, size):
    rows = np.random.default_rng(seed).normal(size=size)
    fitted = LowRankGaussian.fit(rows)
    np.testing.assert_allclose(covariance(fitted), np.cov(rows.T), atol=1e-10)
    assert (fitted.modes.max(axis=1) > -fitted.modes.min(axis=1)).all()
    np.testing.assert_allclose(LowRankGaussian.fit(rows[::-1]).modes, fitted.modes, atol=1e-8)


@given(SEEDS, SIZES)
def test_leaving_one_out_is_the_same_as_fitting_the_rest(seed, size):
    rows = np.random.default_rng(seed).normal(size=size)
    rest = LowRankGaussian.fit(rows).without(rows[0], len(rows))
    np.testing.assert_allclose(rest.mean, rows[1:].mean(axis=0), atol=1e-10)
    np.testing.assert_allclose(covariance(rest), np.cov(rows[1:].T), atol=1e-10)


@pytest.fixture
def cohort(rng):
    """Twelve corresponded outlines in random poses. The taller ones are larger."""
    shapes = [outline.points[::8] + rng.normal(0, 0.3, (30, 2)) for outline in fins(12)]
    return np.array([random_pose(rng, 2).rotation @ (shape * np.ptp(shape[:, 1]) / 50).T for shape in shapes]).mT


CELLS = np.column_stack([np.arange(30), np.roll(np.arange(30), -1)])


@pytest.mark.parametrize("keep_size", [False, True])
def test_project_and_instance_undo_each_other_in_any_pose_and_hand(rng, cohort, keep_size):
    model = PointModel.fit(cohort, CELLS, keep_size)
    scores = model.project(cohort)
    np.testing.assert_allclose(np.cov(scores.T), np.eye(11), atol=1e-7)
    rebuilt = model.instance(scores[3])
    np.testing.assert_allclose(Similarity.between(rebuilt, cohort[3])(rebuilt), cohort[3], atol=1e-7)
    moved = model.instance([2, 0, -1]) @ random_pose(rng, 2).rotation * [-1, 1] + 40
    np.testing.assert_allclose(model.project(moved), [2, 0, -1] + [0] * 8, atol=1e-7)


def test_size_is_in_the_modes_only_when_kept(cohort):
    shape_only, with_size = (PointModel.fit(cohort, CELLS, keep) for keep in (False, True))
    np.testing.assert_allclose(shape_only.project(3 * cohort), shape_only.project(cohort), atol=1e-8)
    assert rms_radius(shape_only.mean) == pytest.approx(rms_radius(cohort).mean())
    assert abs(np.corrcoef(with_size.project(cohort)[:, 0], rms_radius(cohort))[0, 1]) > 0.99


@pytest.mark.parametrize("modes", [1, 11])
def test_samples_have_the_cohorts_sizes_and_their_link_to_shape(rng, cohort, modes):
    model = PointModel.fit(cohort, CELLS).truncate(modes)

    def joint(shapes):
        logs = np.log(rms_radius(shapes))
        return logs.mean(), logs.std(ddof=1), np.corrcoef(logs, model.project(shapes)[:, 0])[0, 1]

    assert abs(joint(cohort)[2]) > 0.3
    assert joint(model.sample(rng, 20_000)) == pytest.approx(joint(cohort), rel=0.04)
    assert model.sample(rng).shape == (30, 2)


def test_the_posterior_recovers_pose_and_size_and_covers_new_subjects(rng):
    shapes = np.array([each.resampled(60).points for each in fins(50)]) * rng.lognormal(0, 0.15, (50, 1, 1))
    model, seen, covered, errors = PointModel.fit(shapes[:30], Outline(shapes[0]).cells), [0, 15, 28, 45], [], []
    for shape in shapes[30:]:
        truth = Similarity.exp(np.array([900, -400, rng.uniform(-3, 3), 0]))(shape)
        found = model.posterior(dict(zip(seen, truth[seen], strict=True)))
        spreads = np.sqrt(np.einsum("m,mpd->p", found.variances, found.modes**2))
        covered.append(lengths(found.mean - truth) < 1.731 * spreads)
        scaled = Similarity.between(model.mean[seen], truth[seen])(model.mean)
        errors.append([lengths(each - truth).mean() for each in (found.mean, scaled)])
        assert lengths(found.sample(rng)[seen] - truth[seen]).max() < 0.03 * rms_radius(truth)
    assert 0.88 < np.mean(covered) < 0.99 and np.less(*np.mean(errors, axis=0))


def rough_fins(rng, count):
    """Each has detail of its own, which no model of the others can know."""
    outlines = [each.resampled(100) for each in fins(count)]
    detail = gaussian_filter1d(rng.normal(0, 1, (count, 100)), 1, axis=1, mode="wrap")
    return np.array(
        [each.points + own[:, None] * each.vertex_normals for each, own in zip(outlines, detail, strict=True)]
    )


@pytest.mark.parametrize("count", [5, 70])
def test_the_posteriors_samples_cover_new_subjects_however_much_is_known(rng, count):
    shapes = rough_fins(rng, 40)
    model, covered = PointModel.fit(shapes[:25], Outline(shapes[0]).cells), []
    for truth in shapes[25:]:
        seen = rng.choice(100, count, replace=False)
        samples = model.posterior(dict(zip(seen, truth[seen], strict=True))).sample(rng, 300)
        low, high = np.quantile(samples, [0.025, 0.975], axis=0)
        covered.append((low < truth) & (truth < high))
    assert 0.88 < np.mean(covered) < 0.99


def test_the_posterior_is_that_of_a_dense_solve_but_for_its_width(rng):
    shapes, seen, noise = superimposed(rough_fins(rng, 20)), np.array([3, 30, 55, 80]), 0.3
    model = PointModel.fit(shapes, Outline(shapes[0]).cells)
    places = model.mean[seen] + rng.normal(0, 0.2, (4, 2))
    found = model.posterior(dict(zip(seen, places, strict=True)), noise)
    prior, _ = KnownPoints(seen, places, np.full(4, noise)).calibrated(model._prior(), np.arange(20))
    rows, poses = prior.factor.reshape(20, -1), prior._poses.reshape(-1, 200)
    nearness = np.exp(-cdist(prior.mean, prior.mean, "sqeuclidean") / (2 * (REACH * prior.radius) ** 2))
    kernel = (1 - prior.fading + prior.fading * np.kron(nearness, np.ones((2, 2)))) * (rows.T @ rows)
    kernel += prior.motion * prior.spread**2 * np.kron(nearness, np.eye(2)) + poses.T @ poses
    given = (2 * seen[:, None] + [0, 1]).ravel()
    gains = np.linalg.solve(kernel[np.ix_(given, given)] + noise**2 * np.eye(8), kernel[given]).T
    np.testing.assert_allclose(
        found.mean.ravel(), prior.mean.ravel() + gains @ (places - prior.mean[seen]).ravel(), atol=0.01
    )
    dense, ours = kernel - gains @ kernel[given], found.gaussian.factor.T @ found.gaussian.factor
    assert np.linalg.norm(ours * np.trace(dense) / np.trace(ours) - dense) < 0.05 * np.linalg.norm(dense)


def test_the_finite_form_of_the_prior_gives_the_spread_of_the_gaussian_process(cohort):
    prior, points = FormPrior.of(superimposed(cohort), free_size=False), np.array([3, 10, 22])
    process = prior.given(Planes.through(points, prior.mean[points], np.full(3, 0.2))).spreads()
    rows, seen = prior.low_rank().reshape(-1, prior.mean.size), [6, 7, 20, 21, 44, 45]
    joint = rows.T @ rows
    dense = joint - joint[:, seen] @ np.linalg.solve(joint[np.ix_(seen, seen)] + 0.04 * np.eye(6), joint[seen])
    np.testing.assert_allclose(np.sqrt(np.diag(dense).reshape(-1, 2).sum(axis=1)), process, rtol=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.instance([0] * 12), "has 11 modes"),
        (lambda model: model.instance([np.nan]), "finite"),
        (lambda model: model.project(np.zeros((29, 2))), r"shape \(30, 2\)"),
        (lambda model: model.posterior({30: (0, 0)}), "from 0 to 29"),
        (lambda model: model.posterior({0: (0, 0, 0)}), "2 finite coordinates"),
    ],
)
def test_misuse_of_the_model_is_explained(cohort, call, message):
    with pytest.raises(InputError, match=message):
        call(PointModel.fit(cohort, CELLS))


def test_quality_curves_match_refitting_and_brute_force(rng):
    shapes = rng.normal(size=(9, 3)) @ rng.normal(size=(3, 60)) + 0.1 * rng.normal(size=(9, 60))
    curves = quality_curves(shapes.reshape(9, 20, 3), rng)

    def distance(differences):
        return np.linalg.norm(differences.reshape(*differences.shape[:-1], 20, 3), axis=-1).mean(axis=-1)

    errors = []
    for left_out, shape in enumerate(shapes):
        others = np.delete(shapes, left_out, axis=0)
        basis = np.linalg.svd(others - others.mean(axis=0))[2][:2]
        errors.append(distance((shape - others.mean(axis=0)) @ (np.eye(60) - basis.T @ basis)))
    assert curves.generalisation[1] == pytest.approx(np.mean(errors))
    assert curves.compactness[-1] == pytest.approx(shapes.var(axis=0, ddof=1).sum() / 20)
    draws = rng.multivariate_normal(shapes.mean(axis=0), np.cov(shapes.T), 3000)
    assert curves.specificity[-1] == pytest.approx(distance(draws[:, None] - shapes).min(axis=1).mean(), rel=0.12)
