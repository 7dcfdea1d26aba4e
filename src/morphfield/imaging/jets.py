"""Gaussian derivatives of an image to third order, at any points: equations 5 to 7 of Wang, Qi and Li.

Everything is in the world's units and axes, so voxel shape and scan direction do not matter. Only the image around
the points is touched. The Gaussian is applied in two equal halves: the first takes the image to a grid whose step is
in proportion to σ, and the second is differentiated and centred exactly on each point. The work for a point is then
the same at every scale.

The paper cuts its kernels at ±3.5σ, which leaves third derivatives over a tenth too low. Here each half reaches ±5.5
of its own standard deviations.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, lengths, unit
from morphfield.geometry.volume import Volume

# One half's standard deviation, in steps of the grid between the halves.
_HALF_SIGMA = 1.1
_REACH = 5.5
_TAPS = math.ceil(_REACH * _HALF_SIGMA - 0.5)
# Points are taken in tiles of this many steps a side, which bounds memory.
_TILE = {2: 256, 3: 64}
_POINTS_AT_ONCE = 1024
_SLAB_VOXELS = 2**22


@dataclass(frozen=True)
class Jet:
    """A jet holds the smoothed image and its derivatives at n points."""

    value: FloatArray  # (n,)
    first: FloatArray  # (n, dim)
    second: FloatArray  # (n, dim, dim)
    third: FloatArray  # (n, dim, dim, dim)

    def scaled(self, length: float, intensity: float = 1.0) -> Jet:
        """Returns the jet with `length` as the unit of length and `intensity` as that of the image."""
        parts = self.value, self.first, self.second, self.third
        return Jet(*(part * length**order / intensity for order, part in enumerate(parts)))


def check_rectangular(image: Volume) -> None:
    """Raises an `InputError` if the image's axes are not at right angles."""
    directions = unit(image.axes.T)
    if not np.allclose(directions @ directions.T, np.eye(len(directions)), atol=1e-3):
        raise InputError("the image's axes are sheared; resample it onto a rectangular grid")


def gaussian_jet(image: Volume, points: ArrayLike, sigma: float) -> Jet:
    """Returns the jet at `points` (n, dim), at the scale `sigma`.

    Beyond its edges, the image repeats its edge values.
    """
    dim, spacing = image.values.ndim, lengths(image.axes.T)
    directions, points = image.axes / spacing, np.asarray(points, dtype=float)
    if points.ndim != 2 or points.shape[1] != dim or not np.isfinite(points).all():
        raise InputError(f"points in a {dim}D image must be finite and of shape (n, {dim}), not {points.shape}")
    if not (math.isfinite(sigma) and sigma >= spacing.min() / 10):
        raise InputError(f"a scale of {sigma:.3g} is far below the pixel size of {spacing.min():.3g}; use a larger one")
    check_rectangular(image)

    step = sigma / np.sqrt(2) / _HALF_SIGMA
    on_grid = (points - image.origin) @ np.linalg.inv(directions).T / step
    tile_indices = (on_grid - on_grid.min(axis=0, initial=np.inf)) // _TILE[dim]
    tiles = np.unique(tile_indices, axis=0, return_inverse=True)[1].ravel()
    derivatives = np.empty((len(points),) + (4,) * dim)
    for tile in range(tiles.max(initial=-1) + 1):
        members = np.flatnonzero(tiles == tile)
        low = np.rint(on_grid[members].min(axis=0)).astype(int) - _TAPS
        high = np.rint(on_grid[members].max(axis=0)).astype(int) + _TAPS
        grid = _first_half(image.values, low, high, step / spacing)
        for batch in np.array_split(members, math.ceil(len(members) / _POINTS_AT_ONCE)):
            derivatives[batch] = _second_half(grid, on_grid[batch], low)

    tensors = []
    for order in range(4):
        counts = np.array([[axes.count(axis) for axis in range(dim)] for axes in product(range(dim), repeat=order)])
        tensor = derivatives[(slice(None), *counts.T)].reshape((len(points),) + (dim,) * order) / step**order
        for _ in range(order):
            tensor = np.moveaxis(tensor, 1, -1) @ directions.T
        tensors.append(tensor)
    return Jet(*tensors)


def _first_half(values: NDArray[Any], low: IntArray, high: IntArray, voxels_a_step: FloatArray) -> FloatArray:
    """Returns the smoothed image at the grid's nodes from `low` to `high`."""
    boxes, matrices = zip(
        *(
            _smoothing(np.arange(first, last + 1) * ratio, _HALF_SIGMA * ratio, size)
            for first, last, ratio, size in zip(low, high, voxels_a_step, values.shape, strict=True)
        ),
        strict=True,
    )
    crop, slabs = values[boxes], []
    for slab in np.array_split(crop, min(crop.shape[-1], math.ceil(crop.size / _SLAB_VOXELS)), axis=-1):
        slab = slab.astype(float)
        for axis, matrix in enumerate(matrices[:-1]):
            slab = np.moveaxis(np.tensordot(matrix, slab, (1, axis)), 0, axis)
        slabs.append(slab)
    return np.concatenate(slabs, axis=-1) @ matrices[-1].T


def _smoothing(nodes: FloatArray, sigma: float, size: int) -> tuple[slice, FloatArray]:
    """Returns the part of one axis that is needed, and the matrix that smooths it at `nodes`. Lengths are in voxels.

    A Gaussian narrower than a voxel cannot be sampled, so it is applied to the cubic through each four voxels.
    """
    parts = math.ceil(1 / sigma)
    reach = _REACH * sigma
    places = np.arange(math.floor((nodes[0] - reach) * parts), math.ceil((nodes[-1] + reach) * parts) + 1) / parts
    weights = np.exp(-0.5 * np.minimum(((places - nodes[:, None]) / sigma) ** 2, 200))
    weights /= weights.sum(axis=1, keepdims=True)

    whole, t = np.divmod(places, 1)
    cubic = [-t * (t - 1) * (t - 2) / 6, (t**2 - 1) * (t - 2) / 2, -t * (t + 1) * (t - 2) / 2, t * (t**2 - 1) / 6]
    voxels = np.clip(whole.astype(int) + np.arange(-1, 3)[:, None], 0, size - 1)
    first, last = int(voxels.min()), int(voxels.max())
    entries = np.ravel(cubic), (np.tile(np.arange(len(places)), 4), voxels.ravel() - first)
    return slice(first, last + 1), weights @ sparse.csr_array(entries, shape=(len(places), last + 1 - first))


def _second_half(grid: FloatArray, points: FloatArray, low: IntArray) -> FloatArray:
    """Returns derivatives (n, 4, 4[, 4]) at the points. Entry (i, j, k) is of those orders along the grid's axes."""
    dim, width = grid.ndim, 2 * _TAPS + 1
    nearest = np.rint(points).astype(int)
    u = ((nearest - points)[..., None] + np.arange(-_TAPS, _TAPS + 1)) / _HALF_SIGMA
    hermite = np.stack([np.ones_like(u), u, u**2 - 1, u**3 - 3 * u], axis=-2) / _HALF_SIGMA ** np.arange(4)[:, None]
    kernels = hermite * np.exp(-(u**2) / 2)[..., None, :] / (_HALF_SIGMA * np.sqrt(2 * np.pi))

    patches = np.lib.stride_tricks.sliding_window_view(grid, (width,) * dim)[tuple((nearest - low - _TAPS).T)]
    # Taking out the value at the centre keeps a large offset from leaking through the kernels' cut tails.
    centres = grid[tuple((nearest - low).T)]
    result = patches.reshape(len(points), -1) - centres[:, None]
    for axis in range(dim):
        result = result.reshape(len(points), width, -1).mT @ kernels[:, axis].mT
    result = result.reshape(len(points), -1)
    result[:, 0] += centres
    return result.reshape((len(points),) + (4,) * dim)
