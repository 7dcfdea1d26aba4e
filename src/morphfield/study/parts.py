"""The parts of a study: each object, a complex of them, and how the build went."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from morphfield.analysis.quality import Quality, gap_scores
from morphfield.correspondence.atlas import ObjectAtlas
from morphfield.correspondence.semilandmarks import Semilandmarks
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.procrustes import symmetric_part
from morphfield.geometry.shape import Shape
from morphfield.grooming.groomed import GroomingSettings
from morphfield.medial.slab_choice import TOLERANCE
from morphfield.models.medial_model import MedialModel
from morphfield.models.neighbours import Neighbours
from morphfield.models.point_model import PointModel
from morphfield.models.posture import Posture
from morphfield.regions.region import Region
from morphfield.study.records import Record
from morphfield.version import __version__


@dataclass(frozen=True)
class Diagnostics:
    """Diagnostics say how good a correspondence is on the cohort that it was built for."""

    costs: dict[str, float]
    quality: Quality
    quality_of_equal: Quality | None = None
    images_used: int = 0
    grid_errors: dict[tuple[int, int], float] = field(default_factory=dict)  # of the medial grids that were tried
    medial_note: str = ""
    grid_tolerance: float = TOLERANCE


@dataclass(frozen=True)
class Provenance:
    """Provenance says how a build went. It is shown in summary.json; only the test for lesions reads its version."""

    versions: dict[str, str] = field(default_factory=lambda: {"morphfield": __version__})
    learned_on: int | None = None  # subjects, if that was not all of them
    empty_images: list[str] | None = None  # if the subjects are instances
    multiscale: dict[str, Any] | None = None
    appearance: dict[str, Any] | None = None
    timings: dict[str, float] | None = None
    working_folder: str | None = None  # of the build, from which its inputs' relative paths lead
    updates: list[dict[str, Any]] | None = None  # what was done since, in order


@dataclass(frozen=True, kw_only=True)
class Modelled:
    model: PointModel
    records: tuple[Record, ...] = ()  # in the order of the study's ids
    scores: FloatArray = field(default_factory=lambda: np.zeros((0, 0)))  # (subjects, modes): the leading ones
    diagnostics: Diagnostics | None = None  # None for subjects that were fitted to another study

    def column(self, name: str) -> FloatArray:
        """Returns one measure of every record, (subjects,), with NaN where it does not apply."""
        return np.array([getattr(record, name) for record in self.records], dtype=float)

    @cached_property
    def gap_scores(self) -> FloatArray:
        """Returns a score for each subject, (subjects,). Over one is a poor fit beside the other subjects."""
        return gap_scores(self.column("mean_gap"), self.column("size"))

    def of_subjects(self, rows: list[int]) -> Self:
        """Returns the same model with only some of its subjects."""
        return replace(self, records=tuple(self.records[k] for k in rows), scores=self.scores[rows])


@dataclass(frozen=True, kw_only=True)
class StudyObject(Modelled):
    """An object is one structure: its model, its points on every subject, and how they are found on another."""

    points: FloatArray  # (subjects, points, dim), each in its subject's own space
    atlas: ObjectAtlas
    grooming: GroomingSettings
    medial: MedialModel | None = None
    region: Region | None = None  # None where the whole is modelled
    semilandmarks: Semilandmarks | None = None
    partners: FloatArray | None = None  # on a bilateral object: the places on the other side that answer to the points

    @cached_property
    def modelled_points(self) -> FloatArray:
        """Returns what the model is of: the points, or on a bilateral object their symmetric part."""
        return symmetric_part(self.points, self.partners)

    def of_subjects(self, rows: list[int]) -> Self:
        medial = self.medial
        if medial:
            medial = replace(
                medial, atoms=medial.atoms[np.array(rows, dtype=int)], displacements=medial.displacements[rows]
            )
        return replace(
            super().of_subjects(rows),
            points=self.points[rows],
            partners=None if self.partners is None else self.partners[rows],
            medial=medial,
        )

    def shape(self, points: FloatArray, mirrored: bool = False) -> Shape:
        return self.atlas.shape(points, mirrored).bare()


@dataclass(frozen=True, kw_only=True)
class Complex(Modelled):
    """A complex holds what several objects have together. Its model is of all their points, in turn."""

    neighbours: Neighbours
    shared_pose: bool
    posture: Posture | None = None  # what was taken out of the points before they were modelled
    table: pd.DataFrame = field(default_factory=pd.DataFrame)  # as objects.csv, indexed by id and object
