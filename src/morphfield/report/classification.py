"""The report of a classification."""

from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray, dots
from morphfield.report.page import model_data, packed, render
from morphfield.study.canvas import Canvas

MOST_LISTED = 200


def classification_page(
    canvas: Canvas,
    summary: dict[str, Any],
    predictions: pd.DataFrame,
    directions: dict[str, FloatArray],
    curves: dict[str, tuple[FloatArray, FloatArray]],
) -> str:
    """Returns the HTML of a classification's report. `directions` and ROC `curves` are by class."""
    classes = [
        {
            "name": name,
            "step": packed(step),
            "curve": [*map(packed, curves.get(name, ()))],
        }
        for name, step in directions.items()
    ]
    peak = int(np.abs(dots(next(iter(directions.values())), canvas.mean.normals)).argmax())
    held_out = predictions[predictions.role == "held out"]
    names = summary.get("classes", [])
    confusion = (
        pd.crosstab(held_out.observed, held_out.predicted).reindex(index=names, columns=names, fill_value=0)
        if names
        else None
    )
    numbers = None if names else [held_out[name].astype(float).round(6).tolist() for name in ("observed", "predicted")]
    return render(
        "classification.html",
        data=model_data(canvas, canvas.facing(canvas.mean, peak)) | {"classes": classes, "numbers": numbers},
        summary=summary,
        confusion=confusion,
        others=predictions[predictions.role != "held out"][:MOST_LISTED],
    )
