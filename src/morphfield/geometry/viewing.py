"""Directions to look from. A view's rows point to the right, up, and towards the eye."""

from __future__ import annotations

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Shape


def view_from(towards: FloatArray, *rights: FloatArray) -> FloatArray:
    """With the first of these directions that is not along the line of sight pointing to the right."""
    towards = unit(towards)
    right = next(
        unit(own - (own @ towards) * towards) for own in (*rights, *np.eye(3)) if abs(unit(own) @ towards) < 0.8
    )
    return np.array([right, np.cross(towards, right), towards])


def broadest_view(points: FloatArray) -> FloatArray:
    """Of centred points, with their length across the picture."""
    if points.shape[1] == 2:
        return np.eye(2)
    longest, middle = np.linalg.eigh(points.T @ points)[1].T[[2, 1]]
    return np.array([longest, middle, np.cross(longest, middle)])


def line_of_sight(shape: Shape, point: int) -> FloatArray:
    """From this point outward: as near to its normal as can be, with nothing in the way."""
    normal, offsets = shape.vertex_normals[point], shape.points - shape.points[point]
    if not isinstance(shape, Mesh):
        return normal
    edge, tried = (
        np.sqrt(shape.area / len(shape.points)),
        unit(normal + 0.9 * np.random.default_rng(0).normal(size=(80, 3))),
    )
    tried = np.vstack([normal, tried[tried @ normal > 0.3]])
    ahead = offsets @ tried.T
    blocked = ((ahead > 2 * edge) & (dots(offsets, offsets)[:, None] - ahead**2 < (1.5 * edge) ** 2)).any(axis=0)
    return tried[(tried @ normal - blocked).argmax()]
