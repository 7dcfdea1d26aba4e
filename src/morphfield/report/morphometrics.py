"""The reports of asymmetry and of covariation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.report.maps import maps_data, means_data
from morphfield.report.page import model_data, packed, render
from morphfield.report.privacy import individuals_shown
from morphfield.study.canvas import Canvas
from morphfield.wording import listed


def asymmetry_page(
    canvas: Canvas,
    summary: dict[str, Any],
    anova: pd.DataFrame,
    individuals: pd.DataFrame,
    tests: pd.DataFrame,
    regions: pd.DataFrame,
    means: Mapping[str, FloatArray],
    ids: Iterable[str],
) -> str:
    """Returns the HTML of the report on the asymmetry of individuals, whose subjects have these `ids`."""
    labels = individuals_shown(individuals.index, ids)
    most = int(individuals.asymmetry.argmax())
    finding = summary["finding"].replace(f" is {individuals.index[most]}, at ", f" is {labels[most]}, at ")
    summary = summary | {"finding": finding}
    titles = {"displacement": "displacement, size included", "point": "shape"}
    data = maps_data(canvas, {(tests.test.iloc[0], summary["contrast"]): tests}, regions, titles)
    data |= {"means": means_data(means), "ids": labels, "scores": individuals.asymmetry.tolist()}
    return render("asymmetry.html", data=data, summary=summary, anova=anova, titles=titles)


def covariance_page(
    canvas: Canvas, summary: dict[str, Any], tables: Mapping[str, pd.DataFrame], means: Mapping[str, FloatArray]
) -> str:
    """Returns the HTML of the report of `covary`, whose `tables` are named as their files are."""
    ends, scores = list(means.values()), tables["scores"]
    peaks = [int(lengths(high - low).argmax()) for low, high in zip(ends[::2], ends[1::2], strict=True)]
    data = model_data(canvas, canvas.facing(canvas.mean, peaks[0])) | {
        "peaks": peaks,
        "peakViews": [canvas.facing(canvas.mean, peak)[-1].tolist() for peak in peaks],
        "means": means_data(means),
        "ids": list(scores.index),
        "scores": [
            [packed(scores[f"{block}_{k}"].to_numpy()) for block in ("against", "shape")] for k in tables["axes"].index
        ],
        "blocks": summary.get("drawn_modules", ["shape", listed(summary["against"], 3)]),
    }
    if len(tables["modules"]):
        names = list(summary["modules"])
        data |= {"modules": packed(pd.Index(names).get_indexer(tables["modules"].module)), "moduleNames": names}
    return render("covariance.html", data=data, summary=summary, **tables)
