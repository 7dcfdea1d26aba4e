"""Reading corrections.json, and checking it against a study."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.io.ids import subjects_named
from morphfield.io.text import text_of
from morphfield.options.groups import PathName
from morphfield.study.corrections import Correction, Corrections
from morphfield.study.study import Study
from morphfield.wording import listed

# A pose may be this far from a rotation, so that it can be typed with two decimals.
POSE_TOLERANCE = 0.03


def read_corrections(given: PathName | Mapping[str, Any], study: Study, ids: Sequence[str]) -> Corrections:
    """Returns the corrections in a file or a dictionary, for the subjects with these `ids`."""
    try:
        document = given if isinstance(given, Mapping) else _parsed(Path(given).expanduser())
        return _checked(document, study, ids)
    except InputError as error:
        raise InputError(f"{'`corrections`' if isinstance(given, Mapping) else given}: {error}") from None


def _parsed(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise InputError(f"'{repeated[0]}' stands twice; keep one")
        return dict(pairs)

    if not path.is_file():
        raise InputError("there is no such file; save it from the study's report, and move it here")
    try:
        return json.loads(text_of(path), object_pairs_hook=without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"it is not JSON ({error}); correct it, or save it again from the study's report") from None


def _entries(value: Any, what: str, keys: Sequence[str] = ()) -> dict[str, Any]:
    """Returns a JSON object. If its `keys` are fixed, they may be in any letter case, and no other is allowed."""
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must be an object in braces, as in docs/reference/updating.md")
    if not keys:
        return {str(key): entry for key, entry in value.items()}
    entries = {str(key).strip().casefold(): entry for key, entry in value.items() if entry is not None}
    if unknown := [key for key in entries if key not in keys]:
        raise InputError(f"{what} has the unknown key '{unknown[0]}'; use {listed(keys)}")
    return entries


def _checked(document: Any, study: Study, ids: Sequence[str]) -> Corrections:
    entries = _entries(document, "the file", ("study", "subjects", "landmarks"))
    if entries.get("study", study.fingerprint) != study.fingerprint:
        raise InputError(
            f"it was saved from another study ({entries['study']}, and this is {study.fingerprint}), whose points are "
            "numbered otherwise; review this study in its own report"
        )
    stated = _entries(entries.get("subjects", {}), "'subjects'")
    subjects: dict[str, Correction] = {}
    for (name, correction), id_ in zip(stated.items(), subjects_named(list(stated), ids), strict=True):
        if id_ is None:
            raise InputError(f"the study has no subject '{name}'; its ids look like {listed(ids, 3)}")
        if id_ in subjects:
            raise InputError(f"{id_} stands twice; keep one")
        subjects[id_] = _correction(correction, id_, study)
    landmarks = {
        name.strip(): _point(point, f"landmark '{name}'", study)
        for name, point in _entries(entries.get("landmarks", {}), "'landmarks'").items()
    }
    if "" in landmarks:
        raise InputError("a landmark has no name; give it one")
    return Corrections(subjects, landmarks)


def _correction(stated: Any, id_: str, study: Study) -> Correction:
    entries = _entries(stated, f"subject {id_}", ("use", "mirrored", "pose", "pins"))
    for key in ("use", "mirrored"):
        if not isinstance(entries.get(key, False), bool | np.bool_):
            raise InputError(f"'{key}' of {id_} is {entries[key]!r}; use true or false, with no quotes")
    use, mirrored = (bool(entries[key]) if key in entries else None for key in ("use", "mirrored"))
    correction = Correction(use, mirrored)
    if study.settings.method == "given" and (entries.get("pins") or "pose" in entries):
        raise InputError(f"the points of {id_} are given, so it takes no pins and no pose; correct its file")
    if "pose" in entries:
        pose = _rotation(entries["pose"], id_, study.dim)
        if correction.mirrored not in (None, np.linalg.det(pose) < 0):
            raise InputError(f"'pose' and 'mirrored' of {id_} are of different hands; keep one")
        correction = replace(correction, pose=pose)
    return replace(correction, pins=_pins(entries["pins"], id_, study)) if "pins" in entries else correction


def _numbers(value: Any, shape: tuple[int, ...], what: str) -> FloatArray:
    try:
        numbers = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        numbers = np.zeros(0)
    if numbers.shape != shape or not np.isfinite(numbers).all():
        raise InputError(f"{what} must be a list of {' lists of '.join(map(str, shape))} numbers")
    return numbers


def _rotation(value: Any, id_: str, dim: int) -> FloatArray:
    left, stretches, right = np.linalg.svd(_numbers(value, (dim, dim), f"'pose' of {id_}"))
    if np.abs(stretches - 1).max() > POSE_TOLERANCE:
        raise InputError(f"'pose' of {id_} is not a rotation; take it from the study's report, or give pins")
    return left @ right


def _point(value: Any, what: str, study: Study) -> int:
    count = len(study.model.mean)
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or value not in range(count):
        raise InputError(f"{what} is at point {value!r}; use a whole number from 0 to {count - 1}, with no quotes")
    return int(value)


def _pins(stated: Any, id_: str, study: Study) -> dict[int, FloatArray]:
    if not isinstance(stated, list | tuple):
        raise InputError(f"'pins' of {id_} must be a list in square brackets")
    pins = {}
    for pin in stated:
        entries = _entries(pin, f"a pin of {id_}", ("point", "at"))
        point = _point(entries.get("point"), f"a pin of {id_}", study)
        if point in pins:
            raise InputError(f"{id_} has two pins for point {point}; keep one")
        pins[point] = _numbers(entries.get("at"), (study.dim,), f"'at' of the pin of point {point} on {id_}")
    return pins
