"""The posture of a complex: how its objects turn about their joints, apart from its shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, centred, evenly_chosen, rms_radius
from morphfield.geometry.shape import Shape, moved_together
from morphfield.geometry.similarity import Similarity, rotation_vectors, rotations_by
from morphfield.models.joints import attitudes_of, carried_centre, distortion, gaps_to, joint_centre

MOST_SUBJECTS, GAP_SUBJECTS = 200, 7
# From here on, a linear mode would distort an object by more than its subjects differ from their mean.
DISTORTING = 1.0


@dataclass(frozen=True)
class Posture:
    """A tree of joints. The first object stays still, and each of the others hangs on a parent.

    A turn is the rotation of an object against its parent, from the mean posture and along the mean's axes: an angle
    in 2D or a rotation vector in 3D, in radians. A mirrored subject has the turns of its mirror image.
    """

    rest: FloatArray  # (points, dim): the mean complex, in the mean posture
    counts: IntArray  # (objects,): how many of those points each has
    joints: IntArray  # (objects − 1, 2): a parent and its child, with parents before their children
    turning: BoolArray  # (objects − 1,): elsewhere the child only follows its parent, and its turn is shape
    centres: FloatArray  # (objects − 1, dim), beside `rest`
    spreads: FloatArray  # (objects − 1, 1 or 3): the standard deviations of the turns
    distortions: FloatArray  # (objects − 1,): what a linear mode would do, over the objects' own variation

    @classmethod
    def of(
        cls, points: FloatArray, templates: Sequence[Shape], always: bool = False, earlier: Posture | None = None
    ) -> Posture | None:
        """Returns the posture of subjects (subjects, points, dim) of one hand, or None if no joint turns enough.

        The `templates` give each object's cells. With `always` every joint turns, and so do those of an `earlier` one.
        """
        points = points[evenly_chosen(len(points), MOST_SUBJECTS)]
        counts = np.array([len(template.points) for template in templates])
        objects = np.split(points, np.cumsum(counts)[:-1], axis=1)
        joints = earlier.joints if earlier else _nearest_tree(templates, objects)
        rest = _rough_mean(objects)
        means = moved_together(templates, rest)
        distortions = np.array([distortion(means[a], means[b], objects[a], objects[b]) for a, b in joints])
        # Points on a line in space do not show how they are turned about it.
        has_attitude = np.array([np.linalg.matrix_rank(centred(mean.points)) >= rest.shape[1] - 1 for mean in means])
        turning = (always | (distortions > DISTORTING)) & has_attitude[joints].all(axis=1)
        turning |= earlier.turning if earlier else False
        if not turning.any():
            return None
        posture = cls(rest, counts, joints, turning, np.zeros(0), np.zeros(0), distortions)
        for _ in range(3):
            posture = posture._with_centres(templates, objects)
            middle = posture.turns(points).mean(axis=0)
            posture = replace(posture, rest=_mean_of(posture.posed(points, turns=middle), posture.rest))
        return posture._with_centres(templates, objects).in_frame_of(posture.rest, points)

    def _with_centres(self, templates: Sequence[Shape], objects: Sequence[FloatArray]) -> Posture:
        means = moved_together(templates, self.rest)
        centres = np.zeros((len(self.joints), self.rest.shape[1]))
        centres[self.turning] = [
            joint_centre(means[a], means[b], objects[a], objects[b]) for a, b in self.joints[self.turning]
        ]
        return replace(self, centres=centres)

    def in_frame_of(self, mean: FloatArray, points: FloatArray) -> Posture:
        """Returns the posture laid on a model's `mean`, with the spreads that these subjects have along its axes."""
        laid = Similarity.between(self.rest, mean)
        posture = replace(self, rest=laid(self.rest), centres=laid(self.centres))
        return replace(posture, spreads=posture.turns(points).std(axis=0, ddof=1))

    def _objects(self, points: FloatArray) -> list[FloatArray]:
        return np.split(points, np.cumsum(self.counts)[:-1])

    def _attitudes(self, points: FloatArray, mirrored: bool) -> FloatArray:
        pairs = zip(self._objects(self.rest), self._objects(points), strict=True)
        return np.array([attitudes_of(*pair, mirrored) for pair in pairs])

    def turns(self, points: FloatArray, mirrored: ArrayLike = False) -> FloatArray:
        """Returns the turns (subjects, joints, 1 or 3) of subjects (subjects, points, dim) in any pose."""
        hands = np.broadcast_to(mirrored, len(points)).tolist()
        dim = self.rest.shape[1]
        attitudes = np.reshape(list(map(self._attitudes, points, hands)), (-1, len(self.counts), dim, dim))
        if not len(attitudes):
            return np.zeros((0, *self.spreads.shape))
        return rotation_vectors(attitudes[:, self.joints[:, 0]].mT @ attitudes[:, self.joints[:, 1]])

    def moves(self, points: FloatArray, mirrored: bool = False, turns: FloatArray | None = None) -> list[Similarity]:
        """Returns each object's rigid move that gives one subject these `turns`, or else the mean posture."""
        dim = points.shape[1]
        attitudes, rests, objects = self._attitudes(points, mirrored), self._objects(self.rest), self._objects(points)
        moves = [Similarity.identity(dim)] * len(objects)
        for joint, (parent, child) in enumerate(self.joints):
            moves[child] = moves[parent]
            if self.turning[joint]:
                goal = attitudes[parent] if turns is None else attitudes[parent] @ rotations_by(turns[joint].copy())
                rotation = goal @ attitudes[child].T
                centre = carried_centre(self.centres[joint], rests[child], objects[child], attitudes[child])
                moves[child] = Similarity(rotation, 1.0, centre - rotation @ centre).then(moves[parent])
        return moves

    def moved(self, points: FloatArray, moves: Sequence[Similarity]) -> FloatArray:
        """Returns one subject's points (points, dim), with each object moved by its own transform."""
        return np.vstack([move(part) for move, part in zip(moves, self._objects(points), strict=True)])

    def posed(self, points: FloatArray, mirrored: ArrayLike = False, turns: FloatArray | None = None) -> FloatArray:
        """Returns subjects (subjects, points, dim) in the mean posture, or with `turns` for all of them or for each.

        The first object stays where it is.
        """
        hands = np.broadcast_to(mirrored, len(points)).tolist()
        goals = [None] * len(points) if turns is None else np.broadcast_to(turns, (len(points), *turns.shape[-2:]))
        rows = zip(points, hands, goals, strict=True)
        return np.reshape([self.moved(row[0], self.moves(*row)) for row in rows], points.shape)

    def columns(self, names: Sequence[str]) -> dict[str, tuple[int, int]]:
        """Returns the joint and the axis of each column of turns, given the objects' names."""
        axes = ["turn"] if self.rest.shape[1] == 2 else ["turn_x", "turn_y", "turn_z"]
        return {
            f"{names[self.joints[joint, 1]]}_{axis}": (joint, number)
            for joint in np.flatnonzero(self.turning).tolist()
            for number, axis in enumerate(axes)
        }


def _nearest_tree(templates: Sequence[Shape], objects: Sequence[FloatArray]) -> IntArray:
    """Returns the joints (objects − 1, 2) that connect the objects across the narrowest gaps, from the first on.

    Objects that only meet in some postures are not joined, since a gap counts by one of its widest.
    """
    rows = evenly_chosen(len(objects[0]), GAP_SUBJECTS)
    sizes = rms_radius(np.hstack([points[rows] for points in objects]))
    gaps = np.zeros((len(objects),) * 2)
    for a, b in combinations(range(len(objects)), 2):
        least = [gaps_to(templates[a].moved(objects[a][k]), objects[b][k]).min() for k in rows]
        # A zero would be read as no edge.
        gaps[a, b] = 1 + np.quantile(least / sizes, 0.8)
    order, parents = breadth_first_order(minimum_spanning_tree(gaps), 0, directed=False)
    return np.column_stack([parents[order[1:]], order[1:]]).astype(int)


def _mean_of(points: FloatArray, near: FloatArray) -> FloatArray:
    """Returns the mean of subjects (subjects, points, dim), each laid on `near`."""
    return np.asarray(np.mean([Similarity.between(subject, near)(subject) for subject in points], axis=0))


def _rough_mean(objects: Sequence[FloatArray]) -> FloatArray:
    """Returns each object's mean shape, which no turn has shrunk, at its place in the mean of the whole."""
    whole = np.hstack(objects)
    mean = _mean_of(whole, _mean_of(whole, whole[0]))
    places = np.split(mean, np.cumsum([points.shape[1] for points in objects])[:-1])
    return np.vstack(list(map(_mean_of, objects, places)))
