"""Rows of text as spreadsheets save them and users type them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

from morphfield.errors import InputError
from morphfield.io.text import text_of

# In order of preference: a comma inside "1,5;2,5" or "a, b<tab>c" is not a separator.
_SEPARATORS = "\t;|, "
_POINT = re.compile(r"[+-]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)", re.I)
_COMMA = re.compile(r"[+-]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?|,\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)", re.I)
_MISSING = {"", "na", "n/a", "n.a.", "nan", "<na>", "null", "missing", "-", "--", "–", "—", ".", "?"}
_MISSING |= {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
_DIGIT_GROUPS = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]  # stripped, with no empty ones at the end

    @classmethod
    def of(cls, line: int, cells: Iterable[str]) -> Row:
        stripped = [cell.strip() for cell in cells]
        while stripped and not stripped[-1]:
            stripped.pop()
        return cls(line, stripped)

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_rows(path: Path) -> tuple[list[Row], str]:
    """Returns the rows that are not empty, and the separator."""
    text = text_of(path)
    try:
        start = "\n".join(islice(filter(str.strip, text[:100_000].split("\n")), 40))
        separator = "," if _has_comma_header(start) else max(_SEPARATORS, key=partial(_separator_score, start))
        *rows, end = _split(f"{text}\nend", separator)
    except csv.Error as error:
        raise InputError(f"the file is not CSV ({error}); look for a quote that is never closed") from None
    # The csv module lets an open quote swallow the rest of the file, and with it the line added above.
    if end.cells != ["end"]:
        raise InputError(f"a quote after line {rows[-1].line if rows else 0} is never closed; close or remove it")
    if not rows:
        raise InputError("the file has no rows; export it again")
    return rows, separator


def _split(text: str, separator: str) -> list[Row]:
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [row for cells in reader if (row := Row.of(reader.line_num, cells)).cells]


def _has_comma_header(text: str) -> bool:
    """Returns whether the last rows have as many commas as a row above them that has no other separator.

    Other separators in the last rows themselves do not count.
    """
    rows = [cells for cells in csv.reader(io.StringIO(text), skipinitialspace=True) if any(cells)]
    alike = list(takewhile(lambda cells: len(cells) == len(rows[-1]), reversed(rows)))
    return len(alike) > 1 and len(rows[-1]) > 1 and not re.search("[\t;|]", "".join(alike[-1]))


def _separator_score(text: str, separator: str) -> float:
    """Returns how many rows this separator splits into cells, weighted: spaces count only where nothing else does."""
    handicap = {" ": 3, ",": 1.5}.get(separator, 1)
    return sum(len(row.cells) > 1 for row in _split(text, separator)) / handicap


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    cell = _plain_number(cell)
    return bool(_POINT.fullmatch(cell) or _COMMA.fullmatch(cell))


def _plain_number(cell: str) -> str:
    """Returns a cell without spaces or apostrophes between its digit groups, and with an ASCII minus sign."""
    return _DIGIT_GROUPS.sub("", cell).replace("\u2212", "-")


def decimal_mark(cells: Iterable[str]) -> str:
    """Returns a file's decimal mark, from the numbers that can be read in only one way, or "" if they disagree."""
    marked = {cell for cell in map(_plain_number, cells) if "," in cell or "." in cell}
    readings = {(bool(_POINT.fullmatch(cell)), bool(_COMMA.fullmatch(cell))) for cell in marked}
    needs_point, needs_comma = (True, False) in readings, (False, True) in readings
    if needs_point == needs_comma:
        return ""
    return "." if needs_point else ","


def parse_numbers(cells: Sequence[str], separator: str, mark: str = "") -> list[float]:
    """Returns the numbers in cells that share one decimal mark, which the rest of their file may show as `mark`.

    Every cell must pass `is_number`.
    """
    cells = [_plain_number(cell) for cell in cells]
    with_comma = next((cell for cell in cells if "," in cell), None)
    if with_comma is None and mark != "," and all(cell.count(".") < 2 for cell in cells):
        return [float(cell) for cell in cells]
    point, comma = (all(pattern.fullmatch(cell) for cell in cells) for pattern in (_POINT, _COMMA))
    if comma and (not point or mark == "," or (separator == ";" and not mark)):
        return [float(cell.replace(".", "").replace(",", ".")) for cell in cells]
    if point and (not comma or mark == "."):
        return [float(cell.replace(",", "")) for cell in cells]
    problem = "could have a decimal comma or a thousands separator" if point else "is mixed with decimal points"
    raise InputError(f"'{with_comma}' {problem}; save numbers with a decimal point and no thousands separator")


def plain_text(cell: str) -> str:
    """Undoes `spreadsheet_text`."""
    return cell[1:] if cell.startswith("'") and spreadsheet_text(cell[1:]) == cell else cell


def spreadsheet_text(text: str) -> str:
    """Returns the text in a form that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
