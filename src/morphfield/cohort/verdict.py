"""Telling an error in the data from unusual anatomy.

Growth, disease and other species are anatomy. So a subject is an error only if it is far from every other, both in
absolute terms and for this cohort, or if it differs by just what a change of unit would do.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from morphfield.cohort.screening import FEWEST_TO_JUDGE
from morphfield.correspondence.atlas import ObjectAtlas, Registered
from morphfield.correspondence.surfaces.matcher import SurfaceMatcher
from morphfield.correspondence.trust import UNTRUSTED, untrusted
from morphfield.geometry.arrays import FloatArray, evenly_chosen, rms_radius
from morphfield.geometry.procrustes import preshapes, turned_onto
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.subject import Subject

# Centimetres, inches, metres and micrometres, against each other and millimetres.
UNIT_RATIOS = (2.54, 10, 25.4, 39.37, 100, 1000, 1e4, 25_400, 1e6)
# A size is apart when nobody bridges this ratio between it and the main body of the cohort.
SIZE_GAP = 1.7
# One subject that is apart by this ratio is an error, whatever the cause.
NO_ANATOMY = 6.0
# A shape is foreign when its nearest are this share of the radius away, and this many times as far as is usual.
FOREIGN, FOREIGN_RATIO = 0.18, 2.6
# A fit has failed when it misses this share of the subject.
MOST_MISSED = 0.2
# Of the object, for a repair that few others needed.
LARGEST_REPAIR = 0.2
MOST_COMPARED = 300


def odd_sizes(radii: FloatArray, known: int) -> list[str]:
    """A cause, or nothing, for each. The first `known` are the cohort, and each of the rest is judged alone."""
    logs, order = np.log(radii), np.sort(np.log(radii[:known]))
    body = max(np.split(order, np.flatnonzero(np.diff(order) > np.log(SIZE_GAP)) + 1), key=len)
    middle, spread, causes = np.median(body), np.std(body), []
    for row, own in enumerate(logs):
        apart, cause = abs(own - middle), ""
        if max(body[0] - own, own - body[-1]) > np.log(SIZE_GAP) and len(body) > known / 2:
            company = int((np.abs(order - own) < np.log(SIZE_GAP)).sum()) - (row < known)
            units = np.log(UNIT_RATIOS[bool(company) :])
            if (row < known or not company) and (np.abs(units - apart) < 0.05 + 2.5 * spread).any():
                cause = f"is {np.exp(own - middle):.3g} times the usual size, so it seems to be in another unit"
            elif not company and apart > np.log(NO_ANATOMY):
                cause = (
                    f"is {np.exp(own - middle):.3g} times the usual size, so it is another object or in another unit"
                )
        causes.append(cause)
    return causes


def large_repairs(subjects: Sequence[Groomed]) -> list[str]:
    shares = np.array([sum(finding.share for finding in subject.findings) for subject in subjects])
    limit = LARGEST_REPAIR + 2 * np.quantile(shares, 0.75, method="lower")
    return [f"had to be repaired over {share:.0%} of it" if share > limit else "" for share in shares]


def _superimposed(points: FloatArray, known: int) -> tuple[FloatArray, list[int]]:
    """At unit centroid size and in one hand; and some of the first `known`, which the rest are compared with."""
    units, some = preshapes(points), evenly_chosen(known, MOST_COMPARED)
    return turned_onto(units, np.median(turned_onto(units[some], units[0], None), axis=0), None), some


@dataclass(frozen=True)
class Resemblance:
    """Of matched subjects to a cohort."""

    distances: FloatArray  # to the nearest members, as a share of the radius
    usual: float

    @classmethod
    def of(cls, points: FloatArray, known: int, slid: FloatArray) -> Resemblance:
        """The first `known` of the points (subjects, points, dim) are the cohort's, in any pose and hand.

        Images have `slid` each one's points by this share of the radius, along a shape that may be ordinary.
        """
        aligned, some = _superimposed(points, known)
        flat = aligned.reshape(len(points), -1)
        squares = np.maximum(2 - 2 * flat @ flat[some].T, 0)
        squares[some, np.arange(len(some))] = np.inf
        # In a large cohort, two alike may be the same error made twice.
        distances = np.sqrt(np.sort(squares, axis=1)[:, int(known >= 30)])
        return cls(distances - 1.5 * slid, float(np.median(distances[some])))

    def foreign(self, row: int) -> str:
        distance = self.distances[row]
        if distance < max(FOREIGN, FOREIGN_RATIO * self.usual):
            return ""
        return (
            f"is like no other subject ({distance / max(self.usual, 1e-3):.1f} times the usual distance), "
            "so it may be another object, or broken"
        )


def cut_off(share: float) -> str:
    return f"ends at a flat cut, and lacks about {share:.0%} of what the others have"


def before_matching(subjects: Sequence[Subject], known: Mapping[str, FloatArray] | None = None) -> list[str]:
    """Why each is an error in the data, or nothing. `known` has a study's radii of each object, if these are new."""
    causes: list[list[str]] = []
    for name in subjects[0].objects:
        own, theirs = [subject.objects[name] for subject in subjects], np.zeros(0) if known is None else known[name]
        radii = np.append(theirs, np.exp([groomed.traits[1] for groomed in own]))
        sizes = odd_sizes(radii, len(theirs) or len(own))[len(theirs) :]
        # A study does not keep what its own repairs were, and a new subject's shape will tell.
        repairs = large_repairs(own) if known is None else [""] * len(own)
        found = [
            next((f.text for f in groomed.findings if f.is_error), "")
            or size * (subject.coordinates.unit != "px")
            or repair
            for subject, groomed, size, repair in zip(subjects, own, sizes, repairs, strict=True)
        ]
        causes.append([cause and f"{name}: " * (len(subjects[0].objects) > 1) + cause for cause in found])
    return ["; ".join(filter(None, each)) for each in zip(*causes, strict=True)]


def _beside_known(
    registered: Sequence[Registered], name: str, known: Mapping[str, FloatArray] | None
) -> tuple[FloatArray, int, FloatArray]:
    """One object's points, after some of a study's; how many are the cohort's; and how far images slid each."""
    points = np.array([each.objects[name].points for each in registered])
    theirs = points[:0] if known is None else known[name][evenly_chosen(len(known[name]), MOST_COMPARED)]
    slid = [each.objects[name].moved_by_images or 0 for each in registered] / rms_radius(points)
    return np.concatenate([theirs, points]), len(theirs) or len(points), np.append(np.zeros(len(theirs)), slid)


def after_matching(
    registered: Sequence[Registered], was_matched: bool, known: Mapping[str, FloatArray] | None = None
) -> tuple[list[str], list[str]]:
    """Why each fit failed, and why each shape is foreign, or nothing. `known` has the points of a study."""
    failures, strangers, names = [""] * len(registered), [""] * len(registered), list(registered[0].objects)
    for name in names:
        points, members, slid = _beside_known(registered, name, known)
        found, prefix = Resemblance.of(points, members, slid), f"{name}: " * (len(names) > 1)
        for k, each in enumerate(registered):
            gap = each.objects[name].gap
            if members >= FEWEST_TO_JUDGE and (cause := found.foreign(k - len(registered))):
                strangers[k] = prefix + cause
            elif was_matched and gap and gap.missed > MOST_MISSED:
                failures[k] = f"{prefix}could not be fitted: its points miss {gap.missed:.0%} of it"
    return failures, strangers


def with_trust_noted(
    registered: Sequence[Registered], atlases: Mapping[str, ObjectAtlas], known: Mapping[str, FloatArray] | None = None
) -> list[Registered]:
    """With a note on each surface whose match cannot be trusted.

    The points of an outline keep their order, so there one part cannot be taken for another.
    """
    noted = list(registered)
    for name, atlas in atlases.items():
        if not isinstance(atlas.matcher, SurfaceMatcher):
            continue
        points, members, slid = _beside_known(registered, name, known)
        aligned, some = _superimposed(points, members)
        doubts = untrusted(aligned * np.sqrt(points.shape[1]), atlas.template.cells, some, slid)
        for k in np.flatnonzero(doubts[-len(registered) :]):
            item = noted[k].objects[name]
            noted[k] = replace(
                noted[k], objects=noted[k].objects | {name: replace(item, notes=[*item.notes, UNTRUSTED])}
            )
    return noted
