"""The start for surfaces: the template is fitted to each subject, stiff at first and then supple."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.procrustes import generalised_procrustes
from morphfield.geometry.similarity import Similarity
from morphfield.registration.nonrigid_icp import NO_PINS, Pins, nonrigid_icp_step
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pose import Pose, PoseOptions
from morphfield.registration.rigid import mismatch, search_pose
from morphfield.registration.template import SUPPLE, Stiffness, Template
from morphfield.work import Map

# Bending leads throughout: a part may grow or swing as a whole, but keeps its own proportions.
COARSE = tuple(Stiffness(*s) for s in [(0.3, 0.3), (0.3, 0.3), (0.1, 0.16), (0.04, 0.1), (0.02, 0.06), (0.01, 0.035)])
FINE = (Stiffness(0.005, 0.02), SUPPLE, SUPPLE)


def register(template: Template, fine: bool, subject: OrientedPoints, pins: Pins = NO_PINS) -> FloatArray:
    """The template's vertices on a posed subject of unit radius."""
    mesh = template.mesh
    for stiffness in COARSE + FINE * fine:
        mesh = nonrigid_icp_step(template, mesh, subject, stiffness, stiffness in FINE, pins)
    return mesh.points


def mean_template(template: Template, subjects: Sequence[OrientedPoints], vertices: int, map_: Map) -> Template:
    """The mean of posed subjects, evenly triangulated."""
    fitted = map_("Making the template", partial(register, template, False), subjects)
    return Template.of(template.mesh.moved(generalised_procrustes(np.array(fitted)).mean(axis=0)), vertices)


def most_typical(subjects: Sequence[OrientedPoints]) -> int:
    """By extents, distances from the centre and area, which no pose changes."""
    traits = np.array(
        [
            [
                *np.sqrt(np.maximum(np.linalg.eigvalsh(np.cov(subject.points.T)), 0)),
                *np.quantile(lengths(subject.points), [0.1, 0.5, 0.9]),
                np.log(subject.reach),
            ]
            for subject in subjects
        ]
    )
    return int(lengths(traits - np.median(traits, axis=0)).argmin())


class SurfaceMatcher:
    """The pose search on surfaces of unit radius."""

    def search(self, template: Template, subject: OrientedPoints) -> PoseOptions[Pose]:
        return search_pose(template.samples, subject)

    def pose_at(self, template: Template, subject: OrientedPoints, rotation: FloatArray) -> Pose:
        return Pose(rotation, mismatch(template.samples, subject.turned(rotation)), strayed=False)

    def turned(self, template: Template, rotation: FloatArray) -> Template:
        return Template(template.mesh.transformed(Similarity.turning(rotation)))

    def mean(
        self, template: Template, subjects: Sequence[OrientedPoints], poses: Sequence[Pose], map_: Map
    ) -> Template:
        posed = [subject.turned(pose.rotation) for subject, pose in zip(subjects, poses, strict=True)]
        return mean_template(template, posed, len(template.mesh.points), map_)
