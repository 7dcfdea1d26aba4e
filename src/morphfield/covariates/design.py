"""The only design matrix: from terms and a table to columns of numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from morphfield.covariates.selection import as_text, column_of, several
from morphfield.covariates.terms import Factor, Term
from morphfield.covariates.variables import Variable
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.options.groups import Names
from morphfield.wording import counted, listed, log

# A natural cubic spline with these knots has three degrees of freedom (Harrell's choice for four knots).
KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
MOST_COLUMNS = 1000


@dataclass(frozen=True)
class Design:
    """The terms and values for the subjects that have a value in every column that is needed."""

    terms: list[Term]  # with those that they bring
    variables: dict[str, Variable]
    table: pd.DataFrame  # the variables' values
    persons: IntArray
    missing: dict[str, list[str]]  # the ids that lack each column

    @classmethod
    def of(
        cls,
        terms: Sequence[Term],
        covariates: pd.DataFrame,
        persons: pd.Series,
        categorical: Names = (),
        continuous: bool = False,
    ) -> Design:
        """Returns the design of these terms, and of those that they bring.

        `persons` has a number for each row. With `continuous`, numbers are never taken for two groups.
        """
        terms = list(dict.fromkeys(needed for term in terms for needed in (*term.lower(), term)))
        factors = [factor for term in terms for factor in term.factors]
        frame = covariates[list(dict.fromkeys(factor.column for factor in factors))].replace([np.inf, -np.inf], np.nan)
        missing = {name: list(values.index[values.isna()]) for name, values in frame.items() if values.isna().any()}
        frame = frame.dropna()
        if frame.index.empty:
            raise InputError(
                f"no subject has a value in each of {listed(list(frame))}; check the table and the selection"
            )
        codes = {column_of(covariates, name, "`categorical`").name for name in several(categorical)}
        curved = {factor.column for factor in factors if factor != Factor(factor.column)}
        variables = {
            name: Variable.of(values, name in codes, continuous or name in curved) for name, values in frame.items()
        }
        for variable in variables.values():
            variable.check_codes(variable.values)
        for factor in factors:
            _check_factor(factor, variables[factor.column])
        widths = [math.prod(max(len(variables[name].levels) - 1, 1) for name in term.columns) for term in terms]
        if sum(widths) > MOST_COLUMNS:
            raise InputError(
                f"'{terms[np.argmax(widths)]}' has too many groups: the limit is {MOST_COLUMNS} in all; merge some"
            )
        table = pd.DataFrame({name: variable.values for name, variable in variables.items()}, frame.index)
        return cls(terms, variables, table, pd.factorize(persons[frame.index])[0], missing)

    @property
    def people(self) -> int:
        return int(self.persons.max()) + 1

    def say_who_is_missing(self) -> None:
        for name, ids in self.missing.items():
            log.warning(
                "%s no value of '%s': %s", counted(len(ids), "subject has", "subjects have"), name, listed(ids, 20)
            )

    def read(self, covariates: pd.DataFrame, option: str) -> pd.DataFrame:
        """Returns the variables' values for other subjects, each of whom needs them all."""
        table = pd.DataFrame(index=covariates.index)
        for name, variable in self.variables.items():
            given = column_of(covariates, name, option)
            table[name] = variable.read(given)
            variable.check_codes(table[name])
            if len(unread := as_text(given[table[name].isna()].dropna())):
                advice = "correct that" + ", or if it is a new site, name the column with `site`" * bool(
                    variable.levels
                )
                raise InputError(
                    f"{option} cannot use '{name}' for {listed(list(unread.index))}: it is "
                    f"{listed(list(unread.unique()))}, and in the study it is {variable.reading}; {advice}"
                )
            if lacking := list(table.index[table[name].isna()]):
                raise InputError(
                    f"{option} needs '{name}' for {listed(lacking)}; in the study it is {variable.reading}"
                )
        return table

    def columns(self, terms: Sequence[Term], table: pd.DataFrame | None = None) -> FloatArray:
        """Returns the terms' columns (rows, k), for the design's own subjects or for a `table` like theirs."""
        table = self.table if table is None else table
        blocks = [np.zeros((len(table), 0))]
        for term in terms:
            parts: list[Any] = [self.factor_columns(factor, table[factor.column]) for factor in term.factors]
            blocks.append(
                reduce(lambda left, right: (left[:, :, None] * right[:, None]).reshape(len(table), -1), parts)
            )
        return np.hstack(blocks)

    def factor_columns(self, factor: Factor, values: pd.Series) -> FloatArray:
        """Returns a factor's columns (rows, k) at these values.

        They are centred on the design's subjects, so that beside an interaction, a main effect is the average one.
        """
        variable = self.variables[factor.column]
        of_design = self._uncentred_columns(factor, variable, variable.values)
        return self._uncentred_columns(factor, variable, values) - of_design.mean(axis=0)

    def _uncentred_columns(self, factor: Factor, variable: Variable, values: pd.Series) -> FloatArray:
        """Returns a factor's columns (rows, k) before they are centred."""
        if variable.levels:
            return 1.0 * (variable.codes(values)[:, None] == np.arange(1, len(variable.levels)))
        numbers = values.to_numpy(dtype=float)[:, None]
        if factor.form == "log":
            if (numbers <= 0).any():
                raise InputError(
                    f"'{factor}' needs values above zero, and one is {numbers.min():.4g}; use '{factor.column}'"
                )
            return np.log(numbers)
        if factor.form != "spline":
            return (numbers - variable.values.mean()) ** factor.power
        distinct = variable.values.unique()
        knots = np.quantile(distinct, KNOT_QUANTILES) if len(distinct) > 3 else np.sort(distinct)
        cubes = (np.maximum(numbers - knots, 0) ** 3 - np.maximum(numbers - knots[-1], 0) ** 3)[:, :-1] / (
            knots[-1] - knots[:-1]
        )
        bends = (cubes[:, :-1] - cubes[:, -1:]) / np.ptp(knots)
        # Beside the column itself, a spline is only its bends.
        return bends if Term.of(Factor(factor.column)) in self.terms else np.hstack([numbers, bends])


def _check_factor(factor: Factor, variable: Variable) -> None:
    """Raises an InputError unless the variable has the values that the factor needs."""
    if variable.values.nunique() < 2:
        raise InputError(f"'{variable.name}' is {variable.values.iloc[0]} for everyone; leave it out")
    if variable.levels and factor != Factor(factor.column):
        raise InputError(
            f"'{factor}' needs numbers, and '{variable.name}' has {variable.reading}; use the column itself"
        )
    degree = max(factor.power, 2) if factor.form == "spline" else factor.power
    if variable.values.nunique() <= degree:
        raise InputError(f"'{factor}' needs more different values than '{variable.name}' has; use the column itself")
