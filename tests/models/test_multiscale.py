import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import beans, run, sharpest_crease, slab

import morphfield
from morphfield.io.medial.m3d import read_m3d
from morphfield.io.shapes.meshes import read_mesh
from morphfield.models import atom_fields
from morphfield.models.atom_fields import ExactField
from morphfield.models.multiscale import learn_multiscale
from morphfield.storage.migrations import with_fields
from morphfield.synthetic.cohorts import random_pose
from morphfield.work import serial_map


@pytest.fixture(scope="module")
def study(medial_study):
    return morphfield.load(medial_study)


def test_a_subject_is_rebuilt_exactly_and_its_residues_do_not_depend_on_its_pose(study, rng):
    shapes, pose = study.medial_shapes("s03"), random_pose(rng, 3)
    residues = study.residues["s03"]
    rebuilt = study.hierarchy.rebuild(residues)["shape"].detailed
    np.testing.assert_allclose(rebuilt.points, shapes["shape"].detailed.points, atol=1e-9)
    moved = study.hierarchy.split({"shape": shapes["shape"].transformed(replace(pose, rotation=-pose.rotation))})
    np.testing.assert_allclose(moved["atom"], residues["atom"], atol=1e-7)
    assert moved.pose.mirrored and moved.pose.scale == pytest.approx(residues.pose.scale * pose.scale)


def test_each_further_level_brings_a_subject_closer(study):
    residues, true = study.residues["s04"], study.medial_shapes("s04")["shape"].detailed
    stages = [study.hierarchy.rebuild(residues.keeping(*residues.levels[:k]))["shape"].detailed for k in (1, 2, 3)]
    gaps = [true.distances(mesh.points).mean() for mesh in stages]
    assert gaps[0] > 3 * gaps[1] > 1e-3 > gaps[2]
    with pytest.raises(morphfield.InputError, match="the levels are"):
        residues.keeping("atoms")


def test_densities_add_up_and_a_conditional_is_the_densitys_own(study):
    model, residues = study.multiscale, study.residues["s01"]
    densities = model.log_density(residues)
    assert densities.pop("total") == pytest.approx(sum(densities.values()))
    (mean,), ((variance,),) = model.conditional("boundary", 7, residues)

    def at(value):
        heights = residues["boundary"].copy()
        heights[7] = value
        return model.log_density(replace(residues, values=residues.values | {("boundary", "shape"): heights}))["total"]

    np.testing.assert_allclose([at(mean) - at(mean + step * np.sqrt(variance)) for step in (-1, 1)], 0.5, atol=1e-6)


def test_the_stored_model_is_the_learned_one(study):
    loose = with_fields(replace(study, stored_multiscale=None)).multiscale
    again = loose.kept_legal(list(study.residues.values()), np.random.default_rng(0))
    assert again.log_density(study.residues["s00"]) == pytest.approx(
        study.multiscale.log_density(study.residues["s00"])
    )


def test_samples_are_legal_and_their_folders_hold_one_shape(medial_study, study, tmp_path):
    assert run("sample", medial_study, "--count", 12, "-o", tmp_path).exit_code == 0
    for path in (tmp_path / "atoms").iterdir():
        implied, detailed, points = (
            read_mesh(tmp_path / kind / f"{path.stem}.vtk", ".vtk") for kind in ("implied", "detailed", "points")
        )
        assert read_m3d(path).is_legal and sharpest_crease(detailed) < 120
        np.testing.assert_allclose(read_m3d(path).boundary.mesh.points, implied.points, atol=1e-8)
        assert detailed.distances(points.points).max() < 1e-6
    assert pd.read_csv(tmp_path / "subjects.csv").volume.mean() == pytest.approx(study.subjects.volume.mean(), rel=0.2)
    firsts = [study.multiscale.sample(rng).redrawn for rng in np.random.default_rng(0).spawn(12)]
    # A figure that is legal at once may still be drawn again for passing through itself.
    assert 0 <= json.loads((tmp_path / "summary.json").read_text())["redrawn"] - np.mean(firsts) < 0.1


def test_principal_geodesics_undo_themselves(study):
    model = study.medial.geodesics
    np.testing.assert_allclose(model.project(model.instance([1, -1]))[:3], [1, -1, 0], atol=0.05)


@pytest.mark.parametrize("converges", [True, False])
def test_an_exact_field_is_stored_only_if_its_chains_converged(tmp_path, rng, monkeypatch, converges):
    monkeypatch.setattr(atom_fields, "LARGEST_R_HAT", 1.05 if converges else 0.5)
    morphfield.build([slab(rng, 3, 4) for _ in range(5)], method="given", atom_field="exact", output=tmp_path)
    study = morphfield.load(tmp_path)
    entry = study.summary["multiscale"]["fields"][1]
    assert isinstance(study.multiscale.fields["atom", "shape"], ExactField) == entry["chains"]["converged"] == converges
    assert any("did not converge" in note for note in study.summary["multiscale"]["notes"]) != converges
    assert any("never varied" in note for note in study.summary["multiscale"]["notes"])
    assert np.isfinite(study.multiscale.log_density(study.residues["0"])["total"])


@pytest.mark.parametrize("kind", ["auto", "linear", "exact"])
def test_identical_subjects_give_finite_fields(study, rng, kind):
    learned = learn_multiscale(
        study.hierarchy, study.neighbours, [study.medial_shapes("s00")] * 3, kind, rng, serial_map
    )
    assert np.isfinite(learned.model.log_density(study.residues["s01"])["total"])
    assert learned.model.sample(rng).shapes["shape"].tree.is_legal


def test_medial_options_need_medial():
    with pytest.raises(morphfield.InputError, match="add `medial=True`"):
        morphfield.build(beans(3), atom_field="linear")
