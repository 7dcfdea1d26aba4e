"""Outlines and landmarks as plain text."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from morphfield.errors import InputError, NotASubject
from morphfield.geometry.arrays import FloatArray
from morphfield.grooming.tracings import Tracing
from morphfield.io.delimited import Row, is_number, parse_numbers, read_rows
from morphfield.io.point_lists import read_morphologika
from morphfield.io.specimens import Specimen

# x, X, "x (mm)", "X [px]", x_mm, "# x"
_AXIS = re.compile(r"#?\s*([xyz])([\s_(\[].*)?", re.I | re.S)
# But not a spreadsheet's error, such as #DIV/0!, #N/A or ####.
_COMMENT = re.compile(r"#+(\s|[a-zA-Z][a-z])|#$")
_OF_A_SPECIMEN = re.compile(
    r"(?i)specimen|subject|individual|sample|shape|outline|object|image|file|^name$|(^|[\W_])id$"
)
_OF_A_POINT = re.compile(r"(?i)coord|point|vertex|node|curve|part|segment|region|side|type")
CLEARLY_SMOOTHER = 1.5


def read_text_points(path: Path) -> list[Specimen]:
    try:
        rows, separator = read_rows(path)
    except InputError as error:
        raise (NotASubject if path.suffix.lower() == ".txt" else InputError)(str(error)) from None
    if any(row.cells[0].lower() == "[individuals]" for row in rows[:20]):
        return read_morphologika(path)
    widths = {len(row.cells) for row in rows}
    if path.suffix.lower() == ".txt" and widths not in ({2}, {3}) and len(widths) == 1:
        cells = [cell for row in rows for cell in row.cells]
        if all(map(is_number, cells)):
            return _from_matrix(np.reshape(parse_numbers(cells, separator), (len(rows), -1)))
    columns, below = _coordinate_columns(rows)
    header, rows = rows[len(rows) - len(below) - 1].cells if len(below) < len(rows) else [], below
    rows = [row for row in rows if not _COMMENT.match(row.cells[0])]
    width, cells = max(len(rows[0].cells), max(columns) + 1) if rows else 0, []
    for row in rows:
        absent = all(row.cell(column).lower() in {"na", "nan"} for column in columns)
        for axis, column in zip("xyz", columns, strict=False):
            if not absent and not is_number(row.cell(column)):
                found = f"is '{row.cell(column)[:40]}', not a number" if row.cell(column) else "is missing"
                raise InputError(f"line {row.line}: {axis} {found}; correct or remove that line")
            cells.append("nan" if absent else row.cell(column))
        if len(row.cells) > width and all(map(is_number, row.cells)):
            raise InputError(f"line {row.line} has more numbers than the lines above; check its separators")
    points = np.array(parse_numbers(cells, separator)).reshape(-1, len(columns))
    is_solid = len(set(points[:, 2:][np.isfinite(points[:, 2:])])) > 1
    return [
        Specimen(Tracing(points[own]) if is_solid else Tracing(np.zeros((0, 2)), [points[own, :2]]), names={"id": name})
        for name, own in _specimens_in(header, rows, columns).items()
    ]


def _specimens_in(header: list[str], rows: list[Row], coordinates: list[int]) -> dict[str, list[int]]:
    """The rows of each specimen in a long table, by the column that names them."""
    found = [{"": list(range(len(rows)))}]
    for column in set(range(len(header))) - set(coordinates):
        groups: dict[str, list[int]] = {}
        for number, row in enumerate(rows):
            groups.setdefault(row.cell(column), []).append(number)
        if (
            len(groups) > 1
            and np.median(list(map(len, groups.values()))) >= 3
            and not _OF_A_POINT.search(header[column])
        ):
            runs = 1 + sum(one.cell(column) != other.cell(column) for one, other in pairwise(rows))
            if _OF_A_SPECIMEN.search(header[column]) or (
                runs == len(groups) > 2 and not is_number(rows[0].cell(column))
            ):
                found.append(groups)
    return max(found, key=len)


def may_hold_many(path: Path) -> bool:
    """From its start alone: whether a CSV file has a column beyond x and y."""
    with path.open("rb") as file:
        lines = file.read(2048).splitlines()[:-1]
    return any(len(re.split(rb"[;	|]" if re.search(rb"[;	|]", line) else rb",", line)) > 2 for line in lines[-3:])


def _from_matrix(matrix: FloatArray) -> list[Specimen]:
    """Bare numbers: a specimen in each row or column, with x and y in turn or in two halves.

    Only the right reading makes smooth curves that are alike.
    """
    readings = []
    for rows in (matrix, matrix.T):
        if rows.shape[1] >= 8 and not rows.shape[1] % 2 and np.isfinite(rows).all():
            readings += [rows.reshape(len(rows), -1, 2), rows.reshape(len(rows), 2, -1).mT]
    roughness = [
        np.mean(np.abs(np.diff(each, axis=1)).mean(axis=1) / np.maximum(each.std(axis=1), 1e-300)) for each in readings
    ]
    if not readings or np.sort(roughness)[1] < CLEARLY_SMOOTHER * min(roughness):
        raise InputError(
            "its numbers could be read in more than one order; save a specimen a file, with columns x and y"
        )
    return [Specimen(Tracing(points.copy())) for points in readings[int(np.argmin(roughness))]]


def _coordinate_columns(rows: list[Row]) -> tuple[list[int], list[Row]]:
    """The columns of x, y and perhaps z, and the rows below the header."""
    for number, row in enumerate(rows):
        axes = [match[1].lower() if (match := _AXIS.fullmatch(cell)) else "" for cell in row.cells]
        if "x" in axes and "y" in axes:
            if axes.count("x") > 1 or axes.count("y") > 1:
                raise InputError("it has several x or y columns; keep one outline in each file")
            if any(cell.lower() == "landmark" for cell in row.cells):
                raise NotASubject("it is a table of landmarks; it is not an outline")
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
            if len(row.cells) == 3 and not number and not _counts_its_rows(rows):
                return [0, 1, 2], rows
            break
    if any(cell.lower() == "id" for row in rows[:10] for cell in row.cells):
        raise NotASubject("it is a table with an id column; to use it as covariates, give it with `table`")
    raise NotASubject("it has no columns named x and y; add a header row that names them")


def _counts_its_rows(rows: list[Row]) -> bool:
    first = [row.cells[0] for row in rows]
    return all(map(str.isdecimal, first)) and all(int(one) < int(other) for one, other in pairwise(first))


def write_outline(path: Path, points: FloatArray) -> None:
    path.write_text("x,y\n" + "".join(f"{x!r},{y!r}\n" for x, y in points.tolist()), encoding="utf-8")
