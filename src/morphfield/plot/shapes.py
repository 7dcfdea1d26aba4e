"""Figures of shapes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.interpolate import RBFInterpolator

from morphfield.cohort.prepare import Rules, prepare
from morphfield.cohort.source import SIDES, Source
from morphfield.cohort.sources import Sources
from morphfield.cohort.spaces import in_space
from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, dots, lengths, rms_radius
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Excluded
from morphfield.options.declaration import check_choice
from morphfield.plot.panels import (
    FAULTS,
    INK,
    PAGE,
    PALETTE,
    PLAIN,
    Frame,
    Panel,
    View,
    canvas_of,
    finish,
    grid_of,
    result_of,
    scale_of,
    styled,
    view_of,
)
from morphfield.registration.warp import farthest_first
from morphfield.study.canvas import Canvas, Surface
from morphfield.study.findings import ALPHA, departure_of, leading_level, peak_of
from morphfield.study.study import Study
from morphfield.wording import log

MOST_PANELS = 12
# An exaggeration is chosen that makes the largest difference this share of the radius.
PLAIN_TO_SEE = 0.1
GRID_LINES = 24


def _sides(
    canvas: Canvas, first: FloatArray, views: Sequence[View] | None, ax: Any, count: int
) -> list[tuple[str, FloatArray]]:
    """The views and their captions: as asked, or this many round the shape, or as many as the user has axes."""
    if views is not None and canvas.dim == 3:
        return [
            (own if isinstance(own, str) else "", view_of(canvas, own))
            for own in ([views] if isinstance(views, str) else views)
        ]
    if canvas.dim == 2:
        return [("", first)]
    around = [
        first,
        first * [[1], [-1], [-1]] if not canvas.oriented else canvas.view_from(-first[2]),
        *map(canvas.view_from, (first[1], -first[1])),
    ]

    def caption(view: FloatArray) -> str:
        return (
            f"from {max(canvas.directions, key=lambda name: canvas.directions[name] @ view[2])}"
            if canvas.oriented
            else ""
        )

    return [(caption(view), view) for view in around[: count if ax is None else np.size(ax)]]


def _from_sides(
    canvas: Canvas, points: FloatArray, sides: list[tuple[str, FloatArray]], ax: Any
) -> tuple[Figure, list[Panel]]:
    frame, columns = Frame.around(canvas, [points], [view for _, view in sides]), 2 if len(sides) == 4 else len(sides)
    figure, axes = grid_of(ax, len(sides) // columns, columns, frame.aspect, PAGE if len(sides) > 1 else 5)
    return figure, [
        frame.panel(own, view, name, own is axes[-1]) for own, (name, view) in zip(axes, sides, strict=True)
    ]


def _map(
    canvas: Canvas,
    surface: Surface,
    values: FloatArray,
    signed: bool,
    sides: list[tuple[str, FloatArray]],
    ax: Any,
    title: str,
    label: str,
    marked: BoolArray | None = None,
) -> Figure:
    (figure, panels), scale = _from_sides(canvas, surface.points, sides, ax), scale_of(values, signed)
    for panel in panels:
        panel.shape(surface.points, surface.cells, values, scale, marked)
    return finish(figure, [panel.ax for panel in panels], ax is None, title, scale, label)


@styled
def mean(study: Any, ax: Any = None, views: Sequence[View] | None = None) -> Figure:
    """The mean shape, coloured by how far each place varies.

    Parameters
    ----------
    study
        A study, or its folder.
    ax
        Axes to draw on: one, or one for each view.
    views
        Sides such as "left" or "back", or directions to look from. By default the two broadest.
    """
    study = result_of(study, "model")
    canvas, spread = (
        Canvas.of(study),
        np.sqrt((lengths(study.model.gaussian.factor.reshape(study.model.modes.shape)) ** 2).sum(axis=0)),
    )
    return _map(
        canvas,
        canvas.mean,
        spread,
        False,
        _sides(canvas, canvas.view, views, ax, 2),
        ax,
        "Mean shape",
        f"variation, SD ({canvas.unit})",
    )


def _rows_of(
    canvas: Canvas,
    shapes: Sequence[tuple[str, FloatArray]],
    middle: FloatArray,
    columns: int,
    view: FloatArray,
    ax: Any,
    title: str,
    factor: float = 1,
) -> Figure:
    """Each coloured by how far it lies outside the `middle`, on one scale."""
    cells, drawn = canvas.mean.cells, [middle + factor * (own - middle) for _, own in shapes]
    heights, frame = [dots(own - middle, canvas.mean.normals) for _, own in shapes], Frame.around(canvas, drawn, [view])
    (figure, axes), scale = grid_of(ax, -(-len(shapes) // columns), columns, frame.aspect), scale_of(heights, True)
    for own, (name, _), points, values in zip(axes, shapes, drawn, heights, strict=False):
        panel = frame.panel(own, view, name, own is axes[len(shapes) - 1])
        if not len(cells):
            own.add_collection(
                LineCollection(list(np.stack([middle, points], axis=1) @ view[:2].T), colors=INK, linewidths=0.7), False
            )
        elif canvas.dim == 2:
            panel.shape(middle, cells, colour="#b8c0c8")
        panel.shape(
            points,
            cells,
            values if len(cells) else None,
            scale,
            colour=PLAIN if len(cells) else PALETTE[0],
        )
    for spare in axes[len(shapes) :]:
        spare.set_axis_off()
    return finish(figure, axes, ax is None, title, scale if len(cells) else None, f"outward ({canvas.unit})")


@styled
def modes(study: Any, modes: int | Sequence[int] = 3, sd: float = 2, view: View = None, ax: Any = None) -> Figure:
    """The main ways in which shape varies, a row each, on one colour scale.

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
    """
    study = result_of(study, "model")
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
    return _rows_of(canvas, shapes, model.mean, 3, view_of(canvas, view), ax, "Modes of variation")


def checked_modes(study: Study, numbers: Sequence[int]) -> Sequence[int]:
    if not numbers or not all(1 <= k <= len(study.model.variances) for k in numbers):
        raise InputError(f"the modes are numbered from 1 to {len(study.model.variances)}")
    return numbers


def _exaggeration(given: float | None, shapes: FloatArray) -> float:
    largest = float(lengths(shapes - shapes.mean(axis=0)).max() / rms_radius(shapes[0]))
    return given or max(own for own in (1, 2, 3, 5, 10, 20) if own == 1 or own * largest <= PLAIN_TO_SEE)


@styled
def means(result: Any, exaggeration: float | None = None, view: View = None, ax: Any = None) -> Figure:
    """The adjusted means of groups or sides, or the shapes along the axes of covariation.

    Parameters
    ----------
    result
        Of `compare`, `asymmetry` or `covary`, or its folder.
    exaggeration
        Multiplies their differences, but not the colours. By default, enough to see; the title gives it.
    view
        A side, or a direction to look from. By default, facing the largest difference.
    ax
        Axes for each surface. Outlines and landmarks are overlaid on one.
    """
    result = result_of(result, "means")
    canvas, shapes = result.canvas, list(result.means.items())[: 4 if hasattr(result, "axes") else MOST_PANELS]
    points = np.array([own for _, own in shapes])
    middle, factor = points.mean(axis=0), _exaggeration(exaggeration, points)
    title = (
        "Shapes along the axes" if hasattr(result, "axes") else "Adjusted means"
    ) + f", differences × {factor:g}" * (factor != 1)
    if canvas.dim == 3 and len(canvas.mean.cells):
        peak = int(np.abs(dots(points - middle, canvas.mean.normals)).max(axis=0).argmax())
        facing = canvas.facing(canvas.mean, peak) if view is None else view_of(canvas, view)
        return _rows_of(canvas, shapes, middle, 2 if len(shapes) in {2, 4} else 3, facing, ax, title, factor)
    points = middle + factor * (points - middle)
    figure, (panel,) = _from_sides(canvas, np.vstack(points), [("", view_of(canvas, view))], ax)
    for own, colour in zip(points, cycle(PALETTE)):
        panel.shape(own, canvas.mean.cells, colour=colour)
    panel.ax.legend(
        [Line2D([], [], color=colour) for colour in islice(cycle(PALETTE), len(shapes))],
        [name for name, _ in shapes],
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    return finish(figure, [panel.ax], ax is None, title)


@styled
def effect(
    result: Any,
    level: str | None = None,
    test: str | None = None,
    contrast: str | None = None,
    views: Sequence[View] | None = None,
    ax: Any = None,
) -> Figure:
    """A map of an effect, with a line around where its corrected p is under 0.05. The first view faces its peak.

    Parameters
    ----------
    result
        Of `compare` or `asymmetry`, or its folder.
    level
        displacement, point, thickness or boundary. By default the first that finds anything.
    test
        Which of several tested terms.
    contrast
        One of `result.pairwise.contrast`, where there are more than two groups.
    views
        Sides such as "left" or "back", or directions to look from. By default four.
    ax
        Axes to draw on: one, or one for each view.
    """
    result = result_of(result, "tests")
    canvas, rows = result.canvas, result.tests if contrast is None else getattr(result, "pairwise", pd.DataFrame())
    if contrast is not None:
        check_choice("contrast", contrast, list(rows.contrast.unique()) if len(rows) else ["None"])
        rows = rows[rows.contrast == contrast]
    check_choice("test", test := test or rows.test.iloc[0], list(rows.test.unique()))
    rows = rows[rows.test == test]
    check_choice("level", level := level or leading_level(canvas, rows), canvas.maps_in(rows))
    surface, values = canvas.surfaces[level], canvas.values_on(level, rows)
    signed, found = bool(values.low.notna().any()), (values.p_corrected < ALPHA).to_numpy()
    own = [each["contrasts"] for each in result.summary.get("tests", ()) if each["test"] == test] or [
        [result.summary["contrast"]]
    ]
    name = contrast or (own[0][0] if len(own[0]) == 1 else f"largest difference by {test}")
    what = {"thickness": "thickness", "point": "shape", "boundary": "fine detail"}.get(level, "form")
    title = f"Difference in {what}: {name}\n" + (
        "Black lines mark corrected p < 0.05" if found.any() else "No place has a corrected p < 0.05"
    )
    label = "thicker" if level == "thickness" else "outward" if signed else "distance"
    sides = _sides(canvas, canvas.facing(surface, peak_of(canvas, level, rows)), views, ax, 4)
    return _map(canvas, surface, values.effect.to_numpy(), signed, sides, ax, title, f"{label} ({canvas.unit})", found)


@styled
def subject(study: Any, id: str, input: Any = None, views: Sequence[View] | None = None, ax: Any = None) -> Figure:
    """One subject's points over its input, which is coloured by its distance from them.

    A fitted subject is coloured by how far it departs from the model, and a completed one by its uncertainty.

    Parameters
    ----------
    study
        A study, the result of `fit` or `segment`, or the folder of one.
    id
        The subject.
    input
        Its outline, mask or mesh, if its file has moved or it never had one.
    views
        Sides such as "left" or "back", or directions to look from. By default two.
    ax
        Axes to draw on: one, or one for each view.
    """
    study = result_of(study, "model")
    check_choice("id", id, study.ids)
    canvas, number, to_model = Canvas.of(study), study.ids.index(id), study.transforms[id].inverse()
    # At its own size, so that the scale bar is true.
    to_model = to_model.then(Similarity.scaling(study.dim, 1 / to_model.scale))
    fitted, given = replace(canvas.mean, points=to_model(study.points[id])), _input_of(study, id, input)
    under = Surface.of([shape.transformed(to_model) for shape in given]) if given else None
    title = id + ", shown mirrored" * to_model.mirrored
    if "uncertainty" in study.maps:
        surface, values, signed, label = (
            fitted,
            study.maps["uncertainty"][number],
            False,
            f"uncertainty, 95% ({canvas.unit})",
        )
    elif study.maps:
        surface, values, signed, label = fitted, study.maps["z"][number], True, "outward, beyond the model (SD)"
        title += f": typicality {study.measures['typicality'][number]:.2g}"
    else:
        surface, signed, label = under or fitted, False, f"gap to the input ({canvas.unit})"
        values = np.min([part.distances(surface.points) for part in fitted.parts()], axis=0)
    peak = departure_of(study, id) if signed else int(values.argmax())
    sides = _sides(canvas, canvas.facing(surface, peak) if values.any() else canvas.view, views, ax, 2)
    (figure, panels), scale = (
        _from_sides(canvas, surface.points, sides, ax),
        scale_of(np.append(values, 4 * signed), signed),
    )
    if not signed:
        scale.set_cmap(FAULTS)
    for panel in panels:
        if under and study.maps and study.dim == 2:
            panel.shape(under.points, under.cells, colour="#8794a1")
        panel.shape(surface.points, surface.cells, *((values, scale) if under or study.maps else (None, None)))
        if not study.maps and len(surface.cells):
            panel.marks(
                fitted.points,
                size=min(6, 2000 / len(fitted.points)),
                colour=INK,
            )
    return finish(
        figure, [panel.ax for panel in panels], ax is None, title, scale if under or study.maps else None, label
    )


def _input_of(study: Study, id_: str, given: Any) -> list[Shape]:
    """As the build saw it; nothing if it cannot be read any more."""
    row, files = study.subjects.loc[id_], str(study.subjects.file[id_]).split("; ")
    side = SIDES.index(row.side) if study.is_paired else None
    if given is None and len(files) == 1 and Path(files[0]).is_file() and (study.dim == 2 or not study.maps):
        with suppress(InputError):
            found = Sources.of(files[0]).subjects
            given = next((each.item for each in found if each.id == id_ or len(found) == 1), None)
    elif given is None and len(files) == len(study.objects) > 1:
        given = dict(zip(study.objects, map(Path, files), strict=True))
    if given is None:
        return []
    groomings = {
        name: replace(item.grooming, all_labels=True, fragment="uncertainty" in study.maps)
        for name, item in study.objects.items()
    }
    own = prepare(Source(id_, Path(given) if isinstance(given, str) else given, side), Rules(groomings))
    if isinstance(own, Excluded):
        log.warning("the input of %s is not drawn: %s", id_, own.cause)
        return []
    scaling = Similarity.scaling(study.dim, study.scales[id_] / own.coordinates.scale)
    return [shape.transformed(scaling) for shape in in_space(study.space.space, own).shapes.values()]


@styled
def thickness(study: Any, views: Sequence[View] | None = None, ax: Any = None) -> Figure:
    """The cohort's mean thickness on its medial model. Outlines also get their profile, atom by atom.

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
    values, canvas = np.concatenate([own.mean_thickness for own in study.medial_models.values()]), Canvas.of(study)
    surface, label = canvas.surfaces["thickness"], f"thickness ({canvas.unit})"
    if study.dim == 3 or ax is not None:
        return _map(
            canvas, surface, values, False, _sides(canvas, canvas.view, views, ax, 2), ax, "Mean thickness", label
        )
    figure, (left, right) = grid_of(None, 1, 2)
    _map(canvas, surface, values, False, [("", canvas.view)], left, "Mean shape and its atoms", label)
    for (name, medial), parent, colour in zip(
        study.medial_models.items(), study.hierarchy.parents.values(), cycle(PALETTE), strict=False
    ):
        chain, own = parent.tree.main, 2 * medial.atoms.radii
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
        right.fill_between(range(chain.columns), *np.quantile(own, [0.05, 0.95], axis=0), color=colour, alpha=0.2, lw=0)
        right.plot(own.mean(axis=0), "o-", color=colour, ms=3, label=name)
    right.set(xlabel="atom", ylabel=label, title="Mean, and 5th to 95th percentile", ylim=(0, None))
    right.locator_params("x", integer=True)
    right.xaxis.set_major_formatter("0_{x:.0f}")
    if study.complex:
        right.legend()
    return finish(figure, [left, right], True, "Thickness")


@styled
def deformation(
    result: Any, mode: int = 1, exaggeration: float | None = None, view: View = None, ax: Any = None
) -> Figure:
    """A square grid under the thin-plate spline from one shape to another. In 3D it is the plane through the middle.

    Parameters
    ----------
    result
        A study, whose mean goes to +2 SD of a mode; or a result with means, whose first goes to its second.
    mode
        For a study, counting from 1.
    exaggeration
        Multiplies the difference. By default, enough to see; the title gives it.
    view
        A side, or a direction to look from.
    ax
        Axes to draw on.
    """
    result = result_of(result, "means", "model")
    if isinstance(result, Study):
        names, start, end = (
            ["mean", f"+2 SD of mode {mode}"],
            result.model.mean,
            result.model.instance(2 * np.eye(checked_modes(result, [mode])[0])[-1]),
        )
    else:
        names, (start, end) = list(result.means)[:2], list(result.means.values())[:2]
    canvas, factor = canvas_of(result), _exaggeration(exaggeration, np.array([start, end]))
    seen, end = view_of(canvas, view), start + factor * (end - start)
    flat, some = start @ seen[:2].T, farthest_first(start, min(len(np.unique(start, axis=0)), 100))
    step = np.ptp(flat, axis=0).max() / (GRID_LINES - 4)
    lines = [
        np.arange(low - 2 * step, high + 3 * step, step)
        for low, high in zip(flat.min(axis=0), flat.max(axis=0), strict=True)
    ]
    across = [np.column_stack([np.linspace(lines[0][0], lines[0][-1], 100), np.full(100, y)]) for y in lines[1]]
    grid = (
        np.array(
            across + [np.column_stack([np.full(100, x), np.linspace(lines[1][0], lines[1][-1], 100)]) for x in lines[0]]
        )
        @ seen[:2]
    )
    kernel = "thin_plate_spline" if canvas.dim == 2 else "linear"
    spline = RBFInterpolator(
        start[some] / step,
        (end - start)[some],
        kernel=kernel,
        smoothing=1e-3 if not len(canvas.mean.cells) else 1,
        degree=1,
    )
    grid = grid + spline(grid.reshape(-1, canvas.dim) / step).reshape(grid.shape)
    figure, (panel,) = _from_sides(canvas, np.vstack([end, *grid]), [("", seen)], ax)
    panel.shape(end, canvas.mean.cells, colour=PLAIN if canvas.dim == 3 and len(canvas.mean.cells) else PALETTE[0])
    panel.ax.add_collection(LineCollection(list(grid @ seen[:2].T), colors="#44505c", linewidths=0.4), False)
    return finish(figure, [panel.ax], ax is None, f"From {names[0]} to {names[1]}" + f", × {factor:g}" * (factor != 1))


@styled
def landmarks(transfer: Any, array: str | None = None, views: Sequence[View] | None = None, ax: Any = None) -> Figure:
    """What `transfer` carried, on the mean shape.

    Parameters
    ----------
    transfer
        Its result, or the folder.
    array
        Which of the carried arrays colours the shape. By default the first, or the mean intensity.
    views
        Sides such as "left" or "back", or directions to look from. By default four.
    ax
        Axes to draw on: one, or one for each view.
    """
    transfer = result_of(transfer, "on_mean")
    canvas, arrays = transfer.canvas, {name: own for name, own in transfer.arrays.items() if own.ndim == 1}
    arrays |= {"mean intensity": transfer.intensities.mean().to_numpy()} if len(transfer.intensities) else {}
    if array is not None:
        check_choice("array", array, list(arrays))
    values = arrays.get(array := array or next(iter(arrays), ""))
    figure, panels = _from_sides(canvas, canvas.mean.points, _sides(canvas, canvas.view, views, ax, 4), ax)
    scale = None if values is None else scale_of(values, False)
    for panel in panels:
        panel.shape(canvas.mean.points, canvas.mean.cells, None if values is None else np.nan_to_num(values), scale)
        panel.marks(transfer.on_mean, transfer.summary["landmarks"])
    return finish(figure, [panel.ax for panel in panels], ax is None, "On the mean shape", scale, array)


@styled
def samples(samples: Any, view: View = None, ax: Any = None) -> Figure:
    """The first twelve shapes that `sample` wrote, coloured by how far they lie outside the mean.

    Parameters
    ----------
    samples
        The folder, or what `load` gives of it.
    view
        A side, or a direction to look from.
    ax
        Axes for each.
    """
    samples = result_of(samples, "canvas")
    shapes, canvas = list(zip(samples.subjects.index, samples.points[:MOST_PANELS], strict=False)), samples.canvas
    return _rows_of(
        canvas, shapes, canvas.mean.points, min(len(shapes), 4), view_of(canvas, view), ax, "Samples of the model"
    )
