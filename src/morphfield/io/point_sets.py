"""Tables that name landmarks: those that slide, and those that mirror each other."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.geometry.arrays import IntArray
from morphfield.io.tables import table_files, table_of
from morphfield.options.groups import TableLike
from morphfield.wording import listed


def _table(given: TableLike, headers: Sequence[Sequence[str]]) -> tuple[str, list[list[str]]]:
    """Its name, and its cells under one of these headers. With no header, its width tells which it is."""
    if not (isinstance(given, pd.DataFrame) or table_files(given)):
        rows = np.asarray(given)
        return "the table", rows.reshape(len(rows), -1).astype(str).tolist()
    table = table_of(given)
    assert table is not None
    for header in headers:
        if all(map(table.column, header)):
            return table.name, table.cells[list(map(table.column, header))].to_numpy().tolist()
    cells = table.cells.to_numpy().tolist()
    # A first row that looks like the rest is not a header.
    looks = {re.sub(r"\d+", "0", cell) for row in cells for cell in row}
    is_data = table_files(given) and all(re.sub(r"\d+", "0", name) in looks for name in table.cells)
    return table.name, [list(table.cells)] * bool(is_data) + cells


def _numbers(name: str, rows: list[list[str]], names: Sequence[str], count: int) -> IntArray:
    """Landmarks go by their names, by the numbers in those, or else by counting from one."""
    known = {own.casefold(): k for k, own in enumerate(names)}
    numbered = {str(int(match[1])): k for k, own in enumerate(names) if (match := re.fullmatch(r"\D*(\d{1,9})", own))}
    if len(numbered) == count:
        known = numbered | known
    elif not names or list(names) != sorted(names):
        # A table's landmarks are put in the order of their names, so their numbers are not the user's.
        known = {str(k + 1): k for k in range(count)} | known
    keys = [[re.sub(r"^(\d+)[.,]0*$", r"\1", cell.casefold()) for cell in row] for row in rows]
    if strangers := [
        c or "an empty cell"
        for r, k in zip(rows, keys, strict=True)
        for c, key in zip(r, k, strict=True)
        if key not in known
    ]:
        have = listed(list(names), 8) if names else f"numbered from 1 to {count}"
        raise InputError(
            f"{name} names {listed(list(dict.fromkeys(strangers)), 20)}, but the landmarks are {have}; correct it"
        )
    return np.array([[known[key] for key in row] for row in keys], dtype=int)


def read_sliders(tables: Sequence[TableLike], names: Sequence[str], count: int) -> tuple[IntArray, IntArray]:
    """Those on curves (sliders, 3), each between its neighbours, and those on surfaces."""
    found = {3: [np.zeros((0, 3), int)], 1: [np.zeros((0, 1), int)]}
    for given in tables:
        name, rows = _table(given, [("before", "slide", "after"), ("landmark",)])
        if not rows or len(rows[0]) not in found:
            raise InputError(
                f"{name} needs rows under the columns before, slide and after; or under landmark, for a surface"
            )
        found[len(rows[0])].append(numbers := _numbers(name, rows, names, count))
        if alike := [", ".join(row) for row, own in zip(rows, numbers, strict=True) if len(set(own)) < len(own)]:
            raise InputError(f"{name}: the row {alike[0]} names a landmark twice; a slider lies between two others")
    curves, surface = np.vstack(found[3]), np.vstack(found[1])[:, 0]
    _check_once("`sliders`", np.append(curves[:, 1], surface), names)
    return curves, surface


def read_pairing(given: TableLike, names: Sequence[str], count: int) -> IntArray:
    """Each landmark's partner. One that is in no pair is on the midline, and its own."""
    name, rows = _table(given, [("left", "right")])
    if not rows or len(rows[0]) != 2:
        raise InputError(f"{name} needs a row for each pair of landmarks, under the columns left and right")
    pairs, partners = _numbers(name, rows, names, count), np.arange(count)
    _check_once(name, pairs[pairs[:, 0] != pairs[:, 1]].ravel(), names)
    partners[pairs] = pairs[:, ::-1]
    return partners


def _check_once(what: str, numbers: IntArray, names: Sequence[str]) -> None:
    if twice := [names[k] if names else str(k + 1) for k in np.flatnonzero(np.bincount(numbers) > 1).tolist()]:
        raise InputError(f"{what} lists {listed(twice, 20)} more than once; keep one row for each")
