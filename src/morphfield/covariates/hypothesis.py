"""One tested term of a design: its linear model, its contrasts, and the cases at which to show it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations, product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from morphfield.analysis.linear_model import LinearModel, coefficients, person_means
from morphfield.analysis.phylogeny import Brownian
from morphfield.covariates.design import Design
from morphfield.covariates.terms import Factor, Term
from morphfield.covariates.variables import Variable
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.wording import counted, listed

# With more pairs than this, each group is compared with the reference alone.
MOST_PAIRS = 1000
# People are compared with themselves if this share of them, or of a tested column's variance, changes within them.
CHANGING_PEOPLE, CHANGING_VARIANCE = 0.5, 0.1
Case: TypeAlias = dict[str, Any]
"""A value for each tested column."""


@dataclass(frozen=True)
class Hypothesis:
    term: Term
    adjusted: list[Term]
    design: Design
    model: LinearModel
    contrasts: list[str]
    brownian: Brownian | None = None  # if its people are the tips of a tree

    @classmethod
    def of(cls, term: Term, adjusted: Sequence[Term], design: Design, reference: str | None = None) -> Hypothesis:
        """`reference` applies to whichever of the tested columns has that level."""
        if term in adjusted:
            raise InputError(f"adjusting for {term} leaves nothing of '{term}'; leave it out of `adjust`")
        for name in term.columns:
            variable = design.variables[name]
            variable.check_groups(design.persons, fewest=2)
            if level := reference and variable.level_named(reference):
                design = replace(design, variables=design.variables | {name: variable.against(level)})
        parts = [_contrasts(design, factor) for factor in term.factors]
        labels = [
            " × ".join(f"({label})" if len(parts) > 1 else label for label in each)
            for each in product(*(p[0] for p in parts))
        ]
        if len(labels) > 4 * MOST_PAIRS:
            raise InputError(
                f"'{term}' has {len(labels)} contrasts and the limit is {4 * MOST_PAIRS}; merge some groups"
            )
        nuisance = design.columns([each for each in design.terms if each != term])
        within = any(_changes(design, name) for name in term.columns)
        model = LinearModel(
            design.columns([term]), nuisance, reduce(np.kron, (p[1] for p in parts)), design.persons, within
        )
        return cls(term, list(adjusted), design, model, labels)

    def on_tree(self, brownian: Brownian) -> Hypothesis:
        own, model = replace(self, brownian=brownian), self.model
        return replace(
            own,
            model=LinearModel(
                own.fitted_rows(model.tested), own.fitted_rows(model.nuisance), model.contrasts, np.arange(model.people)
            ),
        )

    def fitted_rows(self, values: FloatArray) -> FloatArray:
        """Values (rows, ...) as the model takes them: on a tree, each species' mean, with the phylogeny taken out."""
        if self.brownian is None:
            return values
        means = person_means(values.reshape(len(values), math.prod(values.shape[1:])), self.design.persons)
        return (self.brownian.whitening @ means).reshape(len(means), *values.shape[1:])

    def check(self) -> None:
        model = self.model
        if model.is_estimable:
            if model.residual_freedom < 1 or model.people < 2:
                raise InputError(
                    f"{counted(model.people, 'person is', 'people are')} too few to test '{self.term}' with these "
                    "columns; "
                    "add subjects, adjust for less, or check `within`"
                )
            return
        lower = self.term.lower()
        if not replace(model, nuisance=self.fitted_rows(self.design.columns(lower))).is_estimable:
            raise InputError(
                f"the data cannot estimate '{self.term}': some combination has no subjects to compare; "
                "merge or leave out groups"
            )
        alone = [
            t
            for t in self.adjusted
            if not replace(model, nuisance=self.fitted_rows(self.design.columns([*lower, t]))).is_estimable
        ]
        culprits = listed(list(map(str, alone or self.adjusted)))
        raise InputError(
            f"adjusting for {culprits} leaves nothing of '{self.term}', which it duplicates; leave that out"
        )

    @property
    def name(self) -> str:
        return " × ".join(map(str, self.term.factors))

    @property
    def references(self) -> dict[str, str]:
        return {name: levels[0] for name in self.term.columns if (levels := self.design.variables[name].levels)}

    @property
    def time(self) -> str | None:
        """The tested column that changes within people, if one does. Of several, numbers come first."""
        changing = [name for name in self.term.columns if _changes(self.design, name)]
        return min(changing, key=lambda name: bool(self.design.variables[name].levels), default=None)

    def cases(self, steps: int = 3) -> dict[str, Case]:
        """Every group, and numbers at even steps from their 5th percentile to their 95th. By their labels."""
        variables = [self.design.variables[name] for name in self.term.columns]
        grids = [each.levels or _steps(each, steps) for each in variables]
        return {
            ", ".join(f"{v.name} " * (not v.levels) + v.shown(x) for v, x in zip(variables, values, strict=True)): dict(
                zip(self.term.columns, values, strict=True)
            )
            for values in product(*grids)
        }

    def expected(self, values: FloatArray, cases: Iterable[Case]) -> FloatArray:
        """(cases, k): the mean of values (rows, k) if everyone were that case, with their other covariates as they
        are.
        """
        design = self.design
        intercept, slopes = coefficients(
            self.fitted_rows(design.columns(design.terms)),
            self.fitted_rows(values),
            self.model.persons,
            self.model.within,
        )
        rows = [
            person_means(design.columns(design.terms, design.table.assign(**case)), design.persons).mean(axis=0)
            for case in cases
        ]
        return intercept + np.array(rows) @ slopes


def _steps(variable: Variable, count: int) -> list[float]:
    low, high = variable.values.quantile([0.05, 0.95])
    low, high = (low, high) if low < high else variable.values.agg(["min", "max"])
    return np.linspace(low, high, count).tolist()


def _changes(design: Design, name: str) -> bool:
    variable = design.variables[name]
    values = design.factor_columns(Factor(name), variable.values)
    apart = ((values - person_means(values, design.persons)[design.persons]) ** 2).sum(axis=1) / (values**2).sum()
    return bool(
        (np.bincount(design.persons, apart) > 1e-18).mean() >= CHANGING_PEOPLE or apart.sum() >= CHANGING_VARIANCE
    )


def _contrasts(design: Design, factor: Factor) -> tuple[list[str], FloatArray]:
    variable = design.variables[factor.column]
    if not variable.levels and factor.form != "spline":
        return [
            f"per {'year' if variable.is_date and factor == Factor(factor.column) else 'unit'} of {factor}"
        ], np.ones((1, 1))
    values: Sequence[Any] = variable.levels or _steps(variable, 3)
    rows = design.factor_columns(factor, pd.Series(values))
    if rows.shape[1] == 1 and not variable.levels:
        return [f"per unit of the bend in {factor}"], np.ones((1, 1))
    pairs = list(combinations(range(len(values)), 2))
    pairs = pairs if len(pairs) <= MOST_PAIRS else pairs[: len(values) - 1]
    names = [f"{variable.name} " * (not variable.levels) + variable.shown(value) for value in values]
    return [f"{names[other]} − {names[one]}" for one, other in pairs], np.array(
        [rows[other] - rows[one] for one, other in pairs]
    )
