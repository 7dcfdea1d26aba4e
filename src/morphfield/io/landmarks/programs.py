"""Landmarks as Landmark Editor, Checkpoint, StereoMorph, MeshLab, Amira and Scalismo save them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.grooming.subject import PIXELS, Coordinates
from morphfield.grooming.tracings import Tracing
from morphfield.io.length_units import millimetres_in, with_unit
from morphfield.io.specimens import Specimen, numbers_in
from morphfield.io.text import text_of

_CUT_SHORT = "it may be cut short, so export it again"
_MISSING = ["nan"] * 3


def _parse_points(rows: Sequence[Sequence[str]], dim: int) -> FloatArray:
    """Returns rows of words as points (rows, dim), with NaN for NA."""
    if not rows or any(len(row) != dim for row in rows):
        raise InputError(f"it has no landmarks, or one lacks its {dim} coordinates; {_CUT_SHORT}")
    words = ["nan" if word == "NA" else word for row in rows for word in row]
    return numbers_in(words, "among its landmarks").reshape(-1, dim)


def _check_count(rows: Sequence[Any], count: re.Match[str] | None) -> None:
    """Refuses the rows unless they are as many as the number that `count` matched in the header."""
    if not count or int(count[1]) != len(rows):
        raise InputError(f"it has {len(rows)} landmarks, and its header announces another number or none; {_CUT_SHORT}")


def landmark_editor_points(text: str) -> list[Specimen]:
    """Returns the specimen in a .pts file of Landmark Editor or Checkpoint.

    It holds a version, a count, and then a name and a place on each line.
    """
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    rows = [line.rsplit(maxsplit=3) for line in lines[2:]]
    _check_count(rows, re.fullmatch("([0-9]{1,9})", "".join(lines[1:2])))
    return [Specimen(Tracing(_parse_points([row[1:] for row in rows], 3), names=[row[0] for row in rows]))]


def read_checkpoint(path: Path) -> list[Specimen]:
    """Returns the specimen in a Checkpoint file.

    A row has a number, a status that is M for missing, a place, a normal and a name.
    """
    section = text_of(path).partition("[Landmarks]")[2].partition("\n[")[0]
    lines = [line for line in section.split("\n") if re.match(r"\s*\d+:", line)]
    _check_count(lines, re.search(r"NumberOfPoints:\s*([0-9]{1,9})", section))
    places = _parse_points([_MISSING if row[2:3] == ["M"] else row[4:7] for row in map(str.split, lines)], 3)
    tracing = Tracing(places, names=[line.partition('"')[2].partition('"')[0] for line in lines])
    unit = re.search(r"Units:[ \t]*(\S+)", section)
    return [Specimen(tracing, with_unit(Coordinates(), unit[1]) if unit else Coordinates())]


def read_picked_points(path: Path) -> list[Specimen]:
    """Returns the specimen in MeshLab's .pp file, in which a point that was not placed is inactive."""
    text = text_of(path).strip()
    try:
        points = [element.attrib for element in ElementTree.fromstring(text).iter("point")]
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"it is not MeshLab's picked points ({error}); save it again") from None
    rows = [
        _MISSING if point.get("active") == "0" else [point[axis] for axis in "xyz" if axis in point] for point in points
    ]
    return [Specimen(Tracing(_parse_points(rows, 3), names=[point.get("name", "") for point in points]))]


def read_amira(path: Path) -> list[Specimen]:
    text = text_of(path)
    sets = re.findall(r"Markers\s*\{\s*float\s*\[3\]\s*Coordinates\d*\s*\}[\s=]{0,9}@(\d+)", text)
    if "BINARY" in text.partition("\n")[0] or len(sets) != 1:
        raise InputError("it is not one set of landmarks in Amira's ASCII format; save one set as LandmarkSet ascii")
    blocks = re.split(r"(?m)^@(\d+)[ \t]*$", text)
    lines = dict(zip(blocks[1::2], blocks[2::2], strict=True)).get(sets[0], "").split("\n")
    rows = [row for line in lines if (row := line.partition("#")[0].split())]
    _check_count(rows, re.search(r"(?:define\s+|n)Markers\s+([0-9]{1,9})", text))
    return [Specimen(Tracing(_parse_points(rows, 3), is_stated=True))]


def scalismo_landmarks(landmarks: Sequence[Any]) -> list[Specimen]:
    """Returns the specimen in Scalismo's parsed JSON, which lists each landmark's id and coordinates."""
    places = np.array([landmark["coordinates"] for landmark in landmarks], dtype=float)
    if places.shape[1:] not in {(2,), (3,)}:
        raise InputError("its landmarks do not have two or three coordinates each; save it again")
    return [Specimen(Tracing(places, names=[str(landmark["id"]) for landmark in landmarks]))]


def stereomorph_shapes(text: str) -> list[Specimen]:
    """Returns the specimen in a StereoMorph file, whose tags look like XML and are not.

    The shapes of a photograph are in pixels, and those of a reconstruction in 3D.
    """

    def within(tag: str) -> str:
        opened = re.search(rf"<{re.escape(tag)}(\s[^<>]{{0,300}})?>", text)
        if not opened:
            return ""
        body, closed, _ = text[opened.end() :].partition(f"</{tag}>")
        if not closed:
            raise InputError(f"its <{tag}> is never closed; {_CUT_SHORT}")
        return body.strip()

    def rows_in(body: str) -> list[list[str]]:
        return [line.strip().split("\t" if "\t" in line.strip() else None) for line in body.split("\n") if line.strip()]

    suffix, dim = ("", 3) if within("landmarks") or within("curves") else (".pixel", 2)
    rows = rows_in(within(f"landmarks{suffix}"))
    rows = rows[1:] if rows and len(rows[0]) == dim < len(rows[-1]) else rows
    parts = re.split(r"<([^<>\s]+)[^<>]{0,300}>", within(f"curves{suffix}"))
    curves = {
        tag: _parse_points(rows_in(body), dim)
        for tag, body in zip(parts[1::2], parts[2::2], strict=True)
        if tag[0] != "/"
    }
    landmarks = _parse_points([row[1:] for row in rows], dim) if rows or not curves else np.zeros((0, dim))
    # The curves are in the order in which they were drawn, which may differ between specimens.
    names = sorted(curves)
    tracing = Tracing(landmarks, [curves[name] for name in names], [row[0] for row in rows], names)
    if dim == 3 or within("scaling") in {"", "NA"}:
        return [Specimen(tracing, Coordinates() if dim == 3 else PIXELS)]
    (scale,) = numbers_in([within("scaling")], "its scaling")
    length = millimetres_in(within("scaling.units"))
    if not 0 < scale < 1e100:
        raise InputError("its scaling is not above zero; correct or remove it")
    scaled = replace(PIXELS, unit="mm" if length else Coordinates().unit, scale=scale * (length or 1), scaled=True)
    return [Specimen(tracing, scaled)]
