"""The figure of a shape's modules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from morphfield.errors import InputError
from morphfield.options.groups import TableLike
from morphfield.plot.labels import write_labels
from morphfield.plot.layouts import panels_from, sides_of
from morphfield.plot.panels import PALETTE, View, finish, result_of, styled


@styled
def modules(result: Any, views: Sequence[View] | None = None, ax: Any = None, wireframe: TableLike = None) -> Figure:
    """Draws the mean shape, with a colour for each module.

    Parameters
    ----------
    result
        The result of `covary` with `modules`, or its folder.
    views
        Sides such as "left" or "back", or directions to look from. By default the two broadest.
    ax
        Axes to draw on: one, or one for each view.
    wireframe
        A table of the landmarks to link. By default the study's.
    """
    result = result_of(result, "module_pairs", wireframe=wireframe)
    if not len(result.modules):
        raise InputError("this result has no modules; give covary `modules`")
    canvas, summary = result.canvas, result.summary
    names = pd.Index(list(summary["modules"]))
    numbers = names.get_indexer(result.modules.module)
    colours = to_rgba_array(PALETTE) if len(names) <= len(PALETTE) else mpl.colormaps["tab20"](range(len(names)))
    figure, panels = panels_from(canvas, canvas.mean.points, sides_of(canvas, canvas.view, views, ax, 2), ax)
    for panel in panels:
        panel.shape(canvas.mean.points, canvas.mean.cells, colours[numbers])
        panel.name_landmarks(canvas.mean.points)
    keys = [Patch(color=colour) for colour in colours[: len(names)]]
    panels[-1].ax.legend(keys, list(names), loc="upper left", bbox_to_anchor=(1, 1))
    title = f"Modules: covariance ratio {summary['covariance_ratio']:.2f}, p = {summary['p_modularity']:.2g}"
    finish(figure, [panel.ax for panel in panels], ax is None, title)
    write_labels(panels)
    return figure
