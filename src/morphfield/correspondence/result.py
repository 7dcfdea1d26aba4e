"""What a driver hands back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from morphfield.correspondence.objective import Reference
from morphfield.correspondence.pose_choice import PoseChoice
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray
from morphfield.imaging.features import ImageFeatures


@dataclass(frozen=True)
class ImageEffect:
    features: ImageFeatures
    seen: BoolArray  # (subjects,): whose image showed anything
    shape_only: FloatArray  # (subjects, points, dim): the points before the images had their say


@dataclass(frozen=True)
class Matched:
    """Corresponding points on subjects that were centred, brought to unit radius, and then posed."""

    points: FloatArray  # (subjects, points, dim)
    cells: IntArray  # segments or triangles, shared by all
    baseline: FloatArray  # what the `equal` method gives
    choice: PoseChoice[Any]
    reference: Reference
    costs: dict[str, float]
    template: FloatArray  # (points, dim): what a new subject would be matched to
    anchors: tuple[int, ...] = ()  # the point that each landmark pins
    images: ImageEffect | None = None
