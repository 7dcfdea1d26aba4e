"""The finest level: each vertex of the implied boundary moves along its normal to meet the surface."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from morphfield.geometry.arrays import BoolArray, FloatArray, dots
from morphfield.geometry.folds import crease_limits, folded_vertices
from morphfield.geometry.intersections import crossing_vertices
from morphfield.geometry.mesh import Mesh
from morphfield.medial.boundary import Boundary
from morphfield.medial.cage import neighbour_mean
from morphfield.medial.cages import cage_of
from morphfield.medial.tree import FigureTree
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.template import Stiffness, Template

STEPS = (Stiffness(0.015, 0.015), Stiffness(0.004, 0.007), Stiffness(0.004, 0.007))
# As a share of the radius, so that the two sides of a figure cannot meet.
DEEPEST = 0.85
MOST_UNCROSSINGS = 20


@lru_cache(maxsize=4)
def _grid_template(rows: int, columns: int, kind: str) -> Template:
    cells = cage_of(rows, columns, kind).written.cells
    assert isinstance(cells, Mesh)
    return Template(cells)


def smoother(tree: FigureTree, stiffness: Stiffness) -> Callable[[FloatArray], FloatArray]:
    """Returns a function that smooths values at the boundary's vertices, which it takes divided by their number."""
    if tree.atoms.dim == 2:
        return lambda shares: gaussian_filter1d(shares * len(shares), len(shares) * stiffness.bending / 2, mode="wrap")
    template = tree.skin.template if tree.skin else _grid_template(tree.main.rows, tree.main.columns, tree.main.kind)
    return template.smoother(stiffness, 1.0)


def displacements(tree: FigureTree, surface: OrientedPoints) -> FloatArray:
    """Returns the displacements (vertices,) that take the boundary to the surface, in units of the local radius.

    They are smooth, and make no fold.
    """
    boundary = tree.boundary
    mesh, heights = boundary.mesh, 0 * boundary.radii
    for stiffness in STEPS:
        nearest = surface.nearest(mesh.points, mesh.vertex_normals)
        planes = surface.normals[nearest]
        facing = np.maximum(dots(planes, boundary.normals), 0)
        wanted = heights + dots(surface.points[nearest] - mesh.points, planes) * facing / np.maximum(facing**2, 0.5)
        heights = smoother(tree, stiffness)(wanted / len(wanted))
        heights = np.maximum(heights, -DEEPEST * boundary.radii)
        mesh = boundary.displaced(heights / boundary.radii)
    return without_folds(boundary, heights / boundary.radii)


def without_folds(boundary: Boundary, heights: FloatArray) -> FloatArray:
    """Returns the displacements, lowered where they fold the surface or make the sides of a thin ridge cross.

    If the implied boundary passes through itself there too, no lowering helps, and it is given up.
    """
    limits, moved = crease_limits(boundary.mesh), None
    heights = _unfolded(boundary, heights, limits)
    for _ in range(MOST_UNCROSSINGS):
        crossed = crossing_vertices(boundary.displaced(heights), moved)
        if not crossed.any():
            break
        before, heights = heights, _unfolded(boundary, _lowered(boundary, heights, crossed), limits)
        moved = crossed | (heights != before)
    return heights


def _unfolded(boundary: Boundary, heights: FloatArray, limits: FloatArray) -> FloatArray:
    """Returns the displacements, lowered until they make no fold, or zeros if that does not succeed."""
    for _ in range(60):
        folded = folded_vertices(boundary.displaced(heights), limits)
        if not folded.any():
            return heights
        heights = _lowered(boundary, heights, folded)
    return 0 * heights


def _lowered(boundary: Boundary, heights: FloatArray, vertices: BoolArray) -> FloatArray:
    """Returns the displacements, lowered by one step at these vertices and around them."""
    around = neighbour_mean(boundary.mesh)
    return heights * (1 - 0.35 * (around @ (vertices + around @ vertices)) / 2 - 0.05 * vertices)
