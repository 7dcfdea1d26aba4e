"""Writing results to their folders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.io.folder import replacing
from morphfield.io.m3d import write_m3d
from morphfield.io.meshes import write_mesh
from morphfield.io.names import file_name
from morphfield.io.shapes import write_shape
from morphfield.io.specimens import Coordinates
from morphfield.io.tables import write_table
from morphfield.models.residues import MedialShape
from morphfield.study.pipeline import Built
from morphfield.study.reporting import report_of
from morphfield.study.store import MODEL_FILE, write_model_file
from morphfield.study.study import Study
from morphfield.version import __version__


def summary_of(settings: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"versions": {"morphfield": __version__}, "settings": settings, **more}


def object_folder(folder: Path, name: str, objects: Mapping[str, object]) -> Path:
    """Several objects have a subfolder each."""
    return folder / file_name(name, "") if len(objects) > 1 else folder


def write_report(folder: Path, page: str) -> None:
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")


def write_subject(
    folder: Path, id_: str, shapes: Mapping[str, Shape], medial: Mapping[str, MedialShape], space: str
) -> None:
    for name, shape in shapes.items():
        write_shape(object_folder(folder / "points", name, shapes), id_, shape, space)
    for name, own in medial.items():
        atoms, implied, detailed = (
            object_folder(folder / kind, name, shapes) for kind in ("atoms", "implied", "detailed")
        )
        boundary, file = own.tree.boundary, file_name(id_, ".vtk")
        arrays = {"thickness": 2 * boundary.radii, "uvt": boundary.coordinates}
        arrays |= {"figure": own.tree.skin.owners.astype(float)} if own.tree.skin else {}
        write_m3d(atoms / file_name(id_, ".m3d"), own.tree)
        write_mesh(implied / file, boundary.mesh, space, **arrays, normal=boundary.normals)
        write_mesh(detailed / file, own.detailed, space, **arrays, displacement=own.displacements * boundary.radii)


def write_subjects(folder: Path, study: Study, coordinates: Sequence[Coordinates]) -> None:
    """Each in the space and the units of its own file, and then their tables."""
    for (id_, points), own in zip(study.points.items(), coordinates, strict=True):
        shapes = study.shapes_of(points / own.scale, study.transforms[id_].mirrored)
        medial = study.medial_shapes(id_) if study.is_medial else {}
        medial = {name: shape.transformed(Similarity.scaling(3, 1 / own.scale)) for name, shape in medial.items()}
        write_subject(folder, id_, shapes, medial, own.space)
    write_table(folder / "subjects.csv", study.subjects)
    if study.is_medial:
        write_table(folder / "radii.csv", study.radii)
    if study.complex:
        write_table(folder / "objects.csv", study.complex.table)


def write_study(folder: Path, built: Built) -> None:
    study, page = built.study, report_of(built)
    with replacing(folder, "study", study.summary) as staging:
        write_subjects(staging, study, [member.coordinates for member in next(iter(built.cohorts.values())).members])
        write_model_file(staging / MODEL_FILE, study)
        write_report(staging, page)
