"""The report of a transfer."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.models.point_model import PointModel
from morphfield.report.page import model_data, packed, render, unit_name

MOST_LISTED = 300


def transfer_page(
    model: PointModel,
    study: dict[str, Any],
    summary: dict[str, Any],
    landmarks: FloatArray,
    arrays: dict[str, FloatArray],
    measurements: pd.DataFrame,
) -> str:
    """`landmarks` are on the mean."""
    maps = [
        [name, packed(np.nan_to_num(values, posinf=0, neginf=0))] for name, values in arrays.items() if values.ndim == 1
    ]
    data = model_data(model, study) | {"names": summary["landmarks"], "landmarks": packed(landmarks), "maps": maps}
    described = measurements.iloc[:, :MOST_LISTED].describe().T if measurements.size else pd.DataFrame()
    return render(
        "transfer.html", data=data, summary=summary, unit=unit_name(study), count=len(measurements), described=described
    )
