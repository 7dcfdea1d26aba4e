"""Updating a study: subjects, columns and corrections."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import beans, by_id, fins, mirror, run, snapshot, write_outlines

import morphfield
from morphfield import InputError, PointModel
from morphfield.geometry.arrays import lengths, rms_radius

STORED = Path(__file__).parents[1] / "stored"
HALF_TURN = {2: -np.eye(2), 3: np.diag([-1.0, -1, 1])}


@pytest.fixture
def newcomers(tmp_path):
    """A folder of the outlines s10 to s12."""
    folder = write_outlines(tmp_path / "new", fins(13))
    for path in sorted(folder.iterdir())[:10]:
        path.unlink()
    return folder


def miss(study, right, id_):
    return lengths(study.points[id_] - right.points[id_]).mean() / rms_radius(right.points[id_])


def forced_wrong(study, id_):
    pose = study.transforms[id_].rotation @ HALF_TURN[study.dim]
    return {"subjects": {id_: {"pose": pose.tolist(), "use": True}}}


def pinned(study, id_, points):
    return {"subjects": {id_: {"pins": [{"point": k, "at": study.points[id_][k].tolist()} for k in points]}}}


def test_added_subjects_leave_the_others_and_the_signs_alone(fin_study, newcomers, tmp_path):
    before = morphfield.load(fin_study)
    (tmp_path / "new.csv").write_text("id,Group,age\ns10,a,61\ns11,c,62\ns12,b,\n")
    assert run("update", fin_study, newcomers, "--table", tmp_path / "new.csv", "-o", tmp_path / "out").exit_code == 0
    after = morphfield.load(tmp_path / "out")
    assert after.ids == (*before.ids, "s10", "s11", "s12") and after.fingerprint == before.fingerprint
    for id_ in before.ids:
        np.testing.assert_array_equal(after.points[id_], before.points[id_])
    kept = ["file", "size", "area", "mean_gap", "pose_probability", "group", "age"]
    pd.testing.assert_frame_equal(after.subjects.loc[list(before.ids), kept], before.subjects[kept])
    assert after.subjects.group["s11"] == "c" and after.subjects.age["s10"] == 61
    np.testing.assert_allclose(after.model.variances, PointModel.fit(list(after.points.values())).variances, rtol=1e-6)
    cosines = after.model.gaussian.modes @ before.model.gaussian.modes.T
    assert (cosines[range(len(cosines)), np.abs(cosines).argmax(axis=1)] > 0).all() and cosines[0, 0] > 0.9
    assert after.summary["updates"][0]["added"] == ["s10", "s11", "s12"]
    from_fit = morphfield.update(before, [morphfield.fit(before, newcomers)])
    np.testing.assert_allclose(from_fit.points["s11"], after.points["s11"])
    assert not from_fit.maps and "typicality" not in from_fit.subjects


def test_a_model_takes_the_frame_and_signs_of_another(rng):
    points = rng.normal(size=(8, 12, 3)) * 0.1 + rng.normal(size=(12, 3))
    model = PointModel.fit(points)
    oriented = PointModel.fit(points @ np.diag([-1.0, -1, 1])).oriented_like(model)
    np.testing.assert_allclose(oriented.modes, model.modes, atol=1e-6)
    np.testing.assert_allclose(oriented.size.slopes, model.size.slopes, atol=1e-6)


def test_columns_are_added_and_replaced_in_place(fin_study, tmp_path):
    study = Path(shutil.copytree(fin_study, tmp_path / "study"))
    before = morphfield.load(study)
    (tmp_path / "more.csv").write_text("id;age;dose;size\ns01;99;NA;L\ns02;;2,5;M\n")
    assert run("update", study, "--table", tmp_path / "more.csv", "-o", study).exit_code == 0
    after = morphfield.load(study)
    np.testing.assert_array_equal(after.model.modes, before.model.modes)
    np.testing.assert_array_equal(after.subjects.age[:4], [20, 99, np.nan, 29])
    assert after.subjects.dose["s02"] == 2.5 and after.missing_words == {"dose": {"s01": "NA"}}
    again = morphfield.update(after, table=pd.DataFrame({"id": ["s03"], "size": ["S"]}))
    assert list(again.subjects["size (table)"].dropna()) == ["L", "M", "S"]


def test_a_dropped_subject_stays_out_until_it_is_included(fin_study, newcomers, tmp_path):
    out = tmp_path / "out"
    dropped = morphfield.update(fin_study, exclude="s03", output=out)
    assert dropped.subjects.status["s03"] == "excluded" and not list(out.glob("points/s03*"))
    assert "s03" not in morphfield.update(out, newcomers, output=out).ids
    back = morphfield.update(out, include="s03", output=out)
    assert miss(back, morphfield.load(fin_study), "s03") < 0.02 and len(back.summary["updates"]) == 3


def test_pins_put_a_wrong_outline_right_and_are_kept(fin_study, newcomers, tmp_path):
    right = morphfield.load(fin_study)
    wrong = morphfield.update(right, corrections=forced_wrong(right, "s04"))
    assert miss(wrong, right, "s04") > 0.5
    count = len(right.model.mean)
    pins = pinned(right, "s04", [3, count // 3, 2 * count // 3])
    mended = morphfield.update(wrong, corrections=pins, output=tmp_path / "mended")
    assert miss(mended, right, "s04") < 0.02 and mended.subjects.note["s04"] == "was corrected with 3 pins"
    later = morphfield.update(tmp_path / "mended", newcomers, corrections=pins)
    np.testing.assert_array_equal(later.points["s04"], mended.points["s04"])
    assert len(later.corrections.subjects["s04"].pins) == 3
    taken_back = morphfield.update(later, corrections={"subjects": {"s04": {"pins": []}}})
    assert not taken_back.subjects.note["s04"] and miss(taken_back, right, "s04") < 0.02


def test_pins_find_the_hand_and_pose_of_a_surface(posed):
    right, shapes = posed
    inputs = {"s02": shapes["s02"]}
    wrong = morphfield.update(right, inputs, corrections={"subjects": {"s02": {"mirrored": True}}})
    assert wrong.subjects.mirrored["s02"] and miss(wrong, right, "s02") > 0.3
    mended = morphfield.update(wrong, inputs, corrections=pinned(right, "s02", [0, 120, 250, 400]), mirror="auto")
    assert not mended.subjects.mirrored["s02"] and miss(mended, right, "s02") < 0.03


def test_pins_that_are_a_little_off_and_nearly_in_a_plane_keep_a_good_match(posed):
    right, shapes = posed
    points, normals = right.points["s03"], right.shape("s03").vertex_normals
    top = np.flatnonzero(normals @ np.linalg.svd(points - points.mean(axis=0))[2][2] > 0.9)
    chosen = top[np.linspace(0, len(top) - 1, 4).astype(int)]
    clicks = points[chosen] + 0.03 * rms_radius(points) * np.random.default_rng(1).normal(size=(4, 3))
    pins = [{"point": int(k), "at": at.tolist()} for k, at in zip(chosen, clicks, strict=True)]
    after = morphfield.update(right, {"s03": shapes["s03"]}, corrections={"subjects": {"s03": {"pins": pins}}})
    assert miss(after, right, "s03") < 0.04


def test_a_complex_is_corrected_as_a_whole():
    def pair(shape):
        return {"large": shape.points, "small": 0.5 * shape.points[:, ::-1] + 1.2 * np.ptp(shape.points, axis=0)}

    shapes = by_id(map(pair, fins(6)))
    right = morphfield.build(shapes, points=48)
    inputs = {"s01": shapes["s01"]}
    wrong = morphfield.update(right, inputs, corrections={"subjects": {"s01": {"mirrored": True}}})
    mended = morphfield.update(wrong, inputs, corrections=pinned(right, "s01", [2, 25, 60, 80]))
    assert miss(wrong, right, "s01") > 0.1 and miss(mended, right, "s01") < 0.02
    pd.testing.assert_series_equal(mended.subjects.note.drop("s01"), right.subjects.note.drop("s01"))
    assert "s02" not in morphfield.update(right, exclude="s02").ids


@pytest.mark.parametrize(
    ("corrections", "cause"),
    [
        ({"subjects": {"nobody": {"use": False}}}, "no subject 'nobody'"),
        ({"study": "0123456789ab"}, "another study"),
        ({"landmarks": {"tip": 9999}}, "'tip' is at point 9999"),
        ({"subjects": {"s01": {"pins": [{"point": -1, "at": [0, 0]}]}}}, "point -1"),
        ({"subjects": {"s01": {"pins": [{"point": 1, "at": [0, 0, 0]}]}}}, "2 numbers"),
        ({"subjects": {"s01": {"pins": [{"point": 1, "at": [1e4, 0]}]}}}, "away from s01"),
        ({"subjects": {"s01": {"use": "no"}}}, "true or false"),
        ({"subjects": {"s01": {"pose": [[1, 0], [0, 2]]}}}, "not a rotation"),
        ({"subject": {}}, "unknown key 'subject'"),
        ({"subjects": {f"s0{k}": {"use": False} for k in range(8)}}, "at least 3"),
        ([], "in braces"),
    ],
)
def test_a_bad_correction_changes_nothing(fin_study, tmp_path, corrections, cause):
    study = Path(shutil.copytree(fin_study, tmp_path / "study"))
    (tmp_path / "corrections.json").write_text(json.dumps(corrections))
    result = run("update", study, "--corrections", tmp_path / "corrections.json", "-o", study)
    assert result.exit_code == 2 and cause in " ".join(result.output.split())
    assert snapshot(study) == snapshot(fin_study)


def test_pins_out_of_order_are_refused(fin_study):
    study = morphfield.load(fin_study)
    corrections = pinned(study, "s01", [0, 20, 40, 60])
    first, second = corrections["subjects"]["s01"]["pins"][:2]
    first["at"], second["at"] = second["at"], first["at"]
    with pytest.raises(InputError, match=r"pins of s01 .* another order"):
        morphfield.update(study, corrections=corrections)


def test_inputs_are_found_from_another_folder_and_after_a_move(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_outlines(Path("in"), fins(5))
    morphfield.build("in", output="study", points=48)
    flip = {"subjects": {"s01": {"mirrored": True}}}
    monkeypatch.chdir("study")
    assert morphfield.update(".", corrections=flip).subjects.mirrored["s01"]
    monkeypatch.chdir(tmp_path)
    shutil.copytree("in", "moved")
    for repeated in ("in", "moved/s01.csv"):
        with pytest.raises(InputError, match="already has the id s0"):
            morphfield.update("study", repeated)
    shutil.rmtree("in")
    with pytest.raises(InputError, match=r"no longer at in.s01\.csv; give its new place"):
        morphfield.update("study", corrections=flip)
    with pytest.raises(InputError, match="is another shape"):
        morphfield.update("study", write_outlines(Path("others"), map(mirror, fins(2, seed=1))))
    moved = morphfield.update("study", "moved", corrections=flip, output="study")
    assert len(moved.ids) == 5 and moved.subjects.file["s03"] == str(Path("moved/s03.csv"))


def test_a_failure_while_writing_leaves_the_study_whole(fin_study, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    study = Path(shutil.copytree(fin_study, tmp_path / "study"))
    monkeypatch.setattr("morphfield.building.writing.write_model_file", full)
    assert run("update", study, "--exclude", "s01", "-o", study).exit_code == 2
    assert snapshot(study) == snapshot(fin_study)


def test_a_fit_to_another_study_is_refused(fin_study, newcomers):
    other = morphfield.build(fins(4, seed=2), points=48)
    with pytest.raises(InputError, match="not written by `fit` with this study"):
        morphfield.update(fin_study, morphfield.fit(other, newcomers))


def test_medial_and_multiscale_models_follow(medial_study):
    before = morphfield.load(medial_study)
    after = morphfield.update(before, {"new": beans(1, seed=5)[0]}, exclude="s00")
    assert after.ids == ("new", *before.ids[1:]) and after.subjects.medial_error["new"] < 0.1
    np.testing.assert_array_equal(after.figures["s05"].atoms.hubs, before.figures["s05"].atoms.hubs)
    moved = lengths(after.medial.mean.atoms.hubs - before.medial.mean.atoms.hubs).max()
    assert 0 < moved < 0.1 * rms_radius(before.model.mean)
    assert after.multiscale.hierarchy is not before.multiscale.hierarchy and len(after.residues) == 12


@pytest.mark.parametrize("path", sorted(STORED.glob("*.h5")), ids=lambda path: path.stem)
def test_a_study_of_any_released_format_is_updated(path, tmp_path):
    before = morphfield.load(path)
    shapes = before.shapes_of(before.model.instance([0.7, -0.5]))
    morphfield.update(path, {"new": shapes if before.complex else shapes["shape"]}, include="all", output=tmp_path)
    after = morphfield.load(tmp_path)
    assert set(after.ids) == {"new", *before.ids} and after.is_medial == before.is_medial
    assert (after.appearance is None) == (before.appearance is None)
    for id_ in before.ids:
        np.testing.assert_array_equal(after.points[id_], before.points[id_])


def test_a_column_of_individuals_that_is_in_doubt_can_be_settled(fin_study):
    table = pd.DataFrame({"id": list(morphfield.load(fin_study).ids), "patient": np.arange(10) // 2 + 5})
    with pytest.raises(InputError, match="person='patient'"):
        morphfield.update(fin_study, table=table)
    assert len(set(morphfield.update(fin_study, table=table, person="none").persons)) == 10
    study = morphfield.update(fin_study, table=table, person="Patient")
    assert len(set(study.persons)) == 5 and study.settings.person == "patient"
    assert len(set(morphfield.update(study, person="none").persons)) == 10


def test_the_result_of_segment_is_not_taken_for_a_folder_of_inputs(fin_study, tmp_path):
    (tmp_path / "summary.json").write_text(json.dumps({"program": "morphfield", "kind": "segmentation"}))
    with pytest.raises(InputError, match="check and correct the masks"):
        morphfield.update(fin_study, tmp_path)
