"""The verdict on each matched subject, for a cohort and for new subjects alike.

Far is not wrong. Growth, disease and other species are anatomy, so distance from the cohort makes only an outlier. An
error takes evidence: a defect, a change of unit, or a match that could not be made.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from morphfield.analysis.outliers import MOST_COMPARED, OutlierScores, Superimposed
from morphfield.cohort.defects import defects_of
from morphfield.cohort.sizes import odd_sizes
from morphfield.correspondence.atlas import ObjectAtlas, Registered
from morphfield.correspondence.trust import UNTRUSTED, untrusted
from morphfield.geometry.arrays import FloatArray, IntArray, evenly_chosen, rms_radius
from morphfield.models.posture import Posture

# A fit has failed when it misses this share of the subject.
MOST_MISSED = 0.2


@dataclass(frozen=True)
class Departure:
    """How an outlier differs from its cohort."""

    point: int  # at which it departs most, counted over all the objects
    size_ratio: float | None  # to the usual size, if only that makes it an outlier
    swapped: tuple[int, int] | None  # two given points that seem to have changed places
    is_alone: bool  # nobody shares it, so it would be a mode by itself


@dataclass(frozen=True)
class Verdict:
    """What is known against one matched subject."""

    score: float = 0.0  # over one is far
    departure: Departure | None = None  # for an outlier
    defect: str = ""
    wrong_unit: str = ""
    failure: str = ""  # why its match could not be made
    notes: tuple[str, ...] = ()

    @property
    def error(self) -> str:
        """Why it cannot be used, or nothing."""
        return self.defect or self.wrong_unit or self.failure

    @property
    def shapes_the_modes(self) -> bool:
        return not (self.departure and self.departure.is_alone)

    @property
    def is_untrusted(self) -> bool:
        return any(note.endswith(UNTRUSTED) for note in self.notes)


def verdicts_on(
    registered: Sequence[Registered],
    atlases: Mapping[str, ObjectAtlas],
    posture: Posture | None = None,
    known: FloatArray | None = None,
) -> list[Verdict]:
    """Returns a verdict on each subject.

    The subjects are judged against each other, or else each alone against a study's `known` points (subjects, points,
    dim). A turn that the `posture` takes out makes no outlier, and those points are without it already.
    """
    subjects = [registration.subject for registration in registered]
    verdicts = [Verdict(defect=defect) for defect in defects_of(subjects, known is not None)]
    has_size = all(subject.coordinates.unit != "px" for subject in subjects)
    everyone = np.array([registration.points for registration in registered])
    if posture:
        everyone = posture.posed(everyone, [registration.mirrored for registration in registered])
    if known is not None:
        everyone = np.concatenate([known[evenly_chosen(len(known), MOST_COMPARED)], everyone])
    start = 0
    suspects: dict[int, Departure] = {}
    for name, atlas in atlases.items():
        points = np.ascontiguousarray(everyone[:, start : start + len(atlas.template.points)])
        view = _View.of(points, atlas.template.cells, len(registered), has_size)
        verdicts = view.with_outliers(verdicts, start, atlas.matcher.takes_points_as_given)
        prefix = f"{name}: " if len(atlases) > 1 else ""
        verdicts = _with_matches_judged(view.with_units(verdicts, prefix), view, registered, name, atlas, prefix)
        for number, subject in enumerate(subjects):
            if any(finding.is_suspect for finding in subject.objects[name].findings):
                suspects[number] = Departure(
                    start + view.shapes.place_of_departure(view.first + number, view.cells), None, None, True
                )
        start += points.shape[1]
    if len(atlases) > 1:
        whole_complex = _View.of(everyone, np.zeros((0, 2), dtype=int), len(registered), has_size)
        verdicts = whole_complex.with_outliers(verdicts, first_point=0, may_swap=False)
    return [replace(verdict, departure=suspects.get(k, verdict.departure)) for k, verdict in enumerate(verdicts)]


@dataclass(frozen=True)
class _View:
    """One object, or a whole complex. The subjects to be judged are the last rows."""

    shapes: Superimposed
    cells: IntArray
    log_sizes: FloatArray | None
    first: int  # the row of the first of them
    cohort_size: int

    @classmethod
    def of(cls, points: FloatArray, cells: IntArray, judged: int, has_size: bool) -> _View:
        first = len(points) - judged
        log_sizes = np.log(rms_radius(points)) if has_size else None
        return cls(Superimposed.of(points, first or judged), cells, log_sizes, first, first or judged)

    def with_outliers(self, verdicts: Sequence[Verdict], first_point: int, may_swap: bool) -> list[Verdict]:
        """Returns the verdicts with this view's outliers. Each keeps the highest score that any view gives it."""
        outliers = OutlierScores.of(self.shapes.offsets, self.shapes.members, self.log_sizes)
        verdicts = list(verdicts)
        by_shape = OutlierScores.of(self.shapes.offsets, self.shapes.members) if outliers.is_far.any() else outliers
        for number, verdict in enumerate(verdicts):
            row = self.first + number
            if (score := float(outliers.scores[row])) <= verdict.score:
                continue
            departure = None
            if outliers.is_far[row]:
                pair = self.shapes.swapped_pair(row) if may_swap and by_shape.is_far[row] else None
                departure = Departure(
                    first_point + self.shapes.place_of_departure(row, self.cells),
                    self._size_ratio(row) if by_shape.scores[row] < min(1, score / 1.5) else None,
                    (first_point + pair[0], first_point + pair[1]) if pair else None,
                    bool(outliers.with_company[row] > 1 or pair),
                )
            verdicts[number] = replace(verdict, score=score, departure=departure)
        return verdicts

    def _size_ratio(self, row: int) -> float:
        assert self.log_sizes is not None
        return float(np.exp(self.log_sizes[row] - np.median(self.log_sizes[: self.cohort_size])))

    def with_units(self, verdicts: Sequence[Verdict], prefix: str) -> list[Verdict]:
        """Returns the verdicts with an error or a note for each subject whose size suggests another unit."""
        verdicts = list(verdicts)
        if self.log_sizes is None:
            return verdicts
        for odd in odd_sizes(self.log_sizes, self.shapes, self.cohort_size):
            for number in odd.rows - self.first:
                verdict = verdicts[number]
                words = prefix + odd.words
                if not odd.is_error:
                    verdicts[number] = replace(verdict, notes=(*verdict.notes, words))
                else:
                    verdicts[number] = replace(verdict, wrong_unit=verdict.wrong_unit or words)
        return verdicts


def _with_matches_judged(
    verdicts: Sequence[Verdict],
    view: _View,
    registered: Sequence[Registered],
    name: str,
    atlas: ObjectAtlas,
    prefix: str,
) -> list[Verdict]:
    """Returns the verdicts with the failed and the untrusted matches of one object marked.

    The points of an outline keep their order, so only on a surface can one part be taken for another.
    """
    verdicts = list(verdicts)
    matches = [registration.objects[name] for registration in registered]
    for number, match in enumerate(matches):
        if match.gap and match.gap.missed > MOST_MISSED and not atlas.matcher.takes_points_as_given:
            failure = f"{prefix}could not be fitted: its points miss {match.gap.missed:.0%} of it"
            verdicts[number] = replace(verdicts[number], failure=failure)
    # Cells have no parts that could be taken for each other.
    if atlas.matcher.may_confuse_parts and not registered[0].subject.is_instance:
        slid = [0.0] * view.first + [(match.moved_by_images or 0) / rms_radius(match.points) for match in matches]
        at_unit_radius = view.shapes.points * np.sqrt(len(atlas.template.points))
        doubts = untrusted(at_unit_radius, atlas.template.cells, view.shapes.members, np.array(slid))
        for number in np.flatnonzero(doubts[view.first :]).tolist():
            verdicts[number] = replace(verdicts[number], notes=(*verdicts[number].notes, prefix + UNTRUSTED))
    return verdicts
