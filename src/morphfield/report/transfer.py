"""The report of a transfer."""

from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.report.page import model_data, packed, render
from morphfield.study.canvas import Canvas
from morphfield.study.study import Study

MOST_LISTED = 300
WORST_LISTED = 10
# The page holds about this many coordinates of shapes, and as many of landmarks, whatever the cohort's size.
MOST_COORDINATES = 1_500_000
# The shapes that it has no room for are rebuilt from this many principal components of the others.
COMPONENTS = 20


def transfer_page(
    canvas: Canvas,
    summary: dict[str, Any],
    landmarks: FloatArray,
    arrays: dict[str, FloatArray],
    measurements: pd.DataFrame,
    errors: pd.Series,
    subjects: dict[str, Any] | None,
) -> str:
    """Returns the HTML of a transfer's report. The `landmarks` are on the mean, and `subjects_data` gives the rest."""
    maps = [
        [name, packed(np.nan_to_num(values, posinf=0, neginf=0))] for name, values in arrays.items() if values.ndim == 1
    ]
    data = model_data(canvas) | {"names": summary["landmarks"], "landmarks": packed(landmarks), "maps": maps}
    described = measurements.iloc[:, :MOST_LISTED].describe().T if measurements.size else pd.DataFrame()
    worst = [(*pair, error) for pair, error in zip(errors.index, errors, strict=True)]
    hosts = summary["settings"]["from"]
    return render(
        "transfer.html",
        data=data | {"subjects": subjects, "hosts": hosts if isinstance(hosts, list) else [hosts]},
        summary=summary,
        count=len(measurements),
        described=described,
        worst=sorted(worst, key=lambda row: -row[2])[:WORST_LISTED],
    )


def subjects_data(study: Study, landmarks: pd.DataFrame, predicted: pd.DataFrame, errors: pd.Series) -> dict[str, Any]:
    """Returns the subjects and their landmarks in the model's frame. The marked ones come first, the worst first.

    The tables are by id and landmark, in each file's own coordinates. `predicted` is where the others put them.
    """
    mean, count = study.model.mean, len(landmarks) // len(study.ids)
    names = landmarks.index.get_level_values("landmark")[:count]
    places = dict(zip(study.ids, landmarks.to_numpy().reshape(-1, count, study.dim), strict=True))
    marked = list(errors.groupby(level="id").max().sort_values(ascending=False).index) if len(errors) else []
    ids = list(dict.fromkeys([*marked, *study.ids]))[: MOST_COORDINATES // (count * study.dim + COMPONENTS)]
    to_model = {id_: study.transforms[id_].inverse() for id_ in ids}
    offsets = np.array([(to_model[id_](study.points[id_]) - mean).ravel() for id_ in ids])
    held = max(MOST_COORDINATES // mean.size, 1)
    components = np.linalg.svd(offsets[:held], full_matrices=False)[2][:COMPONENTS] if len(ids) > held else offsets[:0]
    rows = []
    for number, id_ in enumerate(ids):
        row: dict[str, Any] = {"id": id_, "mirrored": bool(study.transforms[id_].mirrored)}
        row["landmarks"] = packed(to_model[id_](study.scales[id_] * places[id_]))
        if number < held:
            row["offsets"] = packed(offsets[number], coarse=True)
        else:
            row["scores"] = packed(components @ offsets[number])
        if number < len(marked):
            row["numbers"] = names.get_indexer(errors[id_].index).tolist()
            row["errors"] = [float(f"{error:.3g}") for error in errors[id_]]
            row["predicted"] = packed(to_model[id_](study.scales[id_] * predicted.loc[[id_]].to_numpy()))
        rows.append(row)
    return {"rows": rows, "components": [packed(component, coarse=True) for component in components]}
