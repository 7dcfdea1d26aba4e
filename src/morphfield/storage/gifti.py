"""A study's surfaces and a test's maps as GIFTI. Each array has its own file, since nilearn draws a file at a time."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.io.names import file_name
from morphfield.io.shapes.gifti import write_gifti_labels, write_gifti_surface, write_gifti_values
from morphfield.models.places import are_regions
from morphfield.storage.results import object_folder
from morphfield.study.canvas import Canvas
from morphfield.study.levels import levels_of
from morphfield.study.study import Study

INTENTS = {"effect": "NONE", "cohens_d": "NONE", "statistic": "NONE", "p_corrected": "PVAL"}


def export_gifti(folder: Path, study: Study) -> None:
    """Writes the mean, each subject's surface and its values at the points, and what was painted on the study."""
    if not len(study.model.cells):
        raise InputError("GIFTI holds surfaces, and these are landmarks; use `to` tps, markups or csv")
    if study.dim == 2:
        raise InputError("GIFTI holds surfaces, and these are outlines; use `to` csv or tps")
    folders = {name: object_folder(folder, name, study.objects) for name in study.objects}
    for name, shape in study.shapes_of(study.model.mean).items():
        write_gifti_surface(folders[name] / "mean.surf.gii", shape, study.space.space)
    for id_, record in zip(study.ids, study.whole.records, strict=True):
        for name, shape in study.shapes_of(study.points[id_], record.mirrored).items():
            path = folders[name] / "subjects" / file_name(id_, ".surf.gii")
            write_gifti_surface(path, shape, (record.coordinates or study.space).space, in_scanner=True)
    for level, rows in _point_values(study).items():
        for id_, row in zip(study.ids, rows, strict=True):
            for name, values in study.by_object(row).items():
                path = folders[name] / "values" / file_name(level, "") / file_name(id_, ".shape.gii")
                write_gifti_values(path, level, values)
    for key, painted in study.annotations.arrays.items():
        for name, values in study.by_object(painted).items():
            if are_regions(painted) and painted.min() >= 0 and painted.max() < 2**31:
                write_gifti_labels(folders[name] / "painted" / file_name(key, ".label.gii"), key, values)
            else:
                write_gifti_values(folders[name] / "painted" / file_name(key, ".shape.gii"), key, values)


def _point_values(study: Study) -> dict[str, FloatArray]:
    """Returns (subjects, points) for each level that has a number at every point, and for fitted subjects' maps."""
    canvas = Canvas.of(study)
    return study.maps | {
        name: level.values[..., 0]
        for name, level in levels_of(study).items()
        if canvas.surfaces.get(name, canvas.mean) is canvas.mean
        and np.array_equal(level.places.place, canvas.mean.places)
    }


def write_gifti_maps(folder: Path, canvas: Canvas, tables: Mapping[str, pd.DataFrame]) -> None:
    """Writes each map's columns and the surface that they lie on. Outlines and landmarks have no such files.

    `tables` holds rows as tests.csv has them, by the name that their maps get.
    """
    if canvas.dim == 2 or not len(canvas.mean.cells):
        return
    folders = [object_folder(folder, name, canvas.names) for name in canvas.names]
    for level, surface in canvas.surfaces.items():
        if level == "point" or surface is not canvas.mean:
            for place, shape in zip(folders, surface.parts(), strict=True):
                path = place / file_name("mean" if level == "point" else level, ".surf.gii")
                write_gifti_surface(path, shape, canvas.space)
    for label, rows in tables.items():
        for level in canvas.maps_in(rows):
            title, objects = f"{level} {label}".strip(), canvas.surfaces[level].objects
            for key, column in canvas.values_on(level, rows).filter(INTENTS).dropna(axis=1, how="all").items():
                for number, place in enumerate(folders):
                    path = place / file_name(title, f".{key}.func.gii")
                    write_gifti_values(path, f"{title} {key}", column.to_numpy()[objects == number], INTENTS[key])
