"""Which pixels or voxels lie inside a closed outline or surface."""

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray
from morphfield.geometry.shape import Shape
from morphfield.geometry.volume import Volume

# Keeps the rays off vertices and edges that lie exactly on the grid.
_NUDGE = np.array([1.234567e-7, 2.718281e-7, 3.141592e-7])


def grid_around(points: FloatArray, spacing: float | FloatArray, margin: int = 3) -> Volume:
    """Returns an empty grid along the axes that holds `points`, with `margin` voxels to spare on every side."""
    steps = np.broadcast_to(spacing, points.shape[1]).astype(float)
    shape = np.ceil(np.ptp(points, axis=0) / steps).astype(int) + 2 * margin + 1
    return Volume(np.zeros(shape, np.uint8), np.diag(steps), points.min(axis=0) - margin * steps)


def inside(shape: Shape, grid: Volume) -> BoolArray:
    """Returns whether each voxel's centre lies inside a closed shape.

    A ray along the last axis adds up the crossings of the boundary, with their signs.
    """
    size = np.array(grid.values.shape)
    corners = (grid.to_indices(shape.points) + _NUDGE[: len(size)])[shape.cells]
    cell, rays = _rays_near(corners[..., :-1], size[:-1])
    flat = corners[cell, :, :-1] - rays[:, None]
    if len(size) == 2:
        weights = flat[:, ::-1, 0] * [1, -1]
    else:
        (x, y), (next_x, next_y) = flat[:, [1, 2, 0]].T, flat[:, [2, 0, 1]].T
        weights = (x * next_y - y * next_x).T
    hit = (weights > 0).all(axis=1) | (weights < 0).all(axis=1)
    totals = weights[hit].sum(axis=1)
    depths = (weights[hit] * corners[cell[hit], :, -1]).sum(axis=1) / totals
    windings = np.zeros((*size[:-1], size[-1] + 1), np.int8)
    np.add.at(
        windings, (*rays[hit].T, np.clip(np.ceil(depths), 0, size[-1]).astype(int)), np.sign(totals).astype(np.int8)
    )
    return windings.cumsum(axis=-1, dtype=np.int8)[..., :-1] != 0


def _rays_near(corners: FloatArray, size: IntArray) -> tuple[IntArray, IntArray]:
    """Returns the cell and the ray of every pair in which the ray passes through the cell's bounding box."""
    low = np.clip(np.ceil(corners.min(axis=1)), 0, size).astype(int)
    spans = np.clip(np.ceil(corners.max(axis=1)), 0, size).astype(int) - low
    counts = spans.prod(axis=1)
    cell = np.repeat(np.arange(len(corners)), counts)
    within = np.arange(len(cell)) - np.repeat(counts.cumsum() - counts, counts)
    return cell, low[cell] + np.column_stack(np.divmod(within, spans[cell, -1]))[:, -len(size) :]


def voxelised(shape: Shape, spacing: float | FloatArray = 1.0) -> Volume:
    """Returns the mask of a closed shape, with a margin of three voxels."""
    grid = grid_around(shape.points, spacing)
    return Volume(inside(shape, grid).astype(np.uint8), grid.axes, grid.origin)
