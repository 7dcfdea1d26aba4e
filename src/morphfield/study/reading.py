"""Reading and grooming one subject. Workers import this, so it stays clear of pandas."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from morphfield.errors import InputError
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.geometry.volume import Volume
from morphfield.grooming.groomed import Groomed, GroomingSettings
from morphfield.grooming.subject import groom
from morphfield.imaging.features import SubjectImage
from morphfield.io.meshes import mesh_from_pyvista
from morphfield.io.outline_csv import NotAnOutline
from morphfield.io.shapes import Coordinates, read_subject
from morphfield.medial.figure import Figure


@dataclass(frozen=True)
class Source:
    id: str
    item: Any  # a Path, or the data itself

    @property
    def file(self) -> str:
        return str(self.item) if isinstance(self.item, Path) else ""

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return self.file or f"subject {self.id}"

    def read(self) -> tuple[Shape | Volume | Figure, Coordinates]:
        if isinstance(self.item, Path):
            return read_subject(self.item)
        data = _from_memory(self.item)
        return data, Coordinates("px") if isinstance(data, Volume) and data is not self.item else Coordinates()


@dataclass(frozen=True)
class Member:
    source: Source
    groomed: Groomed
    coordinates: Coordinates
    image: SubjectImage | None = None
    figure: Figure | None = None  # if that is what its file held

    @property
    def dim(self) -> int:
        return int(self.groomed.shape.points.shape[1])


@dataclass(frozen=True)
class Excluded:
    source: Source
    cause: str
    is_subject: bool = True


def take_in(settings: GroomingSettings, source: Source) -> Member | Excluded:
    try:
        data, coordinates = source.read()
        if settings.labels and not isinstance(data, Volume):
            raise InputError("it is not a label image, so --label does not apply; leave that out")
        if isinstance(data, Figure):
            return Member(source, groom(data.boundary.mesh, settings), coordinates, figure=data)
        return Member(source, groom(data, settings), coordinates)
    except InputError as error:
        return Excluded(source, str(error), is_subject=not isinstance(error, NotAnOutline))


def volume_from_array(array: NDArray[Any]) -> Volume:
    """A picture's rows, grey or in colour, or a 3D array indexed by x, y and z."""
    if array.ndim == 3 and array.shape[2] in {3, 4}:
        array = array[..., :3] @ [0.299, 0.587, 0.114]
    return Volume.of_picture(array) if array.ndim == 2 else Volume(array, np.eye(array.ndim), np.zeros(array.ndim))


def _from_memory(item: Any) -> Shape | Volume | Figure:
    if isinstance(item, Outline | Mesh | Volume | Figure):
        return item
    if hasattr(item, "n_cells"):
        return mesh_from_pyvista(item)
    try:
        if isinstance(item, tuple) and len(item) == 2 and all(np.shape(part)[1:] == (3,) for part in item):
            return Mesh.of(*item)
        array = np.asarray(item)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind in "biuf":
        if array.ndim == 2 and array.shape[1] == 2:
            return Outline(array.astype(float))
        if array.ndim == 3 or (array.ndim == 2 and array.shape[1] > 3):
            return volume_from_array(array)
    raise InputError("it is not a shape; give (n, 2) outline points, a mask, (points, faces) or a PyVista mesh")
