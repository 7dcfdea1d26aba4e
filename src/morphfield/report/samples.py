"""The report of shapes drawn from a model."""

from __future__ import annotations

from typing import Any

import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.models.point_model import PointModel
from morphfield.report.page import model_data, packed, render, unit_name

MOST_DRAWN = 60


def samples_page(
    model: PointModel, summary: dict[str, Any], shapes: FloatArray, table: pd.DataFrame, own: dict[str, Any]
) -> str:
    data = model_data(model, summary) | {"samples": [packed(shape) for shape in shapes[:MOST_DRAWN]]}
    return render(
        "samples.html",
        data=data,
        summary=summary,
        unit=unit_name(summary),
        count=len(table),
        own=own,
        drawn=table[:MOST_DRAWN],
    )
