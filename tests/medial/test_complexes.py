import numpy as np
import pandas as pd
import pytest
from support import by_id, fins, mirror, run, sharpest_crease, write_outlines

import morphfield
from morphfield import InputError, Outline, Volume
from morphfield.geometry.arrays import lengths
from morphfield.geometry.contact import overlap
from morphfield.geometry.raster import inside, voxelised
from morphfield.geometry.similarity import Similarity
from morphfield.io.medial.m3d import read_m3d
from morphfield.io.shapes.meshes import read_mesh
from morphfield.medial.moves import SWING
from morphfield.medial.slab_choice import _may_have_parts, coarsest_slab
from morphfield.models.arrangement import Arrangement
from morphfield.models.neighbours import Neighbours
from morphfield.synthetic.cohorts import random_pose, sphere
from morphfield.synthetic.parts import lobed_slab, three_objects


def dice(mesh, mask):
    found = inside(mesh, mask)
    return 2 * (found & (mask.values > 0)).sum() / (found.sum() + (mask.values > 0).sum())


def oval(centre, width=12):
    angles = np.linspace(0, 2 * np.pi, 80, endpoint=False)
    return Outline(np.column_stack([width * np.cos(angles), 7 * np.sin(angles)]) + centre)


def picture(rng, labels=(1, 2)):
    """Two fins that are each other's mirror image."""
    grid = Volume(np.zeros((200, 90), np.uint8), np.eye(2), np.array([-100.0, -35]))
    for label, shape in zip(labels, (fin := fins(1, rng.integers(1000))[0], mirror(fin)), strict=True):
        grid.values[inside(shape.moved(shape.points + np.array([50 if shape is fin else -50, 0])), grid)] = label
    return grid.values.T


@pytest.fixture(scope="module")
def five_levels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("complex")
    cohort = [three_objects(np.random.default_rng(k // 2), swing=0.35 * (k % 2)) for k in range(4)]
    morphfield.build(
        by_id(cohort), label=["slab=1", "under=2"], points=500, medial=True, grid="3x3", figures=2, output=folder
    )
    return folder


def test_the_raster_agrees_with_winding_numbers(rng):
    import igl

    mesh = sphere(2).transformed(random_pose(rng, 3))
    mask = voxelised(mesh, np.array([0.11, 0.07, 0.2]))
    centres = mask.to_world(np.indices(mask.values.shape).reshape(3, -1).T)
    np.testing.assert_array_equal(mask.values.ravel(), igl.winding_number(mesh.points, mesh.faces, centres) > 0.5)


@pytest.mark.parametrize("dim", [2, 3])
def test_one_objects_move_stays_with_it(rng, dim):
    arrangement, pose = Arrangement(rng.normal(0, 12, (4, dim)), rng.uniform(8, 12, 4)), random_pose(rng, dim)
    residues = np.zeros((4, 3 * dim - 2))
    residues[2] = rng.normal(0, 0.1, residues.shape[1])
    found_pose, found = arrangement.split(arrangement.joined(pose, residues))
    np.testing.assert_allclose(found, residues, atol=0.01)
    assert found_pose.scale == pytest.approx(pose.scale, rel=0.01)


def test_a_symmetric_object_takes_its_pose_and_hand_from_its_complex(rng, tmp_path):
    cohort = {}
    for number, fin in enumerate(fins(8)):
        pose = random_pose(rng, 2).then(Similarity.turning(np.diag([-1.0 if number == 3 else 1, 1])))
        cohort[f"s{number}"] = {
            "fin": fin.transformed(pose),
            "oval": oval([60, 20], rng.normal(12, 0.5)).transformed(pose),
        }
    morphfield.build(cohort, output=tmp_path)
    study = morphfield.load(tmp_path)
    assert study.subjects.mirrored.tolist() == [number == 3 for number in range(8)]
    ovals = [study.by_object(study.transforms[id_].inverse()(points))["oval"] for id_, points in study.points.items()]
    assert np.std(ovals, axis=0).mean() < 2
    assert study.part("oval").scores.shape[0] == 8 and len(pd.read_csv(tmp_path / "objects.csv")) == 16
    assert sorted(path.name for path in (tmp_path / "points").iterdir()) == ["fin", "oval"]
    moves = lengths(
        study.by_object(morphfield.fit(study, {"new": cohort["s3"]}).points["new"] - study.points["s3"])["fin"]
    )
    assert moves.mean() < 0.3 and moves.max() < 1


def test_a_table_with_a_column_for_each_object_names_whoever_lacks_one(tmp_path):
    write_outlines(tmp_path / "a", fins(4))
    write_outlines(tmp_path / "b", [oval([70, k], 10 + k) for k in range(4)])
    rows = "".join(f"p{k},a/s0{k}.csv,{f'b/s0{k}.csv' * (k > 0)},{k}\n" for k in range(4))
    (tmp_path / "list.csv").write_text("id,fin_path,Oval,age\n" + rows)
    study = morphfield.build(tmp_path / "list.csv")
    assert list(study.objects) == ["fin", "Oval"] and "Oval: there is no file" in study.subjects.note["p0"]
    assert list(study.covariates) == ["age"]


def test_a_subject_that_lacks_a_label_is_named_with_those_that_it_has(rng):
    study = morphfield.build([*(picture(rng) for _ in range(3)), picture(rng, (1, 7))], label={"a": 1, "b": 2})
    assert "no label 2 (it has 1, 7)" in study.subjects.note["3"]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(["a=1", "A=2"], "two objects"), (["a=1,2", "b=2"], "in both"), (["a=1", "b=9"], "no label 9")],
)
def test_labels_that_cannot_make_a_complex_are_refused(rng, labels, cause):
    with pytest.raises(InputError, match=cause):
        morphfield.build([picture(rng) for _ in range(3)], label=labels)


def test_a_pair_is_two_rows_of_one_subject_and_tests_know_it(rng):
    table = pd.DataFrame({"id": list("0123"), "group": list("abab")})
    study = morphfield.build([picture(rng) for _ in range(4)], pair="fin=1,2", table=table)
    assert study.subjects.loc["1_right", ["subject", "side", "group", "mirrored"]].tolist() == ["1", "right", "b", True]
    assert np.abs(study.scores.loc["2_left"] - study.scores.loc["2_right"])[:2].max() < 0.2
    assert morphfield.compare(study, test="group", permutations=19).summary["independent_units"] == 4


def test_neighbours_are_parted_and_nested_objects_are_not():
    apart, crossing, inner = oval([24.2, 0]), oval([20, 0]), oval([0, 0], 5)
    neighbours = Neighbours.among([[oval([0, 0]), apart, inner, oval([0, 60])]])
    assert neighbours.edges.tolist() == [[0, 1], [0, 2]]
    parted = neighbours.parted([oval([0, 0]), crossing, inner, oval([0, 60])])
    assert overlap(oval([0, 0]), crossing) > 0.05 and overlap(*parted[:2]) < 0.005
    np.testing.assert_array_equal(parted[2].points, inner.points)


def test_five_levels_are_rebuilt_exactly_and_a_swing_is_at_the_figures(five_levels):
    study = morphfield.load(five_levels)
    assert study.residues["s01"].levels == ["complex", "object", "figure", "atom", "boundary"]
    assert "supports 1 figure" in study.summary["objects"]["under"]["medial"]["note"]
    for name, shape in study.hierarchy.rebuild(study.residues["s01"]).items():
        np.testing.assert_allclose(
            shape.detailed.points, read_mesh(five_levels / f"detailed/{name}/s01.vtk", ".vtk").points, atol=1e-6
        )
    change = {key: study.residues["s01"][key] - study.residues["s00"][key] for key in study.residues["s00"].values}
    assert np.linalg.norm(change["figure", "slab"][0, SWING]) == pytest.approx(0.35, abs=0.12)
    assert np.abs(change["object", ""]).max() < 0.03
    assert np.isfinite(study.multiscale.log_density(study.residues["s01"])["figure"])


def test_a_tree_keeps_its_hinge_on_its_parent_and_survives_m3d(five_levels):
    tree, read = morphfield.load(five_levels).part("slab").trees["s02"], read_m3d(five_levels / "atoms/slab/s02.m3d")
    assert read.joints == tree.joints and not tree.joints[0].indentation
    np.testing.assert_allclose(read.atoms.residue(tree.atoms).log(), 0, atol=1e-9)
    hinge = tree.main.to_space(np.column_stack([read.links[0], np.ones(len(read.links[0]))]))
    np.testing.assert_allclose(hinge, tree.figures[1].atoms.hubs[list(tree.joints[0].hinge)], atol=1e-6)
    again = morphfield.build(five_levels / "atoms/slab", method="given")
    assert again.medial.mean_tree.joints == tree.joints and len(again.ids) == 4


def test_sampled_neighbours_do_not_pass_through_each_other(five_levels, tmp_path):
    assert run("sample", five_levels, "--count", 2, "-o", tmp_path).exit_code == 0
    for folder, file in ((tmp_path, "sample_001.vtk"), (five_levels, "s00.vtk")):
        assert overlap(*(read_mesh(folder / "detailed" / name / file, ".vtk") for name in ("slab", "under"))) < 0.01


def test_a_lobe_is_looked_for_even_if_a_fine_slab_bends_far_into_it(rng):
    lobed = morphfield.read(lobed_slab(rng))
    for shape, expected in (lobed, True), (sphere().moved(sphere().points * [25, 16, 6]), False):
        shape = shape.transformed(Similarity.about(*shape.centre_and_radius()))
        assert _may_have_parts(shape, coarsest_slab(shape, None), 0.2) is expected


def test_an_indentation_is_found(rng):
    masks = [lobed_slab(rng, indentation=True) for _ in range(3)]
    study = morphfield.build(masks, medial=True)
    assert [joint.indentation for joint in study.medial.mean_tree.joints] == [True]
    for tree, mask in zip(study.trees.values(), masks, strict=True):
        assert dice(tree.boundary.mesh, mask) > 0.95 and sharpest_crease(tree.boundary.mesh) < 120
    assert not morphfield.fit_medial(masks[0], grid="3x5", figures=1).joints
