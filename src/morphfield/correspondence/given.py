"""Points that already correspond: only pose and hand are left to find."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from morphfield.correspondence.guides import Guides
from morphfield.correspondence.matcher import Correspondence, Sight
from morphfield.correspondence.objective import Objective, Parameterisation, Reference
from morphfield.correspondence.pose_choice import choose_poses
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.procrustes import preshapes, turned_onto
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import axis_mirrors, best_rotation, rotation_angle
from morphfield.grooming.groomed import Groomed
from morphfield.registration.pose import SAME_POSE, Pose, PoseOptions
from morphfield.work import Map


@dataclass(frozen=True)
class GivenMatcher:
    kind: ClassVar[str] = "given"

    def poses(self, template: Shape, subject: Shape) -> PoseOptions[Pose]:
        ours, theirs, dim = preshapes(template.points), preshapes(subject.points), subject.points.shape[1]

        def pose(mirrored: bool, lying: FloatArray) -> Pose:
            rotation = best_rotation(theirs, ours, mirrored)
            strayed = bool(rotation_angle(rotation @ lying).min() > SAME_POSE)
            return Pose(rotation, float(((theirs @ rotation.T - ours) ** 2).sum()), strayed)

        both = pose(False, np.eye(dim)[None]), pose(True, axis_mirrors(dim))
        return PoseOptions.of(both, both)

    def register(
        self, template: Shape, reference: Reference, subject: Shape, pose: Pose, sight: Sight | None
    ) -> FloatArray:
        return subject.points @ pose.rotation.T

    def learn(self, subjects: Sequence[Groomed], guides: Guides, cut: float, map_: Map) -> Correspondence:
        shapes = [subject.shape for subject in subjects]
        units = preshapes(np.array([shape.points for shape in shapes]))
        hands = np.zeros(len(units), dtype=bool) if guides.mirrored is None else guides.mirrored
        first, mirror = int(hands.argmin()), axis_mirrors(units.shape[2])[0]
        mean = units[first] @ mirror if hands[first] else units[first]
        if guides.mirrored is None and (np.linalg.det(best_rotation(units, mean, None)) < 0).mean() > 0.5:
            mean = mean @ mirror
        template = shapes[0].moved(preshapes(turned_onto(units, mean, None).mean(axis=0)) * np.sqrt(len(mean)))
        choice = choose_poses([self.poses(template, shape) for shape in shapes], guides.rule, guides.mirrored)
        points = np.array([shape.points @ pose.rotation.T for shape, pose in zip(shapes, choice.poses, strict=True)])
        if isinstance(template, Mesh):
            closed = not len(template.topology.border)
            if template.moved(points[0]).signed_volume < 0 if closed else choice.poses[0].mirrored:
                template = template.inside_out()
        nothing = np.zeros((len(mean), 0))
        each, objective = (
            [Parameterisation(own, nothing, nothing) for own in points],
            Objective(cut, 0.0, nothing, np.zeros(0)),
        )
        costs = {"description_length": objective.costs(each)["description_length"]}
        return Correspondence(points, points, choice, template, objective.freeze(each), costs)
