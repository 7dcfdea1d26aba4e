"""A study's landmarks, regions, values and measures: as entries of model.h5, and as files beside it."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from morphfield.geometry.arrays import FloatArray
from morphfield.io.hdf5 import Entries, numbered
from morphfield.io.tables.table import write_table
from morphfield.models.annotations import Annotations
from morphfield.models.measures import Measures
from morphfield.models.places import Patch, Place


def annotation_entries(annotations: Annotations) -> Entries | None:
    if not annotations:
        return None
    return {
        "landmarks": json.dumps({name: asdict(place) for name, place in annotations.landmarks.items()}),
        "recipes": json.dumps(annotations.recipes.as_json()),
        "regions": {
            str(number): {"name": json.dumps(name), **asdict(patch)}
            for number, (name, patch) in enumerate(annotations.regions.items())
        },
        "arrays": {
            str(number): {"name": json.dumps(name), "values": values}
            for number, (name, values) in enumerate(annotations.arrays.items())
        },
    }


def stored_annotations(entries: Entries | None) -> Annotations:
    if entries is None:
        return Annotations()
    return Annotations(
        {
            name: Place(tuple(place["corners"]), tuple(place["weights"]), place["noise"])
            for name, place in json.loads(entries["landmarks"]).items()
        },
        {
            json.loads(patch["name"]): Patch(patch["cells"], patch["shares"], bool(patch["is_tube"]), patch["heights"])
            for patch in numbered(entries.get("regions", {}))
        },
        {json.loads(array["name"]): array["values"] for array in numbered(entries.get("arrays", {}))},
        Measures.from_json(json.loads(entries["recipes"])),
    )


def write_landmarks(path: Path, annotations: Annotations, points: Mapping[str, FloatArray]) -> None:
    """Writes the table of the stored landmarks on the shapes with these ids, if there are any of both."""
    if annotations.landmarks and points:
        write_table(path, annotations.landmark_table(points))
