"""What outlines and meshes have in common."""

from __future__ import annotations

from typing import TypeAlias

from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline

Shape: TypeAlias = Outline | Mesh


def shape_from_cells(points: FloatArray, cells: IntArray) -> Shape:
    """An outline from its segments (n, 2), or a mesh from its triangles (n, 3)."""
    return Outline(points, closed=len(cells) == len(points)) if cells.shape[1] == 2 else Mesh.of(points, cells)


def enclosed(shape: Shape) -> float:
    """The area inside an outline or the volume inside a mesh; NaN for a shape with a border."""
    if isinstance(shape, Outline):
        return abs(shape.signed_area) if shape.closed else float("nan")
    return float("nan") if len(shape.topology.border) else abs(shape.signed_volume)
