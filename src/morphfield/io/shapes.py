"""Choosing a reader by a file's extension, and writing corresponded points."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from morphfield.errors import InputError
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.geometry.volume import Volume
from morphfield.io import meshes, volumes
from morphfield.io.names import file_name
from morphfield.io.outline_csv import read_outline, write_outline
from morphfield.io.pictures import read_picture

if TYPE_CHECKING:
    from morphfield.medial.tree import FigureTree

SREP_HEADER = "header.xml"
EXTENSIONS = (".csv", ".png", *volumes.READERS, *meshes.EXTENSIONS, ".m3d", SREP_HEADER)
UNKNOWN_UNIT = "unknown"


@dataclass(frozen=True)
class Coordinates:
    """What a subject's numbers mean."""

    unit: str = UNKNOWN_UNIT  # or mm, or px
    space: str = ""  # LPS or RAS, where it is known
    scale: float = 1.0  # what the file's own numbers were multiplied by
    y_down: bool = False


PIXELS = Coordinates("px", y_down=True)


def extension_of(name: str, known: Sequence[str] = EXTENSIONS) -> str:
    """The extension in lower case, or nothing if no reader takes it."""
    return next((extension for extension in known if name.lower().endswith(extension)), "")


def without_extension(name: str) -> str:
    return name[: len(name) - len(extension_of(name))]


def needs_native_reader(path: Path) -> bool:
    """VTK and ITK parse in C++, where a damaged file can end the process."""
    return extension_of(path.name) in (*volumes.READERS, *meshes.EXTENSIONS, SREP_HEADER)


@contextmanager
def opening() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"the file cannot be opened ({error.strerror}); check its path and permissions") from None


def read_subject(path: Path) -> tuple[Shape | Volume | FigureTree, Coordinates]:
    extension = extension_of(path.name)
    with opening():
        if extension == ".csv":
            return read_outline(path), Coordinates()
        if extension == ".png":
            return read_picture(path), PIXELS
        if extension in volumes.READERS:
            return volumes.read_volume(path, extension), Coordinates("mm", "LPS")
        if extension in {".m3d", SREP_HEADER}:
            from morphfield.io import m3d, srep
            from morphfield.medial.tree import FigureTree

            return m3d.read_m3d(path) if extension == ".m3d" else FigureTree((srep.read_srep(path),)), Coordinates()
        if extension in meshes.EXTENSIONS:
            space = meshes.stated_space(path)
            return meshes.read_mesh(path, extension), Coordinates("mm" if space else UNKNOWN_UNIT, space)
    raise InputError(f"this kind of file is not read; convert it to one of {', '.join(EXTENSIONS)}")


def write_shape(folder: Path, id_: str, shape: Shape, space: str = "") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(shape, Outline):
        write_outline(folder / file_name(id_, ".csv"), shape.points)
    else:
        meshes.write_mesh(folder / file_name(id_, ".vtk"), shape, space)
