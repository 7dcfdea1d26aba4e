"""Mesh files, through VTK, nibabel and trimesh."""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.errors import InputError, NotASubject
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import FSL
from morphfield.grooming.tracings import Tracing
from morphfield.io.limits import MOST_FACES, MOST_MESH_BYTES, check_file

VTK_EXTENSIONS = (".ply", ".stl", ".obj", ".vtk", ".vtp", ".vtu", ".byu", ".glb")
_FREESURFER = (".pial", ".white", ".smoothwm", ".surf")
EXTENSIONS = (*VTK_EXTENSIONS, ".off", ".surf.gii", ".gii", *_FREESURFER)
# The directions in RAS of a conformed volume's three axes.
_CONFORMED = np.array([[-1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
_FROM_FSL = Similarity.turning(np.diag([-1.0, 1, 1]))
# Where the formats' headers announce their numbers of vertices and faces.
_COUNTS = re.compile(
    rb'(?:element (?:vertex|face)|POINTS|NumberOf(?:Points|Polys)=")\s*(\d+)|\A\s*\d+\s+(\d+)\s+(\d+)\s+\d+\s'
)


def read_dataset(path: Path, extension: str, convert: Callable[[Any], Any] = lambda data: data) -> Any:
    """Returns what `convert` makes of the file's VTK dataset. VTK's complaints are caught while it runs too."""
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
            if isinstance(data, pv.MultiBlock):
                data = data.combine(merge_points=False)
            if data.n_points and not log.error_events:
                return convert(data)
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError):
            pass
    raise InputError(f"the file is damaged or is not a {extension} mesh; export it again")


def read_mesh(path: Path, extension: str) -> Mesh:
    """Returns the surface in a file. A file that holds only lines is refused."""
    if not isinstance(shape := read_shape(path, extension)[0], Mesh):
        raise InputError("it holds lines, and a surface is needed here; export it with its faces")
    return shape


def read_shape(path: Path, extension: str) -> tuple[Mesh | Tracing, str]:
    """Returns the surface or the lines in a file, and the space that they are in, or "" if that is not known."""
    if extension not in VTK_EXTENSIONS:
        return _through_another_library(path, extension)
    with path.open("rb") as file:
        start = file.read(256)
    if extension == ".obj" and re.match(rb"\s*[Pp][\s\0]", start):
        return _read_mni(path), ""
    if extension == ".vtk" and b"fslvtkio" in start:
        return read_dataset(path, extension, mesh_from_pyvista).transformed(_FROM_FSL), FSL

    def convert(data: Any) -> tuple[Mesh | Tracing, str]:
        # Slicer marks a .vtp in a field array.
        marked = str(next(iter(data.field_data.get("SPACE", ())), ""))
        space = marked if marked in {"LPS", "RAS"} else stated_space(path)
        if getattr(data, "n_lines", 0) and not (data.GetNumberOfPolys() or data.n_strips):
            return _polylines(data), space
        if extension == ".stl" and data.n_cells < _triangles_in_stl(path):
            return _with_flat_triangles(path), space
        return mesh_from_pyvista(data), space

    return read_dataset(path, extension, convert)


def _triangles_in_stl(path: Path) -> int:
    with path.open("rb") as file:
        count = int.from_bytes(file.read(84)[80:], "little")
    return count if path.stat().st_size == 84 + 50 * count else path.read_bytes().count(b"endfacet")


def _with_flat_triangles(path: Path) -> Mesh:
    """Returns an STL's mesh with its degenerate triangles kept.

    VTK drops a triangle of which two corners coincide, and the rest would then not be numbered like a cohort's.
    """
    import pyvista as pv

    reader = pv.STLReader(path)
    reader.reader.MergingOff()
    points, corners = np.unique(np.array(reader.read().points) + 0.0, axis=0, return_inverse=True)
    return Mesh.of(points, corners.reshape(-1, 3))


def _polylines(data: Any) -> Tracing:
    """Returns the line segments joined into curves. Those that lie in a plane of constant z are outlines."""
    joined = data.clean().strip(join=True, max_length=100_000)
    cells, points = joined.GetLines(), np.array(joined.points, dtype=float)
    runs = np.split(np.asarray(cells.GetConnectivityArray()), np.asarray(cells.GetOffsetsArray())[1:-1])
    dim = 2 if np.ptp(points[:, 2]) <= 1e-9 * np.ptp(points) else 3
    return Tracing(np.zeros((0, dim)), [points[run, :dim] for run in runs])


def _through_another_library(path: Path, extension: str) -> tuple[Mesh, str]:
    """Returns the mesh in a format that VTK does not read, and its space."""
    check_file(path, MOST_MESH_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            points, faces, space = _read_off(path) if extension == ".off" else _read_brain_surface(path, extension)
            return Mesh.of(points.reshape(-1, 3), faces.reshape(-1, 3)), space
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # These libraries let through whatever a damaged file causes.
        raise InputError(f"the file is damaged or is not a {extension} mesh; export it again") from error


def _read_off(path: Path) -> tuple[Any, Any, str]:
    """Returns the points and faces of an OFF file, and an empty name for its space."""
    from trimesh.exchange.off import load_off

    with path.open("rb") as file:
        counts = re.search(rb"(?m)^(?:\w*OFF)?\s*(\d{1,30})\s+(\d{1,30})", file.read(4096))
    _check_announced(max(map(int, counts.groups())) if counts else 0)
    with path.open("rb") as file:
        contents = load_off(file)
    if counts and len(contents["faces"]) < int(counts[2]):
        raise InputError("it has fewer faces than it announces; it may be cut short, so export it again")
    return contents["vertices"], contents["faces"], ""


def _read_brain_surface(path: Path, extension: str) -> tuple[Any, Any, str]:
    """Returns the points, faces and space of a FreeSurfer or GIFTI surface, placed in its scan."""
    import nibabel

    if extension in _FREESURFER:
        points, faces, scan = nibabel.freesurfer.read_geometry(path, read_metadata=True)
        if not str(scan.get("valid", "0")).startswith("1"):
            return points, faces, "RAS"
        return *_in_its_scan(points, faces, np.array([scan[f"{row}ras"] for row in "xyzc"])), "RAS"
    gifti = nibabel.load(path)
    if not (arrays := gifti.get_arrays_from_intent("pointset")):
        raise NotASubject("it holds values or labels, and no surface; give the .surf.gii")
    points, faces = arrays[0].data, gifti.agg_data("triangle")
    metadata, system = arrays[0].meta, arrays[0].coordsys
    # The HCP's files still describe the scan, after their points have been moved into it.
    if system is not None and (system.dataspace == 1 or 0 != system.dataspace == system.xformspace):
        return points, faces, "RAS"
    scan = [
        [float(metadata.get(f"VolGeom{row}_{axis}", default)) for axis, default in zip("RAS", defaults, strict=True)]
        for row, defaults in zip("XYZC", [*_CONFORMED, [0, 0, 0]], strict=True)
    ]
    return *_in_its_scan(points, faces, np.array(scan)), "RAS"


def _in_its_scan(points: FloatArray, faces: IntArray, scan: FloatArray) -> tuple[FloatArray, IntArray]:
    """Returns a FreeSurfer surface's points and faces in the coordinates of its scan.

    FreeSurfer's points lie as if their scan were conformed and centred. `scan` has its axes and centre in rows.
    """
    turn = _CONFORMED.T @ scan[:3]
    return points @ turn + scan[3], faces[:, ::-1] if np.linalg.det(turn) < 0 else faces


def check_counts(path: Path, extension: str) -> None:
    """Refuses a file whose header announces too many vertices or faces, or a binary STL that is cut short."""
    with path.open("rb") as file:
        start = file.read(4096)
    counts = [int(count[:30]) for groups in _COUNTS.findall(start) for count in groups if count]
    if extension == ".stl" and not start.lstrip().lower().startswith(b"solid"):
        counts = [int.from_bytes(start[80:84], "little")]
        if path.stat().st_size < 84 + 50 * counts[0]:
            raise InputError("the file is cut short, or is not a .stl mesh; export it again")
    _check_announced(max(counts, default=0))


def _check_announced(count: int) -> None:
    if count > MOST_FACES:
        raise InputError(f"it announces {count:,} vertices or faces and the limit is {MOST_FACES:,}; decimate it")


def _read_mni(path: Path) -> Mesh:
    """Returns the mesh in the Montreal Neurological Institute's .obj.

    The file lists points, normals, colours, where each face ends, and the corners.
    """
    check_file(path, MOST_MESH_BYTES)
    try:
        numbers = np.array(path.read_bytes().split()[6:], dtype=float)
        count = int(numbers[0])
        points, face_count = numbers[1 : 1 + 3 * count].reshape(count, 3), int(numbers[1 + 6 * count])
        ends, corners = np.split(numbers[-4 * face_count :].astype(int), [face_count])
        if np.array_equal(ends, 3 * np.arange(1, len(ends) + 1)) and len(ends) == face_count:
            return Mesh.of(points, corners.reshape(face_count, 3))
    except (ValueError, IndexError, OverflowError):
        pass
    raise InputError("it is an MNI .obj that is binary, damaged or not of triangles; convert it to PLY")


def mesh_from_pyvista(data: Any) -> Mesh:
    """Returns the triangulated surface of a PyVista dataset."""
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
    """Returns the space that the file's header names, as 3D Slicer's do, or "" if it names none."""
    with path.open("rb") as file:
        match = re.search(rb"SPACE=(LPS|RAS|FSL)", file.read(1024))
    return match[1].decode() if match else ""


def write_mesh(
    path: Path,
    mesh: Shape,
    space: str = "",
    point_arrays: Mapping[str, FloatArray] | None = None,
    names: Sequence[str] = (),
) -> None:
    """Writes a legacy VTK file in version 4.2, which old and new readers both take.

    3D Slicer reads `space` from its title.
    """
    from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
    from vtkmodules.vtkCommonCore import vtkPoints, vtkStringArray
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

    points = vtkPoints()
    faces = vtkCellArray()
    data = vtkPolyData()
    writer = vtkPolyDataWriter()
    dim = mesh.points.shape[1]
    points.SetData(numpy_to_vtk(np.pad(mesh.points, [(0, 0), (0, 3 - dim)]), deep=True))
    faces.SetData(dim, numpy_to_vtkIdTypeArray(mesh.cells.ravel(), deep=True))
    data.SetPoints(points)
    if len(mesh.cells):
        if dim == 3:
            data.SetPolys(faces)
        else:
            data.SetLines(faces)
    else:
        faces.SetData(1, numpy_to_vtkIdTypeArray(np.arange(len(mesh.points)), deep=True))
        data.SetVerts(faces)
    for name, values in (point_arrays or {}).items():
        array = numpy_to_vtk(values, deep=True)
        array.SetName(name)
        data.GetPointData().AddArray(array)
    if names:
        labels = vtkStringArray()
        labels.SetName("landmark")
        for name in names:
            labels.InsertNextValue(name.encode(errors="backslashreplace").decode())
        data.GetPointData().AddArray(labels)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer.SetInputData(data)
    writer.SetHeader(f"morphfield output. SPACE={space}" if space in {"LPS", "RAS", FSL} else "morphfield output.")
    writer.SetFileVersion(42)
    writer.SetFileTypeToBinary()
    writer.SetFileName(str(path))
    if not writer.Write():
        raise OSError(f"could not write {path}")
