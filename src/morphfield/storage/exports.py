"""A study in other programs' formats."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.similarity import Similarity
from morphfield.io.landmarks.markups import write_markups
from morphfield.io.landmarks.tps import write_tps
from morphfield.io.medial.elliptical_srep import SREP_JSON, write_srep_json
from morphfield.io.medial.m3d import write_m3d
from morphfield.io.medial.srep import write_srep
from morphfield.io.names import file_name
from morphfield.io.shapes.meshes import write_mesh
from morphfield.io.shapes.statismo import write_statismo
from morphfield.io.tables.table import write_table
from morphfield.io.tables.workbooks import write_sheet
from morphfield.medial.cage import SLAB
from morphfield.models.medial_model import MedialModel
from morphfield.storage.gifti import export_gifti
from morphfield.storage.results import object_folder
from morphfield.study.levels import aligned_points, forms
from morphfield.study.study import Study

# The table of distances grows with the square of the cohort.
MOST_IN_DISTANCES = 3000
STORED = "stored_landmarks"


def _solid_models(study: Study) -> dict[str, MedialModel]:
    """Returns each object's medial model. A medial study of outlines, tubes or walls is refused."""
    if study.is_medial and study.dim == 2:
        raise InputError(
            "that format is for solids, and these are outlines; their atoms are in the study's folder atoms"
        )
    kinds = {figure.kind for model in study.medial_models.values() for figure in model.mean_tree.figures} - {SLAB}
    if kinds:
        raise InputError(
            f"that format is written for slabs, and cannot hold this study's {' or '.join(sorted(kinds))}; "
            "its atoms are tables in the study's folder atoms, and its surfaces are in the folder implied"
        )
    return study.medial_models


def _export_m3d(folder: Path, study: Study) -> None:
    """Writes each subject's medial model as a Pablo .m3d file."""
    for name, model in _solid_models(study).items():
        for number, id_ in enumerate(study.ids):
            write_m3d(object_folder(folder, name, study.objects) / file_name(id_, ".m3d"), model.tree(number))


def _export_srep(folder: Path, study: Study) -> None:
    """Writes each figure of each subject as an s-rep in SlicerSALT's JSON format."""
    for name, model in _solid_models(study).items():
        for number, id_ in enumerate(study.ids):
            for k, figure in enumerate(model.tree(number).figures):
                destination = object_folder(folder, name, study.objects) / (f"figure_{k}" if k else "")
                write_srep_json(destination / file_name(id_, SREP_JSON), figure, study.space.space)


def _export_srep_xml(folder: Path, study: Study) -> None:
    """Writes each figure of each subject as an s-rep folder with an XML header."""
    for name, model in _solid_models(study).items():
        for number, id_ in enumerate(study.ids):
            destination = object_folder(folder, name, study.objects) / file_name(id_, "")
            for k, figure in enumerate(model.tree(number).figures):
                write_srep(destination / f"figure_{k}" if k else destination, figure)


def _export_tps(folder: Path, study: Study) -> None:
    """Writes the points as a TPS file, with a table of the subjects and any names of landmarks.

    All are of one hand, since geomorph's Procrustes analysis does not mirror, and y is up, as TPS has it.
    """
    signs, specimens, stored = np.ones(study.dim), {}, study.annotations
    signs[1] = -1 if study.space.y_down else 1
    for id_, points in study.points.items():
        signs[0] = -1 if study.transforms[id_].mirrored else 1
        specimens[id_] = points * signs
    write_tps(folder / "points.tps", specimens, study.has_size)
    write_table(folder / "subjects.csv", study.subjects.loc[list(study.ids)])
    if any(names := _landmark_names(study)):
        _write_names(folder, names)
    if stored.landmarks:
        (folder / STORED).mkdir()
        landmarks = {id_: stored.landmarks_on(points) for id_, points in specimens.items()}
        write_tps(folder / STORED / "landmarks.tps", landmarks, study.has_size)
        _write_names(folder / STORED, list(stored.landmarks))


def _write_names(folder: Path, names: list[str]) -> None:
    """Writes the names of a TPS file's landmarks, for which that format has no place."""
    table = pd.DataFrame({"landmark": names}, pd.RangeIndex(1, len(names) + 1, name="number"))
    write_table(folder / "landmark_names.csv", table)


def _landmark_names(study: Study) -> list[str]:
    """Returns the name of every point of every object, which is empty where it has none."""
    return [
        name
        for study_object in study.objects.values()
        for name in study_object.grooming.names or [""] * len(study_object.model.mean)
    ]


def _export_markups(folder: Path, study: Study) -> None:
    """Writes each subject's points as 3D Slicer markups, in the units of its own file."""
    for name, item in study.objects.items():
        labels = item.grooming.names or [str(number + 1) for number in range(len(item.model.mean))]
        for id_, points in zip(study.ids, item.points, strict=True):
            path = object_folder(folder, name, study.objects) / file_name(id_, ".mrk.json")
            write_markups(path, points / study.scales[id_], labels, study.space.space)
    if names := list(study.annotations.landmarks):
        for id_, points in study.points_in_files.items():
            places = study.annotations.landmarks_on(points)
            write_markups(folder / STORED / file_name(id_, ".mrk.json"), places, names, study.space.space)


def _export_statismo(folder: Path, study: Study) -> None:
    """Writes a Statismo model. Scalismo has no variable for size, so size is in the modes."""
    if not len(study.model.cells):
        raise InputError("Statismo's models are of meshes and lines, and these are landmarks; use `to` tps or csv")
    gaussian = LowRankGaussian.fit(forms(study).reshape(len(study.ids), -1))
    write_statismo(folder / "model.h5", gaussian, study.model.cells)


def _export_shapeworks(folder: Path, study: Study) -> None:
    """Writes a ShapeWorks project: meshes, local and world particles, and the workbook that lists them."""

    def in_3d(points: FloatArray) -> FloatArray:
        return np.pad(points, [(0, 0), (0, 3 - points.shape[1])])

    (folder / "particles").mkdir()
    rows = []
    for (id_, points), transform in zip(study.points.items(), study.transforms.values(), strict=True):
        to_world: Similarity = transform.inverse()
        matrix, dim = np.eye(4), points.shape[1]
        matrix[:dim, :dim], matrix[:dim, 3] = to_world.scale * to_world.rotation, to_world.translation
        row: dict[str, object] = {"name": id_}
        for number, (name, shape) in enumerate(study.shapes_of(points, transform.mirrored).items(), start=1):
            stem = file_name(id_, f"_{number}" if len(study.objects) > 1 else "")
            write_mesh(
                folder / "meshes" / f"{stem}.vtk", shape, study.space.space, names=study.objects[name].grooming.names
            )
            row |= dict.fromkeys([f"shape_{name}", f"groomed_{name}"], f"meshes/{stem}.vtk")
            row[f"alignment_{name}"] = " ".join(map(repr, matrix.ravel().tolist()))
            for kind, particles in (("local", shape.points), ("world", to_world(shape.points))):
                row[f"{kind}_particles_{name}"] = f"particles/{stem}_{kind}.particles"
                np.savetxt(folder / f"particles/{stem}_{kind}.particles", in_3d(particles), fmt="%.17g")
        groups = study.covariates.select_dtypes(exclude="number").loc[id_].astype(object).fillna("")
        rows.append(row | {f"group_{name}": str(value) for name, value in groups.items()})
    write_sheet(folder / "project.xlsx", "data", [list(rows[0]), *(list(row.values()) for row in rows)])


def _export_csv(folder: Path, study: Study) -> None:
    """Writes the coordinates, the model, the scores and the subjects as tidy tables."""
    model, axes = study.model, list("xyz"[: study.dim])
    places = [(name, point) for name, item in study.objects.items() for point in range(len(item.model.mean))]
    modes = pd.Index(np.arange(len(model.variances)) + 1, name="mode")

    def tidy(values: FloatArray, keys: pd.Index) -> pd.DataFrame:
        """Returns `values` (keys, points, dim) as a table with a row for each key, object and point."""
        index = pd.MultiIndex.from_tuples(places, names=["object", "point"])
        name_column = {"landmark": names} if any(names := _landmark_names(study)) else {}
        return pd.concat([pd.DataFrame(points, index, axes).assign(**name_column) for points in values], keys=keys)

    scores = {"score": study.scores, "score_unscaled": study.scores_unscaled}
    tables = {
        "coordinates": tidy(aligned_points(study), pd.Index(study.ids, name="id")),
        "mean": tidy(model.mean[None], pd.Index([0])).droplevel(0),
        "modes": tidy(model.modes, modes),
        "variances": pd.DataFrame({"variance": model.variances, "share": model.variance_shares}, modes),
        "scores": pd.concat(
            {name: by_mode.set_axis(modes, axis=1).stack() for name, by_mode in scores.items()}, axis=1
        ),
        "subjects": study.subjects.loc[
            list(study.ids), ["size", "unit", "mirrored", *study.measured, *study.covariates]
        ],
    }
    if study.annotations.landmarks:
        tables["landmarks"] = study.landmarks
    if len(study.ids) <= MOST_IN_DISTANCES:
        tables["procrustes_distances"] = study.procrustes_distances.rename_axis("id_" if "id" in study.ids else "id")
    for name, table in tables.items():
        write_table(folder / f"{name}.csv", table)


EXPORTS: dict[str, Callable[[Path, Study], None]] = {
    "csv": _export_csv,
    "gifti": export_gifti,
    "shapeworks": _export_shapeworks,
    "statismo": _export_statismo,
    "tps": _export_tps,
    "markups": _export_markups,
    "m3d": _export_m3d,
    "srep": _export_srep,
    "srep-xml": _export_srep_xml,
}
