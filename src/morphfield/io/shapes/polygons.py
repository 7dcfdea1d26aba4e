"""The JSON of annotation programs: GeoJSON as QuPath writes it, LabelMe and COCO. All are in pixels."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from morphfield.errors import InputError, NotASubject
from morphfield.grooming.subject import PIXELS
from morphfield.grooming.tracings import Tracing
from morphfield.io.landmarks.markups import read_markups_json
from morphfield.io.landmarks.programs import scalismo_landmarks
from morphfield.io.shapes.run_lengths import run_length_mask
from morphfield.io.shapes.segments import Segments
from morphfield.io.specimens import CLASS, Specimen
from morphfield.io.text import text_of
from morphfield.wording import counted, listed

KEYS = (b'"Feature"', b'"FeatureCollection"', b'"shapes"', b'"annotations"', b'"images"', b'"coordinates"')
_UNNAMED = "polygon"


def read_json(path: Path) -> list[Specimen]:
    """Each annotation is a specimen, except that LabelMe's file is one, with its polygons as curves."""
    try:
        found = json.loads(text_of(path))
        if isinstance(found, list) and found and {"id", "coordinates"} <= set(found[0]) and "type" not in found[0]:
            return scalismo_landmarks(found)
        if "markups" in found:
            return read_markups_json(path)
        specimens = (
            _labelme(found) if "shapes" in found else _coco(found) if "annotations" in found else _geojson(found)
        )
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise InputError(
            "the file is not markups, GeoJSON, LabelMe, COCO or Scalismo's landmarks, or is damaged; save it again"
        ) from None
    if not specimens:
        raise NotASubject("it holds no polygons or masks; trace the object in it")
    return specimens


def _specimen(curves: Sequence[Any], labels: Sequence[str]) -> Specimen:
    """These programs count from the corner of the first pixel."""
    own = [np.array(curve, dtype=float)[:, :2] - 0.5 for curve in curves]
    if any(curve.shape[1] != 2 for curve in own):
        raise ValueError("a point lacks a coordinate")
    return Specimen(Tracing(np.zeros((0, 2)), own, curve_names=labels), PIXELS)


def _labelme(found: Any) -> list[Specimen]:
    is_curve = [each.get("shape_type") in {None, "polygon", "linestrip"} for each in found["shapes"]]
    curves = [each for each, wanted in zip(found["shapes"], is_curve, strict=True) if wanted]
    specimen = _specimen([each["points"] for each in curves], [str(each.get("label")) for each in curves])
    if others := [
        str(each["shape_type"]) for each, wanted in zip(found["shapes"], is_curve, strict=True) if not wanted
    ]:
        note = f"has {counted(len(others), 'further shape')} ({listed(sorted(set(others)))}); only polygons are read"
        specimen = replace(specimen, coordinates=PIXELS.noting(note))
    return [specimen] if curves else []


def _coco(found: Any) -> list[Specimen]:
    pictures = {each["id"]: PureWindowsPath(each["file_name"]).stem for each in found["images"]}
    classes = {each["id"]: str(each["name"]) for each in found.get("categories", ())}
    specimens = []
    for number, each in enumerate(found["annotations"]):
        picture, name = (
            pictures[each["image_id"]],
            classes.get(each.get("category_id"), str(each.get("category_id", ""))),
        )
        names = {"file_name": picture, "id": f"{picture}_{each.get('id', number)}"}
        specimens.append(replace(_annotation(each, name or _UNNAMED), names=names, columns={CLASS: name}))
    return specimens


def _annotation(stated: Any, name: str) -> Specimen:
    shape, nothing = stated.get("segmentation"), _specimen([], [])
    if stated.get("iscrowd"):
        return replace(nothing, fault=NotASubject("it marks a crowd, and not one object"))
    if not shape:
        return replace(nothing, fault=InputError("it has a box and no outline; trace it"))
    if isinstance(shape, list):
        return _specimen([np.reshape(flat, (-1, 2)) for flat in shape], [name] * len(shape))
    try:
        return replace(nothing, mask=Segments([run_length_mask(shape["size"], shape["counts"])], [(name, 0, 1)]))
    except InputError as error:
        return replace(nothing, fault=error)


def _geojson(found: Any) -> list[Specimen]:
    features = found if isinstance(found, list) else found.get("features", [found])
    kinds = [(each.get("properties") or {}).get("objectType") for each in features]
    has_cells, specimens = any(kind in ("cell", "detection") for kind in kinds), []
    for each, object_type in zip(features, kinds, strict=True):
        geometry, properties = each.get("geometry", each) or {}, each.get("properties") or {}
        if not (kind := geometry.get("type")):
            continue
        # A polygon's further rings are holes.
        places, name = geometry.get("coordinates"), _class_in(properties)
        rings: Any = {"Polygon": [places], "MultiPolygon": places, "LineString": [[places]]}.get(kind) or []
        specimen = _specimen([own[0] for own in rings], [name or _UNNAMED] * len(rings))
        if not rings:
            specimen = replace(specimen, fault=NotASubject(f"it is a {str(kind)[:40]}, and not a polygon"))
        elif has_cells and object_type == "annotation":
            specimen = replace(specimen, fault=NotASubject("it is an annotation among detected cells"))
        elif holes := sum(len(own) - 1 for own in rings):
            specimen = replace(specimen, coordinates=PIXELS.noting(f"has {counted(holes, 'hole')}, taken as filled"))
        names = {"name": str(properties.get("name", "")), "id": str(properties.get("id", each.get("id", "")))}
        specimens.append(replace(specimen, names=names, columns={CLASS: name}))
    return specimens


def _class_in(properties: Any) -> str:
    """QuPath lists the parts of a derived class, and shows them joined by colons."""
    stated = properties.get("classification") or ""
    return str(stated.get("name") or ": ".join(stated.get("names", ()))) if isinstance(stated, dict) else str(stated)
