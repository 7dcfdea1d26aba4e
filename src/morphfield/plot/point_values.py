"""Figures of the values at a study's points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from morphfield.errors import InputError
from morphfield.options.declaration import check_choice
from morphfield.plot.layouts import draw_map, sides_of
from morphfield.plot.panels import View, result_of, styled
from morphfield.study.canvas import Canvas

# The z score beyond which lie the outer 5% of a population.
OUTER_Z = 1.96


@styled
def values(
    study: Any, name: str | None = None, id: str | None = None, views: Sequence[View] | None = None, ax: Any = None
) -> Figure:
    """Draws one of a study's values on the mean shape: the cohort's mean, or one subject's.

    A fitted subject is coloured by its z score, with a line around what lies outside the cohort's 95% range.

    Parameters
    ----------
    study
        A study that has `values`, the result of `fit`, or the folder of one.
    name
        Which of the study's values to draw. By default the first.
    id
        A subject. By default, the mean of all.
    views
        Sides such as "left" or "back", or directions to look from. By default there are two views.
    ax
        Axes to draw on: one, or one for each view.
    """
    study = result_of(study, "model")
    if not study.stored_values:
        raise InputError("the study has no values at its points; give `values` to build or update")
    name = name or next(iter(study.stored_values))
    check_choice("name", name, list(study.stored_values))
    canvas, norm = Canvas.of(study), study.stored_values[name].norm
    is_score = id is not None and f"{name}_z" in study.maps
    if id is None:
        drawn = np.ma.masked_invalid(study.values[name]).mean(axis=0).filled(np.nan) if norm is None else norm[0]
    else:
        check_choice("id", id, study.need_subjects("a picture of a subject").ids)
        drawn = (study.maps[f"{name}_z"] if is_score else study.values[name])[study.ids.index(id)]
    if (is_missing := np.isnan(drawn)).all():
        raise InputError(f"{id or 'the study'} has no {'centiles of ' * is_score}{name} to draw")
    title = f"Mean {name}" if id is None else f"{id}: {name}"
    drawn = np.where(is_missing, 0 if is_score else np.nanmin(drawn), drawn)
    marked, label = is_missing, canvas.labelled(name, name)
    if is_score:
        marked, label = np.abs(drawn) > OUTER_Z, f"{canvas.ways_of(name)[1]} than the cohort (SD)"
        title += "\nBlack lines mark centiles under 2.5 or over 97.5"
    elif is_missing.any():
        title += "\nBlack lines mark where it is missing"
    first = canvas.facing(canvas.mean, int(np.abs(drawn).argmax())) if is_score else canvas.view
    sides = sides_of(canvas, first, views, ax, 2)
    return draw_map(canvas, canvas.mean, drawn, is_score or drawn.min() < 0, sides, ax, title, label, marked)
