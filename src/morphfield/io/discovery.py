"""From what the user pointed at to a list of subjects with ids."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from morphfield.errors import InputError
from morphfield.io.folder import SUMMARY
from morphfield.io.shapes import EXTENSIONS, SREP_HEADER, extension_of, without_extension
from morphfield.io.tables import Table, id_key, listed, read_table

# These hold the voxels of a header file beside them.
_COMPANIONS = (".raw", ".zraw", ".raw.gz")


@dataclass(frozen=True)
class Found:
    files: dict[str, Path]  # by id
    passed_over: list[Path]  # in a folder, and of no kind that is read
    manifest: Table | None = None  # the table that listed the files, less its path column
    images: dict[str, Path] | None = None  # from its image column


def find_subjects(inputs: Sequence[Path]) -> Found:
    if len(inputs) == 1 and inputs[0].is_file() and extension_of(inputs[0].name) == ".csv":
        table = read_table(inputs[0])
        if table.column("path"):
            return _from_manifest(table, inputs[0].parent)
    files, passed_over = [], []
    for path in inputs:
        if path.is_dir():
            visible = sorted(entry for entry in path.iterdir() if not entry.name.startswith((".", "~$")))
            readable = [entry for entry in visible if not entry.is_dir() and extension_of(entry.name)]
            readable += [entry / SREP_HEADER for entry in visible if (entry / SREP_HEADER).is_file()]
            if not readable:
                raise InputError(_nothing_in(path, visible))
            files += readable
            passed_over += [
                e
                for e in visible
                if e.is_file() and not e.name.lower().endswith(EXTENSIONS + _COMPANIONS) and e.name != SUMMARY
            ]
        elif path.exists():
            files.append(path)
        else:
            raise InputError(f"{path} does not exist; check the path")
    files = list({os.path.abspath(file): file for file in files}.values())  # noqa: PTH100 - a link keeps its own name
    return Found(with_unique_ids(zip(_ids(files), files, strict=True)), passed_over)


def _nothing_in(folder: Path, entries: list[Path]) -> str:
    if inner := [entry.name for entry in entries if entry.is_dir()]:
        return f"{folder} has no shapes directly inside it; name one of its folders ({listed(inner)}) or the files"
    return f"{folder} has no files that can be read; the kinds are {', '.join(EXTENSIONS)}"


def _ids(files: list[Path]) -> list[str]:
    """The file's name, or where names repeat across folders, the part of the path that differs."""
    names = [without_extension(file.name) or file.absolute().parent.name for file in files]
    if len(set(map(id_key, names))) == len(names):
        return names
    paths = [[*file.absolute().parent.parts, name] for file, name in zip(files, names, strict=True)]
    for end in (0, -1):
        while all(len(parts) > 1 and parts[end] == paths[0][end] for parts in paths):
            for parts in paths:
                del parts[end]
    return ["_".join(parts) for parts in paths]


def with_unique_ids(subjects: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    groups = defaultdict(list)
    for id_, path in subjects:
        groups[id_key(id_)].append((id_, path))
    for group in groups.values():
        if len(group) > 1:
            raise InputError(f"{group[0][1]} and {group[1][1]} both have the id '{group[0][0]}'; rename or remove one")
    return dict(group[0] for group in groups.values())


def _from_manifest(table: Table, folder: Path) -> Found:
    path_column, id_column = table.required_column("path"), table.column("id")
    cells = table.cells
    if (cells[path_column] == "").any() or (id_column and (cells[id_column] == "").any()):
        raise InputError(f"{table.name} has a row with no id or no path; complete or remove it")

    def file(cell: str) -> Path:
        return folder / cell.replace("\\", "/")

    files, image_column = [file(cell) for cell in cells[path_column]], table.column("image")
    ids = list(cells[id_column]) if id_column else _ids(files)
    images = (
        {id_: file(cell) for id_, cell in zip(ids, cells[image_column], strict=True) if cell} if image_column else {}
    )
    rest = cells.drop(columns=[c for c in (path_column, id_column, image_column) if c]).assign(id=ids)
    return Found(
        with_unique_ids(zip(ids, files, strict=True)), [], Table(table.name, rest, table.separator), images or None
    )
