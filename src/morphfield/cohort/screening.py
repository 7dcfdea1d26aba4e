"""Pointing out, before any long work, a duplicate, and a subject of unusual size or proportions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from morphfield.geometry.arrays import lengths
from morphfield.geometry.shape import Shape, spread_over
from morphfield.grooming.groomed import Finding, Groomed
from morphfield.grooming.subject import Subject

# The nearest units, inches and centimetres, are 2.54 apart.
OTHER_UNITS = 2.4
# A trait is odd beyond this many robust standard deviations, if that is also this much in its logarithm.
ODD_DEVIATIONS, ODD_RATIO = 6.0, 0.3
FEWEST_TO_JUDGE = 5


def traits_of(shape: Shape) -> tuple[float, ...]:
    """Logarithms of the number of points, of the radius, and of proportions that no pose changes."""
    (centre, radius), points = shape.centre_and_radius(), spread_over(shape, 500)
    extents = np.sqrt(np.maximum(np.linalg.eigvalsh(np.cov(points.T)), 0))
    proportions = np.append(extents, np.quantile(lengths(points - centre), [0.1, 0.9])) / radius + 0.01
    return tuple(np.log([len(shape.points), radius, *proportions]).tolist())


def screened(subjects: Sequence[Subject]) -> list[Subject]:
    objects = {name: _screened(subjects, name) for name in subjects[0].objects}
    return [replace(each, objects={name: own[k] for name, own in objects.items()}) for k, each in enumerate(subjects)]


def _screened(subjects: Sequence[Subject], name: str) -> list[Groomed]:
    traits = np.array([subject.objects[name].traits[1:] for subject in subjects])
    apart = traits - np.median(traits, axis=0)
    limits = np.maximum(ODD_DEVIATIONS * 1.48 * np.median(np.abs(apart), axis=0), ODD_RATIO)
    firsts: dict[str, str] = {}
    found = []
    for subject, offsets in zip(subjects, apart, strict=True):
        groomed, notes = subject.objects[name], []
        first = firsts.setdefault(f"{groomed.traits[0]} {groomed.traits[1]:.7f} {groomed.enclosed:.7g}", subject.id)
        if first != subject.id and not np.isnan(groomed.enclosed):
            notes.append(f"is a duplicate of {first}")
        if subject.coordinates.unit != "px" and abs(offsets[0]) > max(np.log(OTHER_UNITS), limits[0]):
            notes.append(f"is {np.exp(offsets[0]):.3g} times the usual size, and may be in other units")
        if len(traits) >= FEWEST_TO_JUDGE and (np.abs(offsets) > limits)[1:].any():
            notes.append("has very unusual proportions, and may not belong")
        found.append(replace(groomed, findings=(*groomed.findings, *(Finding(note, repaired=False) for note in notes))))
    return found
