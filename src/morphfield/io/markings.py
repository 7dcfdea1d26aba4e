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
from morphfield.io.segments import Segments
from morphfield.io.shapes import meshes
from morphfield.io.tables.table import TABLE_EXTENSIONS, Table, read_table
from morphfield.models.places import are_regions
from morphfield.wording import listed, log

_LANDMARK_FILES = (*TRACINGS, *TABLE_EXTENSIONS)


@dataclass(frozen=True)
class Painting:
    """Values at some places. Whole numbers that take few values are regions, and zero is none."""

    points: FloatArray
    arrays: dict[str, NDArray[Any]]
    is_solid: bool = False  # the places are voxels, and only the painted ones are given

    def is_regions(self, name: str) -> bool:
        return are_regions(self.arrays[name])


@dataclass(frozen=True)
class Markings:
    landmarks: dict[str, FloatArray] = field(default_factory=dict)
    paintings: list[Painting] = field(default_factory=list)
    coordinates: Coordinates = field(default_factory=Coordinates)

    def transformed(self, move: Similarity) -> "Markings":
        paintings = [replace(painting, points=move(painting.points)) for painting in self.paintings]
        return Markings({name: move(place) for name, place in self.landmarks.items()}, paintings)


def landmarks_in(table: Table, subject: str, dim: int) -> Markings:
    """Returns this subject's landmarks, from a table that may hold those of several subjects."""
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
    landmarks = landmarks_for(table, [subject], dim)
    return Markings(dict(zip(landmarks.names, landmarks.places[0], strict=True)))


def subjects_in(source: Table | Path, ids: Sequence[str]) -> list[str]:
    """Returns those of `ids` that a table or a file of several specimens has landmarks of."""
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
    """Returns the file of landmarks in a folder that is named after each subject, by id."""
    files = [path for path in sorted(folder.iterdir()) if _holds_landmarks(path)]
    paths_by_id: dict[str, Path] = {}
    named = subjects_named([path.name for path in files], ids, own_endings=True)
    for path, id_ in zip(files, named, strict=True):
        if id_ is not None and paths_by_id.setdefault(id_, path) != path:
            raise InputError(f"{folder} has both {paths_by_id[id_].name} and {path.name} for {id_}; keep one")
    if not paths_by_id:
        raise InputError(f"{folder} has no file of landmarks that is named after a subject, such as {ids[0]}.mrk.json")
    if spare := [path.name for path, id_ in zip(files, named, strict=True) if id_ is None]:
        log.warning("%s: no subject is named as %s", folder, listed(spare))
    return paths_by_id


def _holds_landmarks(path: Path) -> bool:
    return path.is_file() and not path.name.startswith(".") and bool(extension_of(path.name, _LANDMARK_FILES))


def read_markings(path: Path, subject: str, dim: int) -> Markings:
    """Returns what a file marks on this subject. One that marks nothing, or is not in `dim` dimensions, is refused."""
    if path.suffix.lower() in TABLE_EXTENSIONS and (table := read_table(path)).column("x"):
        return landmarks_in(table, subject, dim)
    try:
        with opening():
            markings = _markings(path, subject)
        if any(
            points.shape[-1] != dim
            for points in (*markings.landmarks.values(), *(painting.points for painting in markings.paintings))
        ):
            raise InputError(f"it is not {dim}D, as the study is; mark the subject in its own file")
        if not markings.landmarks and not any(
            painting.arrays and len(painting.points) for painting in markings.paintings
        ):
            raise InputError("it holds no landmarks, regions or values; save them with it")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return markings


def _markings(path: Path, subject: str) -> Markings:
    """Returns the markings in a mesh, an image or a file of points, unchecked."""
    if (extension := extension_of(path.name)) in meshes.VTK_EXTENSIONS:
        return Markings(
            paintings=meshes.read_dataset(path, extension, _paintings_of_mesh),
            coordinates=Coordinates(space=meshes.stated_space(path)),
        )
    data, coordinates = _specimen_of(path, subject) if extension in {*MANY_SPECIMENS, ".csv"} else read_subject(path)
    if isinstance(data, Tracing):
        places = data.landmarks if len(data.landmarks) else data.points
        names = pd.Series([*data.names, *[""] * (len(places) - len(data.names))], dtype=object)
        names = names.where((names != "") & ~names.duplicated(keep=False), names + (names.index + 1).astype(str))
        places = without_missing_codes(places)
        return Markings(
            {name: place for name, place in zip(names, places, strict=True) if np.isfinite(place).all()},
            [],
            coordinates,
        )
    if isinstance(data, Segments):
        return Markings({}, [_painting_of_image(name, data.mask([name])) for name, _, _ in data.segments], coordinates)
    return Markings({}, [_painting_of_image("region", data)] if isinstance(data, Volume) else [], coordinates)


def _specimen_of(path: Path, subject: str) -> tuple[Tracing, Coordinates]:
    """Returns the tracing and coordinates of the file's only specimen, or of the one that is named as the subject."""
    specimens = read_specimens(path)
    matches = [
        specimen
        for specimen in specimens
        if len(specimens) == 1 or any(subjects_named(list(specimen.names.values()), [subject]))
    ]
    if len(matches) != 1:
        raise InputError(
            f"it holds {len(specimens)} specimens, and {len(matches)} are named {subject}; check `subject`"
        )
    return matches[0].tracing, matches[0].coordinates


def _painting_of_image(name: str, image: Volume) -> Painting:
    """Returns an image's painted voxels with the unpainted ones around, so that a region ends where its paint does."""
    from scipy import ndimage

    near = ndimage.maximum_filter(image.values != 0, 5)
    return Painting(image.to_world(np.argwhere(near)), {name: image.values[near].astype(float)}, is_solid=True)


def _paintings_of_mesh(mesh: Any) -> list[Painting]:
    """Returns the numeric arrays of a PyVista mesh: those at its points, and those at its cells' centres."""

    def arrays(data: Any) -> dict[str, NDArray[Any]]:
        numeric = {name: np.array(values, dtype=float) for name, values in data.items() if values.dtype.kind in "biuf"}
        if "RGB" in numeric or "RGBA" in numeric:
            # Each colour but the commonest is a region, numbered by its hexadecimal value.
            colours = numeric.pop("RGB" if "RGB" in numeric else "RGBA")[:, :3] @ [65536, 256, 1] + 1
            numeric["colour"] = np.where(colours == pd.Series(colours).mode()[0], 0, colours)
        return {name: values for name, values in numeric.items() if name not in {"Normals", "TCoords"}}

    return [
        Painting(np.array(mesh.points, dtype=float), arrays(mesh.point_data)),
        Painting(np.array(mesh.cell_centers().points, dtype=float), arrays(mesh.cell_data)),
    ]
