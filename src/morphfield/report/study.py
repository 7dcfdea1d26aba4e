"""The report of a build."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from morphfield.covariates.persons import IMAGE, INSTANCE
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.grooming.instances import ROUTINE
from morphfield.grooming.subject import Excluded, Subject
from morphfield.report.drawn import drawn_subject
from morphfield.report.levels import medial_sections
from morphfield.report.measures import measures_data
from morphfield.report.medial import worst_parts
from morphfield.report.objects import objects_data
from morphfield.report.page import model_data, packed, render
from morphfield.report.privacy import columns_to_draw
from morphfield.report.review import doubts_of, review_data
from morphfield.report.verdicts import errors_drawn
from morphfield.study.canvas import Canvas
from morphfield.study.instances import instances_in_words
from morphfield.study.records import enclosed_name
from morphfield.study.study import Study
from morphfield.study.subject_findings import study_in_words, worst_first

# These keep the page quick to open, whatever the cohort's size.
MOST_DRAWN = 150
MODES_DRAWN = 5
MODES_PLOTTED = 10


def study_page(
    study: Study,
    inputs: Callable[[Sequence[str]], list[Subject]],
    moved_by_images: FloatArray | None,
    excluded: Sequence[Excluded],
) -> str:
    """Returns the HTML of a build's report. `inputs` reads the subjects with the given ids."""
    model, summary, subjects = study.model, study.summary, study.subjects
    canvas = Canvas.of(study)
    worst = worst_first(study)
    doubts = doubts_of(study)
    wanted = sorted(doubts, key=lambda id_: not doubts[id_] and id_ not in study.corrections.subjects)
    held = set(wanted[: int(MOST_DRAWN / np.sqrt(len(study.objects)))])
    drawn = [drawn_subject(study, subject) for subject in inputs([id_ for id_ in doubts if id_ in held])]
    sections: dict[str, Any] = {"objects": None, "medial": None, "levels": None}
    if study.complex:
        models = {name: item.model for name, item in study.objects.items()}
        sections["objects"] = objects_data(models, study.neighbours.edges, study.complex.table)
    if study.is_medial:
        typical = worst[(len(worst) - 1) // 2]
        sections |= medial_sections(study, typical, next((subject.shapes for subject in inputs([typical])), None))
        for medial in sections["medial"]:
            medial["worst"] = worst_parts(study, medial["name"], inputs)
    used = subjects[subjects.status != "excluded"]
    plotted = min(MODES_PLOTTED, len(model.variances))
    steps = model.gaussian.factor.reshape(model.modes.shape)
    given = study.covariates.columns.drop([IMAGE, INSTANCE] if study.has_instances else [])
    covariates = columns_to_draw(used[given], study.settings.person)
    # The first one colours the scores, and one level or many would show little.
    covariates.sort(key=lambda name: not 1 < used[name].nunique() <= (np.inf if used[name].dtype == float else 8))
    computed = ["size", enclosed_name(study.dim), *study.measured]
    units = {"size": canvas.unit, enclosed_name(study.dim): canvas.unit + "²³"[study.dim - 2]}
    data = model_data(canvas) | {
        "modes": [packed(step) for step in steps[:plotted]],
        "shares": model.variance_shares[:plotted].tolist(),
        "spread": packed(np.sqrt((lengths(steps) ** 2).sum(axis=0))),
        "movedByImages": None if moved_by_images is None else packed(moved_by_images),
        "anchors": study.anchors,
        "ids": list(used.index),
        "scores": [used[f"mode_{number + 1}"].round(4).tolist() for number in range(plotted)],
        "columns": [
            _colouring_column(used[name], name in computed) | {"unit": units.get(name)}
            for name in (*covariates, *computed, "mirrored", "outlier", "status")
        ],
        "quality": summary["quality"]["curves"],
        "qualityOfEqual": summary.get("quality_of_equal", {}).get("curves"),
        "method": study.settings.method,
        "sharedPose": study.shared_pose,
        "drawn": drawn,
        "annotations": measures_data(study, canvas),
        **sections,
    }
    return render(
        "study.html",
        subjects.file,
        data=data,
        review=review_data(study, doubts, [subject["id"] for subject in drawn], excluded),
        doubtful=sum(map(bool, doubts.values())),
        updates=study.provenance.updates,
        withheld=len(given) - len(covariates),
        summary=summary,
        finding=study_in_words(canvas, study),
        errors=errors_drawn(study, excluded),
        modes=model.variance_shares[:MODES_DRAWN],
        modes_for_95=int(np.searchsorted(model.variance_shares.cumsum(), 0.95)) + 1,
        drawn=[
            {"id": subject["id"], "rank": _why_ranked(study, subject["id"]), **used.loc[subject["id"]]}
            for subject in drawn
        ],
        instances=instances_in_words(study),
        noted=subjects[(subjects.note != "") & ~subjects.note.isin(list(ROUTINE))].sort_values(
            "status", key=lambda statuses: statuses != "excluded", kind="stable"
        ),
    )


def _why_ranked(study: Study, id_: str) -> str:
    """Returns the measure that gave a subject its place among the worst, in words."""
    number = study.row_numbers[id_]
    score = study.whole.records[number].outlier_score or 0
    gap, name = max((item.gap_scores[number], name) for name, item in study.objects.items())
    if score < 1 and study.whole.records[number].outlier:
        return "an outlier for the reason in its note, and not by its score"
    if score >= gap:
        return f"outlier score {score:.2f} (the limit is 1)"
    return (f"{name}: " if study.complex else "") + f"gap score {gap:.2f} (the limit is 1)"


def _colouring_column(values: pd.Series, is_measure: bool) -> dict[str, Any]:
    """Returns a column to colour the scores by.

    Measures and numbers get a colour scale. Text, and other numbers with a few levels, get a colour for each level.
    """
    numeric = pd.api.types.is_float_dtype(values)
    continuous = numeric and (values.nunique() > 5 or is_measure)
    if numeric:
        values = values.where(np.isfinite(values))

    def as_cell(value: Any) -> float | str | None:
        if pd.isna(value):
            return None
        if continuous:
            return float(value)
        return f"{value:g}" if numeric else str(value)

    return {"name": values.name, "continuous": continuous, "values": [as_cell(value) for value in values]}
