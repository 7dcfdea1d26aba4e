"""A finished study, as it is held in memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from morphfield.correspondence.objective import Reference
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Shape, shape_from_cells
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import GroomingSettings
from morphfield.imaging.features import ImageFeatures
from morphfield.medial.figure import Figure
from morphfield.models.medial_model import MedialModel
from morphfield.models.point_model import PointModel


@dataclass(frozen=True)
class StudyObject:
    """One structure: its model, its points on every subject, and what was frozen to find them."""

    model: PointModel
    points: FloatArray  # (subjects, points, dim), each in its subject's own space
    reference: Reference
    template: FloatArray  # (points, dim)
    grooming: GroomingSettings
    anchors: dict[str, int]  # the point that each landmark pins
    image_features: ImageFeatures | None
    medial: MedialModel | None = None


@dataclass(frozen=True, repr=False)
class Study:
    """Named objects measured on the same subjects. `model`, `points` and `scores` are those of the only object."""

    ids: tuple[str, ...]  # the subjects in the model, in the order of every array
    objects: dict[str, StudyObject]
    transforms: dict[str, Similarity]  # from the model's frame to each subject's own space
    subjects: pd.DataFrame  # as subjects.csv, indexed by id, with the excluded ones
    summary: dict[str, Any]  # as summary.json

    def __repr__(self) -> str:
        points, dim = self.model.mean.shape
        return f"<Study of {len(self.ids)} subjects: {points} points in {dim}D, {len(self.model.variances)} modes>"

    @property
    def _only(self) -> StudyObject:
        (only,) = self.objects.values()
        return only

    @property
    def model(self) -> PointModel:
        return self._only.model

    @property
    def points(self) -> dict[str, FloatArray]:
        return dict(zip(self.ids, self._only.points, strict=True))

    @property
    def anchors(self) -> dict[str, int]:
        """The index of the point that each landmark pins."""
        return self._only.anchors

    @property
    def scores(self) -> pd.DataFrame:
        """Mode scores in standard deviations, indexed by id."""
        return self.subjects.loc[list(self.ids), score_columns(len(self.model.variances))]

    @property
    def quality(self) -> pd.DataFrame:
        """Compactness, generalisation and specificity, indexed by the number of modes."""
        frame = pd.DataFrame(self.summary["quality"]["curves"])
        return frame.set_axis(pd.Index(np.arange(len(frame)) + 1, name="modes"))

    @property
    def medial(self) -> MedialModel:
        if self._only.medial is None:
            raise InputError("the study has no medial models; build it again with --medial")
        return self._only.medial

    @property
    def figures(self) -> dict[str, Figure]:
        """Each subject's m-rep, in its own space."""
        return {id_: self.medial.figure(number) for number, id_ in enumerate(self.ids)}

    @property
    def radii(self) -> pd.DataFrame:
        """Each subject's radius at each atom, indexed by id."""
        names = [
            f"r_{row}_{column}" for row in range(self.medial.mean.rows) for column in range(self.medial.mean.columns)
        ]
        return pd.DataFrame(self.medial.atoms.radii, pd.Index(self.ids, name="id"), names)

    def shape(self, id_: str) -> Shape:
        """A subject's points as an outline or a mesh in its own space. Faces point outward, even if it was mirrored."""
        if id_ not in self.ids:
            raise InputError(f"the model has no subject '{id_}'; its ids are in study.ids")
        number, cells = self.ids.index(id_), self.model.cells
        reverse = self.transforms[id_].mirrored and cells.shape[1] == 3
        return shape_from_cells(self._only.points[number], cells[:, ::-1] if reverse else cells)


def score_columns(modes: int) -> list[str]:
    return [f"mode_{number}" for number in range(1, modes + 1)]
