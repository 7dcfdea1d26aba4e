"""Point models and atlases, as entries of model.h5."""

import json
from dataclasses import asdict
from typing import Any, cast, get_args, get_type_hints

from morphfield.correspondence.atlas import ObjectAtlas
from morphfield.correspondence.given import GivenMatcher
from morphfield.correspondence.objective import Objective, Reference
from morphfield.correspondence.outlines.matcher import OutlineMatcher
from morphfield.correspondence.poses.neighbourhood import Neighbourhood
from morphfield.correspondence.surfaces.matcher import SurfaceMatcher
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import IntArray
from morphfield.geometry.shape import shape_from_cells
from morphfield.imaging.features import ImageFeatures, ImageScales
from morphfield.io.hdf5 import Entries
from morphfield.models.point_model import PointModel, SizeModel


def _gaussian_entries(gaussian: LowRankGaussian) -> dict[str, Any]:
    return {"mean": gaussian.mean, "modes": gaussian.modes, "variances": gaussian.variances}


def _gaussian(entries: dict[str, Any]) -> LowRankGaussian:
    return LowRankGaussian(entries["mean"], entries["modes"], entries["variances"])


def model_entries(model: PointModel) -> dict[str, Any]:
    size = model.size and {"log_mean": model.size.log_mean, "slopes": model.size.slopes, "spread": model.size.spread}
    return {"cells": model.cells, "model": {**_gaussian_entries(model.gaussian), "pole": model.pole, "size": size}}


def point_model(entries: dict[str, Any]) -> PointModel:
    """Returns the point model that `model_entries` stored."""
    model, size = entries["model"], entries["model"].get("size")
    sizes = SizeModel(float(size["log_mean"]), size["slopes"], float(size["spread"])) if size else None
    return PointModel(_gaussian(model), entries["cells"], model["pole"], sizes)


def atlas_entries(atlas: ObjectAtlas) -> Entries:
    reference, images = atlas.reference, atlas.features
    objective = reference.objective
    return {
        **_gaussian_entries(reference.shapes),
        "matcher": json.dumps([atlas.matcher.kind, asdict(cast(Any, atlas.matcher))]),
        "template": atlas.template.points,
        "count": reference.count,
        "cut": objective.cut,
        "node_weight": objective.node_weight,
        "node_target": objective.node_target,
        "node_mean": reference.node_mean,
        "curvature_weights": objective.curvature_weights,
        "image_weights": objective.image_weights,
        "feature_mean": reference.feature_mean,
        "feature_counts": reference.feature_counts,
        "pairing": atlas.pairing,
        "neighbourhood": atlas.neighbourhood and asdict(atlas.neighbourhood),
        "anchors": json.dumps(atlas.anchors),
        "images": images
        and {"scales": images.scales.sigmas, "relative": images.scales.relative, "knees": images.knees},
    }


def object_atlas(entries: Entries, cells: IntArray, shared_pose: bool) -> ObjectAtlas:
    """Returns the atlas that `atlas_entries` stored."""
    weights = (entries[name] for name in ("node_target", "curvature_weights", "image_weights"))
    objective = Objective(float(entries["cut"]), float(entries["node_weight"]), *weights)
    means = (entries[name] for name in ("node_mean", "feature_mean", "feature_counts"))
    neighbourhood = entries.get("neighbourhood")
    images = entries.get("images")
    kind, schedule = json.loads(entries["matcher"])
    matchers = {matcher.kind: matcher for matcher in (GivenMatcher, OutlineMatcher, SurfaceMatcher)}
    return ObjectAtlas(
        _from_json(matchers[kind], schedule),
        shape_from_cells(entries["template"], cells),
        Reference(objective, int(entries["count"]), _gaussian(entries), *means),
        images
        and ImageFeatures(ImageScales(tuple(images["scales"].tolist()), bool(images["relative"])), images["knees"]),
        json.loads(entries["anchors"]),
        shared_pose,
        entries.get("pairing"),
        neighbourhood
        and Neighbourhood(
            tuple(neighbourhood["labels"].tolist()), neighbourhood["centres"], bool(neighbourhood["is_round"])
        ),
    )


def _from_json(kind: Any, value: Any) -> Any:
    """Undoes `asdict`, for dataclasses of plain values, tuples and other such dataclasses."""
    if isinstance(value, dict):
        return kind(**{name: _from_json(get_type_hints(kind)[name], part) for name, part in value.items()})
    return tuple(_from_json(get_args(kind)[0], part) for part in value) if isinstance(value, list) else value
