"""Finding a user's column, and the subjects that ``where`` and ``exclude`` leave."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import pandas as pd

from morphfield.covariates.dates import as_years
from morphfield.errors import InputError
from morphfield.io.ids import id_key, subjects_named
from morphfield.io.tables.delimited import is_number
from morphfield.io.tables.table import Table
from morphfield.options.groups import Conditions, Names
from morphfield.wording import counted, listed, log


def several(names: str | Sequence[str] | None) -> list[str]:
    """Returns one name, several or none as a list."""
    return [names] if isinstance(names, str) else list(map(str, names or ()))


def column_of(table: pd.DataFrame, name: str, option: str) -> pd.Series:
    """Returns the column that the user named in an `option`, or raises an InputError."""
    if table.columns.empty:
        raise InputError(f"{option} needs a table with the column '{name}'; give one with `table`")
    return table[Table("the table", table).required_column(name.strip())]


def _level_key(text: str) -> str:
    """Returns the key by which levels are matched.

    It keeps the letter case of genotypes such as AA, Aa and a/a, which is all that tells them apart.
    """
    return text if re.fullmatch(r"(?i)(([a-z])/?\2 ?)+", text) else id_key(text)


def as_text(values: pd.Series) -> pd.Series:
    """Returns levels as they would be typed.

    Those that differ only in letter case are one, under their commonest spelling.
    """
    text = values.astype(object).map(
        lambda value: f"{value:.15g}" if isinstance(value, float) else str(value), na_action="ignore"
    )
    keys = text.map(_level_key, na_action="ignore")
    return keys.map(text.groupby(keys).agg(lambda spellings: spellings.value_counts().index[0]))


def equal_to(values: pd.Series, wanted: str, option: str | None) -> pd.Series:
    """Returns which rows have the wanted value. For an `option`, a value that no row has is refused."""
    if pd.api.types.is_float_dtype(values) and is_number(wanted):
        chosen = values == float(wanted.replace(",", "."))
    else:
        chosen = as_text(values).map(_level_key, na_action="ignore") == _level_key(wanted)
    if option and not chosen.any():
        levels = listed(sorted(as_text(values).dropna().unique()), 20)
        raise InputError(f"{option} matches no subject; '{values.name}' has {levels or 'no values'}")
    return chosen


def conditions(typed: Conditions, option: str) -> list[tuple[str, str]]:
    """Returns the column and the value of each condition such as sex=F."""
    if isinstance(typed, Mapping):
        return [(str(name), str(value)) for name, values in typed.items() for value in pd.Series(values)]
    pairs = [text.partition("=") for text in several(typed)]
    if malformed := [name for name, sign, _ in pairs if not sign]:
        raise InputError(f"{option} is '{malformed[0]}'; use COLUMN=VALUE, such as sex=F")
    return [(name.strip(), value.strip()) for name, _, value in pairs]


def as_numbers(values: pd.Series) -> pd.Series | None:
    """Returns numbers as they are, dates in years, and None for anything else."""
    return values if pd.api.types.is_float_dtype(values) else as_years(values)


def as_clear_numbers(values: pd.Series) -> pd.Series | None:
    """Returns what `as_numbers` does, but None for unclear dates. A column that nobody asked for must stop nothing."""
    try:
        return as_numbers(values)
    except InputError:
        return None


def number_in(text: str, name: object) -> float | None:
    """Returns a typed number, or a typed date in years, or None if it is neither."""
    if is_number(text):
        return float(text.replace(",", "."))
    years = as_years(pd.Series([text], name=name))
    return None if years is None else float(years.item())


def comparisons(where: Conditions, columns: Sequence[str]) -> list[tuple[str, str, str]]:
    """Returns the column, the sign and the value of each condition such as age<18."""
    if isinstance(where, Mapping):
        return [(name, "=", value) for name, value in conditions(where, "`where`")]
    parsed, names = [], {name.casefold() for name in columns}
    for text in several(where):
        ways = [
            (text[: match.start()].strip(), match[0], text[match.end() :].strip())
            for match in re.finditer("[<>=!]=|[<>=]", text)
        ]
        if not ways:
            raise InputError(f"`where` is '{text}'; use COLUMN=VALUE, or one of != < <= > >=, such as sex=F or age<18")
        parsed.append(next((way for way in ways if way[0].casefold() in names), ways[0]))
    return parsed


def _rows_meeting(values: pd.Series, sign: str, value: str) -> pd.Series:
    """Returns which rows meet one condition."""
    what = f"`where='{values.name}{sign}{value}'`"
    if sign in {"=", "==", "!="}:
        equal = equal_to(values, value, what)
        return ~equal & values.notna() if sign == "!=" else equal
    numbers, limit = as_numbers(values), number_in(value, values.name)
    if numbers is None or limit is None:
        raise InputError(f"{what}: only numbers and dates have an order; for text, use = or !=")
    return {"<": numbers.lt, "<=": numbers.le, ">": numbers.gt, ">=": numbers.ge}[sign](limit)


def selected(table: pd.DataFrame, where: Conditions, exclude: Names, *, quiet: bool = False) -> list[str]:
    """Returns the ids that `where` and `exclude` leave, and logs their number unless `quiet` is set.

    All conditions must hold, except that of several values for one column, any will do. A pair goes by its subject,
    and instances go by their image too.
    """
    allowed: dict[Hashable, pd.Series] = defaultdict(lambda: pd.Series(False, table.index))
    for number, (name, sign, value) in enumerate(comparisons(where, list(table))):
        values = column_of(table, name, "`where`")
        allowed[values.name if sign in {"=", "=="} else number] |= _rows_meeting(values, sign, value)
    kept = pd.DataFrame(allowed, table.index).all(axis=1)
    if allowed and not kept.any():
        raise InputError("no subject meets every condition of `where`; check them")
    owners = table.subject if {"subject", "side"} <= set(table) else table.index.to_series()
    owners = table.image if {"image", "instance"} <= set(table) else owners
    # Outliers come by the hundred, and by their exact ids.
    kept &= ~table.index.isin(several(exclude))
    for typed in (typed for typed in several(exclude) if typed not in table.index):
        (named,) = subjects_named([typed], list(table.index))
        named = named or subjects_named([typed], list(owners.dropna().astype(str)))[0]
        if named is None:
            raise InputError(
                f"`exclude='{typed}'` matches no subject; the ids look like {listed(list(table.index), 3)}"
            )
        kept &= (table.index != named) & (owners != named)
    if not (quiet or kept.all()):
        log.info("the selection leaves %s of %d", counted(int(kept.sum()), "subject"), len(kept))
    return list(table.index[kept])
