"""Tables as JSON, and the records in them."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from morphfield.grooming.subject import Coordinates
from morphfield.io.tables.table import typed
from morphfield.study.records import MEASURES, Record, enclosed_name


def table_text(table: pd.DataFrame) -> str:
    """Returns a table as JSON: a list of columns, each a name and its cells."""
    flat = table.reset_index()
    flat = flat.astype({name: str for name, kind in flat.dtypes.items() if kind.kind == "M"}).where(flat.notna())
    return json.dumps([[name, flat[name].astype(object).where(flat[name].notna(), None).tolist()] for name in flat])


def table_from(text: str, index: list[str]) -> pd.DataFrame:
    """Returns the table that `table_text` wrote, with these columns as its index."""
    columns = {name: [np.nan if cell is None else cell for cell in cells] for name, cells in json.loads(text)}
    return pd.DataFrame(columns).set_index(index)


def types_text(table: pd.DataFrame) -> str:
    """Returns the types of a table's columns as JSON.

    Each column has its categories and whether they are ordered, or the type of its dates, or null.
    """

    def described(kind: Any) -> Any:
        if kind == "category":
            return [kind.categories.tolist(), bool(kind.ordered)]
        return str(kind) if kind.kind == "M" else None

    return json.dumps({name: described(kind) for name, kind in table.dtypes.items()})


def typed_columns(table: pd.DataFrame, text: str) -> pd.DataFrame:
    """Returns the columns that `types_text` described in `text`, with those types."""

    def column(name: str, kind: Any) -> pd.Series:
        if isinstance(kind, str):
            return typed(table[name], pd.api.types.pandas_dtype(kind))
        return table[name] if kind is None else table[name].astype(pd.CategoricalDtype(*kind))

    return pd.DataFrame({name: column(name, kind) for name, kind in json.loads(text).items()}, table.index)


def excluded_in(table: pd.DataFrame, dim: int) -> dict[str, Record]:
    """Returns by id the records of subjects that were left out. Instances among them have an area or a volume."""
    sizes = table.get(enclosed_name(dim), pd.Series(np.nan, table.index))
    rows = zip(table.index, table["status"], table["note"], table["file"], sizes, strict=True)
    return {
        id_: Record(status, note, file, enclosed=None if pd.isna(size) else size)
        for id_, status, note, file, size in rows
    }


def records_in(table: pd.DataFrame, space: Coordinates, dim: int) -> tuple[Record, ...]:
    """Returns a record for each row. The table has the subjects in the model, less the user's columns."""

    def record(row: dict[str, Any]) -> Record:
        scale = row.get("pixel_length", np.nan)
        coordinates = replace(space, unit=row["unit"], scale=scale if scale > 0 else 1.0, scaled=scale > 0)
        measures = {name: row[name] for name in (*MEASURES, "outlier") if pd.notna(row.get(name))}
        return Record(
            row["status"],
            row["note"],
            row["file"],
            row["mirrored"],
            coordinates,
            row["size"],
            row[enclosed_name(dim)],
            **measures,
        )

    return tuple(map(record, table.to_dict("records")))
