"""Tables that name landmarks: those that slide, and those that mirror each other."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.geometry.arrays import IntArray
from morphfield.io.tables.table import table_files, table_rows
from morphfield.options.groups import TableLike
from morphfield.wording import listed


def name_and_cells(
    table: TableLike, headers: Sequence[Sequence[str]], known: Mapping[str, int]
) -> tuple[str, list[list[str]]]:
    """Returns a table's name, and its cells under one of these headers. With no header, its width tells which it is."""
    name = "the table"
    above: list[list[str]] = []
    if files := table_files(table):
        name, rows = str(files[0]), [row.cells for row in table_rows(files[0])[0]]
        first = next((k for k, row in enumerate(rows) if any(lookup_key(cell) in known for cell in row)), len(rows))
        # A title or a header names no landmark.
        stated = (k + 1 for k, row in enumerate(rows[:first]) if _header_among(row, headers))
        start = next(stated, first if first < len(rows) else 1)
        above, rows = rows[:start], rows[start:]
        if above and _looks_like_data(above[-1], rows):
            rows.insert(0, above.pop())
    elif isinstance(table, pd.DataFrame):
        above, rows = [list(map(str, table))], table.astype(str).to_numpy().tolist()
    else:
        cells = np.asarray(table).astype(str)
        rows = cells.reshape(len(cells), -1).tolist()
    titles = [cell.casefold() for cell in above[-1]] if above else []
    width = max(map(len, rows), default=0)
    # R writes its row names first, under an empty header or none.
    titles = ["", *titles] if len(titles) == width - 1 > 1 else titles
    header = _header_among(titles, headers)
    columns = list(map(titles.index, header)) if header else list(range(1 if titles[:1] == [""] else 0, width))
    return name, [[row[k] if k < len(row) else "" for k in columns] for row in rows]


def _header_among(cells: Sequence[str], headers: Sequence[Sequence[str]]) -> Sequence[str] | None:
    """Returns the first of the headers whose names are all among the cells, or None."""
    return next((header for header in headers if set(header) <= {cell.casefold() for cell in cells}), None)


def _looks_like_data(cells: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Returns whether a line that names no landmark is a slip, such as numbers beyond the last, and not a header."""
    looks = {re.sub(r"\d+", "0", cell) for row in rows for cell in row}
    return all(re.sub(r"\d+", "0", cell) in looks for cell in cells)


def lookup_key(cell: str) -> str:
    """Returns the form in which a landmark's name or number is looked up. R and MATLAB write 11 as 11.0 or 1.1E+01."""
    if re.fullmatch(r"\d{1,9}([.,]\d*)?([eE][+-]?\d{1,2})?", cell):
        number = float(cell.replace(",", "."))
        if number.is_integer():
            return str(int(number))
    return cell.strip().casefold()


def indices_by_key(names: Sequence[str], count: int) -> dict[str, int]:
    """Returns the landmarks' indices by key: their names, and the numbers in those or else their count from one."""
    numbered = {str(int(match[1])): k for k, name in enumerate(names) if (match := re.fullmatch(r"\D*(\d{1,9})", name))}
    # Programs that name landmarks from zero are still counted from one in a table of sliders.
    if len(numbered) != count or ("0" in numbered and "0" not in names):
        numbered = {str(k + 1): k for k in range(count)}
    return numbered | {lookup_key(name): k for k, name in enumerate(names)}


def landmark_indices(name: str, rows: list[list[str]], names: Sequence[str], count: int) -> IntArray:
    """Returns the index of the landmark that each cell names. `name` is the table's, for messages."""
    known = indices_by_key(names, count)
    if strangers := [cell or "an empty cell" for row in rows for cell in row if lookup_key(cell) not in known]:
        have = listed(list(names), 8) if names else f"numbered from 1 to {count}"
        raise InputError(
            f"{name} names {listed(list(dict.fromkeys(strangers)), 20)}, but the landmarks are {have}; correct it"
        )
    return np.array([[known[lookup_key(cell)] for cell in row] for row in rows], dtype=int)


def read_sliders(tables: Sequence[TableLike], names: Sequence[str], count: int) -> tuple[IntArray, IntArray]:
    """Returns the landmarks that slide on curves, each between its neighbours (sliders, 3), and those on surfaces."""
    by_width = {3: [np.zeros((0, 3), int)], 1: [np.zeros((0, 1), int)]}
    for table in tables:
        name, rows = name_and_cells(table, [("before", "slide", "after"), ("landmark",)], indices_by_key(names, count))
        if not rows or len(rows[0]) not in by_width:
            raise InputError(
                f"{name} needs rows under the columns before, slide and after; or under landmark, for a surface"
            )
        numbers = landmark_indices(name, rows, names, count)
        by_width[len(rows[0])].append(numbers)
        if alike := [
            ", ".join(row) for row, indices in zip(rows, numbers, strict=True) if len(set(indices)) < len(indices)
        ]:
            raise InputError(f"{name}: the row {alike[0]} names a landmark twice; a slider lies between two others")
    curves, surface = np.vstack(by_width[3]), np.vstack(by_width[1])[:, 0]
    _check_once("`sliders`", np.append(curves[:, 1], surface), names)
    return curves, surface


def read_pairing(table: TableLike, names: Sequence[str], count: int) -> IntArray:
    """Returns the index of each landmark's partner. One that is in no pair is on the midline, and is its own."""
    name, rows = name_and_cells(table, [("left", "right")], indices_by_key(names, count))
    if not rows or len(rows[0]) != 2:
        raise InputError(f"{name} needs a row for each pair of landmarks, under the columns left and right")
    pairs, partners = landmark_indices(name, rows, names, count), np.arange(count)
    _check_once(name, pairs[pairs[:, 0] != pairs[:, 1]].ravel(), names)
    partners[pairs] = pairs[:, ::-1]
    return partners


def _check_once(what: str, numbers: IntArray, names: Sequence[str]) -> None:
    """Refuses a list of indices that holds a landmark more than once."""
    if twice := [names[k] if names else str(k + 1) for k in np.flatnonzero(np.bincount(numbers) > 1).tolist()]:
        raise InputError(f"{what} lists {listed(twice, 20)} more than once; keep one row for each")
