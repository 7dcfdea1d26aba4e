"""Measuring a correspondence against landmarks that are known to be the same places."""

from collections.abc import Sequence

import numpy as np

from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.geometry.shape import Shape, weights_at


def transfer_errors(shapes: Sequence[Shape], landmarks: Sequence[FloatArray]) -> FloatArray:
    """Returns how far each corresponded shape's landmarks lie from where the others' are carried, over its radius."""
    points = np.array([shape.points for shape in shapes])
    carried = [list(map(weights_at(shape, marks).dot, points)) for shape, marks in zip(shapes, landmarks, strict=True)]
    from_others = (np.sum(carried, axis=0) - np.einsum("ssld->sld", np.array(carried))) / (len(shapes) - 1)
    return lengths(from_others - np.array(landmarks)).mean(axis=1) / rms_radius(points)
