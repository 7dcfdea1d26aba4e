"""Excel workbooks, as rows of text."""

import datetime
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from morphfield.errors import InputError
from morphfield.io.limits import MOST_UNPACKED_BYTES, checked_archive
from morphfield.io.tables.delimited import Row


def read_sheet(path: Path) -> list[Row]:
    """Returns the rows of the first visible sheet that is not empty. A formula counts by its saved value."""
    from openpyxl import load_workbook

    checked_archive(path, MOST_UNPACKED_BYTES).close()
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                # Some programs state the wrong extent.
                sheet.reset_dimensions()
                rows = [Row.of(line, map(_cell_text, cells)) for line, cells in enumerate(sheet.iter_rows(), start=1)]
                if sheet.sheet_state == "visible" and (filled := [row for row in rows if row.cells]):
                    return filled
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise.
        raise InputError("the file is damaged or is not a workbook; save it again as .xlsx or as CSV") from error
    raise InputError("the workbook has no rows; save it again")


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool) and value == round(value):
        # An id that only its format gives leading zeros is taken as it is shown.
        width = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return str(round(value)).zfill(width)
    return "" if value is None else str(value)


def write_sheet(path: Path, title: str, rows: Sequence[Sequence[object]]) -> None:
    """Writes a workbook of one sheet. Every cell is text, so that none is run as a formula."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = Workbook()
    book.active.title = title
    for number, row in enumerate(rows, start=1):
        for column, value in enumerate(row, start=1):
            book.active.cell(number, column, ILLEGAL_CHARACTERS_RE.sub("?", str(value))).data_type = "s"
    book.save(path)
