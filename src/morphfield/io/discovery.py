"""From what the user pointed at to a list of subjects with ids."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from morphfield.errors import InputError
from morphfield.io.folder import SUMMARY
from morphfield.io.shapes import EXTENSIONS, SREP_HEADER, extension_of, without_extension
from morphfield.io.tables import Table, id_key, listed, read_table

# These hold the voxels of a header file beside them.
_COMPANIONS = (".raw", ".zraw", ".raw.gz")


@dataclass(frozen=True)
class Found:
    files: dict[str, Path | dict[str, Path]]  # by id, and then by object if there are several
    passed_over: list[Path]  # in a folder, and of no kind that is read
    manifest: Table | None = None  # the table that listed the files, less its path column
    images: dict[str, Path] | None = None  # from its image column
    objects: tuple[str, ...] = ()  # from its columns of paths, if there are several


def find_subjects(inputs: Sequence[Path]) -> Found:
    if len(inputs) == 1 and inputs[0].is_file() and extension_of(inputs[0].name) == ".csv":
        table = read_table(inputs[0])
        if columns := _path_columns(table):
            return _from_manifest(table, columns, inputs[0].parent)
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
    return Found({**with_unique_ids(zip(_ids(files), files, strict=True))}, passed_over)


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


def _path_columns(table: Table) -> list[str]:
    """The column `path`, or else each column that names files of shapes, for an object of its own."""
    if column := table.column("path"):
        return [column]
    return [
        name
        for name, cells in table.cells.items()
        if name.casefold() not in {"id", "image"} and 2 * sum(map(bool, map(extension_of, cells))) > len(cells)
    ]


def _from_manifest(table: Table, columns: list[str], folder: Path) -> Found:
    cells, id_column, image_column = table.cells, table.column("id"), table.column("image")

    def files_in(column: str) -> list[Path | None]:
        return [folder / cell.replace("\\", "/") if cell else None for cell in cells[column]]

    names = [re.sub(r"(?i)^(path|file)[_ .-]|[_ .-](path|file)$", "", column) for column in columns]
    if len(set(map(id_key, names))) < len(names):
        raise InputError(f"{table.name} has two columns of paths for one object ({listed(columns)}); rename one")
    rows = [
        {name: file for name, file in zip(names, files, strict=True) if file}
        for files in zip(*map(files_in, columns), strict=True)
    ]
    if not all(rows) or (id_column and (cells[id_column] == "").any()):
        raise InputError(f"{table.name} has a row with no id or no path; complete or remove it")
    firsts = [next(iter(row.values())) for row in rows]
    ids = list(cells[id_column]) if id_column else _ids(firsts)
    only = with_unique_ids(zip(ids, firsts, strict=True))
    images = {id_: file for id_, file in zip(ids, files_in(image_column), strict=True) if file} if image_column else {}
    rest = cells.drop(columns=[c for c in (*columns, id_column, image_column) if c]).assign(id=ids)
    found = Found({**only}, [], Table(table.name, rest, table.separator), images or None)
    return replace(found, files=dict(zip(ids, rows, strict=True)), objects=tuple(names)) if len(names) > 1 else found
