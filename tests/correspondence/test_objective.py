"""The costs against dense formulas, and every gradient against finite differences."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import beans, fins, slope

from morphfield.correspondence.description_length import description_length, length_of_modes
from morphfield.correspondence.objective import Objective, Parameterisation, reliabilities
from morphfield.correspondence.outlines.node_search import Node, hierarchy
from morphfield.correspondence.outlines.problem import Problem
from morphfield.correspondence.outlines.sliding import Slide
from morphfield.correspondence.outlines.track import IMAGE_STEPS, Track
from morphfield.correspondence.surfaces.sliding import CURVATURE_KNEE, SurfaceTrack, curvatures, objective_pull
from morphfield.geometry.outline import Outline
from morphfield.geometry.procrustes import generalised_procrustes
from morphfield.geometry.similarity import Similarity
from morphfield.registration import elastic
from morphfield.registration.contact import Contact
from morphfield.registration.nonrigid_icp import surface_probes
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.template import Stiffness, Template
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


@given(
    st.integers(0, 2**32),
    st.sampled_from([2, 3]),
    st.sampled_from([3, 8, 40]),
    st.sampled_from([0.001, 0.01, 1]),
    st.booleans(),
)
def test_a_subject_descends_the_gradient_of_the_whole_cohorts_cost(seed, dim, count, cut, inside):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(10, dim)) + 0.03 * rng.normal(size=(count, 10, dim))
    cohort = [Parameterisation(each, rng.normal(size=(10, 1)), rng.normal(size=(10, 3))) for each in points]
    cohort[0].features[:, 1:] = np.nan
    objective = Objective(cut, 3.0, rng.normal(size=(10, 1)), np.array([2.0]), np.array([5.0, 1.0]), inside)
    own, terms = cohort[1], objective.freeze(cohort).for_member(cohort[1])
    length = terms.length(np.hstack([own.points, own.features])[:, : terms.length.width]).gradient
    gradients = {
        "points": length[:, :dim],
        "nodes": terms.node(own.nodes)[1],
        "features": terms.feature(own.features)[1],
    }
    gradients["features"][:, :inside] += length[:, dim:]
    for name, gradient in gradients.items():

        def total(values, name=name):
            return count * sum(objective.costs([cohort[0], replace(own, **{name: values}), *cohort[2:]]).values())

        # The subject is superimposed on a frozen mean, while the cohort's mean follows it a little.
        expected = slope(total, getattr(own, name), gradient)
        assert np.vdot(gradient, gradient) == pytest.approx(expected, rel=0.01)


def outline_problem(rng, closed, inside=False):
    outlines = [of_unit_radius(Outline(outline.points[: 240 if closed else 150], closed)) for outline in fins(6)]
    along = np.linspace(0, 2 * np.pi, IMAGE_STEPS + 1)[:, None]
    tracks = [Track.of(outline).seeing(np.sin([2, 3] * along + rng.normal(0, 0.3))) for outline in outlines]
    even = np.linspace(0, 1, 40, endpoint=not closed)
    fractions = list(even + rng.uniform(-0.008, 0.008, (6, 40)) * (closed | (even % 1 > 0)))
    objective = Objective(0.003, 2000.0, tracks[0].nodes(even), np.array([100.0]), np.array([30.0, 10.0]), inside)
    return Problem(tracks, [()] * 6, objective), fractions


@pytest.mark.parametrize(("closed", "inside"), [(True, False), (False, False), (True, True)])
def test_the_gradient_on_an_outline_matches_finite_differences(rng, closed, inside):
    problem, fractions = outline_problem(rng, closed, inside)
    own = Slide.of(problem.objective.freeze(problem.parameterisations(fractions)), problem.tracks[0], fractions[0])
    moves = rng.normal(size=(40, 5))
    cost, gradient, curvature = own.expansion(fractions[0], moves)
    assert cost == pytest.approx(own.cost(fractions[0]))
    np.testing.assert_allclose(
        gradient @ moves, [slope(own.cost, fractions[0], move, 1e-8) for move in moves.T], rtol=1e-4
    )
    assert np.linalg.eigvalsh(curvature).min() > 0


@pytest.mark.parametrize("closed", [True, False])
def test_both_optimisers_lower_the_one_cost_and_the_gradient_needs_far_fewer_evaluations(rng, closed):
    problem, start = outline_problem(rng, closed)
    counts, passes = zip(*problem.search_nodes(start, passes=6), strict=True)
    totals = [problem.total(fractions) for fractions in (start, *passes)]
    assert (np.diff(totals) < 1e-3).all() and totals[-1] < 0.95 * totals[0]
    assert (np.diff(passes[-1]) > 0).all()
    few, rounds = zip(*problem.descend(start, rounds=(8, 16, 40)), strict=True)
    assert problem.total(rounds[-1]) < totals[-1] and sum(few) < sum(counts) / 20


def test_nodes_halve_their_spans_level_by_level():
    assert [node.point for node in hierarchy(64, closed=True, held=[])] == [0, 32, 16, 48, 8, 24, 40, 56]
    assert [node.point for node in hierarchy(65, closed=False, held=[0, 64])] == [32, 16, 48, 8, 24, 40, 56]
    np.testing.assert_allclose(Node(2, 0, 4).moved(np.arange(4) / 4, 0.1), [0, 0.3, 0.6, 0.8])


def test_a_feature_counts_by_how_well_subjects_agree_on_it(rng):
    signal = np.sqrt(3) * rng.normal(size=(400, 1))
    features = signal * [1, 0] + rng.normal(size=(50, 400, 2))
    np.testing.assert_allclose(2 * reliabilities(features), [1 / 1 - 1 / 4, 0], atol=0.04)


def test_the_gradient_on_a_surface_matches_finite_differences(rng):
    meshes = [of_unit_radius(mesh) for mesh in beans(5)]
    template = Template(meshes[0])
    tracks = [SurfaceTrack(mesh, curvatures(template, mesh)) for mesh in meshes]
    # Each point is put inside a face, where the features are smooth.
    starts = [t.parameterisation(template, t.mesh.face_centres[t.mesh.closest(t.mesh.points)[1]]) for t in tracks]
    objective = Objective(0.01, 500.0, template.mesh.points, np.array([30.0, 20.0]))
    terms = objective.freeze(starts).for_member(starts[1])

    def pull(points):
        return objective_pull(template, terms, tracks[1].parameterisation(template, points), weight=0.5)

    points = starts[1].points
    for direction in rng.normal(size=(3, *points.shape)):
        expected = slope(lambda at: pull(at).cost, points, direction, 1e-7)
        assert np.vdot(pull(points).gradient, direction) == pytest.approx(expected, rel=1e-4)
        here = pull(points)
        assert np.vdot(direction, np.einsum("vij,vj->vi", here.springs, direction) - here.relief(direction)) > 0


def test_contact_measures_the_gap_between_two_spheres():
    inner = sphere(4)
    template = Template(inner)
    contact = Contact.of(
        surface_probes(template, inner), OrientedPoints.of(inner.moved(1.1 * inner.points), 20_000), 5000
    )
    move = template.probing @ (0.1 * inner.points)
    assert np.sqrt(contact.cost) == pytest.approx(0.1, rel=0.03)
    assert 0 <= contact.cost + np.vdot(2 * contact.gradient + contact.resistance(move), move) < 0.003**2


@pytest.mark.parametrize(("remeshed", "tolerance"), [(False, 0.002), (True, 0.05)])
def test_distortion_is_the_dirichlet_energy_of_the_spherical_harmonics(remeshed, tolerance):
    """The weights are those of equilateral triangles, and a remeshed template's edges vary by about 12%."""
    template = Template.of(sphere(4), 1500) if remeshed else Template(sphere(4))
    x, y, z = template.mesh.points.T
    form = template.distortion(Stiffness(membrane=1, bending=0))
    # Each has eigenvalue 6 and mean square 1/15, on a sphere of area 4π. Their mean has no preferred direction.
    harmonics = x * y, y * z, z * x, (x * x - y * y) / 2, (3 * z * z - 1) / np.sqrt(12)
    assert np.mean([each @ form @ each for each in harmonics]) == pytest.approx(4 * np.pi * 6 / 15, rel=tolerance)


def test_curvature_of_a_circle_and_a_sphere_is_one_over_the_radius():
    angles = np.linspace(0, 2 * np.pi, 4096, endpoint=False)
    circle = Track.of(Outline(np.column_stack([np.cos(angles), np.sin(angles)])))
    np.testing.assert_allclose(3 * np.sinh(circle.curvature), 1, atol=1e-3)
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
