"""Tables with a row for each specimen, as MorphoJ and geomorph write them."""

import re
from collections.abc import Sequence

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.procrustes import preshapes, turned_onto
from morphfield.grooming.tracings import Tracing
from morphfield.io.landmarks.long_tables import in_users_order
from morphfield.io.specimens import Specimen
from morphfield.io.tables.delimited import Row, is_missing, is_number, parse_numbers, plain_text

# x1, X.12, x_nasion; and 1.X, nasion_x, LM1X
_AXIS_FIRST = re.compile(r"(?P<axis>[xyz])(?:[\W_]|(?=\d))(?P<name>.+)", re.I)
_AXIS_LAST = re.compile(r"(?P<name>.+?)(?:[\W_]|(?<=\d))(?P<axis>[xyz])", re.I)
_COORDINATE = re.compile(r"(Raw|Proc|Sym)Coord\d+", re.I)
_OF_IDS = re.compile(r"(?i)id|identifier|specimen|name|")
FEWEST_LANDMARKS, CLEARLY_BETTER = 3, 1.5
# A header may have this many lines above it.
TITLE_LINES = 10


def wide_specimens(rows: Sequence[Row], separator: str) -> list[Specimen] | None:
    """Returns a specimen for each row, or None if the table is not of this kind.

    Its further columns are the specimens' covariates.
    """
    for number, row in enumerate(rows[:TITLE_LINES]):
        header, body = row.cells, rows[number + 1 :]
        if body and len(body[0].cells) == len(header) + 1:
            # R leaves out the header of its row names.
            header = ["", *header]
        if body and (landmarks := _columns_by_landmark(header)):
            columns = [column for axes in landmarks.values() for column in axes]
            places = _numbers(body, columns, separator).reshape(len(body), len(landmarks), -1)
            return _specimens(header, body, columns, places, list(landmarks))
        kinds = [match[1].casefold() if (match := _COORDINATE.fullmatch(cell)) else "" for cell in header]
        if body and (kind := next(filter(kinds.__contains__, ("raw", "proc", "sym")), None)):
            column_by_name = {header[column]: column for column in range(len(header)) if kinds[column] == kind}
            columns = [column_by_name[name] for name in in_users_order([list(column_by_name)])]
            return _specimens(header, body, columns, _as_points(_numbers(body, columns, separator)), [])
    first, *numbers = rows[0].cells
    if len(rows) > 2 and len(numbers) >= 4 * 2 and not is_number(first) and all(map(is_number, numbers)):
        columns = list(range(1, len(numbers) + 1))
        return _specimens(["id"], rows, columns, _as_points(_numbers(rows, columns, separator)), [])
    return None


def _columns_by_landmark(header: Sequence[str]) -> dict[str, list[int]] | None:
    """Returns each landmark's columns if the header names them by their axes, and otherwise None."""
    for pattern in (_AXIS_FIRST, _AXIS_LAST):
        landmarks: dict[str, dict[str, int]] = {}
        for column, cell in enumerate(header):
            if match := pattern.fullmatch(cell):
                landmarks.setdefault(match["name"], {})[match["axis"].lower()] = column
        landmarks = {name: axes for name, axes in landmarks.items() if {"x", "y"} <= set(axes)}
        if len(landmarks) >= FEWEST_LANDMARKS and not {"x", "y"} <= {cell.lower() for cell in header}:
            if len(set(map(len, landmarks.values()))) > 1:
                raise InputError("only some of its landmarks have a column for z; complete its header")
            return {
                name: [landmarks[name][axis] for axis in sorted(landmarks[name])]
                for name in in_users_order([list(landmarks)])
            }
    return None


def _numbers(rows: Sequence[Row], columns: Sequence[int], separator: str) -> FloatArray:
    """Returns the numbers (rows, columns) in these columns, with NaN for a missing one."""
    for row in rows:
        if odd := [cell for cell in map(row.cell, columns) if not (is_number(cell) or is_missing(cell))]:
            raise InputError(f"line {row.line}: '{odd[0][:40]}' is not a coordinate; correct it")
    cells = ["nan" if is_missing(cell) else cell for row in rows for cell in map(row.cell, columns)]
    return np.reshape(parse_numbers(cells, separator), (len(rows), -1))


def _as_points(rows: FloatArray) -> FloatArray:
    """Returns rows of coordinates as points (rows, landmarks, dim).

    MorphoJ does not say whether they are in 2D or 3D. Only the right reading gives centred or like shapes.
    """
    readings = [rows.reshape(len(rows), -1, dim) for dim in (2, 3) if not rows.shape[1] % dim]
    is_whole = (np.abs(rows) < 1e100).all(axis=1) & (rows != rows[:, :1]).any(axis=1)
    if len(readings) == 2 and is_whole.sum() > 1:
        shapes = [reading[is_whole] for reading in readings]
        is_centred = [np.abs(reading.mean(axis=1)).max() < 1e-4 * reading.std() for reading in shapes]
        spreads = np.array(list(map(_spread, shapes)))
        is_best = is_centred if any(is_centred) else spreads < CLEARLY_BETTER * spreads.min() + 1e-12
        readings = [reading for reading, best in zip(readings, is_best, strict=True) if best]
    if len(readings) != 1:
        raise InputError(
            f"its {rows.shape[1]} coordinates a row are not clearly in 2D or in 3D; head their columns x1, y1, x2, y2 "
            "and so on, or x1, y1, z1"
        )
    return readings[0]


def _spread(shapes: FloatArray) -> float:
    """Returns the median squared Procrustes distance of the other shapes from the first."""
    with np.errstate(all="ignore"):
        units = np.nan_to_num(preshapes(shapes), posinf=0, neginf=0)
    return float(np.median(((turned_onto(units, units[0], None) - units[0])[1:] ** 2).sum(axis=(1, 2))))


def _specimens(
    header: Sequence[str], rows: Sequence[Row], coordinates: Sequence[int], places: FloatArray, names: Sequence[str]
) -> list[Specimen]:
    """Returns a specimen for each row, with an id and covariates from the columns that are not coordinates."""
    others = [k for k, cell in enumerate(header) if k not in coordinates and not _COORDINATE.fullmatch(cell)]
    cells = {header[k]: [plain_text(row.cell(k)) for row in rows] for k in others}
    distinct = [
        name for name, values in cells.items() if len(set(values)) == len(values) and not all(map(_is_measure, values))
    ]
    id_column = min(distinct, key=lambda name: (not _OF_IDS.fullmatch(name), not name), default=None)
    if id_column is None and (repeated := next((name for name in cells if name.casefold() == "id"), None)):
        raise InputError(f"its column '{repeated}' has an id twice; give each row its own")
    places[np.isnan(places).any(axis=2)] = np.nan
    return [
        Specimen(
            Tracing(points, names=names, is_stated=True),
            names={} if id_column is None else {"id": cells[id_column][k]},
            columns={name: values[k] for name, values in cells.items() if name and name != id_column},
        )
        for k, points in enumerate(places)
    ]


def _is_measure(cell: str) -> bool:
    return is_number(cell) and not cell.isdigit()
