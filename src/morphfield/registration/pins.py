"""Landmarks that hold vertices of the template."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.similarity import Similarity

# A pinned vertex is held this many times as firmly as the whole template is held to the surface.
PIN_WEIGHT = 5.0


@dataclass(frozen=True)
class Pins:
    """Pins are vertices that must lie at a subject's landmarks."""

    vertices: tuple[int, ...]
    places: FloatArray  # (pins, dim)

    @classmethod
    def of(cls, anchors: tuple[int, ...], landmarks: FloatArray) -> Pins:
        """Returns the pins for one subject's landmarks, which are NaN where missing. `anchors` has their vertices."""
        placed = ~np.isnan(landmarks[:, 0])
        return cls(tuple(compress(anchors, placed)), landmarks[placed])

    def transformed(self, transform: Similarity) -> Pins:
        return Pins(self.vertices, transform(self.places)) if self.vertices else self


NO_PINS = Pins((), np.zeros((0, 3)))
