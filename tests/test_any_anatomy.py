"""Meshes as they come, thin plates, open crowns, lesions, and landmarks from several subjects."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import beans, by_id, landmark_table, mirror, run, sharpest_crease, slope, together

import morphfield
from morphfield.annotations.landmarks import consensus
from morphfield.correspondence.surfaces.matcher import SurfaceMatcher
from morphfield.correspondence.surfaces.start import warped_template
from morphfield.geometry.arrays import lengths, unit
from morphfield.geometry.folds import hinge_angles
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.similarity import Similarity
from morphfield.io.formats import write_shape
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.template import Template
from morphfield.synthetic.cohorts import sphere

MARKS = [5, 40, 200, 333]


def crown(rng):
    """An open dome with three cusps of different heights, so that it has a hand."""
    ball = sphere(4)
    dome = ball.with_faces(ball.faces[ball.face_centres[:, 2] > 0.05])
    cusps = unit(np.array([[0.6, 0, 0.7], [-0.2, 0.6, 0.7], [-0.5, -0.3, 0.7]]) + rng.normal(0, 0.04, (3, 3)))
    heights = np.exp(-(lengths(dome.points[:, None] - cusps) ** 2) / 0.08) @ [0.6, 0.35, 0.15]
    return dome.moved(dome.points * (1 + heights[:, None]) * rng.normal([1.2, 1, 0.7], 0.04))


def test_a_warp_undoes_a_smooth_deformation_whatever_the_subjects_triangles():
    template = Template.of(beans(1)[0], 1024)
    x, y, z = template.mesh.points.T
    bent = template.mesh.moved(np.column_stack([1.2 * x, y + 0.15 * x**2, z + 0.1 * np.sin(2 * x)]))
    loose = Mesh.of(bent.points[bent.faces.ravel()], np.arange(bent.faces.size).reshape(-1, 3))
    subject = replace(OrientedPoints.of(loose, 8000), rim=None)
    warped = warped_template(template, SurfaceMatcher().levels, subject)
    assert bent.distances(warped.points).mean() < 0.1 * bent.distances(template.mesh.points).mean()
    # A smooth surface shows only part of how its points slid.
    assert lengths(warped.points - bent.points).mean() < 0.5 * lengths(template.mesh.points - bent.points).mean()


@given(st.integers(0, 2**32))
def test_a_hinges_gradient_is_that_of_its_angle(seed):
    points, direction = np.random.default_rng(seed).normal(size=(2, 4, 3))
    hinge = np.arange(4)[:, None]
    expected = slope(lambda at: hinge_angles(at, hinge)[0][0], points, direction)
    assert np.vdot(hinge_angles(points, hinge)[1], direction) == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_broken_meshes_are_all_used_and_give_closed_solids():
    shapes, broken = beans(5), []
    for k, shape in enumerate(shapes):
        a, b = shape.faces[10 * k, :2]
        fin = shape.points[a] + 0.3 * shape.vertex_normals[a]
        faces = np.vstack([np.delete(shape.faces, [100, 101, 102], axis=0), [a, b, len(shape.points)]])
        points = np.vstack([shape.points, fin])
        points[300 + k] = np.nan
        broken.append(Mesh.of(points, faces))
    study = morphfield.build(by_id(broken), points=400)
    assert list(study.subjects.status) == ["repaired"] * 5 and study.subjects.note.str.contains("NaN").all()
    assert study.shape("s00").topology.is_closed_manifold
    np.testing.assert_allclose(study.subjects.volume, [shape.signed_volume for shape in shapes], rtol=0.01)


def test_pieces_and_inner_walls_that_the_cohort_shares_are_modelled(rng):
    ball = sphere()
    cohort = [
        together(
            shape,
            ball.moved(rng.normal(2, 0.1) * ball.points + shape.points.mean(axis=0) + [0, 0, 18]),
            shape.moved(0.5 * (shape.points + shape.points.mean(axis=0))),
        )
        for shape in beans(4)
    ]
    study = morphfield.build(by_id(cohort), points=900)
    for id_, given_, outer in zip(study.ids, cohort, beans(4), strict=True):
        assert study.shape(id_).topology.piece_count == 3 and study.shape(id_).distances(given_.points).max() < 0.7
        assert study.shape(id_).signed_volume == pytest.approx(7 / 8 * outer.signed_volume + 33, rel=0.03)


def test_the_rim_of_a_blade_is_reached_without_folds(rng):
    x, y, z = sphere().points.T
    blades = [
        sphere().moved(np.column_stack([a * x, b * y * (1 + 0.3 * x), 0.5 * z + 2 * x**2]))
        for a, b in rng.normal([30, 20], 2, (3, 2))
    ]
    study = morphfield.build(by_id(blades))
    for id_, blade in zip(study.ids, blades, strict=True):
        missed = study.shape(id_).distances(blade.spread_points(3000)[0]) > 0.03 * blade.centre_and_radius()[1]
        assert missed.mean() < 0.01 and sharpest_crease(study.shape(id_)) < 120


def test_crowns_of_both_hands_in_any_pose_are_sorted_out_by_build_and_fit(rng):
    hands = np.arange(10) % 3 == 0
    crowns = [mirror(crown(rng)) if hand else crown(rng) for hand in hands]
    posed = by_id([each.transformed(Similarity.turning(Rotation.random(rng=rng).as_matrix())) for each in crowns])
    study = morphfield.build(dict(list(posed.items())[:8]), points=500)
    fitted = morphfield.fit(study, dict(list(posed.items())[8:]))
    assert [*study.mirrored, *fitted.mirrored] == list(hands)
    assert max(study.subjects.mean_gap.max(), fitted.subjects.mean_gap.max()) < 0.01


def test_one_crown_upside_down_among_four_is_turned(rng):
    crowns = [crown(rng) for _ in range(4)]
    crowns[3] = crowns[3].moved(crowns[3].points * [1, -1, -1])
    subjects = morphfield.build(by_id(crowns), points=500).subjects
    assert "was turned" in subjects.note.iloc[3] and subjects.mean_gap.max() < 0.01 and not subjects.mirrored.any()


def test_the_model_leaves_a_lump_its_height():
    shapes = beans(9)
    heights = 3 * np.exp(-(lengths(shapes[0].points - shapes[0].points[7]) ** 2) / 18)
    lumpy = shapes[0].moved(shapes[0].points + heights[:, None] * shapes[0].vertex_normals[7])
    study = morphfield.build(by_id([lumpy, *shapes[1:]]))
    refitted = morphfield.fit(morphfield.build(by_id(shapes[1:])), {"s00": lumpy})
    for found in (study, refitted):
        assert shapes[0].distances(found.points["s00"]).max() > 0.9 * shapes[0].distances(lumpy.points).max()


@given(st.integers(0, 2**32))
def test_a_consensus_ignores_a_far_proposal_and_turns_with_the_rest(seed):
    rng = np.random.default_rng(seed)
    proposals, turn = rng.normal(size=(7, 4, 3)), Rotation.random(rng=rng).as_matrix()
    proposals[0] += 100
    proposals[1, 2] = np.nan
    found = consensus(proposals)
    assert lengths(found - np.nanmean(proposals[1:], axis=0)).max() < 1
    np.testing.assert_allclose(consensus(proposals @ turn), found @ turn, atol=1e-6)


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    root, shapes = tmp_path_factory.mktemp("marked"), by_id(beans(7))
    for id_, shape in shapes.items():
        write_shape(root / "in", id_, shape)
    morphfield.build(root / "in", points=200, output=root / "study")
    return root / "study", shapes


def test_landmarks_of_several_subjects_are_combined_scored_and_put_on_the_inputs(on_disk, tmp_path):
    study, shapes = on_disk
    marks = {id_: shape.points[MARKS] for id_, shape in list(shapes.items())[:5]}
    marks["s01"][2] = shapes["s01"].points[500]
    landmark_table(marks).drop(index=3).to_csv(tmp_path / "marks.csv", index=False)
    found = morphfield.transfer(study, tmp_path / "marks.csv", output=tmp_path / "out")
    assert found.errors.idxmax() == ("s01", "L2") and len(found.errors) == 19 and found.errors.median() < 0.6
    assert max(found.summary["error_by_landmark"], key=found.summary["error_by_landmark"].get) == "L2"
    for id_ in ("s05", "s06"):
        places = found.landmarks.loc[id_].to_numpy()
        assert lengths(places - shapes[id_].points[MARKS]).max() < 1 and shapes[id_].distances(places).max() < 1e-4
    np.testing.assert_allclose(found.landmarks.loc["s02"], marks["s02"])

    again = morphfield.transfer(study, tmp_path / "out/markups", subject=["s02", "s03"])
    expected = morphfield.transfer(study, landmark_table(marks), subject=["s02", "s03"])
    pd.testing.assert_frame_equal(again.landmarks, expected.landmarks)
    result = run("transfer", study, tmp_path / "marks.csv", "--from", "s02", "--from", "s06", "-o", tmp_path / "no")
    assert result.exit_code == 2 and "s06" in result.output


def test_points_are_exported_as_markups(on_disk, tmp_path):
    morphfield.export(on_disk[0], to="markups", output=tmp_path / "out")
    (markups,) = json.loads((tmp_path / "out/s03.mrk.json").read_text())["markups"]
    assert (markups["type"], markups["coordinateSystem"]) == ("Fiducial", "LPS")
    np.testing.assert_allclose(
        [p["position"] for p in markups["controlPoints"]], morphfield.load(on_disk[0]).points["s03"]
    )
