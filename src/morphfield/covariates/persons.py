"""Which rows are of one person or animal."""

import re

import numpy as np
import pandas as pd

from morphfield.covariates.selection import as_text, column_of
from morphfield.geometry.arrays import IntArray
from morphfield.wording import log

NOBODY = "none"
"""In place of a column: every row is a person of its own."""
_PERSON = re.compile(
    r"sub|(subject|person|patient|participant|animal|individual|ind|specimen)[ _.-]?(id|no|nr|number)?", re.I
)
# A column named patient may say only whether someone is one.
_ANSWERS = {"0", "1", "y", "n", "yes", "no", "true", "false"}


def person_column(table: pd.DataFrame, named: str | None, option: str, quiet: bool = False) -> str | None:
    """The column that is named, or else one whose name means a person and whose values repeat.
    Of several, the coarsest.
    """
    if named is not None:
        return NOBODY if named.casefold() == NOBODY else str(column_of(table, named, option).name)
    levels = {name: as_text(table[name]).dropna() for name in table if _PERSON.fullmatch(name)}
    counts = {
        name: own.nunique()
        for name, own in levels.items()
        if own.duplicated().any() and set(own.str.lower()) - _ANSWERS
    }
    if not counts:
        return None
    found = min(counts, key=counts.__getitem__)
    if not quiet:
        log.info(
            "rows with one value of '%s' are taken to be of one person; if they are not, use %s",
            found,
            f"{option[:-1]}='none'`",
        )
    return str(found)


def persons_in(table: pd.DataFrame, column: str | None) -> IntArray:
    """A number from zero for each row. One with no value is a person of its own."""
    numbers = np.full(len(table), -1) if column in {None, NOBODY} else pd.factorize(as_text(table[column]))[0]
    return np.where(numbers < 0, numbers.max(initial=-1) + (numbers < 0).cumsum(), numbers)
