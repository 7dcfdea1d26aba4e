"""Arrays of numbers that a subject's own mesh or outline carries."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.points import Points
from morphfield.geometry.shape import Shape
from morphfield.io.formats import extension_of, opening
from morphfield.io.shapes import meshes
from morphfield.io.tables.table import read_table


@dataclass(frozen=True)
class Carrier:
    """A shape as its file has it, with the arrays that hold one number at each point, or on each cell."""

    shape: Shape
    at_points: dict[str, FloatArray]
    on_cells: dict[str, FloatArray]
    space: str = ""

    @property
    def names(self) -> list[str]:
        return [*self.at_points, *self.on_cells]

    def spelling(self, name: str) -> str | None:
        """Returns the array that has this name, in whatever letter case, or None."""
        return name if name in self.names else next((k for k in self.names if k.casefold() == name.casefold()), None)


def carrier_in(item: Any) -> Carrier | None:
    """Returns the arrays of a mesh file, a CSV file of points or a PyVista mesh, and None for any other input."""
    if hasattr(item, "n_cells"):
        return _of_dataset(item)
    if not isinstance(item, Path):
        return None
    if (extension := extension_of(item.name)) in meshes.VTK_EXTENSIONS:
        with opening():
            space = meshes.stated_space(item)
            carrier: Carrier = meshes.read_dataset(item, extension, lambda data: _of_dataset(data, space))
        return _with_ply_properties(carrier, item) if extension == ".ply" else carrier
    return _of_table(item) if extension == ".csv" else None


def _of_dataset(data: Any, space: str = "") -> Carrier:
    from pyvista import PolyData, wrap
    from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter

    if not isinstance(data, PolyData):
        boundary = vtkGeometryFilter()
        boundary.SetInputData(data)
        boundary.Update()
        data = wrap(boundary.GetOutput())
    surface = data.triangulate() if len(data.faces) or len(data.strips) else data
    points, faces = np.array(surface.points, dtype=float), np.array(surface.faces, dtype=int).reshape(-1, 4)[:, 1:]

    def numbers(arrays: Any, count: int) -> dict[str, FloatArray]:
        return {
            name: np.array(values, dtype=float)
            for name, values in arrays.items()
            if values.dtype.kind in "biuf" and values.shape == (count,)
        }

    shape = Mesh.of(points, faces) if len(faces) else Points(points)
    return Carrier(shape, numbers(surface.point_data, len(points)), numbers(surface.cell_data, len(faces)), space)


def _with_ply_properties(carrier: Carrier, path: Path) -> Carrier:
    """Returns the carrier with the vertices' own properties, such as MeshLab's quality, which VTK does not read."""
    from trimesh.exchange.ply import load_ply

    try:
        with opening(), path.open("rb") as file:
            vertices = load_ply(file, fix_texture=False, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]
    except (ValueError, LookupError, TypeError):
        raise InputError("the properties in this PLY file cannot be read; save it as .vtp") from None
    names = [name for name in vertices["properties"] if name not in {"x", "y", "z"}]
    columns = {name: np.asarray(vertices["data"][name], dtype=float).squeeze() for name in names}
    count = len(carrier.shape.points)
    return replace(carrier, at_points={name: values for name, values in columns.items() if values.shape == (count,)})


def _of_table(path: Path) -> Carrier | None:
    table = read_table(path)
    axes = [column for column in map(table.column, "xyz") if column]
    if len(axes) < 2:
        return None
    numbers = pd.DataFrame({name: table.values(name) for name in table.cells}).select_dtypes(float)
    if not set(axes) <= set(numbers):
        return None
    numbers = numbers.dropna(subset=axes)
    points = numbers[axes].to_numpy(dtype=float)
    arrays = {name: cells.to_numpy(dtype=float) for name, cells in numbers.drop(columns=axes).items()}
    return Carrier(Outline(points) if len(axes) == 2 else Points(points), arrays, {})
