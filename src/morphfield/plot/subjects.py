"""A figure of one subject."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize, to_rgba
from matplotlib.figure import Figure

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import side_by_side
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Excluded, Subject
from morphfield.options.declaration import check_choice
from morphfield.plot.labels import write_labels
from morphfield.plot.layouts import panels_from, sides_of
from morphfield.plot.panels import (
    FAULTS,
    INK,
    MOST_NAMES,
    View,
    add_caption,
    finish,
    result_of,
    scale_of,
    styled,
)
from morphfield.study.canvas import Canvas, Surface
from morphfield.study.stored_inputs import read_again, rules_of, stored_source
from morphfield.study.study import Study
from morphfield.study.subject_findings import (
    departure_of,
    given_in_words,
    least_sure_point,
    predicted_points,
    z_limit_of,
)
from morphfield.wording import log

GIVEN = "#3c8cc8"
UNSURE = LinearSegmentedColormap.from_list("sure to unsure", ["#ffeda0", "#feb24c", "#b2182b"])


@styled
def subject(study: Any, id: str, input: Any = None, views: Sequence[View] | None = None, ax: Any = None) -> Figure:
    """Draws one subject's points over its input, which is coloured by its distance from them.

    A fitted subject is coloured by how far it departs from the model. On a completed one, what was given is blue, and
    what is predicted is coloured by its uncertainty.

    Parameters
    ----------
    study
        A study, the result of `fit` or `segment`, or the folder of one.
    id
        The subject.
    input
        Its outline, mask or mesh, if its file has moved or it never had one.
    views
        Sides such as "left" or "back", or directions to look from. By default there are two views.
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
    read = _input_of(study, id, input)
    under = Surface.of([shape.transformed(to_model) for shape in read.shapes.values()]) if read else None
    title = f"{id}, shown mirrored" if to_model.mirrored else id
    if "uncertainty" in study.maps:
        names = next(iter(read.objects.values())).names if read else ()
        facing = canvas.facing(fitted, least_sure_point(study, id))
        return _completed(study, id, fitted, under, names, sides_of(canvas, facing, views, ax, 2), ax, title)
    if study.maps:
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
    if signed:
        is_ringed = z_limit_of(study) is None or study.measures["stands_out"][number]
        for panel in panels if is_ringed else ():
            panel.ring(surface.points[peak])
        ring = " A ring marks the largest departure." if is_ringed else ""
        add_caption(figure, ax is None, f"Red bulges and blue is dented, beside what the surroundings predict.{ring}")
    return finish(
        figure, [panel.ax for panel in panels], ax is None, title, scale if under or study.maps else None, label
    )


def _completed(
    study: Study,
    id_: str,
    fitted: Surface,
    given: Surface | None,
    names: Sequence[str],
    sides: list[tuple[str, FloatArray]],
    ax: Any,
    title: str,
) -> Figure:
    """Draws a completed subject: what was `given` in blue, with any `names`, and the rest by its uncertainty."""
    canvas, number, peak = Canvas.of(study), study.ids.index(id_), least_sure_point(study, id_)
    radii = study.maps["uncertainty"][number]
    scale = ScalarMappable(Normalize(0, radii[peak] or 1), UNSURE)
    colours = scale.to_rgba(radii)
    # If the input cannot be read again, the points that it covered stand for it.
    colours[~predicted_points(study, id_) if given else study.maps["observed"][number] > 0] = to_rgba(GIVEN)
    points, cells = fitted.points, fitted.cells
    if given and len(given.cells):
        points, cells = side_by_side([points, given.points], [cells, given.cells])
        colours = np.vstack([colours, np.tile(to_rgba(GIVEN), (len(given.points), 1))])
    figure, panels = panels_from(canvas, np.vstack([points, given.points]) if given else points, sides, ax)
    for panel in panels:
        panel.shape(points, cells, colours)
        if given and not len(given.cells):
            panel.marks(given.points, names[:MOST_NAMES], min(24, 1500 / len(given.points)), GIVEN)
        panel.ring(fitted.points[peak])
    add_caption(figure, ax is None, "Blue was given. The rest is predicted, and a ring marks where it is least sure.")
    title += f", completed from {given_in_words(study, id_)}"
    finish(figure, [panel.ax for panel in panels], ax is None, title, scale, f"uncertainty, 95% ({canvas.unit})")
    write_labels(panels)
    return figure


def _tested_scale(limit: float | None, plain: ScalarMappable) -> ScalarMappable:
    """Returns a colour scale that is pale up to the test's limit and strong beyond, or all pale without a limit."""
    shares = np.linspace(-1.5, 1.5, 301)[:-1] + 0.005
    strengths = np.where(np.abs(shares) > 1, 0.9 * np.sign(shares), 0.25 * shares) if limit else shares / 6
    scale = scale_of([1.5 * limit], signed=True) if limit else plain
    scale.set_cmap(ListedColormap(plain.cmap((1 + strengths) / 2)))
    return scale


def _input_of(study: Study, id_: str, item: Any) -> Subject | None:
    """Returns a subject as the build saw it, or None if it cannot be read any more."""
    # A fitted surface is drawn alone, since it would hide its input.
    is_drawn = item is not None or study.dim == 2 or not study.maps or "uncertainty" in study.maps
    source = stored_source(study, id_, item) if is_drawn else None
    prepared = read_again(source, rules_of(study), study.scales[id_]) if source else None
    if isinstance(prepared, Excluded):
        log.warning("the input of %s is not drawn: %s", id_, prepared.cause)
    return prepared if isinstance(prepared, Subject) else None
