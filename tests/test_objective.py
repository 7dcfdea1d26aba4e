"""The costs against dense formulas, and every gradient against finite differences."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import beans, fins, slope

from morphfield.correspondence.description_length import description_length, length_of_modes
from morphfield.correspondence.objective import Objective, Placement
from morphfield.correspondence.outlines import elastic
from morphfield.correspondence.outlines.sliding import Slide, Track
from morphfield.correspondence.surfaces.deform import surface_residuals
from morphfield.correspondence.surfaces.samples import Samples
from morphfield.correspondence.surfaces.sliding import CURVATURE_KNEE, Seat, SurfaceTrack, curvatures, objective_pull
from morphfield.correspondence.surfaces.template import Stiffness, Template
from morphfield.geometry.outline import Outline
from morphfield.geometry.procrustes import generalised_procrustes
from morphfield.geometry.similarity import Similarity
from morphfield.synthetic.cohorts import sphere


def of_unit_radius(shape):
    return shape.transformed(Similarity.about(*shape.centre_and_radius()))


def test_a_mode_costs_its_ratio_below_the_cut_and_one_plus_its_logarithm_above():
    assert length_of_modes(np.array([0.5, 1, np.e**2]) * 9e-6, cut=0.003) == pytest.approx(0.5 + 1 + 3)


@pytest.mark.parametrize(("subjects", "points"), [(8, 10), (30, 5)])
def test_description_length_is_that_of_the_dense_covariance(rng, subjects, points):
    shapes = rng.normal(size=(points, 2)) + 0.05 * rng.normal(size=(subjects, points, 2))
    ratios = np.linalg.eigvalsh(np.cov(generalised_procrustes(shapes).reshape(subjects, -1).T)) / 0.015**2
    assert (ratios > 1).any() and ((ratios > 0.01) & (ratios < 1)).any()
    expected = sum(1 + np.log(ratio) if ratio > 1 else ratio for ratio in ratios)
    assert description_length(shapes, 0.015) == pytest.approx(expected)


@given(st.integers(0, 2**32), st.sampled_from([2, 3]), st.sampled_from([3, 8, 40]), st.sampled_from([0.001, 0.01, 1]))
def test_a_subject_descends_the_gradient_of_the_whole_cohorts_cost(seed, dim, count, cut):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(10, dim)) + 0.03 * rng.normal(size=(count, 10, dim))
    cohort = [Placement(each, rng.normal(size=(10, 1)), rng.normal(size=(10, 2))) for each in points]
    objective = Objective(cut, 3.0, rng.normal(size=(10, 1)), np.array([2.0, 5.0]))
    own, terms = cohort[1], objective.freeze(cohort).for_member(cohort[1])
    gradients = {
        "points": terms.length(own.points).gradient,
        "nodes": terms.node(own.nodes)[1],
        "features": terms.feature(own.features)[1],
    }
    for name, gradient in gradients.items():

        def total(values, name=name):
            return count * sum(objective.costs([cohort[0], replace(own, **{name: values}), *cohort[2:]]).values())

        # The subject is superimposed on a frozen mean, while the cohort's mean follows it a little.
        expected = slope(total, getattr(own, name), gradient)
        assert np.vdot(gradient, gradient) == pytest.approx(expected, rel=0.01)


def test_the_gradient_on_an_outline_matches_finite_differences(rng):
    tracks = [Track.of(of_unit_radius(outline)) for outline in fins(6)]
    even = np.arange(40) / 40
    fractions = even + rng.uniform(-0.008, 0.008, (6, 40))
    placements = [track.placement(each) for track, each in zip(tracks, fractions, strict=True)]
    objective = Objective(0.003, 2000.0, (even - even.mean())[:, None], np.array([100.0]))
    here = Slide(tracks[0], objective.freeze(placements).for_member(placements[0]), np.full(40, 1 / 40), fractions[0])
    for direction in rng.normal(size=(5, 40)):
        expected = slope(lambda at: replace(here, fractions=at).cost, here.fractions, direction, 1e-8)
        assert here.gradient @ direction == pytest.approx(expected, rel=1e-4)
    assert np.linalg.eigvalsh(here.curvature(np.eye(40))).min() > 0


def test_the_gradient_on_a_surface_matches_finite_differences(rng):
    meshes = [of_unit_radius(mesh) for mesh in beans(5)]
    template = Template(meshes[0])
    tracks = [SurfaceTrack(mesh, curvatures(template, mesh)) for mesh in meshes]
    # Each point is put inside a face, where the features are smooth.
    seats = [Seat.of(template, t, t.mesh.face_centres[t.mesh.closest(t.mesh.points)[1]]) for t in tracks]
    objective = Objective(0.01, 500.0, template.mesh.points, np.array([30.0, 20.0]))
    terms = objective.freeze([seat.placement for seat in seats]).for_member(seats[1].placement)

    def pull(points):
        return objective_pull(template, terms, Seat.of(template, tracks[1], points), weight=0.5)

    points = seats[1].placement.points
    for direction in rng.normal(size=(3, *points.shape)):
        expected = slope(lambda at: pull(at).cost, points, direction, 1e-7)
        assert np.vdot(pull(points).gradient, direction) == pytest.approx(expected, rel=1e-4)
        assert np.vdot(direction, pull(points).curvature_times(direction)) > 0


@pytest.mark.parametrize("fine", [False, True])
def test_distance_residuals_measure_the_gap_between_two_spheres(fine):
    inner = sphere(4)
    residuals, slopes = surface_residuals(
        Template(inner), inner, Samples.of(inner.moved(1.1 * inner.points), 20_000), fine
    )
    assert np.linalg.norm(residuals) == pytest.approx(0.1, rel=0.03)
    assert np.linalg.norm(residuals + slopes @ (0.1 * inner.points).ravel()) < 0.003


def test_distortion_is_the_dirichlet_energy_of_a_spherical_harmonic():
    template = Template.of(sphere(4), 1500)
    x, y, _ = template.mesh.points.T
    # The harmonic xy has eigenvalue 6 and mean square 1/15, on a sphere of area 4π.
    energy = (x * y) @ template.distortion(Stiffness(membrane=1, bending=0)) @ (x * y)
    assert energy == pytest.approx(4 * np.pi * 6 / 15, rel=0.05)


def test_curvature_of_a_circle_and_a_sphere_is_one_over_the_radius():
    angles = np.linspace(0, 2 * np.pi, 4096, endpoint=False)
    circle = Track.of(Outline(np.column_stack([np.cos(angles), np.sin(angles)])))
    np.testing.assert_allclose(3 * np.sinh(circle.features), 1, atol=1e-3)
    ball = sphere(4)
    mean, difference = np.sinh(curvatures(Template(ball), ball)).T * CURVATURE_KNEE / np.sqrt(ball.area)
    assert np.abs(mean - 1).max() < 0.05 and np.median(difference) < 0.05


ALL_PATHS = [
    np.cumsum([(0, 0), *path], axis=0)
    for length in range(2, 7)
    for path in product([(1, 1), (1, 2), (2, 1), (2, 3), (3, 2), (1, 3), (3, 1)], repeat=length)
    if sum(a for a, _ in path) == sum(b for _, b in path) == 6
]


@given(st.integers(0, 2**32))
def test_dynamic_programming_finds_the_best_of_all_warps(seed):
    template, subject = np.exp(1j * np.random.default_rng(seed).normal(size=(2, 6)))

    def gain(path):
        return sum(
            (template[i:k].sum() * subject[j:m].sum().conj()).real / np.sqrt((k - i) * (m - j))
            for (i, j), (k, m) in pairwise(path)
        )

    expected = np.interp(np.arange(7), *max(ALL_PATHS, key=gain).T) / 6
    np.testing.assert_allclose(elastic.best_warps(template, subject[None])[0], expected)
