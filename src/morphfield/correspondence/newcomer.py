"""Bringing a new subject into a frozen correspondence, by the steps that the cohort's own subjects took."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np

from morphfield.correspondence.given import given_pose_options
from morphfield.correspondence.objective import Reference
from morphfield.correspondence.outlines.poses import SEARCH_STEPS, OutlineMatcher, OutlinePose
from morphfield.correspondence.outlines.problem import ROUNDS as OUTLINE_ROUNDS
from morphfield.correspondence.outlines.sliding import Slide, Spacing, hat_functions, in_order
from morphfield.correspondence.outlines.start import MATCH_ROUNDS, MATCH_STEPS, seam_of
from morphfield.correspondence.outlines.track import IMAGE_STEPS, Track
from morphfield.correspondence.pose_choice import PoseChoice, PoseRule, choose_poses
from morphfield.correspondence.settings import Method
from morphfield.correspondence.surfaces.driver import (
    IMAGE_STAGES,
    ROUNDS,
    SAMPLES_PER_POINT,
    SEARCH_POINTS,
    SMOOTH_STEPS,
)
from morphfield.correspondence.surfaces.registration import SurfaceMatcher, register
from morphfield.correspondence.surfaces.sliding import Seat, SurfaceTrack, curvatures, slide
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.procrustes import preshapes
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.imaging.features import ImageFeatures, SubjectImage, boundary_invariants
from morphfield.registration.elastic import Warps, even_warps, velocities, warp_at
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pose import P, PoseOptions
from morphfield.registration.template import Template

S = TypeVar("S")


@dataclass(frozen=True)
class Jury(Generic[S, P]):
    """Some of the cohort's own subjects, among whom a new one is posed.

    Whether a turn or a mirror is clearly better depends on how much they matter to this shape, which one subject
    cannot show. The jury is always the same, so that the answer does not depend on who else is new.
    """

    search: Callable[[S], PoseOptions[P]]
    options: list[PoseOptions[P]]
    hands: list[bool]

    @classmethod
    def of(cls, search: Callable[[S], PoseOptions[P]], members: Sequence[S], hands: list[bool]) -> Jury[S, P]:
        return cls(search, list(map(search, members)), hands)

    def choice(self, subject: S, rule: PoseRule, mirrored: bool | None) -> PoseChoice[P]:
        """The new subject is the first in it."""
        hands = None if mirrored is None else np.array([mirrored, *self.hands])
        return choose_poses([self.search(subject), *self.options], rule, hands)


@dataclass(frozen=True)
class Frozen:
    """One object's correspondence. Subjects are centred and of unit radius."""

    template: Shape
    reference: Reference
    method: Method
    features: ImageFeatures | None

    @cached_property
    def _surface(self) -> Template:
        assert isinstance(self.template, Mesh)
        return Template(self.template)

    def _samples(self, subject: Mesh) -> OrientedPoints:
        return OrientedPoints.of(subject, SAMPLES_PER_POINT * max(len(self.template.points), SEARCH_POINTS))

    def search(self, subject: Shape) -> PoseOptions[Any]:
        if self.method == "given":
            if subject.points.shape != self.template.points.shape:
                raise InputError(
                    f"it has {len(subject.points)} points, and the study's were given as {len(self.template.points)}; "
                    "export it like the study's subjects"
                )
            return given_pose_options(preshapes(subject.points), preshapes(self.template.points))
        if isinstance(subject, Mesh):
            return SurfaceMatcher().search(self._surface, self._samples(subject))
        assert isinstance(subject, Outline)
        return OutlineMatcher().search(self._velocities(SEARCH_STEPS), subject)

    def _velocities(self, steps: int) -> Any:
        assert isinstance(self.template, Outline)
        return velocities(self.template, even_warps(np.array(0.0), steps))

    def points_on(self, subject: Shape, pose: Any, to_own: Similarity, image: SubjectImage | None) -> FloatArray:
        """In the subject's own space."""
        if self.method == "given":
            return to_own(subject.points)
        to_own = Similarity.turning(pose.rotation.T).then(to_own)
        seen = partial(self._invariants, image, to_own)
        if isinstance(subject, Mesh):
            return to_own(self._on_surface(self._samples(subject).turned(pose.rotation), seen))
        return to_own(self._on_outline(pose.applied_to(subject), pose, seen))

    def _invariants(self, image: SubjectImage | None, to_own: Similarity, points: FloatArray) -> FloatArray:
        if self.features is None:
            return np.zeros((len(points), 0))
        return self.features(boundary_invariants(self.features.scales, image, to_own, points), len(points))

    def _on_surface(self, subject: OrientedPoints, seen: Callable[[FloatArray], FloatArray]) -> FloatArray:
        template = self._surface
        mesh = template.mesh.moved(register(template, True, subject))
        invariants = seen(mesh.points)
        track = SurfaceTrack(mesh, np.hstack([curvatures(template, mesh), invariants]))
        seat, steps = Seat.of(template, track, mesh.points), [SMOOTH_STEPS] * ROUNDS * (self.method == "mdl")
        if np.isfinite(invariants).any():
            steps += [stiffness for _, stiffness in IMAGE_STAGES for _ in range(2)]
        for stiffness in steps:
            seat = slide(template, self.reference, stiffness, subject, track, seat, member=False)
        return seat.parameterisation.points

    def _on_outline(self, outline: Outline, pose: OutlinePose, seen: Callable[[FloatArray], FloatArray]) -> FloatArray:
        assert isinstance(self.template, Outline)
        template, count = self._velocities(MATCH_STEPS), len(self.template.points)
        matches = Warps.of(template, outline, warp_at(pose.warp, np.linspace(0, 1, MATCH_STEPS + 1))[None])
        for round_ in range(MATCH_ROUNDS):
            matches = matches.refined(template, outline, seam_of(round_))
        places = np.append(0, self.template.segment_lengths.cumsum())[:count] / self.template.length
        fractions = warp_at(matches.warps[0], places)
        if self.method == "equal":
            even = np.linspace(0, 1, count, endpoint=not outline.closed)
            return outline.at(even + outline.closed * (fractions - even).mean())

        track = Track.of(outline)
        if self.features:
            track = track.seeing(seen(outline.at(np.linspace(0, 1, IMAGE_STEPS + 1))))
        spacing = Spacing.of(self.reference.objective.node_target, outline.closed)
        for nodes in OUTLINE_ROUNDS:
            own = Slide(track, self.reference.for_newcomer(track.parameterisation(fractions)), spacing)
            hats = hat_functions(count, nodes, outline.closed, ())
            cost, gradient, curvature = own.expansion(fractions, hats)
            step = in_order(fractions, -hats @ np.linalg.solve(curvature, gradient @ hats), outline.closed)
            trials = (fractions + share * step for share in (1, 0.5, 0.2))
            fractions = next((trial for trial in trials if own.cost(trial) < cost), fractions)
        return outline.at(fractions)
