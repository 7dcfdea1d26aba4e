"""The figure of a study's tubes along their length."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.plot.complexes import distinct_colours
from morphfield.plot.panels import PLAIN, Frame, finish, grid_of, result_of, styled
from morphfield.study.canvas import Canvas
from morphfield.study.study import Study
from morphfield.study.tubes import profile_at


@styled
def tubes(study: Any, ax: Any = None) -> Figure:
    """Draws the radius, curvature and torsion along each tube, as the median and the 5th to 95th percentile.

    If there are several tubes, a new figure also shows which is which on the mean shape.

    Parameters
    ----------
    study
        A medial study of tubes, or its folder.
    ax
        Three axes to draw on.
    """
    study = result_of(study, "model")
    if not len(study.tubes):
        raise InputError("this study has no subjects with tubes; long, round shapes get them with `medial`")
    unit = Canvas.of(study).unit
    units = {"radius": unit, "curvature": f"per {unit}", "torsion": f"per {unit}"}
    figure, axes = grid_of(ax, 3, 1, aspect=0.25)
    by_tube = dict(list(study.tubes.groupby(["object", "figure"])))
    colours = dict(zip(by_tube, distinct_colours(len(by_tube)), strict=True))
    for (name, number), tube in by_tube.items():
        colour = colours[name, number]
        label = (f"{name}: " if study.complex else "") + (f"figure {number}" if number else "the main tube")
        median, low, high = (profile_at(tube, share) for share in (0.5, 0.05, 0.95))
        for subplot, measure in zip(axes, units, strict=True):
            subplot.fill_between(median.distance, low[measure], high[measure], color=colour, alpha=0.2, lw=0)
            subplot.plot(median.distance, median[measure], "o-", color=colour, ms=3, label=label)
    for subplot, measure in zip(axes, units, strict=True):
        subplot.set(ylabel=f"{measure} ({units[measure]})", xlim=axes[0].get_xlim())
    axes[-1].set_xlabel(f"distance from the tube's start ({unit})")
    if len(colours) > 1 and ax is None:
        _draw_key(figure, axes, study, colours)
    elif len(colours) > 1:
        axes[0].legend(loc="upper left", bbox_to_anchor=(1, 1))
    return finish(figure, axes, ax is None, "Along the tubes: the median, and the 5th to 95th percentile")


def _draw_key(figure: Figure, axes: list[Axes], study: Study, colours: dict[tuple[str, int], FloatArray]) -> None:
    """Moves the profiles to the left, and draws beside them the mean with each tube in its colour."""
    grid = figure.add_gridspec(3, 2, width_ratios=[2, 1])
    for row, subplot in enumerate(axes):
        subplot.set_subplotspec(grid[row, 0])
    canvas = Canvas.of(study)
    surface = canvas.surfaces["thickness"]
    painted = np.repeat(to_rgba_array(PLAIN), len(surface.points), axis=0)
    for (name, number), colour in colours.items():
        atoms = study.hierarchy.parents[name].tree.spans[number]
        is_of_tube = (surface.places >= atoms.start) & (surface.places < atoms.stop)
        painted[is_of_tube & (surface.objects == canvas.names.index(name))] = colour
    panel = Frame.around(canvas, [surface.points], [canvas.view]).panel(figure.add_subplot(grid[:2, 1]), canvas.view)
    panel.shape(surface.points, surface.cells, painted)
    legend = figure.add_subplot(grid[2, 1])
    legend.set_axis_off()
    legend.legend(*axes[0].get_legend_handles_labels(), loc="upper center", ncols=1 + len(colours) // 9)
