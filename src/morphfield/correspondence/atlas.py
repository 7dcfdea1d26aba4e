"""A learned correspondence, and bringing any subject into it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from morphfield.correspondence.matcher import Matcher
from morphfield.correspondence.nearness import NeighbourPoints, nearness
from morphfield.correspondence.objective import Reference
from morphfield.correspondence.outlines.quick import quick_match
from morphfield.correspondence.poses.decision import PoseDecision, outvoted
from morphfield.correspondence.poses.neighbourhood import Contacts, Neighbourhood, samples_of
from morphfield.correspondence.poses.reference import PoseReference
from morphfield.correspondence.poses.stated import Marks, decided
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, centred, evenly_chosen
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.procrustes import generalised_procrustes, preshapes, turned_onto
from morphfield.geometry.shape import Gap, Shape, gap_between, joint_centre_and_radius, moved_together
from morphfield.geometry.similarity import Similarity, best_rotation
from morphfield.grooming.subject import Subject
from morphfield.imaging.features import ImageFeatures, SubjectImage, boundary_invariants
from morphfield.options.groups import PoseRule
from morphfield.registration.pins import NO_PINS, Pins

# A later subject's match is compared with this many of the cohort's, and the way that it lies with that many.
EXEMPLARS, KNOWN_POSES = 24, 100
NamedPlaces: TypeAlias = Mapping[str, Mapping[str, FloatArray]]
"""One subject's landmarks on each object, by name and in its own space."""


@dataclass(frozen=True)
class RegisteredObject:
    points: FloatArray  # (points, dim), in the subject's own space
    notes: Sequence[str] = ()
    gap: Gap | None = None  # None where there is no whole input to measure against
    moved_by_images: float | None = None
    maps: Mapping[str, FloatArray] = field(default_factory=dict)  # further values at the points
    partners: FloatArray | None = None  # on a bilateral object: the place on the other side that answers to each point
    pose_probability: float | None = None  # that its pose and hand are right


@dataclass(frozen=True)
class RunnerUp:
    """The likeliest pose of a subject that was not taken."""

    rotation: FloatArray  # (dim, dim), with its mirror
    probability: float


@dataclass(frozen=True)
class Registered:
    subject: Subject
    rotation: FloatArray  # from its own space to the atlas's frame, with its mirror
    objects: dict[str, RegisteredObject]
    notes: Sequence[str] = ()  # on the pose of a whole complex
    pose_probability: float | None = None  # likewise
    runner_up: RunnerUp | None = None  # as a turn of its own space, which would come before `rotation`
    margins: Mapping[str, float] = field(default_factory=dict)  # of a completed subject's measures, at 95%
    given: Mapping[str, int] = field(
        default_factory=dict
    )  # the count of landmarks or points that it was completed from

    @classmethod
    def posed(
        cls,
        subject: Subject,
        rotation: FloatArray,
        objects: dict[str, RegisteredObject],
        decision: PoseDecision[Any],
        atlases: Mapping[str, ObjectAtlas],
    ) -> Registered:
        """Returns the subject as posed by the `decision` on its only object, or on its whole complex."""
        if len(objects) > 1 and all(atlas.neighbourhood for atlas in atlases.values()):
            decision = decision.with_turn_settled(
                min(registered.pose_probability or 1.0 for registered in objects.values())
            )
        rival = decision.runner_up
        runner_up = None
        if rival is not None:
            runner_up = RunnerUp(decision.pose.attitude.T @ rival.attitude, decision.runner_up_probability)
        notes = decision.notes if len(objects) > 1 else ()
        return cls(subject, rotation, objects, notes, decision.probability, runner_up)

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.rotation) < 0)

    @property
    def points(self) -> FloatArray:
        """Returns the points of all the objects in turn, (points, dim)."""
        return np.vstack([match.points for match in self.objects.values()])


def at_unit_size(shape: Shape, laid: FloatArray) -> tuple[Shape, Similarity]:
    """Returns the shape centred, of unit radius and turned by `laid`, and the transform that did that."""
    to_unit = Similarity.about(*shape.centre_and_radius()).then(Similarity.turning(laid))
    return shape.transformed(to_unit).bare(), to_unit


def within_complex(matcher: Matcher, rotations: FloatArray, rule: PoseRule) -> tuple[FloatArray, BoolArray, PoseRule]:
    """Returns how the objects of posed complexes are laid before matching, and the hands and rule left for them."""
    if matcher.takes_points_as_given:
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
    neighbourhood: Neighbourhood | None = None

    def shape(self, points: FloatArray, mirrored: bool = False) -> Shape:
        """Returns the template moved to these points. Faces point outward, even on a mirrored subject."""
        shape = self.template.moved(points)
        return shape.inside_out() if mirrored and isinstance(shape, Mesh) else shape

    def points_on(
        self,
        subject: Shape,
        rotation: FloatArray,
        to_unit: Similarity,
        image: SubjectImage | None,
        pins: Pins = NO_PINS,
        neighbours: NeighbourPoints | None = None,
    ) -> FloatArray:
        """Returns the corresponding points in the subject's own space, which `to_unit` took it from.

        The `pins` and `neighbours` are in that space too.
        """
        to_own = to_unit.then(Similarity.turning(rotation)).inverse()
        features = self.features

        # Without the description length's rounds, neighbours only gave the poses.
        follows = self.neighbourhood and len(self.reference.objective.image_weights)
        labels = self.neighbourhood.labels if self.neighbourhood and follows else ()

        def sample_features(points: FloatArray) -> FloatArray:
            columns = []
            if features:
                columns.append(features(boundary_invariants(features.scales, image, to_own, points), len(points)))
            if labels:
                columns.append(nearness(neighbours or {}, labels, to_own(points), to_own.scale))
            return np.hstack(columns)

        sampler = sample_features if features or labels else None
        posed_pins = pins.transformed(to_own.inverse())
        return to_own(self.matcher.register(self.template, self.reference, subject, rotation, sampler, posed_pins))

    def pins_at(self, landmarks: Mapping[str, FloatArray]) -> Pins:
        """Returns the pins for a subject's named places, which are NaN where it lacks one."""
        names = [name for name in self.anchors if name in landmarks]
        if not names:
            return NO_PINS
        return Pins.of(tuple(self.anchors[name] for name in names), np.array([landmarks[name] for name in names]))

    def points_near(
        self,
        surface: Shape,
        guess: FloatArray,
        mirrored: bool,
        image: SubjectImage | None = None,
        pins: Pins = NO_PINS,
        neighbours: NeighbourPoints | None = None,
    ) -> FloatArray:
        """Returns the corresponding points of a surface whose pose is known from a guess at them."""
        if self.matcher.takes_points_as_given:
            return guess
        subject, to_unit = at_unit_size(surface.forwards(), np.eye(guess.shape[1]))
        return self.points_on(
            subject,
            Similarity.between(guess, self.template.points, mirrored).rotation,
            to_unit,
            image,
            pins,
            neighbours,
        )

    def about(self, mean: FloatArray, mirrored: bool) -> ObjectAtlas:
        """Returns the atlas whose template, and whose model's mean, are these points of one individual."""
        template, shapes = self.template.points, self.reference.shapes
        on_template = turned_onto(preshapes(mean), centred(template), mirrored) * np.linalg.norm(centred(template))
        model_mean = turned_onto(preshapes(mean), self.reference.mean, mirrored).ravel()
        reference = replace(self.reference, shapes=replace(shapes, mean=model_mean))
        return replace(self, template=self.template.moved(on_template + template.mean(axis=0)), reference=reference)


@dataclass(frozen=True)
class Atlas:
    objects: dict[str, ObjectAtlas]
    poses: dict[str, PoseReference]  # of each object
    complex_poses: PoseReference | None
    points: FloatArray  # (points, dim): the templates, as they lie where a whole subject's pose is searched
    has_joints: bool = False  # if so, a posture can pass for the other hand

    @classmethod
    def of(
        cls,
        objects: dict[str, ObjectAtlas],
        points: Mapping[str, FloatArray],
        rotations: FloatArray,
        shared_pose: bool,
        has_joints: bool = False,
    ) -> Atlas:
        """Returns the atlas of a cohort, from its points on each object and its rotations as `Registered` has them.

        The points are in the subjects' own spaces.
        """
        known = evenly_chosen(len(rotations), KNOWN_POSES)
        matcher = next(iter(objects.values())).matcher
        rotations = rotations[known]
        exemplars = evenly_chosen(len(known), EXEMPLARS)
        hands = np.linalg.det(rotations) < 0
        points = {name: points[name][known] for name in objects}
        shapes = {
            name: list(map(atlas.shape, points[name][exemplars], hands[exemplars])) for name, atlas in objects.items()
        }

        def reference(
            template: list[Shape], members: list[list[Shape]], places: FloatArray, shared: bool
        ) -> PoseReference:
            goal = centred(np.vstack([shape.points for shape in template]))
            attitudes = np.array(
                [
                    best_rotation(subject_places, goal, hand)
                    for subject_places, hand in zip(centred(places), hands, strict=True)
                ]
            )
            search = matcher.pose_search(template)
            return PoseReference.of(search, template, members, attitudes[exemplars], attitudes, shared)

        laid: FloatArray = np.broadcast_to(np.eye(rotations.shape[1]), rotations.shape)
        whole = None
        mean = next(iter(objects.values())).template.points
        if len(objects) > 1:
            together = np.hstack([*points.values()])
            mean = generalised_procrustes(together @ rotations.mT).mean(axis=0)
            template = moved_together([atlas.template for atlas in objects.values()], mean)
            whole = reference(template, list(map(list, zip(*shapes.values(), strict=True))), together, shared_pose)
            laid, hands, _ = within_complex(matcher, rotations, "auto")
        poses = {
            name: reference(
                [atlas.template],
                [[shape] for shape, _ in map(at_unit_size, shapes[name], laid[exemplars])],
                points[name] @ laid.mT,
                atlas.shared_pose,
            )
            for name, atlas in objects.items()
        }
        return cls(objects, poses, whole, mean, has_joints)

    def register(
        self,
        subject: Subject,
        rule: PoseRule = "auto",
        landmarks: NamedPlaces | None = None,
        pose: FloatArray | None = None,
    ) -> Registered:
        """Returns the subject's pose and corresponding points.

        It is a pure function of a subject that has been made like the templates. A stated `pose` is the rotation that
        lays it on `points`, and none is then searched for.
        """
        shapes, mirrored = subject.shapes, subject.mirrored
        laid = np.eye(subject.dim)
        whole = None
        objects = {}
        pins_by_object = {
            name: atlas.pins_at(landmarks[name] if landmarks else {}) for name, atlas in self.objects.items()
        }
        (name, atlas), *_ = self.objects.items()
        is_stated = pose is not None or pins_by_object[name].vertices
        if getattr(atlas.matcher, "is_quick", False) and not is_stated:
            return self._quickly_registered(subject, name, rule)
        if self.complex_poses:
            marks = self._marks_on_complex([*shapes.values()], pins_by_object)
            whole = decided(self.complex_poses, [*shapes.values()], rule, mirrored, marks, pose)
            matcher = next(iter(self.objects.values())).matcher
            (laid,), (mirrored,), object_rule = within_complex(matcher, whole.pose.rotation[None], rule)
            is_open = subject.mirrored is None and pose is None and marks is None and rule != "keep"
            if self.has_joints and is_open and self._objects_are_against(shapes, laid, mirrored):
                return self.register(replace(subject, mirrored=not whole.pose.mirrored), rule, landmarks)
            rule = object_rule
        for name, atlas in self.objects.items():
            shape, to_unit = at_unit_size(shapes[name], laid)
            pins = pins_by_object[name]
            marks = (to_unit(pins.places), atlas.template.points[list(pins.vertices)]) if pins.vertices else None
            decision = decided(self.poses[name], [shape], rule, mirrored, marks, None if whole else pose)
            neighbours = subject.objects[name].neighbours
            if atlas.neighbourhood and rule != "keep" and not marks and (whole or pose is None):
                contacts = Contacts.of(shape, {label: to_unit(points) for label, points in neighbours.items()})
                decision = atlas.neighbourhood.decided(decision, contacts, samples_of(atlas.template))
            points = atlas.points_on(shape, decision.pose.rotation, to_unit, subject.image, pins, neighbours)
            gap = gap_between(shapes[name], atlas.shape(points))
            objects[name] = RegisteredObject(points, decision.notes, gap, pose_probability=decision.probability)
        return Registered.posed(subject, (whole or decision).pose.rotation, objects, whole or decision, self.objects)

    def _quickly_registered(self, subject: Subject, name: str, rule: PoseRule) -> Registered:
        """Returns a closed outline at equal steps. It may be mirrored only if some of the cohort were."""
        atlas, prior, outline = self.objects[name], self.poses[name].prior, subject.shapes[name]
        assert isinstance(outline, Outline)
        hands = (False, True) if subject.mirrored is None and prior.has_mirrored else (bool(subject.mirrored),)
        prior = replace(prior, spread=np.inf) if rule == "free" else prior
        points, decision = quick_match(atlas.template.points, outline, hands, None if rule == "keep" else prior)
        gap = gap_between(outline, atlas.shape(points))
        objects = {name: RegisteredObject(points, decision.notes, gap, pose_probability=decision.probability)}
        return Registered.posed(subject, decision.pose.rotation, objects, decision, self.objects)

    def _objects_are_against(self, shapes: Mapping[str, Shape], laid: FloatArray, mirrored: bool) -> bool:
        """Returns whether most objects, each by itself, are of the other hand than the whole was taken to be."""
        decisions = (
            poses.decision([at_unit_size(shapes[name], laid)[0]], "free", None) for name, poses in self.poses.items()
        )
        return outvoted([decision.is_surely_not(mirrored) for decision in decisions])

    def _marks_on_complex(self, shapes: Sequence[Shape], pins: Mapping[str, Pins]) -> Marks | None:
        """Returns the pinned places on a whole complex and on the templates, each centred and of unit radius."""
        if not any(object_pins.vertices for object_pins in pins.values()):
            return None
        templates = moved_together([atlas.template for atlas in self.objects.values()], self.points)
        rows = [row for row in zip(pins.values(), templates, strict=True) if row[0].vertices]
        places = np.vstack([object_pins.places for object_pins, _ in rows])
        targets = np.vstack([template.points[list(object_pins.vertices)] for object_pins, template in rows])
        to_unit, template_to_unit = (Similarity.about(*joint_centre_and_radius(side)) for side in (shapes, templates))
        return to_unit(places), template_to_unit(targets)
