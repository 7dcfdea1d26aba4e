"""A learned correspondence, and bringing any subject into it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from morphfield.correspondence.complex_pose import Cloud, ComplexPoseSearch
from morphfield.correspondence.given import GivenMatcher
from morphfield.correspondence.matcher import Matcher
from morphfield.correspondence.objective import Reference
from morphfield.correspondence.pose_choice import PoseChoice, choose_poses
from morphfield.correspondence.surfaces.matcher import SurfaceMatcher
from morphfield.correspondence.surfaces.neighbours import SEARCH_SAMPLES
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, evenly_chosen
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.procrustes import generalised_procrustes
from morphfield.geometry.shape import Gap, Shape, gap_between, moved_together
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Subject
from morphfield.imaging.features import ImageFeatures, SubjectImage, boundary_invariants
from morphfield.options.groups import PoseRule
from morphfield.registration.pose import Pose, PoseOptions

EXEMPLARS = 16


@dataclass(frozen=True)
class RegisteredObject:
    points: FloatArray  # (points, dim), in the subject's own space
    notes: Sequence[str] = ()
    gap: Gap | None = None  # None where there is no whole input to measure against
    moved_by_images: float | None = None
    maps: Mapping[str, FloatArray] = field(default_factory=dict)  # further values at the points
    partners: FloatArray | None = None  # on a bilateral object: the place on the other side that answers to each point


@dataclass(frozen=True)
class Registered:
    subject: Subject
    rotation: FloatArray  # from its own space to the atlas's frame, with its mirror
    objects: dict[str, RegisteredObject]
    notes: Sequence[str] = ()  # on the pose of a whole complex

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.rotation) < 0)


def at_unit_size(shape: Shape, laid: FloatArray) -> tuple[Shape, Similarity]:
    """Centred, of unit radius, and turned by `laid`; and the transform that did that."""
    to_unit = Similarity.about(*shape.centre_and_radius()).then(Similarity.turning(laid))
    return shape.transformed(to_unit).bare(), to_unit


def within_complex(matcher: Matcher, rotations: FloatArray, rule: PoseRule) -> tuple[FloatArray, BoolArray, PoseRule]:
    """From the poses of whole complexes: how their objects are laid before matching, and the hands and rule left."""
    if isinstance(matcher, GivenMatcher):
        # A mirror would reverse the order of an outline's points.
        return np.broadcast_to(np.eye(rotations.shape[1]), rotations.shape), np.linalg.det(rotations) < 0, rule
    return rotations, np.zeros(len(rotations), dtype=bool), "keep" if rule == "keep" else "auto"


@dataclass(frozen=True)
class ObjectAtlas:
    matcher: Matcher
    template: Shape
    reference: Reference
    features: ImageFeatures | None
    anchors: dict[str, int]  # the point that each landmark pins
    shared_pose: bool
    pairing: IntArray | None = None  # for a bilateral object: each given point's partner, or empty if points are found

    def shape(self, points: FloatArray, mirrored: bool = False) -> Shape:
        """Faces point outward, even on a mirrored subject."""
        shape = self.template.moved(points)
        return shape.inside_out() if mirrored and isinstance(shape, Mesh) else shape

    def points_on(self, subject: Shape, pose: Pose, to_unit: Similarity, image: SubjectImage | None) -> FloatArray:
        """In the subject's own space, which `to_unit` took it from."""
        to_own, features = to_unit.then(Similarity.turning(pose.rotation)).inverse(), self.features

        def sight(points: FloatArray) -> FloatArray:
            assert features
            return features(boundary_invariants(features.scales, image, to_own, points), len(points))

        return to_own(self.matcher.register(self.template, self.reference, subject, pose, sight if features else None))

    def points_near(self, surface: Shape, guess: FloatArray, mirrored: bool) -> FloatArray:
        """Those of a surface whose pose is known from a guess at them."""
        if isinstance(self.matcher, GivenMatcher):
            return guess
        subject, to_unit = at_unit_size(surface.forwards(), np.eye(guess.shape[1]))
        pose = Pose(Similarity.between(guess, self.template.points, mirrored).rotation, 0.0, False)
        if isinstance(subject, Outline):
            # An outline's pose also says where it starts.
            tried = self.matcher.poses(self.template, subject).tried
            pose = min((each for each in tried if each.mirrored == mirrored), key=pose.angle_to)
        return self.points_on(subject, pose, to_unit, None)


@dataclass(frozen=True)
class PoseReference:
    """How some of the cohort's own subjects match the template, among whom a new one is posed.

    Whether a turn or a mirror is clearly better depends on how much they matter to this shape, which one subject
    cannot show. These are always the same, so that the answer does not depend on who else is new.
    """

    search: Callable[[Any], PoseOptions[Any]]
    options: list[PoseOptions[Any]]
    mirrored: BoolArray
    confirm: Callable[[list[PoseOptions[Any]], Any, bool | None], PoseOptions[Any]] | None = None

    @classmethod
    def of(
        cls, search: Callable[[Any], PoseOptions[Any]], members: Sequence[Any], mirrored: BoolArray
    ) -> PoseReference:
        return cls(search, list(map(search, members)), mirrored)

    @classmethod
    def of_object(cls, atlas: ObjectAtlas, members: Sequence[Shape], mirrored: BoolArray) -> PoseReference:
        plain = cls.of(partial(atlas.matcher.poses, atlas.template), members, mirrored)
        if not isinstance(atlas.matcher, SurfaceMatcher):
            return plain
        poses = choose_poses(plain.options, "auto", mirrored).poses
        posed = [
            atlas.matcher.sampled(0, own).thinned(SEARCH_SAMPLES).turned(pose.rotation)
            for own, pose in zip(members, poses, strict=True)
        ]
        return replace(plain, confirm=partial(atlas.matcher.confirmed_among, atlas.template, posed))

    def choice(self, subject: Any, rule: PoseRule, mirrored: bool | None) -> PoseChoice[Any]:
        """The new subject is the first in it."""
        hands = None if mirrored is None else np.append(mirrored, self.mirrored)
        options = [self.search(subject), *self.options]
        if self.confirm and rule != "keep":
            options[0] = self.confirm(options, subject, mirrored)
        return choose_poses(options, rule, hands)


@dataclass(frozen=True)
class Atlas:
    objects: dict[str, ObjectAtlas]
    poses: dict[str, PoseReference]  # of each object
    complex_poses: PoseReference | None

    @classmethod
    def of(cls, objects: dict[str, ObjectAtlas], points: Mapping[str, FloatArray], rotations: FloatArray) -> Atlas:
        """From the cohort's points on each object, in their own spaces, and its rotations as `Registered` has them."""
        some = evenly_chosen(len(rotations), EXEMPLARS)
        rotations, matcher = rotations[some], next(iter(objects.values())).matcher
        hands = np.linalg.det(rotations) < 0
        laid: FloatArray = np.broadcast_to(np.eye(rotations.shape[1]), rotations.shape)
        shapes = {name: list(map(each.shape, points[name][some], hands)) for name, each in objects.items()}
        if not isinstance(matcher, GivenMatcher):
            shapes = {name: [shape.forwards() for shape in each] for name, each in shapes.items()}
        whole = None
        if len(objects) > 1:
            mean = generalised_procrustes(np.hstack([points[name][some] for name in objects]) @ rotations.mT).mean(
                axis=0
            )
            template = Cloud.of(moved_together([each.template for each in objects.values()], mean))[0]
            clouds = [Cloud.of(each)[0] for each in zip(*shapes.values(), strict=True)]
            whole = PoseReference.of(partial(ComplexPoseSearch().poses, template), clouds, hands)
            laid, hands, _ = within_complex(matcher, rotations, "auto")
        poses = {
            name: PoseReference.of_object(
                each,
                [own for own, _ in map(at_unit_size, shapes[name], laid)],
                hands,
            )
            for name, each in objects.items()
        }
        return cls(objects, poses, whole)

    def register(self, subject: Subject, rule: PoseRule = "auto") -> Registered:
        """A pure function of a subject that has been made like the templates. Landmarks are not used."""
        shapes, mirrored, laid, whole, objects = subject.shapes, subject.mirrored, np.eye(subject.dim), None, {}
        if self.complex_poses:
            whole = self.complex_poses.choice(Cloud.of([*shapes.values()])[0], rule, mirrored)
            matcher = next(iter(self.objects.values())).matcher
            (laid,), (mirrored,), rule = within_complex(matcher, whole.poses[0].rotation[None], rule)
        for name, atlas in self.objects.items():
            shape, to_unit = at_unit_size(shapes[name], laid)
            choice = self.poses[name].choice(shape, rule, mirrored)
            points = atlas.points_on(shape, choice.poses[0], to_unit, subject.image)
            objects[name] = RegisteredObject(points, choice.notes(0), gap_between(shapes[name], atlas.shape(points)))
        return Registered(subject, (whole or choice).poses[0].rotation, objects, whole.notes(0) if whole else ())
