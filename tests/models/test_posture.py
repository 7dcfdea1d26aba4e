import numpy as np
import pytest

from morphfield.geometry.similarity import Similarity, rotations_by
from morphfield.models.posture import Posture
from morphfield.synthetic.cohorts import bean, random_pose, sphere
from morphfield.synthetic.limbs import limb


def stacked(shapes):
    return np.vstack([shape.points for shape in shapes])


def limbs(turns):
    cohort = [limb(np.random.default_rng(k), row) for k, row in enumerate(turns)]
    return np.array(list(map(stacked, cohort))), cohort[0]


def test_a_chain_gives_back_its_turns_and_the_shapes_that_were_turned(rng):
    turns = rng.normal(0, 0.4, (16, 2, 1))
    turns -= turns.mean(axis=0)
    (points, templates), straight = limbs(turns), limbs(0 * turns)[0]
    posture = Posture.of(points, templates)
    assert posture.joints.tolist() == [[0, 1], [1, 2]]
    assert np.abs(posture.turns(points) - turns).max() < np.radians(2)
    assert np.abs(posture.turns(posture.posed(points))).max() < 1e-9
    assert np.allclose(posture.posed(points)[:, :96], points[:, :96])
    assert np.abs(posture.posed(points) - posture.posed(straight)).max() < 0.2


def test_turns_are_the_same_in_any_pose_and_either_hand(rng):
    points, templates = limbs(rng.normal(0, 0.4, (8, 2, 1)))
    posture, pose = Posture.of(points, templates), random_pose(rng, 2)
    others = pose(points * [1, -1])
    assert np.allclose(posture.turns(others, True), posture.turns(points))
    assert np.allclose(posture.posed(others, True), pose(posture.posed(points) * [1, -1]))


def test_only_a_joint_that_turns_is_taken_out(rng):
    points, templates = limbs(rng.normal(0, [[0.01], [0.4]], (16, 2, 1)))
    assert Posture.of(points, templates).turning.tolist() == [False, True]
    assert Posture.of(points, templates, always=True).turning.all()


def test_one_turned_subject_is_no_evidence_of_a_joint(rng):
    turns = rng.normal(0, 0.01, (16, 1, 1))
    turns[3] = 2.0
    assert Posture.of(*limbs(turns)) is None


def turned_beside_a_bean(rng, child, centre):
    cohort = []
    for _ in range(14):
        rotation = rotations_by(rng.normal(0, 0.25, 3))
        turned = Similarity(rotation, 1.0, centre - rotation @ centre)(child.points)
        points = np.vstack([bean(rng.normal(0, 0.05), subdivisions=2).points, turned])
        cohort.append(points + rng.normal(0, 1e-3 * np.ptp(points), points.shape))
    return np.array(cohort), [bean(subdivisions=2), child]


@pytest.mark.parametrize("axis", range(3))
def test_the_centre_is_the_point_that_stays_fixed_in_space(rng, axis):
    parent = bean(subdivisions=2)
    step = 1.1 * np.ptp(parent.points, axis=0) * np.eye(3)[axis]
    centre = parent.points.mean(axis=0) + step / 2
    points, templates = turned_beside_a_bean(rng, parent.moved(parent.points + step), centre)
    posture = Posture.of(points, templates)
    found = Similarity.between(posture.rest[: len(parent.points)], parent.points)(posture.centres[0])
    assert np.linalg.norm(found - centre) < 0.04 * np.ptp(parent.points)


def test_a_ball_whose_points_spin_has_no_posture(rng):
    ball, reach = sphere(2), np.ptp(bean().points)
    centre = np.array([reach, 0, 0])
    assert Posture.of(*turned_beside_a_bean(rng, ball.moved(0.3 * reach * ball.points + centre), centre)) is None


def test_a_cavity_that_turns_inside_its_wall_has_no_posture(rng):
    wall = bean(subdivisions=2)
    centre = wall.points.mean(axis=0)
    assert Posture.of(*turned_beside_a_bean(rng, wall.moved(centre + 0.5 * (wall.points - centre)), centre)) is None
