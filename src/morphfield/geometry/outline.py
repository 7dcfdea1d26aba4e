"""A curve in the plane, as a polygon."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from morphfield.geometry.arrays import ComplexArray, FloatArray, IntArray, dots, lengths, sum_by, unit
from morphfield.geometry.mesh import poly_data
from morphfield.geometry.similarity import Similarity


@dataclass(frozen=True)
class Outline:
    """An outline is a sequence of points in order. A closed one does not repeat its first point."""

    points: FloatArray  # (points, 2)
    closed: bool = True

    @property
    def cells(self) -> IntArray:
        """Returns the two ends of each segment, (segments, 2)."""
        starts = np.arange(len(self.points) if self.closed else len(self.points) - 1)
        return np.stack([starts, (starts + 1) % len(self.points)], axis=1)

    @cached_property
    def path(self) -> FloatArray:
        """Returns the points as a pen would visit them, back to the start if the outline is closed."""
        return np.concatenate([self.points, self.points[:1]]) if self.closed else self.points

    @cached_property
    def segment_lengths(self) -> FloatArray:
        return lengths(np.diff(self.path, axis=0))

    @property
    def length(self) -> float:
        return float(self.segment_lengths.sum())

    @property
    def signed_area(self) -> float:
        """Returns the enclosed area, which is positive when the outline turns from the x axis towards the y axis."""
        x, y = (self.points - self.points[0]).T
        return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2

    @property
    def vertex_normals(self) -> FloatArray:
        """Returns the unit normals (points, 2), which point outward on a closed outline, whichever way it runs."""
        steps = np.diff(self.path, axis=0)
        along = sum_by(self.cells.ravel(), np.repeat(steps, 2, axis=0), len(self.points))
        return unit(along[:, ::-1] * [1, -1]) * (1 if self.signed_area >= 0 else -1)

    @property
    def vertex_areas(self) -> FloatArray:
        """Returns the length that each point stands for."""
        return np.bincount(self.cells.ravel(), np.repeat(self.segment_lengths / 2, 2)).astype(float)

    def crease_cosines(self) -> FloatArray:
        """Returns the cosine of the turn at each point of a closed outline."""
        steps = unit(np.diff(self.path, axis=0))
        return dots(steps, np.roll(steps, 1, axis=0))

    def to_pyvista(self) -> Any:
        """Returns a copy of the outline as `pyvista.PolyData`."""
        return poly_data(self.points, self.cells)

    def moved(self, points: FloatArray) -> Outline:
        """Returns the outline with these points in place of its own."""
        return replace(self, points=points)

    def bare(self) -> Outline:
        """Returns the same outline with nothing cached."""
        return replace(self)

    def centre_and_radius(self) -> tuple[FloatArray, float]:
        """Returns the centroid and root-mean-square radius of the curve itself, however its points are spaced."""
        middles = (self.path[:-1] + self.path[1:]) / 2
        centre = np.average(middles, axis=0, weights=self.segment_lengths)
        squared = dots(middles - centre, middles - centre) + self.segment_lengths**2 / 12
        return centre, float(np.sqrt(np.average(squared, weights=self.segment_lengths)))

    def at(self, fractions: FloatArray) -> FloatArray:
        """Returns the places (..., 2) at these fractions of the length, which wrap around a closed outline."""
        places = np.interp(fractions - np.floor(fractions) if self.closed else fractions, *self._fractions_and_places)
        return np.asarray(places)[..., None].view(float)

    @cached_property
    def _fractions_and_places(self) -> tuple[FloatArray, ComplexArray]:
        """Returns the fraction of the length at each point of the path, and those points as complex numbers."""
        return np.append(0, self.segment_lengths.cumsum()) / self.length, self.path @ np.array([1, 1j])

    def resampled(self, count: int) -> Outline:
        """Returns the outline with `count` evenly spaced points."""
        return replace(self, points=self.at(np.linspace(0, 1, count, endpoint=not self.closed)))

    def reversed(self) -> Outline:
        return replace(self, points=self.points[::-1])

    def forwards(self) -> Outline:
        """Returns the outline running anticlockwise if it is closed, and unchanged if it is open."""
        return self.reversed() if self.closed and self.signed_area < 0 else self

    def transformed(self, transform: Similarity) -> Outline:
        """Returns the moved outline. A mirror also reverses it, so that it turns the same way as before."""
        moved = replace(self, points=transform(self.points))
        return moved.reversed() if transform.mirrored else moved

    def closest(self, points: FloatArray) -> tuple[FloatArray, IntArray]:
        """Returns the nearest place on the curve to each of `points` (n, 2), and the segment that it lies on."""
        import igl

        def in_space(flat: FloatArray) -> FloatArray:
            return np.pad(flat, [(0, 0), (0, 1)])

        _, segment, place = igl.point_mesh_squared_distance(in_space(points), in_space(self.points), self.cells)
        return place[:, :2], segment

    def distances(self, points: FloatArray) -> FloatArray:
        """Returns the distance from each of `points` (n, 2) to the curve."""
        return lengths(self.closest(points)[0] - points)

    def fractions_of(self, points: FloatArray) -> FloatArray:
        """Returns the fraction of the length at which the curve comes nearest to each of `points`."""
        if not len(points):
            return np.zeros(0)
        place, segment = self.closest(points)
        before = np.cumsum(self.segment_lengths) - self.segment_lengths
        return (before[segment] + lengths(place - self.points[segment])) / self.length


def smoothed_path(path: FloatArray, sigma: float, closed: bool, margin: int) -> FloatArray:
    """Returns the path smoothed by a Gaussian of `sigma` points, with `margin` further points at each end.

    An open path is continued by a half turn about each end, which keeps its ends in place.
    """
    pad = int(4 * sigma) + 2
    if closed:
        longer = np.pad(path[:-1], [(pad, pad + 1), (0, 0)], mode="wrap")
    else:
        longer = np.pad(path, [(pad, pad), (0, 0)], mode="reflect", reflect_type="odd")
    return gaussian_filter1d(longer, sigma, axis=0)[pad - margin : margin - pad]
