"""Guiding a match by the labels that lie against the object.

A heart's wall is nearly round, so its own shape cannot say which way it faces. The right ventricle can.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from morphfield.correspondence.nearness import NeighbourPoints, nearness
from morphfield.correspondence.poses.decision import PoseDecision
from morphfield.geometry.arrays import FloatArray, dots, lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import rotations_by
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pose import are_alike
from morphfield.registration.rigid import Placements, matched

NEARLY_ALL, MOST_LABELS, SAMPLES = 0.9, 4, 400
# A label's contact is expected within this share of the radius of its usual place, and lies alike within that.
SPREAD, ALIKE = 0.15, 0.35
# A contact covers at least this share of the boundary, and between these many times as much as is usual.
LEAST_CONTACT, CONTACT_RATIO = 0.03, 3.0
# A rigid match counts as this many independent numbers, as it does in the search for poses.
SHAPE_WEIGHT = 8.0
# A label is not followed if laying the subjects by it makes their own match this much worse.
WORSE_MATCH = 1.3
# In nats: the most that a label can say against a pose, and what a turn has to gain where shape has fixed the poses.
MOST_SAID, CLEAR_GAIN = 15.0, 6.0


def samples_of(shape: Shape) -> OrientedPoints:
    """Returns points and normals over a boundary, for finding its contacts and for rigid matching."""
    assert isinstance(shape, Mesh | Outline)
    return replace(OrientedPoints.of(shape.bare(), SAMPLES * (2 if isinstance(shape, Outline) else 1)), rim=None)


@dataclass(frozen=True)
class Contacts:
    """One subject, centred and of unit radius, and where its neighbours touch it."""

    boundary: OrientedPoints
    centres: dict[int, FloatArray]
    shares: dict[int, float]  # of the boundary

    @classmethod
    def of(cls, shape: Shape, neighbours: NeighbourPoints) -> Contacts:
        boundary = samples_of(shape)
        weights = {label: nearness(neighbours, [label], boundary.points)[:, 0] for label in neighbours}
        centres = {label: weight @ boundary.points / (weight.sum() + 1e-12) for label, weight in weights.items()}
        return cls(boundary, centres, {label: float(weight.mean()) for label, weight in weights.items()})

    def turns_towards(self, contacts: FloatArray, targets: FloatArray) -> FloatArray:
        """Returns rotations of the subject, the first being none, that bring its `contacts` near the `targets`.

        They are about the axes that its shape resists least and most, and after a half turn about each.
        """
        points, normals, dim = self.boundary.points, self.boundary.normals, self.boundary.dim
        if dim == 2:
            angle = np.angle(np.vdot(contacts @ [1, 1j], targets @ [1, 1j]))
            return rotations_by(np.array([[0.0], [angle], [angle / 2], [np.pi]]))
        levers = np.cross(points, normals)
        axes = np.linalg.eigh(levers.T @ levers)[1].T

        def spin(axis: FloatArray, places: FloatArray) -> FloatArray:
            along = (places @ axis) @ (targets @ axis)
            return axis * np.arctan2(np.cross(places, targets).sum(axis=0) @ axis, np.vdot(places, targets) - along)

        spins = np.array([np.zeros(3), *(spin(axis, contacts) for axis in axes), spin(axes[0], contacts) / 2])
        halves = rotations_by(np.pi * axes)
        after_halves = [rotations_by(spin(axes[0], contacts @ half.T)) @ half for half in halves[1:]]
        return np.concatenate([rotations_by(spins), halves, after_halves])


@dataclass(frozen=True)
class Turn:
    rotation: FloatArray  # that poses the subject
    probability: float
    misfit: float  # of its rigid match, over that of the pose that it had
    misses: FloatArray  # (labels,): how far each contact then is from its usual place
    rival: FloatArray  # the likeliest rotation that is another pose
    rival_probability: float


@dataclass(frozen=True)
class Neighbourhood:
    """The labels that lie alike in nearly all of a cohort."""

    labels: tuple[int, ...]
    centres: FloatArray  # (labels, dim): of their contacts, on the template
    is_round: bool  # whether the object's own shape leaves its pose open

    @classmethod
    def learn(cls, subjects: Sequence[Contacts], rotations: FloatArray, may_turn: bool) -> Neighbourhood | None:
        """Returns the neighbourhood that the subjects share, if any. The `rotations` are the poses from shape alone."""
        counts = Counter(label for subject in subjects for label in subject.centres)
        templates = _templates(subjects, rotations)
        usual_shares = {}
        for label in sorted(label for label, count in counts.items() if count >= NEARLY_ALL * len(subjects)):
            shares = np.array([subject.shares.get(label, 1e-9) for subject in subjects])
            is_usual = np.abs(np.log((shares + 1e-9) / (np.median(shares) + 1e-9))) < np.log(CONTACT_RATIO)
            touches_alike = np.median(shares) > LEAST_CONTACT and is_usual.mean() >= NEARLY_ALL
            if touches_alike and cls._of_labels((label,), subjects, rotations, templates, may_turn):
                usual_shares[label] = float(np.median(shares))
        labels = tuple(sorted(sorted(usual_shares, key=usual_shares.__getitem__, reverse=True)[:MOST_LABELS]))
        return cls._of_labels(labels, subjects, rotations, templates, may_turn) if labels else None

    @classmethod
    def _of_labels(
        cls,
        labels: tuple[int, ...],
        subjects: Sequence[Contacts],
        rotations: FloatArray,
        templates: Sequence[OrientedPoints],
        may_turn: bool,
    ) -> Neighbourhood | None:
        """Returns the neighbourhood of these labels, if their contacts lie alike as posed or once turned."""
        having = [k for k, subject in enumerate(subjects) if set(labels) <= set(subject.centres)]
        if not having:
            return None
        contacts = np.array([[subjects[k].centres[label] for label in labels] for k in having])
        posed = contacts @ rotations[having].mT
        commonest = posed[np.median(lengths(posed[:100, None] - posed).sum(axis=2), axis=1).argmin()]
        neighbourhood = cls(labels, commonest, True)
        as_posed = lengths(posed - np.median(posed, axis=0))
        for _ in range(2 if may_turn else 0):
            turns = [neighbourhood.turn_of(subjects[k], rotations[k], templates[k]) for k in having]
            turned = contacts @ np.array([turn.rotation for turn in turns]).mT
            neighbourhood = replace(neighbourhood, centres=np.median(turned, axis=0))
        if may_turn and np.quantile([turn.misfit for turn in turns], 0.75) < WORSE_MATCH:
            misses = np.array([turn.misses for turn in turns])
            if (misses < ALIKE).mean(axis=0).min() >= NEARLY_ALL and np.mean(misses**2) < np.mean(as_posed**2) / 2:
                return neighbourhood
        is_alike = (as_posed < ALIKE).mean(axis=0).min() >= NEARLY_ALL
        return cls(labels, np.median(posed, axis=0), False) if is_alike else None

    def turn_of(self, subject: Contacts, rotation: FloatArray, template: OrientedPoints) -> Turn:
        """Returns the pose that best suits both the subject's shape and its contacts, from the one that it has."""
        contacts = np.array([subject.centres[label] for label in self.labels])
        poses = rotation @ subject.turns_towards(contacts, self.centres @ rotation)
        misfits = matched(subject.boundary, template, Placements.turning(poses), 0).costs + 1e-4
        gaps = contacts @ poses.mT - self.centres
        contact_costs = np.minimum(dots(gaps, gaps) / (2 * SPREAD**2), MOST_SAID).sum(axis=1)
        costs = SHAPE_WEIGHT / 2 * np.log(misfits) + contact_costs
        if not self.is_round:
            costs[0] -= CLEAR_GAIN
        best = int(costs.argmin())
        probabilities, is_best = softmax(-costs), are_alike(poses, poses[best])
        rival = poses[np.where(is_best, np.inf, costs).argmin()]
        return Turn(
            poses[best],
            float(probabilities[is_best].sum()),
            float(misfits[best] / misfits[0]),
            lengths(gaps[best]),
            rival,
            float(probabilities[are_alike(poses, rival) & ~is_best].sum()),
        )

    def decided(self, decision: PoseDecision[Any], subject: Contacts, template: OrientedPoints) -> PoseDecision[Any]:
        """Returns the decision on a subject's pose, once its neighbours have been taken into account."""
        if not set(self.labels) <= set(subject.centres):
            return decision
        pose = decision.pose
        turn = self.turn_of(subject, pose.rotation, template)
        if not self.is_round and are_alike(turn.rotation, pose.rotation):
            return replace(decision, pose=replace(pose, rotation=turn.rotation))
        turned, rival = (
            replace(pose, rotation=rotation, attitude=rotation @ pose.rotation.T @ pose.attitude)
            for rotation in (turn.rotation, turn.rival)
        )
        return replace(decision, pose=turned).with_turn_settled(turn.probability, rival, turn.rival_probability)


def _templates(subjects: Sequence[Contacts], rotations: FloatArray) -> list[OrientedPoints]:
    """Returns for each subject the most typical of the others. Against itself, it would never seem worth turning."""
    traits = np.array([subject.boundary.pose_free_traits() for subject in subjects])
    typical = np.resize(lengths(traits - np.median(traits, axis=0)).argsort(), 2)
    first, second = (subjects[k].boundary.turned(rotations[k]) for k in typical.tolist())
    return [second if k == typical[0] else first for k in range(len(subjects))]


def oriented_by_neighbours(
    subjects: Sequence[Contacts], decisions: Sequence[PoseDecision[Any]], may_turn: bool
) -> tuple[Neighbourhood | None, list[PoseDecision[Any]]]:
    """Returns what a cohort's neighbours have in common, and the decisions on its poses in the light of that."""
    rotations = np.array([decision.pose.rotation for decision in decisions])
    neighbourhood = Neighbourhood.learn(subjects, rotations, may_turn)
    if neighbourhood is None or not may_turn:
        return neighbourhood, list(decisions)
    return neighbourhood, list(map(neighbourhood.decided, decisions, subjects, _templates(subjects, rotations)))
