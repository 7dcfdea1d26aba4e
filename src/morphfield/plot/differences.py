"""Figures of how shapes differ."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.interpolate import RBFInterpolator

from morphfield.geometry.arrays import FloatArray, dots, lengths, rms_radius
from morphfield.options.declaration import check_choice
from morphfield.options.groups import TableLike
from morphfield.plot.labels import write_labels
from morphfield.plot.layouts import MOST_PANELS, draw_map, draw_rows, panels_from, sides_of
from morphfield.plot.panels import (
    ONE_SIDED,
    PALETTE,
    PLAIN,
    View,
    add_caption,
    canvas_of,
    finish,
    result_of,
    styled,
    view_of,
)
from morphfield.plot.shapes import checked_modes
from morphfield.registration.warp import farthest_first
from morphfield.study.findings import ALPHA, MOST_REGIONS, leading_level, peak_of
from morphfield.study.study import Study
from morphfield.wording import listed

# An exaggeration is chosen that makes the largest difference this share of the radius.
PLAIN_TO_SEE = 0.1
GRID_LINES = 24


def _exaggeration(requested: float | None, shapes: FloatArray) -> float:
    """Returns the requested factor, or else the largest round one that keeps differences within `PLAIN_TO_SEE`."""
    largest = float(lengths(shapes - shapes.mean(axis=0)).max() / rms_radius(shapes[0]))
    return requested or max(
        factor for factor in (1, 2, 3, 5, 10, 20) if factor == 1 or factor * largest <= PLAIN_TO_SEE
    )


def _exaggeration_in_words(factor: float) -> str:
    """Returns the line of a title that says how far differences are exaggerated, or nothing if they are not."""
    return "" if factor == 1 else f"\nDifferences are exaggerated × {factor:g}"


def _means_title(result: Any) -> str:
    """Returns what a result's means are of."""
    summary = result.summary
    if hasattr(result, "axes"):
        blocks = summary.get("drawn_modules")
        between = " and ".join(blocks) if blocks else f"shape and {listed(summary['against'], 3)}"
        return f"Shapes along the axes on which {between} covary"
    adjusted = f", adjusted for {listed(summary['adjusted'])}" if summary.get("adjusted") else ""
    return f"Mean shapes by {summary.get('tested', 'side')}{adjusted}"


@styled
def means(
    result: Any, exaggeration: float | None = None, view: View = None, ax: Any = None, wireframe: TableLike = None
) -> Figure:
    """Draws the adjusted means of groups or sides, or the shapes along the axes of covariation.

    Parameters
    ----------
    result
        The result of `compare`, `asymmetry` or `covary`, or its folder.
    exaggeration
        Multiplies their differences, but not the colours. By default, enough to see; the title gives it.
    view
        A side, or a direction to look from. By default, facing the largest difference.
    ax
        Axes for each surface. Outlines and landmarks are overlaid on one.
    wireframe
        A table of the landmarks to link. By default the study's.
    """
    result = result_of(result, "means", wireframe=wireframe)
    canvas = result.canvas
    shapes = list(result.means.items())[: 4 if hasattr(result, "axes") else MOST_PANELS]
    if hasattr(result, "axes") and not len(canvas.mean.cells):
        # The arrows of two axes would hide each other.
        shapes = shapes[:2]
    points = np.array([mean_points for _, mean_points in shapes])
    middle = points.mean(axis=0)
    factor = _exaggeration(exaggeration, points)
    title = _means_title(result) + _exaggeration_in_words(factor)
    # The finding of `covary` tells where the first axis changes the shape most.
    is_ringed = hasattr(result, "axes") and len(canvas.mean.cells)
    ringed = int(lengths(points[1] - points[0]).argmax()) if is_ringed else None
    caption = "A ring marks where axis 1 changes the shape most." if is_ringed else ""
    if canvas.dim == 3 and len(canvas.mean.cells):
        peak = int(np.abs(dots(points - middle, canvas.mean.normals)).max(axis=0).argmax())
        facing = (
            canvas.facing(canvas.mean, peak if ringed is None else ringed) if view is None else view_of(canvas, view)
        )
        caption = f"Colour is how far each lies outside their average, and is never exaggerated. {caption}".strip()
        columns = 2 if len(shapes) in {2, 4} else 3
        return draw_rows(canvas, shapes, middle, columns, facing, ax, title, factor, caption, ringed)
    points = middle + factor * (points - middle)
    figure, (panel,) = panels_from(canvas, np.vstack(points), [("", view_of(canvas, view))], ax)
    for mean_points, colour in zip(points, cycle(PALETTE)):
        panel.shape(mean_points, canvas.mean.cells, colour=colour)
        if not len(canvas.mean.cells) and len(shapes) > 2:
            panel.arrows(middle, mean_points, colour)
    if not len(canvas.mean.cells):
        if len(shapes) == 2:
            panel.arrows(points[0], points[1])
        title += "\nArrows lead from " + (f"{shapes[0][0]} to {shapes[1][0]}" if len(shapes) == 2 else "their average")
        panel.name_landmarks(middle)
    if ringed is not None:
        panel.ring(middle[ringed])
    add_caption(figure, ax is None, caption)
    panel.ax.legend(
        [Line2D([], [], color=colour) for colour in islice(cycle(PALETTE), len(shapes))],
        [name for name, _ in shapes],
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    finish(figure, [panel.ax], ax is None, title)
    write_labels([panel])
    return figure


@styled
def effect(
    result: Any,
    level: str | None = None,
    test: str | None = None,
    contrast: str | None = None,
    views: Sequence[View] | None = None,
    ax: Any = None,
    wireframe: TableLike = None,
) -> Figure:
    """Draws a map of an effect, with a line around where its corrected p is under 0.05.

    The first view faces its peak. Regions are numbered as in regions.csv, except on the map of one `contrast`.

    Parameters
    ----------
    result
        The result of `compare` or `asymmetry`, or its folder.
    level
        displacement, point, thickness, boundary or one of the study's values. By default the first that finds anything.
    test
        Which of several tested terms.
    contrast
        One of `result.pairwise.contrast`, where there are more than two groups.
    views
        Sides such as "left" or "back", or directions to look from. By default there are four views.
    ax
        Axes to draw on: one, or one for each view.
    wireframe
        A table of the landmarks to link. By default the study's.
    """
    result = result_of(result, "tests", wireframe=wireframe)
    canvas = result.canvas
    rows = result.tests if contrast is None else getattr(result, "pairwise", pd.DataFrame())
    if contrast is not None:
        check_choice("contrast", contrast, list(rows.contrast.unique()) if len(rows) else ["None"])
        rows = rows[rows.contrast == contrast]
    test = test or rows.test.iloc[0]
    check_choice("test", test, list(rows.test.unique()))
    rows = rows[rows.test == test]
    level = level or leading_level(canvas, rows)
    check_choice("level", level, canvas.maps_in(rows))
    surface, values = canvas.surfaces[level], canvas.values_on(level, rows)
    significant = (values.p_corrected < ALPHA).to_numpy()
    entries = [entry for entry in result.summary.get("tests", ()) if entry["test"] == test]
    contrasts = entries[0]["contrasts"] if entries else [result.summary["contrast"]]
    is_of_several = contrast is None and len(contrasts) > 1
    signed = not is_of_several and bool(values.low.notna().any())
    name = contrast or (contrasts[0] if len(contrasts) == 1 else f"largest difference by {test}")
    what = {"thickness": "thickness", "point": "shape", "boundary": "fine detail"}.get(level, "form")
    what = level if level in canvas.value_units else what
    title = f"Difference in {what}: {name}"
    regions = result.regions[(result.regions.test == test) & (result.regions.level == level)]
    numbered = list(regions.vertex[:MOST_REGIONS]) if contrast is None and len(surface.cells) else []
    unsigned = "difference" if level in canvas.value_units else "distance"
    label = canvas.labelled(canvas.ways_of(level)[1] if signed else unsigned, level)
    sides = sides_of(
        canvas, canvas.facing(surface, numbered[0] if numbered else peak_of(canvas, level, rows)), views, ax, 4
    )
    effects, scale = values.effect.fillna(0).to_numpy(), None
    if not signed:
        effects = np.abs(effects)
        scale = ScalarMappable(Normalize(0, effects.max() or 1), ONE_SIDED)
        ways = "larger difference, in either direction" if is_of_several else "longer move, in any direction"
        title += f"\nDarker is a {ways}"
    marks = "Black lines mark" if len(surface.cells) else "Thick rims mark"
    title += f"\n{marks} corrected p < 0.05" if significant.any() else "\nNo place has a corrected p < 0.05"
    caption = f"Numbers mark the regions that differ on the {level} map, as in regions.csv." if numbered else ""
    return draw_map(canvas, surface, effects, signed, sides, ax, title, label, significant, scale, numbered, caption)


@styled
def deformation(
    result: Any,
    mode: int = 1,
    exaggeration: float | None = None,
    view: View = None,
    ax: Any = None,
    wireframe: TableLike = None,
) -> Figure:
    """Draws a square grid under the thin-plate spline from one shape to another.

    In 3D the grid is the plane through the middle.

    Parameters
    ----------
    result
        A study, whose mean goes to +2 SD of a mode; or a result with means, whose first goes to its second.
    mode
        For a study, counting from 1.
    exaggeration
        Multiplies the difference. By default, enough to see; the title gives it.
    view
        A side, or a direction to look from.
    ax
        Axes to draw on.
    wireframe
        A table of the landmarks to link. By default the study's.
    """
    result = result_of(result, "means", "model", wireframe=wireframe)
    if isinstance(result, Study):
        names = ["mean", f"+2 SD of mode {mode}"]
        start = result.model.mean
        end = result.model.instance(2 * np.eye(checked_modes(result, [mode])[0])[-1])
    else:
        names = list(result.means)[:2]
        start, end = list(result.means.values())[:2]
    canvas = canvas_of(result)
    factor = _exaggeration(exaggeration, np.array([start, end]))
    rotation = view_of(canvas, view)
    end = start + factor * (end - start)
    flat = start @ rotation[:2].T
    knots = farthest_first(start, min(len(np.unique(start, axis=0)), 100))
    step = np.ptp(flat, axis=0).max() / (GRID_LINES - 4)
    lines = [
        np.arange(low - 2 * step, high + 3 * step, step)
        for low, high in zip(flat.min(axis=0), flat.max(axis=0), strict=True)
    ]
    across = [np.column_stack([np.linspace(lines[0][0], lines[0][-1], 100), np.full(100, y)]) for y in lines[1]]
    upright = [np.column_stack([np.full(100, x), np.linspace(lines[1][0], lines[1][-1], 100)]) for x in lines[0]]
    grid = np.array(across + upright) @ rotation[:2]
    kernel = "thin_plate_spline" if canvas.dim == 2 else "linear"
    spline = RBFInterpolator(
        start[knots] / step,
        (end - start)[knots],
        kernel=kernel,
        smoothing=1e-3 if not len(canvas.mean.cells) else 1,
        degree=1,
    )
    grid = grid + spline(grid.reshape(-1, canvas.dim) / step).reshape(grid.shape)
    figure, (panel,) = panels_from(canvas, np.vstack([end, *grid]), [("", rotation)], ax)
    panel.shape(end, canvas.mean.cells, colour=PLAIN if canvas.dim == 3 and len(canvas.mean.cells) else PALETTE[0])
    panel.ax.add_collection(LineCollection(list(grid @ rotation[:2].T), colors="#44505c", linewidths=0.4), False)
    title = f"From {names[0]} to {names[1]}{_exaggeration_in_words(factor)}"
    plane = " It lies in the plane through the middle." if canvas.dim == 3 else ""
    add_caption(figure, ax is None, f"The grid is square on the first shape, and bent to the second.{plane}")
    if not len(canvas.mean.cells):
        panel.arrows(start, end)
        panel.name_landmarks(end)
    finish(figure, [panel.ax], ax is None, title)
    write_labels([panel])
    return figure
