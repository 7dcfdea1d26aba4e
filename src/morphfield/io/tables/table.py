"""Tables of covariates, joined to subjects by id and never by row order."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from morphfield.errors import InputError
from morphfield.io.ids import subjects_named
from morphfield.io.limits import MOST_TEXT_BYTES, check_file
from morphfield.io.tables.delimited import (
    Row,
    decimal_mark,
    is_missing,
    is_number,
    parse_numbers,
    plain_text,
    read_rows,
    spreadsheet_text,
)
from morphfield.io.tables.workbooks import read_sheet
from morphfield.options.groups import TableLike
from morphfield.wording import listed

TABLE_EXTENSIONS = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
_UNREAD = {".xls": ".xls workbooks", ".ods": ".ods workbooks", ".sav": "SPSS tables", ".zsav": "SPSS tables"}
_UNREAD |= {
    ".rds": "R's data files",
    ".rda": "R's data files",
    ".rdata": "R's data files",
    ".parquet": "Parquet tables",
}
# Leading zeros, or more digits than a float holds.
_CODE = re.compile(r"0\d+$|\d{16,}$")


@dataclass(frozen=True)
class Table:
    """A table whose cells are kept as text, so that an id keeps its leading zeros."""

    name: str
    cells: pd.DataFrame
    separator: str = ","
    types: Mapping[str, Any] = field(default_factory=dict)  # of a DataFrame's categorical and date columns
    mark: str = ""  # for decimals, where the file shows which it uses

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> Table:
        if frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex):
            frame = frame.reset_index(drop=frame.index.name in frame.columns)
        cells = frame.astype(object).map(lambda value: "" if pd.isna(value) else str(value).strip())
        types = {str(name): kind for name, kind in frame.dtypes.items() if kind.kind == "M" or kind == "category"}
        return cls("the table", cells.rename(columns=str), types=types)

    def having(self, name: str, values: Sequence[str]) -> Table:
        """Returns the table with this column added or replaced."""
        return replace(self, cells=self.cells.assign(**{name: values}))

    def column(self, name: str) -> str | None:
        """Returns the column of this name, in any letter case, or None if there is none."""
        exact = next((column for column in self.cells if column == name), None)
        return exact or next((column for column in self.cells if column.casefold() == name.casefold()), None)

    def required_column(self, name: str) -> str:
        if (column := self.column(name)) is None:
            raise InputError(f"{self.name} has no column '{name}'; its columns are {listed(list(self.cells), 30)}")
        return column

    def values(self, column: str) -> pd.Series:
        """Returns a column as numbers if every cell is one or is missing, and otherwise as text.

        Codes such as 007 stay text.
        """
        cells = self.cells[column]
        if column in self.types:
            return typed(cells, self.types[column])
        present = cells[~cells.map(is_missing).astype(bool)]
        if len(present) and all(is_number(cell) and not _CODE.match(cell) for cell in present):
            try:
                numbers = parse_numbers(list(present), self.separator, self.mark)
            except InputError as error:
                raise InputError(f"{self.name}, column '{column}': {error}") from None
            return pd.Series(numbers, present.index, dtype=float).reindex(cells.index)
        return present.reindex(cells.index)


def typed(cells: pd.Series, kind: Any) -> pd.Series:
    """Returns text as dates or as categories.

    Categories that are neither numbers nor text, such as intervals, become text.
    """
    if kind.kind == "M":
        return pd.to_datetime(cells, format="ISO8601", utc=hasattr(kind, "tz")).astype(kind)
    levels = {str(level).strip(): level if isinstance(level, int | float) else str(level) for level in kind.categories}
    return cells.map(levels).astype(pd.CategoricalDtype(list(levels.values()), kind.ordered))


def table_rows(path: Path) -> tuple[list[Row], str]:
    """Returns the rows of a text file or a workbook, any header among them, and their separator."""
    with _reading(path):
        if kind := _UNREAD.get(path.suffix.lower()):
            raise InputError(f"{kind} are not read; save it as .xlsx or as CSV")
        return (read_sheet(path), ",") if path.suffix.lower() in {".xlsx", ".xlsm"} else read_rows(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Puts the path into the message of any error that reading the file raises."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}); check the path") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _from_stata_or_sas(path: Path) -> Table:
    check_file(path, MOST_TEXT_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_stata(path) if path.suffix.lower() == ".dta" else pd.read_sas(path, encoding="cp1252")
    except Exception as error:  # pandas lets through whatever a damaged file causes.
        raise InputError(f"it cannot be read as a {path.suffix} table of Stata or SAS; save it as CSV") from error
    # These programs keep whole numbers as reals, and often in single precision.
    singles = {name: column.astype(str).astype(float) for name, column in frame.select_dtypes("float32").items()}
    return replace(Table.of_frame(frame.assign(**singles).convert_dtypes()), name=str(path))


def read_table(path: Path) -> Table:
    """Returns the table in a file of text, Excel, Stata or SAS. Titles and notes above its header are passed over."""
    if path.suffix.lower() in {".dta", ".sas7bdat", ".xpt"}:
        with _reading(path):
            return _from_stata_or_sas(path)
    rows, separator = table_rows(path)
    # Titles and notes above the header fill fewer cells than the rows do.
    filled = [sum(map(bool, row.cells)) for row in rows]
    usual = Counter(filled[-200:]).most_common(1)[0][0]
    start = next(number for number, count in enumerate(filled) if count >= min(usual, max(usual - 1, 2)))
    if _is_under_a_title(rows[start : start + 12]):
        start += 1
    header, rows = rows[start], [row for row in rows[start + 1 :] if row.cells != rows[start].cells]
    for row in rows:
        if len(row.cells) > len(header.cells):
            raise InputError(
                f"{path}: line {row.line} has more cells than the header on line {header.line}; "
                "name every column, and put quotes around cells that hold the separator"
            )
    names = [plain_text(name) or f"column {number}" for number, name in enumerate(header.cells, start=1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has two columns named '{repeated[0]}'; rename one")
    cells = pd.DataFrame(
        [[plain_text(row.cell(column)) for column in range(len(names))] for row in rows], columns=names, dtype=object
    )
    numeric = [
        column_cells
        for _, column_cells in cells.head(5000).items()
        if all(is_missing(cell) or is_number(cell) for cell in column_cells)
    ]
    mark = decimal_mark(cell for column_cells in numeric for cell in column_cells)
    return Table(str(path), cells, separator, mark=mark)


def _is_under_a_title(rows: Sequence[Row]) -> bool:
    """Returns whether the second of these rows is the header. A title with commas fills cells as a header does."""
    if len(rows) < 4:
        return False
    title, header, *body = rows
    if len(header.cells) < len(title.cells) - 2 or any(is_missing(cell) or is_number(cell) for cell in header.cells):
        return False
    names = {"id", "subject", "participant_id", "x"}
    if names & {cell.lower() for cell in title.cells}:
        return False
    numeric = any(all(is_number(row.cell(k)) for row in body) for k in range(len(header.cells)))
    return bool(names & {cell.lower() for cell in header.cells}) or (numeric and len(title.cells) != len(body[0].cells))


@dataclass(frozen=True)
class Joined:
    """A table's covariates in the order of the subjects, and what could not be matched."""

    covariates: pd.DataFrame  # one row for each id, in their order
    id_column: str
    without_row: list[str]
    without_subject: list[str]
    missing_words: dict[str, dict[str, str]]  # by column and id: what was typed for a missing value, such as NA


def join(table: Table, ids: Sequence[str], id_column: str | None = None) -> Joined:
    """Returns the table's rows matched to these ids.

    With no `id_column`, it is the column `id` if that names any subject, and else the one that names the most.
    """

    def subjects_in(column: str) -> list[str | None]:
        try:
            return subjects_named(list(table.cells[column]), ids)
        except InputError as error:
            raise InputError(f"{table.name}, column '{column}': {error}") from None

    if id_column is None:
        subjects_by_column = {column: subjects_in(column) for column in table.cells}
        counts = {column: len(set(subjects) - {None}) for column, subjects in subjects_by_column.items()}
        best = [column for column, count in counts.items() if count == max(counts.values())]
        named = table.column("id")
        id_column = named if named and counts[named] else best[0]
        if id_column != named and any(subjects_by_column[column] != subjects_by_column[id_column] for column in best):
            raise InputError(f"in {table.name}, the ids could be in {listed(best)}; choose with `id_column`")
    id_column = table.required_column(id_column)
    subjects = pd.Series(subjects_in(id_column), table.cells.index, dtype=object)
    if subjects.isna().all():
        raise InputError(
            f"no row of {table.name} matches a subject: ids look like {listed(ids, 2)}, but column '{id_column}' has "
            f"{listed(list(table.cells[id_column][:2])) or 'no rows'}; correct the table or use `id_column`"
        )
    matched = subjects.dropna()
    if matched.duplicated().any():
        raise InputError(
            f"{table.name} has several rows for {listed(sorted(set(matched[matched.duplicated()])))}; keep one"
        )

    used = replace(table, cells=table.cells.loc[matched.index].set_axis(list(matched)))
    covariates = pd.DataFrame(
        {column: used.values(column) for column in table.cells if column != id_column}, used.cells.index
    ).reindex(ids)
    strangers = [cell for cell in table.cells[id_column][subjects.isna()] if cell]
    words = {}
    for column in covariates:
        if missing := {id_: cell for id_, cell in used.cells[column].items() if cell and is_missing(cell)}:
            words[column] = missing
    return Joined(covariates, id_column, sorted(set(ids) - set(matched)), strangers, words)


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Writes a CSV file with the index as its first column, and with no cell that a spreadsheet would run."""
    flat = frame.reset_index()
    for column in flat.columns[[not pd.api.types.is_numeric_dtype(kind) for kind in flat.dtypes]]:
        flat[column] = flat[column].map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
    flat.rename(columns=spreadsheet_text).to_csv(path, index=False, float_format="%.15g", errors="backslashreplace")


def table_files(*tables: Any) -> list[Path]:
    """Returns the paths of those tables that are given as files."""
    return [Path(table).expanduser() for table in tables if isinstance(table, str | PathLike)]


def table_of(source: TableLike) -> Table | None:
    """Returns the table in a file, or of anything that makes a DataFrame. None stays None."""
    if source is None:
        return None
    if isinstance(source, str | PathLike):
        return read_table(Path(source).expanduser())
    return Table.of_frame(pd.DataFrame(source))
