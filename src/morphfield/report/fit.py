"""The report of subjects that were fitted to a study."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from morphfield.geometry.arrays import even_subset
from morphfield.geometry.points import Points
from morphfield.grooming.subject import Subject
from morphfield.report.centiles import centile_sheets
from morphfield.report.drawn import DRAWN_VERTICES, drawn_input, drawn_subject, light_shapes
from morphfield.report.measures import listed_measures
from morphfield.report.page import model_data, packed, render
from morphfield.study.canvas import Canvas
from morphfield.study.study import Study
from morphfield.study.subject_findings import (
    departure_of,
    fit_in_words,
    flagged,
    given_in_words,
    least_sure_point,
    least_usual_first,
    predicted_points,
    subject_in_words,
    z_limit_of,
)

MOST_DRAWN = 100


def _drawn_completion(study: Study, subject: Subject) -> dict[str, Any]:
    """Returns what was given of a completed subject, its points in the model's frame, and which were predicted."""
    to_model, first = study.transforms[subject.id].inverse(), next(iter(subject.objects.values()))
    shapes = light_shapes([*subject.shapes.values()], DRAWN_VERTICES)
    names, nearest = [], np.zeros(0, dtype=int)
    if isinstance(first.shape, Points):
        shapes = [Points(np.array(even_subset(list(first.shape.points), DRAWN_VERTICES)))]
        names = even_subset(list(first.names), DRAWN_VERTICES)
        nearest = KDTree(study.points[subject.id]).query(shapes[0].points)[1]
    return drawn_input(shapes, to_model) | {
        "id": subject.id,
        "points": packed(to_model(study.points[subject.id])),
        "predicted": packed(predicted_points(study, subject.id).astype(int)),
        "nearest": packed(nearest),
        "names": names,
        "given": given_in_words(study, subject.id),
    }


def fit_page(
    study: Study,
    adjusted: list[str],
    inputs: Callable[[Sequence[str]], list[Subject]],
    cohort: pd.DataFrame | None = None,
) -> str:
    """Returns the HTML of a fit's report. `inputs` reads the subjects with the given ids.

    `cohort` has the measures of the study that they were fitted to.
    """
    partial = "uncertainty" in study.maps
    subjects = study.subjects
    canvas = Canvas.of(study)
    values = dict(zip(study.ids, study.maps["uncertainty" if partial else "z"], strict=True))
    order, limit, marks = least_usual_first(study), z_limit_of(study), flagged(study)
    marked = {*marks["unusual"], *marks["stands_out"]}
    drawn = []
    for subject in inputs(order[:MOST_DRAWN]):
        peak = least_sure_point(study, subject.id) if partial else departure_of(study, subject.id)
        words = subject_in_words(canvas, study, subject.id)
        if study.transforms[subject.id].mirrored:
            words += " It is shown mirrored" + (
                ", and sides are named as they are shown." if canvas.directions else "."
            )
        drawn.append(
            (_drawn_completion if partial else drawn_subject)(study, subject)
            | {"values": packed(values[subject.id]), "peak": peak, "words": words}
            | {"turn": (canvas.view.T @ canvas.facing(canvas.mean, peak)).tolist()}
            | {"ringed": limit is None or subject.id in marks["stands_out"]}
        )
    return render(
        "fit.html",
        subjects.file,
        data=model_data(canvas) | {"partial": partial, "drawn": drawn, "limit": limit},
        summary=study.summary,
        finding=fit_in_words(canvas, study),
        adjusted=adjusted,
        sheets=centile_sheets(study, [str(subject["id"]) for subject in drawn]),
        flagged={id_: subject_in_words(canvas, study, id_) for id_ in order if id_ in marked},
        measured=listed_measures(study, canvas, subjects.loc[list(study.ids)], cohort),
        drawn=subjects.loc[[subject["id"] for subject in drawn]],
        levels=[name for name in study.measures if name.startswith("typicality_")],
        noted=subjects[subjects.note != ""],
    )
