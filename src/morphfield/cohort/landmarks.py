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
from morphfield.io.landmarks.named_points import landmarks_for
from morphfield.io.markings import files_by_subject, read_markings, subjects_in
from morphfield.io.tables.table import Table, table_files, table_of
from morphfield.options.groups import TableLike
from morphfield.wording import counted, listed, log

# How far a landmark may lie from its shape, as a share of the radius.
FARTHEST_LANDMARK = 0.1
ON_THE_CURVE = 0.05
# A quarter of an outline's usual points.
MOST_UNASKED = 32


def _table_for(subjects: Sequence[Subject], landmarks: TableLike) -> Table | None:
    """Returns the table of landmarks, or None if there are none.

    They come from a table, a folder or a file of many specimens, or else with the traced curves.
    """
    path = next(iter(table_files(landmarks)), None)
    ids = [subject.id for subject in subjects]
    if landmarks is None:
        marks = _landmarks_on_curves(subjects)
    elif path is None or not (path.is_dir() or (path.is_file() and extension_of(path.name) in MANY_SPECIMENS)):
        return table_of(landmarks)
    else:
        files = files_by_subject(path, ids) if path.is_dir() else dict.fromkeys(subjects_in(path, ids), path)
        marks = {}
        for subject in (subject for subject in subjects if subject.id in files):
            markings = read_markings(files[subject.id], subject.id, subject.dim)
            to_subject = marks_in(subject.coordinates, markings.coordinates, subject.dim)
            marks[subject.id] = markings.transformed(to_subject).landmarks
        marks = _by_order_if_unnamed(marks)
    rows = [(id_, name, *place) for id_, named_places in marks.items() for name, place in named_places.items()]
    if landmarks is None and not rows:
        return None
    frame = pd.DataFrame(rows, columns=["id", "landmark", *"xyz"[: subjects[0].dim]])
    return replace(Table.of_frame(frame), name=str(path or "the tracings"))


def _by_order_if_unnamed(marks: dict[str, dict[str, FloatArray]]) -> dict[str, dict[str, FloatArray]]:
    """Returns the landmarks numbered from one, if no name occurs on two subjects.

    Slicer names each file's points after its own list, such as s1-1 and s2-1.
    """
    names = [name for named_places in marks.values() for name in named_places]
    if len(set(names)) < len(names):
        return marks
    return {
        id_: {str(k): place for k, place in enumerate(named_places.values(), start=1)}
        for id_, named_places in marks.items()
    }


def _landmarks_on_curves(subjects: Sequence[Subject]) -> dict[str, dict[str, FloatArray]]:
    """Returns the digitised landmarks that every subject has, and that lie on its curve, by id and name.

    One inside the outline pins nothing.
    """
    objects = [next(iter(subject.objects.values())) for subject in subjects]
    places = [groomed.landmarks for groomed in objects if groomed.landmarks is not None]
    if len(places) < len(objects) or len(set(map(len, places))) > 1 or len(subjects[0].objects) > 1:
        return {}
    far = [
        ~np.isnan(landmarks[:, 0])
        & (groomed.shape.distances(np.nan_to_num(landmarks)) > ON_THE_CURVE * groomed.shape.centre_and_radius()[1])
        for groomed, landmarks in zip(objects, places, strict=True)
    ]
    on_curve = np.flatnonzero(~np.any(far, axis=0))[:MOST_UNASKED]
    return {
        subject.id: {str(k + 1): landmarks[k] / subject.coordinates.scale for k in on_curve}
        for subject, landmarks in zip(subjects, places, strict=True)
    }


def anchoring_landmarks(subjects: Sequence[Subject], landmarks: TableLike) -> dict[str, tuple[list[str], FloatArray]]:
    """Returns the names and places (subjects, landmarks, dim) of the landmarks on each object.

    Each landmark goes to the object that it is nearest.
    """
    objects = list(subjects[0].objects)
    dim = subjects[0].dim
    table = _table_for(subjects, landmarks)
    if table is None:
        return {name: ([], np.zeros((len(subjects), 0, dim))) for name in objects}
    marked = landmarks_for(table, [subject.id for subject in subjects], dim)
    names = np.array(marked.names)
    places = marked.places * np.array([subject.coordinates.scale for subject in subjects])[:, None, None]
    if spare := marked.without_subject:
        log.warning(
            "%s has landmarks for %s not in the model: %s", table.name, counted(len(spare), "id"), listed(spare)
        )
    placed = ~np.isnan(places[..., 0])
    if lone := names[placed.sum(axis=0) == 1].tolist():
        log.warning("%s: a landmark on one subject only ties nothing together: %s", table.name, listed(lone))
    distances = np.zeros((len(objects), len(names)))
    for subject, subject_places, is_placed in zip(subjects, places, placed, strict=True):
        if is_placed.any():
            distances[:, is_placed] += [shape.distances(subject_places[is_placed]) for shape in subject.shapes.values()]
    nearest = distances.argmin(axis=0)
    for subject, subject_places, is_placed in zip(subjects, places, placed, strict=True):
        for number, shape in enumerate(subject.shapes.values()):
            if (on_it := is_placed & (nearest == number)).any():
                subject_places[on_it] = moved_onto(
                    shape, subject_places[on_it], f"{table.name}: landmark", names[on_it], subject.id
                )
    return {name: (names[nearest == k].tolist(), places[:, nearest == k]) for k, name in enumerate(objects)}


def moved_onto(shape: Shape, places: FloatArray, prefix: str, names: Any, id_: str) -> FloatArray:
    """Returns the nearest places on the shape, or raises InputError if a landmark is too far from it."""
    nearest = shape.closest(places)[0]
    distances = lengths(nearest - places)
    limit = FARTHEST_LANDMARK * shape.centre_and_radius()[1]
    if distances.max() > limit:
        in_ras = places.shape[1] == 3 and shape.distances(places * [-1, -1, 1]).max() <= limit
        advice = (
            "it seems to be in RAS, so negate x and y" if in_ras else "it must be on the boundary, in the same space"
        )
        raise InputError(f"{prefix} {names[distances.argmax()]} is {distances.max():.3g} away from {id_}; {advice}")
    return nearest
