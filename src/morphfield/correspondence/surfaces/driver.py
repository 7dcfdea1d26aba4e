"""Correspondence for a cohort of surfaces."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from morphfield.correspondence.anchored_pose import check_agreement
from morphfield.correspondence.guides import Guides
from morphfield.correspondence.objective import Objective, Parameterisation, curvature_weights
from morphfield.correspondence.pose_search import find_poses
from morphfield.correspondence.result import ImageEffect, Matched
from morphfield.correspondence.settings import Settings
from morphfield.correspondence.surfaces.registration import SurfaceMatcher, mean_template, most_typical, register
from morphfield.correspondence.surfaces.sliding import Seat, SurfaceTrack, curvatures, slide
from morphfield.geometry.arrays import FloatArray, even_subset, evenly_chosen
from morphfield.geometry.mesh import Mesh
from morphfield.registration.nonrigid_icp import Pins
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.template import SUPPLE, Stiffness, Template
from morphfield.work import Map

SAMPLES_PER_POINT = 8
# The pose search is the same however many points are asked for.
SEARCH_POINTS = 800
TEMPLATE_SUBJECTS = 16
ROUNDS = 5
# Smooth steps move whole regions, and keep the small features that registration has matched.
SMOOTH_STEPS = Stiffness(0.005, 0.02)
# These are divided by λcut, as the description length is.
NODE_WEIGHT = 0.1
CURVATURE_WEIGHT = 6e-4
IMAGE_WEIGHT = 0.008
# For each stage: the images' blur, as a share of the root of the area, and the stiffness of the steps.
IMAGE_STAGES = ((0.1, Stiffness(0.05, 0.07)), (0.04, Stiffness(0.01, 0.03)), (0.0, SUPPLE))
# A stage goes on while each round makes the images agree this much better.
STILL_IMPROVING = 1.08
IMAGE_ROUNDS = (2, 10)


@dataclass(frozen=True)
class _Cohort:
    """The subjects, and where their points now sit."""

    template: Template
    subjects: list[OrientedPoints]
    tracks: list[SurfaceTrack]
    seats: list[Seat]

    @property
    def parameterisations(self) -> list[Parameterisation]:
        return [seat.parameterisation for seat in self.seats]

    @property
    def points(self) -> FloatArray:
        return np.array([parameterisation.points for parameterisation in self.parameterisations])

    def after_round(self, stage: str, objective: Objective, stiffness: Stiffness, map_: Map) -> _Cohort:
        step = partial(slide, self.template, objective.freeze(self.parameterisations), stiffness)
        return replace(self, seats=map_(stage, step, self.subjects, self.tracks, self.seats))

    def on_tracks(self, tracks: list[SurfaceTrack], map_: Map) -> _Cohort:
        seats = map_("Following the images", partial(Seat.of, self.template), tracks, list(self.points))
        return replace(self, tracks=tracks, seats=seats)


def match_surfaces(
    meshes: list[Mesh], seeds: list[int], guides: Guides, cut: float, settings: Settings, map_: Map
) -> Matched:
    """For surfaces that are centred and of unit radius. The template takes the topology of the subjects `seeds`."""
    sampled = partial(_sampled, SAMPLES_PER_POINT * max(settings.points, SEARCH_POINTS))
    subjects = map_("Sampling the surfaces", sampled, meshes)
    seed = seeds[most_typical([subjects[i] for i in seeds])]
    template = Template.of(meshes[seed], SEARCH_POINTS)
    choice, template = find_poses(SurfaceMatcher(), template, seed, subjects, guides.landmarks, settings, map_)
    subjects = [subject.turned(pose.rotation) for subject, pose in zip(subjects, choice.poses, strict=True)]

    some = even_subset(subjects, TEMPLATE_SUBJECTS)
    template = mean_template(template, some, settings.points, map_)
    landmarks = guides.posed_landmarks(choice.poses)
    check_agreement(landmarks, guides.names)
    anchors = _anchor_vertices(template, subjects, landmarks, map_)
    pins = [Pins.of(anchors, own) for own in landmarks]
    tracks, seats = zip(*map_("Registering", partial(_registered, template), subjects, pins), strict=True)
    cohort = start = _Cohort(template, subjects, list(tracks), list(seats))

    objective = Objective(
        cut,
        NODE_WEIGHT / cut**2,
        np.mean([parameterisation.nodes for parameterisation in start.parameterisations], axis=0),
        curvature_weights([track.features for track in tracks], settings.curvature * CURVATURE_WEIGHT / cut**2),
    )
    for _ in range(ROUNDS if settings.method == "mdl" else 0):
        cohort = cohort.after_round("Shortening the description", objective, SMOOTH_STEPS, map_)

    effect = None
    features, invariants = guides.invariants(choice.poses, list(start.points), map_)
    if features is not None:
        effect = ImageEffect(features, np.array([not np.isnan(values).any() for values in invariants]), cohort.points)
        cohort, objective = _following_images(
            cohort, objective, invariants, settings.invariants * IMAGE_WEIGHT / cut**2, map_
        )

    reference, costs = objective.freeze(cohort.parameterisations), objective.costs(cohort.parameterisations)
    return Matched(
        cohort.points,
        template.mesh.faces,
        start.points,
        choice,
        reference,
        costs,
        template.mesh.points,
        anchors,
        effect,
    )


def _following_images(
    cohort: _Cohort, objective: Objective, invariants: list[FloatArray], weight: float, map_: Map
) -> tuple[_Cohort, Objective]:
    """Coarse to fine. The invariants gain weight as the subjects come to agree on them."""
    tracks, (fewest, most) = cohort.tracks, IMAGE_ROUNDS
    for blur, stiffness in IMAGE_STAGES:
        smooth = cohort.template.smoother(Stiffness(blur, 0), 1.0)
        both = [np.hstack([t.features, smooth(own / len(own))]) for t, own in zip(tracks, invariants, strict=True)]
        cohort = cohort.on_tracks([replace(t, features=own) for t, own in zip(tracks, both, strict=True)], map_)
        objective = objective.trusting_images(cohort.parameterisations, weight)
        for done in range(1, most + 1):
            cohort, before = cohort.after_round("Following the images", objective, stiffness, map_), objective
            objective = objective.trusting_images(cohort.parameterisations, weight)
            if done >= fewest and objective.image_weights.sum() <= STILL_IMPROVING * before.image_weights.sum():
                break
    return cohort, objective


def _sampled(count: int, mesh: Mesh) -> OrientedPoints:
    return OrientedPoints.of(mesh.bare(), count)


def _registered(template: Template, subject: OrientedPoints, pins: Pins) -> tuple[SurfaceTrack, Seat]:
    mesh = template.mesh.moved(register(template, True, subject, pins))
    track = SurfaceTrack(mesh, curvatures(template, mesh), pins)
    return track, Seat.of(template, track, mesh.points)


def _anchor_vertices(
    template: Template, subjects: list[OrientedPoints], landmarks: FloatArray, map_: Map
) -> tuple[int, ...]:
    """A vertex of its own for each landmark: the one that comes nearest to it when the template is fitted freely."""
    placed = ~np.isnan(landmarks[..., 0])
    if not placed.size:
        return ()
    from scipy.optimize import linear_sum_assignment

    some = sorted({int(i) for column in placed.T for i in np.flatnonzero(column)[evenly_chosen(column.sum(), 12)]})
    fitted = map_("Placing the anchors", partial(register, template, False), [subjects[i] for i in some])
    misses = sum(
        np.nansum((landmarks[i][:, None] - points) ** 2, axis=2) for i, points in zip(some, fitted, strict=True)
    )
    return tuple(linear_sum_assignment(misses)[1].tolist())
