"""Landmarks and images, as the drivers use them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.similarity import Similarity
from morphfield.imaging.features import ImageFeatures, ImageScales, SubjectImage, boundary_invariants
from morphfield.registration.pose import Pose
from morphfield.work import Map


@dataclass(frozen=True)
class Guides:
    """What is known of the subjects beside their shapes, which are centred and of unit radius."""

    names: Sequence[str]  # for messages
    to_own: Sequence[Similarity]
    landmarks: FloatArray  # (subjects, landmarks, dim); NaN where one was not placed
    images: Sequence[SubjectImage | None] = ()
    scales: ImageScales | None = None  # None if images are not used

    def posed_landmarks(self, poses: Sequence[Pose]) -> FloatArray:
        return self.landmarks @ np.array([pose.rotation.T for pose in poses])

    def invariants(
        self, poses: Sequence[Pose], points: Sequence[FloatArray], map_: Map
    ) -> tuple[ImageFeatures | None, list[FloatArray]]:
        """Each subject's image features at its posed `points`; none at all unless two subjects have some to compare."""
        if self.scales is None:
            return None, []
        to_own = [Similarity.turning(pose.rotation.T).then(own) for pose, own in zip(poses, self.to_own, strict=True)]
        raw = map_("Measuring the images", partial(boundary_invariants, self.scales), self.images, to_own, points)
        seen = [values for values in raw if values is not None]
        if len(seen) < 2:
            return None, []
        features = ImageFeatures.learn(self.scales, seen)
        return features, [features(values, len(each)) for values, each in zip(raw, points, strict=True)]
