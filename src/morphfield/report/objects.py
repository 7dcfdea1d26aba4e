"""The section of a complex's report that is about its objects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import IntArray
from morphfield.models.point_model import PointModel
from morphfield.report.page import packed

MODES_DRAWN = 3


def objects_data(models: Mapping[str, PointModel], edges: IntArray, table: pd.DataFrame) -> dict[str, Any]:
    """Returns each object's mean, modes and spread of pose, the point at which it ends, and the neighbours."""

    def spread(name: str, prefix: str) -> float:
        return float(np.sqrt(table.xs(name, level="object").filter(regex=f"^{prefix}").var().sum()))

    objects = [
        {
            "name": name,
            "mean": packed(model.mean),
            "cells": packed(model.cells),
            "modes": [packed(step) for step in model.gaussian.factor[:MODES_DRAWN]],
            "shares": model.variance_shares[:MODES_DRAWN].tolist(),
            "shift": spread(name, "shift"),
            "turn": spread(name, "turn"),
            "scale": 100 * spread(name, "log_scale"),
            "shape": float(np.sqrt(model.variances.sum() / len(model.mean))),
        }
        for name, model in models.items()
    ]
    ends = np.cumsum([len(model.mean) for model in models.values()]).tolist()
    return {"each": objects, "ends": ends, "edges": edges.tolist()}
