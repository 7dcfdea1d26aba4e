"""Points that already correspond: only pose and hand are left to find."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from morphfield.correspondence.guides import Guides
from morphfield.correspondence.matcher import Correspondence, FeatureSampler
from morphfield.correspondence.objective import Objective, Parameterisation, Reference
from morphfield.correspondence.poses.given import GivenPoseSearch
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.procrustes import preshapes
from morphfield.geometry.shape import Shape
from morphfield.grooming.groomed import Groomed
from morphfield.registration.pins import Pins
from morphfield.work import Map


@dataclass(frozen=True)
class GivenMatcher:
    kind: ClassVar[str] = "given"
    takes_points_as_given: ClassVar[bool] = True
    may_confuse_parts: ClassVar[bool] = False

    def pose_search(self, shapes: Sequence[Shape]) -> GivenPoseSearch:
        return GivenPoseSearch(sum(len(shape.points) for shape in shapes), shapes[0].points.shape[1])

    def register(
        self,
        template: Shape,
        reference: Reference,
        subject: Shape,
        rotation: FloatArray,
        sample_features: FeatureSampler | None,
        pins: Pins,
    ) -> FloatArray:
        return subject.points @ rotation.T

    def learn(
        self, subjects: Sequence[Groomed], rotations: FloatArray, guides: Guides, cut: float, map_: Map
    ) -> Correspondence:
        points = np.array([subject.shape.points for subject in subjects]) @ rotations.mT
        mean = preshapes(preshapes(points).mean(axis=0))
        template = subjects[0].shape.moved(mean * np.sqrt(len(mean)))
        if isinstance(template, Mesh):
            closed = not len(template.topology.border)
            orientation = template.moved(points[0]).signed_volume if closed else np.linalg.det(rotations[0])
            if orientation < 0:
                template = template.inside_out()
        nothing = np.zeros((len(mean), 0))
        parameterisations = [Parameterisation(posed, nothing, nothing) for posed in points]
        objective = Objective(cut, 0.0, nothing, np.zeros(0))
        costs = {"description_length": objective.costs(parameterisations)["description_length"]}
        return Correspondence(points, points, template, objective.freeze(parameterisations), costs)
