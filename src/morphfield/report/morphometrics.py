"""The reports of asymmetry and of covariation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.storage.comparison import Maps
from morphfield.study.study import Study


def asymmetry_page(
    study: Study,
    summary: dict[str, Any],
    anova: pd.DataFrame,
    individuals: pd.DataFrame,
    tests: pd.DataFrame,
    maps: Maps,
    means: Mapping[str, FloatArray],
) -> str:
    return ""


def covariance_page(
    study: Study,
    summary: dict[str, Any],
    axes: pd.DataFrame,
    scores: pd.DataFrame,
    loadings: pd.DataFrame,
    levels: pd.DataFrame,
    means: Mapping[str, FloatArray],
) -> str:
    return ""
