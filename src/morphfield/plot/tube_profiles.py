"""The figure of a study's tubes along their length."""

from __future__ import annotations

from itertools import cycle
from typing import Any

from matplotlib.figure import Figure

from morphfield.errors import InputError
from morphfield.plot.panels import PALETTE, finish, grid_of, result_of, styled
from morphfield.study.canvas import Canvas
from morphfield.study.tubes import profile_at


@styled
def tubes(study: Any, ax: Any = None) -> Figure:
    """Draws the radius, curvature and torsion along each tube, as the median and the 5th to 95th percentile.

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
    for ((name, number), tube), colour in zip(study.tubes.groupby(["object", "figure"]), cycle(PALETTE)):
        label = (f"{name}: " if study.complex else "") + (f"figure {number}" if number else "the main tube")
        median, low, high = (profile_at(tube, share) for share in (0.5, 0.05, 0.95))
        for subplot, measure in zip(axes, units, strict=True):
            subplot.fill_between(median.distance, low[measure], high[measure], color=colour, alpha=0.2, lw=0)
            subplot.plot(median.distance, median[measure], "o-", color=colour, ms=3, label=label)
    for subplot, measure in zip(axes, units, strict=True):
        subplot.set(ylabel=f"{measure} ({units[measure]})", xlim=axes[0].get_xlim())
    axes[-1].set_xlabel(f"distance from the tube's start ({unit})")
    if len(axes[0].lines) > 1:
        axes[0].legend(loc="upper left", bbox_to_anchor=(1, 1))
    return finish(figure, axes, ax is None, "Along the tubes: the median, and the 5th to 95th percentile")
