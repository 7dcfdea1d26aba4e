"""The shapes that have the covariates and measures that the user asks for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import chdtri

from morphfield.covariates.selection import number_in, several
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.io.discovery import with_unique_ids
from morphfield.io.tables.table import Table
from morphfield.models.conditioning import Condition
from morphfield.models.point_model import PointModel
from morphfield.options.commands import SampleOptions
from morphfield.samples.files import sample_ids
from morphfield.samples.postures import posed_shapes, turns_in, without_turns
from morphfield.samples.regression import model_at
from morphfield.study.study import Study
from morphfield.wording import listed, log

Values: TypeAlias = list[tuple[str, str]]
"""The name of each column, and its value as it was typed."""
# Measures are refused if under this share of the model's shapes lie as far out, and noted under that share.
IMPLAUSIBLE, RARE = 1e-6, 0.01
MOST_ROWS = 1000


def shapes_at(
    study: Study, values: Values, options: SampleOptions, table: Table | None, rng: np.random.Generator
) -> tuple[FloatArray, dict[str, Any]]:
    """Returns the likeliest shape with these `values`, or a `count` of random ones, and entries for the summary.

    The shapes are (count, points, dim). Covariates choose the model, and measures are then met exactly.
    """
    turns, values = turns_in(study, values), without_turns(study, values)
    spellings = {name.casefold(): name for name in study.annotations.measures}
    covariates = [(name, text) for name, text in values if name.casefold() not in spellings]
    wanted = {spellings[name.casefold()]: text for name, text in values if name.casefold() in spellings}
    if len(covariates) + len(wanted) < len(values):
        raise InputError("`at` names a measure twice; give one value for each")
    model, summary = study.model, {}
    if covariates:
        study.need_subjects(f"`at='{covariates[0][0]}'`")
        model, summary["prediction"] = model_at(
            study, covariates, several(options.categorical), table, options.id_column
        )
    if wanted:
        return _meeting(study, model, wanted, turns, options.count, rng), summary
    if options.count is None:
        return model.instance(size=np.exp(model.size.log_mean) if model.size else None)[None], summary
    return model.sample(rng, options.count), summary


def _meeting(
    study: Study,
    model: PointModel,
    wanted: dict[str, str],
    turns: FloatArray | None,
    count: int | None,
    rng: np.random.Generator,
) -> FloatArray:
    """Returns the model's likeliest shape with these measures, or random ones. Implausible values are refused."""
    numbers = np.array([number_in(text, name) for name, text in wanted.items()], dtype=float)
    asked = listed([f"{name}={text}" for name, text in wanted.items()], 10)
    if not np.isfinite(numbers).all():
        raise InputError(f"`at` has {asked}; give a number for each measure, with no unit")
    columns = [study.annotations.measures.index(name) for name in wanted]
    condition = Condition(
        model, lambda shapes: study.annotations.measured(posed_shapes(study, shapes, turns))[:, columns], numbers
    )
    scores = condition.likeliest()
    if scores is None or scores @ scores > chdtri(len(wanted), IMPLAUSIBLE):
        if study.shared and not len(model.variances):
            raise InputError(
                f"no plausible shape has {asked}, since this shared model kept no modes and only its size can vary; "
                "use the study that it was exported from"
            )
        origin = np.zeros(model.gaussian.rank + 1)
        rows = zip(
            wanted, condition.measure(condition.shapes(origin[None]))[0], lengths(condition.slopes(origin)), strict=True
        )
        usual = "; ".join(f"{name} is {middle:.4g} ± {spread:.2g}" for name, middle, spread in rows)
        raise InputError(
            f"no plausible shape has {asked}{' together' * (len(wanted) > 1)}: in this model, {usual} (mean ± SD); "
            "check the units, or give values nearer to those"
        )
    if scores @ scores > chdtri(len(wanted), RARE):
        log.warning("%s is rare: the nearest such shape is %.1f SD from the mean", asked, lengths(scores))
    return condition.shapes(scores[None] if count is None else condition.drawn(scores, rng, count))


def shapes_of_rows(
    study: Study, table: Table, options: SampleOptions, rng: np.random.Generator
) -> tuple[FloatArray, list[str]]:
    """Returns the likeliest shape for the values in each row of a table, (rows, points, dim), and their ids."""
    shapes, rows = [], rows_of(table)
    for id_, values in rows.items():
        try:
            shapes.append(shapes_at(study, values, replace(options, id_column=None), None, rng)[0][0])
        except InputError as error:
            raise InputError(f"{table.name}, the row of {id_}: {error}") from None
    return np.array(shapes), list(rows)


def rows_of(table: Table) -> dict[str, Values]:
    """Returns by id the values that each row of a table asks for. Empty cells ask for nothing."""
    id_column = table.column("id")
    columns = pd.DataFrame({name: table.values(name) for name in table.cells if name != id_column}).dropna(how="all")
    if not 0 < len(columns) <= MOST_ROWS:
        raise InputError(f"{table.name} has {len(columns):,} rows with values; give from 1 to {MOST_ROWS:,}")
    ids: Sequence[str] = sample_ids(len(columns))
    if id_column:
        if not (typed := table.cells[id_column][columns.index]).all():
            raise InputError(f"{table.name} has a row with no id; complete it")
        ids = list(with_unique_ids((id_, f"a row of {table.name}") for id_ in typed))
    return {
        id_: [(name, f"{cell:.15g}" if isinstance(cell, float) else str(cell)) for name, cell in row.dropna().items()]
        for id_, (_, row) in zip(ids, columns.astype(object).iterrows(), strict=True)
    }
