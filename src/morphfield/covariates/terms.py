"""The terms of a design, such as sex:age or spline(age). They are parsed, and never evaluated."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from itertools import product

import pandas as pd

from morphfield.errors import InputError
from morphfield.io.tables.table import Table
from morphfield.wording import listed

FORMS = "a term is a column, a:b, age^2, log(dose) or spline(age)"
MOST_FACTORS, HIGHEST_POWER = 3, 4


@dataclass(frozen=True, order=True)
class Factor:
    """A column as it is, or its power, logarithm or spline."""

    column: str
    form: str = ""  # or log, or spline
    power: int = 1

    def __str__(self) -> str:
        if self.form:
            return f"{self.form}({self.column})"
        return f"{self.column}^{self.power}" if self.power > 1 else self.column


@dataclass(frozen=True)
class Term:
    """A product of factors. Two with the same factors are one term."""

    factors: tuple[Factor, ...] = field(compare=False)
    key: frozenset[Factor]

    @classmethod
    def of(cls, *factors: Factor) -> Term:
        return cls(factors, frozenset(factors))

    @classmethod
    def parse(cls, text: str, table: pd.DataFrame) -> Term:
        """Returns the term that the text names. A column's own name comes first, whatever signs it holds."""
        names = Table("the table", table)

        def factor(part: str) -> Factor | None:
            part = part.strip()
            if column := names.column(part):
                return Factor(column)
            if match := re.fullmatch(r"(log|spline)\s*\((.+)\)", part, re.I):
                column = names.column(match[2].strip())
                if column:
                    return Factor(column, match[1].lower())
            if match := re.fullmatch(rf"(.+?)\s*(?:\^|\*\*)\s*([1-{HIGHEST_POWER}])", part):
                column = names.column(match[1])
                if column:
                    return Factor(column, power=int(match[2]))
            return None

        whole = factor(text)
        factors = [whole] if whole else list(map(factor, text.split(":")))
        known = [parsed for parsed in factors if parsed]
        if len(known) < len(factors):
            have = f"its columns are {listed(list(table), 30)}" if len(table.columns) else "give one with `table`"
            raise InputError(f"'{text}' is not a term of the table; {have}, and {FORMS}")
        if len(known) > MOST_FACTORS or len({parsed.column for parsed in known}) < len(known):
            raise InputError(f"'{text}' is not a product of up to {MOST_FACTORS} different columns; {FORMS}")
        return cls.of(*known)

    def __str__(self) -> str:
        return ":".join(map(str, self.factors))

    @property
    def columns(self) -> list[str]:
        return [factor.column for factor in self.factors]

    def lower(self) -> list[Term]:
        """Returns the terms that this one brings with it: a:b brings a and b, and age^2 brings age."""
        choices = [[None, *(replace(factor, power=k + 1) for k in range(factor.power))] for factor in self.factors]
        # The first choice has no factor, and the last is this term itself.
        return [Term.of(*filter(None, chosen[::-1])) for chosen in list(product(*choices[::-1]))[1:-1]]
