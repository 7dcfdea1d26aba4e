"""Writing results to their folders."""

from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.io.folder import replacing
from morphfield.io.formats import write_shape
from morphfield.io.landmarks.markups import write_markups
from morphfield.io.medial.atom_tables import write_atom_table
from morphfield.io.medial.m3d import write_m3d
from morphfield.io.names import file_name
from morphfield.io.shapes.meshes import write_mesh
from morphfield.io.tables.table import write_table
from morphfield.models.residues import MedialShape
from morphfield.storage.annotations import write_landmarks
from morphfield.storage.point_table import write_point_table
from morphfield.study.records import MANY_INSTANCES
from morphfield.study.study import Study
from morphfield.version import __version__


def summary_of(settings: dict[str, Any], **more: Any) -> dict[str, Any]:
    """Returns a result's summary: the program's version, the settings and any more entries."""
    return {"versions": {"morphfield": __version__}, "settings": settings, **more}


def object_folder(folder: Path, name: str, objects: Sized) -> Path:
    """Returns the folder for an object's files, which is a subfolder if there are several objects."""
    return folder / file_name(name, "") if len(objects) > 1 else folder


@contextmanager
def result_folder(folder: Path, kind: str, summary: dict[str, Any], page: str) -> Iterator[Path]:
    """Yields a folder to write into. Its files, the summary and the report then replace any earlier result's."""
    with replacing(folder, kind, summary) as staging:
        yield staging
        write_report(staging, page)


def write_report(folder: Path, page: str) -> None:
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")


def write_subject(
    folder: Path,
    study: Study,
    id_: str,
    shapes: Mapping[str, Shape],
    medial: Mapping[str, MedialShape],
    space: str,
    taken: Mapping[str, FloatArray] | None = None,
) -> None:
    """Writes one subject's points and, for each medial shape, its atoms and its implied and detailed boundaries."""
    for name, shape in shapes.items():
        painted = {
            key: study.by_object(values)[name] for key, values in {**study.annotations.arrays, **(taken or {})}.items()
        }
        place = object_folder(folder / "points", name, shapes)
        write_shape(place, id_, shape, space, study.objects[name].grooming.names, painted)
    for name, medial_shape in medial.items():
        atoms, implied, detailed = (
            object_folder(folder / kind, name, shapes) for kind in ("atoms", "implied", "detailed")
        )
        boundary, file = medial_shape.tree.boundary, file_name(id_, ".vtk")
        arrays = {"thickness": 2 * boundary.radii, "uvt": boundary.coordinates}
        if medial_shape.tree.skin:
            arrays["figure"] = medial_shape.tree.skin.owners.astype(float)
        if medial_shape.tree.atoms.dim == 3 and medial_shape.tree.has_only_slabs:
            write_m3d(atoms / file_name(id_, ".m3d"), medial_shape.tree)
        else:
            write_atom_table(atoms / file_name(id_, ".csv"), medial_shape.tree)
        if medial_shape.tree.atoms.dim == 2:
            write_shape(implied, id_, boundary.mesh)
            write_shape(detailed, id_, medial_shape.detailed)
            continue
        write_mesh(implied / file, boundary.mesh, space, arrays | {"normal": boundary.normals})
        write_mesh(
            detailed / file,
            medial_shape.detailed,
            space,
            arrays | {"displacement": medial_shape.displacements * boundary.radii},
        )


def write_annotated_mean(folder: Path, study: Study) -> None:
    """Writes the mean shape with its regions and landmarks into the folder `mean`, if the study has any."""
    if not study.annotations:
        return
    folder, mean, space = folder / "mean", study.model.mean, study.space.space
    write_subject(folder, study, "mean", study.shapes_of(mean), {}, space)
    write_landmarks(folder / "landmarks.csv", study.annotations, {"mean": mean})
    if study.annotations.landmarks and study.dim == 3:
        places = study.annotations.landmarks_on(mean)
        write_markups(folder / "landmarks.mrk.json", places, list(study.annotations.landmarks), space)


def write_subjects(folder: Path, study: Study) -> None:
    """Writes each subject in the space and the units of its own file, with any maps, and then their tables."""
    in_one_table = study.has_instances and len(study.ids) > MANY_INSTANCES and not study.is_medial
    if in_one_table:
        write_point_table(folder / "points.csv", study)
    for number, (id_, record) in enumerate(() if in_one_table else zip(study.ids, study.whole.records, strict=True)):
        coordinates = record.coordinates or study.space
        shapes = study.shapes_of(study.points[id_] / coordinates.scale, record.mirrored)
        medial = study.medial_shapes(id_) if study.is_medial else {}
        medial = {
            name: shape.transformed(Similarity.scaling(study.dim, 1 / coordinates.scale))
            for name, shape in medial.items()
        }
        taken = {name: values[number] for name, values in study.values.items()}
        write_subject(folder, study, id_, shapes, medial, coordinates.space, taken)
        if not study.maps:
            continue
        for name, shape in shapes.items():
            arrays = {key: study.by_object(values[number])[name] for key, values in study.maps.items()}
            path = object_folder(folder / "maps", name, shapes) / file_name(id_, ".vtk")
            write_mesh(path, shape, coordinates.space, arrays, study.objects[name].grooming.names)
    write_table(folder / "subjects.csv", study.subjects)
    write_landmarks(folder / "landmarks.csv", study.annotations, study.points_in_files)
    if study.is_medial:
        write_table(folder / "radii.csv", study.radii)
    if len(study.tubes):
        write_table(folder / "tubes.csv", study.tubes)
    if study.complex:
        write_table(folder / "objects.csv", study.complex.table)
