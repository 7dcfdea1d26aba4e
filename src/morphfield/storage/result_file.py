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
_CLASSES = {each.__name__: each for each in (Canvas, Surface)}


def write_result_file(folder: Path, result: Any, *skipped: str) -> None:
    """Of a dataclass, less the `skipped` fields. Its summary is in summary.json."""
    arrays: Entries = {}

    def described(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        if isinstance(value, pd.Series):
            return {"series": described(value.to_frame())}
        if isinstance(value, pd.DataFrame):
            flat = value.reset_index(names=[f"index {k}" for k in range(value.index.nlevels)])
            columns = [
                described(
                    own.to_numpy()
                    if isinstance(own.dtype, np.dtype) and own.dtype.kind in "biuf"
                    else own.astype(object).where(own.notna(), None).tolist()
                )
                for _, own in flat.items()
            ]
            return {
                "table": columns,
                "names": [*value.index.names, *value.columns],
                "types": list(map(str, flat.dtypes)),
                "levels": value.index.nlevels,
            }
        if type(value).__name__ in _CLASSES:
            return {
                "class": type(value).__name__,
                "fields": described({each.name: getattr(value, each.name) for each in fields(value)}),
            }
        if isinstance(value, dict):
            return {"items": [[key, described(own)] for key, own in value.items()]}
        return {"tuple": list(map(described, value))} if isinstance(value, tuple) else {"plain": value}

    text = json.dumps(
        {
            each.name: described(getattr(result, each.name))
            for each in fields(result)
            if each.name not in {"summary", *skipped}
        },
        default=str,
    )
    with new_hdf5(folder / RESULT_FILE) as file:
        write_group(file, arrays | {"fields": text})


def read_result_file(folder: Path) -> dict[str, Any]:
    def value(own: dict[str, Any]) -> Any:
        if "table" in own:
            columns = [
                pd.Series(value(each), dtype=kind) for each, kind in zip(own["table"], own["types"], strict=True)
            ]
            table = pd.concat(columns, axis=1).set_index(list(range(own["levels"])))
            return table.rename_axis(own["names"][: own["levels"]]).set_axis(own["names"][own["levels"] :], axis=1)
        if "class" in own:
            return _CLASSES[own["class"]](**value(own["fields"]))
        ((kind, held),) = own.items()
        if kind == "items":
            return {key: value(each) for key, each in held}
        return (
            entries[held]
            if kind == "array"
            else value(held).iloc[:, 0]
            if kind == "series"
            else tuple(map(value, held))
            if kind == "tuple"
            else held
        )

    try:
        with h5py.File(folder / RESULT_FILE, "r") as file:
            entries = read_group(file)
        return {name: value(own) for name, own in json.loads(entries["fields"]).items()}
    except (OSError, LookupError, ValueError, TypeError) as error:
        raise InputError(
            f"{folder / RESULT_FILE} is missing or damaged; run the command that made {folder} again"
        ) from error
