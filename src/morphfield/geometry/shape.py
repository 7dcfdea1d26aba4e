"""What outlines, meshes and landmarks have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from pykdtree.kdtree import KDTree
from scipy import sparse

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, lengths, rms_radius
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.points import Points

Shape: TypeAlias = Outline | Mesh | Points
Solid: TypeAlias = Outline | Mesh
"""A shape that may have an inside."""
# As a share of the radius.
FAR = 0.05


def shape_from_cells(points: FloatArray, cells: IntArray) -> Shape:
    """Returns an outline for segments (n, 2), a mesh for triangles (n, 3), or landmarks if there are no cells."""
    if not len(cells):
        return Points(points)
    return Outline(points, closed=len(cells) == len(points)) if cells.shape[1] == 2 else Mesh.of(points, cells)


def spread_over(shape: Shape, count: int) -> FloatArray:
    """Returns `count` points on the shape that each stand for the same length or area."""
    if isinstance(shape, Points):
        return np.resize(shape.points, (count, shape.points.shape[1]))
    return shape.spread_points(count)[0] if isinstance(shape, Mesh) else shape.resampled(count).points


def joint_centre_and_radius(shapes: Sequence[Shape]) -> tuple[FloatArray, float]:
    """Returns the centroid and root-mean-square radius of several objects that count alike, whatever their sizes."""
    centres, radii = map(np.array, zip(*(shape.bare().centre_and_radius() for shape in shapes), strict=True))
    return centres.mean(axis=0), float(np.sqrt(centres.var(axis=0).sum() + np.mean(radii**2)))


def side_by_side(points: Sequence[FloatArray], cells: Sequence[IntArray]) -> tuple[FloatArray, IntArray]:
    """Returns several shapes' points (..., n, dim) as one array, and their renumbered cells as another."""
    starts = np.cumsum([0, *(shape_points.shape[-2] for shape_points in points[:-1])])
    return np.concatenate(points, axis=-2), np.concatenate(
        [shape_cells + start for shape_cells, start in zip(cells, starts, strict=True)]
    )


def moved_together(shapes: Sequence[Shape], points: FloatArray) -> list[Shape]:
    """Returns the shapes moved to `points`, which holds the points of one shape after another."""
    ends = np.cumsum([len(shape.points) for shape in shapes])
    return [shape.moved(shape_points) for shape, shape_points in zip(shapes, np.split(points, ends[:-1]), strict=True)]


def weights_at(shape: Shape, points: FloatArray) -> sparse.csr_array:
    """Returns the matrix that carries values at a shape's points to the nearest places to `points`."""
    places, nearest = shape.closest(points)
    corners = nearest[:, None] if isinstance(shape, Points) else shape.cells[nearest]
    sides = shape.points[corners[:, 1:]] - shape.points[corners[:, :1]]
    along = ((places - shape.points[corners[:, 0]])[:, None] @ np.linalg.pinv(sides))[:, 0]
    weights = np.column_stack([1 - along.sum(axis=1), along])
    entries = weights.ravel(), corners.ravel(), np.arange(0, weights.size + 1, weights.shape[1])
    return sparse.csr_array(entries, shape=(len(points), len(shape.points)))


def edges_of(shape: Shape) -> IntArray:
    return shape.topology.edges if isinstance(shape, Mesh) else shape.cells


def thickness_of(shape: Shape) -> float:
    """Returns the thickness of a like slab or strip: twice the volume over the area, or the area over the length."""
    return 2 * enclosed(shape) / extent(shape)


def extent(shape: Shape) -> float:
    """Returns the length of an outline or the area of a mesh, or NaN for landmarks."""
    if isinstance(shape, Mesh):
        return shape.area
    return shape.length if isinstance(shape, Outline) else float("nan")


def enclosed(shape: Shape) -> float:
    """Returns the area inside an outline or the volume inside a mesh, or NaN for a shape that is not closed."""
    if isinstance(shape, Outline):
        return abs(shape.signed_area) if shape.closed else float("nan")
    return float("nan") if isinstance(shape, Points) or len(shape.topology.border) else abs(shape.signed_volume)


@dataclass(frozen=True)
class Gap:
    """A gap sums up the distances, measured both ways, between a subject and the shape that its points make."""

    mean: float
    largest: float
    missed: float  # the share of either that is far from the other
    floats: bool = False  # whether any of the points are `floating_points`


def gap_between(subject: Shape, fitted: Shape) -> Gap:
    """Returns how far a subject and the shape fitted to it lie from each other."""
    count = 1000 if isinstance(subject, Mesh) else 300
    distances = [
        target.distances(spread_over(source, count)) for source, target in ((subject, fitted), (fitted, subject))
    ]
    # Few points cut corners, which is no fault of the fit.
    spacing = _spacing(fitted)
    far = np.fmax(FAR * rms_radius(spread_over(subject, 500)), spacing / 3)
    missed = np.max(np.mean(np.greater(distances, far), axis=1))
    floats = np.max(distances[1]) > far and floating_points(subject, fitted).any()
    return Gap(float(np.mean(distances)), float(np.max(distances)), float(missed), bool(floats))


def floating_points(subject: Shape, fitted: Shape) -> BoolArray:
    """Returns which of the fitted points lie far from the subject, and farther from it than from their neighbours."""
    return subject.distances(fitted.points) > np.fmax(FAR * rms_radius(fitted.points), _spacing(fitted))


def _spacing(shape: Shape) -> float:
    """Returns the usual distance between neighbouring points."""
    return float((extent(shape) / len(shape.points)) ** (1 / (shape.points.shape[1] - 1)))


def rough_gaps(shape: Shape, points: FloatArray) -> tuple[FloatArray, IntArray]:
    """Returns how far points lie from a shape, taken as flat around each vertex, and their nearest vertices."""
    distances, nearest = KDTree(shape.points).query(points)
    cells = shape.cells
    if not len(cells):
        return np.zeros(len(points)), nearest.astype(int)
    step = lengths(np.subtract(*shape.points.take(cells[:, :2].T, axis=0))).mean()
    heights = dots(points - shape.points.take(nearest, axis=0), shape.vertex_normals.take(nearest, axis=0))
    return np.maximum(np.abs(heights), distances - step), nearest.astype(int)
