"""The report of a comparison."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray, even_subset
from morphfield.report.maps import maps_data, means_data
from morphfield.report.page import render
from morphfield.report.privacy import individuals_shown
from morphfield.study.canvas import Canvas
from morphfield.study.findings import ALPHA
from morphfield.study.study import Study

MOST_LISTED = 40
MOST_TABLE_ROWS = 200
MOST_CONTRASTS_DRAWN = 15
MOST_INDIVIDUALS_DRAWN = 300
WHOLE = ("size", "area", "volume", "shape", "spread", "asymmetry")


def comparison_page(
    study: Study,
    canvas: Canvas,
    summary: dict[str, Any],
    tests: pd.DataFrame,
    pairwise: pd.DataFrame,
    regions: pd.DataFrame,
    tables: Mapping[tuple[str, str], pd.DataFrame],
    means: Mapping[str, Mapping[str, Mapping[str, FloatArray]]],
    change: dict[str, Any] | None,
    paper_table: pd.DataFrame,
) -> str:
    """Returns the HTML of a comparison's report.

    `tables` are by test and contrast, and `means` by level, test and case.
    """
    relative = not study.has_size or study.model.size is not None
    titles = {
        "displacement": "displacement, size included",
        "point": "point, relative to size" if relative else "point",
    }
    contrasts = {entry["test"]: entry["contrasts"] for entry in summary["tests"]}

    def title(test: str, contrast: str) -> str:
        whole = f"the largest difference by {test}" if len(contrasts[test]) > 1 else contrasts[test][0]
        prefix = f"{test}, " if len(contrasts) > 1 and (contrast or len(contrasts[test]) == 1) else ""
        return prefix + (contrast or whole)

    drawn = {
        (test, title(test, contrast)): rows
        for (test, contrast), rows in tables.items()
        if contrast in ["", *contrasts[test][:MOST_CONTRASTS_DRAWN]]
    }
    shown = {
        level: [[test, means_data(cases)] for test, cases in means_by_test.items()]
        for level, means_by_test in means.items()
    }
    tests = tests.assign(unit=tests.unit.str.replace(study.space.unit, canvas.unit), found=tests.p_corrected < ALPHA)
    whole = tests.level.isin(WHOLE)
    plain = "p_plain" in tests
    counts: dict[str, Any] = {"tests": ("p", "size"), "found": ("found", "sum"), "least": ("p_corrected", "min")}
    if plain:
        counts["found_plain"] = ("p_corrected_plain", lambda p: (p < ALPHA).sum())
    nodes = tests[tests.found & ~whole & ~tests.level.isin(["point", "displacement", "boundary", *canvas.value_units])]
    if change:
        shown_as = individuals_shown([row[0] for row in change["rates"]], study.ids)
        change = change | {"rates": [[label, *row[1:]] for label, row in zip(shown_as, change["rates"], strict=True)]}
    data = maps_data(canvas, drawn, regions, titles)
    for entry in data["maps"]:
        entry["ofSeveral"] = entry["isWhole"] and len(contrasts[entry["test"]]) > 1
    by_peak = regions.set_index(["test", "level", "vertex"]).contrast
    for entry in data["regions"]:
        if len(contrasts[entry["test"]]) > 1:
            entry["direction"] += f" ({by_peak[entry['test'], entry['level'], entry['peak']]})"
    return render(
        "comparison.html",
        study.subjects.file,
        data=data | {"means": shown, "relative": relative, "adjusted": summary["adjusted"], "change": change},
        study=study.summary,
        summary=summary,
        titles=titles,
        atoms=canvas.atoms,
        plain=plain,
        table=paper_table.assign(unit=paper_table.unit.str.replace(study.space.unit, canvas.unit))[:MOST_TABLE_ROWS],
        table_is_cut=len(paper_table) > MOST_TABLE_ROWS,
        overall=tests[whole],
        pairs=pairwise[pairwise.level.isin(WHOLE)] if len(pairwise) else pairwise,
        levels=tests[~whole].groupby(["test", "level", "object"], sort=False).agg(**counts).reset_index(),
        nodes=nodes.sort_values("statistic", key=np.abs, ascending=False)[:MOST_LISTED],
    )


def change_data(
    time: str, groups: list[str], scans: pd.DataFrame, trajectories: pd.DataFrame, rates: pd.DataFrame
) -> dict[str, Any]:
    """Returns each group's line, some individuals' lines, and their rates of change."""
    measures = [name for name in trajectories if name not in {time, *groups}]

    def line(rows: pd.DataFrame) -> dict[str, Any]:
        name = ", ".join(f"{value:.4g}" if isinstance(value, float) else value for value in rows[groups].iloc[0])
        return {
            "name": name or "mean",
            "x": rows[time].tolist(),
            "y": [rows[measure].round(5).tolist() for measure in measures],
        }

    order = {level: number for number, level in enumerate(trajectories[time].unique())}
    scans = scans.sort_values(time, key=None if scans[time].dtype == float else lambda times: times.map(order))
    individuals = even_subset([rows for _, rows in scans.groupby(level=0)], MOST_INDIVIDUALS_DRAWN)
    table = rates.filter(like="_rate").round(9)
    return {
        "time": time,
        "measures": measures,
        "means": [line(rows) for _, rows in trajectories.groupby(groups, sort=False)]
        if groups
        else [line(trajectories)],
        "people": list(map(line, individuals)),
        "columns": [name.removesuffix("_rate") for name in table],
        "rates": [
            [id_, *(None if np.isnan(rate) else rate for rate in row)]
            for id_, row in table[:MOST_INDIVIDUALS_DRAWN].iterrows()
        ],
    }
