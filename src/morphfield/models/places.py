"""Landmarks and regions as places on a template, which any shape with the template's points then has too."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray, IntArray, crosses, dots, lengths, unit
from morphfield.geometry.constructs import Cloud, Line

MOST_REGIONS = 1000
# The second moments of a band's normals are 0, 1/2 and 1/2 all round a tube, and 0, 0.18 and 0.82 a quarter of the way.
WRAPPED, TUBULAR = 0.18, 0.5


@dataclass(frozen=True)
class Place:
    """A landmark, as a weighted mean of the corners of one cell."""

    corners: tuple[int, ...]
    weights: tuple[float, ...]
    noise: float  # how far a subject's own landmark may lie from it in each coordinate, in the model's units

    def on(self, points: FloatArray) -> FloatArray:
        """Returns where it lies (..., dim) on shapes with these points (..., points, dim)."""
        return np.array(self.weights) @ points[..., list(self.corners), :]


def are_regions(values: FloatArray) -> bool:
    """Returns whether an array holds regions, which are whole numbers that take few values."""
    return values.ndim == 1 and bool((values == np.rint(values)).all()) and len(np.unique(values)) <= MOST_REGIONS


def cell_extents(corners: FloatArray) -> FloatArray:
    """Returns the length of each segment or the area of each triangle, from its corners (..., cells, dim, dim)."""
    sides = corners[..., 1:, :] - corners[..., :1, :]
    return lengths(sides[..., 0, :]) if corners.shape[-1] == 2 else lengths(_area_vectors(corners))


def _area_vectors(corners: FloatArray) -> FloatArray:
    return crosses(corners[..., 1, :] - corners[..., 0, :], corners[..., 2, :] - corners[..., 0, :]) / 2


@dataclass(frozen=True)
class Patch:
    """A painted region, as shares of some cells."""

    cells: IntArray  # (cells, dim)
    shares: FloatArray  # (cells,)
    is_tube: bool  # whether it wraps round an axis on the mean
    heights: FloatArray  # (cells,): along its axis on the mean, which tell that axis's two ends apart on any shape

    @classmethod
    def of(cls, cells: IntArray, shares: FloatArray, mean: FloatArray) -> Patch:
        """Returns the patch with these shares of the cells. Its axis points away from the centre of the `mean`."""
        cells, shares = cells[shares > 0], shares[shares > 0]
        patch, is_tube = cls(cells, shares, False, np.zeros(len(cells))), False
        if mean.shape[1] == 3:
            least, middle, _ = np.linalg.eigvalsh(patch._normal_products(mean[None]).sum(axis=1))[0]
            is_tube = bool(middle > WRAPPED and least < TUBULAR * middle)
        axis = cls(cells, shares, is_tube, patch.heights).axis(mean[None])
        direction = axis.pointing(patch.cloud(mean[None]).centre - mean.mean(axis=0)).direction[0]
        heights = mean[cells].mean(axis=1) @ direction
        return cls(cells, shares, is_tube, heights - heights.mean())

    def extents(self, points: FloatArray) -> FloatArray:
        """Returns its area or length in each of its cells (shapes, cells), on shapes (shapes, points, dim)."""
        return cell_extents(points[:, self.cells]) * self.shares

    def cloud(self, points: FloatArray) -> Cloud:
        """Returns the corners of its cells, weighted by area or length."""
        weights = self.extents(points).repeat(self.cells.shape[1], axis=1)
        return Cloud(points[:, self.cells.ravel()], weights / weights.sum(axis=1, keepdims=True))

    def axis(self, points: FloatArray) -> Line:
        """Returns the line that a tube's normals meet at right angles, or else the one along its greatest length."""
        cloud, centres = self.cloud(points), points[:, self.cells].mean(axis=2)
        line = cloud.line()
        if self.is_tube:
            direction = np.linalg.eigh(self._normal_products(points).sum(axis=1))[1][..., 0]
            offsets = cloud.places - cloud.centre[:, None]
            # The centre of the section's circle, since a band that goes only part of the way round is off its axis.
            section = Cloud(offsets - dots(offsets, direction[:, None])[..., None] * direction[:, None], cloud.weights)
            line = cloud.line_along(direction, cloud.centre + section.sphere().centre)
        return line.pointing(self.heights @ centres)

    def _normal_products(self, points: FloatArray) -> FloatArray:
        """Returns the outer product of each cell's normal, weighted by its share of the area."""
        normals, areas = unit(_area_vectors(points[:, self.cells])), self.extents(points)
        return (areas / areas.sum(axis=1, keepdims=True))[..., None, None] * normals[..., None] * normals[..., None, :]
