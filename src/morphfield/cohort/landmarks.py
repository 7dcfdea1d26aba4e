"""Pairing landmarks with subjects, by id, and checking that they lie on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.shape import Shape
from morphfield.grooming.subject import Subject
from morphfield.io.landmarks import landmarks_for
from morphfield.io.tables import Table
from morphfield.wording import counted, listed, log

# How far a landmark may lie from its shape, as a share of the radius.
FARTHEST_LANDMARK = 0.1


def anchoring_landmarks(subjects: Sequence[Subject], table: Table | None) -> dict[str, tuple[list[str], FloatArray]]:
    """The names and places (subjects, landmarks, dim) on each object. Each goes to the object that it is nearest."""
    objects, dim = list(subjects[0].objects), subjects[0].dim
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
