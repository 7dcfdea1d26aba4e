from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import morphfield
from morphfield.geometry.arrays import dots, lengths
from morphfield.geometry.similarity import Similarity
from morphfield.medial.atoms import Atoms
from morphfield.medial.centre_lines import centre_lines
from morphfield.medial.first_tubes import first_tubes
from morphfield.medial.moves import Posing
from morphfield.medial.slopes import Slopes
from morphfield.medial.tube_fitting import lacking_branches
from morphfield.medial.tubes import Profile, tube_through, untwisted
from morphfield.synthetic.vessels import swept, vessel

MIRROR = Similarity.turning(np.diag([-1.0, 1, 1]))


def helix(radius=2.0):
    turn = np.linspace(0, 5, 21)
    hubs = np.column_stack([10 * np.cos(turn), 10 * np.sin(turn), 4 * turn])
    return tube_through(hubs, np.full(21, radius), np.ones(21), None)


def test_a_straight_tube_is_a_capsule():
    tube = tube_through(np.outer(np.arange(6.0), [0, 0, 2]), np.full(6, 1.5), np.ones(6), None)
    points = tube.boundary.mesh.points
    np.testing.assert_allclose(lengths(points - np.outer(points[:, 2].clip(0, 10), [0, 0, 1])), 1.5)
    np.testing.assert_allclose(points[: len(tube.spokes)], tube.spoke_hubs + tube.spokes, atol=1e-12)
    assert tube.is_legal and tube.boundary.mesh.topology.is_closed_manifold
    assert tube.boundary.mesh.signed_volume == pytest.approx(np.pi * 1.5**2 * 12, rel=0.03)
    inner = np.array([[0.3, -0.8, 4.2], [0.2, 0.1, 10.9]])
    np.testing.assert_allclose(tube.to_space(tube.from_space(inner)), inner, atol=1e-6)


def test_a_helix_has_its_curvature_and_torsion_and_frames_that_do_not_twist():
    tube = helix()
    profile = Profile.of(tube)
    np.testing.assert_allclose(profile.curvature[2:-2], 10 / 116, rtol=0.01)
    np.testing.assert_allclose(profile.torsion[2:-2], 4 / 116, rtol=0.05)
    np.testing.assert_allclose(Profile.of(tube.transformed(MIRROR)).torsion, -profile.torsion)
    b, n = tube.atoms.frames[:, :, 0], tube.atoms.frames[:, :, 1]
    np.testing.assert_allclose(dots(b[1:], n[:-1]), dots(b[:-1], n[1:]), atol=1e-12)


def test_a_tube_is_illegal_once_it_is_thicker_than_its_bend():
    assert helix(10).is_legal and not helix(13).is_legal


def test_a_mirror_keeps_every_vertex_in_its_place():
    tube = helix()
    mirrored = untwisted(tube.transformed(MIRROR))
    assert mirrored.hand == -1 and mirrored.is_legal and mirrored.boundary.mesh.signed_volume > 0
    np.testing.assert_allclose(mirrored.boundary.mesh.points, MIRROR(tube.boundary.mesh.points), atol=1e-9)


def test_the_slopes_of_a_tube_match_differences(rng):
    tube, move = helix(), 1e-6 * rng.standard_normal((21, 9))
    moved = replace(tube, atoms=tube.atoms.moved_by(Atoms.exp(move)))
    np.testing.assert_allclose(Slopes.of(tube).controls @ move.ravel(), moved.controls - tube.controls, atol=1e-9)


def test_tubes_are_chosen_for_round_sections_only(rng):
    drawn = vessel(rng, narrowing=0.2)
    tube = first_tubes(drawn.mesh, None, None).main
    np.testing.assert_allclose(tube.atoms.radii, drawn.radii[drawn.nearest(tube.atoms.hubs)], rtol=0.03)
    rod = swept(np.outer(np.linspace(0, 90, 150), [0, 0, 1]), np.full(150, 5.0))
    assert first_tubes(rod.moved(rod.points * [1.6, 1, 1]), None, None) is None


def test_a_fork_of_like_arms_has_both_as_branches():
    limbs = [np.outer(np.linspace(0, 45, 90), way) for way in ([0, 0, 1.3], [0.6, 0, -0.8], [-0.7, 0, -0.7])]
    fork = swept(np.vstack(limbs), np.repeat([6, 4.8, 4.4], 90))
    tree = first_tubes(fork, None, None)
    assert [joint.parent for joint in tree.joints] == [0, 0]
    np.testing.assert_allclose([np.median(tube.atoms.radii) for tube in tree.figures], [6, 4.8, 4.4], rtol=0.03)
    assert not first_tubes(fork, None, 1).joints


def test_the_main_line_goes_on_past_a_branch_near_its_end():
    drawn = vessel(np.random.default_rng(4), branches=[0.15, 0.3, 0.5, 0.7, 0.85])
    lines = centre_lines(drawn.mesh, 12)
    assert [line.parent for line in lines] == [-1, 0, 0, 0, 0, 0]
    assert drawn.nearest(lines[0].points[[0, -1]]).tolist() == [0, len(drawn.curve) - 1]


def test_a_study_names_the_subject_that_lacks_a_branch(tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "study"
    meshes = {f"s{k}": vessel(rng, branches=[0.4] * (k != 2)).mesh for k in range(4)}
    morphfield.build(meshes, output=folder, medial=True, figures="auto", points=600, jobs=1)
    study, table = morphfield.load(folder), pd.read_csv(folder / "tubes.csv")
    assert study.subjects.note.fillna("").str.contains("lacks the branch that is figure 1").tolist() == [0, 0, 1, 0]
    assert set(table.query("figure == 1").id) == {"s0", "s1", "s3"}
    assert table.query("figure == 1").radius.median() == pytest.approx(3.1, rel=0.1)
    assert "It is not found on s2" in (folder / "report.html").read_text(encoding="utf-8")
    drawn = morphfield.plot.tubes(study).axes[0].lines[1].get_ydata()
    np.testing.assert_allclose(drawn, table.query("figure == 1").groupby("atom").radius.median(), rtol=1e-4)
    key = morphfield.plot.tubes(study).axes[3].images[0].get_array()
    assert (key[..., 0] > 2 * key[..., 2]).any() and (key[..., 2] > 2 * key[..., 0]).any()
    for id_ in study.ids:
        rebuilt = study.hierarchy.rebuild(study.residues[id_])["shape"].tree
        np.testing.assert_allclose(rebuilt.atoms.hubs, study.trees[id_].atoms.hubs, atol=1e-6)
    assert study.multiscale.sample(rng).shapes["shape"].tree.is_sound
    ages = pd.DataFrame({"id": study.ids, "age": [3.0, 1.0, 4.0, 2.0]})
    assert "not found on s2," in morphfield.compare(study, table=ages, test="age", permutations=100).summary["headline"]
    with pytest.raises(morphfield.InputError, match="cannot hold this study's tube"):
        morphfield.export(study, to="m3d", output=tmp_path / "out")


def test_a_branch_that_lies_in_its_sibling_is_lacking():
    both, one = (vessel(np.random.default_rng(0), branches=shares).mesh for shares in ([0.35, 0.5], [0.35]))
    mean = morphfield.fit_medial(both)
    kept, lost = sorted((1, 2), key=lambda k: one.distances(mean.figures[k].atoms.hubs[-1:]).item())
    strayed = replace(mean, figures=(mean.main, mean.figures[kept], mean.figures[kept]))
    assert lacking_branches(mean, mean, both) == ()
    assert lacking_branches(strayed, mean, one) == (lost,)


def test_a_wider_tube_is_not_a_larger_one():
    posing = Posing(helix(2.0))
    assert posing.pose_of(helix(3.0)).scale == pytest.approx(1, abs=0.05)
    assert posing.pose_of(helix(2.0).transformed(Similarity.scaling(3, 1.5))).scale == pytest.approx(1.5)


def test_a_seed_that_lacks_a_branch_does_not_take_it_from_the_others(monkeypatch):
    monkeypatch.setattr("morphfield.correspondence.surfaces.matcher.seed_among", lambda subjects: 0)
    rng = np.random.default_rng(1)
    meshes = [vessel(rng, branches=[0.3, 0.6] if k else [0.3]).mesh for k in range(4)]
    study = morphfield.build(meshes, pose="keep", method="equal", include="all", jobs=1)
    assert study.subjects.largest_gap.iloc[1:].max() < 1.5
