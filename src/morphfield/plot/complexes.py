"""A figure of a complex's objects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import hsv_to_rgb, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.options.declaration import check_choice
from morphfield.plot.layouts import panels_from, sides_of
from morphfield.plot.panels import PALETTE, View, finish, result_of, styled
from morphfield.study.canvas import Canvas

# The palette's last two, black and grey, would not show shading.
HUES = PALETTE[:6]


@styled
def objects(study: Any, hide: Sequence[str] = (), views: Sequence[View] | None = None, ax: Any = None) -> Figure:
    """Draws the mean of a complex with each object in a colour of its own, and a key to them.

    Parameters
    ----------
    study
        A study, or its folder.
    hide
        The names of objects to leave out, so that those behind them show.
    views
        Sides such as "left" or "back", or directions to look from. By default there are four views.
    ax
        Axes to draw on: one, or one for each view.
    """
    canvas = Canvas.of(result_of(study, "model"))
    hidden = [hide] if isinstance(hide, str) else list(hide)
    for name in hidden:
        check_choice("hide", name, canvas.names)
    shown = [number for number, name in enumerate(canvas.names) if name not in hidden]
    if not shown:
        raise InputError("`hide` names every object; leave at least one to draw")
    mean, colours = canvas.mean, distinct_colours(len(canvas.names))
    is_shown = np.isin(mean.objects, shown)
    cells = (np.cumsum(is_shown) - 1)[mean.cells[is_shown[mean.cells[:, 0]]]]
    figure, panels = panels_from(canvas, mean.points, sides_of(canvas, canvas.view, views, ax, 4), ax)
    for panel in panels:
        panel.shape(mean.points[is_shown], cells, colours[mean.objects[is_shown]])
    key = [Patch(color=colours[number]) for number in shown], [canvas.names[number] for number in shown]
    if ax is None:
        figure.legend(*key, loc="outside right center", ncols=1 + len(shown) // 25)
    else:
        panels[-1].ax.legend(*key, loc="center left", bbox_to_anchor=(1, 0.5))
    return finish(figure, [panel.ax for panel in panels], ax is None, "The objects of the mean shape")


def distinct_colours(count: int) -> FloatArray:
    """Returns colours (count, 4). Beyond the palette, steps of the golden angle keep the hues apart."""
    more = [hsv_to_rgb([0.382 * k % 1, *((0.5, 0.86) if k % 2 else (0.75, 0.56))]) for k in range(len(HUES), count)]
    return np.vstack([to_rgba_array(HUES), *map(to_rgba_array, more)])[:count]
