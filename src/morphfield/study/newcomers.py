"""Fitting new subjects to a study. The result is a study of those subjects, under the same models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.outliers import LARGE_GAP
from morphfield.analysis.typicality import typicality
from morphfield.correspondence.complex_pose import Cloud, ComplexMatcher
from morphfield.correspondence.newcomer import Frozen, Jury
from morphfield.correspondence.pose_choice import PoseRule
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, even_subset, lengths, rms_radius
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Gap, Shape, gap_between
from morphfield.geometry.similarity import Similarity
from morphfield.medial.atoms import Atoms
from morphfield.medial.cohort import MedialFit, Subject, fit_subject
from morphfield.models.neighbours import Neighbours
from morphfield.models.residues import MedialShape
from morphfield.registration.pose import Pose
from morphfield.study.complexes import joint_table, object_table
from morphfield.study.intake import Cohort
from morphfield.study.measures import level_rows
from morphfield.study.medial import medial_note
from morphfield.study.output import summary_of
from morphfield.study.reading import Member
from morphfield.study.study import Study, StudyObject, score_table
from morphfield.study.subjects import measured_row, pose_notes, subject_counts, with_excluded

JURORS = 16


@dataclass(frozen=True)
class Placed:
    """One object on one new subject, in its own space."""

    points: FloatArray
    mirrored: bool
    notes: list[str]
    gap: Gap | None = None
    medial: MedialFit | None = None
    arrays: dict[str, FloatArray] | None = None  # further values at the points


def _at_unit_size(shape: Shape, laid: Similarity) -> tuple[Shape, Similarity]:
    to_unit = Similarity.about(*shape.centre_and_radius()).then(laid)
    return shape.transformed(to_unit), to_unit


def frozen_objects(study: Study) -> dict[str, Frozen]:
    method = study.summary["settings"]["method"]
    return {
        name: Frozen(item.shape(item.template), item.reference, method, item.image_features)
        for name, item in study.objects.items()
    }


def points_like(frozen: Frozen, surface: Mesh, guess: FloatArray, mirrored: bool) -> FloatArray:
    """The corresponding points of a surface whose pose is known from a guess at them."""
    if frozen.method == "given":
        return guess
    subject, to_unit = _at_unit_size(surface, Similarity.identity(3))
    pose = Pose(Similarity.between(guess, frozen.template.points, mirrored).rotation, 0.0, False)
    return frozen.points_on(subject, pose, to_unit.inverse(), None)


@dataclass(frozen=True)
class Fitter:
    """All that a worker needs of a study."""

    frozen: dict[str, Frozen]
    juries: dict[str, Jury[Shape, Any]]
    whole: Jury[Cloud, Pose] | None
    rule: PoseRule
    medial: MedialFitter

    @classmethod
    def of(cls, study: Study, rule: PoseRule) -> Fitter:
        jurors = even_subset(study.ids, JURORS)
        hands, points = [study.transforms[id_].mirrored for id_ in jurors], study.points
        method = study.summary["settings"]["method"]
        shapes = [study.shapes_of(points[id_], hand) for id_, hand in zip(jurors, hands, strict=True)]
        if method != "given":
            shapes = [{name: shape.forwards() for name, shape in each.items()} for each in shapes]
        whole, lying = None, [Similarity.identity(study.summary["dim"])] * len(jurors)
        if study.complex:
            search = partial(ComplexMatcher().search, Cloud.of([*study.shapes_of(study.model.mean).values()])[0])
            whole = Jury.of(search, [Cloud.of([*each.values()])[0] for each in shapes], hands)
            if method != "given":
                lying, hands = (
                    [Similarity.turning(study.transforms[id_].rotation.T) for id_ in jurors],
                    [False] * len(hands),
                )
        frozen = frozen_objects(study)
        juries = {
            name: Jury.of(
                each.search, [_at_unit_size(s[name], t)[0] for s, t in zip(shapes, lying, strict=True)], hands
            )
            for name, each in frozen.items()
        }
        return cls(frozen, juries, whole, rule, MedialFitter.of(study))

    def __call__(self, members: dict[str, Member], mirrored: bool | None) -> dict[str, Placed] | str:
        """Or why the subject cannot be fitted."""
        shapes = {name: member.groomed.shape.bare() for name, member in members.items()}
        laid, rule, notes, placed = Similarity.identity(next(iter(members.values())).dim), self.rule, [], {}
        if self.whole:
            choice = self.whole.choice(Cloud.of([*shapes.values()])[0], rule, mirrored)
            mirrored, notes = choice.poses[0].mirrored, pose_notes(choice, 0)
            if next(iter(self.frozen.values())).method != "given":
                laid, mirrored = Similarity.turning(choice.poses[0].rotation), False
                rule = "keep" if rule == "keep" else "auto"
        for name, frozen in self.frozen.items():
            subject, to_unit = _at_unit_size(shapes[name], laid)
            try:
                choice = self.juries[name].choice(subject, rule, mirrored)
            except InputError as error:
                return str(error)
            points = frozen.points_on(subject, choice.poses[0], to_unit.inverse(), members[name].image)
            gap = gap_between(shapes[name], frozen.template.moved(points))
            placed[name] = Placed(points, laid.mirrored or choice.poses[0].mirrored, notes + pose_notes(choice, 0), gap)
        return self.medial(placed, shapes)


@dataclass(frozen=True)
class MedialFitter:
    objects: dict[str, StudyObject]  # none unless the study is medial
    neighbours: Neighbours

    @classmethod
    def of(cls, study: Study) -> MedialFitter:
        return cls(
            {name: item.without_subjects() for name, item in study.objects.items() if item.medial}, study.neighbours
        )

    def __call__(self, placed: dict[str, Placed], shapes: dict[str, Shape]) -> dict[str, Placed]:
        fits = {
            name: medial_fit(item, surface, placed[name].points, placed[name].mirrored)
            for name, item in self.objects.items()
            if isinstance(surface := shapes[name], Mesh)
        }
        if not fits:
            return placed
        parted = self.neighbours.parted_medial({name: MedialShape(f.tree, f.displacements) for name, f in fits.items()})
        return {
            name: replace(own, medial=replace(fits[name], displacements=parted[name].displacements))
            for name, own in placed.items()
        }


def medial_fit(item: StudyObject, surface: Mesh, points: FloatArray, mirrored: bool) -> MedialFit:
    """Of a surface with its corresponding points, in their own space."""
    assert item.medial
    to_unit = Similarity.between(points, item.model.mean / rms_radius(item.model.mean), mirrored)
    fit = fit_subject(item.medial.reference, True, Subject(surface.transformed(to_unit), to_unit(points)))
    return MedialFit(fit.tree.transformed(to_unit.inverse()), fit.error, fit.displacements)


def study_of(
    study: Study, cohorts: dict[str, Cohort], placed: list[dict[str, Placed]], settings: dict[str, Any]
) -> Study:
    ids = [member.source.id for member in next(iter(cohorts.values())).members]
    objects = {name: _with_subjects(item, [each[name] for each in placed]) for name, item in study.objects.items()}
    tables = {name: _table(study.objects[name], cohorts[name], [each[name] for each in placed]) for name in objects}
    points, hands = (
        np.hstack([item.points for item in objects.values()]),
        [next(iter(p.values())).mirrored for p in placed],
    )
    transforms = {id_: study.model.transform_to(own, hand) for id_, own, hand in zip(ids, points, hands, strict=True)}
    aligned = np.array([study.model.superimpose(own, hand) for own, hand in zip(points, hands, strict=True)])

    table = joint_table(tables)
    table["size"] = pd.Series(rms_radius(points), ids)
    table["from_mean"] = pd.Series(lengths(aligned - study.model.mean).mean(axis=1), ids)
    table = table.join(score_table(study.model.project(aligned), ids))
    summary = study.summary | summary_of(study.summary["settings"] | settings, subjects=subject_counts(table))
    new = Study(tuple(ids), objects, transforms, table, summary, study.complex, study.stored_multiscale)
    if study.complex:
        new = replace(new, complex=replace(study.complex, table=object_table(study, tables, new.points, transforms)))
    return new


def with_typicality(study: Study, new: Study) -> Study:
    table = new.subjects.copy()
    for (level, known), theirs in zip(level_rows(study).items(), level_rows(new).values(), strict=True):
        name = "typicality" if level == "form" else f"typicality_{level}"
        table.insert(table.columns.get_loc("mode_1"), name, pd.Series(typicality(known, theirs), new.ids))
    return replace(new, subjects=table)


def _with_subjects(item: StudyObject, placed: list[Placed]) -> StudyObject:
    fits, medial = [own.medial for own in placed if own.medial], None
    if item.medial:
        heights = np.array([fit.displacements for fit in fits])
        medial = replace(item.medial, atoms=Atoms.stack([fit.tree.atoms for fit in fits]), displacements=heights)
    return replace(item, points=np.array([own.points for own in placed]), medial=medial)


def _table(item: StudyObject, cohort: Cohort, placed: list[Placed]) -> pd.DataFrame:
    rows, each = {}, np.array([item.model.superimpose(own.points, own.mirrored) for own in placed])
    for member, own, aligned in zip(cohort.members, placed, each, strict=True):
        notes = own.notes + ([medial_note(own.medial)] if own.medial else [])
        if own.gap and own.gap.mean > LARGE_GAP * rms_radius(own.points):
            notes.append("its points fit it poorly; look at it in the report")
        rows[member.source.id] = measured_row(member, notes, own.points, own.mirrored, own.gap) | {
            "from_mean": lengths(aligned - item.model.mean).mean(),
            **({"medial_error": own.medial.error} if own.medial else {}),
        }
    return with_excluded(rows, cohort).join(score_table(item.model.project(each), list(rows)))
