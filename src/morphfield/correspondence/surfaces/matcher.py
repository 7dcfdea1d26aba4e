"""Learning and registering surfaces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import mode
from typing import ClassVar

import numpy as np

from morphfield.correspondence.anchored_pose import check_agreement
from morphfield.correspondence.guides import Guides
from morphfield.correspondence.matcher import Correspondence, ImageEffect, Sight
from morphfield.correspondence.objective import Objective, Parameterisation, Reference, curvature_weights
from morphfield.correspondence.pose_search import find_poses
from morphfield.correspondence.surfaces.sliding import CURVATURES, SurfaceTrack, curvatures, objective_pull, steadied
from morphfield.correspondence.surfaces.start import SurfacePoseSearch, fitted_template, mean_template, most_typical
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, evenly_chosen, lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Shape
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.tunnels import commonest_genus
from morphfield.registration.nonrigid_icp import NO_PINS, Pins, nonrigid_icp_step
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pose import Pose, PoseOptions
from morphfield.registration.template import SUPPLE, Stiffness, Template
from morphfield.work import Map, among, map_some

SAMPLES_PER_POINT = 8
# The pose search is the same however many points are asked for.
SEARCH_POINTS = 800
TEMPLATE_SUBJECTS = 16
# A stage on the images goes on while each round makes them agree this much better.
STILL_IMPROVING = 1.08


@dataclass(frozen=True)
class ImageStage:
    blur: float  # as a share of the root of the area
    stiffness: Stiffness  # of its steps
    fewest_rounds: int = 2
    most_rounds: int = 10


@dataclass(frozen=True)
class SurfaceState:
    """One posed subject, and where its points now lie."""

    subject: OrientedPoints
    track: SurfaceTrack
    now: Parameterisation

    def seeing(self, template: Template, blur: float, invariants: FloatArray) -> SurfaceState:
        """With these image features, at the points where it began, after its curvatures."""
        both = np.hstack([self.track.features[:, :CURVATURES], _blurred(template, blur, invariants)])
        track = replace(self.track, features=both)
        return SurfaceState(self.subject, track, track.parameterisation(template, self.now.points))


def _blurred(template: Template, blur: float, values: FloatArray) -> FloatArray:
    return template.smoother(Stiffness(blur, 0), 1.0)(values / len(values))


@dataclass(frozen=True)
class SurfaceMatcher:
    kind: ClassVar[str] = "surfaces"

    points: int = 1024
    # Bending leads throughout: a part may grow or swing as a whole, but keeps its own proportions.
    coarse: tuple[Stiffness, ...] = tuple(
        Stiffness(*each) for each in [(0.3, 0.3), (0.3, 0.3), (0.1, 0.16), (0.04, 0.1), (0.02, 0.06), (0.01, 0.035)]
    )
    fine: tuple[Stiffness, ...] = (Stiffness(0.005, 0.02), SUPPLE, SUPPLE)
    # Smooth steps move whole regions, and keep the small features that registration has matched.
    rounds: tuple[Stiffness, ...] = (Stiffness(0.005, 0.02),) * 5
    image_stages: tuple[ImageStage, ...] = (
        ImageStage(0.1, Stiffness(0.05, 0.07)),
        ImageStage(0.04, Stiffness(0.01, 0.03)),
        ImageStage(0.0, SUPPLE),
    )
    # What a move away from the model costs, beside the same move away from the surface, for a subject within the cut.
    model_weight: float = 0.19
    # These are divided by λcut, as the description length is.
    node_weight: float = 0.1
    curvature_weight: float = 6e-4
    image_weight: float = 0.008

    def sampled(self, subject: Shape) -> OrientedPoints:
        assert isinstance(subject, Mesh)
        return OrientedPoints.of(subject.bare(), SAMPLES_PER_POINT * max(self.points, SEARCH_POINTS))

    def poses(self, template: Shape, subject: Shape) -> PoseOptions[Pose]:
        assert isinstance(template, Mesh)
        return SurfacePoseSearch(self.coarse).poses(Template.shared(template), self.sampled(subject))

    def initialise(self, template: Template, subject: OrientedPoints, pins: Pins = NO_PINS) -> SurfaceState:
        mesh = fitted_template(template, self.coarse, self.fine, subject, pins)
        track = SurfaceTrack(mesh, curvatures(template, mesh), pins)
        return SurfaceState(subject, track, track.parameterisation(template, mesh.points))

    def refine(
        self, template: Template, reference: Reference, member: bool, stiffness: Stiffness, state: SurfaceState
    ) -> Parameterisation:
        """One Gauss-Newton step, for a `member` of the reference or for another subject."""
        now, track = state.now, state.track
        objective = reference.for_member(now) if member else reference.for_outsider(now)
        pull = objective_pull(template, objective, now, self.model_weight * reference.objective.cut**2 / 2)
        pull = replace(steadied(pull, track, now.points), step_stiffness=stiffness)
        mesh = nonrigid_icp_step(
            template, template.mesh.moved(now.points), state.subject, SUPPLE, True, track.pins, pull
        )
        return track.parameterisation(template, mesh.points)

    def register(
        self, template: Shape, reference: Reference, subject: Shape, pose: Pose, sight: Sight | None
    ) -> FloatArray:
        assert isinstance(template, Mesh)
        shared = Template.shared(template)
        state = self.initialise(shared, self.sampled(subject).turned(pose.rotation))
        invariants = sight(state.now.points) if sight else np.zeros((len(template.points), 0))
        if sight:
            state = state.seeing(shared, 0.0, np.full_like(invariants, np.nan))
        for stiffness in self.rounds:
            state = replace(state, now=self.refine(shared, reference, False, stiffness, state))
        curved, usual = np.split(reference.feature_mean, [CURVATURES], axis=1)
        for stage in self.image_stages if np.isfinite(invariants).any() else ():
            state = state.seeing(shared, stage.blur, invariants)
            blurred = replace(reference, feature_mean=np.hstack([curved, _blurred(shared, stage.blur, usual)]))
            for _ in range(stage.most_rounds):
                state, before = replace(state, now=self.refine(shared, blurred, False, stage.stiffness, state)), state
                if lengths(state.now.points - before.now.points).mean() < reference.objective.cut / 3:
                    break
        return state.now.points

    def learn(self, subjects: Sequence[Groomed], guides: Guides, cut: float, map_: Map) -> Correspondence:
        sampled = map_("Sampling the surfaces", self.sampled, [subject.shape for subject in subjects])
        seeds = _template_candidates(subjects)
        seed = seeds[most_typical([sampled[i] for i in seeds])]
        first = subjects[seed].shape
        assert isinstance(first, Mesh)
        search = SurfacePoseSearch(self.coarse)
        choice, template = find_poses(search, Template.of(first, SEARCH_POINTS), seed, sampled, guides, map_)
        sampled = [subject.turned(pose.rotation) for subject, pose in zip(sampled, choice.poses, strict=True)]
        some = evenly_chosen(len(sampled), TEMPLATE_SUBJECTS)
        template = mean_template(template, self.coarse, [sampled[k] for k in some], self.points, among(map_, some))
        landmarks = guides.posed_landmarks(choice.poses)
        check_agreement(landmarks, guides.names)
        anchors = self._anchor_vertices(template, sampled, landmarks, map_)
        states = map_(
            "Registering", partial(self.initialise, template), sampled, [Pins.of(anchors, own) for own in landmarks]
        )
        baseline, effect = _points(states), None
        objective = Objective(
            cut,
            self.node_weight / cut**2,
            np.mean([state.now.nodes for state in states], axis=0),
            curvature_weights([state.track.features for state in states], self.curvature_weight / cut**2),
        )
        for stiffness in self.rounds:
            states = self._round("Shortening the description", template, objective, stiffness, states, map_)
        features, invariants = guides.invariants(choice.poses, list(baseline), map_)
        if features is not None:
            effect = ImageEffect(features, np.array([not np.isnan(own).any() for own in invariants]), _points(states))
            states, objective = self._following_images(template, objective, states, invariants, map_)
        now = [state.now for state in states]
        return Correspondence(
            _points(states),
            baseline,
            choice,
            template.mesh,
            objective.freeze(now),
            objective.costs(now),
            anchors,
            effect,
        )

    def _round(
        self,
        stage: str,
        template: Template,
        objective: Objective,
        stiffness: Stiffness,
        states: list[SurfaceState],
        map_: Map,
    ) -> list[SurfaceState]:
        step = partial(self.refine, template, objective.freeze([state.now for state in states]), True, stiffness)
        return [replace(state, now=now) for state, now in zip(states, map_(stage, step, states), strict=True)]

    def _following_images(
        self,
        template: Template,
        objective: Objective,
        states: list[SurfaceState],
        invariants: list[FloatArray],
        map_: Map,
    ) -> tuple[list[SurfaceState], Objective]:
        """Coarse to fine. The invariants gain weight as the subjects come to agree on them."""
        weight = self.image_weight / objective.cut**2
        for stage in self.image_stages:
            states = [state.seeing(template, stage.blur, own) for state, own in zip(states, invariants, strict=True)]
            objective = objective.trusting_images([state.now for state in states], weight)
            for done in range(1, stage.most_rounds + 1):
                states = self._round("Following the images", template, objective, stage.stiffness, states, map_)
                before, objective = objective, objective.trusting_images([state.now for state in states], weight)
                if (
                    done >= stage.fewest_rounds
                    and objective.image_weights.sum() <= STILL_IMPROVING * before.image_weights.sum()
                ):
                    break
        return states, objective

    def _anchor_vertices(
        self, template: Template, subjects: list[OrientedPoints], landmarks: FloatArray, map_: Map
    ) -> tuple[int, ...]:
        """A vertex for each landmark alone: the one that comes nearest to it when the template is fitted freely."""
        placed = ~np.isnan(landmarks[..., 0])
        if not placed.size:
            return ()
        from scipy.optimize import linear_sum_assignment

        some = sorted({int(i) for column in placed.T for i in np.flatnonzero(column)[evenly_chosen(column.sum(), 12)]})
        fitted = map_some(
            map_, "Placing the anchors", partial(fitted_template, template, self.coarse, ()), subjects, some
        )
        misses = sum(
            np.nansum((landmarks[i][:, None] - mesh.points) ** 2, axis=2) for i, mesh in zip(some, fitted, strict=True)
        )
        return tuple(linear_sum_assignment(misses)[1].tolist())


def _points(states: Sequence[SurfaceState]) -> FloatArray:
    return np.array([state.now.points for state in states])


def _template_candidates(subjects: Sequence[Groomed]) -> list[int]:
    genus = commonest_genus(subjects)
    openings = mode(subject.openings for subject in subjects)
    candidates = [k for k, subject in enumerate(subjects) if (subject.genus, subject.openings) == (genus, openings)]
    if not candidates:
        raise InputError(
            "every mesh has edges or vertices where more than two sheets meet, so none can be the template; "
            "repair at least one (in MeshLab: Repair non Manifold Edges), or give the segmentations instead"
        )
    return candidates
