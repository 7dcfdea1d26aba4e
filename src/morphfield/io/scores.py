"""A table of mode scores, with a row for each shape."""

import re

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.io.discovery import with_unique_ids
from morphfield.io.tables.delimited import is_number
from morphfield.io.tables.table import Table

_MODE = re.compile(r"(?:mode|pc|score)[ _]?([1-9]\d{0,4})", re.I)


def scores_in(table: Table) -> pd.DataFrame:
    """Returns the scores in the columns 1, 2 and so on, and `size` if it is given.

    The index is the ids, if there are any. A mode that has no column is at zero, and a row with no scores is passed
    over.
    """
    cells = table.cells
    if all(map(is_number, cells.columns)):
        raise InputError(f"{table.name} has no header; name its columns mode_1, mode_2 and so on")
    mode_columns = {int(match[1]): name for name in cells if (match := _MODE.fullmatch(name))}
    if not mode_columns:
        raise InputError(f"{table.name} has no columns of scores; name them mode_1, mode_2 and so on")
    columns: dict[object, str] = dict(mode_columns.items())
    if size := table.column("size"):
        columns["size"] = size
    values = pd.DataFrame({key: table.values(name) for key, name in columns.items()}).dropna(
        how="all", subset=list(mode_columns)
    )
    for key, name in columns.items():
        if not len(values) or values[key].dtype != float or not np.isfinite(values[key]).all():
            raise InputError(f"{table.name}: '{name}' needs a number in every row; correct it")
    size_column = ["size"] if "size" in columns else []
    values = values.reindex(columns=[*range(1, max(mode_columns) + 1), *size_column], fill_value=0.0)
    if not (id_column := table.column("id")):
        return values.reset_index(drop=True)
    if not (ids := cells[id_column][values.index]).all():
        raise InputError(f"{table.name} has a row with no id; complete it")
    return values.set_axis(list(with_unique_ids((id_, f"a row of {table.name}") for id_ in ids)))
