"""Figures of a study's stored measures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from morphfield.covariates.selection import several
from morphfield.errors import InputError
from morphfield.options.declaration import check_choice
from morphfield.plot.labels import write_labels
from morphfield.plot.panels import INK, PAGE, PALETTE, Frame, Label, Panel, finish, grid_of, result_of, styled
from morphfield.plot.shapes import draw_regions
from morphfield.report.constructs import Scene, constructs_drawn, measures_drawn, scene_of
from morphfield.report.measures import REACH, held_out_errors, unit_of, varied_shapes, with_unit
from morphfield.study.canvas import Canvas
from morphfield.study.study import Study

MOST_ROWS = 4
MODES_DRAWN = 6
ASPECT = 0.8


@styled
def measures(study: Any, measures: Sequence[str] | None = None, ax: Any = None) -> Figure:
    """Draws a row for each measure: how it is made, its values and error, and how it changes with size and the modes.

    Parameters
    ----------
    study
        A study with stored measures, the result of `fit` to one, or the folder of either.
    measures
        The names of the measures. By default the first four are drawn.
    ax
        Three axes for each measure.
    """
    study = result_of(study, "model")
    stored, canvas, mean = study.annotations, Canvas.of(study), study.model.mean
    if not stored.measures:
        raise InputError("the study has no stored measures; give them to update with `measures`")
    names = several(measures) or stored.measures[:MOST_ROWS]
    for name in names:
        check_choice("measures", name, stored.measures)
    figure, axes = grid_of(ax, len(names), 3)
    if ax is None:
        figure.set_size_inches(PAGE, 2.1 * len(names) + 0.3)
        axes[0].get_gridspec().set_width_ratios([1.6, 1, 1])  # type: ignore[union-attr]
    constructs, drawings = constructs_drawn(stored, mean), measures_drawn(stored, mean, canvas.view[0])
    on_mean = stored.measured(mean[None])[0]
    changes = {
        name: np.diff(stored.measured(ends), axis=0)[0] for name, ends in varied_shapes(study, MODES_DRAWN).items()
    }
    panels = []
    for row, name in enumerate(names):
        number, unit = stored.measures.index(name), unit_of(study, canvas, name)
        picture, spread, bars = axes[3 * row : 3 * row + 3]
        scene = scene_of(stored, canvas, constructs, drawings[number])
        panels.append(_draw_scene(picture, study, canvas, scene, with_unit(on_mean[number], unit)))
        _draw_spread(spread, study, name, unit)
        bars.barh(list(changes), [change[number] for change in changes.values()], color=PALETTE[0])
        bars.axvline(0, color=INK, lw=0.6)
        bars.set(title=f"From −{REACH} to +{REACH} SD", xlabel=f"change ({unit})")
        bars.invert_yaxis()
    finish(figure, axes, ax is None, "Measures")
    write_labels(panels)
    return figure


def _draw_scene(ax: Axes, study: Study, canvas: Canvas, scene: Scene, value: str) -> Panel:
    """Draws a measure and what it rests on, over the mean."""
    around = Frame.around(canvas, [scene.focus], [scene.view])
    middle, half = (around.low + around.high) / 2, 0.58 * ((around.high - around.low) / [1, ASPECT]).max()
    frame = Frame(canvas, middle - half * np.array([1, ASPECT]), middle + half * np.array([1, ASPECT]))
    panel = frame.panel(ax, scene.view, scene.measure.name)
    draw_regions(panel, study, [part.name for part in scene.parts if part.kind == "region"])
    for drawing in (scene.measure, *scene.parts[::-1]):
        is_measure, is_named = drawing is scene.measure, drawing is scene.measure or drawing.name in scene.named
        colour = {"measure": PALETTE[1], "landmark": INK, "region": INK}.get(drawing.kind, PALETTE[0])
        at, path = scene.view[:2] @ drawing.at, drawing.path @ scene.view[:2].T
        if len(path):
            ax.plot(*path.T, color=colour, lw=1.6 if is_measure else 0.9, zorder=4 + is_measure / 2)
        elif drawing.kind not in {"region", "measure"}:
            ax.scatter(at[0], at[1], 12 if is_named else 4, colour, edgecolors="white", linewidths=0.3, zorder=4.7)
        if drawing.kind == "plane":
            ax.fill(*path.T, color=colour, alpha=0.15, lw=0, zorder=3)
        if drawing.radius:
            ax.add_patch(Circle(tuple(at), drawing.radius, facecolor=(colour, 0.15), edgecolor=colour, zorder=3))
        if drawing.kind == "line":
            along = np.linspace(path[0], path[1], 41)
            in_frame = along[((along > frame.low) & (along < frame.high)).all(axis=1)]
            at = in_frame[len(in_frame) // 2] if len(in_frame) else at
        if is_named and ((at > frame.low) & (at < frame.high)).all():
            panel.labels.append(Label(value if is_measure else drawing.name, at, colour, is_measure))
    return panel


def _draw_spread(ax: Axes, study: Study, name: str, unit: str) -> None:
    """Draws each subject's value against its percentile, with any interval, and gives the leave-one-out error."""
    if study.shared:
        ax.set_axis_off()
        ax.text(0.5, 0.5, "A shared model\nholds no subjects.", ha="center", transform=ax.transAxes)
        return
    rows = study.subjects.loc[list(study.ids)].sort_values(name)
    values, errors = rows[name], held_out_errors(study, name)
    percentiles = 100 * (np.arange(len(rows)) + 0.5) / len(rows)
    if f"{name}_low" in rows:
        ax.hlines(percentiles, rows[f"{name}_low"], rows[f"{name}_high"], "#8794a1", lw=0.7)
    ax.scatter(values, percentiles, float(np.clip(600 / len(rows), 2, 12)), PALETTE[0], zorder=3)
    title = f"Mean {values.mean():.4g}, SD {values.std():.3g}" if len(rows) > 1 else ""
    if len(errors):
        title += f"\nleave-one-out error {errors.abs().mean():.2g} (n = {len(errors)})"
    ax.set(title=title, xlabel=f"{name} ({unit})", ylabel="percentile", ylim=(0, 100))
