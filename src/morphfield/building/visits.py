"""The last steps for matched subjects: visits start again from their individual's mean, and neighbours are parted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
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
    """Returns whether subjects may be matched again from another mean.

    Given points stay, and so do those of a bilateral object, which have to answer to their partners.
    """
    return not any(atlas.matcher.takes_points_as_given or atlas.pairing is not None for atlas in atlases.values())


def _mean_of(rows: Sequence[Mapping[str, FloatArray]]) -> Means:
    return {name: generalised_procrustes(np.array([row[name] for row in rows])).mean(axis=0) for name in rows[0]}


def _points_of(registered: Registered) -> dict[str, FloatArray]:
    return {name: match.points for name, match in registered.objects.items()}


def own_means(registered: Sequence[Registered], covariates: pd.DataFrame, person: str | None) -> dict[str, Means]:
    """Returns by id the mean of each individual that has several rows. A left and a right side are not visits."""
    table = covariates.loc[[member.subject.id for member in registered]]
    visits: dict[tuple[int, bool, str], list[int]] = {}
    sides = next((as_text(table[name]) for name in table if str(name).casefold() == "side"), pd.Series("", table.index))
    for k, (number, side) in enumerate(zip(persons_in(table, person).tolist(), sides, strict=True)):
        visits.setdefault((number, registered[k].mirrored, str(side)), []).append(k)
    means = [(rows, _mean_of([_points_of(registered[k]) for k in rows])) for rows in visits.values() if len(rows) > 1]
    return {registered[k].subject.id: mean for rows, mean in means for k in rows}


def earlier_means(study: Study, registered: Sequence[Registered], covariates: pd.DataFrame) -> dict[str, Means]:
    """Returns by id the mean of a new subject's earlier visits in the study, if it is nearer that than the cohort's."""
    person = study.settings.person
    means_by_id = {}
    if person in {None, NOBODY} or person not in covariates or study.has_instances:
        return {}
    known, new = (as_text(table[person]).map(id_key, na_action="ignore") for table in (study.covariates, covariates))
    for member in registered:
        rows = np.flatnonzero(
            (known[list(study.ids)] == new[member.subject.id]).to_numpy() & (study.mirrored == member.mirrored)
        )
        if len(rows):
            means = _mean_of(
                [{name: study_object.points[k] for name, study_object in study.objects.items()} for k in rows]
            )
            # Numbers may have started again in the new table.
            apart = [
                [_procrustes_distance(points, other) for other in (means[name], study.objects[name].model.mean)]
                for name, points in _points_of(member).items()
            ]
            if np.less(*np.sum(apart, axis=0)):
                means_by_id[member.subject.id] = means
    return means_by_id


def _procrustes_distance(points: FloatArray, other: FloatArray) -> float:
    """Returns the Procrustes distance between two sets of corresponding points."""
    return float(np.linalg.norm(turned_onto(preshapes(points), preshapes(other), None) - preshapes(other)))


def from_own_means(
    registered: Sequence[Registered],
    means: Mapping[str, Means],
    atlases: Mapping[str, ObjectAtlas],
    landmarks: Mapping[str, NamedPlaces],
    inputs: Inputs,
    map_: Map,
) -> list[Registered]:
    """Returns the subjects, with those that have one of these `means` matched again from it."""
    by_id = {member.subject.id: member for member in registered}
    ids = list(means) if _can_start_again(atlases) else []
    for start in range(0, len(ids), AT_ONCE):
        subjects = inputs(ids[start : start + AT_ONCE])
        if not subjects:
            continue
        first_matches = [by_id[subject.id] for subject in subjects]
        their_means = [means[subject.id] for subject in subjects]
        places = [landmarks.get(subject.id, {}) for subject in subjects]
        rematched = map_(
            "Matching each individual's visits",
            partial(_from_mean, atlases),
            subjects,
            first_matches,
            their_means,
            places,
        )
        by_id |= {member.subject.id: member for member in rematched}
    return list(by_id.values())


def _from_mean(
    atlases: Mapping[str, ObjectAtlas], subject: Subject, first: Registered, means: Means, landmarks: NamedPlaces
) -> Registered:
    """Returns the subject matched again from its individual's `means`, starting at its `first` match."""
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
    if not len(neighbours.exclusive) or any(atlas.matcher.takes_points_as_given for atlas in atlases.values()):
        return list(registered)
    shapes = [
        [atlases[name].shape(points, member.mirrored) for name, points in _points_of(member).items()]
        for member in registered
    ]
    return [
        replace(
            member,
            objects={
                name: replace(match, points=shape.points)
                for (name, match), shape in zip(member.objects.items(), apart, strict=True)
            },
        )
        for member, apart in zip(registered, map_("Parting the objects", neighbours.parted, shapes), strict=True)
    ]
