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
    """Returns every pairing of axes, also after part of a quarter turn, since axes of one length may lie anyhow."""
    if dim == 2:
        spins = rotations_by(np.arange(1, SPINS)[:, None] * np.pi / 2 / SPINS)
    else:
        spins = rotations_by(np.pi / 4 * np.eye(3))
    return np.concatenate([axis_swaps(dim), *(spin @ axis_swaps(dim) for spin in spins)])


def _start_placements(template: OrientedPoints, subject: OrientedPoints) -> Placements:
    """Returns the placements that rigid matching begins from: as the subject lies, and along its principal axes."""
    turns = _start_turns(template.dim)
    spreads = np.linalg.eigvalsh(np.cov(template.points.T)) + 1e-9
    stretches = np.linalg.svd(turns * np.sqrt(spreads / spreads[:, None]), compute_uv=False)[:, 0]
    limits = np.where(
        np.arange(len(turns)) < len(axis_swaps(template.dim)), PLAUSIBLE_EXTENTS, np.sqrt(PLAUSIBLE_EXTENTS)
    )
    rotations = along_principal_axes(template, subject, turns[stretches < limits])
    return Placements.turning(np.concatenate([lying_poses(template.dim), rotations]))


def rigid_placements(template: OrientedPoints, subject: OrientedPoints) -> Placements:
    """Returns the best few distinct ways to lay a coarse template on a subject, in order, with each hand's best."""
    placements = _start_placements(template, subject)
    for places, steps, most in PASSES[template.dim]:
        placements = matched(template[np.arange(min(places, len(template)))], subject, placements, steps)
        order = np.argsort(placements.costs)
        hands = np.linalg.det(placements.maps[order]) < 0
        first = sorted([hands.argmin(), hands.argmax()])
        placements = placements[
            placements.distinct(template, np.append(order[first], np.delete(order, first)), DISTINCT, most)
        ]
    return placements


def _without_teeth(outline: Outline, width: float) -> Outline:
    """Returns the outline smoothed over this `width`, or over a fiftieth of its length if that is less."""
    path = outline.at(np.linspace(0, 1, OUTLINE_STEPS + 1))
    path = smoothed_path(path, min(width / outline.length, 0.02) * OUTLINE_STEPS, outline.closed, 1)
    return outline.moved(path[1:-2] if outline.closed else path[1:-1])


def _facing_both_ways(boundary: OrientedPoints) -> OrientedPoints:
    """Returns each point twice, with opposite normals, since an open curve has no outside."""
    doubled = boundary[np.tile(np.arange(len(boundary)), 2)]
    return replace(doubled, normals=np.vstack([boundary.normals, -boundary.normals]))


@dataclass(frozen=True)
class BoundaryPoseSearch:
    """The search for the poses of outlines, surfaces, and complexes of either."""

    dim: int

    @property
    def weights(self) -> tuple[float, ...]:
        return WEIGHTS[self.dim]

    def sampled(self, shapes: Sequence[Shape]) -> OrientedPoints:
        """Returns points and normals over all of one subject's objects, centred and of unit radius together."""
        solids = [shape.bare() for shape in shapes if isinstance(shape, Mesh | Outline)]
        if self.dim == 2:
            solids = [
                _without_teeth(solid, SMOOTHING * solid.centre_and_radius()[1])
                for solid in solids
                if isinstance(solid, Outline)
            ]
        if len(solids) == 1:
            boundary = replace(OrientedPoints.of(solids[0], SAMPLES), rim=None)
        else:
            boundary = OrientedPoints.of_objects(solids, SAMPLES * (1 + len(solids) // 4))
        boundary = boundary.transformed(Similarity.about(boundary.points.mean(axis=0), boundary.radius))
        return (
            _facing_both_ways(boundary)
            if any(isinstance(solid, Outline) and not solid.closed for solid in solids)
            else boundary
        )

    def most_typical(self, subjects: Sequence[OrientedPoints]) -> int:
        traits = np.array([subject.pose_free_traits() for subject in subjects])
        return int(lengths(traits - np.median(traits, axis=0)).argmin())

    def template_of(self, subject: OrientedPoints) -> CoarseTemplate:
        return CoarseTemplate.of(subject)

    def candidates(self, template: CoarseTemplate, may_turn: bool, subject: OrientedPoints) -> list[BoundaryPose]:
        """Returns the poses of the subject on the template that are worth weighing, each after a coarse warp."""
        lying = lying_poses(subject.dim)
        if not may_turn:
            return self._warped_candidates(template, subject, Placements.turning(lying), len(lying))
        placements = rigid_placements(template.boundary, subject)
        worth = (placements.costs < HOPELESS * placements.costs[0]) | (np.arange(len(placements)) < 2)
        # Left and right differ in x. A reflection in another axis is found by the search.
        between = placements.maps[:, None] @ lying[:2]
        slight = (np.linalg.det(between) > 0) & (rotation_angle(between) < SLIGHT_TURN)
        placements = placements[np.flatnonzero(worth & ~slight.any(axis=1))]
        return self._warped_candidates(template, subject, Placements.turning(lying[:2]).followed_by(placements), 2)

    def candidate_at(self, template: CoarseTemplate, subject: OrientedPoints, rotation: FloatArray) -> BoundaryPose:
        return self._warped_candidates(template, subject, Placements.turning(rotation.T[None]), 0)[0]

    @staticmethod
    def _warped_candidates(
        template: CoarseTemplate, subject: OrientedPoints, starts: Placements, lying_count: int
    ) -> list[BoundaryPose]:
        """Returns a candidate for each start, after a coarse warp.

        The first `lying_count` of the starts leave the subject as it lies.
        """
        matches = template.matched(subject, starts)
        return [
            BoundaryPose(
                starts.maps[k] if k < lying_count else attitude,
                attitude,
                k < lying_count,
                tuple(values[k] for values in matches.description),
                matches.places[k],
                matches.normals[k],
            )
            for k, attitude in enumerate(matches.attitudes)
        ]

    def turned(self, template: CoarseTemplate, rotation: FloatArray) -> CoarseTemplate:
        return CoarseTemplate(template.boundary.turned(rotation))

    def mean(self, template: CoarseTemplate, poses: Sequence[BoundaryPose]) -> CoarseTemplate:
        places = centred(np.mean([pose.places for pose in poses], axis=0))
        normals = unit(np.mean([pose.normals for pose in poses], axis=0))
        return CoarseTemplate(replace(template.boundary, points=places / rms_radius(places), normals=normals))
