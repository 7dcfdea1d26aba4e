"""Pointing out, before any long work, a subject in other units, a duplicate, and a shape that does not belong."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.shape import Shape, spread_over
from morphfield.grooming.groomed import Finding
from morphfield.study.intake import Cohort

# The nearest units, inches and centimetres, are 2.54 apart.
OTHER_UNITS = 2.4
# A trait is odd beyond this many robust standard deviations, if that is also this much in its logarithm.
ODD_DEVIATIONS, ODD_RATIO = 6.0, 0.3
FEWEST_TO_JUDGE = 5


def traits_of(shape: Shape) -> FloatArray:
    """Logarithms of the radius, and of proportions that no pose changes."""
    (centre, radius), points = shape.centre_and_radius(), spread_over(shape, 500)
    extents = np.sqrt(np.maximum(np.linalg.eigvalsh(np.cov(points.T)), 0))
    return np.log([radius, *(np.append(extents, np.quantile(lengths(points - centre), [0.1, 0.9])) / radius + 0.01)])


def screened(cohort: Cohort, traits: FloatArray | None = None) -> Cohort:
    traits = np.array([traits_of(m.groomed.shape.bare()) for m in cohort.members]) if traits is None else traits
    apart = traits - np.median(traits, axis=0)
    limits = np.maximum(ODD_DEVIATIONS * 1.48 * np.median(np.abs(apart), axis=0), ODD_RATIO)
    firsts: dict[tuple[int, str, str], str] = {}
    members = []
    for member, own, offsets in zip(cohort.members, traits, apart, strict=True):
        groomed, notes = member.groomed, []
        fingerprint = len(groomed.shape.points), f"{own[0]:.7f}", f"{groomed.enclosed:.7g}"
        if (first := firsts.setdefault(fingerprint, member.source.id)) != member.source.id and not np.isnan(
            groomed.enclosed
        ):
            notes.append(f"is a duplicate of {first}")
        if member.coordinates.unit != "px" and abs(offsets[0]) > max(np.log(OTHER_UNITS), limits[0]):
            notes.append(f"is {np.exp(offsets[0]):.3g} times the usual size, and may be in other units")
        if len(traits) >= FEWEST_TO_JUDGE and (np.abs(offsets) > limits)[1:].any():
            notes.append("has very unusual proportions, and may not belong")
        for note in notes:
            groomed = groomed.noting(Finding(note, repaired=False))
        members.append(replace(member, groomed=groomed))
    return replace(cohort, members=members)
