import numpy as np
import pandas as pd
import pytest

import morphfield
from morphfield.geometry.similarity import Similarity
from morphfield.synthetic.limbs import limb

NAMES = ("thigh", "shin", "foot")
COLUMNS = ["shin_turn", "foot_turn"]
TURNS = np.random.default_rng(0).normal(0, 12, (24, 2)) + np.outer(np.arange(24) % 2, [40, 0])


def leg(seed, degrees):
    segments = limb(np.random.default_rng(seed), np.radians(degrees)[:, None])
    return {name: segment.points for name, segment in zip(NAMES, segments, strict=False)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    legs = {f"s{k:02}": leg(k, turns) for k, turns in enumerate(TURNS)}
    table = pd.DataFrame({"id": list(legs), "bent": ["no", "yes"] * 12, "age": np.arange(24) + 20})
    folder = tmp_path_factory.mktemp("legs") / "study"
    morphfield.build(legs, table=table, method="given", output=folder, jobs=1)
    return folder


@pytest.fixture(scope="module")
def study(folder):
    return morphfield.load(folder)


def test_a_study_stores_its_turns_and_says_so(folder, study):
    assert np.allclose(pd.read_csv(folder / "subjects.csv")[COLUMNS], TURNS - TURNS.mean(axis=0), atol=2.5)
    assert [entry["against"] for entry in study.summary["posture"]] == ["thigh", "shin"]
    assert "Posture was taken out" in (folder / "report.html").read_text(encoding="utf-8")
    assert np.allclose(study.points["s01"], np.vstack([*leg(1, TURNS[1]).values()]))


def test_distances_are_those_of_the_unturned_cohort(study):
    still = morphfield.build({f"s{k:02}": leg(k, TURNS.mean(axis=0)) for k in range(24)}, method="given", jobs=1)
    assert still.posture is None
    assert np.corrcoef(*(one.procrustes_distances.to_numpy().ravel() for one in (study, still)))[0, 1] > 0.95


def test_posture_can_be_kept():
    kept = morphfield.build([leg(k, TURNS[k]) for k in range(6)], method="given", posture="keep", jobs=1)
    assert "shin_turn" not in kept.subjects
    assert kept.model.variance_shares[0] > 0.8


def test_groups_differ_in_posture_and_not_in_shape(study):
    result = morphfield.compare(study, test="bent", permutations=199)
    tests = result.tests.set_index(["level", "object"]).sort_index()
    assert tests.p_corrected["posture", "shin"].min() < 0.05 < tests.p_corrected["shape"].min()
    assert "Posture goes with bent: shin_turn" in str(result.summary)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_new_leg_that_is_turned_far_is_ordinary(study, tmp_path, is_shared):
    if is_shared:
        morphfield.export(study, to="model", output=tmp_path / "model")
    legs = {"usual": leg(99, TURNS.mean(axis=0)), "turned": leg(99, TURNS.mean(axis=0) + np.array([0, -80]))}
    fitted = morphfield.fit(tmp_path / "model" if is_shared else study, legs, jobs=1).subjects
    assert fitted.foot_turn["turned"] - fitted.foot_turn["usual"] == pytest.approx(-80, abs=0.1)
    assert not fitted.outlier.any()
    assert fitted.mode_1["turned"] == pytest.approx(fitted.mode_1["usual"], abs=0.05)


def test_an_update_keeps_the_joints(folder, study, tmp_path):
    updated = morphfield.update(folder, exclude="s00", output=tmp_path / "updated", jobs=1)
    changes = (updated.measured - study.measured).dropna()
    assert changes.shape == (23, 2)
    assert changes.std().max() < 0.05


def test_a_sample_is_posed_rigidly(study, tmp_path):
    (still,) = morphfield.sample(study, at={"age": 30})
    (posed,) = morphfield.sample(study, at={"age": 30, "shin_turn": 25}, output=tmp_path / "posed")
    moves = [Similarity.between(*pair) for pair in zip(np.split(still, 3), np.split(posed, 3), strict=True)]
    assert np.allclose(study.posture.moved(still, moves), posed)
    assert np.allclose([move.scale for move in moves], 1)
    assert np.degrees([move.log()[2] for move in moves]) == pytest.approx([0, 25, 25], abs=0.1)
    assert pd.read_csv(tmp_path / "posed/subjects.csv").shin_turn[0] == pytest.approx(25)


def test_each_row_of_a_table_is_posed(study):
    shapes = morphfield.sample(study, table=pd.DataFrame({"foot_turn": [-10, 20]}))
    assert np.allclose(np.degrees(study.posture.turns(shapes))[:, 1, 0], [-10, 20])


@pytest.mark.parametrize("text", ["far", "200", "nan"])
def test_a_turn_must_be_an_angle(study, text):
    with pytest.raises(morphfield.InputError, match="shin_turn"):
        morphfield.sample(study, at=f"shin_turn={text}")


def test_a_bend_does_not_pass_for_the_other_hand():
    turns = np.random.default_rng(0).uniform(-70, 70, (12, 2))
    is_left = np.arange(12) % 4 == 3
    legs = [
        {name: points * [1, -1 if is_left[k] else 1] for name, points in leg(k, turns[k]).items()} for k in range(12)
    ]
    study = morphfield.build(legs, jobs=1)
    assert study.mirrored.tolist() == is_left.tolist()
    assert np.allclose(study.measured, turns - turns.mean(axis=0), atol=2)
    assert not morphfield.fit(study, [leg(50, np.array([-85, -60]))], jobs=1).mirrored.any()
