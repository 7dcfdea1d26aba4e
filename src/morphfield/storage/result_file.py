"""result.h5: the fields of any result but a study, with no pickle."""

from __future__ import annotations

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.io.hdf5 import Entries, new_hdf5, read_group, write_group
from morphfield.study.canvas import Canvas, Surface

RESULT_FILE = "result.h5"
_CLASSES = {cls.__name__: cls for cls in (Canvas, Surface)}


def write_result_file(folder: Path, result: Any, *skipped: str) -> None:
    """Writes the fields of a dataclass, less the `skipped` ones and its summary, which is in summary.json."""
    arrays: Entries = {}

    def described(value: Any) -> Any:
        """Returns a description of the value that JSON can hold, and puts its arrays in `arrays`."""
        if isinstance(value, np.ndarray):
            name = str(len(arrays))
            arrays[name] = value
            return {"array": name}
        if isinstance(value, pd.Series):
            return {"series": described(value.to_frame())}
        if isinstance(value, pd.DataFrame):
            flat = value.reset_index(names=[f"index {k}" for k in range(value.index.nlevels)])
            columns = [described(_cells(column)) for _, column in flat.items()]
            return {
                "table": columns,
                "names": [*value.index.names, *value.columns],
                "types": list(map(str, flat.dtypes)),
                "levels": value.index.nlevels,
            }
        if type(value).__name__ in _CLASSES:
            return {
                "class": type(value).__name__,
                "fields": described({field.name: getattr(value, field.name) for field in fields(value)}),
            }
        if isinstance(value, dict):
            return {"items": [[key, described(item)] for key, item in value.items()]}
        return {"tuple": list(map(described, value))} if isinstance(value, tuple) else {"plain": value}

    text = json.dumps(
        {
            field.name: described(getattr(result, field.name))
            for field in fields(result)
            if field.name not in {"summary", *skipped}
        },
        default=str,
    )
    with new_hdf5(folder / RESULT_FILE) as file:
        write_group(file, arrays | {"fields": text})


def _cells(column: pd.Series) -> Any:
    """Returns a column of plain numbers as an array, and any other as a list with None where a cell is missing."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    return column.astype(object).where(column.notna(), None).tolist()


def read_result_file(folder: Path) -> dict[str, Any]:
    """Returns the fields that `write_result_file` stored, by name."""

    def restored(description: dict[str, Any]) -> Any:
        if "table" in description:
            columns = [
                pd.Series(restored(column), dtype=kind)
                for column, kind in zip(description["table"], description["types"], strict=True)
            ]
            names, levels = description["names"], description["levels"]
            table = pd.concat(columns, axis=1).set_index(list(range(levels)))
            return table.rename_axis(names[:levels]).set_axis(names[levels:], axis=1)
        if "class" in description:
            return _CLASSES[description["class"]](**restored(description["fields"]))
        ((kind, content),) = description.items()
        if kind == "items":
            return {key: restored(item) for key, item in content}
        if kind == "array":
            return entries[content]
        if kind == "series":
            return restored(content).iloc[:, 0]
        if kind == "tuple":
            return tuple(map(restored, content))
        return content

    try:
        with h5py.File(folder / RESULT_FILE, "r") as file:
            entries = read_group(file)
        return {name: restored(description) for name, description in json.loads(entries["fields"]).items()}
    except (OSError, LookupError, ValueError, TypeError) as error:
        raise InputError(
            f"{folder / RESULT_FILE} is missing or damaged; run the command that made {folder} again"
        ) from error
