"""Pixels and voxels, which never travel without their place in the world."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from morphfield.geometry.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Volume:
    """A volume is a 2D or 3D grid, with the centre of `values[i, j, k]` at `origin + axes @ (i, j, k)`."""

    values: NDArray[Any]
    axes: FloatArray  # (dim, dim); column k is one step along index k
    origin: FloatArray  # (dim,)

    @classmethod
    def of_picture(cls, rows: NDArray[Any]) -> Volume:
        """Returns the grid of a picture's rows, with x to the right, y down, and pixel centres on integers."""
        return cls(rows.T, np.eye(2), np.zeros(2))

    def to_world(self, indices: FloatArray | IntArray) -> FloatArray:
        return indices @ self.axes.T + self.origin

    def to_indices(self, points: FloatArray) -> FloatArray:
        return (points - self.origin) @ np.linalg.inv(self.axes).T

    def scaled(self, scale: float) -> Volume:
        """Returns the same voxels with every world coordinate multiplied by `scale`."""
        return Volume(self.values, self.axes * scale, self.origin * scale)

    def upright(self) -> Volume:
        """Returns the same voxels in the same places, with index k running as nearly as it can along world axis k."""
        dims, directions = range(self.values.ndim), np.abs(self.axes) / np.linalg.norm(self.axes, axis=0)
        order = list(max(permutations(dims), key=lambda order: directions[dims, order].sum()))
        values, axes = self.values.transpose(order), self.axes[:, order]
        backwards = np.diag(axes) < 0
        origin = self.origin + axes @ (backwards * (np.array(values.shape) - 1))
        return Volume(np.flip(values, tuple(np.flatnonzero(backwards))), axes * np.where(backwards, -1, 1), origin)

    def cropped(self, margin: int) -> Volume:
        """Returns the box around the non-zero values, with `margin` zeros on every side."""
        dims = range(self.values.ndim)
        occupied = [np.flatnonzero(self.values.any(axis=tuple(d for d in dims if d != axis))) for axis in dims]
        box = tuple(slice(along[0], along[-1] + 1) for along in occupied)
        corner = np.array([side.start - margin for side in box], dtype=float)
        return Volume(np.pad(self.values[box], margin), self.axes, self.to_world(corner))
