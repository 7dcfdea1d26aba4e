"""From the names of columns to the design of a test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from morphfield.analysis.permutation import Design
from morphfield.covariates.variables import Complete, Variable
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.io.tables import Table
from morphfield.wording import listed

MOST_GROUPS = 30


@dataclass(frozen=True)
class Question:
    design: Design
    complete: Complete
    tested: list[Variable]  # two for an interaction
    adjusted: list[Variable]
    within: str | None
    contrasts: list[str]

    @classmethod
    def of(
        cls,
        has_size: bool,
        table: pd.DataFrame,
        test: str,
        adjust: Sequence[str],
        within: str | None,
        reference: str | None,
        categorical: Sequence[str],
    ) -> Question:
        names = [test] if Table("", table).column(test) else test.split(":")
        if len(names) > 2:
            raise InputError(f"`test` is '{test}'; use one column, or two with a colon between for their interaction")
        complete = Complete.of(has_size, table, [*names, *adjust, *filter(None, [within])], categorical)
        blocks, tested = complete.blocks(within), [complete.variable(name) for name in names]
        grouping = next((number for number, variable in enumerate(tested) if variable.levels), None)
        if reference is not None:
            if grouping is None:
                raise InputError(f"`reference` names a group, and '{test}' is continuous; for codes, add `categorical`")
            tested[grouping] = complete.variable(names[grouping], reference)
        for variable in tested:
            variable.check_groups(blocks, fewest=2)
            if len(variable.levels) > MOST_GROUPS:
                raise InputError(
                    f"'{variable.name}' has {len(variable.levels)} groups and the limit is {MOST_GROUPS}; merge some"
                )
        adjusted = list(map(complete.variable, adjust))
        for variable in adjusted:
            if variable.values.nunique() < 2:
                raise InputError(
                    f"'{variable.name}' is {variable.values.iloc[0]} for everyone; leave it out of `adjust`"
                )

        parts = [_contrasts(variable) for variable in tested]
        columns, (labels, contrasts), main_effects = tested[0].columns, parts[0], tested * (len(tested) > 1)
        if main_effects:
            columns = (columns[:, :, None] * tested[1].columns[:, None]).reshape(len(columns), -1)
            labels = [f"({one}) × ({other})" for one in labels for other in parts[1][0]]
            contrasts = np.kron(contrasts, parts[1][1])
        nuisance = np.hstack([columns[:, :0], *(variable.columns for variable in (*adjusted, *main_effects))])
        question = cls(Design(columns, nuisance, contrasts, blocks), complete, tested, adjusted, within, labels)
        question._check(test)
        return question

    def _check(self, test: str) -> None:
        design = self.design
        if design.units < 2 or (design.is_estimable and design.freedom < 1):
            raise InputError(
                f"{design.units} independent subjects are too few to test '{test}' with these columns; "
                "add subjects, adjust for less, or check `within`"
            )
        if not design.is_estimable:
            alone = [
                v.name
                for v in self.adjusted
                if not Design(design.tested, v.columns, design.contrasts, design.blocks).is_estimable
            ]
            if (
                not Design(design.tested, design.tested[:, :0], design.contrasts, design.blocks).is_estimable
                or not self.adjusted
            ):
                raise InputError(f"some combination of '{test}' has no subjects to compare; merge or leave out groups")
            culprits = listed(alone or [variable.name for variable in self.adjusted])
            raise InputError(
                f"adjusting for {culprits} leaves nothing of '{test}', which it duplicates; leave that out"
            )

    @property
    def name(self) -> str:
        return " × ".join(variable.name for variable in self.tested)

    @property
    def profiles(self) -> dict[str, FloatArray]:
        """Rows of the tested columns at which to draw the shape, about their mean."""
        first, tested = self.tested[0], self.design.tested
        if len(self.tested) > 1:
            # A continuous factor is taken over one standard deviation.
            step = np.prod([1 if variable.levels else variable.values.std() for variable in self.tested])
            rows = step * np.eye(tested.shape[1])
            own = [self.contrasts[int(np.abs(self.design.contrasts - row / step).sum(axis=1).argmin())] for row in rows]
            return {"mean": 0 * rows[0]} | {f"mean + {label}": row for label, row in zip(own, rows, strict=True)}
        if first.levels:
            return dict(zip(first.levels, np.eye(len(first.levels))[:, 1:] - tested.mean(axis=0), strict=True))
        values = np.linspace(first.values.quantile(0.05), first.values.quantile(0.95), 3)
        return {f"{first.name} {value:.4g}": np.array([value - first.values.mean()]) for value in values}


def _contrasts(variable: Variable) -> tuple[list[str], FloatArray]:
    if not variable.levels:
        return [f"per unit of {variable.name}"], np.ones((1, 1))
    rows, pairs = np.eye(len(variable.levels))[:, 1:], list(combinations(range(len(variable.levels)), 2))
    labels = [f"{variable.levels[other]} − {variable.levels[one]}" for one, other in pairs]
    return labels, np.array([rows[other] - rows[one] for one, other in pairs])
