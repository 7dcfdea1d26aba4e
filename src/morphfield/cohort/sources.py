"""Subjects as a caller hands them over: paths, arrays or meshes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from morphfield.cohort.source import SIDES, Source
from morphfield.errors import InputError
from morphfield.io.discovery import find_subjects, with_unique_ids
from morphfield.io.tables.table import Table


@dataclass(frozen=True)
class Sources:
    subjects: list[Source]  # sorted by id, so that the order they came in cannot matter
    passed_over: list[Path] = field(default_factory=list)
    manifest: Table | None = None
    images: dict[str, Path] | None = None
    objects: tuple[str, ...] = ()  # if each has a file or an array of its own
    folders: Sequence[Path] = ()

    @classmethod
    def of(
        cls,
        inputs: Any,
        match: str | None = None,
        table: Table | None = None,
        names: Sequence[str] = (),
        whole: bool = False,
    ) -> Sources:
        """Returns the subjects in a folder, a list of files, or a list or dictionary of arrays or meshes.

        With `whole`, a file of many instances counts as one.
        """
        if isinstance(inputs, str | os.PathLike):
            inputs = [inputs]
        if not isinstance(inputs, Iterable):
            raise InputError("give a folder, a list of files, or a list or dictionary of arrays or meshes")
        if not isinstance(inputs, Mapping):
            items = list(inputs)
            if items and all(isinstance(item, str | os.PathLike) for item in items):
                paths = [Path(item).expanduser() for item in items]
                discovered = find_subjects(paths, match, table, names, whole)
                return cls(
                    [Source(*pair) for pair in sorted(discovered.files.items(), key=lambda pair: pair[0])],
                    discovered.passed_over,
                    discovered.manifest,
                    discovered.images,
                    discovered.objects,
                    [path for path in paths if path.is_dir()],
                )
            inputs = {f"{number:0{len(str(len(items) - 1))}}": item for number, item in enumerate(items)}
        with_unique_ids((str(id_), Path(f"subject {id_}")) for id_ in inputs)
        named = _with_paths(inputs)
        objects = dict.fromkeys(name for item in named.values() if isinstance(item, Mapping) for name in item)
        if objects and not all(isinstance(item, Mapping) for item in named.values()):
            raise InputError("some subjects are dictionaries of objects and some are not; give them all alike")
        return cls([Source(id_, named[id_]) for id_ in sorted(named)], objects=tuple(objects))

    def absolute(self) -> Sources:
        """Returns the sources with absolute paths, for workers that were started in another folder."""
        return replace(
            self, subjects=[replace(source, item=_with_paths(source.item, True)) for source in self.subjects]
        )

    def in_pairs(self) -> Sources:
        """Returns the sources with each subject as a left and a right one."""
        rows = [
            Source(f"{source.id}_{side}", source.item, k) for source in self.subjects for k, side in enumerate(SIDES)
        ]
        return replace(self, subjects=sorted(rows, key=lambda source: source.id))

    def without(self, files: list[Path]) -> Sources:
        """Returns the sources without these files, which are tables that lie among the subjects."""
        tables = {file.resolve() for file in files}
        among = {path for path in set(self.paths) if path.resolve() in tables}
        kept = [source for source in self.subjects if among.isdisjoint(source.paths)]
        return replace(
            self, subjects=kept, passed_over=[path for path in self.passed_over if path.resolve() not in tables]
        )

    @property
    def paths(self) -> list[Path]:
        return [path for source in self.subjects for path in source.paths]


def _with_paths(item: Any, absolute: bool = False) -> Any:
    """Returns the item with its file names as paths, at any depth of dictionaries."""
    if isinstance(item, Mapping):
        return {str(name): _with_paths(value, absolute) for name, value in item.items()}
    if not isinstance(item, str | os.PathLike):
        return item
    return Path(item).expanduser().absolute() if absolute else Path(item).expanduser()
