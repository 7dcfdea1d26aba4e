"""Pairing images and landmarks with subjects, by id, and checking that they belong."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.grooming.groomed import Finding
from morphfield.imaging.features import SubjectImage
from morphfield.imaging.jets import check_rectangular
from morphfield.io.discovery import with_unique_ids
from morphfield.io.ids import subjects_named
from morphfield.io.image_search import find_images
from morphfield.io.landmarks import Landmarks, landmarks_for
from morphfield.io.shapes import needs_native_reader
from morphfield.io.tables import Table
from morphfield.study.intake import Cohort
from morphfield.study.reading import Member, grey_image
from morphfield.wording import counted, listed, log

# The share of a shape's points that may lie beyond its image's edge.
MOST_OUTSIDE = 0.02
# How far a landmark may lie from its shape, as a share of the radius.
FARTHEST_LANDMARK = 0.1


def images_by_id(images: Any, inputs: Sequence[Path] = (), match: str | None = None) -> dict[str, Any]:
    """From a folder, or a dictionary of paths, arrays or volumes."""
    if isinstance(images, str | os.PathLike):
        found = find_images(Path(images).expanduser(), inputs, match)
        return {id_: path.absolute() for id_, path in found.items()}
    if not isinstance(images, Mapping):
        raise InputError("images are paired by id, never by order; give a folder, or a dictionary from id to image")
    return {str(id_): Path(item) if isinstance(item, str | os.PathLike) else item for id_, item in images.items()}


@dataclass(frozen=True)
class _Pairing:
    item: Any
    points: FloatArray  # some of the subject's
    scale: float


def _checked(pairing: _Pairing) -> float | str:
    """The image's pixel size, or why it cannot be used."""
    if pairing.item is None:
        return "has no image"
    try:
        image, dim = grey_image(pairing.item, pairing.scale), pairing.points.shape[1]
        if image.values.ndim != dim:
            raise InputError(f"it is {image.values.ndim}D and the shape is {dim}D")
        if image.values.dtype.kind not in "biuf" or not np.isfinite(image.values).all():
            raise InputError("it holds NaN, infinite or complex values")
        check_rectangular(image)
        indices = image.to_indices(pairing.points)
        outside = ((indices < -1) | (indices > image.values.shape)).any(axis=1).mean()
        if outside > MOST_OUTSIDE:
            raise InputError(
                f"it does not cover the shape, {outside:.0%} of which lies outside it; check that they share a space"
            )
        return float(abs(np.linalg.det(image.axes)) ** (1 / dim))
    except InputError as error:
        return f"{_called(pairing.item)} was not used: {error}"


def _called(item: Any) -> str:
    return f"its image {item.name}" if isinstance(item, Path) else "its image"


def paired_images(images: Mapping[str, Any], ids: Sequence[str]) -> dict[str, Any]:
    """By the id that each is named after."""
    named = zip(subjects_named(list(images), sorted(set(ids)), own_endings=True), images, strict=True)
    if not (names := with_unique_ids((id_, name) for id_, name in named if id_)):
        theirs = f"the images are named like {listed(list(images), 2)}" if images else "there are no images"
        raise InputError(f"no image has a subject's id: ids look like {listed(ids, 2)}, and {theirs}; check --images")
    return {id_: images[name] for id_, name in names.items()}


def _pairing(member: Member, item: Any) -> _Pairing:
    points = member.groomed.shape.points
    return _Pairing(item, points[:: len(points) // 1000 + 1], member.coordinates.scale)


def with_image(member: Member, item: Any, checked: float | str | None = None) -> Member:
    """If its image is missing or unusable, it gets a note and is matched by shape alone."""
    checked = _checked(_pairing(member, item)) if checked is None else checked
    if isinstance(checked, str):
        return replace(
            member, groomed=member.groomed.noting(Finding(f"{checked}; matched by shape alone", repaired=False))
        )
    return replace(member, image=SubjectImage(partial(grey_image, item, member.coordinates.scale), checked))


def with_images(cohort: Cohort, images: dict[str, Any], strict: bool, runner: Runner, fewest: int = 2) -> Cohort:
    members = cohort.members
    paired = paired_images(images, [m.source.subject for m in members] + [e.source.subject for e in cohort.excluded])
    items = [paired.get(member.source.subject) for member in members]
    risky = any(isinstance(item, Path) and needs_native_reader(item) for item in items)
    pairings = list(map(_pairing, members, items))
    results = runner.guarded(
        "Checking the images", _checked, pairings, lambda p: f"{_called(p.item)} is damaged", risky
    )
    problems = [f"{m.source.name}: {each}" for m, each in zip(members, results, strict=True) if isinstance(each, str)]
    if problems and (strict or len(results) - len(problems) < fewest):
        need = (
            "with --strict every subject needs a usable image"
            if strict
            else f"{fewest} or more usable images are needed"
        )
        raise InputError(f"{need}, and {len(problems)} of {len(results)} lack one ({problems[0]})")
    return replace(cohort, members=list(map(with_image, members, items, results)))


def anchoring_landmarks(cohorts: dict[str, Cohort], table: Table | None) -> dict[str, Landmarks]:
    """The table's landmarks, each given to the object that it is nearest, and moved onto that."""
    members = next(iter(cohorts.values())).members
    ids, dim = [member.source.id for member in members], members[0].dim
    if table is None:
        return dict.fromkeys(cohorts, Landmarks([], np.zeros((len(ids), 0, dim)), []))
    landmarks = landmarks_for(table, ids, dim)
    landmarks.places[:] *= np.array([member.coordinates.scale for member in members])[:, None, None]
    if spare := landmarks.without_subject:
        log.warning(
            "%s has landmarks for %s not in the model: %s", table.name, counted(len(spare), "id"), listed(spare)
        )
    placed = ~np.isnan(landmarks.places[..., 0])
    if lone := [name for name, count in zip(landmarks.names, placed.sum(axis=0), strict=True) if count == 1]:
        log.warning("%s: a landmark on one subject only ties nothing together: %s", table.name, listed(lone))

    distances = np.zeros((len(cohorts), len(landmarks.names)))
    for total, cohort in zip(distances, cohorts.values() if len(cohorts) > 1 else (), strict=False):
        for member, places, has in zip(cohort.members, landmarks.places, placed, strict=True):
            total[has] += member.groomed.shape.bare().distances(places[has]) if has.any() else 0
    shares = {name: distances.argmin(axis=0) == number for number, name in enumerate(cohorts)}
    return {
        name: _on_shapes(
            cohorts[name], Landmarks([*compress(landmarks.names, own)], landmarks.places[:, own], []), table
        )
        for name, own in shares.items()
    }


def _on_shapes(cohort: Cohort, landmarks: Landmarks, table: Table) -> Landmarks:
    for member, places in zip(cohort.members, landmarks.places, strict=True):
        if not (has := ~np.isnan(places[:, 0])).any():
            continue
        shape = member.groomed.shape.bare()
        nearest = shape.closest(places[has])[0]
        distances, limit = lengths(nearest - places[has]), FARTHEST_LANDMARK * shape.centre_and_radius()[1]
        if distances.max() > limit:
            in_ras = member.dim == 3 and shape.distances(places[has] * [-1, -1, 1]).max() <= limit
            advice = (
                "it seems to be in RAS, so negate x and y"
                if in_ras
                else "it must be on the boundary, in the same space"
            )
            name = np.array(landmarks.names)[has][distances.argmax()]
            raise InputError(
                f"{table.name}: landmark {name} is {distances.max():.3g} away from {member.source.id}; {advice}"
            )
        places[has] = nearest
    return landmarks
