"""The report of subjects that were fitted to a study."""

from collections.abc import Callable, Sequence

from morphfield.grooming.subject import Subject
from morphfield.report.drawn import drawn_subject
from morphfield.report.page import model_data, packed, render
from morphfield.study.canvas import Canvas
from morphfield.study.findings import departure_of, fit_in_words, least_usual_first, subject_in_words
from morphfield.study.study import Study

MOST_DRAWN = 100


def fit_page(study: Study, adjusted: list[str], inputs: Callable[[Sequence[str]], list[Subject]]) -> str:
    partial, subjects, canvas = "uncertainty" in study.maps, study.subjects, Canvas.of(study)
    values, drawn = dict(zip(study.ids, study.maps["uncertainty" if partial else "z"], strict=True)), []
    for each in inputs(least_usual_first(study)[:MOST_DRAWN]):
        peak = int(values[each.id].argmax()) if partial else departure_of(study, each.id)
        drawn.append(
            drawn_subject(study, each)
            | {"values": packed(values[each.id]), "peak": peak, "words": subject_in_words(canvas, study, each.id)}
            | {"turn": (canvas.view.T @ canvas.facing(canvas.mean, peak)).tolist()}
        )
    return render(
        "fit.html",
        data=model_data(canvas) | {"partial": partial, "drawn": drawn},
        summary=study.summary,
        finding=fit_in_words(canvas, study),
        adjusted=adjusted,
        drawn=subjects.loc[[subject["id"] for subject in drawn]],
        levels=[name for name in study.measures if name.startswith("typicality_")],
        noted=subjects[subjects.note != ""],
    )
