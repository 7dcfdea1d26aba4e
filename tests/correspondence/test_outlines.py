from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import by_id, fins, mirror, transfer_error

import morphfield
from morphfield import Outline
from morphfield.geometry.similarity import Similarity
from morphfield.synthetic.cohorts import box_bumps, random_pose


def scrambled(rng, outline):
    """The same curve from another start, perhaps the other way round."""
    return np.roll(outline.points, rng.integers(len(outline.points)), axis=0)[:: rng.choice([-1, 1])]


def eggs(rng, count):
    """Near-symmetric outlines: their slight lopsidedness is individual, and goes either way."""
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    return [
        Outline(np.column_stack([rng.normal(1.5, 0.1) * np.cos(angles), np.sin(angles)]) * radii[:, None])
        for radii in 1 + rng.normal(0, 0.015, (count, 4)) @ [f(k * angles) for k in (2, 3) for f in (np.sin, np.cos)]
    ]


def test_box_bump_corners_are_found_where_equal_spacing_misses_them(rng):
    outlines, corners = zip(*box_bumps(rng, 24), strict=True)
    inputs = [scrambled(rng, outline) for outline in outlines]
    study, equal = (morphfield.build(inputs, method=method) for method in ("mdl", "equal"))
    assert transfer_error(study, corners).mean() < 0.025 < 0.08 < transfer_error(equal, corners).mean()
    assert not study.subjects.mirrored.any()
    lengths = [each.summary["quality"]["description_length"] for each in (study, equal)]
    assert lengths[0] < 0.6 * lengths[1]
    assert study.summary["quality_of_equal"]["description_length"] == pytest.approx(lengths[1])


@pytest.mark.parametrize("points", [8, 128, 700])
def test_points_lie_on_the_outline_in_order(points):
    outlines = fins(4)
    study = morphfield.build(outlines, points=points)
    for outline, found in zip(outlines, study.points.values(), strict=True):
        assert found.shape == (points, 2) and outline.distances(found).max() < 1e-9
        places = np.linalg.norm(found[:, None] - outline.resampled(8000).points, axis=2).argmin(axis=1)
        assert (np.diff(places, append=places[0]) < 0).sum() == 1


def test_pose_size_start_direction_and_hand_are_all_found(rng):
    hands = np.isin(np.arange(12), [0, 5, 6, 9])
    outlines = [
        (mirror(o) if hand else o).transformed(random_pose(rng, 2)) for o, hand in zip(fins(12), hands, strict=True)
    ]
    study = morphfield.build([scrambled(rng, outline) for outline in outlines])
    assert study.subjects.mirrored.tolist() == hands.tolist()
    assert not study.summary["shared_pose"]
    assert transfer_error(study, [outline.points[::20] for outline in outlines]).max() < 0.05


@pytest.mark.parametrize("odd_one", range(6))
def test_one_subject_out_of_the_shared_pose_is_turned_and_named(odd_one):
    outlines = fins(6)
    outlines[odd_one] = outlines[odd_one].transformed(Similarity.turning(-np.eye(2)))
    study = morphfield.build(outlines, method="equal")
    assert study.subjects.note.str.contains("turned").tolist() == [k == odd_one for k in range(6)]
    usual = study.transforms[study.ids[odd_one - 1]].rotation
    np.testing.assert_allclose(usual, np.eye(2), atol=0.1)


@pytest.mark.parametrize("count", [3, 4, 6, 10, 20])
@pytest.mark.parametrize("seed", range(3))
def test_near_symmetric_subjects_are_neither_mirrored_nor_turned(count, seed):
    study = morphfield.build(eggs(np.random.default_rng(seed), count), method="equal")
    assert not study.subjects.mirrored.any()
    assert all(transform.rotation[0, 0] > 0.9 for transform in study.transforms.values())


def test_the_user_overrules_the_search(rng):
    outlines = fins(6)
    outlines[1], outlines[4] = mirror(outlines[1]), mirror(outlines[4])
    table = pd.DataFrame({"id": list("012345"), "side": list("LRLLRL")})
    assert not morphfield.build(outlines, mirror="never", method="equal").subjects.mirrored.any()
    for side in "RL":
        study = morphfield.build(outlines, table=table, mirror=f"side={side}", pose="keep")
        assert study.subjects.mirrored.tolist() == (table.side == side).tolist()
        assert transfer_error(study, [outline.points[::20] for outline in outlines]).max() < 0.05

    upside_down = [*fins(5), fins(1)[0].transformed(Similarity.turning(-np.eye(2)))]
    kept, free = (
        morphfield.build(upside_down, pose=pose, mirror="never", method="equal", include="5")
        for pose in ("keep", "free")
    )
    assert kept.transforms["5"].rotation[0, 0] > 0 > free.transforms["5"].rotation[0, 0]


def test_units_and_position_do_not_change_the_scores():
    outlines = fins(5)
    far = [replace(outline, points=outline.points * 1e-4 + 100) for outline in outlines]
    np.testing.assert_allclose(morphfield.build(far).scores, morphfield.build(outlines).scores, atol=1e-3)


def test_the_curvature_weight_trades_length_for_matching_curvature():
    none, much = (morphfield.build(fins(8), curvature=weight).summary["costs"] for weight in (0, 30))
    assert none["curvature"] == 0 < much["curvature"]
    assert none["description_length"] < much["description_length"]


def test_open_curves_keep_their_ends_and_their_direction_and_hand_are_found(rng):
    curves = [Outline(outline.points[:130], closed=False) for outline in fins(9)]
    hands = np.isin(np.arange(9), [2, 3, 7])
    curves = [
        (mirror(c) if hand else c).transformed(random_pose(rng, 2)) for c, hand in zip(curves, hands, strict=True)
    ]
    study = morphfield.build([curve.points[:: rng.choice([-1, 1])] for curve in curves], open=True)
    assert study.subjects.mirrored.tolist() == hands.tolist() and len(study.model.cells) == 127
    ends = np.array([points[[0, -1]] for points in study.points.values()])
    truth = np.array([curve.points[[0, -1]] for curve in curves])
    assert np.allclose(ends, truth) or np.allclose(ends[:, ::-1], truth)
    assert transfer_error(study, [curve.points[::10] for curve in curves]).max() < 0.05


def test_one_open_curve_among_closed_ones_is_pointed_out():
    found = morphfield.check([fins(1)[0].points[:130], *fins(3)], include="all")
    assert found.note.str.contains("`open=True`").tolist() == [True, False, False, False]


def test_points_gather_at_bends_that_they_would_cut(rng):
    x = np.linspace(0, 1, 900)
    fingers = [np.column_stack([x, rng.normal(0.8, 0.05) * np.sin(8 * np.pi * x) ** 2]) for _ in range(4)]
    study, equal = (morphfield.build(fingers, open=True, method=method) for method in ("mdl", "equal"))
    assert study.subjects.mean_gap.max() < 0.8 * equal.subjects.mean_gap.min()


def test_the_papers_optimiser_is_an_option(rng):
    outlines, corners = zip(*box_bumps(rng, 4), strict=True)
    study = morphfield.build(outlines, optimiser="nodes", points=64)
    assert transfer_error(study, corners).mean() < 0.04
    assert study.summary["costs"] != morphfield.build(outlines, points=64).summary["costs"]


def test_given_points_are_kept_and_a_mirrored_subject_is_recognised(rng):
    outlines = [outline.transformed(random_pose(rng, 2)) for outline in fins(6)]
    outlines[0] = mirror(outlines[0])
    study = morphfield.build([*outlines, outlines[1].resampled(50)], method="given")
    np.testing.assert_allclose(list(study.points.values()), [outline.points for outline in outlines], atol=1e-9)
    assert study.subjects.mirrored.tolist() == [True] + [False] * 6
    assert "50 points where the others have 240" in study.subjects.note["6"]


def test_spiky_outlines_get_more_points_which_stay_in_order(rng):
    turns = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    radii = [
        1 + 0.2 * np.cos(turns) + rng.normal(0.6, 0.05) * np.cos(7 * turns + rng.normal(0, 0.1)) ** 8 for _ in range(5)
    ]
    cells = by_id(Outline(own[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])) for own in radii)
    study = morphfield.build(cells)
    assert len(morphfield.build(by_id(fins(4))).points["s00"]) == 128 < len(study.points["s00"])
    for id_, cell in cells.items():
        assert study.shape(id_).distances(cell.points).max() < 0.05
        assert len(set(np.sign(np.diff(np.unwrap(np.angle(study.points[id_] @ [1, 1j])))))) == 1
