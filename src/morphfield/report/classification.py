"""The report of a classification."""

from __future__ import annotations

from typing import Any

import pandas as pd

from morphfield.geometry.arrays import FloatArray, dots
from morphfield.models.point_model import PointModel
from morphfield.report.page import model_data, packed, render

MOST_LISTED = 200


def classification_page(
    model: PointModel,
    normals: FloatArray,
    study: dict[str, Any],
    summary: dict[str, Any],
    predictions: pd.DataFrame,
    directions: dict[str, FloatArray],
    curves: dict[str, tuple[FloatArray, FloatArray]],
) -> str:
    classes = [
        {
            "name": name,
            "step": packed(step),
            "outward": packed(dots(step, normals)),
            "curve": [*map(packed, curves[name])],
        }
        for name, step in directions.items()
    ]
    held_out, names = predictions[predictions.role == "held out"], summary["classes"]
    confusion = pd.crosstab(held_out.observed, held_out.predicted).reindex(index=names, columns=names, fill_value=0)
    return render(
        "classification.html",
        data=model_data(model, study) | {"classes": classes},
        summary=summary,
        confusion=confusion,
        others=predictions[predictions.role != "held out"][:MOST_LISTED],
    )
