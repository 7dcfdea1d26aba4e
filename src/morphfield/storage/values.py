"""The values at a study's points, as entries of model.h5."""

import json

from morphfield.io.hdf5 import Entries, numbered
from morphfield.study.study import Study
from morphfield.study.values import PointValues


def value_entries(study: Study) -> Entries | None:
    """Returns a group for each of the study's values, or None if it has none."""
    groups = {
        str(number): {
            "recipe": json.dumps([name, stored.source, stored.depth]),
            "subjects": study.values[name] if study.ids else None,
            "norm": stored.norm,
        }
        for number, (name, stored) in enumerate(study.stored_values.items())
    }
    return groups or None


def stored_values(entries: Entries | None, ids: list[str]) -> dict[str, PointValues]:
    """Returns what `value_entries` stored for these subjects."""
    values = {}
    for group in numbered(entries or {}):
        name, source, depth = json.loads(group["recipe"])
        by_id = dict(zip(ids, group.get("subjects", ()), strict=True))
        values[name] = PointValues(source, depth, by_id, group.get("norm"))
    return values
