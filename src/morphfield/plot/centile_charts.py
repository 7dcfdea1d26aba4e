"""A fitted subject on its centile charts."""

from __future__ import annotations

from typing import Any

from matplotlib.figure import Figure

from morphfield.errors import InputError
from morphfield.plot.panels import INK, finish, grid_of, result_of, styled

BAND, OUTSIDE = "#0072b2", "#b3400b"
COLUMNS = 3


@styled
def centiles(study: Any, subject: str | None = None, ax: Any = None) -> Figure:
    """Draws a subject and its earlier visits on the median and the central 50% and 95% of each measure.

    Parameters
    ----------
    study
        The result of `fit` with `adjust` or `site`, or its folder.
    subject
        The subject's id. By default the first subject is drawn.
    ax
        Three axes for every three measures.
    """
    found = result_of(study, "model").need_charts()
    subject = found.ids[0] if subject is None else subject
    if subject not in found.ids:
        raise InputError(f"the fit has no subject '{subject}'; its ids are in study.ids")
    charts = found.of(subject)
    figure, axes = grid_of(ax, max(-(-len(charts) // COLUMNS), 1), COLUMNS, aspect=0.9)
    for chart, panel in zip(charts, axes, strict=False):
        for low, high in (chart.curves[[0, 4]], chart.curves[[1, 3]]):
            panel.fill_between(found.steps, low, high, color=BAND, alpha=0.15, linewidth=0)
        panel.plot(found.steps, chart.curves[2], color=BAND, linewidth=1)
        panel.plot(*chart.visits.T, "o-", color=INK, markerfacecolor="white", markersize=3, linewidth=0.8)
        panel.plot(*chart.visits[-1], "o", color=OUTSIDE if chart.is_outside else INK, markersize=5)
        panel.set(title=chart.verdict, xlabel=found.axis, ylabel=chart.title)
        if not found.axis:
            panel.set_xticks([])
    for panel in axes[len(charts) :]:
        panel.set_axis_off()
    return finish(figure, axes, ax is None, subject)
