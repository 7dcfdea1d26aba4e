"""Outlines as rows of x and y."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline
from morphfield.io.delimited import Row, is_number, parse_numbers, read_rows

# x, X, "x (mm)", "X [px]", x_mm, "# x"
_AXIS = re.compile(r"#?\s*([xyz])([\s_(\[].*)?", re.I | re.S)
# But not a spreadsheet's error, such as #DIV/0!, #N/A or ####.
_COMMENT = re.compile(r"#+(\s|[a-zA-Z][a-z])|#$")


class NotAnOutline(InputError):
    """A table of something else, such as the subjects' covariates."""


def read_outline(path: Path) -> Outline:
    rows, separator = read_rows(path)
    columns, rows = _coordinate_columns(rows)
    rows = [row for row in rows if not _COMMENT.match(row.cells[0])]
    width = max(len(rows[0].cells), max(columns) + 1) if rows else 0
    for row in rows:
        for axis, column in zip("xyz", columns, strict=False):
            if not is_number(row.cell(column)):
                found = f"is '{row.cell(column)[:40]}', not a number" if row.cell(column) else "is missing"
                raise InputError(f"line {row.line}: {axis} {found}; correct or remove that line")
        if len(row.cells) > width and all(map(is_number, row.cells)):
            raise InputError(f"line {row.line} has more numbers than the lines above; check its separators")
    numbers = parse_numbers([row.cells[column] for row in rows for column in columns], separator)
    points = np.array(numbers).reshape(-1, len(columns))
    if len(points) and points.shape[1] == 3 and np.ptp(points[:, 2]) != 0:
        raise InputError("its z values differ, so it is not a flat outline; give 3D shapes as meshes or masks")
    return Outline(points[:, :2].copy())


def _coordinate_columns(rows: list[Row]) -> tuple[list[int], list[Row]]:
    """The columns of x, y and perhaps z, and the rows below the header."""
    for number, row in enumerate(rows):
        axes = [match[1].lower() if (match := _AXIS.fullmatch(cell)) else "" for cell in row.cells]
        if "x" in axes and "y" in axes:
            if axes.count("x") > 1 or axes.count("y") > 1:
                raise InputError("it has several x or y columns; keep one outline in each file")
            if any(cell.lower() == "landmark" for cell in row.cells):
                raise NotAnOutline("it is a table of landmarks; it is not an outline")
            below = rows[number + 1 :]
            if below and len(below[0].cells) > len(row.cells):
                raise InputError(
                    f"line {below[0].line} has more cells than the header; name every column, and if numbers "
                    "have decimal commas, separate the columns with semicolons"
                )
            return [axes.index(axis) for axis in "xyz" if axis in axes], below
        if len(row.cells) > 1 and all(map(is_number, row.cells)):
            above = [cell.lower() for cell in rows[number - 1].cells] if number else []
            if len(row.cells) == 2 and "id" not in above:
                return [0, 1], rows[number:]
            break
    if any(cell.lower() == "id" for row in rows[:10] for cell in row.cells):
        raise NotAnOutline("it is a table with an id column; to use it as covariates, give it with --table")
    raise InputError("it has no columns named x and y; add a header row that names them")


def write_outline(path: Path, points: FloatArray) -> None:
    path.write_text("x,y\n" + "".join(f"{x!r},{y!r}\n" for x, y in points.tolist()), encoding="utf-8")
