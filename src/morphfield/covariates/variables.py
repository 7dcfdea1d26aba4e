"""How a column is read: as numbers, as dates, or as groups."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from morphfield.covariates.selection import as_numbers, as_text
from morphfield.errors import InputError
from morphfield.geometry.arrays import IntArray
from morphfield.io.ids import id_key
from morphfield.io.tables.delimited import is_number
from morphfield.wording import listed

SIZE_COLUMNS = ("size", "area", "volume")
USUAL_REFERENCES = ("control", "healthy", "normal", "sham", "placebo", "baseline")
# What statistics programs and their users put in place of a missing number.
_NINES = (99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, *(10**digits - 1 for digits in range(5, 11)))
_OTHER_CODES = (777, 888, 997, 998, 7777, 8888, 9997, 9998)
MISSING_CODES = (-1, -9, -77, -88, *(sign * code for code in (*_NINES, *_OTHER_CODES) for sign in (1, -1)))
# In multiples of the range of the column's other values.
FAR_OUTSIDE = 1.5


@dataclass(frozen=True)
class Variable:
    """A column of the table, as it is read."""

    values: pd.Series  # with none missing: numbers, or the names of levels
    levels: tuple[str, ...] = ()  # none if it is continuous; the reference first
    is_date: bool = False

    @classmethod
    def of(cls, values: pd.Series, categorical: bool = False, continuous: bool = False) -> Variable:
        """Returns a column read as numbers, dates or groups.

        Text is categorical. So are numbers that were declared so, or that take two values and need not be `continuous`.
        """
        numbers = None if categorical else as_numbers(values)
        if numbers is not None and (numbers is not values or continuous or numbers.nunique() > 2):
            return cls(numbers, is_date=numbers is not values)
        text = as_text(values)
        levels = sorted(
            text.unique(), key=lambda level: (0, float(level)) if _is_plain_number(level) else (1, level.casefold())
        )
        words = [level for level in levels if not is_number(level)]
        if values.dtype == "category":
            levels = list(text.iloc[values.argsort()].unique())
        elif not categorical and words and len(levels) - len(words) > max(len(words), 4):
            raise InputError(
                f"'{values.name}' holds numbers and also text, such as '{words[0]}'; correct that, "
                f"or if they are codes, say so with `categorical='{values.name}'`"
            )
        usual = {name + plural: rank for rank, name in enumerate(USUAL_REFERENCES) for plural in ("", "s")}
        return cls(text, tuple(levels)).against(min(levels, key=lambda level: usual.get(level.casefold(), len(usual))))

    def against(self, reference: str) -> Variable:
        """Returns the variable with this level as its reference."""
        return replace(self, levels=tuple(sorted(self.levels, key=lambda level: level != reference)))

    def level_named(self, text: str) -> str | None:
        """Returns the level that typed text means, or None."""
        wanted = {id_key(text)}
        if is_number(text):
            wanted.add(f"{float(text.replace(',', '.')):.15g}")
        if text in self.levels:
            return text
        return next((level for level in self.levels if id_key(level) in wanted), None)

    def read(self, values: pd.Series) -> pd.Series:
        """Returns other subjects' values, read as these are. What cannot be read is missing."""
        if self.levels:
            return as_text(values).map(self.level_named, na_action="ignore")
        numbers = as_numbers(values)
        return pd.to_numeric(values, errors="coerce") if numbers is None else numbers

    @property
    def name(self) -> str:
        return str(self.values.name)

    def missing_codes(self, values: pd.Series) -> pd.Series:
        """Returns those of the values that look like a code for a missing one, and lie far outside the rest."""
        if self.levels or self.is_date:
            return values[:0]
        rest = self.values[~self.values.isin(MISSING_CODES)]
        if rest.nunique() < 2:
            return values[:0]
        codes = values[values.isin(MISSING_CODES)]
        gaps = np.maximum(rest.min() - codes, codes - rest.max())
        is_impossible = (codes < 0) & (gaps > rest.std() / 2) & bool(rest.min() > 0 and rest.nunique() > 4)
        return codes[(gaps > FAR_OUTSIDE * (rest.max() - rest.min())) | is_impossible]

    def check_codes(self, values: pd.Series) -> None:
        """Raises an InputError if any of the values seems a code for a missing one."""
        codes = self.missing_codes(values)
        if not codes.empty:
            rest = self.values[~self.values.isin(codes)]
            named = listed([f"{code:g}" for code in codes.unique()])
            raise InputError(
                f"'{self.name}' is {named} for {listed(list(codes.index), 20)}, and otherwise from {rest.min():.4g} to "
                f"{rest.max():.4g}, so that seems a code for a missing value; empty those cells, or if it is a true "
                f"value, write it as {codes.iloc[0] + 0.001:.10g}"
            )

    def codes(self, values: pd.Series) -> IntArray:
        """Returns the position of each value among the levels, or -1."""
        return pd.Index(self.levels).get_indexer(values)

    @property
    def reading(self) -> str:
        """Returns how the column was read, in words."""
        if not self.levels:
            kind = "dates, as a number of years" if self.is_date else "continuous"
            return f"{kind}, from {self.shown(self.values.min())} to {self.shown(self.values.max())}"
        counts = self.values.value_counts()
        return "categories: " + listed([f"{level} ({counts[level]})" for level in self.levels], 30)

    def shown(self, value: Any) -> str:
        """Returns a value as it is written in a label."""
        if self.levels:
            return str(value)
        return f"{value:.2f}" if self.is_date else f"{value:.4g}"

    def check_groups(self, persons: IntArray, fewest: int) -> None:
        """Raises an InputError unless each level has at least `fewest` individuals."""
        if self.levels:
            people = pd.Series(persons).groupby(self.codes(self.values)).nunique()
            if small := [self.levels[code] for code in people.index[people < fewest]]:
                repeats = len(set(persons)) < len(persons)
                why = " (the rows of one individual, image or other unit count as one)" if repeats else ""
                remedy = "leave them out with `where` or `exclude`, or merge groups"
                raise InputError(
                    f"in '{self.name}', {listed(small)} {'has' if len(small) == 1 else 'have'} fewer than {fewest} "
                    f"individuals{why}, which is too few; {remedy if len(self.levels) > 2 else 'add more'}"
                )


def _is_plain_number(text: str) -> bool:
    return is_number(text) and "," not in text
