"""The columns that a question is asked of: how each is read, and who has a value in all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from morphfield.covariates.selection import as_text, column_of, equal_to
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.io.delimited import is_number
from morphfield.wording import counted, listed, log

SIZE_COLUMNS = ("size", "area", "volume")
NO_SIZE = "the subjects are in pixels of unknown length, so their sizes may only show how each was photographed"


@dataclass(frozen=True)
class Variable:
    values: pd.Series  # with none missing
    levels: tuple[str, ...] = ()  # none if it is continuous; the reference first

    @classmethod
    def of(cls, values: pd.Series, categorical: bool, reference: str | None = None) -> Variable:
        """Text is categorical, and so are numbers that take two values or were declared so."""
        if pd.api.types.is_float_dtype(values) and not categorical and values.nunique() > 2:
            return cls(values)
        text = as_text(values)
        levels = sorted(
            text.unique(), key=lambda level: (0, float(level)) if _is_plain_number(level) else (1, level.casefold())
        )
        if values.dtype == "category":
            levels, categorical = list(text.iloc[values.argsort()].unique()), True
        odd = [level for level in levels if not is_number(level)]
        if not categorical and odd and len(levels) - len(odd) > max(len(odd), 4):
            raise InputError(
                f"'{values.name}' holds numbers and also text, such as '{odd[0]}'; correct that, "
                f"or if they are codes, say so with `categorical='{values.name}'`"
            )
        if reference is not None:
            first = text[equal_to(values, reference, f"`reference='{reference}'`")].iloc[0]
            levels.sort(key=lambda level: level != first)
        return cls(text, tuple(levels))

    @property
    def name(self) -> str:
        return str(self.values.name)

    @property
    def codes(self) -> IntArray:
        return self.values.map({level: code for code, level in enumerate(self.levels)}).to_numpy(dtype=int)

    @property
    def columns(self) -> FloatArray:
        """Its part of a design: an indicator for each level but the reference, or its values about their mean."""
        if self.levels:
            return np.eye(len(self.levels))[self.codes, 1:]
        return (self.values - self.values.mean()).to_numpy(dtype=float)[:, None]

    @property
    def reading(self) -> str:
        if not self.levels:
            return f"continuous, from {self.values.min():.4g} to {self.values.max():.4g}"
        counts = self.values.value_counts()
        return "categories: " + listed([f"{level} ({counts[level]})" for level in self.levels], 30)

    def check_groups(self, blocks: IntArray, fewest: int) -> None:
        """Each level needs this many independent subjects."""
        if self.values.nunique() < 2:
            raise InputError(f"'{self.name}' is {self.values.iloc[0]} for everyone; choose a column that varies")
        if self.levels:
            units = pd.Series(blocks).groupby(self.codes).nunique()
            if small := [self.levels[code] for code in units.index[units < fewest]]:
                raise InputError(
                    f"in '{self.name}', {listed(small)} {'has' if len(small) == 1 else 'have'} fewer than {fewest} "
                    "independent subjects; leave them out with `where` or `exclude`, or merge groups"
                )


def _is_plain_number(text: str) -> bool:
    return is_number(text) and "," not in text


@dataclass(frozen=True)
class Complete:
    """The subjects that have a value in every column that is needed."""

    table: pd.DataFrame
    categorical: set[str]
    missing: dict[str, list[str]]  # the ids that lack each column

    @classmethod
    def of(cls, has_size: bool, table: pd.DataFrame, names: Sequence[str], categorical: Sequence[str]) -> Complete:
        columns = [column_of(table, name, "this") for name in names]
        for values in columns:
            if values.name in SIZE_COLUMNS and not has_size:
                raise InputError(f"'{values.name}' cannot be used: {NO_SIZE}; build the study with `scale`")
        frame = pd.DataFrame({values.name: values for values in columns}).replace([np.inf, -np.inf], np.nan)
        missing = {name: list(values.index[values.isna()]) for name, values in frame.items() if values.isna().any()}
        for name, ids in missing.items():
            log.warning(
                "%s no value of '%s': %s", counted(len(ids), "subject has", "subjects have"), name, listed(ids, 20)
            )
        if frame.dropna().empty:
            raise InputError(
                f"no subject has a value in each of {listed(list(frame))}; check the table and the selection"
            )
        return cls(frame.dropna(), {column_of(table, name, "`categorical`").name for name in categorical}, missing)

    def variable(self, name: str, reference: str | None = None) -> Variable:
        values = column_of(self.table, name, "this")
        return Variable.of(values, values.name in self.categorical, reference)

    def blocks(self, within: str | None) -> IntArray:
        if within is None:
            return np.arange(len(self.table))
        return pd.factorize(as_text(column_of(self.table, within, "`within`")))[0]
