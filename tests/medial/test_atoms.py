"""Atoms, the implied boundary and figure coordinates."""

from dataclasses import replace

import igl
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import logm
from support import slab, slope

from morphfield import Atoms
from morphfield.geometry.arrays import unit
from morphfield.geometry.similarity import Similarity, axis_mirrors
from morphfield.medial.slopes import Slopes
from morphfield.synthetic.cohorts import random_pose

SEEDS = st.integers(0, 2**32)


def residues(seed, *shape):
    return Atoms.exp(np.random.default_rng(seed).normal(0, 0.4, (*shape, 9)))


@given(SEEDS)
def test_residues_obey_the_group_laws(seed):
    a, b, c = (residues(seed, 3, 4)[k] for k in range(3))
    np.testing.assert_allclose(a.compose(b).compose(c).log(), a.compose(b.compose(c)).log(), atol=1e-9)
    np.testing.assert_allclose(a.compose(a.inverse()).log(), 0, atol=1e-9)
    np.testing.assert_allclose(a.moved_by(a.residue(b)).log(), b.log(), atol=1e-9)
    np.testing.assert_allclose(Atoms.exp(a.log()).frames, a.frames, atol=1e-9)
    np.testing.assert_allclose(c.compose(a).distance(c.compose(b)), b.distance(a))
    assert (a.distance(c) <= a.distance(b) + b.distance(c) + 1e-12).all()


@given(SEEDS)
def test_distance_is_equation_6(seed):
    a, b = residues(seed, 2)[0], residues(seed, 2)[1]
    parts = [a.hubs - b.hubs, logm(a.frames.T @ b.frames), np.log(a.radii / b.radii), a.angles - b.angles]
    parts.append(np.log(a.elongations / b.elongations))
    assert a.distance(b) == pytest.approx(np.sqrt(sum((np.abs(part) ** 2).sum() for part in parts)))


@given(SEEDS)
def test_the_intrinsic_mean_minimises_squared_distances(seed):
    sample = residues(seed, 7)
    mean = sample.mean()
    np.testing.assert_allclose(mean.radii, np.exp(np.log(sample.radii).mean()))
    for nudge in np.concatenate([np.eye(9), -np.eye(9)]):
        assert (mean.distance(sample) ** 2).sum() < (mean.compose(Atoms.exp(0.01 * nudge)).distance(sample) ** 2).sum()


@pytest.mark.parametrize("grid", [(2, 3), (3, 8), (5, 9)])
def test_the_boundary_meets_every_spoke_end_with_the_spoke_as_its_normal(rng, grid):
    figure = slab(rng, *grid)
    atoms, count = figure.atoms, grid[0] * grid[1]
    b, n = atoms.frames[..., 0], atoms.frames[..., 1]
    along, across = np.cos(atoms.angles)[:, None] * b, np.sin(atoms.angles)[:, None] * n
    crest = (atoms.elongations[:, None] * b)[figure.cage.border]
    owners = [*range(count), *range(count), *figure.cage.border]
    spokes = np.concatenate([along - across, along + across, crest]) * atoms.radii[owners, None]
    boundary = figure.boundary
    np.testing.assert_allclose(boundary.mesh.points[: len(owners)], atoms.hubs[owners] + spokes, atol=1e-8)
    np.testing.assert_allclose(boundary.radii[: len(owners)], atoms.radii[owners])
    assert boundary.mesh.topology.genus == 0 and boundary.mesh.topology.is_closed_manifold

    normals = figure.hand * figure.cage.sampling(12_000).mesh(figure.controls).vertex_normals[: len(owners)]
    assert np.degrees(np.arccos((normals * unit(spokes)).sum(axis=1).clip(max=1))).max() < 1


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_boundary_moves_with_the_atoms_and_faces_outward(rng, mirrored):
    figure = slab(rng)
    pose = Similarity.turning(axis_mirrors(3)[0] if mirrored else np.eye(3)).then(random_pose(rng, 3))
    moved = figure.transformed(pose)
    np.testing.assert_allclose(moved.boundary.mesh.points, pose(figure.boundary.mesh.points), atol=1e-8)
    np.testing.assert_allclose(moved.boundary.normals, figure.boundary.normals @ pose.rotation.T, atol=1e-8)
    np.testing.assert_allclose(np.linalg.det(moved.atoms.frames), 1)
    assert moved.is_legal and moved.boundary.mesh.signed_volume > 0


def test_a_folded_sheet_and_crossing_spokes_are_illegal(rng):
    figure = slab(rng)
    hubs = figure.atoms.hubs.copy()
    hubs[[11, 12]] = hubs[[12, 11]]
    assert figure.is_legal and not replace(figure, atoms=replace(figure.atoms, hubs=hubs)).is_legal
    # Spokes cross once r·κ passes one.
    assert [slab(None, bend=product / 3).is_legal for product in (0.8, 1.2)] == [True, False]


def test_slopes_match_finite_differences(rng):
    figure = slab(rng)
    slopes, direction = Slopes.of(figure), rng.normal(size=(24, 9))

    def moved(step):
        return replace(figure, atoms=figure.atoms.moved_by(Atoms.exp(step)))

    expected = slope(lambda step: moved(step).controls, 0, direction)
    np.testing.assert_allclose(slopes.controls @ direction.ravel(), expected, atol=1e-5)
    expected = slope(lambda step: np.linalg.det(moved(step).corners.vectors), 0, direction)
    np.testing.assert_allclose(
        slopes.volumes(np.ones(len(expected), bool)) @ direction.ravel(), expected, atol=1e-6 * np.abs(expected).max()
    )


def test_points_in_and_near_the_solid_map_to_figure_coordinates_and_back(rng):
    figure = slab(rng)
    mesh = figure.boundary.mesh
    points = rng.uniform(mesh.points.min(axis=0) - 1, mesh.points.max(axis=0) + 1, (1500, 3))
    inside = igl.fast_winding_number(mesh.points, mesh.faces, points) > 0.5
    near = inside | (mesh.distances(points) < 1)
    coordinates = figure.from_space(points[near])
    np.testing.assert_allclose(figure.to_space(coordinates), points[near], atol=1e-5)
    assert ((coordinates[:, 3] < 1) == inside[near]).all()

    np.testing.assert_allclose(figure.to_space([(1, 3, 1, 0)]), figure.atoms.hubs[[11]], atol=1e-9)
    pose = random_pose(rng, 3)
    np.testing.assert_allclose(figure.transformed(pose).to_space(coordinates), pose(points[near]), atol=1e-4)
