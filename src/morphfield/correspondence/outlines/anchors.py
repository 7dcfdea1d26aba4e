"""Landmarks on outlines. Each is a fraction of its subject's length, and has one place on the template."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.geometry.outline import Outline
from morphfield.registration.elastic import warp_at

# The cost in elastic matching for each squared share of the length by which a landmark is missed.
MISS_WEIGHT = 2e4
# A landmark this near an end of an open outline, as a share of its length, is that end.
AT_THE_END = 0.002


def _wrapped(differences: FloatArray, closed: bool) -> FloatArray:
    """Returns differences of fractions, taken the short way round if the outline is closed."""
    return (differences + 0.5) % 1 - 0.5 if closed else differences


@dataclass(frozen=True)
class Anchors:
    """One subject's landmarks, in their order along the template."""

    places: FloatArray  # on the template
    fractions: FloatArray  # on the subject
    closed: bool

    @property
    def are_in_order(self) -> bool:
        """Returns whether the landmarks are distinct, and run along the subject as they do along the template."""
        onward = (self.fractions - self.fractions[:1]) % 1 if self.closed else self.fractions
        return bool((np.diff(onward) >= 1e-6).all())

    def pinning(self, values: FloatArray, present: FloatArray) -> FloatArray:
        """Returns rising fractions `values`, stretched piecewise so that those at `present` meet the landmarks."""
        if not len(present):
            return values
        if not self.closed:
            inner = (present > 0) & (present < 1)
            targets = np.clip(self.fractions[inner], AT_THE_END / 2, 1 - AT_THE_END / 2)
            return np.interp(values, [0, *present[inner], 1], [0, *targets, 1])
        # A landmark just before the seam may hold the first point, which then counts as one turn on.
        present = np.where(present < present[0], present + 1, present)
        targets = (
            present[0] + _wrapped(self.fractions[:1] - present[0], True) + (self.fractions - self.fractions[0]) % 1
        )
        return values + np.interp(values, present, targets - present, period=1)

    def pinned_warp(self, warp: FloatArray) -> FloatArray:
        """Returns the warp, stretched so that it takes each landmark's place on the template to the landmark."""
        return self.pinning(warp, warp_at(warp, self.places))

    def mismatch(self, steps: int, knots: IntArray, fractions: FloatArray) -> FloatArray:
        """Returns the cost (knots, fractions) of missing the landmarks, for elastic matching.

        A move may skip two knots, so the three nearest each landmark are charged.
        """
        offsets = _wrapped(knots[:, None] / steps - self.places, self.closed)
        misses = _wrapped(fractions[:, None] - self.fractions - offsets[:, None], self.closed)
        return MISS_WEIGHT * (misses**2 * (np.abs(offsets[:, None]) <= 1.5 / steps)).sum(axis=2)


@dataclass(frozen=True)
class CohortAnchors:
    places: FloatArray  # (landmarks,), on the template
    fractions: FloatArray  # (subjects, landmarks); NaN where a subject lacks one
    closed: bool

    @classmethod
    def of(
        cls, outlines: Sequence[Outline], landmarks: FloatArray, warps: FloatArray, names: Sequence[str]
    ) -> CohortAnchors:
        """Returns the anchors, with each landmark's place at the mean of where the unanchored `warps` put it."""
        closed = outlines[0].closed
        even = np.linspace(0, 1, warps.shape[1])
        fractions, places = np.full((2, *landmarks.shape[:2]), np.nan)
        for i, (outline, warp) in enumerate(zip(outlines, warps, strict=True)):
            placed = ~np.isnan(landmarks[i, :, 0])
            fractions[i, placed] = outline.fractions_of(landmarks[i, placed])
            places[i] = np.interp((fractions[i] - warp[0]) % 1 if closed else fractions[i], warp - warp[0], even)
        if closed:
            mean = np.angle(np.nansum(np.exp(2j * np.pi * places), axis=0)) / (2 * np.pi) % 1
        else:
            mean = np.nanmean(places, axis=0)
            mean = np.where(np.minimum(mean, 1 - mean) < AT_THE_END, np.rint(mean), mean)

        anchors = cls(mean, fractions, closed)
        for name, subject in zip(names, anchors.by_subject(), strict=True):
            if not subject.are_in_order:
                raise InputError(
                    f"the landmarks of {name} coincide, or run along its outline in another order than the other "
                    "subjects'; correct them, or if it is of the other hand, allow for that with `mirror`"
                )
        return anchors

    def _placed_in_order(self) -> list[IntArray]:
        """Returns the indices of the landmarks that each subject has, in their order along the template."""
        order = np.argsort(self.places, kind="stable")
        return [np.array(list(compress(order, ~np.isnan(row[order]))), dtype=int) for row in self.fractions]

    def by_subject(self) -> list[Anchors]:
        """Returns each subject's anchors, without the landmarks that it lacks."""
        pairs = zip(self.fractions, self._placed_in_order(), strict=True)
        return [Anchors(self.places[placed], row[placed], self.closed) for row, placed in pairs]

    def points_among(self, places: FloatArray) -> tuple[tuple[int, ...], list[tuple[int, ...]]]:
        """Returns each landmark's point and each subject's pinned points, given the points' places on the template."""
        if not len(self.places):
            return (), [()] * len(self.fractions)
        from scipy.optimize import linear_sum_assignment

        distances = _wrapped(self.places[:, None] - places, self.closed) ** 2
        if not self.closed:
            # The ends are for the landmarks that lie there, and for no others.
            distances[:, [0, -1]] += self.places[:, None] != [0, 1]
        points = linear_sum_assignment(distances)[1]
        return tuple(points.tolist()), [tuple(points[placed].tolist()) for placed in self._placed_in_order()]
