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
# Individuals are compared with themselves if this share of them, or of a tested column's variance, changes within them.
CHANGING_PEOPLE, CHANGING_VARIANCE = 0.5, 0.1
Case: TypeAlias = dict[str, Any]
"""A value for each tested column."""


@dataclass(frozen=True)
class Hypothesis:
    """One tested term, with the design and the linear model in which it is tested."""

    term: Term
    adjusted: list[Term]
    design: Design
    model: LinearModel
    contrasts: list[str]
    brownian: Brownian | None = None  # if its individuals are the tips of a tree

    @classmethod
    def of(cls, term: Term, adjusted: Sequence[Term], design: Design, reference: str | None = None) -> Hypothesis:
        """Returns the hypothesis of one term. `reference` applies to whichever of the tested columns has that level."""
        if term in adjusted:
            raise InputError(f"adjusting for {term} leaves nothing of '{term}'; leave it out of `adjust`")
        for name in term.columns:
            variable = design.variables[name]
            variable.check_groups(design.persons, fewest=2)
            level = variable.level_named(reference) if reference else None
            if level:
                design = replace(design, variables=design.variables | {name: variable.against(level)})
        parts = [_contrasts(design, factor) for factor in term.factors]
        labels = [
            " × ".join(f"({label})" if len(parts) > 1 else label for label in combination)
            for combination in product(*(part[0] for part in parts))
        ]
        if len(labels) > 4 * MOST_PAIRS:
            raise InputError(
                f"'{term}' has {len(labels)} contrasts and the limit is {4 * MOST_PAIRS}; merge some groups"
            )
        nuisance = design.columns([other for other in design.terms if other != term])
        within = any(_changes_within_individuals(design, name) for name in term.columns)
        model = LinearModel(
            design.columns([term]), nuisance, reduce(np.kron, (part[1] for part in parts)), design.persons, within
        )
        return cls(term, list(adjusted), design, model, labels)

    def on_tree(self, brownian: Brownian) -> Hypothesis:
        """Returns the hypothesis for generalised least squares on the species' means."""
        with_tree, model = replace(self, brownian=brownian), self.model
        return replace(
            with_tree,
            model=LinearModel(
                with_tree.fitted_rows(model.tested),
                with_tree.fitted_rows(model.nuisance),
                model.contrasts,
                np.arange(model.people),
            ),
        )

    def fitted_rows(self, values: FloatArray) -> FloatArray:
        """Returns values (rows, ...) as the model takes them.

        On a tree, they are each species' mean, with the phylogeny taken out.
        """
        if self.brownian is None:
            return values
        means = person_means(values.reshape(len(values), math.prod(values.shape[1:])), self.design.persons)
        return (self.brownian.whitening @ means).reshape(len(means), *values.shape[1:])

    def check(self) -> None:
        """Raises an InputError that says why, if the data cannot test the term."""
        model = self.model
        if model.is_estimable:
            if model.residual_freedom < 1 or model.people < 2:
                raise InputError(
                    f"{counted(model.people, 'individual is', 'individuals are')} too few to test '{self.term}' with "
                    "these columns; add subjects, adjust for less, or check `within`"
                )
            return
        lower = self.term.lower()
        if not replace(model, nuisance=self.fitted_rows(self.design.columns(lower))).is_estimable:
            raise InputError(
                f"the data cannot estimate '{self.term}': some combination has no subjects to compare; "
                "merge or leave out groups"
            )
        alone = [
            term
            for term in self.adjusted
            if not replace(model, nuisance=self.fitted_rows(self.design.columns([*lower, term]))).is_estimable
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
        """Returns the reference level of each tested column that has groups."""
        return {name: levels[0] for name in self.term.columns if (levels := self.design.variables[name].levels)}

    @property
    def time(self) -> str | None:
        """Returns the tested column that changes within individuals, if one does. Of several, numbers come first."""
        changing = [name for name in self.term.columns if _changes_within_individuals(self.design, name)]
        return min(changing, key=lambda name: bool(self.design.variables[name].levels), default=None)

    def cases(self, steps: int = 3) -> dict[str, Case]:
        """Returns the cases at which to show the term, by their labels.

        They are every group, and numbers at even steps from their 5th percentile to their 95th.
        """
        variables = [self.design.variables[name] for name in self.term.columns]
        grids = [variable.levels or _even_steps(variable, steps) for variable in variables]
        cases: dict[str, Case] = {}
        for values in product(*grids):
            label = ", ".join(_label(variable, value) for variable, value in zip(variables, values, strict=True))
            cases[label] = dict(zip(self.term.columns, values, strict=True))
        return cases

    def expected(self, values: FloatArray, cases: Iterable[Case]) -> FloatArray:
        """Returns the mean (cases, k) of values (rows, k) if everyone were each case.

        Their other covariates stay as they are.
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


def _label(variable: Variable, value: Any) -> str:
    """Returns a group's name, or a number after the name of its column."""
    return variable.shown(value) if variable.levels else f"{variable.name} {variable.shown(value)}"


def _even_steps(variable: Variable, count: int) -> list[float]:
    """Returns even steps from the 5th percentile to the 95th, or over the whole range if those are equal."""
    low, high = variable.values.quantile([0.05, 0.95])
    low, high = (low, high) if low < high else variable.values.agg(["min", "max"])
    return np.linspace(low, high, count).tolist()


def _changes_within_individuals(design: Design, name: str) -> bool:
    """Returns whether a column changes enough within individuals for them to be compared with themselves."""
    variable = design.variables[name]
    values = design.factor_columns(Factor(name), variable.values)
    apart = ((values - person_means(values, design.persons)[design.persons]) ** 2).sum(axis=1) / (values**2).sum()
    return bool(
        (np.bincount(design.persons, apart) > 1e-18).mean() >= CHANGING_PEOPLE or apart.sum() >= CHANGING_VARIANCE
    )


def _contrasts(design: Design, factor: Factor) -> tuple[list[str], FloatArray]:
    """Returns the labels of a factor's contrasts, and their weights (contrasts, columns)."""
    variable = design.variables[factor.column]
    if not variable.levels and factor.form != "spline":
        unit = "year" if variable.is_date and factor == Factor(factor.column) else "unit"
        return [f"per {unit} of {factor}"], np.ones((1, 1))
    values: Sequence[Any] = variable.levels or _even_steps(variable, 3)
    rows = design.factor_columns(factor, pd.Series(values))
    if rows.shape[1] == 1 and not variable.levels:
        return [f"per unit of the bend in {factor}"], np.ones((1, 1))
    pairs = list(combinations(range(len(values)), 2))
    pairs = pairs if len(pairs) <= MOST_PAIRS else pairs[: len(values) - 1]
    names = [_label(variable, value) for value in values]
    labels = [f"{names[second]} − {names[first]}" for first, second in pairs]
    return labels, np.array([rows[second] - rows[first] for first, second in pairs])
