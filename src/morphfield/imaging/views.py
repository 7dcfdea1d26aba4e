"""An image seen from a model's frame, on a grid of the model's choosing and free of the scanner's gain and offset."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from morphfield.geometry.arrays import BoolArray, FloatArray, lengths
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume


def resampled(
    image: Volume, grid: Volume, to_own: Similarity, moves: FloatArray | None = None
) -> tuple[Volume, BoolArray]:
    """Returns the image on the grid, blurred first where that is the coarser, and which voxels the image covers.

    With `moves` (..., dim), each voxel shows what lies that far from it, in the grid's space.
    """
    matrix = np.linalg.solve(image.axes, to_own.scale * to_own.rotation @ grid.axes)
    # Coordinates come first here, where sums over the voxels are many times as quick.
    indices = matrix @ np.indices(grid.values.shape, dtype=float).reshape(len(matrix), -1)
    indices += image.to_indices(to_own(grid.origin))[:, None]
    if moves is not None:
        indices += matrix @ np.linalg.inv(grid.axes) @ moves.reshape(-1, len(matrix)).T
    sigmas, size = 0.5 * np.sqrt(np.maximum(lengths(matrix) ** 2 - 1, 0)), np.array(image.values.shape)
    low = np.clip(np.floor(indices.min(axis=1) - 3 * sigmas - 1), 0, size - 1).astype(int)
    high = np.clip(np.ceil(indices.max(axis=1) + 3 * sigmas + 2), low + 1, size).astype(int)
    crop = image.values[tuple(map(slice, low, high))].astype(float)
    values = ndimage.map_coordinates(
        ndimage.gaussian_filter(crop, sigmas), indices - low[:, None], order=1, mode="nearest"
    )
    covered = ((indices > -0.5) & (indices < size[:, None] - 0.5)).all(axis=0)
    return replace(grid, values=values.reshape(grid.values.shape)), covered.reshape(grid.values.shape)


def standardised(view: Volume, among: BoolArray) -> Volume:
    """Returns the view with its intensities centred and scaled by the quantiles of the voxels `among`."""
    low, middle, high = np.quantile(view.values[among] if among.any() else view.values, [0.05, 0.5, 0.95])
    span = max(high - low, 1e-9 * abs(middle), 1e-300)
    return replace(view, values=np.clip((view.values - middle) * 3 / span, -5, 5).astype(np.float32))


def values_at(view: Volume, points: FloatArray) -> FloatArray:
    """Returns the view's values, interpolated linearly at points (..., dim)."""
    return ndimage.map_coordinates(view.values, np.moveaxis(view.to_indices(points), -1, 0), order=1, mode="nearest")
