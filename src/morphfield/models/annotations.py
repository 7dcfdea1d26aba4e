"""What a study keeps on its template: landmarks, painted regions, values and measures. None is of one subject."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.constructs import Point
from morphfield.models.measures import Construction, Measures
from morphfield.models.places import Patch, Place, are_regions

# Shapes are measured this many at a time, since a region holds its cells' corners for each.
BATCH = 64


@dataclass(frozen=True)
class Annotations:
    landmarks: dict[str, Place] = field(default_factory=dict)
    regions: dict[str, Patch] = field(default_factory=dict)
    arrays: dict[str, FloatArray] = field(default_factory=dict)  # what was painted, at the points
    recipes: Measures = field(default_factory=Measures)

    def __bool__(self) -> bool:
        return bool(self.landmarks or self.arrays)

    @property
    def measures(self) -> list[str]:
        return list(self.recipes.measures)

    def without_values(self) -> Annotations:
        """Returns all but the arrays that are not regions, since those may be one subject's own numbers."""
        return replace(self, arrays={name: values for name, values in self.arrays.items() if are_regions(values)})

    def landmarks_on(self, points: FloatArray) -> FloatArray:
        """Returns the landmarks (..., landmarks, dim) of shapes with these points (..., points, dim)."""
        places = [place.on(points) for place in self.landmarks.values()]
        return np.stack(places, axis=-2) if places else points[..., :0, :]

    def landmark_table(self, points: Mapping[str, FloatArray]) -> pd.DataFrame:
        """Returns the landmarks of the shapes with these ids, as landmarks.csv has them."""
        places = self.landmarks_on(np.array(list(points.values())))
        rows = pd.MultiIndex.from_product([list(points), list(self.landmarks)], names=["id", "landmark"])
        return pd.DataFrame(places.reshape(-1, places.shape[-1]), rows, list("xyz"[: places.shape[-1]]))

    def construction(
        self, points: FloatArray, given: Mapping[str, FloatArray] | None = None, checked: bool = False
    ) -> Construction:
        """Returns the constructs on shapes (shapes, points, dim). `given` places (shapes, dim) overrule landmarks."""
        places = {name: place.on(points) for name, place in self.landmarks.items()} | dict(given or {})
        return self.recipes.on(points, {name: Point(place) for name, place in places.items()} | self.regions, checked)

    def measured(self, points: FloatArray | Sequence[FloatArray]) -> FloatArray:
        """Returns the measures (shapes, measures) of shapes with these points, in any pose and either hand."""
        values = np.zeros((len(points), len(self.measures)))
        for start in range(0, len(points) if self.measures else 0, BATCH):
            batch = self.construction(np.asarray(points[start : start + BATCH])).values()
            values[start : start + BATCH] = np.column_stack(list(batch.values()))
        return values
