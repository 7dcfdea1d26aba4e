from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import together

from morphfield import InputError, Mesh, Outline, Volume
from morphfield.cohort.norms import Norm
from morphfield.geometry.raster import voxelised
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import GroomingSettings
from morphfield.grooming.tunnels import commonest_genus, with_genus
from morphfield.synthetic.cohorts import sphere, torus

DEFAULTS = GroomingSettings()


def ball(dim=3, radius=9, side=32):
    return (np.linalg.norm(np.indices([side] * dim) - side / 2, axis=0) <= radius).astype(np.uint8)


def volume(values):
    return Volume(values, np.eye(values.ndim), np.zeros(values.ndim))


def notes(groomed):
    return "; ".join(finding.text for finding in groomed.findings)


@pytest.mark.parametrize("dim", [2, 3])
def test_a_clean_mask_becomes_a_smooth_shape_of_the_same_size_and_place(dim):
    groomed = groom(volume(ball(dim)), DEFAULTS)
    radii = np.linalg.norm(groomed.shape.points - 16, axis=1)
    assert not groomed.findings
    assert groomed.enclosed == pytest.approx(ball(dim).sum())
    assert radii.mean() == pytest.approx(9, abs=0.1) and radii.std() < 0.15


@pytest.mark.parametrize(("dim", "word"), [(2, "hole"), (3, "cavity")])
def test_islands_and_cavities_are_repaired_and_reported(dim, word):
    values = ball(dim)
    values[(2,) * dim], values[(16,) * dim] = 1, 0
    groomed = groom(volume(values), DEFAULTS)
    assert "removed 1 stray island" in notes(groomed) and f"filled 1 {word}" in notes(groomed)
    np.testing.assert_array_equal(groomed.shape.points, groom(volume(ball(dim)), DEFAULTS).shape.points)


def test_two_large_pieces_need_a_choice():
    pair = volume(np.concatenate([ball(), ball(radius=8)]))
    with pytest.raises(InputError, match=r"2 large pieces.*`piece`"):
        groom(pair, DEFAULTS)
    for piece, x in (("largest", 16), ("right", 16), ("left", 48)):
        assert groom(pair, GroomingSettings(piece=piece)).shape.points[:, 0].mean() == pytest.approx(x, abs=0.1)


@pytest.mark.parametrize("part", [np.s_[:], np.s_[:22], np.s_[7:26, 7:26]], ids=["whole", "cut off", "tightly cropped"])
def test_a_dark_object_on_white_is_the_object(part):
    assert groom(volume(255 * (1 - ball(2)[part])), DEFAULTS).enclosed == ball(2)[part].sum()


def test_a_frame_is_not_the_object():
    assert groom(volume(np.pad(ball(2), 1, constant_values=1)), DEFAULTS).enclosed == ball(2).sum()


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("inverted", [False, True])
def test_a_soft_mask_is_cut_at_half_and_many_labels_are_not(rng, dim, inverted):
    sharp = ball(dim, radius=18, side=50)
    soft = np.clip(ndimage.gaussian_filter(255.0 * sharp, 1.2) + rng.normal(0, 2, sharp.shape), 0, 255).astype(np.uint8)
    groomed = groom(volume(255 - soft if inverted else soft), DEFAULTS)
    assert groomed.enclosed == pytest.approx(sharp.sum(), rel=0.02) and "soft edges" in notes(groomed)
    assert (
        groom(volume(sharp * rng.choice([*range(1, 40), 255], sharp.shape)), GroomingSettings(all_labels=True)).enclosed
        == sharp.sum()
    )


@pytest.mark.parametrize("damage", ["tunnel", "handle"])
def test_a_tunnel_that_the_cohort_lacks_is_closed_with_little_else_changed(damage):
    values = ball()
    if damage == "tunnel":
        values[15:18, 15:18, :] = 0
    else:
        values[20:29, 13, 16] = values[20:29, 19, 16] = values[28, 13:20, 16] = 1
    damaged, whole = groom(volume(values), DEFAULTS), groom(volume(ball()), DEFAULTS)
    assert damaged.genus == 1 and commonest_genus([damaged, whole, whole]) == 0
    repaired = with_genus(0, damaged)
    assert repaired.shape.topology.genus == 0 and "closed 1 tunnel" in notes(repaired)
    assert repaired.shape.signed_volume == pytest.approx(whole.shape.signed_volume, rel=0.02)


def test_the_cohorts_own_tunnel_stays_while_a_stray_one_is_closed():
    mask = voxelised(torus())
    middle = mask.values.shape[1] // 2
    mask.values[-12, middle, :] = 0
    damaged = groom(mask, DEFAULTS)
    assert (damaged.genus, with_genus(1, damaged).shape.topology.genus) == (2, 1)
    assert with_genus(1, damaged).shape.signed_volume == pytest.approx(torus().signed_volume, rel=0.03)


@given(st.integers(0, 2**32), st.sampled_from([0.0, 0.7]))
def test_any_mask_gives_one_closed_outward_surface(seed, blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(9, 9, 9)), blur)
    flipped = replace(volume(np.pad(noise > np.median(noise), 1)), axes=np.diag([1, -2, 1.0]))
    surface = groom(flipped, GroomingSettings(piece="largest")).shape
    assert surface.topology.is_closed_manifold and surface.topology.face_pieces().max() == 0
    assert surface.signed_volume > 0


def test_loose_triangles_in_any_winding_become_one_outward_surface(rng):
    whole = sphere()
    faces = np.arange(whole.faces.size).reshape(-1, 3)
    faces = np.where(rng.random((len(faces), 1)) < 0.5, faces, faces[:, ::-1])
    groomed = groom(Mesh.of(whole.points[whole.faces.ravel()], faces), DEFAULTS)
    assert (len(groomed.shape.points), groomed.genus) == (len(whole.points), 0)
    assert groomed.shape.signed_volume == pytest.approx(whole.signed_volume)


def test_stray_shells_cavities_and_small_holes_in_a_mesh_are_repaired():
    whole = sphere()
    holed = whole.with_faces(whole.faces[whole.face_centres[:, 2] < 0.97])
    groomed = groom(together(holed, whole.moved(0.8 * whole.points), whole.moved(0.2 * whole.points + 3)), DEFAULTS)
    groomed = Norm.of_cohort([groomed, *[groom(whole, DEFAULTS)] * 2], as_given=False).applied(groomed, DEFAULTS)
    assert all(word in notes(groomed) for word in ("1 stray island", "1 cavity", "1 hole"))
    assert groomed.genus == 0 and groomed.enclosed == pytest.approx(whole.signed_volume, rel=0.01)


def test_an_outline_loses_repeated_points_and_runs_anticlockwise():
    clockwise = np.array([(0, 0), (0, 1), (0, 1), (2, 1), (2, 0), (0, 0)], dtype=float)
    shape = groom(Outline(clockwise), DEFAULTS).shape
    assert (len(shape.points), shape.signed_area) == (4, 2)


@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        (volume(np.zeros((5, 5, 5))), "empty"),
        (volume(np.ones((5, 5))), "fills the whole image"),
        (volume(np.where(ball(), 1, np.nan)), "NaN"),
        (volume(np.pad(np.arange(3600).reshape(60, 60) % 250, 5)), "not a mask"),
        (volume(ball(radius=0.5)), "only 1 voxel"),
        (Outline(np.array([(0, 0), (1, np.inf), (1, 1)])), "point 2 is NaN or infinite"),
        (Outline(np.zeros((9, 2))), "3 distinct points"),
        (Outline(np.array([(0, 0), (1, 1), (2, 2.0)])), "no area"),
        (sphere().moved(sphere().points * [1, 1, np.nan]), "NaN"),
        (Mesh.of(sphere(1).points, np.zeros((0, 3))), "42 points and no faces"),
    ],
)
def test_an_unusable_subject_is_refused_with_its_cause(subject, cause):
    with pytest.raises(InputError, match=cause):
        groom(subject, DEFAULTS)


def test_labels_choose_the_object_and_a_missing_one_lists_those_present():
    values = ball() + ball(radius=5) * 6
    assert groom(volume(values * 0.99999998), GroomingSettings(labels=(7,))).enclosed == ball(radius=5).sum()
    assert groom(volume(values), GroomingSettings(labels=(1, 7))).enclosed == ball().sum()
    with pytest.raises(InputError, match=r"no label 3 \(it has 1, 7\)"):
        groom(volume(values), GroomingSettings(labels=(3,)))


def test_lobes_that_overlap_keep_the_sinus_between_them():
    # The two sides of a narrow bay cross at its mouth, twice.
    bay = [(0.05, 1), (-0.03, 0.9), (0.08, 0.8), (0, 0.7), (-0.08, 0.8), (0.03, 0.9), (-0.05, 1)]
    corners = np.array([(-3, -3), (3, -3), (3, 1), *bay, (-3, 1)], dtype=float)
    found = groom(Outline(corners).resampled(3001), GroomingSettings())
    assert not found.findings
    assert found.shape.distances(corners).max() < 0.02


def test_a_spur_with_no_width_is_cut_off():
    square = [(0, 0), (5, 0), (10, 0), (10, 5), (12, 5), (14, 5), (12, 5), (10, 5), (10, 10), (5, 10), (0, 10), (0, 5)]
    found = groom(Outline(np.array(square, dtype=float)), GroomingSettings())
    assert [finding.text for finding in found.findings] == ["cut off 1 spur with no width"]
    assert found.shape.length == pytest.approx(40)


def test_a_mesh_with_the_steps_of_its_voxels_is_smoothed_as_its_mask_is():
    from skimage.measure import marching_cubes

    ball = np.linalg.norm(np.indices((25, 25, 25)) - 12.2, axis=0) < 10
    stepped = groom(Mesh.of(*marching_cubes(ball, 0.5)[:2]), GroomingSettings())
    of_mask = groom(Volume(ball, np.eye(3), np.zeros(3)), GroomingSettings())
    assert of_mask.shape.distances(stepped.shape.points).max() < 0.05
    assert not groom(of_mask.shape, GroomingSettings()).findings
