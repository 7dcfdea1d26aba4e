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
    """A cohort's landmarks, hands, images and neighbours, in the frame of its centred shapes of unit radius."""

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
        """Returns the guides taken from the subjects' own spaces by these transforms."""
        landmarks = np.array([transform(places) for transform, places in zip(to_unit, self.landmarks, strict=True)])
        neighbours = [
            {label: move(points) for label, points in labelled.items()}
            for move, labelled in zip(to_unit, self.neighbours, strict=False)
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
        near = [nearness(neighbours, self.neighbour_labels, places @ turn) for neighbours, places, turn in rows]
        return features, list(map(np.hstack, zip(invariants, near, strict=True))) if features else near

    def _invariants(
        self, rotations: FloatArray, points: Sequence[FloatArray], map_: Map
    ) -> tuple[ImageFeatures | None, list[FloatArray]]:
        """Returns the learned image features, and each subject's values at its posed `points`.

        There are none at all unless two subjects have some to compare.
        """
        if self.scales is None:
            return None, []
        to_own = [
            Similarity.turning(turn.T).then(transform) for turn, transform in zip(rotations, self.to_own, strict=True)
        ]
        raw = map_("Measuring the images", partial(boundary_invariants, self.scales), self.images, to_own, points)
        measured = [values for values in raw if values is not None]
        if len(measured) < 2:
            return None, []
        features = ImageFeatures.learn(self.scales, measured)
        return features, [features(values, len(places)) for values, places in zip(raw, points, strict=True)]
