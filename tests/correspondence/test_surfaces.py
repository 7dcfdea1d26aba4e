from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
from support import beans, by_id, lumpy_beans, mirror, sharpest_crease, transfer_error

import morphfield
from morphfield.geometry.folds import moved_without_folding
from morphfield.geometry.raster import voxelised
from morphfield.grooming.masks import mask_surface
from morphfield.io.shapes.meshes import mesh_from_pyvista
from morphfield.synthetic.cohorts import bean, random_pose, sphere, torus


def assert_sound(study, genus, gap):
    for id_ in study.ids:
        mesh = study.shape(id_)
        assert mesh.topology.is_closed_manifold and mesh.topology.genus == genus
        assert mesh.signed_volume > 0 and sharpest_crease(mesh) < 120
    assert (study.subjects.mean_gap / study.subjects["size"]).max() < gap


def test_pose_size_and_hand_are_found_and_the_description_is_shortened(rng):
    hands = np.isin(np.arange(8), [0, 3, 4])
    meshes = [
        (mirror(m) if hand else m).transformed(random_pose(rng, 3)) for m, hand in zip(beans(8), hands, strict=True)
    ]
    study = morphfield.build(meshes, points=500)
    assert study.subjects.mirrored.tolist() == hands.tolist()
    assert transfer_error(study, [mesh.points[::10] for mesh in meshes]).mean() < 0.05
    assert_sound(study, genus=0, gap=0.008)
    assert study.summary["quality"]["description_length"] < study.summary["quality_of_equal"]["description_length"]
    for mesh, id_ in zip(meshes, study.ids, strict=True):
        assert study.shape(id_).signed_volume == pytest.approx(mesh.signed_volume, rel=0.02)


@pytest.mark.parametrize("as_masks", [False, True])
def test_tori_keep_their_tunnel_and_are_not_mirrored(rng, as_masks):
    poses = [replace(random_pose(rng, 3), scale=1.0) for _ in range(6)]
    meshes = [torus(rng.uniform(0.28, 0.42), rng.uniform(1.15, 1.45)).transformed(pose) for pose in poses]
    study = morphfield.build([voxelised(mesh) for mesh in meshes] if as_masks else meshes, points=600)
    assert_sound(study, genus=1, gap=0.008)
    assert (study.subjects.status == "ok").all() and not study.subjects.mirrored.any()
    # A half turn about the long axis maps a torus onto itself, so only places on that axis have one answer.
    assert transfer_error(study, [mesh.points[[0, 10, 480, 490]] for mesh in meshes]).max() < 0.06


@pytest.mark.parametrize("count", [3, 6])
def test_near_symmetric_solids_keep_their_shared_pose(rng, count):
    ball = sphere()
    x, y, z = ball.points.T
    lumps = rng.normal(0, 0.04, (count, 4)) @ [x * y, y * z, x * y * z, x**3]
    meshes = [ball.moved(ball.points * rng.normal([15, 10, 8], 0.5) * (1 + lump[:, None])) for lump in lumps]
    study = morphfield.build(meshes, points=300, method="equal")
    assert study.summary["shared_pose"] and not study.subjects.mirrored.any()
    assert all(np.trace(transform.rotation) > 2.8 for transform in study.transforms.values())


def test_a_tunnel_through_one_mesh_is_bridged_and_reported():
    whole = beans(5)
    mask = voxelised(whole[2], 0.7)
    i, j = np.argwhere(mask.values[18].any(axis=1)).mean().astype(int), 18
    mask.values[j - 2 : j + 3, i - 2 : i + 3, :] = 0
    drilled = mask_surface(mask)
    assert drilled.topology.genus == 1
    study = morphfield.build([*whole[:2], drilled, *whole[3:]], points=600)
    assert study.subjects.status.tolist() == ["ok", "ok", "repaired", "ok", "ok"]
    assert_sound(study, genus=0, gap=0.03)
    assert whole[2].distances(study.points["2"]).max() < 1.5


def test_thin_plates_are_not_pinched(rng):
    sides = rng.normal([30, 20, 1.5], [2, 2, 0.15], (4, 3))
    study = morphfield.build([pv.Cube(x_length=a, y_length=b, z_length=c).triangulate().clean() for a, b, c in sides])
    assert_sound(study, genus=0, gap=0.01)
    np.testing.assert_allclose([study.shape(id_).signed_volume for id_ in study.ids], sides.prod(axis=1), rtol=0.08)


def test_a_tail_thinner_than_an_edge_keeps_its_length(rng):
    tadpoles = []
    for _ in range(5):
        along = np.linspace(0, 1, 200)
        spine = pv.MultipleLines(np.column_stack([60 * along, rng.normal(25, 2) * along**2, 0 * along]))
        spine["radius"] = 0.6 + rng.normal(8, 0.4) * np.sin(np.pi * np.minimum(along / 0.4, 1)) ** 2
        tadpoles.append(spine.tube(scalars="radius", absolute=True, n_sides=24))
    study = morphfield.build(tadpoles, points=500)
    assert_sound(study, genus=0, gap=0.01)
    assert study.subjects.largest_gap.max() < 2


def test_a_subject_that_does_not_belong_is_pointed_out():
    cross = sphere().moved(12 * sphere().points * (0.5 + (sphere().points ** 8).sum(axis=1, keepdims=True)))
    study = morphfield.build([*beans(7), cross], points=300)
    assert [bool(note) for note in study.subjects.note] == [False] * 7 + [True]


def test_a_fold_is_prevented_and_the_rest_stays():
    ball = sphere()
    points = ball.points.copy()
    neighbour = ball.topology.adjacency[[0]].indices[0]
    points[0] += 1.8 * (points[neighbour] - points[0])
    assert sharpest_crease(ball.moved(points)) > 150
    mended = moved_without_folding(ball, points - ball.points)
    assert sharpest_crease(mended) < 110 and (mended.points != points).any(axis=1).sum() < 15


@pytest.mark.parametrize("closed", [True, False])
def test_given_meshes_keep_their_vertices_even_with_a_border(closed):
    meshes = beans(5)
    if not closed:
        meshes = [mesh.with_faces(mesh.faces[sphere().face_centres[:, 0] < 0.7]) for mesh in meshes]
    meshes[0] = mirror(meshes[0])
    study = morphfield.build([pv.PolyData.from_regular_faces(m.points, m.faces) for m in meshes], method="given")
    assert study.subjects.mirrored.tolist() == [True] + [False] * 4
    for mesh, id_ in zip(meshes, study.ids, strict=True):
        np.testing.assert_allclose(study.shape(id_).face_normals, mesh.face_normals, atol=1e-9)
        np.testing.assert_allclose(study.points[id_], mesh.points, atol=1e-9)


def test_the_demo_finds_what_was_put_into_it(demo_study):
    study = morphfield.load(demo_study)
    subjects = study.subjects
    assert (subjects.mirrored == (subjects.side == "right")).all()
    assert subjects.status.value_counts().to_dict() == {"ok": 15, "repaired": 1}
    for truth in (subjects.age, subjects.group == "patient"):
        assert study.scores.iloc[:, :3].corrwith(truth.astype(float)).pow(2).sum() > 0.7

    written = demo_study / "points" / "bean_03.vtk"
    assert b"SPACE=LPS" in written.read_bytes()[:100]
    mesh = mesh_from_pyvista(pv.read(written))
    assert mesh.signed_volume == pytest.approx(subjects.volume["bean_03"], rel=0.03)
    np.testing.assert_allclose(study.model.project(pv.read(written)), study.scores.loc["bean_03"], atol=1e-6)


def test_compactness_gives_a_tighter_model_of_the_same_surfaces():
    cohort = by_id(lumpy_beans(8, 0))
    equal = morphfield.build(cohort, points=400, method="equal")
    light, heavy = (morphfield.build(cohort, points=400, compactness=weight) for weight in (1, 10))
    # A bean has three traits.
    tight, usual, loose = (study.model.variances[3:].sum() for study in (heavy, light, equal))
    assert tight < 0.95 * usual and usual < 0.8 * loose
    assert heavy.subjects.mean_gap.mean() < 1.5 * equal.subjects.mean_gap.mean()


def test_the_cut_does_not_go_by_how_finely_a_surface_is_meshed():
    traits = np.random.default_rng(0).normal(size=(5, 3))
    coarse, fine = (morphfield.build(by_id(bean(*own, level) for own in traits), points=400) for level in (3, 5))
    assert coarse.cut == pytest.approx(fine.cut, rel=0.15)
