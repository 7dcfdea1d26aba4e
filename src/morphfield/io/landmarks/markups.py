"""3D Slicer's markups, .fcsv and .mrk.json. Their points are given in LPS, whatever the file states."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, unit
from morphfield.geometry.plane import Plane
from morphfield.grooming.subject import SCANNER
from morphfield.grooming.tracings import Tracing
from morphfield.io.length_units import with_unit
from morphfield.io.specimens import Specimen, numbers_in
from morphfield.io.text import text_of

# Slicer knows the format by this name, and does not fetch it.
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.0.json#"
)
# Before Slicer 4.11 the systems had numbers.
_TO_LPS = {"RAS": (-1, -1, 1), "0": (-1, -1, 1), "LPS": (1, 1, 1), "1": (1, 1, 1)}


def _specimen(points: FloatArray, system: str, names: list[str], unit: str = "mm") -> list[Specimen]:
    """Returns a list of one specimen, with its points taken from `system` to LPS."""
    if system.upper() not in _TO_LPS or not len(points):
        raise InputError("it holds no points in LPS or RAS; save the markups from 3D Slicer again")
    coordinates = with_unit(SCANNER, unit)
    return [Specimen(Tracing(points * _TO_LPS[system.upper()], names=names), coordinates)]


def read_fcsv(path: Path) -> list[Specimen]:
    # Slicer keeps a carriage return that it once read at the end of a line, and writes more columns after it.
    text = text_of(path).replace("\n,", ",")
    stated = re.search(r"^#\s*CoordinateSystem\s*=\s*(\w+)", text, re.M)
    try:
        rows = list(csv.reader(line for line in text.split("\n") if line.strip() and not line.startswith("#")))
    except csv.Error:
        rows = [[]]
    if any(len(row) < 12 for row in rows):
        raise InputError("a line has fewer columns than Slicer's markups do; it may be cut short, so save it again")
    # Slicer 5 adds a column for the status, in which 2 means placed.
    words = [cell if len(row) < 15 or row[14] in {"", "2"} else "nan" for row in rows for cell in row[1:4]]
    points = numbers_in(words, "among its points").reshape(-1, 3)
    return _specimen(points, stated[1] if stated else "RAS", [row[11] for row in rows])


def read_markups_json(path: Path) -> list[Specimen]:
    """Returns one specimen with the control points of all the file's markups. One that was not placed is NaN."""
    try:
        markups = json.loads(text_of(path))["markups"]
        systems = {str(markup.get("coordinateSystem", "LPS")) for markup in markups}
        # A unit may be a code, with its scheme and its meaning after it.
        unit = next(
            (str(np.ravel(markup["coordinateUnits"])[0]) for markup in markups if markup.get("coordinateUnits")), "mm"
        )
        marks = [mark for markup in markups for mark in markup.get("controlPoints", [])]
        places = [
            mark["position"] if mark.get("positionStatus", "defined") == "defined" else [np.nan] * 3 for mark in marks
        ]
        points = np.array(places, dtype=float).reshape(len(marks), 3)
        names = [str(mark.get("label", "")) for mark in marks]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        raise InputError("the file is damaged, or is not markups; save it from 3D Slicer again") from None
    return _specimen(points, systems.pop() if len(systems) == 1 else "", names, unit)


def write_markups(path: Path, points: FloatArray, names: Sequence[str], space: str) -> None:
    """Writes named points as a .mrk.json file.

    Slicer takes a model that states no space to be in LPS, so its points are said to be as well.
    """
    marks = [
        {"label": name, "position": [*place, 0.0][:3], "positionStatus": "defined"}
        for name, place in zip(names, points.tolist(), strict=True)
    ]
    markups = [{"type": "Fiducial", "coordinateSystem": "RAS" if space == "RAS" else "LPS", "controlPoints": marks}]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"@schema": _SCHEMA, "markups": markups}), encoding="utf-8")


def read_planes(path: Path, dim: int, space: str) -> list[Plane]:
    """Returns the planes in Slicer's markups.

    They keep the side that Slicer's normal points to, as its Dynamic Modeler's positive output does.
    """
    try:
        planes = []
        for markup in json.loads(text_of(path))["markups"]:
            if markup["type"] != "Plane":
                continue
            signs = np.multiply(_TO_LPS[str(markup.get("coordinateSystem", "LPS")).upper()], _TO_LPS.get(space, 1))
            marks = np.array([mark["position"] for mark in markup.get("controlPoints", [])], dtype=float)
            centre = markup["center"] if "center" in markup else marks[0]
            normal = markup["normal"] if "normal" in markup else np.cross(marks[1] - marks[0], marks[2] - marks[0])
            centre, normal = ((signs * np.array(vector, dtype=float))[:dim] for vector in (centre, normal))
            if not (np.isfinite([centre, normal]).all() and normal.any()):
                raise ValueError("a plane has no place")
            planes.append(Plane(centre, -unit(normal)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise InputError(f"{path} is damaged, or is not markups; save it from 3D Slicer again") from None
    if not planes:
        raise InputError(f"{path} holds no plane; draw one in Slicer's Markups module, and save that")
    return planes
