"""The model of a subject with given covariates."""

from typing import Any

import numpy as np

from morphfield.analysis.regression import predicted
from morphfield.covariates.selection import equal_to
from morphfield.covariates.variables import SIZE_COLUMNS, Complete
from morphfield.errors import InputError
from morphfield.io.delimited import is_number
from morphfield.models.point_model import PointModel
from morphfield.pipeline.columns import columns_of
from morphfield.study.levels import aligned_points
from morphfield.study.study import Study
from morphfield.wording import listed, log

# Beyond the cohort's values, in multiples of their range.
FARTHEST = 10


def model_at(study: Study, values: list[tuple[str, str]], categorical: list[str]) -> tuple[PointModel, dict[str, Any]]:
    """And how well such predictions do, with a note for each value that lies outside the cohort's range."""
    complete = Complete.of(study.has_size, columns_of(study, None, None), [name for name, _ in values], categorical)
    if len(complete.table.columns) < len(values):
        raise InputError("`at` names a column twice; give one value for each")
    columns, at, notes = [], [], []
    for name, value in values:
        variable = complete.variable(name)
        columns.append(variable.columns)
        own = complete.table[variable.name]
        if variable.levels and not (
            own.dtype == float and own.nunique() == 2 and variable.name not in complete.categorical
        ):
            at.append(variable.columns[equal_to(own, value, f"`at='{name}={value}'`").to_numpy()][0])
            continue
        if not is_number(value) or not np.isfinite(number := float(value.replace(",", "."))):
            raise InputError(f"`at='{name}={value}'`: '{variable.name}' is {variable.reading}; give a number")
        if variable.name in SIZE_COLUMNS and number <= 0:
            raise InputError(f"`at='{name}={value}'`: give a {variable.name} above zero")
        # Size is modelled by its logarithm.
        *known, wanted = (np.log if variable.name in SIZE_COLUMNS else np.asarray)([*own.astype(float), number])
        if not np.min(known) - FARTHEST * np.ptp(known) <= wanted <= np.max(known) + FARTHEST * np.ptp(known):
            raise InputError(
                f"`at='{name}={value}'` is far outside the cohort's range, {own.min():.4g} to {own.max():.4g}; "
                "check its unit"
            )
        columns[-1] = (known - np.mean(known))[:, None]
        at.append([wanted - np.mean(known)])
        if not own.min() <= number <= own.max():
            notes.append(f"{variable.name}={value} lies outside the cohort's range, {own.min():.4g} to {own.max():.4g}")
    design = np.hstack(columns)
    if (
        np.linalg.matrix_rank(design - design.mean(axis=0)) < max(design.shape[1], len(values))
        or len(design) < design.shape[1] + 3
    ):
        raise InputError(
            f"{listed(list(complete.table))} cannot be told apart in {len(design)} subjects: one is constant or "
            "repeats another, or there are too few subjects; leave one out of `at`"
        )
    rows = [study.ids.index(id_) for id_ in complete.table.index]
    sizes = (
        study.subjects.loc[complete.table.index, "size"].to_numpy()
        if study.has_size
        else np.full(len(rows), study.subjects["size"].mean())
    )
    found = predicted(study.model, aligned_points(study)[rows], sizes, design, np.concatenate(at))
    for note in notes:
        log.warning("%s", note)
    log.info(
        "left out in turn, a subject is predicted to %.3g, and by the mean to %.3g", found.error, found.error_of_mean
    )
    return found.model, {
        "subjects": len(rows),
        "error": found.error,
        "error_of_mean": found.error_of_mean,
        "notes": notes,
    }
