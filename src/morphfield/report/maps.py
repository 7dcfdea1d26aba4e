"""The maps and the means that the reports of compare, asymmetry and covary share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.report.page import model_data, packed
from morphfield.study.canvas import Canvas
from morphfield.study.findings import ALPHA, MOST_REGIONS, leading_level, peak_of

MOST_MEANS_DRAWN = 24


def maps_data(
    canvas: Canvas, tables: Mapping[tuple[str, str], pd.DataFrame], regions: pd.DataFrame, titles: Mapping[str, str]
) -> dict[str, Any]:
    """Returns the maps and regions of a page, from the rows of each test and title.

    A test's first table is of the whole test, and the regions lie on its maps. The page opens on the first map that
    finds anything, facing its peak.
    """
    maps: list[dict[str, Any]] = []
    first = None
    for (test, title), rows in tables.items():
        is_whole = all(entry["test"] != test for entry in maps)
        for level in canvas.maps_in(rows):
            values, peak = canvas.values_on(level, rows), peak_of(canvas, level, rows)
            peaks = regions.vertex[(regions.test == test) & (regions.level == level)]
            if is_whole and len(peaks):
                # The ring marks the peak that the finding tells of.
                peak = int(peaks.iloc[0])
            significant = (values.p_corrected < ALPHA).to_numpy()
            if first is None and significant.any() and level == leading_level(canvas, rows):
                first = len(maps)
            maps.append(
                {
                    "level": level,
                    "test": test,
                    "isWhole": is_whole,
                    "title": f"{titles.get(level, level)}: {title}",
                    "effect": packed(values.effect.fillna(0).to_numpy()),
                    "label": canvas.labelled(f"effect on {level}" if level in canvas.value_units else "effect", level),
                    "ways": canvas.ways_of(level),
                    "evidence": packed(-np.log10(values.p_corrected.to_numpy())),
                    "found": packed(significant.astype(int)),
                    **_peak_and_view(canvas, level, peak),
                }
            )
    surfaces = {entry["level"]: canvas.surfaces[str(entry["level"])] for entry in maps}
    return model_data(canvas, np.array(maps[first or 0]["view"])) | {
        "surfaces": {
            level: {"points": packed(surface.points), "cells": packed(surface.cells)}
            for level, surface in surfaces.items()
        },
        "maps": maps,
        "firstMap": first or 0,
        "regions": [
            {
                key: row[key]
                for key in ("test", "level", "region", "where", "direction", "share", "effect", "p_corrected")
            }
            | {"unit": canvas.unit_of(row["level"])}
            | _peak_and_view(canvas, row["level"], row["vertex"])
            for row in regions.groupby(["test", "level"]).head(MOST_REGIONS).to_dict("records")
        ],
    }


def _peak_and_view(canvas: Canvas, level: str, vertex: int) -> dict[str, Any]:
    """Returns a vertex, and a view that faces it."""
    return {"peak": vertex, "view": canvas.facing(canvas.surfaces[level], vertex).tolist()}


def means_data(means: Mapping[str, FloatArray]) -> list[list[Any]]:
    return [[label, packed(points)] for label, points in list(means.items())[:MOST_MEANS_DRAWN]]
