"""Finding a user's column, and the subjects that ``where`` and ``exclude`` leave."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from morphfield.errors import InputError
from morphfield.io.delimited import is_number
from morphfield.io.ids import id_key, subjects_named
from morphfield.io.tables import Table
from morphfield.options.groups import Conditions
from morphfield.wording import counted, listed, log


def several(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given or ()))


def column_of(table: pd.DataFrame, name: str, option: str) -> pd.Series:
    if table.columns.empty:
        raise InputError(f"{option} needs a table with the column '{name}'; give one with `table`")
    return table[Table("the table", table).required_column(name.strip())]


def as_text(values: pd.Series) -> pd.Series:
    """Levels as they would be typed. Those that differ only in letter case are one, under their commonest spelling."""
    text = values.astype(object).map(
        lambda value: f"{value:.15g}" if isinstance(value, float) else str(value), na_action="ignore"
    )
    keys = text.map(id_key, na_action="ignore")
    return keys.map(text.groupby(keys).agg(lambda spellings: spellings.value_counts().index[0]))


def equal_to(values: pd.Series, wanted: str, option: str | None) -> pd.Series:
    """For an `option`, a value that no row has is refused."""
    if pd.api.types.is_float_dtype(values) and is_number(wanted):
        chosen = values == float(wanted.replace(",", "."))
    else:
        chosen = as_text(values).map(id_key, na_action="ignore") == id_key(wanted)
    if option and not chosen.any():
        levels = listed(sorted(as_text(values).dropna().unique()), 20)
        raise InputError(f"{option} matches no subject; '{values.name}' has {levels or 'no values'}")
    return chosen


def conditions(given: Conditions, option: str) -> list[tuple[str, str]]:
    if isinstance(given, Mapping):
        return [(str(name), str(value)) for name, each in given.items() for value in pd.Series(each)]
    pairs = [text.partition("=") for text in several(given)]
    if odd := [name for name, sign, _ in pairs if not sign]:
        raise InputError(f"{option} is '{odd[0]}'; use COLUMN=VALUE, such as sex=F")
    return [(name.strip(), value.strip()) for name, _, value in pairs]


def selected(table: pd.DataFrame, where: Conditions, exclude: str | Sequence[str]) -> list[str]:
    """Conditions on different columns must all hold, and of those on one column, any. A pair goes by its subject."""
    allowed: dict[str, pd.Series] = defaultdict(lambda: pd.Series(False, table.index))
    for name, value in conditions(where, "`where`"):
        values = column_of(table, name, "`where`")
        allowed[values.name] |= equal_to(values, value, f"`where='{name}={value}'`")
    kept = pd.DataFrame(allowed, table.index).all(axis=1)
    owners = table.subject if {"subject", "side"} <= set(table) else table.index.to_series()
    for typed in several(exclude):
        (named,) = subjects_named([typed], list(table.index))
        named = named or subjects_named([typed], list(owners.dropna().astype(str)))[0]
        if named is None:
            raise InputError(
                f"`exclude='{typed}'` matches no subject; the ids look like {listed(list(table.index), 3)}"
            )
        kept &= (table.index != named) & (owners != named)
    if not kept.all():
        log.info("the selection leaves %s of %d", counted(int(kept.sum()), "subject"), len(kept))
    return list(table.index[kept])
