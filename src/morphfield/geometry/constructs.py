"""Points, spheres, lines and planes that are fitted to places, and the distances and angles between them.

Every array has a first axis of shapes, so that a cohort is measured at once. Angles are in degrees.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots, lengths, unit

SPHERE_STEPS = 6


@dataclass(frozen=True)
class Point:
    centre: FloatArray  # (shapes, dim)


@dataclass(frozen=True)
class Sphere(Point):
    """A sphere, or in 2D a circle. Where a point is wanted, it stands for its centre."""

    radius: FloatArray  # (shapes,)


@dataclass(frozen=True)
class Line:
    start: FloatArray  # (shapes, dim)
    end: FloatArray

    @property
    def direction(self) -> FloatArray:
        return unit(self.end - self.start)

    def pointing(self, way: FloatArray) -> Line:
        """Returns the line, reversed on the shapes where it runs against `way` (shapes, dim)."""
        agrees = dots(self.end - self.start, way)[:, None] >= 0
        return Line(np.where(agrees, self.start, self.end), np.where(agrees, self.end, self.start))


@dataclass(frozen=True)
class Plane:
    start: FloatArray  # (shapes, 3): a point in it
    direction: FloatArray  # its unit normal, of either sign
    reach: FloatArray  # (shapes,): how far its places spread, for drawing


@dataclass(frozen=True)
class Cloud:
    """Weighted places, to which a construct is fitted."""

    places: FloatArray  # (shapes, places, dim)
    weights: FloatArray  # (shapes, places), adding up to one

    @classmethod
    def at(cls, place: FloatArray) -> Cloud:
        return cls(place[:, None], np.ones((len(place), 1)))

    @classmethod
    def pooled(cls, clouds: list[Cloud]) -> Cloud:
        """Returns the clouds as one, in which each has the same weight."""
        return cls(
            np.hstack([cloud.places for cloud in clouds]), np.hstack([cloud.weights for cloud in clouds]) / len(clouds)
        )

    @property
    def centre(self) -> FloatArray:
        return np.einsum("sp,spd->sd", self.weights, self.places)

    def principal_axes(self) -> tuple[FloatArray, FloatArray]:
        """Returns the spreads (shapes, dim), the least first, and their directions as columns (shapes, dim, dim)."""
        offsets = self.places - self.centre[:, None]
        variances, axes = np.linalg.eigh((offsets * self.weights[..., None]).mT @ offsets)
        return np.sqrt(np.maximum(variances, 0)), axes

    def line_along(self, direction: FloatArray, through: FloatArray) -> Line:
        """Returns the part of a line that the places span."""
        heights = dots(self.places - through[:, None], direction[:, None])
        return Line(*(through + end[:, None] * direction for end in (heights.min(axis=1), heights.max(axis=1))))

    def line(self) -> Line:
        """Returns the least-squares line, pointing either way."""
        return self.line_along(self.principal_axes()[1][..., -1], self.centre)

    def plane(self) -> Plane:
        """Returns the least-squares plane."""
        spreads, axes = self.principal_axes()
        return Plane(self.centre, axes[..., 0], 1.5 * lengths(spreads))

    def sphere(self) -> Sphere:
        """Returns the sphere with the least squared distance from the places, starting from the algebraic fit."""
        origin = self.centre
        scale = np.maximum(lengths(self.places - origin[:, None]).max(axis=1), 1e-300)[:, None]
        places = (self.places - origin[:, None]) / scale[:, None]
        centre = self._solved(2 * places, dots(places, places))[:, :-1]
        for _ in range(SPHERE_STEPS):
            spokes = places - centre[:, None]
            centre = centre + self._solved(unit(spokes), lengths(spokes))[:, :-1]
        return Sphere(origin + scale * centre, dots(self.weights, scale * lengths(places - centre[:, None])))

    def looseness(self, sphere: Sphere) -> FloatArray:
        """Returns how far the sphere's centre moves for an error of one in each place, at worst, (shapes,)."""
        spokes = Cloud(unit(self.places - sphere.centre[:, None]), self.weights)
        places = 1 / (self.weights**2).sum(axis=1)
        return 1 / np.maximum(spokes.principal_axes()[0][:, 0] * np.sqrt(places), 1e-12)

    def _solved(self, columns: FloatArray, values: FloatArray) -> FloatArray:
        """Returns the weighted least-squares slopes of `values` on the columns, and then the intercept."""
        design = np.concatenate([columns, np.ones_like(columns[..., :1])], axis=-1)
        weighted = (design * self.weights[..., None]).mT
        return (np.linalg.pinv(weighted @ design, 1e-12, hermitian=True) @ (weighted @ values[..., None]))[..., 0]


def _across(vectors: FloatArray, direction: FloatArray) -> FloatArray:
    """Returns the part of each vector that is at right angles to a unit direction."""
    return vectors - dots(vectors, direction)[:, None] * direction


def distance_between(first: Point | Line, second: Point | Line | Plane) -> FloatArray:
    """Returns the shortest distance, (shapes,). Lines and planes have no ends, and a plane takes only a point."""
    if isinstance(first, Line):
        assert isinstance(second, Line)
        slant = _across(second.direction, first.direction)
        slant = np.where(lengths(slant)[:, None] > 1e-9, unit(slant), 0)
        return lengths(_across(_across(second.start - first.start, first.direction), slant))
    if isinstance(second, Point):
        return lengths(first.centre - second.centre)
    offsets = first.centre - second.start
    if isinstance(second, Line):
        return lengths(_across(offsets, second.direction))
    return np.abs(dots(offsets, second.direction))


def angle_between(
    first: Line | Plane, second: Line | Plane, about: Line | Plane | None = None, towards: Point | None = None
) -> FloatArray:
    """Returns the angle, (shapes,): up to 180° between lines, and up to 90° with a plane, which has to come first.

    With `about`, lines are projected along that line or onto that plane. With `towards`, the angle is positive where
    the second line leans to that point's side of the first, seen from the second's start. A mirror keeps that sign.
    """
    one, other = first.direction, second.direction
    if about is not None:
        one, other = (unit(_across(direction, about.direction)) for direction in (one, other))
    lean = _across(other, one)
    along, across = dots(one, other), lengths(lean)
    if isinstance(second, Plane):
        return np.degrees(np.arctan2(across, np.abs(along)))
    if isinstance(first, Plane):
        side = np.sign(along if towards is None else dots(towards.centre - first.start, one))
        return np.degrees(np.arctan2(side * along, across))
    if towards is not None:
        across = np.where(dots(lean, towards.centre - second.start) < 0, -across, across)
    return np.degrees(np.arctan2(across, along))
