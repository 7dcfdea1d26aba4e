"""Numbers that a study holds at each point of each subject, such as a wall's width."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from morphfield.analysis.linear_model import person_means
from morphfield.geometry.arrays import FloatArray, IntArray

INTENSITY, WIDTH, JACOBIAN = "intensity", "width", "jacobian"


@dataclass(frozen=True)
class PointValues:
    """One quantity at the corresponding points. NaN is a value that could not be taken."""

    source: str  # intensity, width, jacobian, or the name of an array on the inputs
    depth: float | None = None  # of an intensity, in the study's unit
    by_id: dict[str, FloatArray] = field(default_factory=dict)  # (points,)
    norm: FloatArray | None = None  # (3, points), in a shared model: the mean, the SD and the count of individuals

    def rows(self, ids: Sequence[str], points: int) -> FloatArray:
        """Returns the values of these subjects, (subjects, points)."""
        return np.reshape([self.by_id.get(id_, np.full(points, np.nan)) for id_ in ids], (len(ids), points))

    def at(self, chosen: Callable[[FloatArray], FloatArray]) -> PointValues:
        """Returns the subjects' values at the points that `chosen` keeps."""
        return replace(self, by_id={id_: chosen(row) for id_, row in self.by_id.items()})

    def pooled(self, ids: Sequence[str], persons: IntArray, fewest: int) -> PointValues:
        """Returns only the mean and spread, at the points where `fewest` individuals or more have a value."""
        rows = self.rows(ids, len(next(iter(self.by_id.values()))))
        is_known = np.isfinite(rows)
        shares = person_means(is_known.astype(float), persons)
        counts = (shares > 0).sum(axis=0)

        def mean_of(values: FloatArray) -> FloatArray:
            by_person = person_means(np.where(is_known, values, 0), persons) / np.maximum(shares, 1e-300)
            return by_person.sum(axis=0) / np.maximum(counts, 1)

        mean = mean_of(rows)
        spread = np.sqrt(mean_of((rows - mean) ** 2) * counts / np.maximum(counts - 1, 1))
        return replace(self, by_id={}, norm=np.where(counts >= fewest, [mean, spread, counts], np.nan))
