"""Reading and grooming one subject. Workers import this, so it stays clear of pandas."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from morphfield.errors import InputError
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.points import Points
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.groomed import Groomed, GroomingSettings
from morphfield.grooming.subject import groom
from morphfield.grooming.tracings import Tracing
from morphfield.imaging.features import SubjectImage
from morphfield.io.images import read_image
from morphfield.io.meshes import mesh_from_pyvista
from morphfield.io.outline_csv import NotAnOutline
from morphfield.io.segments import Segments
from morphfield.io.shapes import Data, read_subject
from morphfield.io.specimens import PIXELS, Coordinates, Specimen
from morphfield.medial.figure import Figure
from morphfield.medial.tree import FigureTree

# What is said of single subjects.
log = logging.getLogger("morphfield.subjects")


@contextmanager
def quiet_about_subjects() -> Iterator[None]:
    """For a stage whose subjects will be read, and reported, again."""
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False


SIDES = ("left", "right")


@dataclass(frozen=True)
class Source:
    id: str
    item: Any  # a Path, or the data itself, or a dictionary of either for each object
    side: int | None = None  # which of the two labels of a pair it is
    part: str = ""  # which object of a complex

    @property
    def subject(self) -> str:
        """The id that its file, its image and its row in a table go by."""
        return self.id if self.side is None else self.id.removesuffix(f"_{SIDES[self.side]}")

    @property
    def paths(self) -> list[Path]:
        items = self.item.values() if isinstance(self.item, Mapping) else [self.item]
        paths = [item.path if isinstance(item, Specimen) else item for item in items]
        return [path for path in paths if isinstance(path, Path)]

    @property
    def file(self) -> str:
        return "; ".join(map(str, self.paths))

    @property
    def name(self) -> str:
        """What to call it in a message."""
        which = " ".join(filter(None, ["" if self.side is None else SIDES[self.side], self.part]))
        whole = str(self.item) if isinstance(self.item, Path) else f"subject {self.subject}"
        within = f" of {self.file}" if isinstance(self.item, Specimen) and self.file else ""
        return whole + within + (which and f" ({which})")


@dataclass(frozen=True)
class Member:
    """One object of one subject."""

    source: Source
    groomed: Groomed
    coordinates: Coordinates
    image: SubjectImage | None = None
    tree: FigureTree | None = None  # if that is what its file held

    @property
    def dim(self) -> int:
        return int(self.groomed.shape.points.shape[1])

    def scaled(self, coordinates: Coordinates) -> Member:
        """From its file's own numbers to these coordinates."""
        groomed, scale = self.groomed, coordinates.scale
        to_length = Similarity.scaling(self.dim, scale)
        groomed = replace(
            groomed,
            shape=groomed.shape.transformed(to_length),
            resolution=groomed.resolution * scale,
            enclosed=groomed.enclosed * scale**self.dim,
            mask=groomed.mask and groomed.mask.scaled(scale),
        )
        return replace(
            self, groomed=groomed, coordinates=coordinates, tree=self.tree and self.tree.transformed(to_length)
        )


@dataclass(frozen=True)
class Excluded:
    source: Source
    cause: str
    is_subject: bool = True


def take_in(objects: Mapping[str, GroomingSettings], source: Source) -> dict[str, Member] | Excluded:
    """A subject is of use only with all of its objects."""
    members, own = {}, source
    try:
        shared = None if isinstance(source.item, Mapping) else _read(source.item)
        for name, settings in objects.items():
            own = replace(source, item=source.item if shared else source.item.get(name), part=name * (len(objects) > 1))
            if own.item is None:
                raise InputError("there is no file for it; complete the table")
            members[name] = _member(own, *(shared or _read(own.item)), settings)
    except InputError as error:
        which = ", ".join(filter(None, [own.part, own.file * (own.item is not source.item)]))
        return Excluded(source, (which and f"{which}: ") + str(error), is_subject=not isinstance(error, NotAnOutline))
    return members


def _member(source: Source, data: Data, coordinates: Coordinates, settings: GroomingSettings) -> Member:
    if source.side is not None:
        settings = replace(settings, labels=(settings.labels[source.side],))
    if isinstance(data, Segments):
        data, settings = data.mask(settings.labels), replace(settings, labels=())
    if settings.labels and not isinstance(data, Volume | Tracing):
        raise InputError("it is not a label image, so --label and --pair do not apply; leave them out")
    if isinstance(data, FigureTree):
        return Member(source, groom(data.boundary.mesh, settings), coordinates, tree=data)
    member = Member(source, groom(data, settings), coordinates)
    return member.scaled(coordinates) if coordinates.scaled else member


def _read(item: Any) -> tuple[Data, Coordinates]:
    if isinstance(item, Path):
        return read_subject(item)
    if isinstance(item, Specimen):
        return item.tracing, item.coordinates
    data = _from_memory(item)
    return data, PIXELS if isinstance(data, Volume) and data is not item else Coordinates()


def volume_from_array(array: NDArray[Any]) -> Volume:
    """A picture's rows, grey or in colour, or a 3D array indexed by x, y and z."""
    if array.ndim == 3 and array.shape[2] in {3, 4}:
        array = array[..., :3] @ [0.299, 0.587, 0.114]
    return Volume.of_picture(array) if array.ndim == 2 else Volume(array, np.eye(array.ndim), np.zeros(array.ndim))


def grey_image(item: Any, scale: float = 1.0) -> Volume:
    """From a path, an array or a volume."""
    if isinstance(item, Path):
        item = read_image(item)
    return (item if isinstance(item, Volume) else volume_from_array(np.asarray(item))).scaled(scale)


def _from_memory(item: Any) -> Data:
    if isinstance(item, Outline | Mesh | Points | Volume | FigureTree):
        return item
    if isinstance(item, Figure):
        return FigureTree((item,))
    if hasattr(item, "n_cells"):
        return mesh_from_pyvista(item)
    try:
        if isinstance(item, tuple) and len(item) == 2 and all(np.shape(part)[1:] == (3,) for part in item):
            return Mesh.of(*item)
        array = np.asarray(item)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind in "biuf":
        if array.ndim == 2 and array.shape[1] == 3:
            return Tracing(array.astype(float))
        if array.ndim == 2 and array.shape[1] == 2:
            return Outline(array.astype(float))
        if array.ndim == 3 or (array.ndim == 2 and array.shape[1] > 3):
            return volume_from_array(array)
    raise InputError("it is not a shape; give (n, 2) outline points, a mask, (points, faces) or a PyVista mesh")
