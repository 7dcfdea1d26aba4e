"""The norms of a cohort, with what it takes to read new subjects' covariates as the cohort's were read."""

from dataclasses import dataclass, field

import pandas as pd

from morphfield.analysis.norms import Norm
from morphfield.analysis.typicality import Ranks
from morphfield.covariates.design import Design
from morphfield.covariates.terms import Term
from morphfield.covariates.variables import Variable
from morphfield.geometry.arrays import FloatArray


@dataclass(frozen=True)
class Norms:
    """Norms hold no row of any subject, once their variables' values have been pooled for sharing."""

    terms: list[Term]
    variables: dict[str, Variable]
    site: str | None  # the column
    sites: list[str]  # the names of the first of the norms' sites; any other has none
    measures: list[list[str]]  # the object, name and unit of each
    of_measures: Norm
    of_forms: Norm | None  # of the values that say where the points lie
    ranks: dict[str, Ranks] = field(default_factory=dict)  # in a shared model: of adjusted individuals' scores

    @property
    def design(self) -> Design:
        """Returns a design with no subjects, which reads others' covariates."""
        return design_without_rows(self.terms, self.variables)

    def columns(self, table: pd.DataFrame) -> FloatArray:
        """Returns the columns (rows, k) of a table of the variables' values."""
        return self.design.columns(self.terms, table)


def design_without_rows(terms: list[Term], variables: dict[str, Variable]) -> Design:
    return Design(terms, variables, pd.DataFrame(), pd.Index([], dtype=int).to_numpy(), {})
