"""model.h5: a whole study in arrays and JSON, with no pickle. docs/outputs.md describes the layout.

Names in the file are spelt out here, never taken from the classes, so that renaming a field cannot change the format.
"""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from morphfield.correspondence.objective import Objective, Reference
from morphfield.errors import InputError
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import GroomingSettings
from morphfield.imaging.features import ImageFeatures, ImageScales
from morphfield.io.folder import finish_pending
from morphfield.models.neighbours import Neighbours
from morphfield.models.point_model import PointModel, SizeModel
from morphfield.study.store_appearance import appearance_entries, appearance_model
from morphfield.study.store_medial import medial_entries, medial_model, multiscale_entries, multiscale_model, numbered
from morphfield.study.study import Complex, Study, StudyObject

MODEL_FILE = "model.h5"
FORMAT_VERSION = 2


def write_model_file(path: Path, study: Study) -> None:
    contents = {
        "summary": json.dumps(study.summary),
        "subjects": _table_text(study.subjects),
        "ids": json.dumps(study.ids),
        "transforms": {
            "rotation": [transform.rotation for transform in study.transforms.values()],
            "scale": [transform.scale for transform in study.transforms.values()],
            "translation": [transform.translation for transform in study.transforms.values()],
        },
        "objects": {str(number): _object_entries(*pair) for number, pair in enumerate(study.objects.items())},
        "complex": study.complex and _complex_entries(study.complex),
        "appearance": study.appearance and appearance_entries(study.appearance),
        "multiscale": study.stored_multiscale and multiscale_entries(study.stored_multiscale),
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


def _model_entries(model: PointModel) -> dict[str, Any]:
    size = model.size and {"log_mean": model.size.log_mean, "slopes": model.size.slopes, "spread": model.size.spread}
    return {"cells": model.cells, "model": {**_gaussian_entries(model.gaussian), "pole": model.pole, "size": size}}


def _model(entries: dict[str, Any]) -> PointModel:
    model, size = entries["model"], entries["model"].get("size")
    sizes = SizeModel(float(size["log_mean"]), size["slopes"], float(size["spread"])) if size else None
    return PointModel(_gaussian(model), entries["cells"], model["pole"], sizes)


def _table_text(table: pd.DataFrame) -> str:
    flat = table.reset_index()
    return json.dumps([[name, flat[name].astype(object).where(flat[name].notna(), None).tolist()] for name in flat])


def _table(text: str, index: list[str]) -> pd.DataFrame:
    columns = {name: [np.nan if cell is None else cell for cell in cells] for name, cells in json.loads(text)}
    return pd.DataFrame(columns).set_index(index)


def _complex_entries(whole: Complex) -> dict[str, Any]:
    near = whole.neighbours
    neighbours = {"pairs": near.pairs, "gaps": near.gaps, "overlaps": near.overlaps}
    return _model_entries(whole.model) | {"neighbours": neighbours, "objects": _table_text(whole.table)}


def _complex(entries: dict[str, Any]) -> Complex:
    neighbours = Neighbours(*(entries["neighbours"][name] for name in ("pairs", "gaps", "overlaps")))
    return Complex(_model(entries), neighbours, _table(entries["objects"], ["id", "object"]))


def _object_entries(name: str, item: StudyObject) -> dict[str, Any]:
    reference, images, grooming = item.reference, item.image_features, item.grooming
    return {
        "name": json.dumps(name),
        "points": item.points,
        **_model_entries(item.model),
        "medial": item.medial and medial_entries(item.medial),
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
    frozen = entries["reference"]
    images, grooming = frozen.get("images"), json.loads(frozen["grooming"])
    objective = Objective(
        float(frozen["cut"]),
        float(frozen["node_weight"]),
        frozen["node_target"],
        frozen["curvature_weights"],
        frozen["image_weights"],
    )
    return StudyObject(
        _model(entries),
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
        medial_model(entries["medial"], len(entries["points"][0])) if "medial" in entries else None,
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
    study = Study(
        ids=ids,
        objects={json.loads(each["name"]): _object(each) for each in numbered(entries["objects"])},
        transforms=dict(
            zip(ids, map(Similarity, moves["rotation"], moves["scale"].tolist(), moves["translation"]), strict=True)
        ),
        subjects=_table(entries["subjects"], ["id"]),
        summary=json.loads(entries["summary"]),
        complex=_complex(entries["complex"]) if "complex" in entries else None,
        appearance=appearance_model(entries["appearance"]) if "appearance" in entries else None,
    )
    if "multiscale" not in entries:
        return study
    return replace(study, stored_multiscale=multiscale_model(entries["multiscale"], study.hierarchy, study.neighbours))
