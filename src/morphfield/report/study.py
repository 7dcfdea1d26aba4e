"""The report of a build."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray, IntArray, lengths, sum_by
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.models.medial_model import MedialModel
from morphfield.models.point_model import PointModel
from morphfield.report.medial import medial_data
from morphfield.report.page import model_data, packed, render, unit_name

# These keep the page quick to open, whatever the cohort's size.
MOST_DRAWN = 150
DRAWN_VERTICES = 1800
DRAWN_OUTLINE_POINTS = 400
MODES_DRAWN = 5
MODES_PLOTTED = 10


@dataclass(frozen=True)
class DrawnSubject:
    """A light copy of a subject's input with its corresponding points, in the model's frame."""

    id: str
    input: Shape
    points: FloatArray
    to_own: FloatArray  # the rotation back to how it lies in its file

    @classmethod
    def of(cls, id_: str, shape: Shape, points: FloatArray, to_own: Similarity) -> DrawnSubject:
        to_model = to_own.inverse()
        light = shape.resampled(DRAWN_OUTLINE_POINTS) if isinstance(shape, Outline) else _clustered(shape.bare())
        return cls(id_, light.transformed(to_model), to_model(points), to_own.rotation)

    def data(self) -> dict[str, Any]:
        data = {
            "id": self.id,
            "input": packed(self.input.points),
            "points": packed(self.points),
            "toOwn": self.to_own.tolist(),
        }
        if isinstance(self.input, Mesh):
            from scipy.spatial import KDTree

            nearest: IntArray = KDTree(self.points).query(self.input.points)[1]
            data |= {"faces": packed(self.input.faces), "nearest": packed(nearest)}
        return data


def _clustered(mesh: Mesh) -> Mesh:
    """Merges the vertices in each cell of a grid: crude, but quick and good enough to look at."""
    if len(mesh.points) <= DRAWN_VERTICES:
        return mesh
    cells = np.floor((mesh.points - mesh.points.min(axis=0)) / np.sqrt(1.4 * mesh.area / DRAWN_VERTICES)).astype(int)
    _, group, sizes = np.unique(
        np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1), return_inverse=True, return_counts=True
    )
    faces = group[mesh.faces]
    whole = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    return Mesh.of(sum_by(group, mesh.points, len(sizes)) / sizes[:, None], faces[whole])


def study_page(
    model: PointModel,
    summary: dict[str, Any],
    subjects: pd.DataFrame,
    covariates: list[str],
    drawn: list[DrawnSubject],
    moved_by_images: FloatArray | None,
    medial: MedialModel | None,
) -> str:
    used = subjects[subjects.status != "excluded"]
    plotted = min(MODES_PLOTTED, len(model.variances))
    steps = model.gaussian.factor.reshape(model.modes.shape)
    measure = "area" if summary["dim"] == 2 else "volume"
    data = model_data(model, summary) | {
        "modes": [packed(step) for step in steps[:plotted]],
        "shares": model.variance_shares[:plotted].tolist(),
        "spread": packed(np.sqrt((lengths(steps) ** 2).sum(axis=0))),
        "movedByImages": None if moved_by_images is None else packed(moved_by_images),
        "medial": medial and medial_data(medial, summary["medial"]),
        "anchors": summary.get("anchors", {}),
        "ids": list(used.index),
        "scores": [used[f"mode_{number + 1}"].round(4).tolist() for number in range(plotted)],
        "columns": [_column(used[name]) for name in (*covariates, "size", measure, "mirrored", "status")],
        "quality": summary["quality"]["curves"],
        "qualityOfEqual": summary.get("quality_of_equal", {}).get("curves"),
        "method": summary["settings"]["method"],
        "sharedPose": summary["shared_pose"],
        "drawn": [subject.data() for subject in drawn],
    }
    return render(
        "study.html",
        data=data,
        summary=summary,
        unit=unit_name(summary),
        modes=summary["variance_shares"][:MODES_DRAWN],
        modes_for_95=int(np.searchsorted(model.variance_shares.cumsum(), 0.95)) + 1,
        drawn=[{"id": subject.id, **used.loc[subject.id]} for subject in drawn],
        noted=subjects[subjects.note != ""].sort_values("status", key=lambda s: s != "excluded", kind="stable"),
    )


def _column(values: pd.Series) -> dict[str, Any]:
    """Numbers get a colour scale. Text, and numbers with a few levels, get a colour for each level."""
    numeric = pd.api.types.is_float_dtype(values)
    continuous = numeric and (values.nunique() > 5 or values.name in {"size", "area", "volume"})
    if numeric:
        values = values.where(np.isfinite(values))
    as_cell = float if continuous else "{:g}".format if numeric else str
    cells = [None if pd.isna(value) else as_cell(value) for value in values]
    return {"name": values.name, "continuous": continuous, "values": cells}
