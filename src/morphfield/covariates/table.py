"""The user's columns for each subject."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from morphfield.covariates.selection import as_text, several
from morphfield.errors import InputError
from morphfield.io.ids import bids_entities
from morphfield.io.tables.table import Joined, Table, join
from morphfield.options.groups import Names
from morphfield.wording import counted, listed, log

RENAMED = " (table)"


def covariates_for(
    ids: Sequence[str],
    manifest: Table | None,
    table: Table | None,
    id_column: str | None,
    may_lack: Collection[str] | None = None,
) -> pd.DataFrame:
    """Returns one row for each id. Where the table and the list of files have the same column, the table's counts.

    With `may_lack`, ids that have no row in the table get none here, and those among them are not warned of.
    """
    frame = join(manifest, ids, "id").covariates if manifest else pd.DataFrame(index=list(ids))
    entities = pd.DataFrame(map(bids_entities, ids), list(ids))
    is_bids = "sub" in entities and entities["sub"].notna().all() and any("_" in id_ for id_ in ids)
    if is_bids:
        frame = entities.drop(columns=frame.columns, errors="ignore").join(frame)
    if table is None:
        if id_column is not None:
            raise InputError("`id_column` names a column of the table; give that with `table`")
        return frame
    joined = _by_participant(table, entities, id_column) if is_bids else None
    if joined is None:
        joined = join(table, ids, id_column)
    if joined.id_column.lower() != "id":
        log.info("%s: ids are in the column '%s'", table.name, joined.id_column)
    if missing := [id_ for id_ in joined.without_row if id_ not in (may_lack or ())]:
        log.warning("%s has no row for %s: %s", table.name, counted(len(missing), "subject"), listed(missing))
    if spare := joined.without_subject:
        log.warning("%s has %s for no subject: %s", table.name, counted(len(spare), "row"), listed(spare))
    _say_how_it_was_read(table.name, joined)
    frame = frame.drop(columns=joined.covariates.columns, errors="ignore").join(joined.covariates)
    frame.attrs["missing_words"] = joined.missing_words
    return frame if may_lack is None else frame.drop(joined.without_row)


def _say_how_it_was_read(name: str, joined: Joined) -> None:
    """Warns of words that were taken as missing, and of spellings that were merged."""
    for column, words in joined.missing_words.items():
        counts = ", ".join(f"'{word}' in {counted(n, 'row')}" for word, n in Counter(words.values()).items())
        log.warning(
            "%s, column '%s': %s taken as missing; %s",
            name,
            column,
            counts,
            "to keep it as a level, name the column in `categorical`",
        )
    for column, values in joined.covariates.select_dtypes(exclude=["number", "datetime", "datetimetz"]).items():
        typed, read = values.dropna().astype(str), as_text(values.dropna())
        if merged := sorted(
            {f"'{spelling}' as '{level}'" for spelling, level in zip(typed, read, strict=True) if spelling != level}
        ):
            log.warning("%s, column '%s': read %s", name, column, listed(merged))


def with_missing_words(
    covariates: pd.DataFrame, words: Mapping[str, Mapping[str, str]], categorical: Names, owners: Sequence[str]
) -> pd.DataFrame:
    """Returns the covariates with words such as - and NA put back as levels, in columns declared categorical."""
    declared = {name.casefold() for name in several(categorical)}
    return covariates.assign(
        **{
            column: as_text(covariates[column])
            .astype(object)
            .fillna(pd.Series(map(word_by_id.get, owners), covariates.index, object))
            for column, word_by_id in words.items()
            if column.casefold() in declared and column in covariates
        }
    )


def _by_participant(table: Table, entities: pd.DataFrame, id_column: str | None) -> Joined | None:
    """Joins each row of a table of BIDS participants, or of their sessions, to all of its scans.

    It returns None for any other table.
    """
    column = table.column(id_column or "participant_id") or (None if id_column else table.column("sub"))
    if column is None or table.cells[column].str.contains("_").any():
        return None
    keys, cells = "sub-" + entities["sub"], "sub-" + table.cells[column].str.removeprefix("sub-")
    if (sessions := table.column("session_id") or table.column("ses")) and "ses" in entities:
        keys = keys + "_ses-" + entities["ses"].fillna("")
        cells = cells + "_ses-" + table.cells[sessions].str.removeprefix("ses-")
    joined = join(table.having(column, list(cells)), list(keys.unique()), column)
    return replace(
        joined,
        covariates=joined.covariates.loc[keys].set_axis(entities.index).drop(columns=["sub", "ses"], errors="ignore"),
        without_row=list(keys.index[keys.isin(joined.without_row)]),
        missing_words={
            column: {id_: word_by_key[key] for id_, key in keys.items() if key in word_by_key}
            for column, word_by_key in joined.missing_words.items()
        },
    )


def apart_from(covariates: pd.DataFrame, taken: set[str]) -> pd.DataFrame:
    """Returns the covariates with " (table)" added to each name that is taken, until it is free."""
    names: list[str] = []
    for name in covariates.columns:
        free = name
        while free in taken or free in names or (free != name and free in covariates.columns):
            free += RENAMED
        names.append(free)
    return covariates.set_axis(names, axis=1)
