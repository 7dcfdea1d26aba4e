"""What a voxel's surroundings look like: jets, their invariants, and intensities at several reaches."""

from itertools import product

import numpy as np
from scipy import ndimage

from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.imaging.invariants import invariants_of
from morphfield.imaging.jets import Jet

# In voxels: the blur, and the step to the neighbours that are read after it.
RINGS = {2: ((0, 1), (1, 3), (2, 6), (4, 12), (8, 24)), 3: ((0, 1), (1, 3), (2.5, 6))}
JET_SCALES = {2: (1.2, 3.0, 7.0), 3: (1.2,)}


def _jet(values: FloatArray, sigma: float, at: tuple[IntArray, ...]) -> Jet:
    """Scale-normalised. Each pass along an axis serves all the derivatives that begin alike."""
    filtered: dict[tuple[int, ...], FloatArray] = {(): values}
    for axis in range(values.ndim):
        filtered = {
            (*orders, order): ndimage.gaussian_filter1d(each, sigma, axis, order, mode="nearest")
            for orders, each in filtered.items()
            for order in range(4 - sum(orders))
        }
    seen, axes = {orders: each[at] for orders, each in filtered.items()}, range(values.ndim)
    tensors = [
        np.stack([seen[tuple(map(along.count, axes))] for along in product(axes, repeat=order)], axis=1)
        for order in range(4)
    ]
    return Jet(*(each.reshape(-1, *[values.ndim] * order) for order, each in enumerate(tensors))).scaled(sigma)


def surroundings(values: FloatArray, voxels: IntArray) -> FloatArray:
    """(voxels, features), for a standardised image and indices (voxels, dim)."""
    dim, columns = values.ndim, []
    for sigma, step in RINGS[dim]:
        padded = np.pad(ndimage.gaussian_filter(values, sigma, mode="nearest"), step, mode="edge")
        centres = np.ravel_multi_index(tuple((voxels + step).T), padded.shape)
        offsets = np.array(list(product((-step, 0, step), repeat=dim))) @ (np.array(padded.strides) // padded.itemsize)
        columns.append(padded.ravel()[centres[:, None] + offsets])
    for sigma in JET_SCALES[dim]:
        jet = _jet(values, sigma, tuple(voxels.T))
        columns += [3 * jet.first, np.arcsinh(invariants_of(jet.scaled(1, 0.2))) / 2]
    return np.hstack(columns, dtype=np.float32)
