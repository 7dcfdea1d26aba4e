"""Choosing a reader by a file's extension, and writing corresponded points."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Shape
from morphfield.geometry.volume import Volume
from morphfield.grooming.subject import PIXELS, SCANNER, UNKNOWN_UNIT, Coordinates
from morphfield.grooming.tracings import Tracing
from morphfield.io.foreign import check_kind, foreign_kind
from morphfield.io.landmarks import markups, point_lists, tps
from morphfield.io.landmarks import programs as landmark_files
from morphfield.io.landmarks.point_tables import read_text_points
from morphfield.io.medial import m3d, srep
from morphfield.io.medial.elliptical_srep import SREP_JSON, read_srep_json
from morphfield.io.medial.srep import SREP_HEADER
from morphfield.io.names import file_name
from morphfield.io.segments import Segments
from morphfield.io.shapes import meshes, pictures, rois, tiffs, volumes
from morphfield.io.shapes.clouds import read_cloud
from morphfield.io.shapes.dicom_segments import read_dicom_segments
from morphfield.io.shapes.polygons import read_json
from morphfield.io.shapes.svg import read_svg
from morphfield.io.specimens import Specimen
from morphfield.io.tables.delimited import spreadsheet_text
from morphfield.medial.tree import FigureTree

Data: TypeAlias = Shape | Tracing | Volume | Segments | FigureTree

TRACINGS: dict[str, Callable[[Path], list[Specimen]]] = {
    ".csv": read_text_points,
    ".txt": read_text_points,
    ".xyz": read_cloud,
    ".tps": tps.read_tps,
    ".nts": point_lists.read_nts,
    ".dta": point_lists.read_nts,
    ".asf": point_lists.read_asf,
    ".pts": point_lists.read_pts,
    ".particles": point_lists.read_particles,
    ".ckpt": landmark_files.read_checkpoint,
    ".pp": landmark_files.read_picked_points,
    ".landmarkascii": landmark_files.read_amira,
    ".svg": read_svg,
    ".roi": rois.read_roi,
    ".zip": rois.read_roi_set,
    ".fcsv": markups.read_fcsv,
    ".mrk.json": markups.read_markups_json,
    ".geojson": read_json,
    ".json": read_json,
}
MANY_SPECIMENS = (".tps", ".nts", ".dta", ".zip", ".txt", ".geojson", ".json")
EXTENSIONS = (
    SREP_JSON,
    *TRACINGS,
    *pictures.EXTENSIONS,
    *volumes.EXTENSIONS,
    *meshes.EXTENSIONS,
    ".dcm",
    ".m3d",
    SREP_HEADER,
)


def extension_of(name: str, known: Sequence[str] = EXTENSIONS) -> str:
    """Returns the extension in lower case, or an empty string if it is not among the `known` ones."""
    return next((extension for extension in known if name.lower().endswith(extension)), "")


def without_extension(name: str) -> str:
    return name[: len(name) - len(extension_of(name))]


def needs_native_reader(path: Path) -> bool:
    """Returns whether VTK or ITK reads this path. A folder is a DICOM series.

    They parse in C++, where a damaged file can end the process.
    """
    return extension_of(path.name, (*volumes.ITK, *meshes.EXTENSIONS, SREP_HEADER)) != "" or path.is_dir()


@contextmanager
def opening() -> Iterator[None]:
    """Turns an `OSError` into an `InputError` that says why the file cannot be opened."""
    try:
        yield
    except OSError as error:
        raise InputError(f"the file cannot be opened ({error.strerror}); check its path and permissions") from None


def read_specimens(path: Path) -> list[Specimen]:
    with opening():
        check_kind(path)
        # A workbook holds points only if it is given by itself.
        return TRACINGS.get(extension_of(path.name), read_text_points)(path)


def read_subject(path: Path) -> tuple[Data, Coordinates]:
    """Returns the one subject in a file, and the coordinates that it is in."""
    extension = extension_of(path.name)
    if extension in TRACINGS:
        specimen, *more = read_specimens(path)
        if more:
            raise InputError(
                f"it holds {len(more) + 1} specimens, and one is needed here; give it as an INPUT of its own"
            )
        return specimen.data, specimen.coordinates
    with opening():
        check_kind(path)
        if extension in tiffs.EXTENSIONS:
            return tiffs.read_tiff(path, pictures.read_picture)
        if extension in pictures.EXTENSIONS:
            return pictures.read_picture(path), PIXELS
        if extension == ".dcm":
            return read_dicom_segments(path), SCANNER
        if extension in volumes.EXTENSIONS:
            return volumes.read_labels(path, extension)
        if extension == SREP_JSON:
            return FigureTree((read_srep_json(path),)), SCANNER
        if extension == ".m3d":
            return m3d.read_m3d(path), Coordinates()
        if extension == SREP_HEADER:
            return FigureTree((srep.read_srep(path),)), Coordinates()
        if extension in meshes.EXTENSIONS:
            shape, space = meshes.read_shape(path, extension)
            return shape, Coordinates("mm" if space else UNKNOWN_UNIT, space)
    raise InputError(
        foreign_kind(path.name) or f"this kind of file is not read; convert it to one of {', '.join(EXTENSIONS)}"
    )


def write_shape(
    folder: Path,
    id_: str,
    shape: Shape,
    space: str = "",
    names: Sequence[str] = (),
    arrays: Mapping[str, FloatArray] | None = None,
) -> None:
    """Writes a shape as VTK in 3D, or as CSV in 2D, with any `arrays` of values at its points.

    The `names` are those of its points, if they are landmarks.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if shape.points.shape[1] == 3:
        meshes.write_mesh(folder / file_name(id_, ".vtk"), shape, space, arrays, names)
        return
    columns: dict[str, Sequence[object]] = dict(zip("xy", shape.points.T.tolist(), strict=True))
    if names:
        columns["landmark"] = [*map(spreadsheet_text, names), *[""] * (len(shape.points) - len(names))]
    for name, values in (arrays or {}).items():
        if values.ndim == 1:
            title = f"{name} (array)" if name.casefold() in {"x", "y", "z", "id", "landmark"} else name
            columns[spreadsheet_text(title)] = values.tolist()
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    with (folder / file_name(id_, ".csv")).open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
