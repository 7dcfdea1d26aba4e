"""The Markov fields against dense Gaussians, simulations and numerical integration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal
from support import slab

from morphfield import FigureTree
from morphfield.gaussian.graph import Graph
from morphfield.gaussian.markov import MarkovField, ModalField
from morphfield.gaussian.modes import split_off_modes
from morphfield.gaussian.rotations import RotationField
from morphfield.medial.atoms import Atoms
from morphfield.models.atom_fields import ExactField, PaperFields
from morphfield.models.boundary_field import BoundaryField, Sections, term_weights
from morphfield.models.node_fields import flexible_field
from morphfield.work import serial_map


def random_field(rng, count):
    pairs = np.unique(np.sort(rng.integers(0, count, (2 * count, 2))), axis=0)
    graph = Graph(count, pairs[pairs[:, 0] < pairs[:, 1]])
    return MarkovField(graph, rng.uniform(0.2, 3, count + len(graph.edges)))


def dense_precision(field):
    precision = np.diag(field.precisions[: field.graph.count])
    for (i, j), weight in zip(field.graph.edges, field.precisions[field.graph.count :], strict=True):
        precision[[i, j, i, j], [i, j, j, i]] += [weight, weight, -weight, -weight]
    return precision


def grid(rows, columns):
    numbers = np.arange(rows * columns).reshape(rows, columns)
    pairs = [
        np.stack([a.ravel(), b.ravel()], 1) for a, b in ((numbers[1:], numbers[:-1]), (numbers[:, 1:], numbers[:, :-1]))
    ]
    return Graph(numbers.size, np.vstack(pairs))


@given(st.integers(0, 10**6), st.integers(6, 150), st.integers(0, 3), st.integers(0, 2))
def test_density_normaliser_conditional_and_moments_are_a_dense_gaussians(seed, count, rank, unseen):
    rng = np.random.default_rng(seed)
    markov, axes = random_field(rng, count), np.linalg.qr(rng.normal(size=(count, count)))[0]
    field, values = ModalField(markov, rng.normal(size=(rank, count)), axes[:unseen]), rng.normal(size=count)
    own = np.linalg.inv(dense_precision(markov))
    assert markov.log_density(values) == pytest.approx(multivariate_normal(cov=own).logpdf(values), abs=1e-8)
    assert markov.log_normaliser == pytest.approx(np.linalg.slogdet(2 * np.pi * own)[1] / 2, abs=1e-8)

    covariance, seen = own + field.modes.T @ field.modes, axes[unseen:]
    expected = multivariate_normal(cov=seen @ covariance @ seen.T).logpdf(seen @ values)
    assert field.log_density(values) == pytest.approx(expected, abs=1e-8)
    terms = markov.graph.terms.toarray()
    np.testing.assert_allclose(field.variances(), np.diag(terms @ covariance @ terms.T), atol=1e-8)
    gain = np.linalg.solve(covariance[2:, 2:], covariance[2:, :2]).T
    mean, spread = field.conditional(np.arange(2), values)
    np.testing.assert_allclose(mean, gain @ values[2:], atol=1e-8)
    np.testing.assert_allclose(spread, covariance[:2, :2] - gain @ covariance[2:, :2], atol=1e-8)


def test_moments_hold_across_many_blocks(rng):
    graph = grid(9, 40)
    field = MarkovField(graph, rng.uniform(0.1, 5, graph.terms.shape[0]))
    log_determinant, squares = graph.moments(field.precisions)
    assert log_determinant == pytest.approx(np.linalg.slogdet(dense_precision(field))[1])
    np.testing.assert_allclose(squares, graph.squares(field.sample(rng, 20_000)).mean(axis=0), rtol=0.06)


def test_q1_and_q2_solve_equations_5a_and_5b_with_each_subjects_own_geometry(rng):
    graph = grid(8, 12)
    sections = Sections(graph, np.zeros(graph.count, dtype=int))
    weights = np.exp(rng.normal(0, 0.3, (30, graph.terms.shape[0])))
    values = np.vstack([sections.family(own).field(np.array([2.0, 9])).sample(rng, 1) for own in weights])
    ((q1, q2),) = sections.fit(weights, graph.squares(values))
    sides = np.zeros((2, 2))
    for own, w in zip(weights, values, strict=True):
        d = np.diag(own[: graph.count])
        b = dense_precision(MarkovField(graph, own)) - d
        spectrum = np.linalg.eigvals(np.linalg.solve(d, b)).real
        sides += [[(1 / (q1 + q2 * spectrum)).sum(), w @ d @ w], [(spectrum / (q1 + q2 * spectrum)).sum(), w @ b @ w]]
    np.testing.assert_allclose(sides[:, 0], sides[:, 1], rtol=2e-3)


def test_boundary_sections_that_differ_are_recovered(rng):
    trees = [FigureTree((slab(rng),)) for _ in range(30)]
    sections = Sections(Graph(4098, trees[0].vertex_neighbours), trees[0].sections % 8 // 4)
    weights, truth = (
        [term_weights(tree.boundary, sections.graph.edges) for tree in trees],
        np.array([[40, 10], [150, 3.0]]),
    )
    values = np.vstack([sections.family(own).field(truth.ravel()).sample(rng, 1) for own in weights])
    found = BoundaryField.learn(sections, weights, values - values.mean(axis=0), False, serial_map)
    np.testing.assert_allclose(found.parameters, truth, rtol=0.1)


@pytest.mark.parametrize(("exact", "sigma"), [(False, 30), (True, 30), (True, 1)])
def test_sigma_and_tau_are_recovered_from_86_subjects(rng, exact, sigma):
    paper = PaperFields(FigureTree((slab(None),)))
    truth = sigma * np.exp(rng.normal(0, 0.4, 61)) / paper.weights
    field = paper.linear(truth, np.zeros((24, 9)))
    residues = (ExactField.of(field) if exact else field).sample(rng, 86)
    found, chains = paper.fit_exact(residues, rng) if exact else (paper.fit_linear(residues), None)
    errors = np.abs(found / truth - 1)
    assert max(np.median(errors[:24]), np.median(errors[24:])) < 0.2
    assert chains is None or chains.converged


def test_chains_that_are_too_short_say_so(rng):
    paper = PaperFields(FigureTree((slab(None),)))
    residues = ExactField.of(paper.linear(0.2 / paper.weights, np.zeros((24, 9)))).sample(rng, 20)
    assert not paper.fit_exact(residues, rng, steps=3)[1].converged


def test_the_sampler_and_normaliser_match_integration_over_wide_rotations(rng):
    field = RotationField(MarkovField(Graph(2, np.array([[0, 1]])), np.array([0.5, 0.9, 0.7])))
    one, other = (Rotation.random(400_000, rng) for _ in range(2))
    squares = np.column_stack([one.magnitude(), other.magnitude(), (one.inv() * other).magnitude()]) ** 2
    weights = np.exp(-squares @ field.linear.precisions / 2)
    np.testing.assert_allclose(field.run(rng, 64, 800).squares, weights @ squares / weights.sum(), rtol=0.03)
    assert field.log_normaliser(rng) == pytest.approx(np.log(weights.mean() * (8 * np.pi**2) ** 2), abs=0.05)


def test_the_exact_density_is_equation_8_and_becomes_equation_9_for_small_residues(rng):
    paper = PaperFields(FigureTree((slab(None),)))
    wide, narrow = (paper.linear(precision / paper.weights, np.zeros((24, 9))) for precision in (2, 3000))
    residues = narrow.sample(rng, 5)
    np.testing.assert_allclose(ExactField.of(narrow).log_density(residues), narrow.log_density(residues), atol=0.05)
    chains = ExactField.of(narrow).rotations.run(rng, 64, 100)
    linear = ExactField.of(narrow).rotations.linear
    np.testing.assert_allclose(chains.squares, 3 * linear.graph.moments(linear.precisions)[1], rtol=0.05)

    residues = ExactField.of(wide).sample(rng, 2) * (np.arange(9) != 8)
    each, nothing = [Atoms.exp(own) for own in residues], Atoms.exp(np.zeros((24, 9)))
    energies = [
        (a.distance(nothing) ** 2).sum() + (a[paper.level.edges[:, 0]].distance(a[paper.level.edges[:, 1]]) ** 2).sum()
        for a in each
    ]
    assert np.diff(ExactField.of(wide).log_density(residues)) == pytest.approx(-np.diff(energies))


@pytest.mark.parametrize("rank", [0, 3])
def test_cross_validation_finds_the_modes_that_are_there(rng, rank):
    markov = random_field(rng, 120)
    truth = ModalField(markov, rng.normal(size=(rank, 120)), np.zeros((0, 120)))
    found = split_off_modes(markov, truth.unseen, truth.sample(rng, 60), 0).field
    judged = truth.sample(rng, 300)
    assert rank <= len(found.modes) <= rank + 2
    assert found.log_density(judged).mean() > truth.log_density(judged).mean() - 2 * rank - 1


def test_the_default_beats_equation_9_where_components_differ_and_survives_constant_nodes(rng):
    paper = PaperFields(FigureTree((slab(None),)))
    residues = paper.linear(30 / paper.weights, np.zeros((24, 9))).sample(rng, 110) * np.linspace(0.3, 2, 9)
    residues[:, 5] = 0
    known, judged = residues[:10], residues[10:]
    default, linear = (
        flexible_field(paper.level, known, known[:0]),
        paper.linear(paper.fit_linear(known), known.mean(axis=0)),
    )
    assert default.log_density(judged).mean() > linear.log_density(judged).mean() + 20
    assert np.isfinite(flexible_field(paper.level, 0 * known[:3], known[:0]).log_density(judged)).all()
