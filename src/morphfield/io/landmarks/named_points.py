"""Named points on subjects: a table with the columns id, landmark, x, y and perhaps z."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.grooming.tracings import without_missing_codes
from morphfield.io.ids import subjects_named
from morphfield.io.landmarks.long_tables import in_users_order
from morphfield.io.tables.table import Table
from morphfield.wording import listed


@dataclass(frozen=True)
class Landmarks:
    names: list[str]
    places: FloatArray  # (subjects, landmarks, dim); NaN where one was not placed
    without_subject: list[str]  # ids in the table that match none


def landmarks_for(table: Table, ids: Sequence[str], dim: int) -> Landmarks:
    """Returns the table's landmarks on these subjects. A row with no coordinates is a landmark that was not placed."""
    typed_ids, labels = (table.cells[table.required_column(name)] for name in ("id", "landmark"))
    coordinates = []
    for axis in "xyz"[:dim]:
        values = table.values(table.required_column(axis))
        if not pd.api.types.is_float_dtype(values) and values.notna().any():
            odd = values[pd.to_numeric(values, errors="coerce").isna() & values.notna()]
            example = f" (such as '{odd.iloc[0]}')" if len(odd) else ""
            raise InputError(
                f"{table.name}: column '{axis}' holds something other than plain numbers{example}; correct it"
            )
        coordinates.append(values.to_numpy(dtype=float, na_value=np.nan))

    subjects = subjects_named(list(typed_ids), ids)
    number = {id_: k for k, id_ in enumerate(ids)}
    places_by_name: dict[str, dict[int, FloatArray]] = {}
    spellings: dict[str, str] = {}
    listed_on: dict[str, list[str]] = {}
    for subject, label, place in zip(subjects, labels, without_missing_codes(np.transpose(coordinates)), strict=True):
        if subject is None or np.isnan(place).all():
            continue
        if not (label and np.isfinite(place).all()):
            raise InputError(
                f"{table.name}: a landmark of {subject} lacks its name or a coordinate; complete or remove it"
            )
        placed = places_by_name.setdefault(spellings.setdefault(label.casefold(), label), {})
        if number[subject] in placed:
            raise InputError(f"{table.name} places landmark {label} on {subject} twice; keep one")
        placed[number[subject]] = place
        listed_on.setdefault(subject, []).append(spellings[label.casefold()])
    if not places_by_name:
        raise InputError(f"{table.name} has no landmark on any subject; its ids must be like {listed(ids, 2)}")

    names = in_users_order(list(listed_on.values()))
    places = np.full((len(ids), len(names), dim), np.nan)
    for column, name in enumerate(names):
        places[list(places_by_name[name]), column] = list(places_by_name[name].values())
    return Landmarks(
        names, places, sorted({cell for cell, subject in zip(typed_ids, subjects, strict=True) if subject is None})
    )
