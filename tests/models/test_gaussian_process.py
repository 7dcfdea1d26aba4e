"""The density, the added deformations and the plain conditional of a point model, against dense formulas."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from morphfield import InputError, PointModel
from morphfield.synthetic.cohorts import random_pose


@pytest.fixture(params=[2, 3])
def model(request, rng):
    base = rng.normal(0, 10, (15, request.param))
    return PointModel.fit([random_pose(rng, request.param)(base + rng.normal(0, 0.5, base.shape)) for _ in range(6)])


def covariance(model):
    modes = model.modes.reshape(len(model.variances), -1)
    return modes.T * model.variances @ modes


def test_the_density_is_scipys_in_any_pose(model, rng):
    shape = model.mean + rng.normal(0, 0.3, model.mean.shape)
    aligned, posed = model.superimpose(shape).ravel(), random_pose(rng, shape.shape[1])(shape)
    noisy = multivariate_normal(model.mean.ravel(), covariance(model) + 0.4**2 * np.eye(shape.size))
    assert model.log_density(posed, noise=0.4) == pytest.approx(noisy.logpdf(aligned))
    within = model.instance([1.0, -0.5])
    singular = multivariate_normal(model.mean.ravel(), covariance(model), allow_singular=True)
    assert model.log_density(within) == pytest.approx(singular.logpdf(within.ravel()))


def test_augmenting_adds_the_gaussian_kernel(model):
    kernel = 2.0**2 * np.exp(-cdist(model.mean, model.mean, "sqeuclidean") / 12.0**2)
    wide = model.augment(2.0, 12.0)
    assert covariance(wide) == pytest.approx(covariance(model) + np.kron(kernel, np.eye(model.mean.shape[1])), abs=1e-4)
    assert wide.mean == pytest.approx(model.mean)


def test_the_plain_posterior_is_the_dense_conditional(model, rng):
    wide, dim = model.augment(2.0, 12.0), model.mean.shape[1]
    places = wide.mean[:4] + rng.normal(size=(4, dim))
    posterior, dense, seen = wide.posterior(dict(enumerate(places)), 0.3, plain=True), covariance(wide), slice(4 * dim)
    gain = dense[:, seen] @ np.linalg.inv(dense[seen, seen] + 0.3**2 * np.eye(4 * dim))
    assert posterior.mean.ravel() == pytest.approx(wide.mean.ravel() + gain @ (places - wide.mean[:4]).ravel())
    assert covariance(posterior) == pytest.approx(dense - gain @ dense[seen], abs=1e-8)


def test_meaningless_numbers_are_refused(model):
    with pytest.raises(InputError, match="above zero"):
        model.augment(1.0, np.nan)
    with pytest.raises(InputError, match="zero or more"):
        model.log_density(model.mean, noise=-1)
    with pytest.raises(InputError, match="finite points"):
        model.log_density(model.mean[1:])
