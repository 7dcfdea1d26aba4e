"""Tables that put landmarks into modules, or link them in a wireframe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.geometry.arrays import IntArray
from morphfield.io.landmarks.point_sets import indices_by_key, landmark_indices, lookup_key, name_and_cells
from morphfield.options.groups import TableLike
from morphfield.wording import listed

_NO_MODULE = {"", "nan", "na", "n/a", "none", "<na>"}


def landmark_labels(names: Sequence[str], count: int) -> list[str]:
    """Returns the landmarks' names, or their numbers from one if they do not all have a name."""
    return list(names) if len(names) == count else [str(k + 1) for k in range(count)]


def read_modules(table: TableLike | Mapping[str, Any], names: Sequence[str], count: int) -> pd.Series:
    """Returns the name of each landmark's module. A mapping gives each module's landmarks."""
    if isinstance(table, Mapping):
        members = [(landmark, module) for module, landmarks in table.items() for landmark in np.ravel(landmarks)]
        table = pd.DataFrame(members, columns=["landmark", "module"])
    name, rows = name_and_cells(table, [("landmark", "module")], indices_by_key(names, count))
    rows = [[str(cell).strip() for cell in row] for row in rows]
    if not rows or len(rows[0]) != 2:
        raise InputError(f"{name} needs a row for each landmark, under the columns landmark and module")
    labels = landmark_labels(names, count)
    spellings: dict[str, str] = {}
    modules: dict[int, str] = {}
    indices = landmark_indices(name, [row[:1] for row in rows], names, count)[:, 0].tolist()
    for index, (_, cell) in zip(indices, rows, strict=True):
        if cell.casefold() in _NO_MODULE:
            continue
        module = spellings.setdefault(lookup_key(cell), cell)
        if modules.setdefault(index, module) != module:
            raise InputError(
                f"{name} puts landmark {labels[index]} in both '{modules[index]}' and '{module}'; keep one row for it"
            )
    if lacking := [label for k, label in enumerate(labels) if k not in modules]:
        which = f"landmark {lacking[0]}" if len(lacking) == 1 else f"landmarks {listed(lacking, 20)}"
        raise InputError(f"{name} puts {which} in no module; give every landmark a row with its module")
    return pd.Series(modules).sort_index()


def read_links(table: TableLike, names: Sequence[str], count: int) -> IntArray:
    """Returns the indices (links, 2) of the landmarks at the ends of each link."""
    name, rows = name_and_cells(table, [("from", "to"), ("start", "end")], indices_by_key(names, count))
    if not rows or len(rows[0]) != 2:
        raise InputError(f"{name} needs a row for each link of the wireframe, under the columns from and to")
    return landmark_indices(name, rows, names, count)
