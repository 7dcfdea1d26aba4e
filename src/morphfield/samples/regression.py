"""The model of a subject with given covariates."""

from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.linear_model import basis_of
from morphfield.analysis.regression import predicted
from morphfield.covariates.selection import column_of, number_in
from morphfield.covariates.variables import SIZE_COLUMNS, Variable
from morphfield.errors import InputError
from morphfield.io.tables.table import Table
from morphfield.models.point_model import PointModel
from morphfield.study.levels import aligned_points
from morphfield.study.selection import Selection
from morphfield.study.study import Study
from morphfield.wording import listed, log

# Beyond the cohort's values, in multiples of their range.
FARTHEST = 10


def model_at(
    study: Study,
    values: list[tuple[str, str]],
    categorical: list[str],
    table: Table | None = None,
    id_column: str | None = None,
) -> tuple[PointModel, dict[str, Any]]:
    """Returns the model of a subject with these covariate `values`, and a summary.

    The summary says how well such predictions do, and has a note for each value that lies outside the cohort's range.
    """
    study = study.modelled_subjects
    selection = Selection.of_study(study, categorical, table, id_column)
    wanted = {str(column_of(selection.rows, name, "`at`").name): value for name, value in values}
    if len(wanted) < len(values):
        raise InputError("`at` names a column twice; give one value for each")
    # Size is modelled by its logarithm.
    design = selection.design(
        selection.terms([f"log({name})" if name in SIZE_COLUMNS else name for name in wanted]), continuous=True
    )
    design.say_who_is_missing()
    case = {name: _parsed_value(design.variables[name], text) for name, text in wanted.items()}
    notes = [
        f"{name}={wanted[name]} lies outside the cohort's range, "
        f"{variable.shown(variable.values.min())} to {variable.shown(variable.values.max())}"
        for name, variable in design.variables.items()
        if not variable.levels and not variable.values.min() <= case[name] <= variable.values.max()
    ]
    columns, rows = design.columns(design.terms), selection.positions(design)
    if (
        basis_of(columns, np.linalg.norm(columns, axis=0)).shape[1] < columns.shape[1]
        or design.people < columns.shape[1] + 3
    ):
        raise InputError(
            f"{listed(list(wanted))} cannot be told apart in {design.people} people: one repeats another, or there are "
            "too few people; leave one out of `at`"
        )
    sizes = study.whole.column("size")
    if not study.has_size:
        sizes = np.full(len(sizes), sizes.mean())
    at = design.columns(design.terms, pd.DataFrame([case]))[0]
    prediction = predicted(study.model, aligned_points(study)[rows], sizes[rows], columns, design.persons, at)
    for note in notes:
        log.warning("%s", note)
    return prediction.model, {
        "subjects": len(rows),
        "people": design.people,
        "error": prediction.error,
        "error_of_mean": prediction.error_of_mean,
        "notes": notes,
    }


def _parsed_value(variable: Variable, text: str) -> str | float:
    """Returns the level or number that the text gives. A value far outside the cohort's range is refused."""
    what = f"`at='{variable.name}={text}'`"
    values = variable.values
    if variable.levels:
        if (level := variable.level_named(text)) is None:
            raise InputError(f"{what} matches no subject; '{variable.name}' has {listed(sorted(variable.levels), 20)}")
        return level
    if (number := number_in(text, variable.name)) is None or not np.isfinite(number):
        raise InputError(f"{what}: '{variable.name}' is {variable.reading}; give a number")
    if variable.name in SIZE_COLUMNS and number <= 0:
        raise InputError(f"{what}: give a {variable.name} above zero")
    low, high, value = (np.log if variable.name in SIZE_COLUMNS else np.asarray)([values.min(), values.max(), number])
    if not low - FARTHEST * (high - low) <= value <= high + FARTHEST * (high - low):
        raise InputError(
            f"{what} is far outside the cohort's range, {values.min():.4g} to {values.max():.4g}; check its unit"
        )
    return number
