"""Outlines, landmarks and clouds as plain text."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np

from morphfield.errors import InputError, NotASubject
from morphfield.geometry.arrays import FloatArray
from morphfield.grooming.clouds import FEWEST_POINTS
from morphfield.grooming.subject import SCANNER, Coordinates
from morphfield.grooming.tracings import Tracing
from morphfield.io.landmarks.long_tables import Roles, are_numbered, in_users_order
from morphfield.io.landmarks.point_lists import read_morphologika
from morphfield.io.landmarks.programs import stereomorph_shapes
from morphfield.io.landmarks.wide_tables import wide_specimens
from morphfield.io.specimens import Specimen
from morphfield.io.tables.delimited import Row, is_missing, is_number, parse_numbers, plain_text, read_rows
from morphfield.io.tables.workbooks import read_sheet
from morphfield.io.text import text_of

# x, X, "x (mm)", "X [px]", x_mm, "# x"
_AXIS = re.compile(r"#?\s*([xyz])([\s_(\[].*)?", re.I | re.S)
# But not a spreadsheet's error, such as #DIV/0!, #N/A or ####.
_COMMENT = re.compile(r"#+(\s|[a-zA-Z][a-z])|#$")
CLEARLY_SMOOTHER = 1.5
# The headers of Slicer's tables, and what takes them to LPS.
_SLICER_AXES = {"ras": (-1, -1, 1), "lps": (1, 1, 1)}


def read_text_points(path: Path) -> list[Specimen]:
    """Returns the specimens in a text file or a workbook, in whichever layout it has."""
    is_text = path.suffix.lower() == ".txt"
    try:
        rows, separator = (read_sheet(path), ",") if path.suffix.lower() in {".xlsx", ".xlsm"} else read_rows(path)
    except InputError as error:
        raise (NotASubject if is_text else InputError)(str(error)) from None
    if any(row.cells[0].lower() == "[individuals]" for row in rows[:20]):
        return read_morphologika(path)
    if rows[0].cells[0].startswith("<shapes"):
        return stereomorph_shapes(text_of(path))
    if is_text and len({len(row.cells) for row in rows}) == 1 and not _unwritten_header([], rows):
        cells = [cell for row in rows for cell in row.cells]
        if all(map(is_number, cells)):
            return _from_matrix(np.reshape(parse_numbers(cells, separator), (len(rows), -1)))
    if specimens := wide_specimens(rows, separator):
        return specimens
    header, columns, rows = _under_the_header(rows)
    rows = [row for row in rows if not _COMMENT.match(row.cells[0]) and row.cells != header]
    points, coordinates = _points_in(rows, columns, separator), Coordinates()
    others = {name: [plain_text(row.cell(k)) for row in rows] for k, name in enumerate(header) if k not in columns}
    if signs := _SLICER_AXES.get("".join(header[k] for k in columns).lower()):
        is_placed = np.array(others.get("defined", ["1"] * len(rows)), dtype=object)[:, None] != "0"
        points, coordinates = np.where(is_placed, points * signs, np.nan), SCANNER
    is_solid = bool(signs) or len(set(points[:, 2:][np.isfinite(points[:, 2:])])) > 1
    return _specimens(points if is_solid else points[:, :2], Roles.of(others, len(rows)), coordinates)


def _points_in(rows: list[Row], columns: list[int], separator: str) -> FloatArray:
    """Returns the coordinates (rows, columns) in these columns, with NaN for a point that is absent."""
    width = max(len(rows[0].cells), max(columns) + 1) if rows else 0
    cells = []
    for row in rows:
        coordinates = [row.cell(column) for column in columns]
        absent = all(map(is_missing, coordinates)) and not any(cell.startswith("#") for cell in coordinates)
        for axis, cell in zip("xyz", coordinates, strict=False):
            if not absent and not is_number(cell):
                problem = f"is '{cell[:40]}', not a number" if cell else "is missing"
                raise InputError(f"line {row.line}: {axis} {problem}; correct or remove that line")
            cells.append("nan" if absent else cell)
        if len(row.cells) > width and all(map(is_number, row.cells)):
            raise InputError(f"line {row.line} has more numbers than the lines above; check its separators")
    return np.array(parse_numbers(cells, separator)).reshape(-1, len(columns))


def _specimens(points: FloatArray, roles: Roles, coordinates: Coordinates) -> list[Specimen]:
    """Returns a specimen for each subject that the rows name."""
    groups: dict[str, list[int]] = {} if len(points) else {"": []}
    for number, subject in enumerate(_in_one_spelling(roles.subjects)):
        groups.setdefault(subject, []).append(number)
    if "" in groups and len(groups) > 1:
        raise InputError("some rows do not name their subject; fill in every row")
    tracings = _named_tracings(points, groups, roles) or {
        id_: _unnamed_tracing(points[rows]) for id_, rows in groups.items()
    }
    return [Specimen(tracing, coordinates, {"id": id_}) for id_, tracing in tracings.items()]


def _in_one_spelling(cells: list[str]) -> list[str]:
    """Returns the cells, with those that differ only in case or Unicode form spelled as the first of them is."""
    keys = {cell: unicodedata.normalize("NFKC", cell).casefold() for cell in dict.fromkeys(cells)}
    firsts = {key: cell for cell, key in reversed(keys.items())}
    return [firsts[keys[cell]] for cell in cells]


def _unnamed_tracing(points: FloatArray) -> Tracing:
    """Returns the tracing of points that have no names: a cloud in 3D, and a curve in 2D."""
    return Tracing(points) if points.shape[1] == 3 else Tracing(points[:0], [points])


def _named_tracings(points: FloatArray, groups: dict[str, list[int]], roles: Roles) -> dict[str, Tracing] | None:
    """Returns each subject's points in one order; or None if their names say no more than their order does."""
    if not roles.points:
        return None
    spelled, most = _in_one_spelling(roles.points), max(map(len, groups.values()))
    labels = {id_: [spelled[k] for k in rows] for id_, rows in groups.items()}
    names, counts = in_users_order(list(labels.values())), Counter(spelled)
    if len(names) > 2 * most and not roles.are_landmarks:
        return None
    # Points that are only numbered may be those of an outline or a cloud.
    is_sequence = not roles.are_landmarks and are_numbered(names) and (points.shape[1] == 2 or most >= FEWEST_POINTS)
    numbers = {name: k for k, name in enumerate(names)}
    tracings = {}
    for id_, subject_labels in labels.items():
        _check_names(id_, subject_labels)
        rows = dict(zip(subject_labels, points[groups[id_]], strict=True))
        if is_sequence:
            tracings[id_] = _unnamed_tracing(
                np.array([rows[name] for name in sorted(subject_labels, key=numbers.__getitem__)])
            )
            continue
        # A name that only one subject has may be a slip, so the others do not lack it.
        wanted = [name for name in names if counts[name] > 1 or name in rows]
        places = np.array([rows.get(name, np.full(points.shape[1], np.nan)) for name in wanted])
        tracings[id_] = Tracing(places, names=wanted, is_stated=roles.are_landmarks)
    return tracings


def _check_names(id_: str, names: list[str]) -> None:
    where = f" on {id_}" if id_ else ""
    if not all(names):
        raise InputError(f"a landmark{where} lacks its name; complete or remove it")
    twice, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"it places landmark {twice}{where} twice; keep one, or name each subject in a column 'id'")


def may_hold_many(path: Path) -> bool:
    """Returns whether a CSV file has a column beyond x, y and z, judging from its start alone."""
    with path.open("rb") as file:
        lines = file.read(2048).replace(b"\0", b"").splitlines()
    rows = [re.split(rb"[;\t|]" if re.search(rb"[;\t|]", line) else rb",", line) for line in lines]
    is_bare = len(rows) > 3 and all(is_number(cell.decode("latin-1").strip()) for cell in rows[0])
    return max(map(len, rows), default=0) > (3 if is_bare else 2)


def _from_matrix(matrix: FloatArray) -> list[Specimen]:
    """Returns the specimens in bare numbers: one in each row or column, with x and y in turn or in two halves.

    Only the right reading makes smooth curves that are alike.
    """
    readings = []
    for rows in (matrix, matrix.T):
        if rows.shape[1] >= 8 and not rows.shape[1] % 2 and np.isfinite(rows).all():
            readings += [rows.reshape(len(rows), -1, 2), rows.reshape(len(rows), 2, -1).mT]
    roughness = [
        np.mean(np.abs(np.diff(reading, axis=1)).mean(axis=1) / np.maximum(reading.std(axis=1), 1e-300))
        for reading in readings
    ]
    if not readings or np.sort(roughness)[1] < CLEARLY_SMOOTHER * min(roughness):
        raise InputError(
            "its numbers could be read in more than one order; save a specimen a file, with columns x and y"
        )
    return [Specimen(Tracing(points.copy())) for points in readings[int(np.argmin(roughness))]]


def _under_the_header(rows: list[Row]) -> tuple[list[str], list[int], list[Row]]:
    """Returns the header, the columns of x, y and perhaps z, and the rows below it."""
    for number, row in enumerate(rows):
        axes = [match[1].lower() if (match := _AXIS.fullmatch(cell)) else cell.lower() for cell in row.cells]
        if wanted := next((letters for letters in ("xyz", "xy", *_SLICER_AXES) if set(letters) <= set(axes)), None):
            if axes.count("x") > 1 or axes.count("y") > 1:
                raise InputError("it has several x or y columns; keep one outline in each file")
            below = rows[number + 1 :]
            if below and len(below[0].cells) > len(row.cells):
                raise InputError(
                    f"line {below[0].line} has more cells than the header; name every column, and if numbers "
                    "have decimal commas, separate the columns with semicolons"
                )
            return row.cells, [axes.index(axis) for axis in wanted], below
        if len(row.cells) > 1 and all(map(is_number, row.cells[1:])) and not _COMMENT.match(row.cells[0]):
            if header := _unwritten_header(rows[number - 1].cells if number else [], rows[number:]):
                return header, [k for k, name in enumerate(header) if name != "label"], rows[number:]
            if is_number(row.cells[0]):
                break
    if any(cell.lower() == "id" for row in rows[:10] for cell in row.cells):
        raise NotASubject("it is a table with an id column; to use it as covariates, give it with `table`")
    raise NotASubject("it has no columns named x and y; add a header row that names them")


def _unwritten_header(above: list[str], rows: list[Row]) -> list[str] | None:
    """Returns the header that bare rows would have, or None if they are not points.

    Bare rows hold two or three coordinates, perhaps after a name or a running number.
    """
    width, firsts = len(rows[0].cells), [row.cells[0] for row in rows]
    if width == 2 and is_number(firsts[0]):
        return None if "id" in map(str.lower, above) else ["x", "y"]
    if len(above) >= width and not _COMMENT.match(above[0]):
        return None
    is_running_number = all(map(str.isdecimal, firsts)) and firsts == [
        str(int(firsts[0][:9]) + k) for k in range(len(rows))
    ]
    is_named = is_running_number or not is_number(firsts[0])
    dim = width - 1 if is_named else width
    if dim not in {2, 3} or (is_named and len(set(firsts)) < max(len(firsts), 3)):
        return None
    axes = list("xyz"[:dim])
    return ["label", *axes] if is_named else axes
