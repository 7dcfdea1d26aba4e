"""The report of subjects that were fitted to a study."""

from __future__ import annotations

from typing import Any

import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.models.point_model import PointModel
from morphfield.report.page import model_data, packed, render, unit_name

MOST_DRAWN = 100


def fit_page(
    model: PointModel,
    summary: dict[str, Any],
    subjects: pd.DataFrame,
    drawn: list[dict[str, Any]],
    maps: dict[str, FloatArray],
) -> str:
    """`maps` have a row for each drawn subject."""
    partial = "uncertainty" in maps
    values = maps["uncertainty" if partial else "z"]
    data = model_data(model, summary) | {
        "partial": partial,
        "drawn": [subject | {"values": packed(own)} for subject, own in zip(drawn, values, strict=True)],
    }
    return render(
        "fit.html",
        data=data,
        summary=summary,
        unit=unit_name(summary),
        drawn=subjects.loc[[subject["id"] for subject in drawn]],
        levels=[name for name in subjects if name.startswith("typicality_")],
        noted=subjects[subjects.note != ""],
    )
