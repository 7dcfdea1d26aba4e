"""A depth buffer in NumPy, so that surfaces are drawn with no display and no graphics card."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, unit
from morphfield.medial.figure import cofactors

LIGHT = np.array([-0.3, 0.45, 0.84])
_FACE_BITS = 26


@dataclass(frozen=True)
class Raster:
    """A raster says which triangle each pixel sees. Rows run upward."""

    shape: tuple[int, int]
    pixels: IntArray  # those that see any, as flat indices
    weights: sparse.csr_array  # (those, vertices)

    @classmethod
    def of(cls, points: FloatArray, faces: IntArray, shape: tuple[int, int]) -> Raster:
        """Returns the raster of a mesh whose points are in pixels, with z towards the eye."""
        corners: FloatArray = points[faces]
        sides = corners[:, 1:] - corners[:, :1]
        areas = sides[:, 0, 0] * sides[:, 1, 1] - sides[:, 0, 1] * sides[:, 1, 0]
        kept = np.abs(areas) > 1e-9
        faces, corners, sides, areas = faces[kept], corners[kept], sides[kept], areas[kept]
        # (faces, 3, 3): each corner's weight, from x, y and one.
        slopes = cofactors(sides[..., :2]) / areas[:, None, None]
        slopes = np.concatenate([-slopes.sum(axis=1, keepdims=True), slopes], axis=1)
        planes = np.dstack([slopes, np.eye(3)[0] - dots(slopes, corners[:, :1, :2])])
        face, y = _runs(corners[..., 1].min(axis=1), corners[..., 1].max(axis=1), shape[0])
        across, offsets = planes[face, :, 0], planes[face, :, 1] * y[:, None].astype(float) + planes[face, :, 2]
        limits = -offsets / np.where(np.abs(across) > 1e-12, across, 1)
        run, x = _runs(
            np.where(across > 1e-12, limits, -1).max(axis=1),
            np.where(across < -1e-12, limits, shape[1]).min(axis=1),
            shape[1],
        )
        depths = corners[face, :, 2] - float(points[:, 2].min()) + 1.0
        # With the depth in the high bits and the face in the low ones, one maximum finds the nearest face.
        whole_depths = (1000 * (dots(across, depths)[run] * x + dots(offsets, depths)[run])).astype(np.int64)
        keys = (whole_depths << _FACE_BITS) | face[run]
        nearest = np.full(shape[0] * shape[1], -1)
        np.maximum.at(nearest, y[run] * shape[1] + x, keys)
        pixels = np.flatnonzero(nearest >= 0)
        visible_faces = nearest[pixels] & (2**_FACE_BITS - 1)
        y, x = np.divmod(pixels, shape[1])
        visible_planes = planes.take(visible_faces, axis=0)
        weights = (
            visible_planes[..., 0] * x[:, None] + visible_planes[..., 1] * y[:, None] + visible_planes[..., 2]
        ).astype(np.float32)
        entries = weights.ravel(), faces.take(visible_faces, axis=0).ravel(), np.arange(0, weights.size + 1, 3)
        return cls(shape, pixels, sparse.csr_array(entries, (len(pixels), len(points))))

    def image(self, values: NDArray[Any], background: float = np.nan) -> NDArray[Any]:
        """Returns the whole image, from a value or a row for each pixel that sees anything."""
        image = np.full((self.shape[0] * self.shape[1], *values.shape[1:]), background, values.dtype)
        image[self.pixels] = values
        return image.reshape(*self.shape, *values.shape[1:])

    def lights(self, normals: FloatArray, depths: FloatArray) -> FloatArray:
        """Returns the brightness, from 0 to 1, of each pixel that sees anything.

        Where one part passes behind another it is darker.
        """
        pixel_normals = unit(self.weights @ normals.astype(np.float32))
        lit = 0.42 + 0.42 * np.abs(pixel_normals @ LIGHT) + 0.18 * np.abs(pixel_normals[:, 2])
        near = ndimage.maximum_filter(self.image(depths, -1e9), 3).ravel()[self.pixels]
        return np.minimum(lit, 1) * np.where(near - depths > 0.03 * max(self.shape), 0.55, 1)

    def border_of(self, marked: BoolArray) -> BoolArray:
        """Returns for each pixel that sees anything whether it lies just outside the `marked` ones."""
        grown = ndimage.maximum_filter(self.image(marked, False), max(3, max(self.shape) // 200 * 2 + 1))
        return grown.ravel()[self.pixels] & ~marked


def _runs(low: FloatArray, high: FloatArray, size: int) -> tuple[IntArray, IntArray]:
    """Returns the number of the pair, and the value, for every whole number between each pair of limits."""
    first = np.clip(np.ceil(low - 1e-6), 0, size).astype(int)
    counts = np.maximum(np.clip(np.floor(high + 1e-6), -1, size - 1).astype(int) - first + 1, 0)
    owners = np.repeat(np.arange(len(first)), counts)
    return owners, np.arange(len(owners)) + (first - counts.cumsum() + counts)[owners]
