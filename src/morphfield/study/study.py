"""A finished study, as it is held in memory."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from morphfield.correspondence.atlas import Atlas, RunnerUp
from morphfield.covariates.persons import persons_in
from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray
from morphfield.geometry.procrustes import tangent_coordinates
from morphfield.geometry.shape import Shape, weights_at
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Coordinates
from morphfield.io.notebook import Displayed
from morphfield.medial.figure import Figure
from morphfield.medial.tree import FigureTree
from morphfield.models.annotations import Annotations
from morphfield.models.medial_model import MedialModel
from morphfield.models.multiscale import MultiscaleModel
from morphfield.models.neighbours import Neighbours
from morphfield.models.point_model import Members, PointModel
from morphfield.models.posture import Posture
from morphfield.models.residues import Hierarchy, MedialShape, Parent, Residues
from morphfield.options.groups import Settings
from morphfield.reconstruction.appearance import Appearance
from morphfield.study.charts import Charts
from morphfield.study.corrections import Corrections
from morphfield.study.marked import Marked
from morphfield.study.parts import Complex, Modelled, Provenance, StudyObject
from morphfield.study.postures import turn_table
from morphfield.study.records import Record, record_table, score_table
from morphfield.study.shared import Aggregates
from morphfield.study.summary import study_summary
from morphfield.study.tubes import tube_table
from morphfield.study.values import PointValues
from morphfield.wording import listed


@dataclass(frozen=True, repr=False)
class Study(Displayed):
    """A study holds named objects measured on the same subjects.

    With several objects, `model`, `points` and `scores` are of all together.
    """

    space: Coordinates
    settings: Settings
    objects: dict[str, StudyObject]
    complex: Complex | None = None
    is_paired: bool = False  # each input gave a left and a right subject
    stored_multiscale: MultiscaleModel | None = None
    appearance: Appearance | None = None
    annotations: Annotations = field(default_factory=Annotations)
    provenance: Provenance = field(default_factory=Provenance)
    ids: tuple[str, ...] = ()  # the subjects in the model, in the order of every array
    transforms: dict[str, Similarity] = field(default_factory=dict)  # from the model's frame to each one's own space
    runners_up: dict[str, RunnerUp] = field(default_factory=dict)  # with the rotations of such transforms
    excluded: dict[str, Record] = field(default_factory=dict)
    doubted: dict[str, str] = field(default_factory=dict)  # those that stayed against the verdict, and what it was
    outside_modes: tuple[str, ...] = ()  # the outliers that would each be a mode by itself
    corrections: Corrections = field(default_factory=Corrections)  # all that updates have applied
    marked: Marked = field(default_factory=Marked)
    covariates: pd.DataFrame = field(default_factory=pd.DataFrame)  # the user's columns, also for the excluded
    missing_words: dict[str, dict[str, str]] = field(default_factory=dict)  # what their empty cells held, such as NA
    measures: dict[str, FloatArray] = field(default_factory=dict)  # for fitted subjects: values (subjects,)
    maps: dict[str, FloatArray] = field(default_factory=dict)  # likewise: values (subjects, points)
    shared: Aggregates | None = None  # what a shared model has in place of subjects
    charts: Charts | None = None  # for subjects that were fitted with covariates or sites
    stored_values: dict[str, PointValues] = field(default_factory=dict)

    def __repr__(self) -> str:
        points, dim = self.model.mean.shape
        of = f" of {len(self.objects)} objects" if self.complex else ""
        kind = (
            f"Shared model of {self.shared.individuals} individuals"
            if self.shared
            else f"Study of {len(self.ids)} subjects"
        )
        return f"<{kind}: {points} points{of} in {dim}D, {len(self.model.variances)} modes>"

    def need_subjects(self, what: str = "this") -> Study:
        """Returns the study, and refuses a shared model. `what` names whatever needs the subjects."""
        if self.shared:
            raise InputError(
                f"{what} needs a study's subjects, and a shared model holds none; use the study that it was exported "
                "from, or bring your own subjects into it with morphfield fit, and use that result"
            )
        return self

    def need_charts(self) -> Charts:
        """Returns the centile charts, and refuses a study that has none."""
        if self.charts is None:
            raise InputError("there are no centiles here; they come from morphfield fit with `adjust` or `site`")
        return self.charts

    @property
    def centiles(self) -> pd.DataFrame:
        """Returns the table of centiles.csv, indexed by id, object and measure."""
        return self.need_charts().table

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
    def whole(self) -> Modelled:
        """Returns the complex, or else the only object."""
        return self.complex or self._only

    @property
    def model(self) -> PointModel:
        return self.whole.model

    @property
    def dim(self) -> int:
        return int(self.model.mean.shape[1])

    @property
    def has_size(self) -> bool:
        """Returns whether the subjects have true sizes, which pixels of unknown length do not give."""
        return self.space.unit != "px"

    @property
    def shared_pose(self) -> bool:
        return (self.complex or self._only.atlas).shared_pose

    @property
    def fingerprint(self) -> str:
        """Returns a short name for the correspondence, which updates keep and another build changes."""
        templates = np.vstack([item.atlas.template.points for item in self.objects.values()])
        return hashlib.sha256(templates.astype("<f8").tobytes()).hexdigest()[:12]

    @property
    def cut(self) -> float:
        return float(np.median([item.atlas.reference.objective.cut for item in self.objects.values()]))

    @property
    def mirrored(self) -> BoolArray:
        return np.array([record.mirrored for record in self.whole.records], dtype=bool)

    @cached_property
    def scales(self) -> dict[str, float]:
        """Returns what each subject's coordinates were multiplied by."""
        return {
            id_: (record.coordinates or self.space).scale
            for id_, record in zip(self.ids, self.whole.records, strict=True)
        }

    @property
    def has_instances(self) -> bool:
        """Returns whether the subjects are instances, of which one image may hold many."""
        return any(item.grooming.instances for item in self.objects.values())

    @property
    def poses_to_check(self) -> FloatArray:
        """Returns each subject's pose probability, or NaN for instances, which seldom have a front to get wrong."""
        return np.full(len(self.ids), np.nan) if self.has_instances else self.whole.column("pose_probability")

    @property
    def owners(self) -> pd.Series:
        """Returns by id what each subject's image and row in a table go by, which a pair or instances share."""
        if self.is_paired or (self.has_instances and "image" in self.covariates):
            return self.covariates["subject" if self.is_paired else "image"].astype(str)
        return self.covariates.index.to_series()

    @cached_property
    def row_numbers(self) -> dict[str, int]:
        """Returns each subject's row in the arrays."""
        return {id_: number for number, id_ in enumerate(self.ids)}

    @property
    def persons(self) -> IntArray:
        """Returns a number for each subject, which is the same for those of one individual."""
        return persons_in(self.covariates.loc[list(self.ids)], self.settings.person)

    @property
    def counts(self) -> dict[str, int]:
        repaired = sum(record.status == "repaired" for record in self.whole.records)
        return {"used": len(self.ids), "repaired": repaired, "excluded": len(self.excluded)}

    @property
    def verdicts(self) -> dict[str, dict[str, str]]:
        """Returns who is out, who is an outlier, and who is neither on the user's word, as in every summary.json."""
        failed = {
            id_: record for id_, record in zip(self.ids, self.whole.records, strict=True) if record.status == "failed"
        }
        return {
            "left_out": {id_: record.note for id_, record in (self.excluded | failed).items()},
            "outliers": {
                id_: record.note for id_, record in zip(self.ids, self.whole.records, strict=True) if record.outlier
            },
            "kept_against_verdict": self.doubted,
        }

    @property
    def _rows_in_modes(self) -> list[int]:
        return [k for k, id_ in enumerate(self.ids) if id_ not in self.outside_modes]

    @property
    def modelled_subjects(self) -> Study:
        """Returns the study of the subjects that shape the modes, who stand for the population in any prior."""
        return self.of_subjects(self._rows_in_modes) if self.outside_modes else self

    def of_subjects(self, rows: list[int]) -> Study:
        """Returns the same models with only the subjects in these rows."""
        ids = tuple(self.ids[k] for k in rows)
        return replace(
            self,
            objects={name: item.of_subjects(rows) for name, item in self.objects.items()},
            complex=self.complex.of_subjects(rows) if self.complex else None,
            ids=ids,
            transforms={id_: self.transforms[id_] for id_ in ids},
            outside_modes=(),
        )

    def with_members(self) -> Study:
        """Returns the study with models that know its subjects, if they were made from those."""
        rows, persons = self._rows_in_modes, self.persons

        def knowing(part: Modelled) -> PointModel:
            members = Members.among(part.scores[rows], part.column("size")[rows], persons[rows])
            return replace(part.model, members=members if part.diagnostics else None)

        objects = {name: replace(item, model=knowing(item)) for name, item in self.objects.items()}
        return replace(
            self, objects=objects, complex=replace(self.complex, model=knowing(self.complex)) if self.complex else None
        )

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """Returns the table of subjects.csv, indexed by id, with the excluded subjects too."""
        table = record_table(dict(zip(self.ids, self.whole.records, strict=True)) | self.excluded, self.dim)
        scores = score_table(self.whole.scores, self.ids)
        return table.join([self.measured, pd.DataFrame(self.measures, self.ids), scores, self.covariates]).rename_axis(
            "id"
        )

    @cached_property
    def measured(self) -> pd.DataFrame:
        """Returns the columns that are computed from the points, such as the stored measures, indexed by id."""
        names = self.annotations.measures
        values = self.annotations.measured(list(self.points.values())) if names else None
        return pd.DataFrame(values, pd.Index(self.ids, name="id"), names).join(turn_table(self))

    @cached_property
    def values(self) -> dict[str, FloatArray]:
        """Returns each stored value at every point, (subjects, points), with NaN where it is missing."""
        return {name: stored.rows(self.ids, len(self.model.mean)) for name, stored in self.stored_values.items()}

    @property
    def landmarks(self) -> pd.DataFrame:
        """Returns the stored landmarks as in landmarks.csv: by id and landmark, in each file's own coordinates."""
        if not self.annotations.landmarks:
            raise InputError("the study has no stored landmarks; give them to update with `annotate`")
        return self.annotations.landmark_table(self.need_subjects("a table of landmarks").points_in_files)

    @property
    def points_in_files(self) -> dict[str, FloatArray]:
        """Returns each subject's points in the units of its own file."""
        return {id_: points / self.scales[id_] for id_, points in self.points.items()}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Returns the contents of summary.json."""
        return study_summary(self)

    @cached_property
    def atlas(self) -> Atlas:
        """Returns the atlas of all objects, to which new subjects are registered."""
        objects = self.objects.items()
        transforms = list(self.transforms.values())
        if self.posture:
            # A new subject's pose is searched for in the posture that it comes in.
            transforms = list(map(self.model.transform_to, self.posed_points, self.mirrored))
        rotations = np.array([transform.rotation.T for transform in transforms])
        return Atlas.of(
            {name: item.atlas for name, item in objects},
            {name: item.points for name, item in objects},
            rotations,
            self.shared_pose,
            self.posture is not None,
        )

    @cached_property
    def points(self) -> dict[str, FloatArray]:
        """Returns each subject's corresponding points, (points, dim), in its own space."""
        return dict(zip(self.ids, np.hstack([item.points for item in self.objects.values()]), strict=True))

    @property
    def posture(self) -> Posture | None:
        """Returns the joints whose turns were taken out of a complex before it was modelled, if any were."""
        return self.complex.posture if self.complex else None

    def in_mean_posture(self, points: FloatArray) -> FloatArray:
        """Returns the subjects' points (subjects, points, dim) without any turns that the study takes out."""
        return self.posture.posed(points, self.mirrored) if self.posture else points

    @property
    def posed_points(self) -> FloatArray:
        """Returns the points, (subjects, points, dim), or on a bilateral object their symmetric part, as they lie."""
        return np.hstack([item.modelled_points for item in self.objects.values()])

    @cached_property
    def modelled_points(self) -> FloatArray:
        """Returns the `posed_points` in the mean posture, which is what the model is of."""
        return self.in_mean_posture(self.posed_points)

    @property
    def known_points(self) -> FloatArray:
        """Returns the whole points in the mean posture, (subjects, points, dim), against which others are judged."""
        return self.in_mean_posture(np.hstack([item.points for item in self.objects.values()]))

    def by_object(self, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Returns each object's part of values (points, ...) on the whole model."""
        ends = np.cumsum([len(item.model.mean) for item in self.objects.values()])
        return dict(zip(self.objects, np.split(values, ends[:-1]), strict=True))

    def shapes_of(self, points: FloatArray, mirrored: bool = False) -> dict[str, Shape]:
        """Returns each object as a shape, from points (points, dim) of the whole model."""
        return {
            name: self.objects[name].shape(object_points, mirrored)
            for name, object_points in self.by_object(points).items()
        }

    @property
    def normals(self) -> FloatArray:
        """Returns the outward normals of the mean, (points, dim)."""
        return np.concatenate([shape.vertex_normals for shape in self.shapes_of(self.model.mean).values()])

    def part(self, name: str) -> Study:
        """Returns the study of one object alone."""
        if name not in self.objects:
            raise InputError(f"the study has no object '{name}'; its objects are {listed(list(self.objects), 40)}")
        if self.complex is None:
            return self
        item = self.need_subjects("taking one object's study").objects[name]
        records = (
            replace(record, outlier=whole.outlier)
            for record, whole in zip(item.records, self.whole.records, strict=True)
        )
        return replace(
            self,
            objects={name: replace(item, records=tuple(records))},
            complex=None,
            stored_multiscale=self.stored_multiscale.part(name) if self.stored_multiscale else None,
            appearance=None,
            annotations=Annotations(),
            marked=Marked(),
            provenance=Provenance(self.provenance.versions, self.provenance.learned_on),
            transforms=dict(zip(self.ids, map(item.model.transform_to, item.points, self.mirrored), strict=True)),
            measures={},
            stored_values={
                key: stored.at(lambda row: self.by_object(row)[name]) for key, stored in self.stored_values.items()
            },
            maps={key: self.by_object(values.T)[name].T for key, values in self.maps.items()},
        )

    @property
    def anchors(self) -> dict[str, int]:
        """Returns the index of the point that each landmark pins."""
        numbers = self.by_object(np.arange(len(self.model.mean)))
        return {
            mark: int(numbers[name][k]) for name, item in self.objects.items() for mark, k in item.atlas.anchors.items()
        }

    @property
    def scores(self) -> pd.DataFrame:
        """Returns the mode scores in standard deviations, indexed by id."""
        if self.need_subjects("a table of scores").whole.scores.shape[1] == len(self.model.variances):
            return score_table(self.whole.scores, self.ids)
        aligned = np.array(list(map(self.model.superimpose, self.modelled_points, self.mirrored)))
        return score_table(self.model.gaussian.project(aligned.reshape(len(aligned), -1)), self.ids)

    @property
    def scores_unscaled(self) -> pd.DataFrame:
        """Returns the mode scores in the model's units, so that distances between rows are those between shapes."""
        return self.scores * np.sqrt(self.model.variances)

    @property
    def procrustes_distances(self) -> pd.DataFrame:
        """Returns the distance between every two subjects, at unit centroid size and in the tangent plane."""
        self.need_subjects("a table of distances")
        rows = tangent_coordinates(np.array(list(map(self.model.superimpose, self.modelled_points, self.mirrored))))
        rows = rows - rows.mean(axis=0)
        gram = rows @ rows.T
        squares = np.maximum(gram.diagonal() + gram.diagonal()[:, None] - 2 * gram, 0)
        return pd.DataFrame(np.sqrt(squares), pd.Index(self.ids, name="id"), self.ids)

    @property
    def quality(self) -> pd.DataFrame:
        """Returns compactness, generalisation and specificity, indexed by the number of modes."""
        self.need_subjects("a quality curve")
        if self.whole.diagnostics is None:
            raise InputError("fitted subjects have no quality curves; take those of the study that they were fitted to")
        frame = pd.DataFrame(asdict(self.whole.diagnostics.quality.curves))
        return frame.set_axis(pd.Index(np.arange(len(frame)) + 1, name="modes"))

    @property
    def neighbours(self) -> Neighbours:
        return self.complex.neighbours if self.complex else Neighbours.none()

    def _number(self, id_: str) -> int:
        if id_ not in self.need_subjects().transforms:
            raise InputError(f"the model has no subject '{id_}'; its ids are in study.ids")
        return self.ids.index(id_)

    def shape(self, id_: str) -> Shape:
        """Returns a subject's points as an outline or a mesh in its own space."""
        return self._only.shape(self._only.points[self._number(id_)], self.transforms[id_].mirrored)

    @property
    def is_medial(self) -> bool:
        return all(item.medial for item in self.objects.values())

    @property
    def medial_models(self) -> dict[str, MedialModel]:
        if not self.is_medial:
            raise InputError("the study has no medial models; build it again with `medial=True`")
        return {name: item.medial for name, item in self.objects.items() if item.medial}

    @property
    def medial(self) -> MedialModel:
        return self.medial_models[self._only_name]

    @property
    def trees(self) -> dict[str, FigureTree]:
        """Returns each subject's m-rep, in its own space."""
        return {id_: self.medial.tree(number) for number, id_ in enumerate(self.ids)}

    @property
    def figures(self) -> dict[str, Figure]:
        """Returns the main figure of each subject's m-rep, in its own space."""
        return {id_: tree.main for id_, tree in self.trees.items()}

    @property
    def radii(self) -> pd.DataFrame:
        """Returns each subject's radius at each atom, indexed by id."""
        tables = [
            pd.DataFrame(medial.atoms.radii, pd.Index(self.ids, name="id"), medial.mean_tree.atom_names).add_prefix(
                f"{name}_r_" if self.complex else "r_"
            )
            for name, medial in self.medial_models.items()
        ]
        return pd.concat(tables, axis=1)

    @cached_property
    def tubes(self) -> pd.DataFrame:
        """Returns the distance, radius, curvature and torsion at each atom of each subject's tubes, if it has any."""
        return tube_table(self.objects, self.ids)

    def medial_shapes(self, id_: str) -> dict[str, MedialShape]:
        number = self._number(id_)
        return {
            name: MedialShape(medial.tree(number), medial.displacements[number])
            for name, medial in self.medial_models.items()
        }

    def modelled_medial_shapes(self, id_: str) -> dict[str, MedialShape]:
        """Returns a subject's medial shapes in the mean posture, which is what the multi-scale model is of."""
        shapes = self.medial_shapes(id_)
        if self.posture is None:
            return shapes
        moves = self.posture.moves(self.points[id_], self.transforms[id_].mirrored)
        return {name: shape.transformed(move) for (name, shape), move in zip(shapes.items(), moves, strict=True)}

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """Returns the stored hierarchy of scale levels, or else one made from the mean medial models."""
        if self.stored_multiscale:
            return self.stored_multiscale.hierarchy
        rows = self._rows_in_modes
        return self.hierarchy_with(
            {name: medial.displacements[rows].mean(axis=0) for name, medial in self.medial_models.items()}
        )

    def hierarchy_with(self, displacements: dict[str, FloatArray]) -> Hierarchy:
        """Returns the hierarchy of the mean medial models, with each object's mean `displacements`."""
        parents = {}
        for (name, medial), mean in zip(
            self.medial_models.items(), self.by_object(self.model.mean).values(), strict=True
        ):
            place = Similarity.between(self.objects[name].model.mean, mean)
            parents[name] = Parent(medial.mean_tree.transformed(place), displacements[name])
        return Hierarchy(parents)

    @cached_property
    def medial_points(self) -> FloatArray:
        """Returns the mean's points in the frame of the hierarchy, which for a part is that of its complex."""
        if self.complex:
            return self.model.mean
        parent = self.hierarchy.parents[self._only_name].tree
        return Similarity.between(self.medial.mean_tree.atoms.hubs, parent.atoms.hubs)(self.model.mean)

    @cached_property
    def carrier(self) -> sparse.csr_array:
        """Returns the matrix that gives the corresponding points from the vertices of the medial boundaries."""
        means = zip(self.hierarchy.mean, self.by_object(self.medial_points).values(), strict=True)
        return sparse.block_diag([weights_at(surface, points) for surface, points in means], format="csr")

    @property
    def multiscale(self) -> MultiscaleModel:
        if self.stored_multiscale is None:
            raise InputError("the study has no medial models; build it again with `medial=True`")
        return self.stored_multiscale

    @cached_property
    def residues(self) -> dict[str, Residues]:
        return {id_: self.hierarchy.split(self.modelled_medial_shapes(id_)) for id_ in self.ids}
