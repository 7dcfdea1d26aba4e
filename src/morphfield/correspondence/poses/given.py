"""The candidate poses of points that already correspond: Procrustes analysis gives one for each hand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray, centred, evenly_chosen, rms_radius
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import best_rotation
from morphfield.registration.pose import PoseCandidate, are_alike, lying_poses

MOST_POINTS = 256
# The residuals count as this many independent numbers, if the points have that many degrees of freedom.
WEIGHT = 12


@dataclass(frozen=True)
class GivenPoseSearch:
    """A subject and a template are both points (points, dim), centred and of unit radius."""

    points: int
    dim: int

    @property
    def weights(self) -> tuple[float, ...]:
        return (float(np.clip(self.points * self.dim - (4 if self.dim == 2 else 7), 1, WEIGHT)),)

    def sampled(self, shapes: Sequence[Shape]) -> FloatArray:
        points = np.vstack([shape.points for shape in shapes])
        return _at_unit_size(points[evenly_chosen(len(points), MOST_POINTS)])

    def most_typical(self, subjects: Sequence[FloatArray]) -> int:
        chosen = evenly_chosen(len(subjects), 30)
        sample = np.array(subjects)[chosen]
        overlaps = np.linalg.svd(sample[:, None].mT @ sample, compute_uv=False).sum(axis=2)
        return chosen[int(np.median(overlaps, axis=1).argmax())]

    def template_of(self, subject: FloatArray) -> FloatArray:
        return subject

    def candidates(self, template: FloatArray, may_turn: bool, subject: FloatArray) -> list[PoseCandidate]:
        """Returns the best pose of each hand. Turning is always allowed, since it leaves which point is which."""
        return [self._procrustes_pose(template, subject, mirrored) for mirrored in (False, True)]

    def candidate_at(self, template: FloatArray, subject: FloatArray, rotation: FloatArray) -> PoseCandidate:
        return self._procrustes_pose(template, subject, bool(np.linalg.det(rotation) < 0))

    def _procrustes_pose(self, template: FloatArray, subject: FloatArray, mirrored: bool) -> PoseCandidate:
        rotation = best_rotation(subject, template, mirrored)
        as_it_lies = bool(are_alike(rotation, lying_poses(self.dim)).any())
        return PoseCandidate(rotation, rotation, as_it_lies, ((subject @ rotation.T - template).ravel(),))

    def turned(self, template: FloatArray, rotation: FloatArray) -> FloatArray:
        return template @ rotation.T

    def mean(self, template: FloatArray, poses: Sequence[PoseCandidate]) -> FloatArray:
        return _at_unit_size(template + np.mean([pose.description[0] for pose in poses], axis=0).reshape(-1, self.dim))


def _at_unit_size(points: FloatArray) -> FloatArray:
    return centred(points) / rms_radius(points)
