"""An outline as a table of what a point sees at each fraction of its length."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from morphfield.correspondence.objective import Parameterisation, zero_where_unseen
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline, smoothed_path

TRACK_STEPS = 1024
# Images are smoother than outlines, so they are measured at fewer places.
IMAGE_STEPS = 512
# Standard deviations of the smoothing, as shares of the radius.
CURVATURE_SCALE = 0.05
POSITION_SCALE = 0.0065
# Curvature, in units of one over the radius, beyond which it counts by its logarithm.
CURVATURE_KNEE = 3.0


@dataclass(frozen=True)
class Track:
    """Position, curvature and any image features at equal steps along an outline of unit radius."""

    table: FloatArray  # (steps + 1, 2 + features), from one end to the other or once around
    closed: bool

    @classmethod
    def of(cls, outline: Outline) -> Track:
        per_length = TRACK_STEPS / outline.length
        points = outline.at(np.linspace(0, 1, TRACK_STEPS + 1))
        # One more point at each end, so that every step has a turn.
        smooth = smoothed_path(points, CURVATURE_SCALE * per_length, outline.closed, margin=1)
        steps = np.diff(smooth, axis=0) @ np.array([1, 1j])
        # The turn for each unit of the unsmoothed length stays finite at a cusp.
        curvature = np.angle(steps[1:] * steps[:-1].conj()) * per_length
        positions = smoothed_path(points, POSITION_SCALE * per_length, outline.closed, margin=0)
        return cls(np.column_stack([positions, np.arcsinh(curvature / CURVATURE_KNEE)]), outline.closed)

    @property
    def curvature(self) -> FloatArray:
        """Returns the compressed curvature (steps, 1)."""
        return self.table[:-1, 2:3]

    @property
    def sees(self) -> bool:
        """Returns whether its image features, if it has any, are known."""
        return not np.isnan(self.table).any()

    def seeing(self, invariants: FloatArray) -> Track:
        """Returns the track with these image features, which are at equal steps from 0 to 1, on their coarser grid."""
        return replace(self, table=np.hstack([self.table[:: TRACK_STEPS // IMAGE_STEPS], invariants]))

    def at(self, fractions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Returns the values (points, 2 + features) at these fractions of the length, and their derivatives."""
        steps = len(self.table) - 1
        places = (fractions % 1 if self.closed else fractions) * steps
        row = np.maximum(np.minimum(places.astype(int), steps - 1), 0)
        before = self.table.take(row, axis=0)
        rise = self.table.take(row + 1, axis=0) - before
        return before + (places - row)[:, None] * rise, zero_where_unseen(rise * steps)

    def nodes(self, fractions: FloatArray) -> FloatArray:
        """Returns the fractions as nodes (points, 1). Where a closed outline starts is no part of them."""
        start = fractions.mean() if self.closed else 0.0
        return (fractions - start)[:, None]

    def parameterisation(self, fractions: FloatArray) -> Parameterisation:
        values = self.at(fractions)[0]
        return Parameterisation(values[:, :2], self.nodes(fractions), values[:, 2:])
