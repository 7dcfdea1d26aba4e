"""What a voxel's surroundings look like: jets, their invariants, and intensities at several reaches."""

import math
from functools import lru_cache
from itertools import product

import numpy as np
from scipy import ndimage

from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.imaging.invariants import invariants_of
from morphfield.imaging.jets import Jet

# In voxels: the blur, and the step to the neighbours that are read after it.
RINGS = {2: ((0, 1), (1, 3), (2, 6), (4, 12), (8, 24)), 3: ((0, 1), (1, 3), (2.5, 6))}
JET_SCALES = {2: (1.2, 3.0, 7.0), 3: (1.2,)}


@lru_cache(maxsize=256)
def _filter_matrix(length: int, sigma: float, order: int) -> FloatArray:
    """Returns the matrix (length, length) that applies a Gaussian derivative of this order."""
    return ndimage.gaussian_filter1d(np.eye(length, dtype=np.float32), sigma, 0, order, mode="nearest")


def _filtered(values: FloatArray, sigma: float, axis: int, order: int = 0) -> FloatArray:
    """Returns the values filtered along one axis by a Gaussian derivative of this order.

    On axes as short as a view's, a product of matrices is several times as quick as a convolution.
    """
    length = values.shape[axis]
    matrix = _filter_matrix(length, sigma, order)
    if axis == values.ndim - 1:
        return (values.reshape(-1, length) @ matrix.T).reshape(values.shape)
    return (matrix @ values.reshape(math.prod(values.shape[:axis]), length, -1)).reshape(values.shape)


def blurred(values: FloatArray, sigma: float) -> FloatArray:
    """Returns the values smoothed by a Gaussian of `sigma` voxels, or unchanged if that is zero."""
    if not sigma:
        return values
    for axis in range(values.ndim):
        values = _filtered(values, sigma, axis)
    return values


def _jet(values: FloatArray, sigma: float, at: tuple[IntArray, ...]) -> Jet:
    """Returns the scale-normalised jet at the voxels `at`.

    Each pass along an axis serves all the derivatives that begin alike.
    """
    filtered: dict[tuple[int, ...], FloatArray] = {(): values}
    for axis in range(values.ndim):
        filtered = {
            (*orders, order): _filtered(image, sigma, axis, order)
            for orders, image in filtered.items()
            for order in range(4 - sum(orders))
        }
    derivatives = {orders: image[at] for orders, image in filtered.items()}
    axes = range(values.ndim)
    tensors = [
        np.stack([derivatives[tuple(map(along.count, axes))] for along in product(axes, repeat=order)], axis=1)
        for order in range(4)
    ]
    return Jet(*(tensor.reshape(-1, *[values.ndim] * order) for order, tensor in enumerate(tensors))).scaled(sigma)


def surroundings(values: FloatArray, voxels: IntArray) -> FloatArray:
    """Returns the features (voxels, features) of a standardised image at the indices `voxels` (voxels, dim)."""
    dim, columns = values.ndim, []
    for sigma, step in RINGS[dim]:
        padded = np.pad(blurred(values, sigma), step, mode="edge")
        centres = np.ravel_multi_index(tuple((voxels + step).T), padded.shape)
        offsets = np.array(list(product((-step, 0, step), repeat=dim))) @ (np.array(padded.strides) // padded.itemsize)
        columns.append(padded.ravel()[centres[:, None] + offsets])
    for sigma in JET_SCALES[dim]:
        jet = _jet(values, sigma, tuple(voxels.T))
        columns += [3 * jet.first, np.arcsinh(invariants_of(jet.scaled(1, 0.2))) / 2]
    return np.hstack(columns, dtype=np.float32)
