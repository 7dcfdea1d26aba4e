"""The user's columns for each subject."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from morphfield.errors import InputError
from morphfield.io.ids import bids_entities
from morphfield.io.tables import Joined, Table, join
from morphfield.wording import counted, listed, log


def covariates_for(
    ids: Sequence[str], manifest: Table | None, table: Table | None, id_column: str | None
) -> pd.DataFrame:
    """One row for each id. Where the table and the list of files have the same column, the table's counts."""
    frame = join(manifest, ids, "id").covariates if manifest else pd.DataFrame(index=list(ids))
    entities = pd.DataFrame(map(bids_entities, ids), list(ids))
    is_bids = "sub" in entities and entities["sub"].notna().all() and any("_" in id_ for id_ in ids)
    if is_bids:
        frame = entities.drop(columns=frame.columns, errors="ignore").join(frame)
    if table is None:
        if id_column is not None:
            raise InputError("`id_column` names a column of the table; give that with `table`")
        return frame
    joined = (is_bids and _by_participant(table, entities, id_column)) or join(table, ids, id_column)
    if joined.id_column.lower() != "id":
        log.info("%s: ids are in the column '%s'", table.name, joined.id_column)
    if missing := joined.without_row:
        log.warning("%s has no row for %s: %s", table.name, counted(len(missing), "subject"), listed(missing))
    if spare := joined.without_subject:
        log.warning("%s has %s for no subject: %s", table.name, counted(len(spare), "row"), listed(spare))
    return frame.drop(columns=joined.covariates.columns, errors="ignore").join(joined.covariates)


def _by_participant(table: Table, entities: pd.DataFrame, id_column: str | None) -> Joined | None:
    """For a table whose rows are BIDS participants, or their sessions: each row joins to all of its scans."""
    column = table.column(id_column or "participant_id") or (None if id_column else table.column("sub"))
    if column is None or table.cells[column].str.contains("_").any():
        return None
    keys, cells = "sub-" + entities["sub"], "sub-" + table.cells[column].str.removeprefix("sub-")
    if (sessions := table.column("session_id") or table.column("ses")) and "ses" in entities:
        keys, cells = (
            keys + "_ses-" + entities["ses"].fillna(""),
            cells + "_ses-" + table.cells[sessions].str.removeprefix("ses-"),
        )
    joined = join(table.having(column, list(cells)), list(keys.unique()), column)
    return replace(
        joined,
        covariates=joined.covariates.loc[keys].set_axis(entities.index).drop(columns=["sub", "ses"], errors="ignore"),
    )


def apart_from(covariates: pd.DataFrame, taken: set[str]) -> pd.DataFrame:
    """With " (table)" added to each name that is taken, until it is free."""
    names: list[str] = []
    for name in covariates.columns:
        free = name
        while free in taken or free in names or (free != name and free in covariates.columns):
            free += " (table)"
        names.append(free)
    return covariates.set_axis(names, axis=1)
