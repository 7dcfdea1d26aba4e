"""Pose and hand: the rigid matcher, the costs and the prior, the decision, and how sure it says it is."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import beans, by_id, fins, mirror, run, transfer_error, write_outlines

import morphfield
from morphfield import InputError, Outline
from morphfield.correspondence.poses import cost
from morphfield.correspondence.poses.prior import PosePrior
from morphfield.correspondence.trust import UNTRUSTED, MatchCosts
from morphfield.geometry.similarity import Similarity, axis_mirrors, rotation_angle, rotations_by
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.rigid import Placements, matched
from morphfield.synthetic.awkward import FAMILIES, awkward_cohort, figure_with_limbs, random_cohort, rightly_posed
from morphfield.synthetic.cohorts import box_bumps, random_pose, sphere

seeds = st.integers(0, 2**32)
HALF_TURN = Similarity.turning(-np.eye(2))


def found_rotations(study):
    return np.array([study.transforms[id_].rotation.T for id_ in study.ids])


def ellipses(rng, count):
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return [Outline(circle * rng.normal([30, 20], 1)).transformed(random_pose(rng, 2)) for _ in range(count)]


@given(seeds, st.sampled_from([2, 3]), st.booleans())
def test_the_rigid_matcher_undoes_a_known_move_of_a_part(seed, dim, may_scale):
    rng = np.random.default_rng(seed)
    whole = OrientedPoints.of(fins(1)[0] if dim == 2 else beans(1)[0], 16_000)
    part = whole[whole.points[:, 0] > -5].thinned(300)
    move = Similarity.exp(np.append(rng.uniform(-1, 1, dim), rng.uniform(-0.1, 0.1, 2 * dim - 2)))
    move = move if may_scale else replace(move, scale=1.0)
    moved = part.transformed(move)
    (found,) = matched(moved, whole, Placements.turning(np.eye(dim)[None]), 25, may_scale).similarities()
    np.testing.assert_allclose(found(moved.points), part.points, atol=0.15)


def test_a_point_of_a_complex_is_matched_only_to_its_own_object():
    near, far = fins(1)[0], fins(1)[0].transformed(Similarity(np.eye(2), 1.0, np.array([200.0, 0])))
    both = OrientedPoints.of_objects([near, far], 400)
    assert (both.objects[both.nearest(both.points, both.normals, 1 - both.objects)] == 1 - both.objects).all()


@given(seeds, st.integers(3, 9))
def test_a_cost_that_leaves_a_member_out_is_that_of_a_dense_solve_without_it(seed, count):
    rng = np.random.default_rng(seed)
    members, value, left_out = rng.normal(size=(count, 12)), rng.normal(size=12), int(rng.integers(count))
    model = cost.MatchModel.of([members], (2.0,))
    others, ridge = np.delete(members, left_out, axis=0), model.predictors[0].ridge
    # Weights that add up to one are even ones, and a change that adds up to nothing.
    mean = others.mean(axis=0)
    system = np.vstack([(others - mean).T, np.sqrt(ridge) * np.eye(count - 1)])
    least = np.linalg.lstsq(system, np.append(value - mean, np.zeros(count - 1)))[1].item()
    for share, expected in ((0.0, least), (1.0, ((value - mean) ** 2).sum())):
        found = model.costs([value[None]], np.array([left_out]), share).item()
        assert found == pytest.approx(np.log(expected + 12 * cost.NOISE**2))


@pytest.mark.parametrize("dim", [2, 3])
def test_the_prior_is_a_density_over_both_hands(rng, dim):
    turns = (
        Rotation.random(200_000, rng=rng).as_matrix()
        if dim == 3
        else rotations_by(rng.uniform(0, 2 * np.pi, (200_000, 1)))
    )
    members = np.concatenate([turns[:4], turns[4:6] @ axis_mirrors(dim)[0]])
    prior = PosePrior(members, np.radians(25), 0.3)
    plain, mirrored = (np.exp(-prior.costs(turns @ hand)).mean() for hand in (np.eye(dim), axis_mirrors(dim)[1]))
    assert plain + mirrored == pytest.approx(1, abs=0.03) and plain == pytest.approx(2 / 3, abs=0.04)


def test_the_prior_learns_whether_a_cohort_lies_alike(rng):
    alike, anyhow = rotations_by(rng.normal(0, 0.1, (20, 3))), Rotation.random(20, rng=rng).as_matrix()
    assert np.isfinite(PosePrior.of(alike).spread) and np.isinf(PosePrior.of(anyhow).spread)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("dim", [2, 3])
def test_a_generated_cohort_knows_its_poses(rng, family, dim):
    cohort = awkward_cohort(rng, family, "anyhow", 6, dim)
    assert all(shape.distances(own).max() < 1e-6 for shape, own in zip(cohort.shapes, cohort.points, strict=True))
    found = cohort.rotations.mT.copy()
    found[2] = axis_mirrors(dim)[0] @ found[2]
    assert rightly_posed(found, cohort.rotations).tolist() == [True, True, False, True, True, True]


def test_awkward_outlines_are_posed_rightly_or_doubted():
    right, sure = [], []
    for cohort in map(random_cohort, range(0, 72, 2)):
        study = morphfield.build(by_id(cohort.shapes), method="equal", include="all")
        right += rightly_posed(found_rotations(study), cohort.rotations)[cohort.can_be_told].tolist()
        sure += (study.subjects.pose_probability >= 0.9)[cohort.can_be_told].tolist()
    assert np.mean(sure) > 0.7 and np.mean(right, where=sure) >= 0.97


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_bump_that_wanders_from_side_to_side_is_no_hand(seed):
    outlines = [outline for outline, _ in box_bumps(np.random.default_rng(seed), 24)]
    study = morphfield.build(outlines, method="equal")
    assert not study.mirrored.any() and study.shared_pose and (study.subjects.pose_probability > 0.9).all()


@pytest.mark.parametrize("pose", ["auto", "keep"])
def test_tubes_that_lie_alike_do_not_spin(rng, pose):
    x, y, z = sphere(4).points.T
    girth = 6 * np.sqrt(1 - z**8) * (1 + 0.3 * z) / np.maximum(np.hypot(x, y), 1e-9)
    bends = rng.normal([6, 0], 4, (8, 2))
    tubes = [sphere(4).moved(np.column_stack([girth * x + a * z**2, girth * y + b * z**2, 50 * z])) for a, b in bends]
    study = morphfield.build(by_id(tubes), pose=pose, points=500)
    assert study.shared_pose and not study.subjects.note.str.contains("pose|hand").any()
    # A spin of 30° would move a point of the wall by a tenth of the radius.
    assert transfer_error(study, [tube.points[::40] for tube in tubes]).mean() < 0.05


def test_keep_turns_nobody_in_build_fit_or_classify():
    outlines, new = fins(12), {"new": fins(1, seed=1)[0].transformed(HALF_TURN)}
    table = pd.DataFrame({"id": list(by_id(outlines)), "group": list("ab" * 6)})
    kept, free = (
        morphfield.build(by_id(outlines), table=table, pose=pose, mirror="never") for pose in ("keep", "auto")
    )

    def turn(study, **options):
        fitted = morphfield.fit(study, new, include="all", **options)
        return np.degrees(rotation_angle(fitted.transforms["new"].rotation)), fitted.settings.pose

    assert turn(kept)[0] < 60 and turn(kept)[1] == "keep"
    assert turn(free)[0] > 170 and turn(kept, pose="auto")[0] > 170 and turn(free, pose="keep")[0] < 60
    # Left upside down it is like no other subject, and so its class is unsure.
    predicted = [morphfield.classify(each, target="group", new=new).predictions.loc["new"] for each in (kept, free)]
    assert [each.get("outlier", False) for each in predicted] == [True, False]


def test_a_pose_that_the_shape_cannot_show_is_doubted_and_its_runner_up_is_kept(rng, tmp_path):
    result = run("build", write_outlines(tmp_path / "in", ellipses(rng, 10)), "-o", tmp_path / "study")
    study = morphfield.load(tmp_path / "study")
    chances = pd.read_csv(tmp_path / "study/subjects.csv").pose_probability
    assert chances.between(0.2, 0.9, inclusive="left").all() and "its pose is in doubt" in result.stderr
    page = (tmp_path / "study/report.html").read_text("utf-8")
    assert "The pose or hand is in doubt for 10 subjects" in page and "No subject stands out" not in page
    others = [study.runners_up[id_] for id_ in study.ids]
    assert all(0.05 < other.probability <= chance + 0.001 for other, chance in zip(others, chances, strict=True))
    apart = np.degrees(rotation_angle(found_rotations(study) @ [other.rotation for other in others]))
    assert apart.min() > 35 and np.median(apart) > 170

    fitted = morphfield.fit(study, by_id(ellipses(rng, 2)), output=tmp_path / "fit")
    assert (fitted.subjects.pose_probability < 0.9).all() and set(fitted.runners_up) == set(fitted.ids)
    assert "The pose or hand is in doubt for 2 subjects" in (tmp_path / "fit/report.html").read_text("utf-8")


def test_a_clear_pose_is_sure_in_build_and_fit(rng):
    posed = [(mirror(fin) if k % 4 == 3 else fin).transformed(random_pose(rng, 2)) for k, fin in enumerate(fins(14))]
    study = morphfield.build(by_id(posed[:10]))
    fitted = morphfield.fit(study, by_id(posed[10:]))
    assert [*study.mirrored, *fitted.mirrored] == [k % 4 == 3 for k in range(14)]
    assert min(study.subjects.pose_probability.min(), fitted.subjects.pose_probability.min()) > 0.97


def test_the_first_of_the_other_hand_is_mirrored_by_fit_only_if_the_shape_has_a_hand(rng):
    assert morphfield.fit(morphfield.build(fins(8)), [mirror(fins(1, seed=1)[0])]).mirrored.all()
    outlines = [outline for outline, _ in box_bumps(rng, 30)]
    assert not morphfield.fit(morphfield.build(outlines[:20], method="equal"), outlines[20:]).mirrored.any()


def test_strain_and_agreement_tell_a_turned_match_from_a_true_one():
    shapes = beans(6)
    points = np.array([shape.points for shape in shapes]) / 15
    turned = sphere().closest(sphere().points * [-1, 1, -1])[1]
    points[0] = points[0][sphere().faces[turned, 0]]
    costs = MatchCosts.of(points, shapes[0].faces, list(range(6)))
    assert costs.strain[0] > 0.15 > costs.strain[1:].max() and costs.agreement[0] < 0.8 < costs.agreement[1:].min()


@pytest.mark.parametrize("swing", [0.4, 0.9])
def test_limbs_in_other_postures_are_matched_rightly_or_refused(rng, swing):
    figures, ends = zip(*(figure_with_limbs(rng.uniform(-swing, swing, (4, 2))) for _ in range(7)), strict=True)
    if swing > 0.5:
        with pytest.raises(InputError, match=UNTRUSTED):
            morphfield.build(by_id(figures), points=1000)
    else:
        assert transfer_error(morphfield.build(by_id(figures), points=1000), ends).max() < 0.08
