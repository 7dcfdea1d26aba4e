"""Reading, registering, aligning and fitting single shapes, against known answers."""

import numpy as np
import pytest
import pyvista
import scipy.spatial
from support import beans, fins, mirror

import morphfield
from morphfield import InputError, Outline, Similarity
from morphfield.geometry.arrays import lengths, rms_radius
from morphfield.geometry.shape import gap_between
from morphfield.synthetic.cohorts import random_pose

KINDS = pytest.mark.parametrize("cohort", [fins, beans])


def radius(shape):
    return shape.centre_and_radius()[1]


def test_a_mask_is_read_as_the_outline_of_its_label():
    mask = np.zeros((60, 80), dtype=np.uint8)
    mask[10:30, 10:50], mask[40:55, 10:20] = 1, 2
    assert np.ptp(morphfield.read(mask, label=1).points, axis=0) == pytest.approx([40, 20], abs=0.5)
    with pytest.raises(InputError, match="no label 3"):
        morphfield.read(mask, label=3)


@KINDS
def test_a_posed_copy_is_registered_point_for_point(cohort, rng):
    source = cohort(1)[0]
    target = source.transformed(random_pose(rng, source.points.shape[1]))
    laid = morphfield.register(source, target)
    assert np.array_equal(laid.shape.cells, source.cells)
    assert lengths(laid.shape.points - target.points).max() < 0.03 * radius(target)
    assert lengths(laid.transform(source.points) - target.points).max() < 0.03 * radius(target)


@KINDS
def test_another_subject_is_covered_and_a_rigid_match_keeps_the_shape(cohort, rng):
    source, other = cohort(2)
    target = other.transformed(random_pose(rng, source.points.shape[1]))
    laid, rigid = morphfield.register(source, target), morphfield.register(source, target, rigid=True)
    assert laid.gap < 0.005 * radius(target) < rigid.gap
    assert scipy.spatial.distance.pdist(rigid.shape.points) == pytest.approx(
        scipy.spatial.distance.pdist(source.points)
    )


@KINDS
def test_the_other_hand_is_found_unless_it_is_forbidden(cohort):
    source = cohort(1)[0]
    assert morphfield.register(source, mirror(source)).transform.mirrored
    assert not morphfield.register(source, mirror(source), mirror=False).transform.mirrored


def test_landmarks_choose_among_the_poses_of_a_symmetric_shape():
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    ellipse = Outline(np.c_[20 * np.cos(angles), 10 * np.sin(angles)], True)
    marks = ellipse.points[[0, 20, 70]]
    for sign in (1, -1):
        laid = morphfield.register(ellipse, ellipse, landmarks=(marks, sign * marks))
        assert lengths(laid.shape.points - sign * ellipse.points).max() < 0.5


def test_landmarks_hold_on_a_surface():
    source, target = beans(2)
    places = [0, 50, 100, 150]
    laid = morphfield.register(source, target, landmarks=(source.points[places], target.points[places]))
    assert lengths(laid.shape.points[places] - target.points[places]).max() < 0.02 * radius(target)


def test_what_cannot_be_registered_is_refused_with_its_cause():
    outline, mesh = fins(1)[0], beans(1)[0]
    spoilt = mesh.points.copy()
    spoilt[3] = np.nan
    with pytest.raises(InputError, match=r"2D.*3D"):
        morphfield.register(outline, mesh)
    with pytest.raises(InputError, match=r"NaN|not numbers|finite"):
        morphfield.register(mesh, mesh.moved(spoilt))
    with pytest.raises(InputError, match="of one length"):
        morphfield.register(mesh, mesh, landmarks=(mesh.points[:3], mesh.points[:4]))
    with pytest.raises(InputError, match="away from the target"):
        morphfield.register(mesh, mesh, landmarks=(mesh.points[:3], mesh.points[:3] + 100))


@pytest.mark.parametrize("dim", [2, 3])
def test_procrustes_of_two_shapes_is_scipys(dim, rng):
    first = rng.normal(size=(12, dim))
    second = random_pose(rng, dim)(first + rng.normal(0, 0.1, first.shape))
    aligned = morphfield.procrustes([first, second])
    chord = np.linalg.norm(aligned[0] - aligned[1]) / np.linalg.norm(aligned[0])
    # SciPy's disparity is the squared sine of the angle whose chord this is.
    assert 1 - (1 - chord**2 / 2) ** 2 == pytest.approx(scipy.spatial.procrustes(first, second)[2])
    sizes = rms_radius(np.array([first, second]))
    assert rms_radius(aligned) == pytest.approx([sizes.mean()] * 2)
    assert rms_radius(morphfield.procrustes([first, second], scale=False)) == pytest.approx(sizes)


@pytest.mark.parametrize("function", [morphfield.procrustes, morphfield.PointModel.fit])
@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (np.eye(4, 2), "2D shapes are mixed with 3D"),
        (np.eye(5, 3), "4 points and some 5"),
        (np.full((4, 3), np.nan), "shape 1 has NaN"),
        (np.ones((4, 3)), "coincide"),
    ],
)
def test_points_that_cannot_correspond_are_refused(function, second, cause):
    with pytest.raises(InputError, match=cause):
        function([np.eye(4, 3), second])


@pytest.mark.parametrize(("cohort", "grid"), [(fins, "1x8"), (beans, "3x5")])
def test_a_medial_model_lies_on_its_shape(cohort, grid):
    shape = cohort(1)[0]
    shape = shape.transformed(Similarity.about(np.full(shape.points.shape[1], 40.0), 0.3))
    tree = morphfield.fit_medial(shape, grid)
    assert tree.is_legal and gap_between(shape, tree.boundary.mesh).mean < 0.04 * radius(shape)


def test_a_shape_that_no_figure_fits_is_refused():

    # A torus takes a ring of atoms, which four columns cannot close.
    with pytest.raises(InputError, match="tunnel"):
        morphfield.fit_medial(pyvista.ParametricTorus(u_res=40, v_res=20), grid="3x4")
    with pytest.raises(InputError, match=r"open|closed"):
        morphfield.fit_medial(Outline(fins(1)[0].points[:60], False))
