"""Landmarks: points that correspond as they are given, with no curve or surface through them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from morphfield.geometry.arrays import FloatArray, IntArray, lengths, rms_radius, unit
from morphfield.geometry.mesh import poly_data
from morphfield.geometry.similarity import Similarity


@dataclass(frozen=True)
class Points:
    points: FloatArray  # (points, dim); NaN where one is missing

    @property
    def cells(self) -> IntArray:
        return np.zeros((0, self.points.shape[1]), dtype=int)

    @property
    def vertex_normals(self) -> FloatArray:
        """Returns the directions away from the centroid, which stand in for normals as there is no boundary."""
        return unit(self.points - self.points.mean(axis=0))

    def to_pyvista(self) -> Any:
        """Returns a copy of the landmarks as `pyvista.PolyData`."""
        return poly_data(self.points, self.cells)

    def moved(self, points: FloatArray) -> Points:
        return Points(points)

    def bare(self) -> Points:
        return self

    def forwards(self) -> Points:
        return self

    def transformed(self, transform: Similarity) -> Points:
        return Points(transform(self.points))

    def centre_and_radius(self) -> tuple[FloatArray, float]:
        return self.points.mean(axis=0), float(rms_radius(self.points))

    def closest(self, points: FloatArray) -> tuple[FloatArray, IntArray]:
        """Returns the nearest landmark to each of `points`, and its number."""
        nearest = KDTree(self.points).query(points)[1]
        return self.points[nearest], nearest

    def distances(self, points: FloatArray) -> FloatArray:
        return lengths(self.closest(points)[0] - points)
