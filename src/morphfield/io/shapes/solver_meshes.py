"""Meshes for simulation, through meshio."""

from __future__ import annotations

import copy
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.io.limits import MOST_MESH_BYTES, check_file
from morphfield.io.shapes.decks import Deck, deck_text
from morphfield.io.shapes.meshes import check_counts, read_mesh

SURFACE_FORMATS = ("stl", "ply", "obj")
# meshio's names, where an extension could mean several formats.
FORMATS = {"msh": "gmsh22", "vtk": "vtk42"} | dict.fromkeys(("inp", "bdf", "nas", "mesh", "vtu", *SURFACE_FORMATS))
# At each corner of an element: that corner, and those that span it.
_CORNERS: dict[str, list[tuple[int, ...]]] = {
    "triangle": [(0, 1, 2)],
    "quad": [(0, 1, 3), (1, 2, 0), (2, 3, 1), (3, 0, 2)],
    "tetra": [(0, 1, 2, 3)],
    "pyramid": [(0, 1, 3, 4), (1, 2, 0, 4), (2, 3, 1, 4), (3, 0, 2, 4)],
    "wedge": [(k, k // 3 * 3 + (k + 1) % 3, k // 3 * 3 + (k + 2) % 3, (k + 3) % 6) for k in range(6)],
    "hexahedron": [(k, k // 4 * 4 + (k + 1) % 4, k // 4 * 4 + (k + 3) % 4, (k + 4) % 8) for k in range(8)],
}

# The order of the nodes that turns an element inside out.
_MIRRORED = {
    "tetra": [0, 2, 1, 3],
    "tetra10": [0, 2, 1, 3, 6, 5, 4, 7, 9, 8],
    "pyramid": [0, 3, 2, 1, 4],
    "wedge": [0, 2, 1, 3, 5, 4],
    "wedge15": [0, 2, 1, 3, 5, 4, 8, 7, 6, 11, 10, 9, 12, 14, 13],
    "hexahedron": [0, 3, 2, 1, 4, 7, 6, 5],
    "hexahedron20": [0, 3, 2, 1, 4, 7, 6, 5, 11, 10, 9, 8, 15, 14, 13, 12, 16, 19, 18, 17],
}


def _make_volumes_positive(mesh: Any) -> set[str]:
    """Turns every solid element whose volume is negative, as a solver counts it. Returns the kinds that had any."""
    turned = set()
    for block in mesh.cells:
        if block.type not in _MIRRORED or mesh.points.shape[1] != 3:
            continue
        corners = _CORNERS[block.type.rstrip("0123456789")]
        spans = mesh.points[block.data[:, [corner for corner in corners if corner[3] > corner[0]]]]
        if (is_negative := np.linalg.det(spans[:, :, 1:] - spans[:, :, :1]).sum(axis=1) < 0).any():
            block.data = np.where(is_negative[:, None], block.data[:, _MIRRORED[block.type]], block.data)
            turned.add(block.type)
    return turned


def _meshio() -> Any:
    """Returns the library, which reads and writes quadratic wedges but cannot hold them unless it is told so."""
    import meshio

    meshio._mesh.topological_dimension.setdefault("wedge15", 3)
    return meshio


@contextmanager
def _meshio_errors(problem: str) -> Iterator[None]:
    """Silences meshio, which prints its complaints and may then exit, and raises `problem` if it fails."""
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    except (OSError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(problem) from error


@dataclass(frozen=True)
class SolverMesh:
    """A mesh of nodes and elements, with what is needed to write it again with its nodes moved."""

    mesh: Any  # meshio's
    deck: Deck | None = None
    has_early_wedges: bool = False  # it came from a VTK file with the order of their nodes before VTK 9.7

    @classmethod
    def of(cls, surface: Shape) -> SolverMesh:
        import meshio

        return cls(meshio.Mesh(surface.points, [("triangle", surface.cells.astype(np.int32))]))

    @classmethod
    def read(cls, path: Path) -> SolverMesh:
        """Returns the mesh in a file, with every solid element turned to have a positive volume."""
        meshio = _meshio()
        check_file(path, MOST_MESH_BYTES)
        if (extension := path.suffix.lower()) == ".vtp" or (extension == ".vtk" and _is_polydata(path)):
            return cls.of(read_mesh(path, extension))
        check_counts(path, extension)
        deck = Deck.read(path) if extension == ".inp" else None
        if deck:
            sets = {
                name: [np.arange(len(cells) if k in blocks else 0) for k, (_, cells) in enumerate(deck.cells)]
                for name, blocks in deck.element_sets.items()
            }
            nodes = {name: np.array(numbers, dtype=int) for name, numbers in deck.node_sets.items()}
            mesh = meshio.Mesh(deck.points, deck.cells, point_sets=nodes, cell_sets=sets)
        else:
            with _meshio_errors(
                f"the file is damaged, or is of no kind that meshio reads; save it as {', '.join(FORMATS)}"
            ):
                mesh = meshio.read(path)
        cells = [block.data for block in mesh.cells if len(block.data)]
        if (
            not cells
            or not np.isfinite(mesh.points).all()
            or max(elements.max() for elements in cells) >= len(mesh.points)
        ):
            raise InputError("it has no elements, or they refer to nodes that it lacks; export it again")
        turned = _make_volumes_positive(mesh)
        return cls(mesh, deck, has_early_wedges="wedge" not in turned and extension in {".vtk", ".vtu"})

    def points(self, dim: int) -> FloatArray:
        """Returns the nodes (nodes, dim), with a third coordinate added or dropped as needed."""
        return np.pad(np.asarray(self.mesh.points, dtype=float), [(0, 0), (0, 1)])[:, :dim]

    def corners(self, dim: int) -> list[IntArray]:
        """Returns the nodes that span each corner (elements, corners, dim + 1), for each kind that fills space."""
        tables = [(block, np.array(_CORNERS.get(block.type.rstrip("0123456789"), [()]))) for block in self.mesh.cells]
        return [block.data[:, table] for block, table in tables if table.shape[1] == dim + 1]

    def boundary(self, dim: int) -> Shape:
        """Returns the boundary, with all the mesh's nodes as its points. In 2D, they are in no order."""
        import pyvista as pv

        if dim == 2:
            return Outline(self.points(2))
        solids = [block for block in self.mesh.cells if block.dim == 3]
        blocks = solids or [block for block in self.mesh.cells if block.dim == 2]
        with _meshio_errors("its elements are of a kind that is not known; use triangles, quads or solid elements"):
            grid = pv.from_meshio(type(self.mesh)(self.points(3), blocks))
            grid.point_data["node"] = np.arange(grid.n_points)
            surface = grid.linear_copy().extract_surface().triangulate()
            return Mesh.of(self.points(3), np.asarray(surface.point_data["node"])[surface.regular_faces])

    def write(self, path: Path, points: FloatArray, space: str = "") -> None:
        """Writes the mesh with its nodes at `points`. An Abaqus file keeps all of its text but their coordinates."""
        import meshio

        path.parent.mkdir(parents=True, exist_ok=True)
        width, extension = self.mesh.points.shape[1], path.suffix[1:]
        points = np.pad(points, [(0, 0), (0, 1)])[:, :width]
        if extension == "inp" and self.deck:
            path.write_bytes(self.deck.with_points(points))
            return
        mesh = copy.deepcopy(self.mesh)
        # A Nastran field has 16 characters, and meshio does not round to fit.
        mesh.points = np.char.mod("%.9e", points).astype(float) if extension in {"bdf", "nas"} else points
        # Gmsh keeps notes of its own among the sets, which are not sets of elements.
        mesh.cell_sets = {name: cells for name, cells in mesh.cell_sets.items() if not name.startswith("gmsh:")}
        _make_volumes_positive(mesh)
        if extension in {"vtk", "vtu"} and not self.has_early_wedges:
            # meshio turns a wedge into that earlier order.
            for block in mesh.cells:
                if block.type == "wedge":
                    block.data = block.data[:, _MIRRORED["wedge"]]
        if extension == "inp":
            path.write_text(deck_text(mesh), encoding="ascii")
            return
        with _meshio_errors(f"this mesh cannot be written as .{extension}; choose another `format`"):
            meshio.write(path, mesh, FORMATS.get(extension), **({"binary": False} if extension == "msh" else {}))
        if extension in SURFACE_FORMATS and space in {"LPS", "RAS"}:
            path.write_bytes(_with_space(path.read_bytes(), extension, f"SPACE={space}".encode()))


def _with_space(data: bytes, extension: str, mark: bytes) -> bytes:
    """Returns a file's bytes with the mark of its space where 3D Slicer looks for it. meshio writes STL as text."""
    if extension == "ply":
        return re.sub(rb"(format [^\n]*\n)", rb"\1comment " + mark + b"\n", data, count=1)
    return b"# " + mark + b"\n" + data if extension == "obj" else data.replace(b"solid", b"solid " + mark, 1)


def _is_polydata(path: Path) -> bool:
    with path.open("rb") as file:
        return b"POLYDATA" in file.read(1024)
