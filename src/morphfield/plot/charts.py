"""Figures of numbers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from morphfield.covariates.selection import as_text, column_of, several
from morphfield.errors import InputError
from morphfield.io.ids import subjects_named
from morphfield.options.declaration import check_choice
from morphfield.plot.panels import COLUMN, PALETTE, add_caption, bar_ticks, finish, grid_of, result_of, styled
from morphfield.plot.shapes import checked_modes
from morphfield.report.classification import gain_in_words, scores_in_words
from morphfield.study.canvas import Canvas
from morphfield.wording import listed

MOST_GROUPS = 16
MARKERS = "os^D"


def _draw_dots(ax: Axes, x: ArrayLike, y: ArrayLike, values: pd.Series | None) -> None:
    """Draws a dot for each subject. Numbers in `values` get a colour bar, and groups a legend."""
    x, y = np.asarray(x), np.asarray(y)
    style: dict[str, Any] = {"s": float(np.clip(2500 / len(x), 5, 24)), "linewidths": 0.3, "edgecolors": "white"}
    if values is None:
        ax.scatter(x, y, color=PALETTE[0], **style)
        return
    known = values.notna().to_numpy()
    handles = {} if known.all() else {"no value": ax.scatter(x[~known], y[~known], color="#c3ccd5", **style)}
    if values.nunique() > {"f": 5, "i": MOST_GROUPS, "u": MOST_GROUPS}.get(values.dtype.kind, np.inf):
        coloured = ax.scatter(x[known], y[known], c=values[known], **style)
        ax.figure.colorbar(coloured, ax=ax, label=str(values.name), ticks=bar_ticks(), shrink=0.8)
        return
    text = as_text(values)
    for k, level in enumerate(sorted(text.dropna().unique())):
        in_group = (text == level).to_numpy(dtype=bool, na_value=False)
        handles[level] = ax.scatter(
            x[in_group],
            y[in_group],
            color=PALETTE[k % len(PALETTE)],
            marker=MARKERS[k // len(PALETTE) % len(MARKERS)],
            **style,
        )
    ax.legend(
        list(handles.values()),
        list(handles),
        title=str(values.name),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=1 + len(handles) // MOST_GROUPS,
    )


def colouring(rows: pd.DataFrame, colour: str | ArrayLike) -> pd.Series:
    """Returns a value for each row, from a column's name, a Series by id, or values in the rows' order."""
    if isinstance(colour, str):
        return column_of(rows, colour, "`colour`")
    values = pd.Series(colour)
    name = "" if values.name is None else values.name
    # A Series with no index of its own is in the rows' order, even if the ids are numbers.
    if not isinstance(values.index, pd.RangeIndex):
        ids = pd.Index(subjects_named(list(map(str, values.index)), list(rows.index)))
        if ids.isna().all() or ids.dropna().has_duplicates:
            raise InputError(f"`colour` needs an index that names each subject once, such as {rows.index[0]}")
        return values.set_axis(ids)[ids.notna()].reindex(rows.index).rename(name)
    if len(values) != len(rows):
        raise InputError(f"`colour` has {len(values)} values for {len(rows)} subjects; give a Series indexed by id")
    return values.set_axis(rows.index).rename(name)


@styled
def scores(study: Any, x: int = 1, y: int = 2, colour: str | ArrayLike | None = None, ax: Axes | None = None) -> Figure:
    """Draws a dot for each subject on two modes. Both axes are on one scale, so distances between dots are true.

    Parameters
    ----------
    study
        A study, the result of `fit`, or the folder of one.
    x, y
        The modes, counting from 1.
    colour
        A column's name, a Series by id, or a value for each subject. By default the first column with a few groups.
    ax
        Axes to draw on.
    """
    study = result_of(study, "model").need_subjects("a plot of scores")
    rows, model = study.subjects.loc[list(study.ids)], study.model
    if colour is None:
        colour = next((name for name in study.covariates if 1 < rows[name].nunique() <= min(8, len(rows) // 2)), None)
    numbers = checked_modes(study, [x, min(y, len(model.variances)) if y == 2 else y])
    unit = Canvas.of(study).unit
    figure, (panel,) = grid_of(ax, 1, 1, 0.72, 5)
    values = study.scores_unscaled.to_numpy()[:, np.subtract(numbers, 1)] / np.sqrt(len(model.mean))
    _draw_dots(panel, values[:, 0], values[:, 1], None if colour is None else colouring(rows, colour))
    across, up = (f"mode {k}, {model.variance_shares[k - 1]:.0%} (root mean square, {unit})" for k in numbers)
    panel.set(xlabel=across, ylabel=up, aspect=1, adjustable="datalim")
    panel.locator_params(nbins=5)
    return finish(figure, [panel], ax is None, "Scores")


@styled
def quality(study: Any, ax: Any = None) -> Figure:
    """Draws compactness, generalisation and specificity against the number of modes.

    Parameters
    ----------
    study
        A study, or its folder.
    ax
        Three axes to draw on.
    """
    study = result_of(study, "model")
    curves, unit = study.quality, Canvas.of(study).unit
    figure, axes = grid_of(ax, 1, 3, 0.9)
    for panel, (name, values), power in zip(axes, curves.items(), ("²", "", ""), strict=True):
        panel.plot(values, "o-", color=PALETTE[0], ms=3)
        panel.set(xlabel="modes", ylabel=f"{name} ({unit}{power})", ylim=(0, 1.1 * values.max()))
        panel.locator_params("x", integer=True)
    return finish(figure, axes, ax is None, "Quality of the model")


@styled
def trajectories(comparison: Any, measures: Sequence[str] | None = None, ax: Any = None) -> Figure:
    """Draws the course that the model expects of each group.

    Parameters
    ----------
    comparison
        The result of `compare` on a column that changes within individuals, or its folder.
    measures
        Columns of `comparison.trajectories`. By default the first three.
    ax
        Axes for each measure.
    """
    comparison = result_of(comparison, "trajectories")
    table = comparison.trajectories
    if table.empty:
        raise InputError(
            "no tested column changes within individuals, so there are no trajectories; compare with `within`"
        )
    time, groups = comparison.summary["change"]["time"], comparison.summary["change"]["groups"]
    known = [name for name in table if name not in {time, *groups}]
    measures = several(measures) or known[:3]
    figure, axes = grid_of(ax, 1, len(measures), 0.95)
    for panel, name in zip(axes, measures, strict=True):
        check_choice("measures", name, known)
        for (key, rows), colour in zip(table.groupby(groups, sort=False) if groups else [((), table)], cycle(PALETTE)):
            panel.plot(
                rows[time],
                rows[name],
                color=colour,
                lw=1.8,
                label=", ".join(f"{x:.4g}" if isinstance(x, float) else x for x in key),
            )
        unit = "SD" if name.startswith("mode") else comparison.canvas.unit + {"area": "²", "volume": "³"}.get(name, "")
        panel.set(xlabel=time, ylabel=f"{name.replace('_', ' ')} ({unit})")
    if groups:
        axes[0].legend(title=", ".join(groups))
    return finish(figure, axes, ax is None, f"Expected change with {time}")


@styled
def predictions(classification: Any, ax: Axes | None = None) -> Figure:
    """Draws the ROC curve of each class, or held-out predictions of a number against the truth.

    Parameters
    ----------
    classification
        The result of `classify`, or its folder.
    ax
        Axes to draw on.
    """
    result = result_of(classification, "predictions")
    figure, (panel,) = grid_of(ax, 1, 1, 1, COLUMN + 0.6)
    summary = result.summary
    if result.curves:
        for (name, curve), colour in zip(result.curves.items(), cycle(PALETTE)):
            panel.plot(*curve, color=colour, label=name)
        panel.set(xlabel="false positive rate", ylabel="true positive rate")
        panel.legend(loc="lower right")
    else:
        rows = result.predictions.query("role == 'held out'")
        _draw_dots(panel, rows.observed.astype(float), rows.predicted, None)
        panel.set(xlabel=f"observed {summary['target']}", ylabel=f"predicted {summary['target']}")
    start = panel.get_xlim()[0]
    panel.axline((start, start), slope=1, color="#8794a1", lw=0.7, ls="--")
    if gain := gain_in_words(summary):
        add_caption(figure, ax is None, gain)
    return finish(figure, [panel], ax is None, scores_in_words(summary))


@styled
def asymmetry(result: Any, ax: Axes | None = None) -> Figure:
    """Draws a histogram of the individuals' asymmetries.

    Parameters
    ----------
    result
        The result of `asymmetry`, or its folder.
    ax
        Axes to draw on.
    """
    result = result_of(result, "individuals")
    figure, (panel,) = grid_of(ax, 1, 1, 0.7, COLUMN + 0.8)
    panel.hist(result.individuals.asymmetry, "auto", color=PALETTE[0], edgecolor="white")
    panel.axvline(result.summary["directional_asymmetry"], color=PALETTE[1], label="directional: shared by all")
    panel.set(xlabel="Procrustes distance between the sides", ylabel="individuals", xlim=(0, None))
    panel.locator_params("y", integer=True)
    panel.legend()
    return finish(figure, [panel], ax is None, "Asymmetry of each individual")


@styled
def covariation(result: Any, axis: int = 1, ax: Axes | None = None) -> Figure:
    """Draws each subject's two scores on one pair of axes.

    Parameters
    ----------
    result
        The result of `covary`, or its folder.
    axis
        Which pair of axes to draw, counting from 1.
    ax
        Axes to draw on.
    """
    result = result_of(result, "loadings")
    check_choice("axis", str(axis), list(map(str, result.axes.index)))
    figure, (panel,) = grid_of(ax, 1, 1, 0.9, COLUMN + 0.8)
    _draw_dots(panel, result.scores[f"against_{axis}"], result.scores[f"shape_{axis}"], None)
    up, across = result.summary.get("drawn_modules") or ("shape", listed(result.summary["against"], 3))
    panel.set(xlabel=f"score of {across}", ylabel=f"score of {up} (Procrustes distance)")
    p_value = result.module_pairs.p[up, across] if len(result.modules) else result.summary["p"]
    p = f", p = {p_value:.2g}" if axis == 1 else ""
    title = f"How {up} covaries with {across}\nAxis {axis}: r = {result.axes.correlation[axis]:.2f}{p}"
    return finish(figure, [panel], ax is None, title)
