"""The correspondence of two shapes, where there is no cohort to learn a model from."""

from dataclasses import replace

import numpy as np

from morphfield.correspondence.guides import Guides
from morphfield.correspondence.learning import normalised
from morphfield.correspondence.outlines.matcher import OutlineMatcher
from morphfield.correspondence.poses.boundaries import BoundaryPoseSearch
from morphfield.correspondence.poses.search import find_poses
from morphfield.correspondence.surfaces.matcher import SurfaceMatcher
from morphfield.correspondence.surfaces.sliding import settled
from morphfield.correspondence.surfaces.start import AUTO_POINTS, fitted_template
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.remesh import simplified
from morphfield.geometry.shape import Solid
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import Groomed
from morphfield.registration.pins import NO_PINS, Pins
from morphfield.registration.template import Template
from morphfield.work import serial_map


def matched_pair(
    source: Solid, target: Solid, landmarks: FloatArray, mirror: bool | None
) -> tuple[Solid, FloatArray, bool]:
    """Returns an even boundary on the source, the same points on the target, and whether the two differ in hand.

    The `landmarks` (2, landmarks, dim) are places on the source and on the target.
    """
    dim, hands = source.points.shape[1], None if mirror is None else np.array([False, mirror])
    guides = Guides(["the source", "the target"], (), landmarks, "auto", hands, [None, None])
    pair = [Groomed.of(shape.forwards()) for shape in (source, target)]
    units, guides, cut = normalised(pair, guides, np.tile(np.eye(dim), (2, 1, 1)), ())
    rotations = find_poses(BoundaryPoseSearch(dim), [[unit.shape] for unit in units], guides, serial_map).rotations
    # The source stays as it lies.
    rotations = rotations[0].T @ rotations
    start, goal = units[0].shape, units[1].shape.transformed(Similarity.turning(rotations[1]))
    even: Solid
    if isinstance(start, Mesh) and isinstance(goal, Mesh):
        even, on_goal = _on_surfaces(start, goal, guides.posed_landmarks(rotations))
    else:
        assert isinstance(start, Outline)
        # Each counts twice, since a subject is held against a model of the others, and one shape makes none.
        twice = replace(guides, names=2 * [*guides.names], landmarks=np.tile(guides.landmarks, (2, 1, 1)))
        matched = OutlineMatcher().learn(2 * units, np.tile(rotations, (2, 1, 1)), twice, cut, serial_map)
        on_start, on_goal = matched.points[:2]
        even = Outline(on_start, start.closed)
    to_source, to_target = guides.to_own
    return even.transformed(to_source), to_target(on_goal @ rotations[1]), bool(np.linalg.det(rotations[1]) < 0)


def _on_surfaces(source: Mesh, target: Mesh, landmarks: FloatArray) -> tuple[Mesh, FloatArray]:
    """Returns an even mesh on the source, which serves as the template, and its points on the posed target."""
    matcher, even = SurfaceMatcher(), simplified(source, AUTO_POINTS[0])
    template, samples, pins = Template(even), matcher.sampled(len(even.points), target), NO_PINS
    if landmarks.size:
        vertices = np.linalg.norm(even.points - landmarks[0][:, None], axis=2).argmin(axis=1)
        # A pin holds a vertex, which is a little to one side of its landmark.
        pins = Pins.of(tuple(vertices.tolist()), target.closest(landmarks[1] + even.points[vertices] - landmarks[0])[0])
    fitted = fitted_template(template, matcher.levels, samples, pins)
    return even, settled(template, samples, pins, fitted.points, matcher.last_stiffness)
