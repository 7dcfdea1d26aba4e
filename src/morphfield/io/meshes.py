"""Mesh files, through VTK."""

import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Shape
from morphfield.io.limits import MOST_FACES, MOST_MESH_BYTES, check_file

EXTENSIONS = (".ply", ".stl", ".obj", ".vtk", ".vtp", ".byu")
# Where the formats' headers announce their numbers of vertices and faces.
_COUNTS = re.compile(
    rb'(?:element (?:vertex|face)|POINTS|NumberOf(?:Points|Polys)=")\s*(\d+)|\A\s*\d+\s+(\d+)\s+(\d+)\s+\d+\s'
)


def read_dataset(path: Path, extension: str, convert: Callable[[Any], Any] = lambda data: data) -> Any:
    """`convert` runs while VTK's complaints are caught too."""
    import pyvista as pv

    check_file(path, MOST_MESH_BYTES)
    check_counts(path, extension)
    # VTK reports a bad file in its log and returns what it has read so far.
    with (
        pv.vtk_verbosity("off"),
        pv.VtkErrorCatcher(send_to_logging=False) as log,
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            data = pv.read(path, force_ext=".g" if extension == ".byu" else extension)
            if data.n_points and not log.error_events:
                return convert(data)
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError):
            pass
    raise InputError(f"the file is damaged or is not a {extension} mesh; export it again")


def read_mesh(path: Path, extension: str) -> Mesh:
    with path.open("rb") as file:
        is_mni = extension == ".obj" and re.match(rb"\s*[Pp][\s\0]", file.read(16))
    return _read_mni(path) if is_mni else read_dataset(path, extension, mesh_from_pyvista)


def check_counts(path: Path, extension: str) -> None:
    with path.open("rb") as file:
        start = file.read(4096)
    counts = [int(count[:30]) for found in _COUNTS.findall(start) for count in found if count]
    if extension == ".stl" and not start.lstrip().lower().startswith(b"solid"):
        counts = [int.from_bytes(start[80:84], "little")]
        if path.stat().st_size < 84 + 50 * counts[0]:
            raise InputError("the file is cut short, or is not a .stl mesh; export it again")
    if max(counts, default=0) > MOST_FACES:
        raise InputError(f"it announces {max(counts):,} vertices or faces and the limit is {MOST_FACES:,}; decimate it")


def _read_mni(path: Path) -> Mesh:
    """The Montreal Neurological Institute's .obj: points, normals, colours, where each face ends, and the corners."""
    check_file(path, MOST_MESH_BYTES)
    try:
        numbers = np.array(path.read_bytes().split()[6:], dtype=float)
        count = int(numbers[0])
        points, faces = numbers[1 : 1 + 3 * count].reshape(count, 3), int(numbers[1 + 6 * count])
        ends, corners = np.split(numbers[-4 * faces :].astype(int), [faces])
        if np.array_equal(ends, 3 * np.arange(1, len(ends) + 1)) and len(ends) == faces:
            return Mesh.of(points, corners.reshape(faces, 3))
    except (ValueError, IndexError, OverflowError):
        pass
    raise InputError("it is an MNI .obj that is binary, damaged or not of triangles; convert it to PLY")


def mesh_from_pyvista(data: Any) -> Mesh:
    import pyvista as pv

    if isinstance(data, pv.ImageData | pv.RectilinearGrid):
        raise InputError("it holds an image, not a mesh; save label images as NRRD or NIfTI")
    if not isinstance(data, pv.PolyData):
        with warnings.catch_warnings(action="ignore"):
            data = data.extract_surface()
    corners = np.asarray(data.GetPolys().GetConnectivityArray())
    if corners.size and (corners.min() < 0 or corners.max() >= data.n_points):
        raise InputError("a face refers to a vertex that does not exist; export the mesh again")
    if not data.is_all_triangles:
        data = data.triangulate()
    return Mesh.of(np.array(data.points), np.array(data.regular_faces).reshape(-1, 3))


def stated_space(path: Path) -> str:
    """LPS or RAS, if the file's header says so as 3D Slicer's do."""
    with path.open("rb") as file:
        match = re.search(rb"SPACE=(LPS|RAS)", file.read(1024))
    return match[1].decode() if match else ""


def write_mesh(path: Path, mesh: Shape, space: str = "", point_arrays: Mapping[str, FloatArray] | None = None) -> None:
    """A legacy VTK file in version 4.2, which old and new readers both take. 3D Slicer reads `space` from its title."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

    points, faces, data, writer = vtkPoints(), vtkCellArray(), vtkPolyData(), vtkPolyDataWriter()
    dim = mesh.points.shape[1]
    points.SetData(numpy_to_vtk(np.pad(mesh.points, [(0, 0), (0, 3 - dim)]), deep=True))
    faces.SetData(dim, numpy_to_vtkIdTypeArray(mesh.cells.ravel(), deep=True))
    data.SetPoints(points)
    if len(mesh.cells):
        (data.SetPolys if dim == 3 else data.SetLines)(faces)
    else:
        faces.SetData(1, numpy_to_vtkIdTypeArray(np.arange(len(mesh.points)), deep=True))
        data.SetVerts(faces)
    for name, values in (point_arrays or {}).items():
        array = numpy_to_vtk(values, deep=True)
        array.SetName(name)
        data.GetPointData().AddArray(array)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer.SetInputData(data)
    writer.SetHeader(f"morphfield output. SPACE={space}" if space else "morphfield output.")
    writer.SetFileVersion(42)
    writer.SetFileTypeToBinary()
    writer.SetFileName(str(path))
    if not writer.Write():
        raise OSError(f"could not write {path}")
