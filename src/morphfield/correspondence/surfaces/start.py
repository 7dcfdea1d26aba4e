"""The start for surfaces: the template is fitted to each subject, stiff at first and then supple."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.procrustes import generalised_procrustes
from morphfield.geometry.similarity import Similarity
from morphfield.registration.nonrigid_icp import NO_PINS, Pins, nonrigid_icp_step
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pose import Pose, PoseOptions
from morphfield.registration.rigid import mismatch, search_pose
from morphfield.registration.template import Stiffness, Template
from morphfield.work import Map


def fitted_template(
    template: Template,
    coarse: Sequence[Stiffness],
    fine: Sequence[Stiffness],
    subject: OrientedPoints,
    pins: Pins = NO_PINS,
) -> Mesh:
    """On a posed subject of unit radius."""
    mesh = template.mesh
    for number, stiffness in enumerate((*coarse, *fine)):
        mesh = nonrigid_icp_step(template, mesh, subject, stiffness, number >= len(coarse), pins)
    return mesh


def mean_template(
    template: Template, steps: Sequence[Stiffness], subjects: Sequence[OrientedPoints], vertices: int, map_: Map
) -> Template:
    """The mean of posed subjects, evenly triangulated."""
    fitted = map_("Making the template", partial(fitted_template, template, steps, ()), subjects)
    mean = generalised_procrustes(np.array([mesh.points for mesh in fitted])).mean(axis=0)
    return Template.of(template.mesh.moved(mean), vertices)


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


@dataclass(frozen=True)
class SurfacePoseSearch:
    """The pose search on surfaces of unit radius."""

    steps: Sequence[Stiffness]  # by which their mean is made

    def poses(self, template: Template, subject: OrientedPoints) -> PoseOptions[Pose]:
        return search_pose(template.samples, subject)

    def pose_at(self, template: Template, subject: OrientedPoints, rotation: FloatArray) -> Pose:
        return Pose(rotation, mismatch(template.samples, subject.turned(rotation)), strayed=False)

    def turned(self, template: Template, rotation: FloatArray) -> Template:
        return Template(template.mesh.transformed(Similarity.turning(rotation)))

    def mean(
        self, template: Template, subjects: Sequence[OrientedPoints], poses: Sequence[Pose], map_: Map
    ) -> Template:
        posed = [subject.turned(pose.rotation) for subject, pose in zip(subjects, poses, strict=True)]
        return mean_template(template, self.steps, posed, len(template.mesh.points), map_)
