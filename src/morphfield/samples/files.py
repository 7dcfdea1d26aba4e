"""Writing samples. One that is not sound goes under invalid/, where no script will take it for a good one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.geometry.shape import enclosed
from morphfield.io.folder import replacing
from morphfield.io.names import file_name
from morphfield.io.notebook import Displayed
from morphfield.io.shapes.solver_meshes import SolverMesh
from morphfield.io.tables.table import write_table
from morphfield.report.samples import samples_page
from morphfield.samples.draws import Sample
from morphfield.samples.mesh_templates import MeshTemplate
from morphfield.storage.annotations import write_landmarks
from morphfield.storage.result_file import write_result_file
from morphfield.storage.results import object_folder, write_report, write_subject
from morphfield.study.canvas import Canvas
from morphfield.study.postures import turn_columns
from morphfield.study.records import MOST_SCORES, enclosed_name, score_table
from morphfield.study.study import Study


@dataclass(frozen=True)
class Meshes:
    """What is written beside the points."""

    template: MeshTemplate | None
    extension: str | None


@dataclass(frozen=True, repr=False)
class Samples(Displayed):
    """A folder of samples, as `load` gives it."""

    points: FloatArray  # (samples, points, dim)
    subjects: pd.DataFrame  # as subjects.csv
    summary: dict[str, Any]
    canvas: Canvas

    def __repr__(self) -> str:
        return f"<{len(self.points)} samples>"

    def _shown(self) -> pd.DataFrame:
        return self.subjects


def write_samples(
    folder: Path, study: Study, samples: dict[str, Sample], meshes: Meshes, summary: dict[str, Any]
) -> dict[str, Sample]:
    """Writes the folder of samples, and returns them, marked invalid where their meshes have a fault."""
    with replacing(folder, "set of samples", summary) as staging:
        written = [_write_sample(staging, study, meshes, id_, sample) for id_, sample in samples.items()]
        samples = dict(zip(samples, written, strict=True))
        table = _sample_table(study, samples)
        points = np.array([sample.points for sample in written])
        summary["invalid"] = list(table.index[table.status == "invalid"])
        write_table(staging / "subjects.csv", table)
        sound = {id_: sample.points for id_, sample in samples.items() if sample.status != "invalid"}
        write_landmarks(staging / "landmarks.csv", study.annotations, sound)
        result = Samples(points, table, summary, Canvas.of(study))
        write_result_file(staging, result)
        write_report(staging, samples_page(study, result.canvas, points, table, summary))
    return samples


def _write_sample(folder: Path, study: Study, meshes: Meshes, id_: str, sample: Sample) -> Sample:
    """Writes one sample's files, and returns it, marked invalid if its mesh has a fault."""
    shapes = study.shapes_of(sample.points)
    files = []
    if meshes.template:
        nodes, fault = meshes.template.deformed(sample.points)
        sample = replace(sample, status="invalid", note=fault) if fault else sample
        files.append((Path("meshes"), meshes.template.mesh, nodes))
    elif meshes.extension:
        files += [
            (object_folder(Path("meshes"), name, shapes), SolverMesh.of(shape), shape.points)
            for name, shape in shapes.items()
        ]
    folder = folder / "invalid" if sample.status == "invalid" else folder
    write_subject(
        folder, study, id_, shapes, {name: shape.bare() for name, shape in sample.medial.items()}, study.space.space
    )
    for place, mesh, nodes in files:
        mesh.write(
            folder / place / file_name(id_, f".{meshes.extension}"), nodes, "" if meshes.template else study.space.space
        )
    return sample


def _sample_table(study: Study, samples: dict[str, Sample]) -> pd.DataFrame:
    """Returns the table for subjects.csv, with each sample's size, scores and status."""
    points = np.array([sample.points for sample in samples.values()])
    columns = {
        "size": rms_radius(points),
        "unit": study.space.unit,
        enclosed_name(study.dim): [
            sum(map(enclosed, study.shapes_of(sample_points).values())) for sample_points in points
        ],
    }
    columns |= dict(zip(study.annotations.measures, study.annotations.measured(points).T, strict=True))
    if study.posture:
        turns, points = np.degrees(study.posture.turns(points)), study.posture.posed(points)
        columns |= {name: turns[:, joint, axis] for name, (joint, axis) in turn_columns(study).items()}
    table = pd.DataFrame(columns, pd.Index(samples, name="id")).join(
        score_table(study.model.project(points)[:, :MOST_SCORES], list(samples))
    )
    return table.assign(
        status=[sample.status for sample in samples.values()], note=[sample.note for sample in samples.values()]
    )


def sample_ids(count: int) -> Sequence[str]:
    return [f"sample_{number:0{max(3, len(str(count)))}}" for number in range(1, count + 1)]
