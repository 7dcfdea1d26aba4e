"""The report of a classification."""

from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray, dots
from morphfield.report.page import model_data, packed, render
from morphfield.study.canvas import Canvas
from morphfield.wording import joined

MOST_LISTED = 200


def score_of(summary: dict[str, Any]) -> tuple[str, str]:
    """Returns the key of a classification's score in its summary, and the score's name in a sentence."""
    return ("auc", "AUC") if "auc" in summary else ("r_squared", "R²")


def gain_in_words(summary: dict[str, Any]) -> str:
    """Returns a sentence on whether shape adds to size, or nothing if size was not used."""
    name, words = score_of(summary)
    if (gain := summary.get(f"{name}_gain_over_size")) is None:
        return ""
    low, high = summary[f"{name}_gain_over_size_interval"]
    amount = f"the {words} by {gain:+.3f} (95% interval {low:+.3f} to {high:+.3f})"
    if summary["shape_adds_to_size"]:
        return f"Shape adds to size: it changes {amount}."
    chance = ", but to no more than chance could give" if low > 0 else ""
    return f"Shape was not found to add to size: it changes {amount}{chance}."


def scores_in_words(summary: dict[str, Any]) -> str:
    """Returns the title of the figure of held-out predictions: what predicts what, and how well."""
    name, words = score_of(summary)
    low, high = summary[f"{name}_interval"]
    # A result from an earlier release does not list its predictors.
    predictors = f" from {joined(summary['predictors'])}" if "predictors" in summary else ""
    return (
        f"Held-out predictions of {summary['target']}{predictors}: "
        f"{words} {summary[name]:.2f} ({low:.2f} to {high:.2f})"
    )


def classification_page(
    canvas: Canvas,
    summary: dict[str, Any],
    predictions: pd.DataFrame,
    directions: dict[str, FloatArray],
    curves: dict[str, tuple[FloatArray, FloatArray]],
) -> str:
    """Returns the HTML of a classification's report. `directions` and ROC `curves` are by class."""
    classes = [
        {
            "name": name,
            "step": packed(step),
            "curve": [*map(packed, curves.get(name, ()))],
        }
        for name, step in directions.items()
    ]
    peak = int(np.abs(dots(next(iter(directions.values())), canvas.mean.normals)).argmax())
    held_out = predictions[predictions.role == "held out"]
    names = summary.get("classes", [])
    confusion = (
        pd.crosstab(held_out.observed, held_out.predicted).reindex(index=names, columns=names, fill_value=0)
        if names
        else None
    )
    numbers = None if names else [held_out[name].astype(float).round(6).tolist() for name in ("observed", "predicted")]
    data = {"classes": classes, "numbers": numbers, "target": summary["target"]}
    return render(
        "classification.html",
        data=model_data(canvas, canvas.facing(canvas.mean, peak)) | data,
        predictors=joined(summary["predictors"]),
        scores_title=scores_in_words(summary),
        gain=gain_in_words(summary),
        summary=summary,
        confusion=confusion,
        others=predictions[predictions.role != "held out"][:MOST_LISTED],
    )
