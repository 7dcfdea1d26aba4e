"""What the public functions share: opening a study, checking an output, and finding the subjects with their rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from morphfield.io.folder import check_output
from morphfield.io.tables import Table, read_table
from morphfield.study.covariates import covariates_for, for_rows
from morphfield.study.selection import Conditions, selected
from morphfield.study.sources import Sources
from morphfield.study.store import read_study
from morphfield.study.study import Study

PathName: TypeAlias = str | PathLike[str]
TableLike: TypeAlias = PathName | pd.DataFrame | None


def load(study: PathName) -> Study:
    """Opens a study from its folder, or from its model.h5."""
    return read_study(Path(study).expanduser())


def opened(study: Study | PathName) -> Study:
    return study if isinstance(study, Study) else load(study)


def checked_output(output: PathName | None, kind: str, inputs: Iterable[Path] = ()) -> Path | None:
    """Refuses a folder before the work, not after it."""
    if output is None:
        return None
    check_output(Path(output).expanduser(), kind, inputs)
    return Path(output).expanduser()


def table_files(*tables: Any) -> list[Path]:
    return [Path(given).expanduser() for given in tables if isinstance(given, str | PathLike)]


def table_of(given: TableLike) -> Table | None:
    if given is None:
        return None
    if isinstance(given, str | PathLike):
        return read_table(Path(given).expanduser())
    return Table.of_frame(pd.DataFrame(given))


def subjects_with_rows(
    inputs: Any,
    match: str | None,
    table: TableLike,
    id_column: str | None,
    paired: bool,
    where: Conditions = (),
    exclude: str | Sequence[str] = (),
    landmarks: TableLike = None,
) -> tuple[Sources, pd.DataFrame]:
    """The subjects that are asked for, and their covariates."""
    cells = table_of(table)
    sources = inputs if isinstance(inputs, Sources) else Sources.of(inputs, match, cells)
    sources = sources.without(table_files(table, landmarks))
    covariates = covariates_for([source.id for source in sources.subjects], sources.manifest, cells, id_column)
    sources = sources.in_pairs() if paired else sources
    covariates = for_rows(covariates, sources.subjects)
    return sources.only(selected(covariates, where, exclude)), covariates
