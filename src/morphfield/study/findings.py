"""Where a test found something, as a table of regions and in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from morphfield.grooming.subject import UNKNOWN_UNIT
from morphfield.study.canvas import Canvas
from morphfield.wording import counted

ALPHA = 0.05
# On one map, in a page or a figure.
MOST_REGIONS = 30
REGION_COLUMNS = [
    "test",
    "level",
    "object",
    "direction",
    "where",
    "share",
    "effect",
    "low",
    "high",
    "p_corrected",
    "place",
    "contrast",
    "region",
    "vertex",
]


def figure(value: float, digits: int = 3) -> str:
    """Returns a number as text, to about this many significant digits. A missing one is empty."""
    if pd.isna(value):
        return ""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def regions_of(canvas: Canvas, tests: pd.DataFrame, pairs: pd.DataFrame | None = None) -> pd.DataFrame:
    """Returns each connected patch with a corrected p under 0.05 and one sign, and its peak. The surest come first.

    `region` numbers them from 1 on each map. Where a test has several contrasts in `pairs`, a peak has the effect
    and direction of the largest there.
    """
    rows = []
    for test, test_rows in tests.groupby("test", sort=False):
        for level in canvas.maps_in(test_rows):
            surface, values = canvas.surfaces[level], canvas.values_on(level, test_rows)
            effects = values.effect.to_numpy()
            signs = np.where(values.p_corrected < ALPHA, np.sign(effects), 0)
            edges = np.column_stack([surface.cells.ravel(), np.roll(surface.cells, 1, axis=1).ravel()])
            edges = edges[signs[edges[:, 0]] == signs[edges[:, 1]]]
            pieces = connected_components(
                sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), (len(signs),) * 2), directed=False
            )[1]
            regions: list[dict[str, Any]] = []
            for piece in np.unique(pieces[signs != 0]):
                inside = np.flatnonzero(pieces == piece)
                peak = int(inside[np.abs(effects[inside]).argmax()])
                top = _largest_contrast(values.iloc[peak], pairs)
                negative, positive = canvas.ways_of(level)
                direction = positive if top["effect"] > 0 else negative
                regions.append(
                    top
                    | {
                        "test": test,
                        "direction": direction if pd.notna(top["low"]) else "apart",
                        "where": canvas.place_in_words(surface, peak),
                        "share": surface.areas[inside].sum()
                        / surface.areas[surface.objects == surface.objects[peak]].sum(),
                        "p_corrected": values.p_corrected.iloc[inside].min(),
                        "vertex": peak,
                    }
                )
            regions.sort(key=lambda row: (row["p_corrected"], -abs(row["effect"])))
            rows += [row | {"region": number} for number, row in enumerate(regions, 1)]
    return pd.DataFrame(rows, columns=REGION_COLUMNS)


def _largest_contrast(row: pd.Series, pairs: pd.DataFrame | None) -> dict[str, Any]:
    """Returns the row of the largest contrast at the place of a test's row, or that row if the test has only one."""
    if pairs is not None and len(pairs):
        there = pairs[pairs.place == row.place]
        there = there[(there.test == row.test) & (there.level == row.level) & (there.object == row.object)]
        row = there.loc[there.effect.abs().idxmax()] if len(there) else row
    return dict(row)


def peak_of(canvas: Canvas, level: str, rows: pd.DataFrame) -> int:
    """Returns the vertex with the largest effect among those with the smallest corrected p."""
    values = canvas.values_on(level, rows)
    return int(np.lexsort((-values.effect.abs(), values.p_corrected))[0])


def leading_level(canvas: Canvas, rows: pd.DataFrame) -> str:
    """Returns the level to show first: true displacements, unless only another map finds anything."""
    levels = [level for level in canvas.maps_in(rows) if level not in canvas.value_units]
    return next((level for level in levels if rows.p_corrected[rows.level == level].min() < ALPHA), levels[0])


def _region_in_words(canvas: Canvas, region: pd.Series, rows: pd.DataFrame) -> str:
    """Returns where a region lies, with its number on the map if it has one. A landmark goes by its name alone."""
    if "region" not in region or not len(canvas.mean.cells):
        return str(region["where"])
    name = f"{region.level} map" if len(canvas.maps_in(rows)) > 1 else "map"
    return f"in region {region.region} of the {name}, {region['where']}"


def comparison_in_words(canvas: Canvas, rows: pd.DataFrame, regions: pd.DataFrame, contrasts: Sequence[str]) -> str:
    """Returns the finding of one test in words, from its rows and regions."""
    test = rows.test.iloc[0]
    whole = rows.drop_duplicates("level").set_index("level")
    p = whole.p_corrected["shape"]
    level = leading_level(canvas, rows)
    level_regions = regions[(regions.test == test) & (regions.level == level)]
    words = [f"Overall shape {'differs' if p < ALPHA else 'was not found to differ'} by {test} (p = {p:.2g})."]
    if len(level_regions):
        top = level_regions.iloc[0]
        contrast = contrasts[0] if len(contrasts) == 1 else f"{top.contrast}, the largest contrast there"
        interval = (
            f"95% interval {' to '.join(figure(x, 2) for x in sorted(abs(top[['low', 'high']])))}, "
            if top.low * top.high > 0
            else ""
        )
        kind, peak = ("other region", " at its peak") if len(canvas.mean.cells) else ("other landmark", "")
        others = (
            f"; {counted(len(level_regions) - 1, f'{kind} differs', f'{kind}s differ')} too"
            if len(level_regions) > 1
            else ""
        )
        words.append(
            f"The clearest difference is {_region_in_words(canvas, top, rows)}: "
            f"{figure(abs(top.effect), 2)} {canvas.unit} {top.direction}{peak} "
            f"({contrast}; {interval}corrected p = {top.p_corrected:.2g}){others}."
        )
        if p >= ALPHA:
            words.append(
                "A difference in one small place adds little to the overall test, which averages over all places."
            )
    elif p < ALPHA:
        words.append(
            "No single place passes the correction for testing them all, so the difference is spread thinly over many."
        )
    else:
        words.append(
            "Nor does any single place. That does not show that there is no difference, only that these data do "
            "not reveal one."
        )
    size = next((name for name in ("volume", "area", "size") if name in whole.index), "size")
    if size in whole.index and len(canvas.names) == 1 and whole.p_corrected[size] < ALPHA and len(contrasts) == 1:
        row = whole.loc[size]
        words.append(
            f"The {size} is {figure(abs(row.effect))} {row.unit.replace(UNKNOWN_UNIT, canvas.unit)} "
            f"{'larger' if row.effect > 0 else 'smaller'} ({contrasts[0]}; p = {row.p_corrected:.2g})."
        )
    words += [_values_in_words(canvas, name, rows, regions, contrasts) for name in canvas.value_units]
    return " ".join(filter(None, words))


def _values_in_words(
    canvas: Canvas, level: str, rows: pd.DataFrame, regions: pd.DataFrame, contrasts: Sequence[str]
) -> str:
    """Returns a sentence on where one of the stored values differs, or nothing if it was not tested."""
    effects = rows.effect[rows.level == level]
    found = regions[(regions.test == rows.test.iloc[0]) & (regions.level == level)]
    gaps = int(effects.isna().sum())
    untested = f" At {counted(gaps, 'point')}, too few subjects have it for a test." if gaps else ""
    if not len(found):
        return f"The {level} was not found to differ at any place.{untested}" if len(effects) else ""
    top = found.iloc[0]
    amount = f"{figure(abs(top.effect), 2)} {canvas.unit_of(level)}".strip()
    contrast = contrasts[0] if len(contrasts) == 1 else f"{top.contrast}, the largest contrast there"
    return (
        f"The {level} differs most clearly {_region_in_words(canvas, top, rows)}: "
        f"{amount} {top.direction} at its peak "
        f"({contrast}; corrected p = {top.p_corrected:.2g}).{untested}"
    )
