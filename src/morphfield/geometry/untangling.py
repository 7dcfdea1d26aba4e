"""Repairing a shape that passes through itself, with the help of one that does not."""

import numpy as np

from morphfield.geometry.contact import evened
from morphfield.geometry.intersections import crossing_cells
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity

MOST_STEPS = 60


def untangled(shape: Shape, mean: Shape) -> Shape | None:
    """Returns the shape without self-intersections, or None if they cannot be removed.

    Around each place where it passes through itself, its detail is drawn towards that of the `mean`, whose points
    correspond to its own. If the mean passes through itself too, as given points in no order do, there is nothing to
    check, and the shape is returned as it is.
    """
    pairs = crossing_cells(shape)
    if not len(pairs) or len(crossing_cells(mean)):
        return shape
    usual = Similarity.between(mean.points, shape.points)(mean.points)
    for _ in range(MOST_STEPS):
        is_crossing = np.isin(np.arange(len(usual)), shape.cells[pairs])
        shares = np.minimum(3 * evened(is_crossing.astype(float), shape.cells), 1)
        offsets = shape.points - usual
        smooth = np.column_stack([evened(axis, shape.cells, passes=6) for axis in offsets.T])
        shape = shape.moved(shape.points + 0.5 * shares[:, None] * (0.9 * smooth - offsets))
        pairs = crossing_cells(shape)
        if not len(pairs):
            return shape
    return None
