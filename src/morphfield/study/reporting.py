"""Gathering what a study's report shows."""

from __future__ import annotations

from typing import Any

import numpy as np

from morphfield.analysis.levels import refinement
from morphfield.geometry.arrays import even_subset
from morphfield.geometry.shape import Shape, gap_between
from morphfield.report.drawn import drawn_objects, drawn_subject
from morphfield.report.fields import field_data
from morphfield.report.medial import medial_data
from morphfield.report.objects import objects_data
from morphfield.report.study import MOST_DRAWN, study_page
from morphfield.study.pipeline import Built

SIDE_BY_SIDE = 6
HISTOGRAM_SUBJECTS = 200
FINE_VERTICES = 5000


def report_of(built: Built) -> str:
    study, points = built.study, list(built.study.points.values())
    drawn = [
        drawn_subject(study.ids[k], _inputs(built, k), points[k], study.transforms[study.ids[k]])
        for k in np.argsort(-built.doubts, kind="stable")[: int(MOST_DRAWN / np.sqrt(len(study.objects)))]
    ]
    sections: dict[str, Any] = {"objects": None, "medial": None, "levels": None}
    if study.complex:
        models = {name: item.model for name, item in study.objects.items()}
        sections["objects"] = objects_data(models, study.neighbours.edges, study.complex.table)
    if study.is_medial:
        sections |= _medial_sections(built)
    return study_page(
        study.model,
        study.normals,
        study.summary,
        study.subjects,
        list(study.covariates),
        drawn,
        built.moved_by_images,
        sections,
    )


def _inputs(built: Built, subject: int) -> list[Shape]:
    return [cohort.members[subject].groomed.shape for cohort in built.cohorts.values()]


def _medial_sections(built: Built) -> dict[str, Any]:
    study, rng = built.study, np.random.default_rng(built.study.summary["settings"]["seed"])
    hierarchy, model = study.hierarchy, study.multiscale
    cohort = [hierarchy.split(study.medial_shapes(id_)) for id_ in even_subset(study.ids, HISTOGRAM_SUBJECTS)]
    medial = [
        medial_data(each, summary := study.summary.get("objects", {}).get(name, study.summary)["medial"])
        | field_data(model, name, cohort, rng)
        | {"name": name, "summary": summary}
        for name, each in study.medial_models.items()
    ]

    real = [hierarchy.rebuild(each.unposed()) for each in even_subset(cohort, SIDE_BY_SIDE)]
    sampled = [model.sample(rng).shapes for _ in real] if model.can_sample else []
    typical = int(np.argsort(built.doubts)[len(study.ids) // 2])
    residues = hierarchy.split(study.medial_shapes(study.ids[typical]))
    to_model, inputs = residues.placing.inverse(), _inputs(built, typical)
    stages = [
        drawn_objects([mesh.transformed(to_model) for mesh in meshes], FINE_VERTICES)
        | {"level": level, "gap": np.mean([gap_between(a.bare(), b).mean for a, b in zip(inputs, meshes, strict=True)])}
        for level, meshes in refinement(hierarchy, residues).items()
    ]
    shares = list(study.summary["multiscale"]["variation_shares"].items())
    levels: dict[str, Any] = {
        name: [drawn_objects([shape.detailed for shape in shapes.values()], FINE_VERTICES) for shapes in group]
        for name, group in (("real", real), ("sampled", sampled))
    }
    return {"medial": medial, "levels": levels | {"refined": study.ids[typical], "stages": stages, "shares": shares}}
