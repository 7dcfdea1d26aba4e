"""The pose and hand of a whole complex, found before any of its objects is matched.

An object alone may look the same turned or mirrored. Among its neighbours it does not, and all must share one hand.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np
from scipy.spatial import KDTree

from morphfield.correspondence.guides import Guides
from morphfield.correspondence.pose_choice import PoseChoice
from morphfield.correspondence.pose_search import find_poses
from morphfield.geometry.arrays import FloatArray, centred, dots, lengths, rms_radius
from morphfield.geometry.shape import Shape, spread_over
from morphfield.geometry.similarity import Similarity, axis_mirrors, best_rotation, rotation_angle
from morphfield.grooming.subject import Subject
from morphfield.registration.pose import MIRROR_HANDICAPS, SAME_POSE, Pose, PoseOptions
from morphfield.work import Map

POINTS = 512
# Every how-manyth point is used, and for how many steps.
ROUGH, FINE = (32, 4), (4, 8)
FINALISTS = 3


@dataclass(frozen=True)
class Cloud:
    """A complex of unit radius. A point matches only points of the same object."""

    points: FloatArray  # (objects, points, dim)

    @classmethod
    def of(cls, shapes: Sequence[Shape]) -> tuple[Cloud, Similarity]:
        points = np.array([spread_over(shape.bare(), POINTS) for shape in shapes])
        flat = points.reshape(-1, points.shape[2])
        to_unit = Similarity.about(flat.mean(axis=0), float(rms_radius(flat)))
        return cls(to_unit(points)), to_unit

    def __reduce__(self) -> tuple[object, ...]:
        return Cloud, (self.points,)

    @property
    def axes(self) -> FloatArray:
        return np.linalg.eigh(np.cov(np.concatenate(list(self.points)).T))[1]

    @cached_property
    def _trees(self) -> list[KDTree]:
        return [KDTree(points) for points in self.points]

    def matched(self, subject: Cloud, rotations: FloatArray, every: int, steps: int) -> tuple[FloatArray, FloatArray]:
        """The rotations (n, dim, dim) after closest-point steps, and their mean squared distances."""
        some, hands = subject.points[:, ::every], np.linalg.det(rotations) < 0
        flat, shifts = np.concatenate(list(some)), np.zeros((len(rotations), 1, some.shape[2]))
        for step in range(steps + 1):
            rows = zip(self._trees, self.points, some, strict=True)
            nearest = np.hstack([ours[tree.query(own @ rotations.mT + shifts)[1]] for tree, ours, own in rows])
            for hand in {*hands.tolist()} if step < steps else ():
                rotations[hands == hand] = best_rotation(centred(flat), centred(nearest[hands == hand]), hand)
            shifts = (nearest - flat @ rotations.mT).mean(axis=1, keepdims=True)
        gaps = flat @ rotations.mT + shifts - nearest
        return rotations, dots(gaps, gaps).mean(axis=1)


class ComplexPoseSearch:
    def poses(self, template: Cloud, subject: Cloud) -> PoseOptions[Pose]:
        dim = subject.points.shape[2]
        lying = np.concatenate([np.eye(dim)[None], axis_mirrors(dim)])
        swaps = [np.eye(dim)[[*order]] * s for order in permutations(range(dim)) for s in product((1, -1), repeat=dim)]
        centres = [cloud.points.mean(axis=1) for cloud in (subject, template)]
        by_centres = [best_rotation(centres[0], centres[1], hand) for hand in (False, True)]
        starts = np.concatenate([lying, by_centres, template.axes @ np.array(swaps) @ subject.axes.T])
        rotations, costs = template.matched(subject, starts, *ROUGH)

        hands = np.linalg.det(rotations) < 0
        chosen = [0, 1 + int((MIRROR_HANDICAPS[:dim] * costs[1 : dim + 1]).argmin())]
        for hand in (False, True):
            chosen += np.argsort(np.where(hands == hand, costs, np.inf))[:FINALISTS].tolist()
        rotations, costs = template.matched(subject, rotations[chosen], *FINE)
        strayed = [*(rotation_angle(rotations[:2] @ lying[chosen[:2]]) > SAME_POSE).tolist(), *[False] * 2 * FINALISTS]
        poses = list(map(Pose, rotations, costs.tolist(), strayed))
        return PoseOptions.of((poses[0], poses[1]), poses)

    def pose_at(self, template: Cloud, subject: Cloud, rotation: FloatArray) -> Pose:
        return Pose(rotation, float(template.matched(subject, rotation[None], FINE[0], 0)[1][0]), strayed=False)

    def turned(self, template: Cloud, rotation: FloatArray) -> Cloud:
        return Cloud(template.points @ rotation.T)

    def mean(self, template: Cloud, subjects: Sequence[Cloud], poses: Sequence[Pose], map_: Map) -> Cloud:
        """The typical subject serves throughout: the arrangement says more than any one shape."""
        return template


def complex_poses(subjects: Sequence[Subject], guides: Guides, map_: Map) -> PoseChoice[Pose]:
    """`guides` are in the subjects' own spaces."""
    clouds, to_unit = zip(*(Cloud.of([*subject.shapes.values()]) for subject in subjects), strict=True)
    centres = np.array([cloud.points.mean(axis=1) for cloud in clouds])
    traits = lengths(centres[:, :, None] - centres[:, None]).reshape(len(clouds), -1)
    seed = int(lengths(traits - np.median(traits, axis=0)).argmin())
    return find_poses(ComplexPoseSearch(), clouds[seed], seed, clouds, guides.through(to_unit), map_)[0]
