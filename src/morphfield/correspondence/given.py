"""Points that already correspond: only pose and hand are left to find."""

from __future__ import annotations

import numpy as np

from morphfield.correspondence.objective import Objective, Parameterisation
from morphfield.correspondence.pose_choice import choose_poses
from morphfield.correspondence.result import Matched
from morphfield.correspondence.settings import Settings
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.procrustes import preshapes, turned_onto
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import axis_mirrors, best_rotation, rotation_angle
from morphfield.registration.pose import SAME_POSE, Pose, PoseOptions


def match_given(shapes: list[Shape], cut: float, settings: Settings) -> Matched:
    """For shapes with the same points and cells, centred and of unit radius."""
    given = np.array([shape.points for shape in shapes])
    units = preshapes(given)
    hands = np.zeros(len(units), dtype=bool) if settings.mirrored is None else settings.mirrored
    first = int(hands.argmin())
    template = units[first] @ axis_mirrors(settings.dim)[0] if hands[first] else units[first]
    if settings.mirrored is None and (np.linalg.det(best_rotation(units, template, None)) < 0).mean() > 0.5:
        template = template @ axis_mirrors(settings.dim)[0]
    template = preshapes(turned_onto(units, template, None).mean(axis=0))

    choice = choose_poses([given_pose_options(unit, template) for unit in units], settings.pose, settings.mirrored)
    points = np.array([each @ pose.rotation.T for each, pose in zip(given, choice.poses, strict=True)])
    cells = shapes[0].cells
    if isinstance(shapes[0], Mesh):
        closed = not len(shapes[0].topology.border)
        if Mesh.of(points[0], cells).signed_volume < 0 if closed else choice.poses[0].mirrored:
            cells = cells[:, ::-1]

    nothing = np.zeros((given.shape[1], 0))
    parameterisations = [Parameterisation(each, nothing, nothing) for each in points]
    objective = Objective(cut, 0.0, nothing, np.zeros(0))
    costs = {"description_length": objective.costs(parameterisations)["description_length"]}
    return Matched(
        points, cells, points, choice, objective.freeze(parameterisations), costs, template * np.sqrt(len(template))
    )


def given_pose_options(shape: FloatArray, template: FloatArray) -> PoseOptions[Pose]:
    def pose(mirrored: bool, lying: FloatArray) -> Pose:
        rotation = best_rotation(shape, template, mirrored)
        strayed = bool(rotation_angle(rotation @ lying).min() > SAME_POSE)
        return Pose(rotation, float(((shape @ rotation.T - template) ** 2).sum()), strayed)

    dim = shape.shape[1]
    both = pose(False, np.eye(dim)[None]), pose(True, axis_mirrors(dim))
    return PoseOptions.of(both, both)
