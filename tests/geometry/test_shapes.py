import igl
import numpy as np
import pytest
import pyvista as pv
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import orthogonal_procrustes
from support import sharpest_crease, slope

from morphfield.geometry.contact import steps_out_of
from morphfield.geometry.folds import eased
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.procrustes import Superimposition, generalised_procrustes, preshapes
from morphfield.geometry.remesh import remeshed
from morphfield.geometry.similarity import Similarity, axis_mirrors, best_rotation
from morphfield.io.shapes.meshes import mesh_from_pyvista
from morphfield.synthetic.cohorts import bean, random_pose, sphere, torus

SEEDS, DIMS = st.integers(0, 2**32), st.sampled_from([2, 3])
MESHES = {
    "bean": (bean(), 0),
    "torus": (torus(), 1),
    "twelve-triangle box": (mesh_from_pyvista(pv.Box((0, 3, 0, 2, 0, 1), quads=False)), 0),
    "long thin triangles": (mesh_from_pyvista(pv.Cylinder(height=4).triangulate().clean()), 0),
}
each_mesh = pytest.mark.parametrize(("mesh", "genus"), MESHES.values(), ids=MESHES)


@given(SEEDS, DIMS, st.booleans())
def test_a_similarity_is_recovered_from_the_points_that_it_moved(seed, dim, mirrored):
    rng = np.random.default_rng(seed)
    pose = Similarity.turning(axis_mirrors(dim)[0] if mirrored else np.eye(dim)).then(random_pose(rng, dim))
    points = rng.normal(size=(9, dim))
    found = Similarity.between(points, pose(points), mirrored=None)
    assert found.mirrored == mirrored
    np.testing.assert_allclose(found.inverse()(pose(points)), points, atol=1e-9)


@given(SEEDS, DIMS)
def test_the_best_rotation_is_scipys_and_keeps_its_hand_when_told(seed, dim):
    source, target = np.random.default_rng(seed).normal(size=(2, 9, dim))
    np.testing.assert_allclose(
        best_rotation(source, target, None).T, orthogonal_procrustes(source, target)[0], atol=1e-9
    )
    assert np.linalg.det(best_rotation(source, target)) == pytest.approx(1)
    assert np.linalg.det(best_rotation(source, target, mirrored=True)) == pytest.approx(-1)


@given(SEEDS, DIMS)
def test_procrustes_analysis_forgets_pose_and_size(seed, dim):
    rng = np.random.default_rng(seed)
    shapes = rng.normal(size=(12, dim)) + 0.1 * rng.normal(size=(5, 12, dim))
    moved = np.array([random_pose(rng, dim)(shape) for shape in shapes])
    one, other = (generalised_procrustes(cohort).reshape(5, -1) for cohort in (shapes, moved))
    np.testing.assert_allclose(one @ one.T, other @ other.T, atol=1e-9)


@given(SEEDS, DIMS)
def test_gradients_pass_through_superimposition_exactly(seed, dim):
    shape, noise, weights, direction = np.random.default_rng(seed).normal(size=(4, 12, dim))
    target = preshapes(shape + 0.3 * noise)
    expected = slope(lambda x: np.vdot(weights, Superimposition.of(x, target).aligned), shape, direction)
    assert np.vdot(Superimposition.of(shape, target).pull_back(weights), direction) == pytest.approx(expected, abs=1e-7)


def test_a_square_has_the_closed_form_radius_however_its_points_are_spaced():
    square = Outline(np.array([(0, 0), (0.1, 0), (0.2, 0), (2, 0), (2, 2), (0, 2)], dtype=float))
    centre, radius = square.centre_and_radius()
    assert (*centre, radius, square.signed_area) == pytest.approx((1, 1, np.sqrt(4 / 3), 4))
    np.testing.assert_allclose(square.at(np.array([0.375, 1.125])), [(2, 1), (1, 0)])
    np.testing.assert_allclose(square.distances(np.array([(1, 0.5), (3, 3)])), [0.5, np.sqrt(2)])


@each_mesh
def test_area_and_volume_are_vtks_and_a_mirror_keeps_faces_outward(mesh, genus):
    theirs = pv.PolyData.from_regular_faces(mesh.points, mesh.faces)
    mirrored = mesh.transformed(Similarity.turning(axis_mirrors(3)[1]))
    assert (mirrored.area, mirrored.signed_volume) == pytest.approx((theirs.area, theirs.volume))


@each_mesh
def test_genus_obeys_gauss_bonnet(mesh, genus):
    assert mesh.topology.genus == genus
    assert igl.gaussian_curvature(mesh.points, mesh.faces).sum() == pytest.approx(4 * np.pi * (1 - genus), abs=1e-6)


@each_mesh
def test_remeshing_keeps_the_surface_and_its_topology_and_evens_the_vertices(mesh, genus):
    even = remeshed(mesh, 500)
    assert (len(even.points), even.topology.genus, even.topology.is_closed_manifold) == (500, genus, True)
    assert mesh.distances(even.points).max() < 1e-9
    assert even.signed_volume == pytest.approx(mesh.signed_volume, rel=0.06)
    assert even.vertex_areas.std() < 0.4 * even.vertex_areas.mean()
    # A sharp rim can leave slivers, which a template eases out.
    assert sharpest_crease(eased(even)) < 120


def test_a_linear_function_and_its_gradient_are_interpolated_exactly(rng):
    sheet = Mesh.of(np.array([(0, 0, 0), (2, 0, 0), (0, 3, 0), (2, 3, 0)]), np.array([(0, 1, 2), (1, 3, 2)]))
    above = rng.uniform(0, 2, (20, 3))
    values, gradients = sheet.values_near(sheet.points @ [[3], [-1], [0]], above)
    np.testing.assert_allclose(values[:, 0], above @ [3, -1, 0])
    np.testing.assert_allclose(gradients[:, 0], np.tile([3, -1, 0], (20, 1)), atol=1e-12)


def test_spread_points_are_uniform_by_area():
    # By Archimedes' theorem, height is uniform on a sphere.
    heights = np.sort(sphere().spread_points(4000)[0][:, 2])
    assert np.abs(heights - np.linspace(-1, 1, 4000)).max() < 0.02


def test_the_shortest_step_out_of_a_square():
    square = Outline(np.array([[0.0, 0], [4, 0], [4, 4], [0, 4]]), True)
    steps = steps_out_of(square, np.array([[1.0, 2], [2, 3.5], [5, 2]]))
    np.testing.assert_allclose(steps, [[-1, 0], [0, 0.5], [0, 0]], atol=1e-12)
