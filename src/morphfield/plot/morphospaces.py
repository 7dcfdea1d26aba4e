"""The figure of a morphospace."""

from __future__ import annotations

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.spatial import ConvexHull, QhullError

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, dots
from morphfield.options.declaration import check_choice
from morphfield.options.groups import TableLike
from morphfield.plot.charts import MARKERS
from morphfield.plot.labels import MOST_LABELS, write_labels
from morphfield.plot.layouts import view_in_words
from morphfield.plot.panels import (
    INK,
    PAGE,
    PALETTE,
    PLAIN,
    Frame,
    Label,
    Panel,
    View,
    result_of,
    scale_of,
    styled,
    view_of,
)
from morphfield.report.morphospace import divisions_of
from morphfield.study.canvas import Canvas

MOST_NAMED = 60
# The plane is as wide as this many of the shapes along its axes.
TILES = 5
FAINT, BRANCH = "#c3ccd5", "#5d6b7a"


@styled
def morphospace(
    result: Any,
    x: int = 1,
    y: int = 2,
    space: str = "principal",
    colour: str | None = None,
    names: bool | None = None,
    view: View = None,
    ax: Axes | None = None,
    wireframe: TableLike = None,
) -> Figure:
    """Draws the subjects on two axes of one scale, with hulls, any tree, and the shapes along the axes.

    Parameters
    ----------
    result
        The result of `morphospace`, or its folder.
    x, y
        The axes, counting from 1.
    space
        "principal", or "canonical" for the held-out canonical scores of groups that are told apart.
    colour
        "group" or "cluster". By default the first that the result has.
    names
        Whether to name the subjects. By default they are named if they are few, and nothing else is.
    view
        A side, or a direction from which to look at the shapes.
    ax
        Axes to draw on. The shapes go below them and to their left.
    wireframe
        A table of the landmarks to link. By default the study's.
    """
    result = result_of(result, "directions", wireframe=wireframe)
    check_choice("space", space, ["principal", "canonical"])
    axes, divisions = result.axes[result.axes.space == space], divisions_of(result.subjects)
    if axes.empty:
        raise InputError("no groups were told apart in held-out subjects, so there are no canonical variates to draw")
    if x == y or not (1 <= x <= len(axes) and 1 <= y <= len(axes)):
        raise InputError(f"`x` and `y` take two different axes, which are numbered from 1 to {len(axes)}")
    if colour is not None and colour not in divisions:
        raise InputError(f"`colour` is '{colour}'; use 'group' after `groups`, or 'cluster' after `clusters`")
    columns = list(axes.index[[x - 1, y - 1]])
    scores = result.subjects[columns].to_numpy()
    low, high = scores.min(axis=0), scores.max(axis=0)
    width = 1.25 * max(high - low)
    half = np.array([width, np.clip(1.25 * (high - low)[1], 0.6 * width, width)]) / 2
    frame = Frame(result.canvas, (low + high) / 2 - half, (low + high) / 2 + half)
    is_new_figure, ax = ax is None, ax or _new_axes(frame.aspect)
    ax.set(xlim=(frame.low[0], frame.high[0]), ylim=(frame.low[1], frame.high[1]), aspect=1)
    ax.set(xlabel=axes.title[columns[0]], ylabel=axes.title[columns[1]])
    for line in (ax.axhline, ax.axvline):
        line(0, color=FAINT, lw=0.5, zorder=0)
    panel = Panel(frame, ax, np.eye(2))
    _draw_subjects(panel, scores, divisions[colour] if colour else next(iter(divisions.values()), None))
    has_tree = result.nodes is not None and space == "principal"
    named = {}
    colour = colour or next(iter(divisions), None)
    # Among the hulls of groups, the clusters' representatives would seem to stand for the groups.
    representatives = result.summary.get("representatives", ()) if colour != "group" else ()
    for id_ in representatives:
        named[id_] = scores[result.subjects.index.get_loc(id_)]
        ax.scatter(named[id_][0], named[id_][1], 70, facecolors="none", edgecolors=INK, linewidths=0.8, zorder=4)
    if has_tree:
        named |= _draw_tree(ax, result.nodes, columns, result.summary["species"])
    if names or (names is None and len(scores) <= MOST_NAMED and not (divisions or has_tree)):
        named |= dict(zip(result.subjects.index[:MOST_LABELS], scores, strict=False))
    panel.labels.extend(Label(name, at) for name, at in named.items())
    _draw_shapes(panel, result, columns, low, high, view_of(result.canvas, view))
    write_labels([panel])
    figure = ax.get_figure(root=True)
    assert figure is not None
    if is_new_figure:
        kind = {"principal": "principal components", "canonical": "held-out canonical variates"}[space]
        by = f", by {colour}" if colour else ""
        figure.suptitle(f"Morphospace: {len(scores):,} subjects on {kind}{by}", y=1 - 0.08 / figure.get_figheight())
        caption = _caption(result.canvas, view_of(result.canvas, view), bool(representatives), has_tree)
        figure.supxlabel(fill(caption, int(16 * PAGE)), size=8)
    return figure


def _caption(canvas: Canvas, view: FloatArray, has_rings: bool, has_tree: bool) -> str:
    """Returns sentences that explain the small shapes and the marks."""
    words = ["The small shapes lie at those scores, and are not exaggerated."]
    if side := view_in_words(canvas, view):
        words.append(f"They are seen {side}.")
    if not len(canvas.mean.cells):
        words.append("Strokes lead from the mean.")
    else:
        words.append("Red lies outside the mean, and blue inside." if canvas.dim == 3 else "Grey is the mean.")
    if has_rings:
        words.append("Rings mark the clusters' representatives.")
    if has_tree:
        words.append("Lines are the tree, and a square is its root.")
    return " ".join(words)


def _new_axes(aspect: float) -> Axes:
    """Returns the axes of a new figure, with room for the shapes below them and to their left."""
    from matplotlib import pyplot

    left, below, side = 1.8, 1.8, PAGE - 1.95
    height = below + aspect * side + 0.35
    figure = pyplot.figure(figsize=(PAGE, height), dpi=120)
    return figure.add_axes((left / PAGE, below / height, side / PAGE, aspect * side / height))


def _draw_subjects(panel: Panel, scores: FloatArray, division: pd.Categorical | None) -> None:
    """Draws a dot for each subject, and each group's hull and name."""
    style: dict[str, Any] = {"s": float(np.clip(2500 / len(scores), 2, 22)), "linewidths": 0, "zorder": 3}
    if len(scores) > 1000:
        style |= {"alpha": 0.5, "rasterized": True}
    if division is None:
        panel.ax.scatter(*scores.T, color=PALETTE[0], **style)
        return
    if len(ungrouped := scores[division.codes < 0]):
        panel.ax.scatter(ungrouped[:, 0], ungrouped[:, 1], style["s"], BRANCH, marker="x", linewidths=0.8, zorder=3)
        panel.labels.append(Label("no group", ungrouped[ungrouped[:, 1].argmax()], BRANCH))
    for k, name in enumerate(division.categories):
        members, colour = scores[division.codes == k], PALETTE[k % len(PALETTE)]
        try:
            corners = members[ConvexHull(members).vertices]
        except QhullError:  # They lie on a line.
            corners = members
        panel.ax.fill(*corners.T, facecolor=(colour, 0.12), edgecolor=colour, lw=0.6)
        panel.ax.scatter(*members.T, color=colour, marker=MARKERS[k // len(PALETTE) % len(MARKERS)], **style)
        panel.labels.append(Label(name, corners[corners[:, 1].argmax()], colour, is_strong=True))


def _draw_tree(ax: Axes, nodes: pd.DataFrame, columns: list[str], tips: int) -> dict[str, FloatArray]:
    """Draws the branches and ancestors, with a square for the root. Returns the places of the tips, if they are few."""
    places = nodes[columns].to_numpy()
    branches = np.stack([places[:-1], places[nodes.parent.to_numpy()[:-1]]], axis=1)
    ax.add_collection(LineCollection(list(branches), colors=BRANCH, linewidths=0.7, zorder=2), False)
    ax.scatter(places[tips:, 0], places[tips:, 1], s=6, color=BRANCH, linewidths=0, zorder=2)
    ax.scatter(places[-1, 0], places[-1, 1], 22, BRANCH, marker="s", zorder=4)
    return dict(zip(nodes.index[:tips], places, strict=False)) if tips <= MOST_LABELS else {}


def _draw_shapes(
    plane: Panel, result: Any, columns: list[str], low: FloatArray, high: FloatArray, view: FloatArray
) -> None:
    """Draws shapes beside each axis, to one scale, from the `low` to the `high` score of the subjects."""
    canvas, ax = result.canvas, plane.ax
    spans = plane.frame.high - plane.frame.low
    tile = spans[0] / (TILES + 1)
    stops = [
        (axis, score)
        for axis in (0, 1)
        for score in np.linspace(low[axis], high[axis], int(np.clip(1 + (high - low)[axis] // tile, 1, TILES)))
    ]
    shapes = [result.shape_at(**{columns[axis]: score}) for axis, score in stops]
    heights = [dots(shape - result.mean, canvas.mean.normals) for shape in shapes]
    frame, scale, cells = Frame.around(canvas, shapes, [view]), scale_of(heights, True), canvas.mean.cells
    # The ticks and the title of an axis take about this much, in inches.
    margins = np.array([0.72, 0.5]) * ax.figure.dpi / ax.bbox.width * spans[0]
    for (axis, score), points, values in zip(stops, shapes, heights, strict=True):
        corner = plane.frame.low - margins - tile
        corner[axis] = score - tile / 2
        inset = ax.inset_axes((corner[0], corner[1], tile, tile), transform=ax.transData)
        panel = frame.panel(inset, view, bar=False, letters=False)
        inset.patch.set_visible(False)
        if len(cells) and canvas.dim == 3:
            panel.shape(points, cells, values, scale)
        elif len(cells):
            panel.shape(result.mean, cells, colour=FAINT)
            panel.shape(points, cells, colour=PLAIN)
        else:
            panel.wireframe(result.mean, FAINT)
            panel.wireframe(points, PALETTE[0])
            steps = np.stack([result.mean, points], axis=1) @ view[:2].T
            inset.add_collection(LineCollection(list(steps), colors=BRANCH, linewidths=0.6), False)
            inset.scatter(steps[:, 1, 0], steps[:, 1, 1], s=4, color=PALETTE[0], linewidths=0, zorder=3)
