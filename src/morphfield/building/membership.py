"""Who is in a cohort, and who shapes its template."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from morphfield.analysis.outliers import a_few
from morphfield.building.posture import posture_among
from morphfield.cohort.intake import Admission, crash_cause
from morphfield.cohort.sizes import size_groups
from morphfield.cohort.verdict import Verdict, verdicts_on
from morphfield.correspondence.atlas import Atlas, NamedPlaces, Registered
from morphfield.correspondence.hands import hands_by_objects
from morphfield.correspondence.learning import Learned
from morphfield.correspondence.symmetry import register_both_ways
from morphfield.covariates.association import columns_going_with
from morphfield.errors import Crashed, InputError
from morphfield.geometry.arrays import BoolArray, IntArray, rms_radius
from morphfield.grooming.subject import Subject
from morphfield.models.posture import Posture
from morphfield.options.groups import PoseRule, PostureRule
from morphfield.wording import listed
from morphfield.work import Map, among

MOST_CRASHES = 3
FAILED_COHORT = 1 / 3


class NoCorrespondence(InputError):
    """The fit failed for too much of the cohort."""

    def __init__(self, failed: Sequence[tuple[Registered, str]], count: int, cells: Mapping[str, IntArray]) -> None:
        first, cause = failed[0]
        super().__init__(
            f"the correspondence failed for {len(failed)} of {count} subjects ({first.subject.name} {cause}), "
            "so no model was stored. "
            "If they have parts in different postures, model each rigid part with `label` or `region`, "
            "or pin the parts with "
            "`landmarks`; if they are different objects, build each kind apart"
        )
        self.failed, self.cells = failed, cells


@dataclass(frozen=True)
class Matched:
    """A cohort in correspondence."""

    learned: Learned  # on its ordinary subjects
    registered: list[Registered]  # those and the outliers, in order
    verdicts: list[Verdict]
    posture: Posture | None  # that was taken out for the verdicts


@dataclass(frozen=True)
class Membership:
    """Learns a correspondence again and again, until no error and no outlier has had a part in it."""

    learn: Callable[[list[Subject], Map], Learned]
    rule: PoseRule
    landmarks: Mapping[str, NamedPlaces]  # by id
    covariates: pd.DataFrame
    admission: Admission
    posture_rule: PostureRule

    def settled(self, subjects: list[Subject], map_: Map) -> Matched:
        """Returns the cohort in a correspondence that was learned without its errors and outliers.

        A subject that crashes a native library is left out too.
        """
        crashes = 0
        count = len(subjects)
        set_aside: set[str] = set()
        failed: dict[str, tuple[Registered, str]] = {}
        while True:
            try:
                matched = self.matched(subjects, set_aside, map_)
            except Crashed as crash:
                crashes += 1
                subjects = self.without_culprit(subjects, crash, crashes)
                continue
            rows = [row for row in zip(matched.registered, matched.verdicts, strict=True) if self._is_judged(row[0])]
            for member, verdict in rows:
                if verdict.failure or verdict.is_untrusted:
                    failed[member.subject.id] = member, verdict.failure or verdict.notes[-1]
            if len(failed) >= max(FAILED_COHORT * count, 2):
                cells = {name: atlas.template.cells for name, atlas in matched.learned.atlases.items()}
                raise NoCorrespondence(list(failed.values()), count, cells)
            kept = self.without_errors(matched.registered, matched.verdicts)
            ids = {member.subject.id for member in kept}
            outliers = {member.subject.id for member, verdict in rows if verdict.departure}
            if ids >= {member.subject.id for member in matched.learned.registered} and outliers & ids <= set_aside:
                verdicts = compress(matched.verdicts, (member.subject.id in ids for member in matched.registered))
                return Matched(matched.learned, kept, list(verdicts), matched.posture)
            subjects = [subject for subject in subjects if subject.id in ids]
            set_aside = set_aside | outliers

    def without_culprit(self, subjects: list[Subject], crash: Crashed, crashes: int) -> list[Subject]:
        """Returns the subjects without the one that crashed. Raises the crash if it is unknown which, or after many."""
        if crash.subject is None or crashes > MOST_CRASHES:
            raise crash
        culprit = subjects[crash.subject]
        return self.admission.kept(
            [subject.excluded(crash_cause(crash.stage)) if subject is culprit else subject for subject in subjects]
        )

    def without_errors(self, registered: Sequence[Registered], verdicts: Sequence[Verdict]) -> list[Registered]:
        """Returns the subjects whose verdicts are not errors, and those that the user includes.

        It stops if more than a few seem to be in another unit, since the rest may as well be.
        """
        rows = zip(registered, verdicts, strict=True)
        odd = np.array([bool(verdict.wrong_unit) and self._is_judged(member) for member, verdict in rows])
        if odd.sum() > a_few(len(odd)):
            raise InputError(self._mixed_units_message(registered, odd))
        subjects = self.admission.judged(
            [member.subject for member in registered], [verdict.error for verdict in verdicts]
        )
        ids = {subject.id for subject in subjects}
        return [member for member in registered if member.subject.id in ids]

    def _is_judged(self, registered: Registered) -> bool:
        return registered.subject.id not in self.admission.include

    def matched(self, subjects: list[Subject], set_aside: set[str], map_: Map) -> Matched:
        """Learns once, without the ids that are `set_aside`, then fits those and judges everyone."""
        ordinary = [k for k, subject in enumerate(subjects) if subject.id not in set_aside]
        learned, posture = self._learned([subjects[k] for k in ordinary], among(map_, ordinary))
        by_number = dict(zip(ordinary, learned.registered, strict=True))
        if others := [k for k, subject in enumerate(subjects) if subject.id in set_aside]:
            work = partial(register_both_ways, atlas_of(learned, posture), self.rule)
            columns = [subjects[k] for k in others], [self.landmarks[subjects[k].id] for k in others]
            by_number |= dict(zip(others, among(map_, others)("Fitting the outliers", work, *columns), strict=True))
        registered = [by_number[k] for k in range(len(subjects))]
        return Matched(learned, registered, verdicts_on(registered, learned.atlases, posture), posture)

    def _learned(self, subjects: list[Subject], map_: Map) -> tuple[Learned, Posture | None]:
        """Returns the correspondence and any posture. It is learned again if a posture passed for the other hand."""
        learned = self.learn(subjects, map_)
        posture = posture_among(learned.registered, learned.atlases, self.posture_rule)
        is_open = self.rule != "keep" and all(subject.mirrored is None for subject in subjects)
        if posture and is_open and (hands := hands_by_objects(learned, map_)) is not None:
            rows = zip(subjects, hands.tolist(), strict=True)
            return self._learned([replace(subject, mirrored=hand) for subject, hand in rows], map_)
        return learned, posture

    def _mixed_units_message(self, registered: Sequence[Registered], odd: BoolArray) -> str:
        """Returns the message for a cohort whose `odd` subjects seem to be in other units."""
        ids = np.array([member.subject.id for member in registered])
        sizes = rms_radius(
            np.array([np.vstack([match.points for match in member.objects.values()]) for member in registered])
        )
        groups = [np.flatnonzero(odd)[rows] for rows in size_groups(np.log(sizes[odd]))]
        descriptions = [
            f"{len(rows)} ({listed(ids[rows].tolist(), 3)}) of about {np.median(sizes[rows]):.3g}" for rows in groups
        ]
        columns = columns_going_with(pd.Series(odd, ids), self.covariates)
        return (
            f"the subjects seem to be in different units: {(~odd).sum()} have a size of about "
            f"{np.median(sizes[~odd]):.3g}, and {', and '.join(descriptions)}"
            + (f"; that goes with {listed([repr(name) for name in columns])} in the table" if columns else "")
            + ". If the units differ, correct the files, or give each subject's unit in mm as a column with `scale`. "
            "If the sizes are true, use `include='all'`"
        )


def atlas_of(learned: Learned, posture: Posture | None) -> Atlas:
    registered = learned.registered
    points = {name: np.array([member.objects[name].points for member in registered]) for name in learned.objects}
    rotations = np.array([member.rotation for member in registered])
    return Atlas.of(learned.atlases, points, rotations, learned.shared_pose, posture is not None)


def as_included(registered: Sequence[Registered], verdicts: Sequence[Verdict], admission: Admission) -> list[Verdict]:
    """Returns the verdicts, with the subjects that the user includes made ordinary.

    What was found of those is kept in `admission.doubted`.
    """
    revised = []
    for member, verdict in zip(registered, verdicts, strict=True):
        if member.subject.id in admission.include:
            if cause := verdict.error or ("is an outlier" if verdict.departure else ""):
                admission.doubted.setdefault(member.subject.id, cause)
            verdict = Verdict(verdict.score, notes=verdict.notes)
        revised.append(verdict)
    return revised
