"""Posing the joints of samples by the turns that were asked for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from morphfield.covariates.selection import number_in
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.contact import depths_in, overlap
from morphfield.models.joints import MODE_RANGE
from morphfield.samples.draws import Sample
from morphfield.study.postures import turn_columns
from morphfield.study.study import Study
from morphfield.wording import log

Values: TypeAlias = Sequence[tuple[str, str]]
# Posed objects are said to collide from this share of the smaller one on.
COLLIDING = 0.01


def without_turns(study: Study, values: Values) -> list[tuple[str, str]]:
    """Returns the values whose columns are not turns."""
    names = {name.casefold() for name in turn_columns(study)}
    return [(name, text) for name, text in values if name.casefold() not in names]


def turns_in(study: Study, values: Values) -> FloatArray | None:
    """Returns the turns (joints, 1 or 3) among the values, in radians and zero if not named, or None if none is."""
    places = {name.casefold(): place for name, place in turn_columns(study).items()}
    asked = [(name, text) for name, text in values if name.casefold() in places]
    if not (study.posture and asked):
        return None
    if len({name.casefold() for name, _ in asked}) < len(asked):
        raise InputError("`at` names a turn twice; give one value for each")
    turns = np.zeros_like(study.posture.spreads)
    for name, text in asked:
        degrees = np.array(number_in(text, name), dtype=float)
        if not abs(degrees) < 180:
            raise InputError(f"`at` has {name}={text}; give a number of degrees between -180 and 180, with no unit")
        turns[places[name.casefold()]] = np.radians(degrees)
    if (lengths(turns) >= np.pi).any():
        raise InputError("the turns in `at` add up to 180° or more about one joint; give smaller ones")
    return turns


def posed_shapes(study: Study, shapes: FloatArray, turns: FloatArray | None) -> FloatArray:
    """Returns shapes (count, points, dim) with these turns, or as they are with none."""
    return shapes if turns is None or not study.posture else study.posture.posed(shapes, turns=turns)


def posed_samples(study: Study, samples: Sequence[Sample], rows: Sequence[Values]) -> list[Sample]:
    """Returns the samples with their objects turned rigidly, by one row of values for all or one for each."""
    if not (posture := study.posture):
        return list(samples)
    turns = [turns_in(study, values) for values in rows]
    # A degree is allowed for turns that hardly vary.
    if any((np.abs(row) > MODE_RANGE * posture.spreads + np.radians(1)).any() for row in turns if row is not None):
        log.warning("a turn is beyond those of the cohort; it is made all the same, about the joint's centre")
    return list(map(_posed_sample, [study] * len(samples), samples, turns * (len(samples) // len(turns))))


def _posed_sample(study: Study, sample: Sample, turns: FloatArray | None) -> Sample:
    """Returns the sample with these turns, and with a note if that drives an object into another."""
    if turns is None or not study.posture:
        return sample
    moves = study.posture.moves(sample.points, turns=turns)
    points = study.posture.moved(sample.points, moves)
    medial = {name: shape.transformed(move) for (name, shape), move in zip(sample.medial.items(), moves, strict=False)}
    names, shapes, notes = list(study.objects), list(study.shapes_of(points).values()), [sample.note]
    for a, b in study.neighbours.exclusive:
        if depths_in(shapes[a], shapes[b].points).any() and (share := overlap(shapes[a], shapes[b])) > COLLIDING:
            notes.append(f"in this posture {names[a]} and {names[b]} overlap by {share:.0%} of the smaller")
    return replace(sample, points=points, medial=medial, note="; ".join(filter(None, notes)))
