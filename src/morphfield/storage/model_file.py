"""model.h5: a whole study in arrays and JSON, with no pickle. docs/reference/outputs.md describes the layout."""

import json
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from morphfield.analysis.quality import Quality, QualityCurves
from morphfield.correspondence.atlas import RunnerUp
from morphfield.errors import InputError
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Coordinates
from morphfield.io.folder import finish_pending
from morphfield.io.hdf5 import Entries, checksum, new_hdf5, numbered, read_group, write_group
from morphfield.models.neighbours import Neighbours
from morphfield.options.groups import PathName, Settings
from morphfield.storage.annotations import annotation_entries, stored_annotations
from morphfield.storage.appearance import appearance_entries, appearance_model
from morphfield.storage.atlas import model_entries, point_model
from morphfield.storage.medial import multiscale_entries, multiscale_model
from morphfield.storage.migrations import up_to_date, with_fields
from morphfield.storage.norms import charts_entries, stored_charts
from morphfield.storage.objects import object_entries, study_object
from morphfield.storage.posture import posture_entries, stored_posture
from morphfield.storage.shared_model import shared_entries, stored_shared_model
from morphfield.storage.tables import excluded_in, records_in, table_from, table_text, typed_columns, types_text
from morphfield.storage.values import stored_values, value_entries
from morphfield.study.corrections import Corrections
from morphfield.study.marked import Marked
from morphfield.study.parts import Complex, Diagnostics, Provenance
from morphfield.study.records import score_columns
from morphfield.study.study import Study

MODEL_FILE = "model.h5"
FORMAT_VERSION = 4
SHARED_FORMAT = "morphfield shared model"


def write_model_file(path: Path, study: Study) -> None:
    whole, transforms = study.complex, study.transforms.values()
    fitted = None
    if study.maps:
        fitted = {
            "names": json.dumps([list(study.measures), list(study.maps)]),
            "maps": np.array([*study.maps.values()]),
        }
    runners_up = None
    if study.runners_up:
        poses = study.runners_up.values()
        runners_up = {
            "ids": json.dumps(list(study.runners_up)),
            "rotation": np.reshape([pose.rotation for pose in poses], (-1, study.dim, study.dim)),
            "probability": np.array([pose.probability for pose in poses]),
        }
    entries = {
        "summary": json.dumps(study.summary),
        "subjects": table_text(study.subjects),
        "covariates": types_text(study.covariates),
        "missing_words": json.dumps(study.missing_words),
        "fitted": fitted,
        "charts": study.charts and charts_entries(study.charts),
        "annotations": annotation_entries(study.annotations),
        "values": value_entries(study),
        "marked": json.dumps(asdict(study.marked)),
        "ids": json.dumps(study.ids),
        "transforms": {
            name: [getattr(transform, name) for transform in transforms]
            for name in ("rotation", "scale", "translation")
        },
        "runners_up": runners_up,
        "objects": {str(number): object_entries(*pair) for number, pair in enumerate(study.objects.items())},
        "complex": whole
        and model_entries(whole.model)
        | posture_entries(whole.posture)
        | {"neighbours": asdict(whole.neighbours), "objects": table_text(whole.table)},
        "appearance": study.appearance and appearance_entries(study.appearance),
        "multiscale": study.stored_multiscale and multiscale_entries(study.stored_multiscale),
    }
    _write_entries(path, entries, "morphfield study")


def write_shared_model(path: Path, study: Study) -> None:
    _write_entries(path, shared_entries(study), SHARED_FORMAT)


def _write_entries(path: Path, entries: Entries, kind: str) -> None:
    # From this version of HDF5 on, the file's own structure has checksums too.
    with new_hdf5(path, libver=("v108", "v108")) as file:
        file.attrs.update(format=np.bytes_(kind), format_version=FORMAT_VERSION, checksum=np.bytes_(checksum(entries)))
        write_group(file, entries)


def read_study(study: PathName) -> Study:
    """Opens a study or a shared model from its folder, or from its model.h5."""
    folder = Path(study).expanduser()
    path = folder if folder.is_file() else folder / MODEL_FILE
    try:
        finish_pending(path.parent)
        if not path.is_file():
            raise InputError(f"{folder} is not a study: it has no {MODEL_FILE}; make one with morphfield build")
        with h5py.File(path, "r") as file:
            if (version := int(file.attrs["format_version"])) > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, from a later morphfield than this; upgrade morphfield")
            entries = read_group(file)
            if version >= 3 and file.attrs["checksum"] != checksum(entries).encode():
                raise ValueError("the checksum differs")
            if file.attrs.get("format") == SHARED_FORMAT.encode():
                return stored_shared_model(entries)
        return with_fields(_checked(_stored_study(up_to_date(entries, version))).with_members())
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, unreadable or not a morphfield model; restore it, or build again"
        ) from error


def opened(study: Study | PathName) -> Study:
    """Returns the study itself, or the one that is read from this path. A shared model is refused."""
    return opened_model(study).need_subjects("this command")


def opened_model(study: Study | PathName) -> Study:
    """Returns what `opened` does, or else a shared model."""
    return study if isinstance(study, Study) else read_study(study)


def _stored_study(entries: Entries) -> Study:
    """Returns the study that entries of the present format describe."""
    ids = list(json.loads(entries["ids"]))
    transforms = entries["transforms"]
    summary = json.loads(entries["summary"])
    space = Coordinates(summary["unit"], summary["space"], y_down=summary["y_down"])
    dim = summary["dim"]
    table = table_from(entries["subjects"], ["id"])
    covariates = typed_columns(table, entries["covariates"])
    table = table.drop(columns=covariates.columns)
    whole = entries.get("complex")
    parts = table_from(whole["objects"], ["id", "object"]) if whole else pd.DataFrame()

    def model_fields(stored: Entries, rows: pd.DataFrame, part_summary: dict[str, Any]) -> dict[str, Any]:
        """Returns the fields that an object and a complex of objects both have."""
        model = point_model(stored)
        scores = rows[[name for name in score_columns(len(model.variances)) if name in rows]].to_numpy(dtype=float)
        return {
            "model": model,
            "records": records_in(rows, space, dim),
            "scores": scores,
            "diagnostics": _diagnostics(part_summary),
        }

    objects = {}
    for stored_object in numbered(entries["objects"]):
        name = json.loads(stored_object["name"])
        part_summary, rows = (summary["objects"][name], parts.xs(name, level="object")) if whole else (summary, table)
        objects[name] = replace(
            study_object(stored_object, part_summary["shared_pose"]),
            **model_fields(stored_object, rows.loc[ids], part_summary),
        )
    setting_names = [field.name for field in fields(Settings) if field.name in summary["settings"]]
    study = Study(
        space,
        Settings(**{name: summary["settings"][name] for name in setting_names}),
        objects,
        whole
        and Complex(
            **model_fields(whole, table.loc[ids], summary),
            neighbours=Neighbours(**whole["neighbours"]),
            posture=stored_posture(whole),
            shared_pose=summary["shared_pose"],
            table=parts,
        ),
        summary["settings"]["pair"],
        appearance=appearance_model(entries["appearance"]) if "appearance" in entries else None,
        provenance=Provenance(**{field.name: summary.get(field.name) for field in fields(Provenance)}),
        ids=tuple(ids),
        transforms=dict(
            zip(
                ids,
                map(Similarity, transforms["rotation"], transforms["scale"].tolist(), transforms["translation"]),
                strict=True,
            )
        ),
        excluded=excluded_in(table.drop(ids), dim),
        doubted=summary.get("kept_against_verdict", {}),
        outside_modes=tuple(summary.get("outside_modes", ())),
        corrections=Corrections.from_json(summary.get("corrections", {})),
        annotations=stored_annotations(entries.get("annotations")),
        marked=Marked(**json.loads(entries.get("marked", "{}"))),
        covariates=covariates,
        stored_values=stored_values(entries.get("values"), ids),
        missing_words=json.loads(entries.get("missing_words", "{}")),
    )
    if runners_up := entries.get("runners_up"):
        poses = map(RunnerUp, runners_up["rotation"], runners_up["probability"].tolist())
        study = replace(study, runners_up=dict(zip(json.loads(runners_up["ids"]), poses, strict=True)))
    if fitted := entries.get("fitted"):
        measures, maps = json.loads(fitted["names"])
        study = replace(
            study,
            measures={name: table[name][ids].to_numpy() for name in measures},
            maps=dict(zip(maps, fitted["maps"], strict=True)),
            charts=stored_charts(entries["charts"]) if "charts" in entries else None,
        )
    if "multiscale" not in entries:
        return study
    return replace(study, stored_multiscale=multiscale_model(entries["multiscale"], study.hierarchy, study.neighbours))


def _diagnostics(summary: dict[str, Any]) -> Diagnostics | None:
    """Returns the diagnostics in the summary of an object or a complex, or None if it has none."""
    if "costs" not in summary:
        return None

    def quality(stored: dict[str, Any]) -> Quality:
        return Quality(
            stored["description_length"],
            QualityCurves(**{name: np.array(values) for name, values in stored["curves"].items()}),
        )

    medial = summary.get("medial", {})
    return Diagnostics(
        summary["costs"],
        quality(summary["quality"]),
        quality(summary["quality_of_equal"]) if "quality_of_equal" in summary else None,
        summary.get("images", {}).get("used", 0),
        {(grid["rows"], grid["columns"]): grid["error"] for grid in medial.get("grids_tried", ())},
        medial.get("note", ""),
        medial.get("tolerance", 0.0),
    )


def _checked(study: Study) -> Study:
    """Returns the study if its arrays fit each other. This is checked since the earlier formats have no checksum."""
    count, dim = len(study.ids), study.dim
    shapes: list[tuple[Any, Any]] = [
        (transform.rotation.shape + transform.translation.shape, (dim,) * 3) for transform in study.transforms.values()
    ]
    shapes.append((study.model.pole.shape[:1], (sum(len(item.model.pole) for item in study.objects.values()),)))
    for model in (study.model, *(item.model for item in study.objects.values())):
        shapes += [
            (model.modes.shape, (model.gaussian.rank, *model.mean.shape)),
            (model.cells.max(initial=0) < len(model.mean), True),
        ]
        shapes += [(model.size.slopes.shape, model.variances.shape)] if model.size else []
    for item in study.objects.values():
        mean_shape, reference = item.model.mean.shape, item.atlas.reference
        shapes += [
            (item.points.shape, (count, *mean_shape)),
            (item.atlas.template.points.shape, mean_shape),
            (reference.mean.shape, mean_shape),
        ]
        shapes += [(reference.shapes.modes.shape, (reference.shapes.rank, item.model.mean.size))]
        shapes += [(reference.feature_mean.shape, (mean_shape[0], len(reference.feature_counts)))]
        shapes += [(reference.objective.feature_weights.shape, reference.feature_counts.shape)]
        shapes += [(reference.objective.node_target.shape, reference.node_mean.shape)]
        if medial := item.medial:
            shapes += [(part.shape[:2], (count, len(medial.mean_tree.atom_names))) for part in medial.atoms.parts]
            shapes.append((medial.displacements.shape, (count, len(medial.mean_tree.boundary.radii))))
    if any(actual != expected for actual, expected in shapes):
        raise ValueError("an array has the wrong size")
    return study
