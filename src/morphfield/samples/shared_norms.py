"""Norms that can be shared: every number in them is of several individuals, and so is every difference of two."""

from dataclasses import replace

import numpy as np
import pandas as pd

from morphfield.analysis.linear_model import basis_of
from morphfield.analysis.typicality import POOLED
from morphfield.covariates.variables import Variable
from morphfield.errors import InputError
from morphfield.geometry.arrays import IntArray, evenly_chosen
from morphfield.options.groups import Names
from morphfield.study.norms import Cohort
from morphfield.study.selection import Selection
from morphfield.study.shared import FEWEST_INDIVIDUALS
from morphfield.study.study import Study
from morphfield.wording import listed, log

MOST_VALUES = 41
# The share of the norm at an individual's covariates that may be its own. One of only two has a half.
HIGHEST_LEVERAGE = 0.49


def shareable_cohort(study: Study, adjust: Names, site: str | None, categorical: Names) -> Cohort:
    """Returns the cohort with pooled covariates and with its small sites merged, or refuses what would show someone."""
    selection = Selection.of_study(study, categorical)
    design = selection.design(selection.terms(adjust))
    for name, ids in design.missing.items():
        raise InputError(
            f"'{name}' is missing for {listed(ids)}, whom the difference between the mean and the norm would show; "
            "fill it in, or leave them out with morphfield update and `exclude`"
        )
    for name, variable in design.variables.items():
        people = pd.Series(design.persons).groupby(variable.values.to_numpy()).nunique()
        if variable.levels and (small := list(people.index[people < FEWEST_INDIVIDUALS])):
            raise InputError(
                f"in '{name}', under {FEWEST_INDIVIDUALS} individuals are {listed(small)}, and a shared norm would "
                "show too much of each; merge groups, or leave that column out of `adjust`"
            )
    variables = {name: _pooled(variable, design.persons) for name, variable in design.variables.items()}
    cohort = _with_small_sites_merged(Cohort.of(study, replace(design, variables=variables), site))
    visits = np.bincount(design.persons)
    if any(0 < count < FEWEST_INDIVIDUALS for count in np.bincount(visits)):
        # The model's mean weighs rows alike. A mean of individuals would differ from it by just those few.
        cohort = replace(cohort, weights=np.full(len(design.persons), 1 / visits.mean()))
    columns = np.hstack([cohort.design.columns(design.terms), np.eye(cohort.sites.max() + 1)[cohort.sites]])
    leverages = np.bincount(design.persons, (basis_of(columns, np.linalg.norm(columns, axis=0)) ** 2).sum(axis=1))
    if exposed := list(design.table.index[leverages[design.persons] > HIGHEST_LEVERAGE]):
        raise InputError(
            f"few others have covariates like those of {listed(exposed)}, so a shared norm would nearly give them "
            "back; `adjust` for less, or leave them out with morphfield update and `exclude`"
        )
    return cohort


def _pooled(variable: Variable, persons: IntArray) -> Variable:
    """Returns the variable with its levels, or means of neighbouring individuals' values, in place of the rows'."""
    if variable.levels:
        return replace(variable, values=pd.Series(variable.levels, name=variable.name))
    by_person = variable.values.groupby(persons)
    low, high = by_person.min().nsmallest(POOLED).mean(), by_person.max().nlargest(POOLED).mean()
    groups = np.array_split(np.sort(by_person.mean()), by_person.ngroups // POOLED)
    inner = [groups[k].mean() for k in evenly_chosen(len(groups), MOST_VALUES)[1:-1]]
    return replace(variable, values=pd.Series([low, *inner, high], name=variable.name))


def _with_small_sites_merged(cohort: Cohort) -> Cohort:
    """Returns the cohort with its small sites as one last site, which has no name and is not small itself."""
    persons, sites = cohort.design.persons, cohort.sites
    people = pd.Series(persons).groupby(sites).nunique().to_numpy()
    is_merged = people < FEWEST_INDIVIDUALS
    if not is_merged.any():
        return cohort
    if len(set(persons[is_merged[sites]])) < FEWEST_INDIVIDUALS:
        is_merged[np.where(is_merged, np.inf, people).argmin()] = True
    names = np.array(cohort.names, dtype=object)
    log.info(
        "the model does not name %s, so that no few individuals show; they count as new sites",
        listed(list(names[is_merged])),
    )
    numbers = np.where(is_merged, (~is_merged).sum(), (~is_merged).cumsum() - 1)
    return replace(cohort, names=list(names[~is_merged]), sites=numbers[sites])
