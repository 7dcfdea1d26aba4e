"""The report of a transfer."""

from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.report.page import model_data, packed, render
from morphfield.study.canvas import Canvas

MOST_LISTED = 300


def transfer_page(
    canvas: Canvas,
    summary: dict[str, Any],
    landmarks: FloatArray,
    arrays: dict[str, FloatArray],
    measurements: pd.DataFrame,
) -> str:
    """Returns the HTML of a transfer's report. The `landmarks` are on the mean."""
    maps = [
        [name, packed(np.nan_to_num(values, posinf=0, neginf=0))] for name, values in arrays.items() if values.ndim == 1
    ]
    data = model_data(canvas) | {"names": summary["landmarks"], "landmarks": packed(landmarks), "maps": maps}
    described = measurements.iloc[:, :MOST_LISTED].describe().T if measurements.size else pd.DataFrame()
    return render("transfer.html", data=data, summary=summary, count=len(measurements), described=described)
