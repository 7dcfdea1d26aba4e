"""A study that was learned on some subjects, with its models fitted again to all of them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from morphfield.analysis.outliers import OutlierScores
from morphfield.analysis.quality import quality_summary
from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.geometry.similarity import Similarity
from morphfield.medial.tree import FigureTree
from morphfield.models.point_model import PointModel
from morphfield.study.intake import Cohort
from morphfield.study.measures import aligned_points
from morphfield.study.newcomers import Placed, study_of
from morphfield.study.pipeline import Built
from morphfield.study.study import Study, StudyObject
from morphfield.study.subjects import add_note, subject_counts


def _refitted(model: PointModel, points: FloatArray, hands: list[bool]) -> PointModel:
    aligned = np.array([model.superimpose(own, hand) for own, hand in zip(points, hands, strict=True)])
    return PointModel.fit(
        aligned * (rms_radius(points) / rms_radius(aligned))[:, None, None], model.cells, not model.size
    )


def _object(item: StudyObject, placed: list[Placed]) -> StudyObject:
    model = _refitted(item.model, np.array([own.points for own in placed]), [own.mirrored for own in placed])
    trees = [
        own.medial.tree.transformed(Similarity.between(own.points, model.mean, own.mirrored))
        for own in placed
        if own.medial
    ]
    return replace(item, model=model, medial=item.medial and replace(item.medial, mean_tree=FigureTree.mean_of(trees)))


def _summary(study: Study, learned_on: int) -> dict[str, Any]:
    summary = {key: value for key, value in study.summary.items() if key != "quality_of_equal"}
    quality = quality_summary(aligned_points(study), summary["cut"], summary["settings"]["seed"])
    if "medial" in summary:
        summary["medial"] = summary["medial"] | {"mean_error": float(study.subjects.medial_error.mean())}
    return summary | {
        "learned_on": learned_on,
        "mirrored": sum(transform.mirrored for transform in study.transforms.values()),
        "variance_shares": study.model.variance_shares.tolist(),
        "quality": quality | {"mean_gap": float(study.subjects.mean_gap.mean())},
    }


def renewed(learned: Built, cohorts: dict[str, Cohort], placed: list[dict[str, Placed]]) -> Built:
    old = learned.study
    models = replace(
        old, objects={name: _object(item, [each[name] for each in placed]) for name, item in old.objects.items()}
    )
    if old.complex:
        points = np.array([np.vstack([own.points for own in each.values()]) for each in placed])
        joint = _refitted(old.model, points, [next(iter(each.values())).mirrored for each in placed])
        models = replace(models, complex=replace(old.complex, model=joint))
    study = study_of(models, cohorts, placed, {})
    summary = _summary(study, len(old.ids))
    if study.complex:
        counts = {"subjects": subject_counts(study.subjects)}
        summary["objects"] = {name: _summary(study.part(name), len(old.ids)) | counts for name in study.objects}

    used = study.subjects.loc[list(study.ids)]
    doubts = OutlierScores.of(used.mean_gap.to_numpy(), used["size"].to_numpy(), aligned_points(study))
    for number, (id_, file) in enumerate(used.file.items()):
        for note in doubts.notes(number):
            if note not in used.note[id_]:
                add_note(study.subjects, id_, file or id_, note)
    return Built(replace(study, summary=summary), cohorts, doubts.worst, learned.moved_by_images)
