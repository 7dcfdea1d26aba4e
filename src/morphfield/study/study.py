"""A finished study, as it is held in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from morphfield.correspondence.objective import Reference
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Shape, shape_from_cells
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import GroomingSettings
from morphfield.imaging.features import ImageFeatures
from morphfield.io.notebook import Displayed
from morphfield.medial.figure import Figure
from morphfield.medial.tree import FigureTree
from morphfield.models.medial_model import MedialModel
from morphfield.models.multiscale import MultiscaleModel, learn
from morphfield.models.neighbours import Neighbours
from morphfield.models.point_model import PointModel
from morphfield.models.residues import Hierarchy, MedialShape, Parent, Residues
from morphfield.reconstruction.appearance import Appearance
from morphfield.wording import listed
from morphfield.work import serial_map

# In a table. A large cohort has about as many modes as subjects, and the table would grow with their square.
MOST_SCORES = 300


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

    def without_subjects(self) -> StudyObject:
        """Light enough to send to a worker."""
        medial = self.medial and replace(
            self.medial, atoms=self.medial.atoms[:0], displacements=self.medial.displacements[:0]
        )
        return replace(self, model=self.model.truncate(0), points=self.points[:0], medial=medial)

    def shape(self, points: FloatArray, mirrored: bool = False) -> Shape:
        """Faces point outward, even on a mirrored subject."""
        cells = self.model.cells
        return shape_from_cells(points, cells[:, ::-1] if mirrored and cells.shape[1] == 3 else cells)


@dataclass(frozen=True)
class Complex:
    """What several objects have together."""

    model: PointModel  # of all their points, in turn
    neighbours: Neighbours
    table: pd.DataFrame  # as objects.csv, indexed by id and object


@dataclass(frozen=True, repr=False)
class Study(Displayed):
    """Named objects measured on the same subjects. With several, `model`, `points` and `scores` are of all together."""

    ids: tuple[str, ...]  # the subjects in the model, in the order of every array
    objects: dict[str, StudyObject]
    transforms: dict[str, Similarity]  # from the model's frame to each subject's own space
    subjects: pd.DataFrame  # as subjects.csv, indexed by id, with the excluded ones
    summary: dict[str, Any]  # as summary.json
    complex: Complex | None = None
    stored_multiscale: MultiscaleModel | None = None
    appearance: Appearance | None = None
    maps: dict[str, FloatArray] = field(default_factory=dict)  # for fitted subjects: values (subjects, points)

    def __repr__(self) -> str:
        points, dim = self.model.mean.shape
        of = f" of {len(self.objects)} objects" if self.complex else ""
        return f"<Study of {len(self.ids)} subjects: {points} points{of} in {dim}D, {len(self.model.variances)} modes>"

    def _shown(self) -> pd.DataFrame:
        return self.subjects

    def _picture(self) -> str:
        return self.model._repr_svg_()

    @property
    def _only_name(self) -> str:
        name = next(iter(self.objects))
        if self.complex:
            raise InputError(f"the study has several objects; take one with study.part({name!r})")
        return name

    @property
    def _only(self) -> StudyObject:
        return self.objects[self._only_name]

    @property
    def model(self) -> PointModel:
        return (self.complex or self._only).model

    @cached_property
    def points(self) -> dict[str, FloatArray]:
        return dict(zip(self.ids, np.hstack([each.points for each in self.objects.values()]), strict=True))

    def by_object(self, values: FloatArray) -> dict[str, FloatArray]:
        """Values (points, ...) on the whole model, cut up."""
        ends = np.cumsum([len(each.model.mean) for each in self.objects.values()])
        return dict(zip(self.objects, np.split(values, ends[:-1]), strict=True))

    def shapes_of(self, points: FloatArray, mirrored: bool = False) -> dict[str, Shape]:
        return {name: self.objects[name].shape(own, mirrored) for name, own in self.by_object(points).items()}

    @property
    def normals(self) -> FloatArray:
        """(points, dim): outward, on the mean."""
        return np.concatenate([shape.vertex_normals for shape in self.shapes_of(self.model.mean).values()])

    def part(self, name: str) -> Study:
        """The study of one object alone."""
        if name not in self.objects:
            raise InputError(f"the study has no object '{name}'; its objects are {listed(list(self.objects), 40)}")
        if self.complex is None:
            return self
        item, table = self.objects[name], self.complex.table.xs(name, level="object").dropna(axis=1, how="all")
        rows = zip(self.transforms.items(), item.points, strict=True)
        transforms = {id_: item.model.transform_to(own, whole.mirrored) for (id_, whole), own in rows}
        table = table.join(self.covariates.drop(columns=table.columns, errors="ignore"))
        return Study(self.ids, {name: item}, transforms, table, self.summary["objects"][name])

    @property
    def neighbours(self) -> Neighbours:
        return self.complex.neighbours if self.complex else Neighbours.none()

    @property
    def anchors(self) -> dict[str, int]:
        """The index of the point that each landmark pins."""
        return self.summary.get("anchors", {})

    @property
    def scores(self) -> pd.DataFrame:
        """Mode scores in standard deviations, indexed by id."""
        columns = score_columns(len(self.model.variances))
        if columns[-1] in self.subjects:
            return self.subjects.loc[list(self.ids), columns]
        rows = zip(self.points.values(), self.transforms.values(), strict=True)
        aligned = np.array([self.model.superimpose(points, transform.mirrored) for points, transform in rows])
        return pd.DataFrame(self.model.project(aligned), pd.Index(self.ids, name="id"), columns)

    @property
    def scales(self) -> dict[str, float]:
        """What each subject's own coordinates were multiplied by."""
        known = "pixel_length" in self.subjects and "pixel_length" not in self.covariates
        return {id_: float(self.subjects.pixel_length[id_]) if known else 1.0 for id_ in self.ids}

    @property
    def covariates(self) -> pd.DataFrame:
        """The user's own columns, which follow the scores."""
        last = self.subjects.columns.isin(score_columns(len(self.model.variances))).nonzero()[0][-1]
        return self.subjects.iloc[:, last + 1 :]

    @property
    def quality(self) -> pd.DataFrame:
        """Compactness, generalisation and specificity, indexed by the number of modes."""
        frame = pd.DataFrame(self.summary["quality"]["curves"])
        return frame.set_axis(pd.Index(np.arange(len(frame)) + 1, name="modes"))

    def _number(self, id_: str) -> int:
        if id_ not in self.transforms:
            raise InputError(f"the model has no subject '{id_}'; its ids are in study.ids")
        return self.ids.index(id_)

    def shape(self, id_: str) -> Shape:
        """A subject's points as an outline or a mesh in its own space."""
        return self._only.shape(self._only.points[self._number(id_)], self.transforms[id_].mirrored)

    @property
    def has_size(self) -> bool:
        """Pixels of unknown length are not a size."""
        return bool(self.summary["unit"] != "px")

    @property
    def is_paired(self) -> bool:
        return bool(self.summary["settings"].get("pair"))

    @property
    def is_medial(self) -> bool:
        return all(each.medial for each in self.objects.values())

    @property
    def medial_models(self) -> dict[str, MedialModel]:
        if not self.is_medial:
            raise InputError("the study has no medial models; build it again with --medial")
        return {name: each.medial for name, each in self.objects.items() if each.medial}

    @property
    def medial(self) -> MedialModel:
        return self.medial_models[self._only_name]

    @property
    def trees(self) -> dict[str, FigureTree]:
        """Each subject's m-rep, in its own space."""
        return {id_: self.medial.tree(number) for number, id_ in enumerate(self.ids)}

    @property
    def figures(self) -> dict[str, Figure]:
        """The main figures of those."""
        return {id_: tree.main for id_, tree in self.trees.items()}

    @property
    def radii(self) -> pd.DataFrame:
        """Each subject's radius at each atom, indexed by id."""
        tables = [
            pd.DataFrame(each.atoms.radii, pd.Index(self.ids, name="id"), each.mean_tree.atom_names).add_prefix(
                f"{name}_r_" if self.complex else "r_"
            )
            for name, each in self.medial_models.items()
        ]
        return pd.concat(tables, axis=1)

    def medial_shapes(self, id_: str) -> dict[str, MedialShape]:
        number = self._number(id_)
        return {name: MedialShape(m.tree(number), m.displacements[number]) for name, m in self.medial_models.items()}

    @cached_property
    def hierarchy(self) -> Hierarchy:
        if self.stored_multiscale:
            return self.stored_multiscale.hierarchy
        parents = {}
        for (name, medial), mean in zip(
            self.medial_models.items(), self.by_object(self.model.mean).values(), strict=True
        ):
            place = Similarity.between(self.objects[name].model.mean, mean)
            parents[name] = Parent(medial.mean_tree.transformed(place), medial.displacements.mean(axis=0))
        return Hierarchy(parents)

    @cached_property
    def carrier(self) -> sparse.csr_array:
        """Gives the corresponding points from the vertices of the objects' medial boundaries."""
        means = zip(self.hierarchy.mean, self.by_object(self.model.mean).values(), strict=True)
        return sparse.block_diag([surface.interpolation(points) for surface, points in means], format="csr")

    @cached_property
    def residues(self) -> dict[str, Residues]:
        return {id_: self.hierarchy.split(self.medial_shapes(id_)) for id_ in self.ids}

    def with_stored_multiscale(self) -> Study:
        """So that other subjects can take the place of these."""
        return replace(self, stored_multiscale=self.multiscale) if self.is_medial else self

    @cached_property
    def multiscale(self) -> MultiscaleModel:
        """Format 1 stored none, so there it is learned when it is first needed."""
        if self.stored_multiscale:
            return self.stored_multiscale
        subjects = list(map(self.medial_shapes, self.ids))
        return learn(self.hierarchy, self.neighbours, subjects, "auto", np.random.default_rng(0), serial_map).model


def score_table(scores: FloatArray, ids: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(scores[:, :MOST_SCORES], ids, score_columns(min(scores.shape[1], MOST_SCORES)))


def score_columns(modes: int) -> list[str]:
    return [f"mode_{number}" for number in range(1, modes + 1)]
