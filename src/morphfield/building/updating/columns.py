"""Adding rows and columns to a study's table."""

from collections.abc import Mapping, Sequence

import pandas as pd

from morphfield.covariates.selection import as_text
from morphfield.covariates.table import RENAMED

MissingWords = Mapping[str, Mapping[str, str]]


def under_known_names(table: pd.DataFrame, known: Sequence[str]) -> dict[str, str]:
    """Returns the name that each column has in a study with the `known` ones, in whatever letter case."""
    by_key = {name.casefold(): name for name in known}
    names = {}
    for name in table.columns:
        found = name if name in known else by_key.get((name + RENAMED).casefold(), by_key.get(name.casefold(), name))
        names[name] = name if found in table.columns else found
    return names


def with_cells(earlier: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    """Returns the rows and columns of both, sorted by id. Every cell that `later` has counts, an empty one too."""
    later = later.rename(columns=under_known_names(later, list(earlier.columns)))
    ids = sorted({*earlier.index, *later.index})
    columns = {name: earlier[name] for name in earlier}
    for name in later:
        kept = earlier[name].drop(later.index, errors="ignore") if name in earlier else later[name][:0]
        columns[name] = _joined(kept.dropna(), later[name].dropna()) if kept.notna().any() else later[name]
    return pd.DataFrame({name: column.reindex(ids) for name, column in columns.items()}, ids)


def _joined(kept: pd.Series, given: pd.Series) -> pd.Series:
    """Returns both parts of a column as one, which is text unless they are of one kind."""
    if given.empty:
        return kept
    if isinstance(kept.dtype, pd.CategoricalDtype) and given.isin(kept.dtype.categories).all():
        return pd.concat([kept, given.astype(kept.dtype)])
    kinds = {kept.dtype.kind, given.dtype.kind}
    if kept.dtype == given.dtype or kinds <= set("iuf") or kinds == {"M"}:
        return pd.concat([kept, given])
    return pd.concat([as_text(kept), as_text(given)]).astype(object)


def with_words(earlier: MissingWords, later: MissingWords, rows: pd.DataFrame) -> dict[str, dict[str, str]]:
    """Returns what the empty cells held, by column and owner, once `rows` have replaced the earlier ones."""
    names = under_known_names(rows, list(earlier))
    words = {column: dict(by_owner) for column, by_owner in earlier.items()}
    for column, name in names.items():
        kept = {owner: word for owner, word in words.get(name, {}).items() if owner not in rows.index}
        words[name] = kept | dict(later.get(column, {}))
    return {column: by_owner for column, by_owner in words.items() if by_owner}
