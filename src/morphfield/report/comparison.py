"""The report of a comparison."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Shape, side_by_side
from morphfield.report.page import model_data, packed, render, unit_name
from morphfield.study.study import Study

ALPHA = 0.05
MOST_LISTED = 40
MOST_CONTRASTS_DRAWN = 15


def comparison_page(
    study: Study,
    summary: dict[str, Any],
    tests: pd.DataFrame,
    pairwise: pd.DataFrame,
    means: dict[str, FloatArray],
    maps: Mapping[tuple[str, str], Mapping[str, tuple[Shape, pd.DataFrame]]],
) -> str:
    contrasts = ["", *summary["contrasts"][:MOST_CONTRASTS_DRAWN]]
    canvases, drawn = {}, []
    for (level, contrast), parts in maps.items():
        shapes, values = [shape for shape, _ in parts.values()], pd.concat([table for _, table in parts.values()])
        if not contrast:
            points, cells = side_by_side([shape.points for shape in shapes], [shape.cells for shape in shapes])
            canvases[level] = {"points": packed(points), "cells": packed(cells)}
        if contrast in contrasts:
            title = contrast or ("the largest difference" if len(pairwise) else summary["contrasts"][0])
            evidence = packed(-np.log10(values.p_corrected.to_numpy()))
            found = packed(1 * (values.p_corrected < ALPHA).to_numpy())
            effect = packed(values.effect.to_numpy())
            drawn.append({"level": level, "title": title, "effect": effect, "evidence": evidence, "found": found})
    data = model_data(study) | {
        "canvases": canvases,
        "maps": drawn,
        "means": [[label, packed(points)] for label, points in means.items()],
    }
    tests = tests.assign(unit=tests.unit.replace(study.space.unit, unit_name(study)), found=tests.p_corrected < ALPHA)
    whole = tests.level.isin(["size", "shape"])
    levels = tests[~whole].groupby(["level", "object"], sort=False)
    nodes = tests[tests.found & ~whole & ~tests.level.isin(["point", "boundary"])]
    return render(
        "comparison.html",
        data=data,
        study=study.summary,
        summary=summary,
        unit=unit_name(study),
        overall=tests[whole],
        pairs=pairwise[pairwise.level.isin(["size", "shape"])] if len(pairwise) else pairwise,
        levels=levels.agg(tests=("p", "size"), found=("found", "sum"), least=("p_corrected", "min")).reset_index(),
        nodes=nodes.sort_values("statistic", key=np.abs, ascending=False)[:MOST_LISTED],
    )
