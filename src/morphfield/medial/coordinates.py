"""Figure coordinates, which name the same place in every subject's figure.

(u, v, t) is a place on the implied boundary, and the depth runs along its spoke: 0 on the medial sheet, 1 on the
boundary and more outside. Each triangle of the boundary and its hubs enclose a prism, in which the map is bilinear.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Solid, weights_at
from morphfield.medial.boundary import Boundary
from morphfield.medial.wall_cages import APEX

_SEARCH_DEPTHS = np.linspace(0.03, 1.6, 14)
_CANDIDATES = (12, 200)
_POINTS_AT_ONCE = 2000


def _checked_rows(values: ArrayLike, width: int, names: str) -> FloatArray:
    """Returns the values as finite rows (n, width), or raises an InputError that names the columns."""
    rows = np.atleast_2d(np.asarray(values, dtype=float))
    if rows.shape[1:] != (width,) or not np.isfinite(rows).all():
        raise InputError(f"give finite rows of {names}, not an array of shape {rows.shape}")
    return rows


def _corner_coordinates(boundary: Boundary) -> FloatArray:
    """Returns (u, v, t) at each cell's corners (cells, corners, 3). On a wall, v runs on past the seam."""
    corners = boundary.coordinates[boundary.mesh.cells]
    if boundary.period:
        # A cup's apex lies below the first row, and has every v. It takes the mean of the corners beside it.
        is_apex = corners[..., 0] == min(corners[..., 0].min(), APEX)
        v = np.where(is_apex, np.nan, corners[..., 1])
        v += boundary.period * (np.nanmax(v, axis=1, keepdims=True) - v > boundary.period / 2)
        corners[..., 1] = np.where(is_apex, np.nanmean(v, axis=1, keepdims=True), v)
    return corners


def to_space(boundary: Boundary, coordinates: ArrayLike) -> FloatArray:
    """Returns the points (n, 3) with these coordinates (n, 4)."""
    coordinates = _checked_rows(coordinates, 4, "(u, v, t, depth)")
    corners = _corner_coordinates(boundary)
    low, high = corners.min(axis=(0, 1)) - 1e-6, corners.max(axis=(0, 1)) + 1e-6
    if ((coordinates[:, :3] < low) | (coordinates[:, :3] > high)).any():
        raise InputError(
            f"u runs from {corners[..., 0].min():g} to {high[0]:.0f}, v from 0 to {high[1]:.0f} "
            "and t from -1 to 1 on this grid"
        )
    used = slice(3 - boundary.hubs.shape[1], 3)
    if boundary.period:
        # The cells are taken apart, since a vertex on the seam has two places.
        vertices = boundary.mesh.cells.ravel()
        chart: Solid = Mesh.of(corners.reshape(-1, 3), np.arange(len(vertices)).reshape(-1, 3))
    else:
        vertices, chart = np.arange(len(boundary.hubs)), boundary.mesh.moved(boundary.coordinates[:, used])
    weights = weights_at(chart, coordinates[:, used])
    hubs = weights @ boundary.hubs[vertices]
    return hubs + coordinates[:, 3:] * (weights @ boundary.mesh.points[vertices] - hubs)


def from_space(boundary: Boundary, points: ArrayLike) -> FloatArray:
    """Returns the coordinates (n, 4) of points in or near the solid.

    Where spokes have crossed outside it, one is chosen.
    """
    dim = boundary.hubs.shape[1]
    points = _checked_rows(points, dim, f"({', '.join('xyz'[:dim])})")
    faces, corners = boundary.mesh.cells, _corner_coordinates(boundary)
    hubs, spokes = boundary.hubs[faces], (boundary.mesh.points - boundary.hubs)[faces]
    tree = KDTree(np.concatenate([(hubs + depth * spokes).mean(axis=1) for depth in _SEARCH_DEPTHS]))
    coordinates, misses = np.zeros((len(points), 4)), np.full(len(points), np.inf)
    for count in _CANDIDATES:
        lost = np.flatnonzero(misses > 1e-9 * boundary.radii.mean())
        for batch in np.array_split(lost, len(lost) // _POINTS_AT_ONCE + 1):
            level, face = np.divmod(tree.query(points[batch], count)[1], len(faces))
            weights, depths, miss = _within_prisms(hubs[face], spokes[face], points[batch, None], _SEARCH_DEPTHS[level])
            best = np.arange(len(batch)), miss.argmin(axis=1)
            coordinates[batch, :3] = np.einsum("nc,ncd->nd", weights[best], corners[face[best]])
            coordinates[batch, 3], misses[batch] = depths[best], miss[best]
    return coordinates


def _within_prisms(
    hubs: FloatArray, spokes: FloatArray, points: FloatArray, depths: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Returns the corner weights and depth in each prism that come nearest the point, and the distance that is left.

    They are found by Newton's method.
    """
    dim = points.shape[-1]
    weights = np.full((*depths.shape, dim), 1 / dim)

    def miss() -> FloatArray:
        return points - np.einsum("...c,...cd->...d", weights, hubs + depths[..., None, None] * spokes)

    for _ in range(8):
        corners = hubs + depths[..., None, None] * spokes
        slopes = np.concatenate([corners[..., 1:, :] - corners[..., :1, :], weights[..., None, :] @ spokes], axis=-2)
        normal_matrix = slopes @ slopes.mT
        normal_matrix += 1e-14 * np.trace(normal_matrix, axis1=-2, axis2=-1)[..., None, None] * np.eye(dim)
        step = np.linalg.solve(normal_matrix, slopes @ miss()[..., None])[..., 0]
        weight_steps = np.concatenate([-step[..., :-1].sum(axis=-1, keepdims=True), step[..., :-1]], axis=-1)
        weights = weights + weight_steps.clip(-2, 2)
        weights = weights + (1 - weights.sum(axis=-1, keepdims=True)) / dim
        depths = np.maximum(depths + step[..., -1], 0)
    weights = np.maximum(weights, 0) / np.maximum(weights, 0).sum(axis=-1, keepdims=True)
    return weights, depths, lengths(miss())
