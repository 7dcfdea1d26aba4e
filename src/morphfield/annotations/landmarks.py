"""Placing landmarks on every subject, from those on a few."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from morphfield.annotations.hosts import Host
from morphfield.annotations.painted_regions import FARTHEST_LANDMARK, carrier_to
from morphfield.cohort.prepare import Rules
from morphfield.cohort.source import Source
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, evenly_chosen, lengths, rms_radius
from morphfield.geometry.shape import Shape
from morphfield.grooming.subject import Subject
from morphfield.io.formats import needs_native_reader
from morphfield.models.places import Place
from morphfield.study.stored_inputs import read_again, rules_of, stored_source
from morphfield.study.study import Study
from morphfield.wording import listed, log

# A proposal counts half when it is this many times as far from the consensus as the typical one.
OUTLYING = 2.5
CONSENSUS_STEPS = 8
# How far a landmark lies from its corresponding point, where only one subject shows it, as a share of the radius.
LANDMARK_NOISE = 0.015

HostLandmarks: TypeAlias = tuple[Host, str, dict[str, FloatArray]]
"""A subject with landmarks, the name of its file, and its landmarks."""


@dataclass(frozen=True)
class Placed:
    """Landmarks on every subject, in each file's own coordinates."""

    names: list[str]
    places: FloatArray  # (subjects, landmarks, dim)
    errors: pd.Series  # by id and landmark: from where it was given to where the other subjects put it
    predicted: FloatArray  # (errors, dim): where they put it


def consensus(proposals: FloatArray) -> FloatArray:
    """Returns the consensus (landmarks, dim) of places (proposers, landmarks, dim), which are NaN if not proposed.

    It is near their mean where they agree, and takes no notice of a few that are far off. No axis is favoured.
    """
    proposed, places = ~np.isnan(proposals[..., :1]), np.nan_to_num(proposals)
    weights = proposed.astype(float)
    for step in range(2 * CONSENSUS_STEPS):
        centre = (weights * places).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
        distances = lengths(places - centre)[..., None] + 1e-12 * (1 + np.abs(centre).max())
        if step < CONSENSUS_STEPS:
            # Weiszfeld's steps towards the geometric median give a start that no outlier has moved.
            weights = proposed / distances
        else:
            ranked = np.sort(np.where(proposed, distances, np.inf), axis=0)
            typical = np.take_along_axis(ranked, proposed.sum(axis=0, keepdims=True) // 2, axis=0)
            weights = proposed / (1 + (distances / (OUTLYING * typical)) ** 4)
    return np.where(proposed.any(axis=0), centre, np.nan)


def carried_from(marked: Sequence[HostLandmarks], dim: int) -> tuple[list[str], FloatArray, sparse.csr_array]:
    """Returns the landmarks' names, their places, and the matrix that carries those from the corresponding points.

    The places are (marked, landmarks, dim), with NaN where a subject lacks a landmark.
    """
    spellings = {name.casefold(): name for _, _, landmarks in reversed(marked) for name in landmarks}
    names = list(dict.fromkeys(spellings[name.casefold()] for _, _, landmarks in marked for name in landmarks))
    marked_places = np.full((len(marked), len(names), dim), np.nan)
    carriers = []
    for places, (host, file, landmarks) in zip(marked_places, marked, strict=True):
        positions = np.array(list(landmarks.values()))
        worst = f"{file}: landmark {list(landmarks)[host.distances(positions).argmax()]}"
        host.check(worst, positions, FARTHEST_LANDMARK, lambda places, host=host: float(host.distances(places).max()))  # type: ignore[misc]
        places[[names.index(spellings[name.casefold()]) for name in landmarks]] = positions
        carriers.append(carrier_to(host, np.where(np.isnan(places), positions[0], places)))
    return names, marked_places, sparse.vstack(carriers, "csr")


def places_on_template(study: Study, marked: Sequence[HostLandmarks]) -> dict[str, Place]:
    """Returns each landmark where the marked subjects put it on the mean, as uncertain as they disagree."""
    return _agreed_places(study, *_proposals_on_mean(study, marked))


def held_out_places(study: Study, marked: Sequence[HostLandmarks]) -> list[dict[str, Place]]:
    """Returns for each marked subject the places that the others give."""
    if len(marked) < 2:
        return [{} for _ in marked]
    names, proposals = _proposals_on_mean(study, marked)
    return [_agreed_places(study, names, np.delete(proposals, k, axis=0)) for k in range(len(marked))]


def place_at(study: Study, point: int) -> Place:
    """Returns the landmark that lies at one of the study's points."""
    return Place((point,), (1.0,), LANDMARK_NOISE * float(rms_radius(study.model.mean)))


def _proposals_on_mean(study: Study, marked: Sequence[HostLandmarks]) -> tuple[list[str], FloatArray]:
    """Returns the landmarks' names, and where each subject puts them on the mean, (marked, landmarks, dim) or NaN."""
    names, marked_places, carrier = carried_from(marked, study.dim)
    return names, np.where(np.isnan(marked_places), np.nan, (carrier @ study.model.mean).reshape(marked_places.shape))


def _agreed_places(study: Study, names: list[str], proposals: FloatArray) -> dict[str, Place]:
    counts = (~np.isnan(proposals[..., 0])).sum(axis=0)
    proposals = proposals[:, counts > 0]
    places, mean = consensus(proposals), study.model.mean
    squares = np.nansum((proposals - places) ** 2, axis=(0, 2)) / study.dim
    noise = np.sqrt((squares + (LANDMARK_NOISE * rms_radius(mean)) ** 2) / counts[counts > 0])
    carrier = carrier_to(Host("the mean", mean, False, [*study.shapes_of(mean).values()]), places)
    carrier.eliminate_zeros()
    corners, weights = (np.split(entries, carrier.indptr[1:-1]) for entries in (carrier.indices, carrier.data))
    return {
        name: Place(tuple(corners[k].tolist()), tuple(weights[k].tolist()), float(noise[k]))
        for k, name in enumerate(compress(names, counts))
    }


def placed_everywhere(study: Study, marked: Sequence[HostLandmarks], runner: Runner) -> Placed:
    """Returns the landmarks on every subject of the study. Those of the marked ones stay as they were given."""
    names, marked_places, carrier = carried_from(marked, study.dim)
    hosts = {host.name: k for k, (host, _, _) in enumerate(marked)}
    carried = []
    for id_, points in study.points.items():
        proposals = np.where(
            np.isnan(marked_places), np.nan, (carrier @ points).reshape(marked_places.shape) / study.scales[id_]
        )
        if id_ in hosts:
            proposals[hosts[id_]] = np.nan
        carried.append(consensus(proposals))
    everywhere = _on_own_surfaces(study, np.array(carried), runner)
    errors: dict[tuple[str, str], float] = {}
    predicted: list[FloatArray] = []
    for id_, places in zip(study.ids, everywhere, strict=True):
        if id_ in hosts:
            errors |= {
                (id_, name): error
                for name, error in zip(names, lengths(places - marked_places[hosts[id_]]), strict=True)
            }
            predicted.extend(places[~np.isnan(lengths(places - marked_places[hosts[id_]]))])
            places[:] = np.where(np.isnan(marked_places[hosts[id_]]), places, marked_places[hosts[id_]])
    index = pd.MultiIndex.from_tuples(list(errors), names=["id", "landmark"])
    known_errors = pd.Series(list(errors.values()), index, float, name="error").dropna()
    return Placed(names, everywhere, known_errors, np.reshape(predicted, (-1, study.dim)))


@dataclass(frozen=True)
class _Task:
    """One subject's places, and what shows that its files are still the same."""

    source: Source | None
    places: FloatArray
    points: list[FloatArray]  # some of the corresponding points of each object
    tolerances: list[float]


def _on_own_surfaces(study: Study, places: FloatArray, runner: Runner) -> FloatArray:
    """Returns the places (subjects, landmarks, dim) moved to each input's surface, or failing that to the model's.

    The model's triangles cut corners, so the input's surface is the better one.
    """
    if study.dim == 2 or study.settings.method == "given":
        return places
    tasks = []
    for k, id_ in enumerate(study.ids):
        points = [shape.points[evenly_chosen(len(shape.points), 200)] for shape in Host.of(study, id_).shapes]
        gaps = [3 * (item.records[k].mean_gap or 0) / study.scales[id_] for item in study.objects.values()]
        tolerances = [gap + 1e-3 * float(rms_radius(probes)) for gap, probes in zip(gaps, points, strict=True)]
        tasks.append(_Task(stored_source(study, id_), places[k], points, tolerances))
    risky = any(needs_native_reader(path) for task in tasks if task.source for path in task.source.paths)
    on_inputs = runner.guarded("Placing the landmarks", partial(_nearest_on_input, rules_of(study)), tasks, risky)
    rows = zip(study.ids, on_inputs, study.whole.records, strict=True)
    lost = [id_ for id_, on_input, record in rows if on_input is None and record.file]
    if lost:
        log.warning("the files of %s have moved or changed, so the landmarks are on the model's surface", listed(lost))
    return np.array(
        [
            _nearest_on(Host.of(study, id_).shapes, carried) if on_input is None else on_input
            for id_, carried, on_input in zip(study.ids, places, on_inputs, strict=True)
        ]
    )


def _nearest_on_input(rules: Rules, task: _Task) -> FloatArray | None:
    """Returns the task's places moved to the input's surface, or None if its files have moved or changed."""
    subject = read_again(task.source, rules, 1.0) if task.source else None
    if not isinstance(subject, Subject) or subject.dim != 3:
        return None
    shapes = list(subject.shapes.values())
    for shape, points, tolerance in zip(shapes, task.points, task.tolerances, strict=True):
        if np.median(shape.distances(points)) > tolerance:
            return None
    return _nearest_on(shapes, task.places)


def _nearest_on(shapes: Sequence[Shape], places: FloatArray) -> FloatArray:
    """Returns for each place the nearest point on any of the shapes. NaN stays NaN."""
    known = np.nan_to_num(places)
    nearest = np.array([shape.closest(known)[0] for shape in shapes])
    return np.where(np.isnan(places), np.nan, nearest[lengths(nearest - known).argmin(axis=0), np.arange(len(known))])
