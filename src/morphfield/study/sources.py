"""Subjects as a caller hands them over: paths, arrays or meshes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from morphfield.errors import InputError
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.geometry.volume import Volume
from morphfield.io.discovery import find_subjects, with_unique_ids
from morphfield.io.meshes import mesh_from_pyvista
from morphfield.io.shapes import Coordinates, read_subject
from morphfield.io.tables import Table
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
class Sources:
    subjects: list[Source]  # sorted by id, so that the order they came in cannot matter
    passed_over: list[Path] = field(default_factory=list)
    manifest: Table | None = None
    images: dict[str, Path] | None = None

    @classmethod
    def of(cls, inputs: Any) -> Sources:
        if isinstance(inputs, str | os.PathLike):
            inputs = [inputs]
        if not isinstance(inputs, Iterable):
            raise InputError("give a folder, a list of files, or a list or dictionary of arrays or meshes")
        if not isinstance(inputs, Mapping):
            items = list(inputs)
            if items and all(isinstance(item, str | os.PathLike) for item in items):
                found = find_subjects([Path(item).expanduser() for item in items])
                return cls(
                    [Source(*pair) for pair in sorted(found.files.items())],
                    found.passed_over,
                    found.manifest,
                    found.images,
                )
            inputs = {f"{number:0{len(str(len(items) - 1))}}": item for number, item in enumerate(items)}
        with_unique_ids((str(id_), Path(f"subject {id_}")) for id_ in inputs)
        named = {str(id_): Path(item) if isinstance(item, str | os.PathLike) else item for id_, item in inputs.items()}
        return cls([Source(id_, named[id_]) for id_ in sorted(named)])

    def without(self, files: list[Path]) -> Sources:
        """For tables that lie among the subjects."""
        tables = {file.resolve() for file in files}
        return replace(self, subjects=[s for s in self.subjects if not (s.file and s.item.resolve() in tables)])

    @property
    def paths(self) -> list[Path]:
        return [source.item for source in self.subjects if source.file]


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
