"""Several panels on one scale: a shape from several sides, or several shapes from one."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from morphfield.geometry.arrays import BoolArray, FloatArray, dots
from morphfield.plot.labels import write_labels
from morphfield.plot.panels import (
    INK,
    PAGE,
    PALETTE,
    PLAIN,
    Frame,
    Panel,
    View,
    add_caption,
    finish,
    grid_of,
    scale_of,
    view_of,
)
from morphfield.study.canvas import Canvas, Surface

MOST_PANELS = 12


def sides_of(
    canvas: Canvas, first: FloatArray, views: Sequence[View] | None, ax: Any, count: int
) -> list[tuple[str, FloatArray]]:
    """Returns captions and views: as asked, or `count` round the shape, or as many as the user has axes."""
    if views is not None and canvas.dim == 3:
        return [
            (side if isinstance(side, str) else "", view_of(canvas, side))
            for side in ([views] if isinstance(views, str) else views)
        ]
    if canvas.dim == 2:
        return [("", first)]
    around = [
        first,
        first * [[1], [-1], [-1]] if not canvas.oriented else canvas.view_from(-first[2]),
        *map(canvas.view_from, (first[1], -first[1])),
    ]
    return [(view_in_words(canvas, view), view) for view in around[: count if ax is None else np.size(ax)]]


def view_in_words(canvas: Canvas, view: FloatArray) -> str:
    """Returns words such as "from anterior-left", or nothing if the sides are not known."""
    sides = [name for name, direction in canvas.directions.items() if direction @ view[2] > 0.4]
    return f"from {'-'.join(reversed(sides))}" if sides else ""


def panels_from(
    canvas: Canvas, points: FloatArray, sides: list[tuple[str, FloatArray]], ax: Any
) -> tuple[Figure, list[Panel]]:
    """Returns a figure with an empty panel for each side, all to one scale that holds these points."""
    frame = Frame.around(canvas, [points], [view for _, view in sides])
    columns = 2 if len(sides) == 4 else len(sides)
    figure, axes = grid_of(ax, len(sides) // columns, columns, frame.aspect, PAGE if len(sides) > 1 else 5)
    return figure, [
        frame.panel(subplot, view, name, subplot is axes[-1]) for subplot, (name, view) in zip(axes, sides, strict=True)
    ]


def draw_map(
    canvas: Canvas,
    surface: Surface,
    values: FloatArray,
    signed: bool,
    sides: list[tuple[str, FloatArray]],
    ax: Any,
    title: str,
    label: str,
    marked: BoolArray | None = None,
    scale: ScalarMappable | None = None,
    numbered: Sequence[int] = (),
    caption: str = "",
) -> Figure:
    """Draws a surface from each side, coloured by `values`, with a line around what is `marked`.

    The vertices in `numbered` get the numbers from 1, wherever they are in sight.
    """
    figure, panels = panels_from(canvas, surface.points, sides, ax)
    scale = scale or scale_of(values, signed)
    for panel in panels:
        panel.shape(surface.points, surface.cells, values, scale, marked)
        panel.name_landmarks(surface.points)
        if len(numbered):
            numbers = [str(number) for number in range(1, len(numbered) + 1)]
            panel.marks(surface.points[list(numbered)], numbers, colour=INK, is_strong=True)
    add_caption(figure, ax is None, caption)
    finish(figure, [panel.ax for panel in panels], ax is None, title, scale, label)
    write_labels(panels)
    return figure


def draw_rows(
    canvas: Canvas,
    shapes: Sequence[tuple[str, FloatArray]],
    middle: FloatArray,
    columns: int,
    view: FloatArray,
    ax: Any,
    title: str,
    factor: float = 1,
    caption: str = "",
    ringed: int | None = None,
) -> Figure:
    """Draws the shapes to one scale, each coloured by how far it lies outside the `middle`, with any point `ringed`."""
    cells = canvas.mean.cells
    drawn = [middle + factor * (shape - middle) for _, shape in shapes]
    heights = [dots(shape - middle, canvas.mean.normals) for _, shape in shapes]
    frame = Frame.around(canvas, drawn, [view])
    figure, axes = grid_of(ax, ceil(len(shapes) / columns), columns, frame.aspect)
    scale, panels = scale_of(heights, True), []
    for subplot, (name, _), points, values in zip(axes, shapes, drawn, heights, strict=False):
        panel = frame.panel(subplot, view, name, subplot is axes[len(shapes) - 1])
        panels.append(panel)
        if not len(cells):
            panel.wireframe(middle, "#c3ccd5")
            panel.arrows(middle, points)
        elif canvas.dim == 2:
            panel.shape(middle, cells, colour="#b8c0c8")
        panel.shape(
            points,
            cells,
            values if len(cells) else None,
            scale,
            colour=PLAIN if len(cells) else PALETTE[0],
        )
        if ringed is not None:
            panel.ring(points[ringed])
    add_caption(figure, ax is None, caption)
    for spare in axes[len(shapes) :]:
        spare.set_axis_off()
    # The names go once, where there are the fewest arrows to hide.
    plainest = int(np.argmin([np.abs(points - middle).max() for points in drawn]))
    panels[plainest].name_landmarks(drawn[plainest])
    finish(figure, axes, ax is None, title, scale if len(cells) else None, f"outward ({canvas.unit})")
    write_labels(panels)
    return figure
