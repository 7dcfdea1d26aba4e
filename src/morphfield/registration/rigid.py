"""The pose search for surfaces: rigid closest-point matching from many starts.

Principal axes alone turn near-symmetric subjects the wrong way, so every way of laying the subject's axes along the
template's is tried, in both hands, and so is the pose that the subject came in.
"""

from itertools import permutations, product

import numpy as np
from scipy.spatial.transform import Rotation

from morphfield.geometry.arrays import FloatArray, crosses, dots
from morphfield.geometry.similarity import axis_mirrors, rotation_angle
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pose import MIRROR_HANDICAPS, SAME_POSE, Pose, PoseOptions

_AXIS_SWAPS = np.array(
    [np.eye(3)[list(order)] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
)
# Axes whose lengths differ by more than this factor are not mistaken for each other.
_DISTINCT_AXES = 1.7
FINALISTS = 2
# Points and steps of each pass.

ROUGH = (64, 4)
FINE = (160, 4)
JUDGED = 256
# The cost of an affine change of proportions, beside the same distance left unexplained.
AFFINE_STIFFNESS = 0.05


def search_pose(template: OrientedPoints, subject: OrientedPoints) -> PoseOptions[Pose]:
    """For a template and a subject that are both centred and of unit radius."""
    (spreads, ours), (_, theirs) = (np.linalg.eigh(np.cov(s.points.T)) for s in (template, subject))
    extents = np.log(np.maximum(spreads, 1e-12)) / 2
    plausible = np.abs(np.abs(_AXIS_SWAPS) @ extents - extents).max(axis=1) < np.log(_DISTINCT_AXES)
    lying = np.concatenate([np.eye(3)[None], axis_mirrors(3)])
    rotations, costs = _rigid_match(
        template, subject, np.concatenate([lying, ours @ _AXIS_SWAPS[plausible] @ theirs.T]), *ROUGH
    )

    mirrored = np.linalg.det(rotations) < 0
    starts = [0, 1 + int((MIRROR_HANDICAPS * costs[1:4]).argmin())]
    for hand in (False, True):
        starts += _distinct_best(rotations, np.where(mirrored == hand, costs, np.inf), taken=[starts[hand]])
    rotations, _ = _rigid_match(template, subject, rotations[starts], *FINE)
    costs = mismatches(template, subject.thinned(2048), rotations)

    strayed = rotation_angle(rotations[:2] @ lying[starts[:2]]) > SAME_POSE
    poses = [Pose(rotations[k], float(costs[k]), k < 2 and bool(strayed[k])) for k in range(len(starts))]
    return PoseOptions.of((poses[0], poses[1]), poses)


def _distinct_best(rotations: FloatArray, costs: FloatArray, taken: list[int]) -> list[int]:
    chosen: list[int] = []
    for k in np.argsort(costs)[: np.isfinite(costs).sum()]:
        if (
            len(chosen) < FINALISTS
            and (rotation_angle(rotations[taken + chosen] @ rotations[k].T) > np.radians(25)).all()
        ):
            chosen.append(int(k))
    return chosen


def _rigid_match(
    template: OrientedPoints, subject: OrientedPoints, rotations: FloatArray, count: int, steps: int
) -> tuple[FloatArray, FloatArray]:
    """Refines all `rotations` (n, 3, 3) at once, by point-to-plane steps."""
    subject = subject.thinned(count)
    shifts = np.zeros((len(rotations), 1, 3))
    for _ in range(steps):
        back = rotations.transpose(0, 2, 1)
        points, normals = subject.points @ back + shifts, subject.normals @ back
        nearest = template.nearest(points, normals)
        gaps, planes = template.points.take(nearest, axis=0) - points, template.normals.take(nearest, axis=0)
        slopes = np.concatenate([crosses(points, planes), planes], axis=2)
        normal_matrix = slopes.transpose(0, 2, 1) @ slopes
        # Damping in proportion to each direction's own lever, so that a long bone still turns about its shaft.
        levers = dots(points, points).sum(axis=1)[:, None, None] * np.eye(3) - points.transpose(0, 2, 1) @ points
        normal_matrix[:, :3, :3] += 0.02 * levers
        normal_matrix[:, 3:, 3:] += 0.02 * len(subject) * np.eye(3)
        move = np.linalg.solve(normal_matrix, slopes.transpose(0, 2, 1) @ dots(gaps, planes)[..., None])[..., 0]
        turn = Rotation.from_rotvec(move[:, :3]).as_matrix()
        rotations, shifts = turn @ rotations, shifts @ turn.transpose(0, 2, 1) + move[:, None, 3:]
    return rotations, (dots(gaps, gaps) + template.reach**2 * dots(normals - planes, normals - planes)).mean(axis=1)


def mismatch(template: OrientedPoints, subject: OrientedPoints) -> float:
    return float(mismatches(template, subject, np.eye(3)[None])[0])


def mismatches(template: OrientedPoints, subject: OrientedPoints, rotations: FloatArray) -> FloatArray:
    """For each way of turning the subject: the mean squared distance both ways, once proportions are allowed for."""
    ours, theirs, count = template.thinned(JUDGED), subject.thinned(JUDGED), len(rotations)
    maps, shifts, normals = rotations.mT, np.zeros((count, 1, 3)), theirs.normals @ rotations.mT

    def both(ahead: FloatArray, back: FloatArray) -> FloatArray:
        return np.concatenate([np.broadcast_to(each, (count, *each.shape[-2:])) for each in (ahead, back)], axis=1)

    for _ in range(2):
        ahead = template.nearest(theirs.points @ maps + shifts, normals)
        back = subject.nearest((ours.points - shifts) @ np.linalg.inv(maps), ours.normals @ rotations)
        sources = both(theirs.points, subject.points.take(back, axis=0)) @ rotations.mT
        planes = both(template.normals.take(ahead, axis=0), ours.normals)
        gaps = dots(both(template.points.take(ahead, axis=0), ours.points) - sources, planes)[..., None]
        basis = np.concatenate([sources, np.ones_like(gaps)], axis=2)
        slopes = np.einsum("rpi,rpj->rpij", basis, planes).reshape(count, -1, 12)
        resistance = AFFINE_STIFFNESS * np.einsum("rij,kl->rikjl", basis.mT @ basis, np.eye(3)).reshape(count, 12, 12)
        change = np.linalg.solve(slopes.mT @ slopes + resistance, pulls := slopes.mT @ gaps)
        maps, shifts = rotations.mT @ (np.eye(3) + change[:, :9].reshape(-1, 3, 3)), change[:, 9:].mT
    return (gaps.mT @ gaps - change.mT @ pulls).ravel() / gaps.shape[1]
