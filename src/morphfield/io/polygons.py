"""Polygons in the JSON of annotation programs: GeoJSON as QuPath writes it, LabelMe and COCO. All are in pixels."""

import json
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from morphfield.errors import InputError, NotASubject
from morphfield.grooming.subject import PIXELS
from morphfield.grooming.tracings import Tracing
from morphfield.io.markups import read_markups_json
from morphfield.io.specimens import Specimen
from morphfield.io.text import text_of

KEYS = (b'"Feature"', b'"FeatureCollection"', b'"shapes"', b'"annotations"', b'"images"')


def read_json(path: Path) -> list[Specimen]:
    """Each polygon is a specimen, except that LabelMe's file is one, with its polygons as curves."""
    try:
        found = json.loads(text_of(path))
        if "markups" in found:
            return read_markups_json(path)
        specimens = (
            _labelme(found) if "shapes" in found else _coco(found) if "annotations" in found else _geojson(found)
        )
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise InputError("the file is damaged, or is not markups, GeoJSON, LabelMe or COCO; save it again") from None
    if not specimens:
        raise NotASubject("it holds no polygons; save run-length masks as pictures")
    return specimens


def _specimen(curves: Sequence[Any], names: dict[str, str], labels: Sequence[str] = ()) -> Specimen:
    """These programs count from the corner of the first pixel."""
    own = [np.array(curve, dtype=float)[:, :2] - 0.5 for curve in curves]
    if any(curve.shape[1] != 2 for curve in own):
        raise ValueError("a point lacks a coordinate")
    return Specimen(Tracing(np.zeros((0, 2)), own, curve_names=labels), PIXELS, names)


def _labelme(found: Any) -> list[Specimen]:
    shapes = [each for each in found["shapes"] if each.get("shape_type") in {None, "polygon", "linestrip"}]
    return [_specimen([s["points"] for s in shapes], {}, [str(s.get("label")) for s in shapes])] if shapes else []


def _coco(found: Any) -> list[Specimen]:
    pictures = {each["id"]: PureWindowsPath(each["file_name"]).stem for each in found["images"]}
    return [
        _specimen(
            [np.reshape(flat, (-1, 2)) for flat in each["segmentation"]],
            {"file_name": pictures[each["image_id"]], "id": f"{pictures[each['image_id']]}_{each.get('id', k)}"},
        )
        for k, each in enumerate(found["annotations"])
        if isinstance(each.get("segmentation"), list) and each["segmentation"]
    ]


def _geojson(found: Any) -> list[Specimen]:
    specimens = []
    for each in found if isinstance(found, list) else found.get("features", [found]):
        geometry, properties = each.get("geometry", each) or {}, each.get("properties") or {}
        kind, places = geometry.get("type"), geometry.get("coordinates")
        # A polygon's further rings are holes.
        rings: Any = {"Polygon": [places], "MultiPolygon": places, "LineString": [[places]]}.get(kind or "")
        if rings:
            names = {"name": str(properties.get("name", "")), "id": str(properties.get("id", each.get("id", "")))}
            specimens.append(_specimen([own[0] for own in rings], names))
    return specimens
