"""What is known of subjects beside their shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from morphfield.correspondence.nearness import NeighbourPoints, nearness
from morphfield.geometry.arrays import BoolArray, FloatArray
from morphfield.geometry.similarity import Similarity
from morphfield.imaging.features import ImageFeatures, ImageScales, SubjectImage, boundary_invariants
from morphfield.options.groups import PoseRule
from morphfield.work import Map


@dataclass(frozen=True)
class Guides:
    """In the frame of the shapes, which are centred and of unit radius."""

    names: Sequence[str]  # for messages
    to_own: Sequence[Similarity]
    landmarks: FloatArray  # (subjects, landmarks, dim); NaN where one was not placed
    rule: PoseRule = "auto"
    mirrored: BoolArray | None = None  # (subjects,), or None to go by the evidence
    images: Sequence[SubjectImage | None] = ()
    scales: ImageScales | None = None  # None if images are not used
    neighbours: Sequence[NeighbourPoints] = ()
    neighbour_labels: tuple[int, ...] = ()  # those that guide the points

    def through(self, to_unit: Sequence[Similarity]) -> Guides:
        """From the subjects' own spaces."""
        landmarks = np.array([transform(own) for transform, own in zip(to_unit, self.landmarks, strict=True)])
        neighbours = [
            {k: move(points) for k, points in own.items()} for move, own in zip(to_unit, self.neighbours, strict=False)
        ]
        return replace(self, to_own=[move.inverse() for move in to_unit], landmarks=landmarks, neighbours=neighbours)

    def posed_landmarks(self, rotations: FloatArray) -> FloatArray:
        return self.landmarks @ rotations.mT

    def surroundings(
        self, rotations: FloatArray, points: Sequence[FloatArray], map_: Map
    ) -> tuple[ImageFeatures | None, list[FloatArray]]:
        """Returns what each subject has at its posed `points`: any image features, and then nearness to any neighbours.

        The list is empty if there is neither.
        """
        features, invariants = self._invariants(rotations, points, map_)
        if not self.neighbour_labels:
            return features, invariants
        rows = zip(self.neighbours, points, rotations, strict=True)
        near = [nearness(own, self.neighbour_labels, places @ turn) for own, places, turn in rows]
        return features, list(map(np.hstack, zip(invariants, near, strict=True))) if features else near

    def _invariants(
        self, rotations: FloatArray, points: Sequence[FloatArray], map_: Map
    ) -> tuple[ImageFeatures | None, list[FloatArray]]:
        """Each subject's image features at its posed `points`; none at all unless two subjects have some to compare."""
        if self.scales is None:
            return None, []
        to_own = [Similarity.turning(turn.T).then(own) for turn, own in zip(rotations, self.to_own, strict=True)]
        raw = map_("Measuring the images", partial(boundary_invariants, self.scales), self.images, to_own, points)
        seen = [values for values in raw if values is not None]
        if len(seen) < 2:
            return None, []
        features = ImageFeatures.learn(self.scales, seen)
        return features, [features(values, len(each)) for values, each in zip(raw, points, strict=True)]
