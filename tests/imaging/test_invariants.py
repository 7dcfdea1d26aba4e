import tracemalloc
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import morphfield
from morphfield import InputError, Volume
from morphfield.imaging.invariants import SIGNS_IN_A_MIRROR, invariants_of
from morphfield.imaging.jets import Jet
from morphfield.synthetic.cohorts import random_pose

SEEDS, DIMS = st.integers(0, 2**32), st.sampled_from([2, 3])


def sampled(function, axes, reach):
    """The function on a grid with these axes, out to `reach` from the origin."""
    halves = np.ceil(reach / np.linalg.norm(axes, axis=0)).astype(int)
    return Volume(function((np.moveaxis(np.indices(2 * halves + 1), 0, -1) - halves) @ axes.T), axes, -axes @ halves)


def random_jet(rng, dim):
    second, third = rng.normal(size=(dim,) * 2), rng.normal(size=(dim,) * 3)
    third = sum(third.transpose(order) for order in permutations(range(3)))
    return Jet(np.zeros(1), rng.normal(size=(1, dim)), (second + second.T)[None], third[None])


def turned(jet, rotation):
    third = np.einsum("ai,bj,ck,nijk->nabc", rotation, rotation, rotation, jet.third)
    return Jet(jet.value, jet.first @ rotation.T, rotation @ jet.second @ rotation.T, third)


def in_gauge(jet):
    """The invariants from derivatives along the gradient (w, the last axis) and across it."""
    dim = jet.first.shape[1]
    frame = np.linalg.qr(jet.first.T, mode="complete")[0].T[::-1].copy()
    frame[-1] *= np.sign(frame[-1] @ jet.first[0])
    frame[0] *= np.linalg.det(frame)
    gauge = turned(jet, frame)
    w, second, third = gauge.first[0, -1], gauge.second[0], gauge.third[0]
    across, across_w = np.trace(second[:-1, :-1]), np.trace(third[:-1, :-1, -1])
    first_three = w**2, w**2 * second[-1, -1], w**2 * across
    if dim == 2:
        return [
            *first_three,
            w**2 * second[0, 1],
            *(w**3 * third[k] for k in ((0, 0, 0), (0, 0, 1), (0, 1, 1), (1, 1, 1))),
        ]
    curvatures = np.linalg.eigvalsh(second)
    hessian = w**2 * second[2] @ second[2], curvatures.sum(), curvatures @ curvatures, curvatures.prod()
    return [*first_three, w**3 * across_w, w**3 * third[2, 2, 2], *hessian]


@given(SEEDS, DIMS)
def test_the_cartesian_formulas_are_the_gauge_derivatives_and_only_three_feel_a_mirror(seed, dim):
    jet = random_jet(np.random.default_rng(seed), dim)
    np.testing.assert_allclose(invariants_of(jet)[0], in_gauge(jet), atol=1e-9)
    reflected = invariants_of(turned(jet, np.diag([-1] + [1] * (dim - 1))))
    np.testing.assert_allclose(reflected, invariants_of(jet) * SIGNS_IN_A_MIRROR[dim], atol=1e-9)


@pytest.mark.parametrize("spacing", [(1, 1), (0.4, 2.5), (1, 1, 1), (0.7, 0.7, 3)])
@pytest.mark.parametrize("sigma", [1.0, 3.0])
def test_a_cubic_has_its_closed_form_on_any_oblique_grid(rng, spacing, sigma):
    dim = len(spacing)
    jet = random_jet(rng, dim)
    a, b, c = jet.first[0], jet.second[0], jet.third[0]

    def cubic(x):
        return 1e4 + x @ a + np.einsum("...i,ij,...j", x, b, x) / 2 + np.einsum("...i,...j,...k,ijk", x, x, x, c) / 6

    image = sampled(cubic, random_pose(rng, dim).rotation * spacing * np.sign(rng.normal(size=dim)), 8 * sigma + 9)
    x = rng.uniform(-1, 1, (6, dim))
    # Smoothing a cubic adds σ²/2 times its Laplacian.
    first = a + x @ b + np.einsum("ni,nj,ijk->nk", x, x, c) / 2 + sigma**2 / 2 * np.einsum("ijj", c)
    exact = Jet(np.zeros(6), first, b + np.einsum("ni,ijk->njk", x, c), np.tile(c, (6, 1, 1, 1)))
    found = morphfield.jet(image, x, sigma)
    for order in ("first", "second", "third"):
        truth = getattr(exact, order)
        np.testing.assert_allclose(getattr(found, order), truth, atol=2e-3 * np.abs(truth).max())
    truth = invariants_of(exact)
    assert (np.abs(morphfield.invariants(image, x, sigma) - truth) < 5e-3 * np.abs(truth).max(axis=0)).all()


@pytest.mark.parametrize("dim", [2, 3])
def test_a_rotated_image_has_the_same_invariants(rng, dim):
    waves, rotation = rng.normal(0, 0.3, (12, dim)), random_pose(rng, dim).rotation
    upright = sampled(lambda x: np.sin(x @ waves.T + 1).sum(axis=-1), np.eye(dim), 30)
    rotated = sampled(lambda x: np.sin(x @ rotation @ waves.T + 1).sum(axis=-1), np.eye(dim), 30)
    points = rng.uniform(-5, 5, (20, dim))
    one, other = morphfield.invariants(upright, points, 2.5), morphfield.invariants(rotated, points @ rotation.T, 2.5)
    assert (np.abs(one - other) < 1e-3 * np.abs(one).max(axis=0)).all()


def test_derivatives_are_scipys_across_tiles_and_at_the_edge(rng):
    rows, points = (
        rng.normal(size=(60, 700)),
        np.column_stack([rng.integers(700, size=300), rng.integers(60, size=300)]),
    )
    found = morphfield.jet(rows, points, 2.0)
    for ours, order in ((found.value, (0, 0)), (found.first[:, 0], (0, 1)), (found.third[:, 0, 1, 1], (2, 1))):
        theirs = ndimage.gaussian_filter(rows, 2.0, order, mode="nearest", truncate=7)[points[:, 1], points[:, 0]]
        np.testing.assert_allclose(ours, theirs, atol=2e-3 * np.abs(theirs).max())


def test_a_large_scan_needs_far_less_memory_than_one_copy_of_it(rng):
    scan = np.broadcast_to(rng.integers(1000, size=512, dtype=np.int16), (512, 512, 512))
    around = rng.normal(size=(12, 3))
    tracemalloc.start()
    for sigma in (2, 14):
        morphfield.invariants(scan, 256 + 200 * around / np.linalg.norm(around, axis=1, keepdims=True), sigma)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scan.size * scan.itemsize / 2


@pytest.mark.parametrize(
    ("image", "points", "sigma", "cause"),
    [
        (np.zeros((9, 9)), [(1, 2, 3)], 1, r"shape \(n, 2\)"),
        (np.zeros((9, 9)), [(1, 2)], 0, "below the pixel size"),
        (Volume(np.zeros((9, 9)), np.array([[1, 0.5], [0, 1]]), np.zeros(2)), [(1, 2)], 1, "sheared"),
        ("absent.png", [(1, 2)], 1, "absent.png: the file cannot be opened"),
    ],
)
def test_misuse_is_explained(image, points, sigma, cause):
    with pytest.raises(InputError, match=cause):
        morphfield.jet(image, points, sigma)
