"""model.h5: a whole study in arrays and JSON, with no pickle. docs/outputs.md describes the layout.

Names in the file are spelt out here, never taken from the classes, so that renaming a field cannot change the format.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from morphfield.correspondence.objective import Objective, Reference
from morphfield.errors import InputError
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import GroomingSettings
from morphfield.imaging.features import ImageFeatures, ImageScales
from morphfield.io.folder import finish_pending
from morphfield.medial.atoms import Atoms
from morphfield.medial.figure import Figure
from morphfield.medial.reference import MedialReference
from morphfield.models.medial_model import MedialModel
from morphfield.models.point_model import PointModel, SizeModel
from morphfield.study.study import Study, StudyObject

MODEL_FILE = "model.h5"
FORMAT_VERSION = 1


def write_model_file(path: Path, study: Study) -> None:
    table = study.subjects.reset_index()
    columns = [[name, table[name].astype(object).where(table[name].notna(), None).tolist()] for name in table]
    contents = {
        "summary": json.dumps(study.summary),
        "subjects": json.dumps(columns),
        "ids": json.dumps(study.ids),
        "transforms": {
            "rotation": [transform.rotation for transform in study.transforms.values()],
            "scale": [transform.scale for transform in study.transforms.values()],
            "translation": [transform.translation for transform in study.transforms.values()],
        },
        "objects": {str(number): _object_entries(*pair) for number, pair in enumerate(study.objects.items())},
    }
    with h5py.File(path, "w") as file:
        file.attrs["format"], file.attrs["format_version"] = "morphfield study", FORMAT_VERSION
        _write_group(file, contents)


def _write_group(group: Any, entries: dict[str, Any]) -> None:
    for name, value in entries.items():
        if isinstance(value, dict):
            _write_group(group.create_group(name), value)
        elif value is not None:
            group.create_dataset(name, data=value, fletcher32=np.ndim(value) > 0 and np.size(value) > 0)


def _read_group(group: Any) -> dict[str, Any]:
    return {name: _read_group(entry) if isinstance(entry, h5py.Group) else entry[()] for name, entry in group.items()}


def _gaussian_entries(gaussian: LowRankGaussian) -> dict[str, Any]:
    return {"mean": gaussian.mean, "modes": gaussian.modes, "variances": gaussian.variances}


def _gaussian(entries: dict[str, Any]) -> LowRankGaussian:
    return LowRankGaussian(entries["mean"], entries["modes"], entries["variances"])


_ATOM_PARTS = ("hubs", "frames", "radii", "angles", "elongations")


def _medial_entries(medial: MedialModel) -> dict[str, Any]:
    carrier = medial.reference.carrier
    sets = {"mean": medial.mean.atoms, "subjects": medial.atoms, "reference": medial.reference.mean.atoms}
    return {name: dict(zip(_ATOM_PARTS, atoms.parts, strict=True)) for name, atoms in sets.items()} | {
        "grid": [medial.mean.rows, medial.mean.columns],
        "displacements": medial.displacements,
        "probes": {
            "points": carrier.indices,
            "weights": carrier.data,
            "starts": carrier.indptr,
            "offsets": medial.reference.offsets,
        },
    }


def _medial(entries: dict[str, Any], points: int) -> MedialModel:
    mean, subjects, frozen = (
        Atoms(*(entries[name][part] for part in _ATOM_PARTS)) for name in ("mean", "subjects", "reference")
    )
    (rows, columns), probes = entries["grid"].tolist(), entries["probes"]
    carrier = sparse.csr_array(
        (probes["weights"], probes["points"], probes["starts"]), shape=(len(probes["offsets"]), points)
    )
    reference = MedialReference(Figure(rows, columns, frozen), carrier, probes["offsets"])
    return MedialModel(Figure(rows, columns, mean), subjects, entries["displacements"], reference)


def _object_entries(name: str, item: StudyObject) -> dict[str, Any]:
    model, reference, size = item.model, item.reference, item.model.size
    images, grooming = item.image_features, item.grooming
    return {
        "name": json.dumps(name),
        "points": item.points,
        "cells": model.cells,
        "medial": item.medial and _medial_entries(item.medial),
        "model": {
            **_gaussian_entries(model.gaussian),
            "pole": model.pole,
            "size": size and {"log_mean": size.log_mean, "slopes": size.slopes, "spread": size.spread},
        },
        "reference": {
            **_gaussian_entries(reference.shapes),
            "template": item.template,
            "count": reference.count,
            "cut": reference.objective.cut,
            "node_weight": reference.objective.node_weight,
            "node_target": reference.objective.node_target,
            "node_mean": reference.node_mean,
            "curvature_weights": reference.objective.curvature_weights,
            "image_weights": reference.objective.image_weights,
            "feature_mean": reference.feature_mean,
            "feature_counts": reference.feature_counts,
            "anchors": json.dumps(item.anchors),
            "images": images
            and {"scales": images.scales.sigmas, "relative": images.scales.relative, "knees": images.knees},
            "grooming": json.dumps(
                {
                    "labels": grooming.labels,
                    "piece": grooming.piece,
                    "open": grooming.open,
                    "as_given": grooming.as_given,
                }
            ),
        },
    }


def _object(entries: dict[str, Any]) -> StudyObject:
    model, frozen = entries["model"], entries["reference"]
    size, images, grooming = model.get("size"), frozen.get("images"), json.loads(frozen["grooming"])
    objective = Objective(
        float(frozen["cut"]),
        float(frozen["node_weight"]),
        frozen["node_target"],
        frozen["curvature_weights"],
        frozen["image_weights"],
    )
    return StudyObject(
        PointModel(
            _gaussian(model),
            entries["cells"],
            model["pole"],
            SizeModel(float(size["log_mean"]), size["slopes"], float(size["spread"])) if size else None,
        ),
        entries["points"],
        Reference(
            objective,
            int(frozen["count"]),
            _gaussian(frozen),
            frozen["node_mean"],
            frozen["feature_mean"],
            frozen["feature_counts"],
        ),
        frozen["template"],
        GroomingSettings(tuple(grooming["labels"]), grooming["piece"], grooming["open"], grooming["as_given"]),
        json.loads(frozen["anchors"]),
        ImageFeatures(ImageScales(tuple(images["scales"].tolist()), bool(images["relative"])), images["knees"])
        if images
        else None,
        _medial(entries["medial"], len(entries["points"][0])) if "medial" in entries else None,
    )


def read_study(folder: Path) -> Study:
    """From a study's folder, or from its model.h5 alone."""
    path = folder if folder.is_file() else folder / MODEL_FILE
    try:
        finish_pending(path.parent)
        if not path.is_file():
            raise InputError(f"{folder} is not a study: it has no {MODEL_FILE}; make one with morphfield build")
        with h5py.File(path, "r") as file:
            if (version := int(file.attrs["format_version"])) > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, from a later morphfield than this; upgrade morphfield")
            return _study(_read_group(file))
    except InputError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, unreadable or not a morphfield model; restore it, or build again"
        ) from error


def _study(entries: dict[str, Any]) -> Study:
    ids, moves = tuple(json.loads(entries["ids"])), entries["transforms"]
    objects = [entries["objects"][str(number)] for number in range(len(entries["objects"]))]
    columns = {
        name: [np.nan if cell is None else cell for cell in cells] for name, cells in json.loads(entries["subjects"])
    }
    return Study(
        ids=ids,
        objects={json.loads(each["name"]): _object(each) for each in objects},
        transforms=dict(
            zip(ids, map(Similarity, moves["rotation"], moves["scale"].tolist(), moves["translation"]), strict=True)
        ),
        subjects=pd.DataFrame(columns).set_index("id"),
        summary=json.loads(entries["summary"]),
    )
