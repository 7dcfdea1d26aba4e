"""Writing results to their folders."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.geometry.shape import enclosed, shape_from_cells
from morphfield.io.folder import replacing
from morphfield.io.meshes import write_mesh
from morphfield.io.names import file_name
from morphfield.io.shapes import write_shape
from morphfield.io.tables import write_table
from morphfield.report.samples import samples_page
from morphfield.report.study import MOST_DRAWN, DrawnSubject, study_page
from morphfield.study.pipeline import Built
from morphfield.study.store import MODEL_FILE, write_model_file
from morphfield.study.study import Study, score_columns
from morphfield.version import __version__


def write_study(folder: Path, built: Built) -> None:
    study, members = built.study, built.cohort.members
    points, medial = study.points, study.medial if "medial" in study.summary else None
    drawn = [
        DrawnSubject.of(study.ids[k], members[k].groomed.shape, points[study.ids[k]], study.transforms[study.ids[k]])
        for k in built.worst_first[:MOST_DRAWN]
    ]
    page = study_page(
        study.model, study.summary, study.subjects, built.covariates, drawn, built.moved_by_images, medial
    )
    with replacing(folder, "study", study.summary) as staging:
        for id_, member in zip(study.ids, members, strict=True):
            write_shape(staging / "points", id_, study.shape(id_), member.coordinates.space)
        if medial is not None:
            _write_medial(staging, study, [member.coordinates.space for member in members])
        write_table(staging / "subjects.csv", study.subjects)
        write_model_file(staging / MODEL_FILE, study)
        (staging / "report.html").write_text(page, encoding="utf-8", errors="replace")


def _write_medial(folder: Path, study: Study, spaces: list[str]) -> None:
    from morphfield.io.m3d import write_m3d

    for number, (id_, space) in enumerate(zip(study.ids, spaces, strict=True)):
        figure, heights = study.medial.figure(number), study.medial.displacements[number]
        boundary, name = figure.boundary, file_name(id_, ".vtk")
        arrays = {"thickness": 2 * boundary.radii, "uvt": boundary.coordinates}
        write_m3d(folder / "atoms" / file_name(id_, ".m3d"), figure)
        write_mesh(folder / "implied" / name, boundary.mesh, space, **arrays, normal=boundary.normals)
        write_mesh(
            folder / "detailed" / name,
            boundary.displaced(heights),
            space,
            **arrays,
            displacement=heights * boundary.radii,
        )
    write_table(folder / "radii.csv", study.radii)


def write_medial_models(folder: Path, study: Study, format_: str) -> None:
    from morphfield.io.m3d import write_m3d
    from morphfield.io.srep import write_srep

    figures = study.figures
    with replacing(folder, "export", {"versions": {"morphfield": __version__}, "settings": {"to": format_}}) as staging:
        for id_, figure in figures.items():
            if format_ == "m3d":
                write_m3d(staging / file_name(id_, ".m3d"), figure)
            else:
                write_srep(staging / file_name(id_, ""), figure)


def write_samples(folder: Path, study: Study, shapes: FloatArray, settings: dict[str, object]) -> None:
    model, unit = study.model, study.summary["unit"]
    ids = [f"sample_{number:0{max(3, len(str(len(shapes))))}}" for number in range(1, len(shapes) + 1)]
    solids = [shape_from_cells(points, model.cells) for points in shapes]
    measures = {
        "size": rms_radius(shapes),
        "unit": unit,
        "area" if shapes.shape[2] == 2 else "volume": list(map(enclosed, solids)),
    }
    scores = dict(zip(score_columns(len(model.variances)), model.project(shapes).T, strict=True))
    table = pd.DataFrame(measures | scores, pd.Index(ids, name="id"))
    with replacing(
        folder, "set of samples", {"versions": {"morphfield": __version__}, "settings": settings}
    ) as staging:
        for id_, solid in zip(ids, solids, strict=True):
            write_shape(staging / "points", id_, solid, study.summary["space"])
        write_table(staging / "subjects.csv", table)
        (staging / "report.html").write_text(samples_page(model, study.summary, shapes, table), encoding="utf-8")
