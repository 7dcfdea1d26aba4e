"""The maps and means of a comparison."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.io.formats import write_shape
from morphfield.io.names import file_name
from morphfield.io.shapes.meshes import write_mesh
from morphfield.storage.gifti import write_gifti_maps
from morphfield.storage.results import object_folder
from morphfield.study.canvas import Canvas

MAPPED = ["effect", "low", "high", "cohens_d", "statistic", "p", "p_corrected"]


def write_maps(folder: Path, canvas: Canvas, tables: Mapping[str, pd.DataFrame]) -> None:
    """Writes a mesh of the test results for each level and object, and for surfaces the same as GIFTI.

    `tables` holds rows as tests.csv has them, by the name that their maps get.
    """
    write_gifti_maps(folder / "gifti", canvas, tables)
    for label, rows in tables.items():
        for level in canvas.maps_in(rows):
            surface, values = (
                canvas.surfaces[level],
                canvas.values_on(level, rows).filter(MAPPED).dropna(axis=1, how="all"),
            )
            for number, (name, shape) in enumerate(zip(canvas.names, surface.parts(), strict=True)):
                path = object_folder(folder / "maps", name, canvas.names) / file_name(
                    f"{level} {label}".strip(), ".vtk"
                )
                write_mesh(
                    path,
                    shape,
                    canvas.space,
                    {key: column.to_numpy() for key, column in values[surface.objects == number].items()},
                    canvas.landmarks_of(number) if level in {"point", "displacement"} else (),
                )


def write_means(folder: Path, canvas: Canvas, means: Mapping[str, FloatArray]) -> None:
    """Writes each mean shape under its label, with a file for each object."""
    for label, points in means.items():
        for number, (name, shape) in enumerate(zip(canvas.names, canvas.mean.parts(points), strict=True)):
            destination = object_folder(folder / "means", name, canvas.names)
            write_shape(destination, label, shape, canvas.space, canvas.landmarks_of(number))
