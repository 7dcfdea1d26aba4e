"""What a user marked on one subject: landmarks, or regions and values that are painted on a mesh or in an image."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.subject import Coordinates
from morphfield.grooming.tracings import Tracing, without_missing_codes
from morphfield.io.formats import MANY_SPECIMENS, TRACINGS, extension_of, opening, read_specimens, read_subject
from morphfield.io.ids import subjects_named
from morphfield.io.landmarks.named_points import landmarks_for
from morphfield.io.shapes import meshes
from morphfield.io.shapes.segments import Segments
from morphfield.io.tables.table import TABLE_EXTENSIONS, Table, read_table
from morphfield.wording import listed, log

MOST_REGIONS = 1000
_LANDMARK_FILES = (*TRACINGS, *TABLE_EXTENSIONS)


@dataclass(frozen=True)
class Painting:
    """Values at some places. Whole numbers that take few values are regions, and zero is none."""

    points: FloatArray
    arrays: dict[str, NDArray[Any]]
    is_solid: bool = False  # the places are voxels, and only the painted ones are given

    def is_regions(self, name: str) -> bool:
        values = self.arrays[name]
        return values.ndim == 1 and bool((values == np.rint(values)).all()) and len(np.unique(values)) <= MOST_REGIONS


@dataclass(frozen=True)
class Markings:
    landmarks: dict[str, FloatArray] = field(default_factory=dict)
    paintings: list[Painting] = field(default_factory=list)
    coordinates: Coordinates = field(default_factory=Coordinates)

    def transformed(self, move: Similarity) -> "Markings":
        paintings = [replace(each, points=move(each.points)) for each in self.paintings]
        return Markings({name: move(place) for name, place in self.landmarks.items()}, paintings)


def landmarks_in(table: Table, subject: str, dim: int) -> Markings:
    """A table of several subjects' landmarks gives those of this one."""
    if not table.column("landmark"):
        name = next(filter(None, map(table.column, ("label", "name"))), None)
        table = table.having(
            "landmark", list(table.cells[name]) if name else list(map(str, range(1, len(table.cells) + 1)))
        )
    column = table.column("id")
    if column is None or not any(subjects_named(list(table.cells[column]), [subject])):
        if column and table.cells[table.required_column("landmark")].duplicated().any():
            raise InputError(f"{table.name} has landmarks of several subjects, and none of {subject}; check `subject`")
        table = table.having(column or "id", [subject] * len(table.cells))
    found = landmarks_for(table, [subject], dim)
    return Markings(dict(zip(found.names, found.places[0], strict=True)))


def subjects_in(source: Table | Path, ids: Sequence[str]) -> list[str]:
    """Those of `ids` that a table or a file of several specimens has landmarks of."""
    if isinstance(source, Table):
        cells = list(source.cells[column].unique()) if (column := source.column("id")) else []
    elif extension_of(source.name) in MANY_SPECIMENS:
        try:
            cells = [name for specimen in read_specimens(source) for name in specimen.names.values()]
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    else:
        cells = []
    named = set(subjects_named(cells, ids))
    return [id_ for id_ in ids if id_ in named]


def files_by_subject(folder: Path, ids: Sequence[str]) -> dict[str, Path]:
    files = [path for path in sorted(folder.iterdir()) if _holds_landmarks(path)]
    found: dict[str, Path] = {}
    named = subjects_named([path.name for path in files], ids, own_endings=True)
    for path, id_ in zip(files, named, strict=True):
        if id_ is not None and found.setdefault(id_, path) != path:
            raise InputError(f"{folder} has both {found[id_].name} and {path.name} for {id_}; keep one")
    if not found:
        raise InputError(f"{folder} has no file of landmarks that is named after a subject, such as {ids[0]}.mrk.json")
    if spare := [path.name for path, id_ in zip(files, named, strict=True) if id_ is None]:
        log.warning("%s: no subject is named as %s", folder, listed(spare))
    return found


def _holds_landmarks(path: Path) -> bool:
    return path.is_file() and not path.name.startswith(".") and bool(extension_of(path.name, _LANDMARK_FILES))


def read_markings(path: Path, subject: str, dim: int) -> Markings:
    if path.suffix.lower() in TABLE_EXTENSIONS and (table := read_table(path)).column("x"):
        return landmarks_in(table, subject, dim)
    try:
        with opening():
            found = _markings(path, subject)
        if any(each.shape[-1] != dim for each in (*found.landmarks.values(), *(p.points for p in found.paintings))):
            raise InputError(f"it is not {dim}D, as the study is; mark the subject in its own file")
        if not found.landmarks and not any(painting.arrays and len(painting.points) for painting in found.paintings):
            raise InputError("it holds no landmarks, regions or values; save them with it")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return found


def _markings(path: Path, subject: str) -> Markings:
    if (extension := extension_of(path.name)) in meshes.VTK_EXTENSIONS:
        return Markings(
            paintings=meshes.read_dataset(path, extension, _paintings),
            coordinates=Coordinates(space=meshes.stated_space(path)),
        )
    data, own = _specimen_of(path, subject) if extension in {*MANY_SPECIMENS, ".csv"} else read_subject(path)
    if isinstance(data, Tracing):
        places = data.landmarks if len(data.landmarks) else data.points
        names = pd.Series([*data.names, *[""] * (len(places) - len(data.names))], dtype=object)
        names = names.where((names != "") & ~names.duplicated(keep=False), names + (names.index + 1).astype(str))
        places = without_missing_codes(places)
        return Markings(
            {name: place for name, place in zip(names, places, strict=True) if np.isfinite(place).all()}, [], own
        )
    if isinstance(data, Segments):
        return Markings({}, [_painted(name, data.mask([name])) for name, _, _ in data.segments], own)
    return Markings({}, [_painted("region", data)] if isinstance(data, Volume) else [], own)


def _specimen_of(path: Path, subject: str) -> tuple[Tracing, Coordinates]:
    specimens = read_specimens(path)
    own = [s for s in specimens if len(specimens) == 1 or any(subjects_named(list(s.names.values()), [subject]))]
    if len(own) != 1:
        raise InputError(f"it holds {len(specimens)} specimens, and {len(own)} are named {subject}; check `subject`")
    return own[0].tracing, own[0].coordinates


def _painted(name: str, image: Volume) -> Painting:
    """With the unpainted voxels around, so that a region ends where its paint does."""
    from scipy import ndimage

    near = ndimage.maximum_filter(image.values != 0, 5)
    return Painting(image.to_world(np.argwhere(near)), {name: image.values[near].astype(float)}, is_solid=True)


def _paintings(mesh: Any) -> list[Painting]:
    def arrays(data: Any) -> dict[str, NDArray[Any]]:
        found = {name: np.array(values, dtype=float) for name, values in data.items() if values.dtype.kind in "biuf"}
        if "RGB" in found or "RGBA" in found:
            # Each colour but the commonest is a region, numbered by its hexadecimal value.
            colours = found.pop("RGB" if "RGB" in found else "RGBA")[:, :3] @ [65536, 256, 1] + 1
            found["colour"] = np.where(colours == pd.Series(colours).mode()[0], 0, colours)
        return {name: values for name, values in found.items() if name not in {"Normals", "TCoords"}}

    return [
        Painting(np.array(mesh.points, dtype=float), arrays(mesh.point_data)),
        Painting(np.array(mesh.cell_centers().points, dtype=float), arrays(mesh.cell_data)),
    ]
