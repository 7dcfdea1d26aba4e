"""The sections of a study's report on its medial models and their scale levels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from morphfield.analysis.levels import refinement
from morphfield.geometry.arrays import even_subset
from morphfield.geometry.shape import Shape, gap_between
from morphfield.report.drawn import drawn_objects
from morphfield.report.fields import field_data
from morphfield.report.medial import medial_data
from morphfield.report.tubes import tube_profiles
from morphfield.study.study import Study

SIDE_BY_SIDE = 6
HISTOGRAM_SUBJECTS = 200
FINE_VERTICES = 5000


def medial_sections(study: Study, typical: str, inputs: Mapping[str, Shape] | None) -> dict[str, Any]:
    """Returns the data of the medial sections, in which the `typical` subject is refined level by level.

    Its gaps are to its `inputs`, or to its corresponding points if there are none.
    """
    rng = np.random.default_rng(study.settings.seed)
    hierarchy, model = study.hierarchy, study.multiscale
    cohort = [hierarchy.split(study.modelled_medial_shapes(id_)) for id_ in even_subset(study.ids, HISTOGRAM_SUBJECTS)]
    medial = []
    for name, medial_model in study.medial_models.items():
        summary = study.summary.get("objects", {}).get(name, study.summary)["medial"]
        scores = study.objects[name].model.project(study.objects[name].modelled_points)
        medial.append(
            medial_data(medial_model, summary, scores)
            | field_data(model, name, cohort, rng)
            | {"name": name, "summary": summary, "tubes": tube_profiles(study.tubes, name, study.ids)}
        )

    real = [hierarchy.rebuild(subject_residues.unposed()) for subject_residues in even_subset(cohort, SIDE_BY_SIDE)]
    sampled = [model.sample(rng).shapes for _ in real] if model.can_sample else []
    residues = hierarchy.split(study.modelled_medial_shapes(typical))
    to_model = residues.placing.inverse()
    shapes = (inputs or study.shapes_of(study.points[typical], study.transforms[typical].mirrored)).values()
    stages = [
        drawn_objects([mesh.transformed(to_model) for mesh in meshes], FINE_VERTICES)
        | {
            "level": level,
            "gap": np.mean([gap_between(shape, mesh).mean for shape, mesh in zip(shapes, meshes, strict=True)]),
        }
        for level, meshes in refinement(hierarchy, residues).items()
    ]
    shares = list((study.provenance.multiscale or {})["variation_shares"].items())
    levels: dict[str, Any] = {
        name: [drawn_objects([shape.detailed for shape in shapes.values()], FINE_VERTICES) for shapes in group]
        for name, group in (("real", real), ("sampled", sampled))
    }
    levels |= {"refined": typical, "hasInput": bool(inputs), "stages": stages, "shares": shares}
    return {"medial": medial, "levels": levels}
