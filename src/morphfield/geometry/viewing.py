"""Directions to look from. A view's rows point to the right, up, and towards the eye."""

from __future__ import annotations

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Shape


def view_from(towards: FloatArray, *rights: FloatArray) -> FloatArray:
    """Returns the view (3, 3) of an eye that lies in the direction `towards`.

    The first of `rights` that is not along the line of sight points to the right.
    """
    towards = unit(towards)
    right = next(
        unit(axis - (axis @ towards) * towards) for axis in (*rights, *np.eye(3)) if abs(unit(axis) @ towards) < 0.8
    )
    return np.array([right, np.cross(towards, right), towards])


def broadest_view(points: FloatArray) -> FloatArray:
    """Returns the view that shows centred points at their broadest, with their length across the picture."""
    if points.shape[1] == 2:
        return np.eye(2)
    longest, middle = np.linalg.eigh(points.T @ points)[1].T[[2, 1]]
    return np.array([longest, middle, np.cross(longest, middle)])


def line_of_sight(shape: Shape, point: int) -> FloatArray:
    """Returns the outward direction from this point that is nearest to its normal and has nothing in the way."""
    normal, offsets = shape.vertex_normals[point], shape.points - shape.points[point]
    if not isinstance(shape, Mesh):
        return normal
    edge = np.sqrt(shape.area / len(shape.points))
    directions = unit(normal + 0.9 * np.random.default_rng(0).normal(size=(80, 3)))
    directions = np.vstack([normal, directions[directions @ normal > 0.3]])
    ahead = offsets @ directions.T
    blocked = ((ahead > 2 * edge) & (dots(offsets, offsets)[:, None] - ahead**2 < (1.5 * edge) ** 2)).any(axis=0)
    return directions[(directions @ normal - blocked).argmax()]
