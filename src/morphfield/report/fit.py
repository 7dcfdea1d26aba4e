"""The report of subjects that were fitted to a study."""

from collections.abc import Callable, Sequence

import numpy as np

from morphfield.grooming.subject import Subject
from morphfield.report.drawn import drawn_subject
from morphfield.report.page import model_data, packed, render, unit_name
from morphfield.study.study import Study

MOST_DRAWN = 100


def fit_page(study: Study, adjusted: list[str], inputs: Callable[[Sequence[str]], list[Subject]]) -> str:
    partial, subjects = "uncertainty" in study.maps, study.subjects
    order = np.argsort(study.measures.get("typicality", np.zeros(len(study.ids))), kind="stable")[:MOST_DRAWN]
    values = dict(zip(study.ids, study.maps["uncertainty" if partial else "z"], strict=True))
    drawn = [
        drawn_subject(study, each) | {"values": packed(values[each.id])}
        for each in inputs([study.ids[k] for k in order])
    ]
    return render(
        "fit.html",
        data=model_data(study) | {"partial": partial, "drawn": drawn},
        summary=study.summary,
        adjusted=adjusted,
        unit=unit_name(study),
        drawn=subjects.loc[[subject["id"] for subject in drawn]],
        levels=[name for name in study.measures if name.startswith("typicality_")],
        noted=subjects[subjects.note != ""],
    )
