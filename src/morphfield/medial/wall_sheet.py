"""The medial surface of a wall, as closed curves that run around it from one end to the other.

The wall's two sides are told apart by a function that is smooth along the boundary and has opposite signs at the two
ends of a ball inside it. That function is zero on the rims. The sheet lies halfway between the sides.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.linalg import eigsh, spsolve
from scipy.spatial import KDTree

from morphfield.geometry.arrays import BoolArray, FloatArray, dots, lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import thickness_of
from morphfield.geometry.widths import widths_of

CURVES, CURVE_POINTS = 32, 96
# A sheet is a cup if its rim is shorter than this share of that of a flat disc of its area. A sheet that is flat, or
# only rolled up, has one or more, and half a sphere has 0.71.
WIDEST_CUP = 0.9
# The share of the surface that the balls on the sheet must reach. A cup is asked for more, since a slab may do.
RING_REACH, CUP_REACH = 0.75, 0.95


@dataclass(frozen=True)
class WallSheet:
    points: FloatArray  # (curves, points, 3): from a rim, or a cup's apex, to a rim
    is_cup: bool

    @classmethod
    def of(cls, surface: Mesh) -> WallSheet | None:
        """Returns the sheet of a closed surface with one tunnel or a deep hollow, or None if it is no such wall."""
        import igl

        stiffness = sparse.csr_array(-igl.cotmatrix(surface.points, surface.faces))
        is_cup, sides = surface.topology.genus == 0, _sides(surface, stiffness)
        rims = _level_curves(surface, sides, 0)[: 1 if is_cup else 2]
        if len(rims) < 2 - is_cup or (is_cup and not _is_hollow(surface, sides < 0, rims[0])):
            return None
        middles = (_side_curves(surface, stiffness, sides, rims) + _side_curves(surface, stiffness, -sides, rims)) / 2
        sheet = cls(gaussian_filter1d(middles, CURVE_POINTS / 48, axis=1, mode="wrap"), is_cup)
        is_flat = is_cup and sheet.girths[-1] > WIDEST_CUP * np.sqrt(4 * np.pi * sheet.area)
        return None if is_flat or sheet._share_reached(surface) < (CUP_REACH if is_cup else RING_REACH) else sheet

    @property
    def girths(self) -> FloatArray:
        """Returns the length of each curve."""
        return lengths(self.points - np.roll(self.points, 1, axis=1)).sum(axis=1)

    @property
    def travelled(self) -> FloatArray:
        """Returns the distance (curves, points) along the sheet from the first curve."""
        return _travelled(self.points)

    @property
    def area(self) -> float:
        around = np.roll(self.points, 1, axis=1) - self.points
        return float(lengths(np.cross(np.diff(self.points, axis=0), (around[1:] + around[:-1]) / 2)).sum())

    def _share_reached(self, surface: Mesh) -> float:
        """Returns the share of the surface's area that lies within half its thickness of the balls on this sheet."""
        hubs = self.points.reshape(-1, 3)
        distances, nearest = KDTree(hubs).query(surface.points)
        is_reached = distances - surface.distances(hubs)[nearest] < thickness_of(surface) / 2
        return float(np.average(is_reached, weights=surface.vertex_areas))


def _sides(surface: Mesh, stiffness: sparse.csr_array) -> FloatArray:
    """Returns a smooth value for each vertex, which is positive on the wall's larger side and negative on the other."""
    points, normals, areas = surface.points, surface.vertex_normals, surface.vertex_areas
    widths = np.nan_to_num(widths_of(surface))
    opposite = KDTree(points).query(points - widths[:, None] * normals)[1]
    ties = areas * np.minimum(dots(normals, normals[opposite]), 0) ** 2 * (2 / np.median(widths[widths > 0])) ** 2
    sums = sparse.eye_array(len(points), format="csr")
    sums = sums + sums[opposite]
    energy = stiffness + sums.T @ sparse.diags_array(ties) @ sums
    sides = eigsh(energy, 1, sparse.diags_array(areas), sigma=-1e-3 / surface.area, v0=np.cos(np.arange(len(areas))))[1]
    return sides[:, 0] * (1 if np.sign(sides[:, 0]) @ areas >= 0 else -1)


def _is_hollow(surface: Mesh, side: BoolArray, rim: FloatArray) -> bool:
    """Returns whether a side faces the middle of its rim, as the inside of a bowl does."""
    heights = dots(surface.points[side] - rim.mean(axis=0), surface.vertex_normals[side])
    return bool(heights @ surface.vertex_areas[side] < 0)


def _side_curves(surface: Mesh, stiffness: sparse.csr_array, sides: FloatArray, rims: list[FloatArray]) -> FloatArray:
    """Returns evenly spaced curves (curves, points, 3) around the side on which `sides` is positive.

    They run from the first of two rims, or else from the side's middle, to the last rim.
    """
    side, shares = sides > 0, np.linspace(0, 1, CURVES)
    if len(rims) == 1:
        heights, first = -sides, np.tile(surface.points[sides.argmax()], (CURVE_POINTS, 1))
    else:
        heights, first = _between_rims(surface, stiffness, side, rims), rims[0]
    patch = Mesh.of(surface.points, surface.faces[side[surface.faces].any(axis=1)])
    levels = np.quantile(heights[side], shares[1:-1], weights=surface.vertex_areas[side], method="inverted_cdf")
    between = [curve for level in levels for curve in _level_curves(patch, heights, level)[:1]]
    lines = _in_step([first, *between, rims[-1]]).swapaxes(0, 1)
    return np.stack([points_along(line, _travelled(line), shares * _travelled(line)[-1]) for line in lines], axis=1)


def _travelled(points: FloatArray) -> FloatArray:
    """Returns the distance from the start of a line, whose points lie along the first axis."""
    return np.cumsum(lengths(np.diff(points, axis=0, prepend=points[:1])), axis=0)


def _between_rims(surface: Mesh, stiffness: sparse.csr_array, side: BoolArray, rims: list[FloatArray]) -> FloatArray:
    """Returns the harmonic function on one side that is zero at the first rim and one at the second."""
    from_first, from_second = (KDTree(rim).query(surface.points)[0] for rim in rims)
    heights = (from_second < from_first).astype(float)
    heights[side] = spsolve(stiffness[side][:, side].tocsc(), -stiffness[side][:, ~side] @ heights[~side])
    return heights


def _level_curves(surface: Mesh, values: FloatArray, level: float) -> list[FloatArray]:
    """Returns the closed curves on which the values have this level, longest first, each with evenly spaced points."""
    starts, ends = surface.faces, np.roll(surface.faces, -1, axis=1)
    is_above = values > level
    rising, falling = ~is_above[starts] & is_above[ends], is_above[starts] & ~is_above[ends]
    # An edge is named by its lower and higher vertex. A curve enters a face by one such edge and leaves by another.
    entries = zip(starts[rising].tolist(), ends[rising].tolist(), strict=True)
    following = dict(zip(entries, zip(ends[falling].tolist(), starts[falling].tolist(), strict=True), strict=True))
    curves = []
    while following:
        edges = [next(iter(following))]
        while edges[-1] in following:
            edges.append(following.pop(edges[-1]))
        if edges[0] == edges[-1]:
            low, high = np.array(edges).T
            shares = (level - values[low]) / (values[high] - values[low])
            points = surface.points[low] + shares[:, None] * (surface.points[high] - surface.points[low])
            travelled = _travelled(points)
            even = np.linspace(0, travelled[-1], CURVE_POINTS, endpoint=False)
            curves.append((travelled[-1], points_along(points, travelled, even)))
    return [curve for _, curve in sorted(curves, key=lambda pair: -pair[0])]


def points_along(points: FloatArray, travelled: FloatArray, distances: FloatArray) -> FloatArray:
    """Returns the places at these distances along a line, whose points lie at the distances `travelled`."""
    return np.column_stack([np.interp(distances, travelled, axis) for axis in points.T])


def _in_step(curves: list[FloatArray]) -> FloatArray:
    """Returns the closed curves, each with the start and direction that bring it nearest to the one after it."""
    shifts = (np.arange(CURVE_POINTS)[:, None] + np.arange(CURVE_POINTS)) % CURVE_POINTS
    orders, lined_up = np.vstack([shifts, shifts[:, ::-1]]), [curves[-1]]
    for curve in curves[-2::-1]:
        lined_up.append(curve[orders[((curve[orders] - lined_up[-1]) ** 2).sum(axis=(1, 2)).argmin()]])
    return np.array(lined_up[::-1])
