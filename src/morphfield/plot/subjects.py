"""A figure of one subject."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Excluded, Subject
from morphfield.options.declaration import check_choice
from morphfield.plot.layouts import panels_from, sides_of
from morphfield.plot.panels import (
    FAULTS,
    INK,
    View,
    finish,
    result_of,
    scale_of,
    styled,
)
from morphfield.study.canvas import Canvas, Surface
from morphfield.study.findings import departure_of, z_limit_of
from morphfield.study.stored_inputs import read_again, rules_of, stored_source
from morphfield.study.study import Study
from morphfield.wording import log


@styled
def subject(study: Any, id: str, input: Any = None, views: Sequence[View] | None = None, ax: Any = None) -> Figure:
    """Draws one subject's points over its input, which is coloured by its distance from them.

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
    study = result_of(study, "model").need_subjects("a picture of a subject")
    check_choice("id", id, study.ids)
    canvas = Canvas.of(study)
    number = study.ids.index(id)
    to_model = study.transforms[id].inverse()
    # At its own size, so that the scale bar is true.
    to_model = to_model.then(Similarity.scaling(study.dim, 1 / to_model.scale))
    fitted = replace(canvas.mean, points=to_model(study.points[id]))
    input_shapes = _input_of(study, id, input)
    under = Surface.of([shape.transformed(to_model) for shape in input_shapes]) if input_shapes else None
    title = f"{id}, shown mirrored" if to_model.mirrored else id
    if "uncertainty" in study.maps:
        surface = fitted
        values = study.maps["uncertainty"][number]
        signed = False
        label = f"uncertainty, 95% ({canvas.unit})"
    elif study.maps:
        surface = fitted
        values = study.maps["z"][number]
        signed = True
        label = "outward, beyond the model (SD)"
        title += f": typicality {study.measures['typicality'][number]:.2g}"
        if "stands_out" in study.measures:
            verdict = "a place stands out" if study.measures["stands_out"][number] else "no place stands out"
            title += f"; {verdict if z_limit_of(study) else 'too few individuals to test places'}"
    else:
        surface = under or fitted
        signed = False
        label = f"gap to the input ({canvas.unit})"
        values = np.min([part.distances(surface.points) for part in fitted.parts()], axis=0)
    peak = departure_of(study, id) if signed else int(values.argmax())
    sides = sides_of(canvas, canvas.facing(surface, peak) if values.any() else canvas.view, views, ax, 2)
    figure, panels = panels_from(canvas, surface.points, sides, ax)
    # A signed scale reaches at least 4 SD, and any other starts at zero.
    scale = scale_of(np.append(values, 4 if signed else 0), signed)
    if not signed:
        scale.set_cmap(FAULTS)
    elif "z_limit" in study.measures:
        scale = _tested_scale(z_limit_of(study), scale)
    for panel in panels:
        if under and study.maps and study.dim == 2:
            panel.shape(under.points, under.cells, colour="#8794a1")
        if under or study.maps:
            panel.shape(surface.points, surface.cells, values, scale)
        else:
            panel.shape(surface.points, surface.cells)
        if not study.maps and len(surface.cells):
            panel.marks(
                fitted.points,
                size=min(6, 2000 / len(fitted.points)),
                colour=INK,
            )
    return finish(
        figure, [panel.ax for panel in panels], ax is None, title, scale if under or study.maps else None, label
    )


def _tested_scale(limit: float | None, plain: ScalarMappable) -> ScalarMappable:
    """Returns a colour scale that is pale up to the test's limit and strong beyond, or all pale without a limit."""
    shares = np.linspace(-1.5, 1.5, 301)[:-1] + 0.005
    strengths = np.where(np.abs(shares) > 1, 0.9 * np.sign(shares), 0.25 * shares) if limit else shares / 6
    scale = scale_of([1.5 * limit], signed=True) if limit else plain
    scale.set_cmap(ListedColormap(plain.cmap((1 + strengths) / 2)))
    return scale


def _input_of(study: Study, id_: str, item: Any) -> list[Shape]:
    """Returns a subject's shapes as the build saw them, or none if they cannot be read any more."""
    # A fitted surface is drawn alone, since it would hide its input.
    source = stored_source(study, id_, item) if item is not None or study.dim == 2 or not study.maps else None
    prepared = read_again(source, rules_of(study), study.scales[id_]) if source else None
    if isinstance(prepared, Excluded):
        log.warning("the input of %s is not drawn: %s", id_, prepared.cause)
    return list(prepared.shapes.values()) if isinstance(prepared, Subject) else []
