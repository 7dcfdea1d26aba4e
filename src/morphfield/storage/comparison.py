"""The maps and means of a comparison."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import Shape
from morphfield.io.meshes import write_mesh
from morphfield.io.names import file_name
from morphfield.io.shapes import write_shape
from morphfield.storage.results import object_folder
from morphfield.study.study import Study

MAPPED = ["effect", "low", "high", "statistic", "p", "p_corrected"]
Maps: TypeAlias = dict[tuple[str, str], dict[str, tuple[Shape, pd.DataFrame]]]
"""By level and name, and then by object: the shape that it is drawn on, and the values at that shape's points."""


def maps_of(study: Study, tables: Mapping[str, pd.DataFrame]) -> Maps:
    """From rows as tests.csv has them, by the name that their maps get."""
    canvases: dict[str, dict[str, tuple[Shape, Any]]] = {
        level: {name: (shape, slice(None)) for name, shape in study.shapes_of(study.model.mean).items()}
        for level in ("displacement", "point")
    }
    if study.is_medial:
        means = list(zip(study.hierarchy.parents.items(), study.hierarchy.mean, strict=True))
        canvases["thickness"] = {name: (mesh, parent.tree.sections) for (name, parent), mesh in means}
        canvases["boundary"] = {name: (mesh, slice(None)) for (name, _), mesh in means}
    parts = {label: dict(iter(table.groupby(["level", "object"])[MAPPED])) for label, table in tables.items()}
    return {
        (level, label): {name: (shape, own[level, name].iloc[places]) for name, (shape, places) in shapes.items()}
        for level, shapes in canvases.items()
        for label, own in parts.items()
        if (level, next(iter(shapes))) in own
    }


def write_maps_and_means(folder: Path, study: Study, maps: Maps, means: Mapping[str, FloatArray]) -> None:
    for (level, label), parts in maps.items():
        for name, (shape, values) in parts.items():
            path = object_folder(folder / "maps", name, parts) / file_name(f"{level} {label}".strip(), ".vtk")
            write_mesh(
                path, shape, study.space.space, {key: own.to_numpy() for key, own in values.dropna(axis=1).items()}
            )
    for label, points in means.items():
        for name, shape in study.shapes_of(points).items():
            write_shape(object_folder(folder / "means", name, study.objects), label, shape, study.space.space)
