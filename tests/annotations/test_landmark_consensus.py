"""Landmarks from several subjects, and their export."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import beans, by_id, landmark_table, run

import morphfield
from morphfield.annotations.landmarks import consensus
from morphfield.geometry.arrays import lengths
from morphfield.io.formats import write_shape

MARKS = [5, 40, 200, 333]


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
