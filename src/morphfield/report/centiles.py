"""The centile charts in the report of fitted subjects, laid out for the template to draw as SVG."""

from typing import Any

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.study.charts import Chart
from morphfield.study.study import Study

LEFT, RIGHT, TOP, BOTTOM = 46, 232, 6, 122


def centile_sheets(study: Study, ids: list[str]) -> list[dict[str, Any]]:
    """Returns what the page of each of these subjects shows, or nothing if the fit has no centiles."""
    charts = study.charts
    if charts is None:
        return []
    return [
        {
            "id": id_,
            "words": charts.words[charts.ids.index(id_)],
            "note": study.subjects.note[id_],
            "axis": charts.axis,
            "measures": len(charts.measures),
            "charts": [_laid_out(chart, charts.steps) for chart in charts.of(id_)],
        }
        for id_ in ids
    ]


def _laid_out(chart: Chart, steps: FloatArray) -> dict[str, Any]:
    visits = chart.visits[np.isfinite(chart.visits).all(axis=1)]
    across, up = _limits(np.append(steps, visits[:, 0])), _limits(np.append(chart.curves, visits[:, 1]))

    def placed(xs: FloatArray, ys: FloatArray) -> list[str]:
        points = zip(np.interp(xs, across, [LEFT, RIGHT]), np.interp(ys, up, [BOTTOM, TOP]), strict=True)
        return [f"{x:.1f},{y:.1f}" for x, y in points]

    lowest, low, median, high, highest = (placed(steps, curve) for curve in chart.curves)
    return {
        "chart": chart,
        "bands": [" ".join(lowest + highest[::-1]), " ".join(low + high[::-1])],
        "median": " ".join(median),
        "visits": placed(*visits.T),
        "across": _ticks(across, [LEFT, RIGHT]),
        "up": _ticks(up, [BOTTOM, TOP]),
    }


def _limits(values: FloatArray) -> list[float]:
    margin = 0.05 * np.ptp(values) or 1.0
    return [values.min() - margin, values.max() + margin]


def _ticks(limits: list[float], ends: list[int]) -> list[tuple[str, str]]:
    """Returns the label and the place of a few round values."""
    rough = (limits[1] - limits[0]) / 6
    power = 10 ** np.floor(np.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    values = step * np.arange(np.ceil(limits[0] / step), np.floor(limits[1] / step) + 1) + 0.0
    return [(f"{value:.6g}", f"{np.interp(value, limits, ends):.1f}") for value in values]
