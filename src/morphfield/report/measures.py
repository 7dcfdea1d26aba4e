"""What reports say of a study's stored landmarks, regions and measures."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.report.constructs import (
    Drawing,
    constructs_drawn,
    measures_drawn,
    painted_share,
    scene_of,
)
from morphfield.report.page import packed
from morphfield.study.canvas import Canvas
from morphfield.study.study import Study

REACH = 2  # how many standard deviations a measure is followed each way
MOST_MODES = 10
MOST_LISTED = 300
# The model's spread of a measure is that of this many batches of so many shapes, which gives an SD to 3%.
BATCHES, BATCH = 20, 64


def unit_of(study: Study, canvas: Canvas, measure: str) -> str:
    """Returns the unit of a stored measure."""
    return ("°", canvas.unit, f"{canvas.unit}²")[study.annotations.recipes.power_of_length(measure, study.dim)]


def with_unit(value: float, unit: str) -> str:
    """Returns a measure's value and unit as text."""
    return f"{value:.1f}°" if unit == "°" else f"{value:,.{decimals_for(value)}f} {unit}"


def decimals_for(value: float, digits: int = 3) -> int:
    """Returns how many decimal places show this many digits of a value."""
    return int(np.clip(digits - 1 - np.floor(np.log10(abs(value))), 0, 12)) if np.isfinite(value) and value else 1


def _decimals_beside(spread: float, mean: float) -> int:
    """Returns how many decimal places tell apart values with this spread."""
    return max(decimals_for(max(spread, 1e-4 * abs(mean)), 2), int(spread < 100))


def varied_shapes(study: Study, modes: int = MOST_MODES) -> dict[str, FloatArray]:
    """Returns the shapes (2, points, dim) at `REACH` SD below and above the mean, for size and each leading mode.

    The modes are at the mean size, unless size is part of them. Size brings the change of shape that goes with it.
    """
    model, ends = study.model, np.array([-REACH, REACH])
    shapes, size = {}, model.size
    if size and study.has_size and (spread := float(np.hypot(np.linalg.norm(size.slopes), size.spread))) > 1e-9:
        shapes["size"] = np.array(
            [model.instance(end * size.slopes / spread, np.exp(size.log_mean + end * spread)) for end in ends]
        )
    for number in range(min(modes, len(model.variances))):
        shapes[f"mode {number + 1}"] = model.instance(np.outer(ends, np.eye(number + 1)[number]))
    return shapes


def held_out_errors(study: Study, measure: str) -> pd.Series:
    """Returns by id each marked subject's signed leave-one-out error in a measure."""
    return pd.Series({id_: row[measure] for id_, row in study.marked.errors.items() if measure in row}, dtype=float)


def measures_data(study: Study, canvas: Canvas) -> dict[str, Any] | None:
    """Returns the data of the section of landmarks and measures, or None if the study stores none."""
    stored, mean = study.annotations, study.model.mean
    if not (stored.landmarks or stored.regions):
        return None
    varied = varied_shapes(study) if stored.measures else {}
    shapes = np.concatenate([mean[None], *varied.values()])
    drawings = [constructs_drawn(stored, shape) + measures_drawn(stored, shape, canvas.view[0]) for shape in shapes]
    constructs = drawings[0][: len(drawings[0]) - len(stored.measures)]
    numbers = {drawing.name: number for number, drawing in enumerate(constructs)}
    measures = []
    for number, (name, values) in enumerate(zip(stored.measures, stored.measured(shapes).T, strict=True)):
        unit, scene = (
            unit_of(study, canvas, name),
            scene_of(stored, canvas, constructs, drawings[0][len(constructs) + number]),
        )
        seen = scene.focus @ scene.view.T
        measures.append(
            _spread_of(study, name)
            | {
                "name": name,
                "unit": unit,
                "recipe": str(stored.recipes.measures[name]),
                "marks": [*(numbers[part.name] for part in scene.parts), len(constructs) + number],
                "unnamed": [numbers[part.name] for part in scene.parts if part.name not in scene.named],
                "focus": (np.array([seen.min(axis=0), seen.max(axis=0)]) @ scene.view).tolist(),
                "view": scene.view.tolist(),
                "onShapes": np.nan_to_num(values).tolist(),
                "labels": [with_unit(value, unit) for value in values],
            }
        )
    marks: list[dict[str, Any]] = [{"name": drawing.name, "kind": drawing.kind} for drawing in drawings[0]]
    for name, patch in stored.regions.items():
        marks[numbers[name]]["shares"] = packed(painted_share(patch, canvas), coarse=True)
    places = decimals_for(float(rms_radius(mean)), 5)
    return {
        "reach": REACH,
        "variations": list(varied),
        "offsets": [packed(shape - mean, coarse=True) for shape in shapes[1:]],
        "marks": marks,
        "geometry": [[_rounded(drawing, places) for drawing in on_shape] for on_shape in drawings],
        "recipes": [[name, str(recipe)] for name, recipe in stored.recipes.constructs.items()],
        "ids": list(study.ids) if measures else [],
        "measures": measures,
    }


def _rounded(drawing: Drawing, places: int) -> list[Any]:
    return [np.nan_to_num(part).round(places).tolist() for part in (drawing.at, drawing.path, drawing.radius)]


def _spread_of(study: Study, measure: str) -> dict[str, Any]:
    """Returns a measure's values in the cohort, their summary, and its leave-one-out errors."""
    values, errors = study.measured[measure].fillna(0), held_out_errors(study, measure)
    spread = float(values.std()) if len(values) > 1 else 0.0
    places = _decimals_beside(spread, float(values.mean()))
    return {
        "values": values.round(places + 1).tolist(),
        "places": places,
        "mean": float(values.mean()),
        "sd": spread,
        "extremes": [{"id": id_, "value": float(values[id_])} for id_ in (values.idxmin(), values.idxmax())],
        "errors": [{"id": id_, "value": error} for id_, error in errors.sort_values(key=abs, ascending=False).items()],
        "error": float(errors.abs().mean()) if len(errors) else None,
    }


def listed_measures(
    study: Study, canvas: Canvas, table: pd.DataFrame, cohort: pd.DataFrame | None
) -> dict[str, Any] | None:
    """Returns the measures of new shapes beside their spread in the `cohort`, or None if there are none.

    Both tables have a column for each measure, and `table` perhaps for the ends of its interval. With no cohort, as in
    a shared model, the spread is that of shapes drawn from the model.
    """
    names = study.annotations.measures
    if not names or table.empty:
        return None
    members = 0 if cohort is None else len(cohort)
    means, spreads = (cohort[names].mean(), cohort[names].std()) if cohort is not None and members else _in_model(study)
    rows, columns = table[:MOST_LISTED], []
    for name, mean, spread in zip(names, means, spreads, strict=True):
        places = _decimals_beside(spread, mean)
        ends = [f"{name}_low", f"{name}_high"]
        columns.append(
            {
                "name": name,
                "unit": unit_of(study, canvas, name),
                "recipe": str(study.annotations.recipes.measures[name]),
                "format": f"%.{places}f",
                "mean": mean,
                "sd": spread,
                "cells": rows[name].tolist(),
                "intervals": rows[ends].to_numpy().tolist() if ends[0] in rows else None,
            }
        )
    return {"ids": list(rows.index), "count": len(table), "columns": columns, "members": members}


def _in_model(study: Study) -> tuple[FloatArray, FloatArray]:
    """Returns each measure's middle and SD in the model, from quantiles, since a drawn sphere can be nearly flat."""
    rng = np.random.default_rng(0)
    drawn = np.vstack([study.annotations.measured(study.model.sample(rng, BATCH)) for _ in range(BATCHES)])
    low, middle, high = np.quantile(drawn, [0.1587, 0.5, 0.8413], axis=0)
    return middle, (high - low) / 2
