"""Pairing landmarks with subjects, by id, and checking that they lie on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from morphfield.cohort.spaces import marks_in
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.shape import Shape
from morphfield.grooming.subject import Subject
from morphfield.io.formats import MANY_SPECIMENS, extension_of
from morphfield.io.landmarks.markings import files_by_subject, read_markings, subjects_in
from morphfield.io.landmarks.named_points import landmarks_for
from morphfield.io.tables.table import Table, table_files, table_of
from morphfield.options.groups import TableLike
from morphfield.wording import counted, listed, log

# How far a landmark may lie from its shape, as a share of the radius.
FARTHEST_LANDMARK = 0.1
ON_THE_CURVE = 0.05
# A quarter of an outline's usual points.
MOST_UNASKED = 32


def _table_for(subjects: Sequence[Subject], given: TableLike) -> Table | None:
    """From a table, a folder or a file of many specimens; or else from the landmarks that came with the curves."""
    path, ids = next(iter(table_files(given)), None), [subject.id for subject in subjects]
    if given is None:
        marks = _with_the_curves(subjects)
    elif path is None or not (path.is_dir() or (path.is_file() and extension_of(path.name) in MANY_SPECIMENS)):
        return table_of(given)
    else:
        files, marks = files_by_subject(path, ids) if path.is_dir() else dict.fromkeys(subjects_in(path, ids), path), {}
        for subject in (each for each in subjects if each.id in files):
            found = read_markings(files[subject.id], subject.id, subject.dim)
            marks[subject.id] = found.transformed(
                marks_in(subject.coordinates, found.coordinates, subject.dim)
            ).landmarks
        marks = _by_order_if_unnamed(marks)
    rows = [(id_, name, *place) for id_, own in marks.items() for name, place in own.items()]
    if given is None and not rows:
        return None
    frame = pd.DataFrame(rows, columns=["id", "landmark", *"xyz"[: subjects[0].dim]])
    return replace(Table.of_frame(frame), name=str(path or "the tracings"))


def _by_order_if_unnamed(marks: dict[str, dict[str, FloatArray]]) -> dict[str, dict[str, FloatArray]]:
    """Slicer names each file's points after its own list, such as s1-1 and s2-1."""
    names = [name for own in marks.values() for name in own]
    if len(set(names)) < len(names):
        return marks
    return {id_: {str(k): place for k, place in enumerate(own.values(), start=1)} for id_, own in marks.items()}


def _with_the_curves(subjects: Sequence[Subject]) -> dict[str, dict[str, FloatArray]]:
    """Those that every subject has, and that lie on its curve. One inside the outline pins nothing."""
    objects = [next(iter(subject.objects.values())) for subject in subjects]
    places = [own.landmarks for own in objects if own.landmarks is not None]
    if len(places) < len(objects) or len(set(map(len, places))) > 1 or len(subjects[0].objects) > 1:
        return {}
    far = [
        ~np.isnan(own[:, 0])
        & (each.shape.distances(np.nan_to_num(own)) > ON_THE_CURVE * each.shape.centre_and_radius()[1])
        for each, own in zip(objects, places, strict=True)
    ]
    on = np.flatnonzero(~np.any(far, axis=0))[:MOST_UNASKED]
    return {
        s.id: {str(k + 1): own[k] / s.coordinates.scale for k in on} for s, own in zip(subjects, places, strict=True)
    }


def anchoring_landmarks(subjects: Sequence[Subject], given: TableLike) -> dict[str, tuple[list[str], FloatArray]]:
    """The names and places (subjects, landmarks, dim) on each object. Each goes to the object that it is nearest."""
    objects, dim, table = list(subjects[0].objects), subjects[0].dim, _table_for(subjects, given)
    if table is None:
        return {name: ([], np.zeros((len(subjects), 0, dim))) for name in objects}
    found = landmarks_for(table, [subject.id for subject in subjects], dim)
    names, places = (
        np.array(found.names),
        found.places * np.array([s.coordinates.scale for s in subjects])[:, None, None],
    )
    if spare := found.without_subject:
        log.warning(
            "%s has landmarks for %s not in the model: %s", table.name, counted(len(spare), "id"), listed(spare)
        )
    placed = ~np.isnan(places[..., 0])
    if lone := names[placed.sum(axis=0) == 1].tolist():
        log.warning("%s: a landmark on one subject only ties nothing together: %s", table.name, listed(lone))
    distances = np.zeros((len(objects), len(names)))
    for subject, own, has in zip(subjects, places, placed, strict=True):
        if has.any():
            distances[:, has] += [shape.distances(own[has]) for shape in subject.shapes.values()]
    nearest = distances.argmin(axis=0)
    for subject, own, has in zip(subjects, places, placed, strict=True):
        for number, shape in enumerate(subject.shapes.values()):
            if (on_it := has & (nearest == number)).any():
                own[on_it] = _moved_onto(shape, own[on_it], f"{table.name}: landmark", names[on_it], subject.id)
    return {name: (names[nearest == k].tolist(), places[:, nearest == k]) for k, name in enumerate(objects)}


def _moved_onto(shape: Shape, places: FloatArray, what: str, names: Any, id_: str) -> FloatArray:
    nearest = shape.closest(places)[0]
    distances, limit = lengths(nearest - places), FARTHEST_LANDMARK * shape.centre_and_radius()[1]
    if distances.max() > limit:
        in_ras = places.shape[1] == 3 and shape.distances(places * [-1, -1, 1]).max() <= limit
        advice = (
            "it seems to be in RAS, so negate x and y" if in_ras else "it must be on the boundary, in the same space"
        )
        raise InputError(f"{what} {names[distances.argmax()]} is {distances.max():.3g} away from {id_}; {advice}")
    return nearest
