"""The report of shapes drawn from a model."""

from typing import Any

import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.report.measures import listed_measures
from morphfield.report.page import model_data, packed, render
from morphfield.study.canvas import Canvas
from morphfield.study.study import Study

MOST_DRAWN = 60


def samples_page(
    study: Study, canvas: Canvas, shapes: FloatArray, table: pd.DataFrame, samples_summary: dict[str, Any]
) -> str:
    """Returns the HTML of the report on these sampled `shapes`."""
    data = model_data(canvas) | {"samples": [packed(shape) for shape in shapes[:MOST_DRAWN]]}
    return render(
        "samples.html",
        data=data,
        summary=study.summary,
        count=len(table),
        measured=listed_measures(study, canvas, table, study.measured),
        own=samples_summary,
        drawn=table[:MOST_DRAWN],
    )
