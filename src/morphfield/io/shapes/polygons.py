"""The JSON of annotation programs: GeoJSON as QuPath writes it, LabelMe and COCO. All are in pixels."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from morphfield.errors import InputError, NotASubject
from morphfield.grooming.subject import PIXELS
from morphfield.grooming.tracings import Tracing
from morphfield.io.landmarks.markups import read_markups_json
from morphfield.io.landmarks.programs import scalismo_landmarks
from morphfield.io.segments import Segments
from morphfield.io.shapes.run_lengths import run_length_mask
from morphfield.io.specimens import CLASS, Specimen
from morphfield.io.text import text_of
from morphfield.wording import counted, listed

KEYS = (b'"Feature"', b'"FeatureCollection"', b'"shapes"', b'"annotations"', b'"images"', b'"coordinates"')
_UNNAMED = "polygon"


@dataclass(frozen=True)
class Frame:
    """One picture's annotations."""

    name: str  # empty if the file is of one picture
    size: tuple[float, float] | None  # width and height, if the file has them
    specimens: list[Specimen]


@contextmanager
def _parsing() -> Iterator[None]:
    """Turns whatever a document of another layout raises into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise InputError(
            "the file is not markups, GeoJSON, LabelMe, COCO or Scalismo's landmarks, or is damaged; save it again"
        ) from None


def read_frames(path: Path) -> list[Frame]:
    """Returns each picture that a file annotates, with a specimen for each instance, or none."""
    with _parsing():
        document = json.loads(text_of(path))
        if "shapes" in document:
            size = _size(document.get("imageWidth"), document.get("imageHeight"))
            return [Frame("", size, _labelme_instances(document))]
        if "annotations" not in document:
            return [Frame("", None, _geojson_specimens(document))]
        paths = [PureWindowsPath(image["file_name"]) for image in document["images"]]
        is_plain = len({path.stem for path in paths}) == len(paths)
        names = [path.stem if is_plain else "_".join([*path.parts[:-1], path.stem]) for path in paths]
        frames = {
            image["id"]: Frame(name, _size(image.get("width"), image.get("height")), [])
            for name, image in zip(names, document["images"], strict=True)
        }
        for annotation, specimen in zip(document["annotations"], _coco_specimens(document), strict=True):
            frames[annotation["image_id"]].specimens.append(
                replace(specimen, names={"id": str(annotation.get("id", ""))})
            )
        return list(frames.values())


def _size(width: Any, height: Any) -> tuple[float, float] | None:
    return (float(width), float(height)) if width and height else None


def _labelme_instances(document: Any) -> list[Specimen]:
    """Returns a specimen for each of LabelMe's shapes. Polygons of one label and group are pieces of one."""
    groups: dict[tuple[str, str], list[Any]] = {}
    others = []
    for number, shape in enumerate(document["shapes"]):
        if shape.get("shape_type") in {None, "polygon"}:
            group = f"#{number}" if shape.get("group_id") is None else str(shape["group_id"])
            groups.setdefault((str(shape.get("label")), group), []).append(shape["points"])
        else:
            others.append(replace(_specimen([], []), fault=NotASubject("it is not a polygon")))
    return [
        replace(_specimen(curves, [label] * len(curves)), columns={CLASS: label})
        for (label, _), curves in groups.items()
    ] + others


def read_json(path: Path) -> list[Specimen]:
    """Returns a specimen for each annotation, except that LabelMe's file is one, with its polygons as curves."""
    with _parsing():
        document = json.loads(text_of(path))
        if (
            isinstance(document, list)
            and document
            and {"id", "coordinates"} <= set(document[0])
            and "type" not in document[0]
        ):
            return scalismo_landmarks(document)
        if "markups" in document:
            return read_markups_json(path)
        if "shapes" in document:
            specimens = _labelme_specimens(document)
        elif "annotations" in document:
            specimens = _coco_specimens(document)
        else:
            specimens = _geojson_specimens(document)
    if not specimens:
        raise NotASubject("it holds no polygons or masks; trace the object in it")
    return specimens


def _specimen(curves: Sequence[Any], labels: Sequence[str]) -> Specimen:
    """Returns a specimen of named curves, which these programs count from the corner of the first pixel."""
    shifted = [np.array(curve, dtype=float)[:, :2] - 0.5 for curve in curves]
    if any(curve.shape[1] != 2 for curve in shifted):
        raise ValueError("a point lacks a coordinate")
    return Specimen(Tracing(np.zeros((0, 2)), shifted, curve_names=labels), PIXELS)


def _labelme_specimens(document: Any) -> list[Specimen]:
    """Returns the one specimen of a LabelMe file, or none if it has no polygons."""
    is_curve = [shape.get("shape_type") in {None, "polygon", "linestrip"} for shape in document["shapes"]]
    curves = [shape for shape, wanted in zip(document["shapes"], is_curve, strict=True) if wanted]
    specimen = _specimen([shape["points"] for shape in curves], [str(shape.get("label")) for shape in curves])
    others = [
        str(shape["shape_type"]) for shape, wanted in zip(document["shapes"], is_curve, strict=True) if not wanted
    ]
    if others:
        note = f"has {counted(len(others), 'further shape')} ({listed(sorted(set(others)))}); only polygons are read"
        specimen = replace(specimen, coordinates=PIXELS.noting(note))
    return [specimen] if curves else []


def _coco_specimens(document: Any) -> list[Specimen]:
    """Returns a specimen for each annotation of a COCO file."""
    pictures = {image["id"]: PureWindowsPath(image["file_name"]).stem for image in document["images"]}
    classes = {category["id"]: str(category["name"]) for category in document.get("categories", ())}
    specimens = []
    for number, annotation in enumerate(document["annotations"]):
        picture = pictures[annotation["image_id"]]
        name = classes.get(annotation.get("category_id"), str(annotation.get("category_id", "")))
        names = {"file_name": picture, "id": f"{picture}_{annotation.get('id', number)}"}
        specimens.append(replace(_coco_specimen(annotation, name or _UNNAMED), names=names, columns={CLASS: name}))
    return specimens


def _coco_specimen(annotation: Any, name: str) -> Specimen:
    """Returns the specimen of one COCO annotation: its polygons, its mask, or the reason that it has neither."""
    shape, empty = annotation.get("segmentation"), _specimen([], [])
    if annotation.get("iscrowd"):
        return replace(empty, fault=NotASubject("it marks a crowd, and not one object"))
    if not shape:
        return replace(empty, fault=InputError("it has a box and no outline; trace it"))
    if isinstance(shape, list):
        return _specimen([np.reshape(flat, (-1, 2)) for flat in shape], [name] * len(shape))
    try:
        return replace(empty, mask=Segments([run_length_mask(shape["size"], shape["counts"])], [(name, 0, 1)]))
    except InputError as error:
        return replace(empty, fault=error)


def _geojson_specimens(document: Any) -> list[Specimen]:
    """Returns a specimen for each GeoJSON feature that has a geometry."""
    features = document if isinstance(document, list) else document.get("features", [document])
    object_types = [(feature.get("properties") or {}).get("objectType") for feature in features]
    has_cells = any(object_type in ("cell", "detection") for object_type in object_types)
    specimens = []
    for feature, object_type in zip(features, object_types, strict=True):
        geometry, properties = feature.get("geometry", feature) or {}, feature.get("properties") or {}
        if not (kind := geometry.get("type")):
            continue
        # A polygon's further rings are holes.
        places, name = geometry.get("coordinates"), _class_in(properties)
        polygons: Any = {"Polygon": [places], "MultiPolygon": places, "LineString": [[places]]}.get(kind) or []
        specimen = _specimen([polygon[0] for polygon in polygons], [name or _UNNAMED] * len(polygons))
        if not polygons:
            specimen = replace(specimen, fault=NotASubject(f"it is a {str(kind)[:40]}, and not a polygon"))
        elif has_cells and object_type == "annotation":
            specimen = replace(specimen, fault=NotASubject("it is an annotation among detected cells"))
        elif holes := sum(len(polygon) - 1 for polygon in polygons):
            specimen = replace(specimen, coordinates=PIXELS.noting(f"has {counted(holes, 'hole')}, taken as filled"))
        names = {"name": str(properties.get("name", "")), "id": str(properties.get("id", feature.get("id", "")))}
        specimens.append(replace(specimen, names=names, columns={CLASS: name}))
    return specimens


def _class_in(properties: Any) -> str:
    """Returns a feature's class. QuPath lists the parts of a derived class, and shows them joined by colons."""
    stated = properties.get("classification") or ""
    return str(stated.get("name") or ": ".join(stated.get("names", ()))) if isinstance(stated, dict) else str(stated)
