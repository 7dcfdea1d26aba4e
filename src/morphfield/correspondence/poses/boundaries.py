"""The candidate poses of a boundary: rigid matches from many starts, each followed by a coarse warp."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from morphfield.geometry.arrays import FloatArray, centred, lengths, rms_radius, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline, smoothed_path
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity, rotation_angle, rotations_by
from morphfield.registration.coarse_warp import CoarseTemplate
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pose import PoseCandidate, lying_poses
from morphfield.registration.rigid import Placements, along_principal_axes, axis_swaps, matched

SAMPLES = 2048
# An outline is tried at this many turns in each quarter, since its clefts are narrow.
SPINS = 5
# In 2D and in 3D: the independent numbers that each array of a `CoarseMatch.description` counts as. They are a logistic
# regression of the true pose among the candidates, on generated cohorts.
WEIGHTS = {2: (5.0, 0.5, 2.0, 6.0), 3: (5.0, 2.5, 8.5, 1.0)}
# Teeth and pixels are smoothed off an outline, over this share of its radius.
SMOOTHING, OUTLINE_STEPS = 0.05, 1024
# A start is tried if it changes the template's extent in no direction by more than this factor.
PLAUSIBLE_EXTENTS = 1.7
# In 2D and in 3D: the places and steps of each rigid pass, and how many distinct placements go on from it.
PASSES = {2: ((36, 1, 14), (56, 2, 9)), 3: ((32, 2, 16), (96, 3, 7))}
# Placements are distinct from this share of the radius on.
DISTINCT = 0.3
# One whose rigid match costs this many times the best one's is not worth a warp.
HOPELESS = 5.0
# A rigid match that turns the subject by less than this is left to the warp.
SLIGHT_TURN = np.radians(12)


@dataclass(frozen=True)
class BoundaryPose(PoseCandidate):
    places: FloatArray  # (places, dim): where the template's places lie on it, in the template's frame
    normals: FloatArray


@cache
def _start_turns(dim: int) -> FloatArray:
    """Every pairing of axes, also after a part of a quarter turn, since two axes of one length may lie anyhow."""
    if dim == 2:
        spins = rotations_by(np.arange(1, SPINS)[:, None] * np.pi / 2 / SPINS)
    else:
        spins = rotations_by(np.pi / 4 * np.eye(3))
    return np.concatenate([axis_swaps(dim), *(spin @ axis_swaps(dim) for spin in spins)])


def _starts(template: OrientedPoints, subject: OrientedPoints) -> Placements:
    turns, spreads = _start_turns(template.dim), np.linalg.eigvalsh(np.cov(template.points.T)) + 1e-9
    stretches = np.linalg.svd(turns * np.sqrt(spreads / spreads[:, None]), compute_uv=False)[:, 0]
    limits = np.where(
        np.arange(len(turns)) < len(axis_swaps(template.dim)), PLAUSIBLE_EXTENTS, np.sqrt(PLAUSIBLE_EXTENTS)
    )
    rotations = along_principal_axes(template, subject, turns[stretches < limits])
    return Placements.turning(np.concatenate([lying_poses(template.dim), rotations]))


def rigid_placements(template: OrientedPoints, subject: OrientedPoints) -> Placements:
    """The best few distinct ways to lay a coarse template on a subject, in order. Each hand has its best among them."""
    found = _starts(template, subject)
    for places, steps, most in PASSES[template.dim]:
        found = matched(template[np.arange(min(places, len(template)))], subject, found, steps)
        order = np.argsort(found.costs)
        hands = np.linalg.det(found.maps[order]) < 0
        first = sorted([hands.argmin(), hands.argmax()])
        found = found[found.distinct(template, np.append(order[first], np.delete(order, first)), DISTINCT, most)]
    return found


def _without_teeth(outline: Outline, width: float) -> Outline:
    path = outline.at(np.linspace(0, 1, OUTLINE_STEPS + 1))
    path = smoothed_path(path, min(width / outline.length, 0.02) * OUTLINE_STEPS, outline.closed, 1)
    return outline.moved(path[1 : -1 - outline.closed])


def _facing_both_ways(boundary: OrientedPoints) -> OrientedPoints:
    """An open curve has no outside."""
    doubled = boundary[np.tile(np.arange(len(boundary)), 2)]
    return replace(doubled, normals=np.vstack([boundary.normals, -boundary.normals]))


@dataclass(frozen=True)
class BoundaryPoseSearch:
    """For outlines, surfaces, and complexes of either."""

    dim: int

    @property
    def weights(self) -> tuple[float, ...]:
        return WEIGHTS[self.dim]

    def sampled(self, shapes: Sequence[Shape]) -> OrientedPoints:
        """One subject's objects, together."""
        solids = [shape.bare() for shape in shapes if isinstance(shape, Mesh | Outline)]
        if self.dim == 2:
            solids = [_without_teeth(s, SMOOTHING * s.centre_and_radius()[1]) for s in solids if isinstance(s, Outline)]
        if len(solids) == 1:
            found = replace(OrientedPoints.of(solids[0], SAMPLES), rim=None)
        else:
            found = OrientedPoints.of_objects(solids, SAMPLES * (1 + len(solids) // 4))
        found = found.transformed(Similarity.about(found.points.mean(axis=0), found.radius))
        return _facing_both_ways(found) if any(isinstance(s, Outline) and not s.closed for s in solids) else found

    def most_typical(self, subjects: Sequence[OrientedPoints]) -> int:
        traits = np.array([subject.pose_free_traits() for subject in subjects])
        return int(lengths(traits - np.median(traits, axis=0)).argmin())

    def template_of(self, subject: OrientedPoints) -> CoarseTemplate:
        return CoarseTemplate.of(subject)

    def candidates(self, template: CoarseTemplate, may_turn: bool, subject: OrientedPoints) -> list[BoundaryPose]:
        lying = lying_poses(subject.dim)
        if not may_turn:
            return self._warped(template, subject, Placements.turning(lying), len(lying))
        found = rigid_placements(template.boundary, subject)
        worth = (found.costs < HOPELESS * found.costs[0]) | (np.arange(len(found)) < 2)
        # Left and right differ in x. A reflection in another axis is found by the search.
        between = found.maps[:, None] @ lying[:2]
        slight = (np.linalg.det(between) > 0) & (rotation_angle(between) < SLIGHT_TURN)
        found = found[np.flatnonzero(worth & ~slight.any(axis=1))]
        return self._warped(template, subject, Placements.turning(lying[:2]).followed_by(found), 2)

    def candidate_at(self, template: CoarseTemplate, subject: OrientedPoints, rotation: FloatArray) -> BoundaryPose:
        return self._warped(template, subject, Placements.turning(rotation.T[None]), 0)[0]

    @staticmethod
    def _warped(
        template: CoarseTemplate, subject: OrientedPoints, starts: Placements, lying: int
    ) -> list[BoundaryPose]:
        """The first of the `starts`, as many as `lying`, leave the subject as it lies."""
        found = template.matched(subject, starts)
        return [
            BoundaryPose(
                starts.maps[k] if k < lying else attitude,
                attitude,
                k < lying,
                tuple(values[k] for values in found.description),
                found.places[k],
                found.normals[k],
            )
            for k, attitude in enumerate(found.attitudes)
        ]

    def turned(self, template: CoarseTemplate, rotation: FloatArray) -> CoarseTemplate:
        return CoarseTemplate(template.boundary.turned(rotation))

    def mean(self, template: CoarseTemplate, poses: Sequence[BoundaryPose]) -> CoarseTemplate:
        places = centred(np.mean([pose.places for pose in poses], axis=0))
        normals = unit(np.mean([pose.normals for pose in poses], axis=0))
        return CoarseTemplate(replace(template.boundary, points=places / rms_radius(places), normals=normals))
