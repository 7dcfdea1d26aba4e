"""Learning and registering surfaces."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from morphfield.correspondence.guides import Guides
from morphfield.correspondence.matcher import Correspondence, FeatureSampler, ImageEffect
from morphfield.correspondence.objective import Objective, Parameterisation, Reference, curvature_weights, reliabilities
from morphfield.correspondence.poses.boundaries import BoundaryPoseSearch
from morphfield.correspondence.poses.landmarks import check_agreement
from morphfield.correspondence.surfaces.sliding import (
    CURVATURES,
    SurfaceTrack,
    curvatures,
    objective_pull,
    play_of,
    settled,
    steadied,
)
from morphfield.correspondence.surfaces.start import (
    AUTO_POINTS,
    fitted_template,
    mean_template,
    seed_among,
    seed_template,
    warped_template,
)
from morphfield.geometry.arrays import FloatArray, evenly_chosen
from morphfield.geometry.folds import has_knife_edges
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Shape
from morphfield.grooming.groomed import Groomed
from morphfield.registration.nonrigid_icp import nonrigid_icp_step
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pins import NO_PINS, Pins
from morphfield.registration.template import SUPPLE, Stiffness, Template
from morphfield.registration.warp import WarpLevel
from morphfield.work import Map, map_some, serial_map

SAMPLES_PER_POINT = 8
# A stage on the images goes on while each round makes the invariants agree this much better.
STILL_IMPROVING = 1.08
# One subject and a mean reach a cohort's limit on reliability while they are still far apart, so theirs is higher.
MOST_RELIABLE_ALONE = 1e4
# From this compactness on, only the weight grows. Up to it, each unit also smooths the fit by this share.
FINEST_FROM, STIFFENING = 25.0, 0.007
# A subject's own detail is a weaker mode in a larger cohort, and so is pulled harder. On generated cohorts the truest
# cut falls as the fourth root of their size, from about this size on.
SMALL_COHORT = 20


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
        """Returns the state with these image features after its curvatures. They were taken where its points began."""
        features = np.hstack([self.track.features[:, :CURVATURES], _blurred(template, blur, invariants)])
        track = replace(self.track, features=features)
        return SurfaceState(self.subject, track, track.parameterisation(template, self.now.points))


def _blurred(template: Template, blur: float, values: FloatArray) -> FloatArray:
    """Returns values (vertices, k) smoothed over the template, by `blur` as a share of the root of its area."""
    return template.smoother(Stiffness(blur, 0), 1.0)(values / len(values))


def _blurred_reference(
    template: Template, reference: Reference, stage: ImageStage, states: list[SurfaceState]
) -> Reference:
    """Returns a learned reference with its invariants blurred for a stage. New subjects do not change it."""
    mean_curvatures, mean_invariants = np.split(reference.feature_mean, [CURVATURES], axis=1)
    blurred = _blurred(template, stage.blur, mean_invariants)
    return replace(reference, feature_mean=np.hstack([mean_curvatures, blurred]))


@dataclass(frozen=True)
class SurfaceMatcher:
    kind: ClassVar[str] = "surfaces"
    takes_points_as_given: ClassVar[bool] = False
    may_confuse_parts: ClassVar[bool] = True

    points: int | None = None  # by default, as many as the anatomy needs
    levels: tuple[WarpLevel, ...] = (
        WarpLevel(control_points=0, samples=500, iterations=3, stiffness=0.02, hold=0.4),
        WarpLevel(control_points=30, samples=500, iterations=4, stiffness=0.1),
        WarpLevel(control_points=150, samples=1200, iterations=3, stiffness=0.1),
        WarpLevel(control_points=700, samples=16000, iterations=3, stiffness=0.1),
        WarpLevel(control_points=2500, samples=16000, iterations=2, stiffness=0.1),
    )
    # Smooth steps move whole regions, and keep the small features that registration has matched.
    rounds: tuple[Stiffness, ...] = (Stiffness(0.0087, 0.035),) * 3
    image_stages: tuple[ImageStage, ...] = (
        ImageStage(0.1, Stiffness(0.05, 0.07)),
        ImageStage(0.04, Stiffness(0.01, 0.03)),
        ImageStage(0.0, SUPPLE),
    )
    # What the objective costs, beside the distance from the surface, for a subject within the cut.
    model_weight: float = 0.19
    # How many times over the description length counts in that.
    description_weight: float = 0.7
    # The cut, as a share of the play that the anatomy leaves a point.
    cut_share: float = 0.07
    last_stiffness: Stiffness = SUPPLE  # with which the points settle on the surface
    # These are divided by λcut, as the description length is.
    node_weight: float = 0.1
    curvature_weight: float = 6e-4
    image_weight: float = 0.008

    def sampled(self, vertices: int, subject: Shape) -> OrientedPoints:
        """Returns points and normals over a subject, dense enough for a template with this many vertices."""
        assert isinstance(subject, Mesh)
        return OrientedPoints.of(subject.bare(), SAMPLES_PER_POINT * max(vertices, AUTO_POINTS[0]))

    def pose_search(self, shapes: Sequence[Shape]) -> BoundaryPoseSearch:
        return BoundaryPoseSearch(3)

    def initialise(self, template: Template, subject: OrientedPoints, pins: Pins = NO_PINS) -> SurfaceState:
        """Returns the state of a posed subject once the template has been fitted to it, before any sliding."""
        mesh = fitted_template(template, self.levels, subject, pins)
        track = SurfaceTrack(mesh, curvatures(template, mesh), pins)
        return SurfaceState(subject, track, track.parameterisation(template, mesh.points))

    def rounds_on(self, template: Template) -> tuple[Stiffness, ...]:
        """Returns the stiffness of each round of sliding on this template.

        There are no rounds among knife edges: the anatomy itself fixes every point, and sliding only blurs the match.
        """
        return () if has_knife_edges(template.mesh) else self.rounds

    def more_compact(self, compactness: float) -> SurfaceMatcher:
        """Returns the matcher with this many times the weight, and with the finer and further steps that it can use."""
        beyond = float(np.clip(compactness, 1, FINEST_FROM))
        step = self.rounds[0]
        stiffer = 1 + STIFFENING * (beyond - 1)
        round_count = round(len(self.rounds) * beyond**0.6)
        return replace(
            self,
            description_weight=compactness * self.description_weight,
            rounds=(Stiffness(step.membrane * beyond**-0.5, step.bending * beyond**-0.5),) * round_count,
            last_stiffness=Stiffness(stiffer * SUPPLE.membrane, stiffer * SUPPLE.bending),
        )

    def refine(
        self, template: Template, reference: Reference, member: bool, stiffness: Stiffness, state: SurfaceState
    ) -> Parameterisation:
        """Returns where one Gauss-Newton step takes the points of a `member` of the reference, or of a new subject."""
        now, track = state.now, state.track
        objective = reference.for_member(now) if member else reference.for_outsider(now)
        cut = reference.objective.cut
        description_weight = self.description_weight
        pull = objective_pull(template, objective, now, self.model_weight * cut**2 / 2, description_weight)
        pull = steadied(pull, track, now.points, max(description_weight, 1))
        pull = replace(pull, step_stiffness=stiffness)
        mesh = nonrigid_icp_step(
            template,
            template.mesh.moved(now.points),
            state.subject,
            template.at_own_spacing(SUPPLE),
            track.pins,
            pull,
            rough=True,
        )
        return track.parameterisation(template, mesh.points)

    def finished(self, template: Template, state: SurfaceState) -> Parameterisation:
        """Returns the subject's final parameterisation, with any points that slid put back on its surface."""
        if np.array_equal(state.now.points, state.track.mesh.points):
            return state.now
        return state.track.parameterisation(
            template, settled(template, state.subject, state.track.pins, state.now.points, self.last_stiffness)
        )

    def register(
        self,
        template: Shape,
        reference: Reference,
        subject: Shape,
        rotation: FloatArray,
        sample_features: FeatureSampler | None,
        pins: Pins,
    ) -> FloatArray:
        """Returns the corresponding points of one more subject, which slide against the learned reference."""
        assert isinstance(template, Mesh)
        shared = Template.shared(template)
        state = self.initialise(shared, self.sampled(len(template.points), subject).turned(rotation), pins)
        invariants = sample_features(state.now.points) if sample_features else np.zeros((len(template.points), 0))
        if sample_features:
            state = state.seeing(shared, 0.0, np.full_like(invariants, np.nan))
        for stiffness in self.rounds_on(shared):
            state = replace(state, now=self.refine(shared, reference, False, stiffness, state))
        if np.isfinite(invariants).any():
            reference_for = partial(_blurred_reference, shared, reference)
            [state], _ = self._following_images(shared, reference_for, False, [state], [invariants], serial_map)
        return self.finished(shared, state).points

    def learn(
        self, subjects: Sequence[Groomed], rotations: FloatArray, guides: Guides, cut: float, map_: Map
    ) -> Correspondence:
        """Returns the correspondence of a posed cohort: a template is fitted to each, and its points then slide."""
        seed = seed_among(subjects)
        template = seed_template(subjects[seed], rotations[seed])
        sample = partial(self.sampled, self.points or len(template.mesh.points))
        sampled = map_("Sampling the surfaces", sample, [subject.shape for subject in subjects])
        sampled = [subject.turned(rotation) for subject, rotation in zip(sampled, rotations, strict=True)]
        template = mean_template(template, self.levels, subjects, rotations, sampled, map_)
        if self.points or not has_knife_edges(template.mesh):
            template = Template.of(template.mesh, self.points or len(template.mesh.points))
        landmarks = guides.posed_landmarks(rotations)
        check_agreement(landmarks, guides.names)
        anchors = self._anchor_vertices(template, sampled, landmarks, map_)
        states = map_(
            "Registering",
            partial(self.initialise, template),
            sampled,
            [Pins.of(anchors, places) for places in landmarks],
        )
        baseline = _stacked_points(states)
        # The cohort sets the cut, so that masks and meshes of the same objects get the same one.
        cut = self.cut_share * play_of(template, np.array([state.track.features for state in states]))
        cut *= min(SMALL_COHORT / len(states), 1) ** 0.25
        objective = Objective(
            cut,
            self.node_weight / cut**2,
            np.mean([state.now.nodes for state in states], axis=0),
            curvature_weights([state.track.features for state in states], self.curvature_weight / cut**2),
        )
        for stiffness in self.rounds_on(template):
            reference = objective.freeze([state.now for state in states])
            states = self._round("Shortening the description", template, reference, True, stiffness, states, map_)
        features, invariants = guides.surroundings(rotations, list(baseline), map_)
        effect = None
        if features is not None:
            effect = ImageEffect(
                features, np.array([not np.isnan(values[0, 0]) for values in invariants]), _stacked_points(states)
            )
        if invariants:
            reference_for = partial(self._cohort_reference, objective)
            states, reference = self._following_images(template, reference_for, True, states, invariants, map_)
            objective = reference.objective
        final = map_("Settling the points", partial(self.finished, template), states)
        return Correspondence(
            np.array([parameterisation.points for parameterisation in final]),
            baseline,
            template.mesh,
            objective.freeze(final),
            objective.costs(final),
            anchors,
            effect,
        )

    def _round(
        self,
        stage: str,
        template: Template,
        reference: Reference,
        member: bool,
        stiffness: Stiffness,
        states: list[SurfaceState],
        map_: Map,
    ) -> list[SurfaceState]:
        """Returns the states after each has taken one step against the reference."""
        step = partial(self.refine, template, reference, member, stiffness)
        return [replace(state, now=now) for state, now in zip(states, map_(stage, step, states), strict=True)]

    def _following_images(
        self,
        template: Template,
        reference_for: Callable[[ImageStage, list[SurfaceState]], Reference],
        member: bool,
        states: list[SurfaceState],
        invariants: list[FloatArray],
        map_: Map,
    ) -> tuple[list[SurfaceState], Reference]:
        """Slides the points to follow the invariants, coarse to fine, and returns the states and the last reference.

        The subjects are either the members of a cohort, or one new subject. `reference_for` gives what they are
        compared with in a stage, as they now lie. A stage ends once a round hardly improves their agreement.
        """
        for stage in self.image_stages:
            rows = zip(states, invariants, strict=True)
            states = [state.seeing(template, stage.blur, values) for state, values in rows]
            reference = reference_for(stage, states)
            agreement = self._agreement(reference, member, states)
            for done in range(1, stage.most_rounds + 1):
                states = self._round(
                    "Following the surroundings", template, reference, member, stage.stiffness, states, map_
                )
                reference = reference_for(stage, states)
                earlier_agreement = agreement
                agreement = self._agreement(reference, member, states)
                if done >= stage.fewest_rounds and agreement <= STILL_IMPROVING * earlier_agreement:
                    break
        return states, reference

    def _cohort_reference(self, objective: Objective, stage: ImageStage, states: list[SurfaceState]) -> Reference:
        """Returns the cohort as it now lies. Its invariants gain weight as the subjects come to agree on them."""
        now = [state.now for state in states]
        return objective.trusting_images(now, self.image_weight / objective.cut**2).freeze(now)

    def _agreement(self, reference: Reference, member: bool, states: list[SurfaceState]) -> float:
        """Returns how well the invariants agree, as the total weight that a cohort like this would give them.

        Members are compared with each other. A new subject is compared with the reference's mean, on the invariants
        that it has.
        """
        invariants = np.array([state.now.features[:, CURVATURES:] for state in states])
        if member:
            agreements = reliabilities(invariants)
        else:
            known = ~np.isnan(invariants[:, 0]).any(axis=0)
            with_mean = np.array([*invariants, reference.feature_mean[:, CURVATURES:]])
            agreements = reliabilities(with_mean[..., known], MOST_RELIABLE_ALONE)
        return float((self.image_weight / reference.objective.cut**2 * agreements).sum())

    def _anchor_vertices(
        self, template: Template, subjects: list[OrientedPoints], landmarks: FloatArray, map_: Map
    ) -> tuple[int, ...]:
        """Returns a distinct vertex for each landmark: the nearest to it when the template is fitted freely."""
        placed = ~np.isnan(landmarks[..., 0])
        if not placed.size:
            return ()
        from scipy.optimize import linear_sum_assignment

        chosen = sorted(
            {int(i) for column in placed.T for i in np.flatnonzero(column)[evenly_chosen(column.sum(), 12)]}
        )
        fitted = map_some(
            map_, "Placing the anchors", partial(warped_template, template, self.levels), subjects, chosen
        )
        misses = sum(
            np.nansum((landmarks[i][:, None] - mesh.points) ** 2, axis=2)
            for i, mesh in zip(chosen, fitted, strict=True)
        )
        return tuple(linear_sum_assignment(misses)[1].tolist())


def _stacked_points(states: Sequence[SurfaceState]) -> FloatArray:
    return np.array([state.now.points for state in states])
