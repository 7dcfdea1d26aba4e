"""Figures of a model, and of what lies on its mean."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from morphfield.errors import InputError
from morphfield.geometry.arrays import lengths
from morphfield.options.declaration import check_choice
from morphfield.options.groups import TableLike
from morphfield.plot.labels import write_labels
from morphfield.plot.layouts import MOST_PANELS, draw_map, draw_rows, panels_from, sides_of
from morphfield.plot.panels import (
    INK,
    PALETTE,
    PLAIN,
    Panel,
    View,
    finish,
    grid_of,
    result_of,
    scale_of,
    styled,
    view_of,
)
from morphfield.report.constructs import constructs_drawn, painted_share
from morphfield.study.canvas import Canvas
from morphfield.study.study import Study

PAINTED = LinearSegmentedColormap.from_list("painted", [PLAIN, "#5fc4a5"])


@styled
def mean(study: Any, ax: Any = None, views: Sequence[View] | None = None, wireframe: TableLike = None) -> Figure:
    """Draws the mean shape, coloured by how far each place varies.

    Parameters
    ----------
    study
        A study, or its folder.
    ax
        Axes to draw on: one, or one for each view.
    views
        Sides such as "left" or "back", or directions to look from. By default the two broadest.
    wireframe
        A table of the landmarks to link. By default the study's.
    """
    study = result_of(study, "model", wireframe=wireframe)
    canvas = Canvas.of(study)
    spread = np.sqrt((lengths(study.model.gaussian.factor.reshape(study.model.modes.shape)) ** 2).sum(axis=0))
    return draw_map(
        canvas,
        canvas.mean,
        spread,
        False,
        sides_of(canvas, canvas.view, views, ax, 2),
        ax,
        "Mean shape",
        f"variation, SD ({canvas.unit})",
    )


@styled
def modes(
    study: Any,
    modes: int | Sequence[int] = 3,
    sd: float = 2,
    view: View = None,
    ax: Any = None,
    wireframe: TableLike = None,
) -> Figure:
    """Draws the main ways in which shape varies, a row each, on one colour scale.

    Parameters
    ----------
    study
        A study, or its folder.
    modes
        How many, or their numbers from 1.
    sd
        How many standard deviations to go each way.
    view
        A side, or a direction to look from.
    ax
        Three axes for each mode.
    wireframe
        A table of the landmarks to link. By default the study's.
    """
    study = result_of(study, "model", wireframe=wireframe)
    canvas, model = Canvas.of(study), study.model
    numbers = checked_modes(study, range(1, min(modes, len(model.variances)) + 1) if isinstance(modes, int) else modes)
    shapes = [
        (
            f"{score:+g} SD".replace("-", "−") if score else f"Mode {k} ({model.variance_shares[k - 1]:.0%})",
            model.instance(score * np.eye(k)[-1]),
        )
        for k in numbers
        for score in (-sd, 0, sd)
    ]
    return draw_rows(canvas, shapes, model.mean, 3, view_of(canvas, view), ax, "Modes of variation")


def checked_modes(study: Study, numbers: Sequence[int]) -> Sequence[int]:
    """Returns the numbers, which count from 1, or raises an error if the study lacks such a mode."""
    if not numbers or not all(1 <= k <= len(study.model.variances) for k in numbers):
        raise InputError(f"the modes are numbered from 1 to {len(study.model.variances)}")
    return numbers


@styled
def thickness(study: Any, views: Sequence[View] | None = None, ax: Any = None) -> Figure:
    """Draws the cohort's mean thickness on its medial model. Outlines also get their profile, atom by atom.

    Parameters
    ----------
    study
        A medial study, or its folder.
    views
        Sides such as "left" or "back", or directions to look from. By default the two broadest.
    ax
        Axes to draw on: one, or one for each view. Outlines then get no profile.
    """
    study = result_of(study, "model")
    values = np.concatenate([medial.mean_thickness for medial in study.medial_models.values()])
    canvas = Canvas.of(study)
    surface, label = canvas.surfaces["thickness"], f"thickness ({canvas.unit})"
    if study.dim == 3 or ax is not None:
        return draw_map(
            canvas, surface, values, False, sides_of(canvas, canvas.view, views, ax, 2), ax, "Mean thickness", label
        )
    figure, (left, right) = grid_of(None, 1, 2)
    draw_map(canvas, surface, values, False, [("", canvas.view)], left, "Mean shape and its atoms", label)
    for (name, medial), parent, colour in zip(
        study.medial_models.items(), study.hierarchy.parents.values(), cycle(PALETTE), strict=False
    ):
        chain = parent.tree.main
        thicknesses = 2 * medial.atoms.radii
        left.add_collection(
            LineCollection(
                list(np.stack([chain.spoke_hubs, chain.spoke_hubs + chain.spokes], axis=1)),
                colors="#8794a1",
                linewidths=0.5,
            ),
            False,
        )
        left.plot(*chain.atoms.hubs.T, ".-", color=INK, lw=0.7, ms=3)
        for k in (0, chain.columns - 1):
            left.annotate(
                parent.tree.atom_names[k], tuple(chain.atoms.hubs[k]), (3, 3), textcoords="offset points", size=7
            )
        right.fill_between(
            range(chain.columns), *np.quantile(thicknesses, [0.05, 0.95], axis=0), color=colour, alpha=0.2, lw=0
        )
        right.plot(thicknesses.mean(axis=0), "o-", color=colour, ms=3, label=name)
    right.set(xlabel="atom", ylabel=label, title="Mean, and 5th to 95th percentile", ylim=(0, None))
    right.locator_params("x", integer=True)
    right.xaxis.set_major_formatter("0_{x:.0f}")
    if study.complex:
        right.legend()
    return finish(figure, [left, right], True, "Thickness")


@styled
def landmarks(transfer: Any, array: str | None = None, views: Sequence[View] | None = None, ax: Any = None) -> Figure:
    """Draws what `transfer` carried, or the landmarks and regions that a study stores, on the mean shape.

    Parameters
    ----------
    transfer
        The result of `transfer`, a study, or the folder of either.
    array
        Which of the arrays colours the shape. By default the first or the mean intensity, or a study's regions.
    views
        Sides such as "left" or "back", or directions to look from. By default there are four views.
    ax
        Axes to draw on: one, or one for each view.
    """
    transfer = result_of(transfer, "on_mean", "model")
    if isinstance(transfer, Study):
        return _stored_landmarks(transfer, array, views, ax)
    canvas = transfer.canvas
    arrays = {name: carried for name, carried in transfer.arrays.items() if carried.ndim == 1}
    if len(transfer.intensities):
        arrays["mean intensity"] = transfer.intensities.mean().to_numpy()
    if array is not None:
        check_choice("array", array, list(arrays))
    array = array or next(iter(arrays), "")
    values = arrays.get(array)
    figure, panels = panels_from(canvas, canvas.mean.points, sides_of(canvas, canvas.view, views, ax, 4), ax)
    scale = None if values is None else scale_of(values, False)
    for panel in panels:
        panel.shape(canvas.mean.points, canvas.mean.cells, None if values is None else np.nan_to_num(values), scale)
        panel.marks(transfer.on_mean, transfer.summary["landmarks"])
    finish(figure, [panel.ax for panel in panels], ax is None, "On the mean shape", scale, array)
    write_labels(panels)
    return figure


def _stored_landmarks(study: Study, array: str | None, views: Sequence[View] | None, ax: Any) -> Figure:
    """Draws a study's landmarks, on its regions or on one of its arrays."""
    stored, canvas = study.annotations, Canvas.of(study)
    if not stored:
        raise InputError("the study has no stored landmarks or regions; give them to update with `annotate`")
    if array is not None:
        check_choice("array", array, [name for name, values in stored.arrays.items() if values.ndim == 1])
    scale = None if array is None else scale_of(stored.arrays[array], False)
    drawings = constructs_drawn(stored, study.model.mean)
    figure, panels = panels_from(canvas, canvas.mean.points, sides_of(canvas, canvas.view, views, ax, 4), ax)
    for panel in panels:
        if array is None:
            draw_regions(panel, study, list(stored.regions))
        else:
            panel.shape(canvas.mean.points, canvas.mean.cells, np.nan_to_num(stored.arrays[array]), scale)
        for kind, size in {"landmark": 14, "region": 0}.items():
            if chosen := {drawing.name: drawing.at for drawing in drawings if drawing.kind == kind}:
                panel.marks(np.array(list(chosen.values())), list(chosen), size)
    finish(figure, [panel.ax for panel in panels], ax is None, "On the mean shape", scale, array or "")
    write_labels(panels)
    return figure


def draw_regions(panel: Panel, study: Study, names: Sequence[str]) -> None:
    """Draws the mean shape, with these stored regions in green."""
    canvas = panel.frame.canvas
    shares = [painted_share(study.annotations.regions[name], canvas) for name in names]
    values = np.max(shares, axis=0) if shares else None
    scale, colour = ScalarMappable(Normalize(0, 1), PAINTED), PLAIN if len(canvas.mean.cells) else "#b8c0c8"
    panel.shape(canvas.mean.points, canvas.mean.cells, values, scale, colour=colour)


@styled
def samples(samples: Any, view: View = None, ax: Any = None) -> Figure:
    """Draws the first twelve shapes that `sample` wrote, coloured by how far they lie outside the mean.

    Parameters
    ----------
    samples
        The folder, or what `load` gives of it.
    view
        A side, or a direction to look from.
    ax
        Axes to draw on: one for each shape.
    """
    samples = result_of(samples, "canvas")
    shapes = list(zip(samples.subjects.index, samples.points[:MOST_PANELS], strict=False))
    canvas = samples.canvas
    return draw_rows(
        canvas, shapes, canvas.mean.points, min(len(shapes), 4), view_of(canvas, view), ax, "Samples of the model"
    )
