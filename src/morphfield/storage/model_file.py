"""model.h5: a whole study in arrays and JSON, with no pickle. docs/outputs.md describes the layout."""

import json
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from morphfield.analysis.quality import Quality, QualityCurves
from morphfield.correspondence.atlas import RunnerUp
from morphfield.correspondence.semilandmarks import Semilandmarks
from morphfield.errors import InputError
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import GroomingSettings
from morphfield.grooming.subject import Coordinates
from morphfield.io.folder import finish_pending
from morphfield.io.hdf5 import Entries, checksum, new_hdf5, numbered, read_group, write_group
from morphfield.models.neighbours import Neighbours
from morphfield.options.groups import PathName, Settings
from morphfield.storage.appearance import appearance_entries, appearance_model
from morphfield.storage.atlas import atlas_entries, model_entries, object_atlas, point_model
from morphfield.storage.medial import medial_entries, medial_model, multiscale_entries, multiscale_model
from morphfield.storage.migrations import up_to_date, with_fields
from morphfield.storage.region import region_entries, stored_region
from morphfield.storage.tables import records_in, table_from, table_text, typed_columns, types_text
from morphfield.study.parts import Complex, Diagnostics, Provenance, StudyObject
from morphfield.study.records import Record, score_columns
from morphfield.study.study import Study

MODEL_FILE = "model.h5"
FORMAT_VERSION = 4


def write_model_file(path: Path, study: Study) -> None:
    whole, moves = study.complex, study.transforms.values()
    entries = {
        "summary": json.dumps(study.summary),
        "subjects": table_text(study.subjects),
        "covariates": types_text(study.covariates),
        "missing_words": json.dumps(study.missing_words),
        "fitted": {
            "names": json.dumps([list(study.measures), list(study.maps)]),
            "maps": np.array([*study.maps.values()]),
        }
        if study.maps
        else None,
        "ids": json.dumps(study.ids),
        "transforms": {name: [getattr(each, name) for each in moves] for name in ("rotation", "scale", "translation")},
        "runners_up": {
            "ids": json.dumps(list(study.runners_up)),
            "rotation": np.reshape([each.rotation for each in study.runners_up.values()], (-1, study.dim, study.dim)),
            "probability": np.array([each.probability for each in study.runners_up.values()]),
        }
        if study.runners_up
        else None,
        "objects": {str(number): _object_entries(*pair) for number, pair in enumerate(study.objects.items())},
        "complex": whole
        and model_entries(whole.model) | {"neighbours": asdict(whole.neighbours), "objects": table_text(whole.table)},
        "appearance": study.appearance and appearance_entries(study.appearance),
        "multiscale": study.stored_multiscale and multiscale_entries(study.stored_multiscale),
    }
    # From this version of HDF5 on, the file's own structure has checksums too.
    with new_hdf5(path, libver=("v108", "v108")) as file:
        file.attrs.update(
            format=np.bytes_("morphfield study"), format_version=FORMAT_VERSION, checksum=np.bytes_(checksum(entries))
        )
        write_group(file, entries)


def _object_entries(name: str, item: StudyObject) -> Entries:
    grooming = {
        key: getattr(item.grooming, key)
        for key in (
            "labels",
            "piece",
            "open",
            "as_given",
            "as_landmarks",
            "names",
            "curve_points",
            "ends_at_edge",
            "jump_limit",
            "segment_name",
        )
    }
    return {
        "name": json.dumps(name),
        "points": item.points,
        **model_entries(item.model),
        "medial": item.medial and medial_entries(item.medial),
        "partners": item.partners,
        "semilandmarks": item.semilandmarks and asdict(item.semilandmarks),
        "region": item.region and region_entries(item.region),
        "reference": atlas_entries(item.atlas) | {"grooming": json.dumps(grooming)},
    }


def read_study(study: PathName) -> Study:
    """Opens a study from its folder, or from its model.h5."""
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
        return with_fields(_checked(_study(up_to_date(entries, version))).with_members())
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, unreadable or not a morphfield model; restore it, or build again"
        ) from error


def opened(study: Study | PathName) -> Study:
    return study if isinstance(study, Study) else read_study(study)


def _study(entries: Entries) -> Study:
    ids, moves, summary = list(json.loads(entries["ids"])), entries["transforms"], json.loads(entries["summary"])
    space, dim = Coordinates(summary["unit"], summary["space"], y_down=summary["y_down"]), summary["dim"]
    table = table_from(entries["subjects"], ["id"])
    covariates = typed_columns(table, entries["covariates"])
    table, whole = table.drop(columns=covariates.columns), entries.get("complex")
    parts = table_from(whole["objects"], ["id", "object"]) if whole else pd.DataFrame()

    def modelled(stored: Entries, rows: pd.DataFrame, own: dict[str, Any]) -> dict[str, Any]:
        model = point_model(stored)
        scores = rows[[name for name in score_columns(len(model.variances)) if name in rows]].to_numpy(dtype=float)
        return {
            "model": model,
            "records": records_in(rows, space, dim),
            "scores": scores,
            "diagnostics": _diagnostics(own),
        }

    objects = {}
    for each in numbered(entries["objects"]):
        name, grooming = json.loads(each["name"]), json.loads(each["reference"]["grooming"])
        own, rows = (summary["objects"][name], parts.xs(name, level="object")) if whole else (summary, table)
        objects[name] = StudyObject(
            **modelled(each, rows.loc[ids], own),
            points=each["points"],
            atlas=object_atlas(each["reference"], each["cells"], own["shared_pose"]),
            grooming=GroomingSettings(
                **grooming | {key: tuple(grooming.get(key, ())) for key in ("labels", "names", "curve_points")}
            ),
            partners=each.get("partners"),
            semilandmarks=(sliding := each.get("semilandmarks"))
            and Semilandmarks(**sliding | {"rule": sliding["rule"].decode()}),
            region=stored_region(each["region"]) if "region" in each else None,
            medial=medial_model(each["medial"], each["points"].shape[1]) if "medial" in each else None,
        )
    study = Study(
        space,
        Settings(
            **{
                each.name: summary["settings"][each.name]
                for each in fields(Settings)
                if each.name in summary["settings"]
            }
        ),
        objects,
        whole
        and Complex(
            **modelled(whole, table.loc[ids], summary),
            neighbours=Neighbours(**whole["neighbours"]),
            shared_pose=summary["shared_pose"],
            table=parts,
        ),
        summary["settings"]["pair"],
        appearance=appearance_model(entries["appearance"]) if "appearance" in entries else None,
        provenance=Provenance(**{each.name: summary.get(each.name) for each in fields(Provenance)}),
        ids=tuple(ids),
        transforms=dict(
            zip(ids, map(Similarity, moves["rotation"], moves["scale"].tolist(), moves["translation"]), strict=True)
        ),
        excluded={id_: Record(row["status"], row["note"], row["file"]) for id_, row in table.drop(ids).iterrows()},
        doubted=summary.get("kept_against_verdict", {}),
        outside_modes=tuple(summary.get("outside_modes", ())),
        covariates=covariates,
        missing_words=json.loads(entries.get("missing_words", "{}")),
    )
    if others := entries.get("runners_up"):
        poses = map(RunnerUp, others["rotation"], others["probability"].tolist())
        study = replace(study, runners_up=dict(zip(json.loads(others["ids"]), poses, strict=True)))
    if fitted := entries.get("fitted"):
        measures, maps = json.loads(fitted["names"])
        study = replace(
            study,
            measures={name: table[name][ids].to_numpy() for name in measures},
            maps=dict(zip(maps, fitted["maps"], strict=True)),
        )
    if "multiscale" not in entries:
        return study
    return replace(study, stored_multiscale=multiscale_model(entries["multiscale"], study.hierarchy, study.neighbours))


def _diagnostics(summary: dict[str, Any]) -> Diagnostics | None:
    if "costs" not in summary:
        return None

    def quality(own: dict[str, Any]) -> Quality:
        return Quality(
            own["description_length"], QualityCurves(**{name: np.array(v) for name, v in own["curves"].items()})
        )

    medial = summary.get("medial", {})
    return Diagnostics(
        summary["costs"],
        quality(summary["quality"]),
        quality(summary["quality_of_equal"]) if "quality_of_equal" in summary else None,
        summary.get("images", {}).get("used", 0),
        {(each["rows"], each["columns"]): each["error"] for each in medial.get("grids_tried", ())},
        medial.get("note", ""),
        medial.get("tolerance", 0.0),
    )


def _checked(study: Study) -> Study:
    """That its arrays fit each other, since the earlier formats have no checksum."""
    count, dim = len(study.ids), study.dim
    shapes: list[tuple[Any, Any]] = [
        (each.rotation.shape + each.translation.shape, (dim,) * 3) for each in study.transforms.values()
    ]
    shapes.append((study.model.pole.shape[:1], (sum(len(item.model.pole) for item in study.objects.values()),)))
    for model in (study.model, *(item.model for item in study.objects.values())):
        shapes += [
            (model.modes.shape, (model.gaussian.rank, *model.mean.shape)),
            (model.cells.max(initial=0) < len(model.mean), True),
        ]
        shapes += [(model.size.slopes.shape, model.variances.shape)] if model.size else []
    for item in study.objects.values():
        own, reference = item.model.mean.shape, item.atlas.reference
        shapes += [
            (item.points.shape, (count, *own)),
            (item.atlas.template.points.shape, own),
            (reference.mean.shape, own),
        ]
        shapes += [(reference.shapes.modes.shape, (reference.shapes.rank, item.model.mean.size))]
        shapes += [(reference.feature_mean.shape, (own[0], len(reference.feature_counts)))]
        shapes += [(reference.objective.feature_weights.shape, reference.feature_counts.shape)]
        shapes += [(reference.objective.node_target.shape, reference.node_mean.shape)]
        if medial := item.medial:
            shapes += [(part.shape[:2], (count, len(medial.mean_tree.atom_names))) for part in medial.atoms.parts]
            shapes.append((medial.displacements.shape, (count, len(medial.mean_tree.boundary.radii))))
    if any(found != expected for found, expected in shapes):
        raise ValueError("an array has the wrong size")
    return study
