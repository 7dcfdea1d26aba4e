"""The last steps for matched subjects: visits start again from their individual's mean, and neighbours are parted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeAlias

import numpy as np
import pandas as pd

from morphfield.building.registrar import Inputs
from morphfield.correspondence.atlas import NamedPlaces, ObjectAtlas, Registered
from morphfield.covariates.persons import NOBODY, persons_in
from morphfield.covariates.selection import as_text
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.procrustes import generalised_procrustes, preshapes, turned_onto
from morphfield.geometry.shape import gap_between
from morphfield.grooming.subject import Subject
from morphfield.io.ids import id_key
from morphfield.models.neighbours import Neighbours
from morphfield.study.study import Study
from morphfield.work import Map

Means: TypeAlias = Mapping[str, FloatArray]
"""One individual's mean points on each object, in its own hand."""
# Subjects whose inputs are held at once.
AT_ONCE = 200


def _can_start_again(atlases: Mapping[str, ObjectAtlas]) -> bool:
    """Given points stay, and so do those of a bilateral object, which have to answer to their partners."""
    return not any(each.matcher.takes_points_as_given or each.pairing is not None for each in atlases.values())


def _mean_of(rows: Sequence[Mapping[str, FloatArray]]) -> Means:
    return {name: generalised_procrustes(np.array([row[name] for row in rows])).mean(axis=0) for name in rows[0]}


def _points_of(registered: Registered) -> dict[str, FloatArray]:
    return {name: match.points for name, match in registered.objects.items()}


def own_means(registered: Sequence[Registered], covariates: pd.DataFrame, person: str | None) -> dict[str, Means]:
    """Returns by id the mean of each individual that has several rows. A left and a right side are not visits."""
    table, visits = covariates.loc[[each.subject.id for each in registered]], dict[tuple[int, bool, str], list[int]]()
    sides = next((as_text(table[name]) for name in table if str(name).casefold() == "side"), pd.Series("", table.index))
    for k, (number, side) in enumerate(zip(persons_in(table, person).tolist(), sides, strict=True)):
        visits.setdefault((number, registered[k].mirrored, str(side)), []).append(k)
    means = [(rows, _mean_of([_points_of(registered[k]) for k in rows])) for rows in visits.values() if len(rows) > 1]
    return {registered[k].subject.id: mean for rows, mean in means for k in rows}


def earlier_means(study: Study, registered: Sequence[Registered], covariates: pd.DataFrame) -> dict[str, Means]:
    """Returns by id the mean of a new subject's earlier visits in the study, if it is nearer that than the cohort's."""
    person, found = study.settings.person, {}
    if person in {None, NOBODY} or person not in covariates:
        return {}
    known, new = (as_text(table[person]).map(id_key, na_action="ignore") for table in (study.covariates, covariates))
    for each in registered:
        rows = np.flatnonzero(
            (known[list(study.ids)] == new[each.subject.id]).to_numpy() & (study.mirrored == each.mirrored)
        )
        if len(rows):
            means = _mean_of([{name: item.points[k] for name, item in study.objects.items()} for k in rows])
            # Numbers may have started again in the new table.
            apart = [
                [_distance(points, other) for other in (means[name], study.objects[name].model.mean)]
                for name, points in _points_of(each).items()
            ]
            if np.less(*np.sum(apart, axis=0)):
                found[each.subject.id] = means
    return found


def _distance(one: FloatArray, other: FloatArray) -> float:
    return float(np.linalg.norm(turned_onto(preshapes(one), preshapes(other), None) - preshapes(other)))


def from_own_means(
    registered: Sequence[Registered],
    means: Mapping[str, Means],
    atlases: Mapping[str, ObjectAtlas],
    landmarks: Mapping[str, NamedPlaces],
    inputs: Inputs,
    map_: Map,
) -> list[Registered]:
    """Returns the subjects, with those that have one of these `means` matched again from it."""
    by_id, ids = {each.subject.id: each for each in registered}, iter(means if _can_start_again(atlases) else ())
    while subjects := inputs(some) if (some := list(islice(ids, AT_ONCE))) else []:
        columns = [[own[subject.id] for subject in subjects] for own in (by_id, means)]
        places = [landmarks.get(subject.id, {}) for subject in subjects]
        found = map_("Matching each individual's visits", partial(_from_mean, atlases), subjects, *columns, places)
        by_id |= {each.subject.id: each for each in found}
    return list(by_id.values())


def _from_mean(
    atlases: Mapping[str, ObjectAtlas], subject: Subject, first: Registered, means: Means, landmarks: NamedPlaces
) -> Registered:
    objects = {}
    for name, match in first.objects.items():
        atlas, groomed = atlases[name].about(means[name], first.mirrored), subject.objects[name]
        pins = atlas.pins_at(landmarks.get(name, {}))
        points = atlas.points_near(
            groomed.shape.bare(), match.points, first.mirrored, subject.image, pins, groomed.neighbours
        )
        objects[name] = replace(match, points=points, gap=gap_between(groomed.shape.bare(), atlas.shape(points)))
    return replace(first, objects=objects)


def parted(
    registered: Sequence[Registered], atlases: Mapping[str, ObjectAtlas], neighbours: Neighbours, map_: Map
) -> list[Registered]:
    """Returns the subjects with objects that touch moved out of each other. Each was smoothed and fitted alone."""
    if not len(neighbours.exclusive) or any(each.matcher.takes_points_as_given for each in atlases.values()):
        return list(registered)
    shapes = [
        [atlases[name].shape(points, each.mirrored) for name, points in _points_of(each).items()] for each in registered
    ]
    return [
        replace(
            each,
            objects={
                name: replace(match, points=shape.points)
                for (name, match), shape in zip(each.objects.items(), own, strict=True)
            },
        )
        for each, own in zip(registered, map_("Parting the objects", neighbours.parted, shapes), strict=True)
    ]
