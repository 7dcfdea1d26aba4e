"""The columns of subjects that are instances in images, and the unit of their tests."""

import pandas as pd

from morphfield.covariates.persons import IMAGE, NOBODY, person_column
from morphfield.covariates.selection import as_text
from morphfield.errors import InputError
from morphfield.io.tables.table import Table
from morphfield.wording import listed, log


def keys_in(table: Table | None, owners: pd.Series, id_column: str | None) -> pd.Series:
    """Returns by id what each subject goes by in a table: its image, or its own id if the table lists those."""
    if table is not None:
        columns = [table.column(id_column)] if id_column else list(table.cells)
        ids = owners.index[owners.index != owners]
        if any(column and table.cells[column].isin(ids).any() for column in columns):
            return owners.index.to_series()
    return owners


def unit_column(table: pd.DataFrame, named: str | None, option: str) -> str:
    """Returns the column that says which instances are of one unit: the image, or a larger one that is `named`."""
    if named is None:
        if larger := person_column(table, None, option):
            log.warning("the image is the unit of every test; if '%s' is, use %s='%s'`", larger, option[:-1], larger)
        return IMAGE
    column = person_column(table, named, option) or IMAGE
    if column == NOBODY:
        log.warning("instances of one image are taken to be independent, so p-values may be far too small")
        return column
    units = as_text(table[column]).groupby(table[IMAGE].to_numpy())
    if len(unclear := units.size().index[units.nunique(dropna=False) > 1]):
        raise InputError(
            f"{option} names '{column}', which has several values in the image {listed(list(unclear), 3)}; "
            "give each image one value, or leave it out to take the image as the unit"
        )
    return column
