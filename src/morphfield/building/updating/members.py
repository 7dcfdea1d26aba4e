"""A stored study's subjects, as registered ones again, so that a new model can be made from them."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from morphfield.analysis.quality import POOR_FIT
from morphfield.cohort.defects import SUSPECTED_CUT
from morphfield.correspondence.atlas import Registered, RegisteredObject
from morphfield.correspondence.trust import UNTRUSTED
from morphfield.geometry.shape import Gap
from morphfield.grooming.groomed import Finding, Groomed
from morphfield.grooming.subject import Excluded, Subject
from morphfield.medial.misses import WorstParts
from morphfield.medial.subject_fit import MedialFit
from morphfield.study.assembly import Figures
from morphfield.study.records import Record
from morphfield.study.study import Study

# What was said of a subject beside the others. It is said afresh when they change.
_BESIDE_THE_COHORT = re.compile(
    rf"(^|; )(([^;:]+: )?({re.escape(POOR_FIT)}|{re.escape(UNTRUSTED)})|(is an outlier: |kept against the verdict).*)"
)


@dataclass(frozen=True)
class Member:
    """One subject in correspondence, with any medial figures."""

    registered: Registered
    figures: Figures

    @property
    def id(self) -> str:
        return self.registered.subject.id


def members_of(study: Study) -> dict[str, Member]:
    """Returns the study's subjects by id. Each has the shape that its points make in place of its input."""
    return {id_: Member(_registered(study, k), _figures(study, k)) for k, id_ in enumerate(study.ids)}


def as_excluded(id_: str, record: Record) -> Excluded:
    status: Literal["failed", "excluded"] = "failed" if record.status == "failed" else "excluded"
    return Excluded(id_, id_, record.file, record.note, status, enclosed=record.enclosed)


def _own_note(record: Record) -> str:
    return _BESIDE_THE_COHORT.sub("", record.note).removeprefix("; ")


def _registered(study: Study, number: int) -> Registered:
    id_, whole = study.ids[number], study.whole.records[number]
    groomed, matches, files = {}, {}, {}
    complex_note = whole.note
    for name, item in study.objects.items():
        record, points = item.records[number], item.points[number]
        finding = Finding(_own_note(record), record.status == "repaired", is_suspect=SUSPECTED_CUT in record.note)
        groomed[name] = Groomed(
            item.atlas.shape(points, whole.mirrored),
            resolution=0.0,
            enclosed=np.nan if record.enclosed is None else record.enclosed,
            findings=(finding,),
            spacing=record.resolution,
            region_share=record.region_share,
        )
        matches[name] = RegisteredObject(
            points,
            gap=None if record.mean_gap is None else Gap(record.mean_gap, record.largest_gap or 0.0, 0.0),
            moved_by_images=record.moved_by_images,
            partners=None if item.partners is None else item.partners[number],
            pose_probability=record.pose_probability,
        )
        files[name] = record.file
        if record.note:
            complex_note = complex_note.removeprefix(f"{name}: {record.note}").removeprefix("; ")
    rotation = study.transforms[id_].rotation
    runner_up = study.runners_up.get(id_)
    return Registered(
        Subject(id_, id_, files, groomed, whole.coordinates or study.space, is_instance=study.has_instances),
        rotation.T,
        matches,
        [_own_note(replace(whole, note=complex_note))] if study.complex else [],
        whole.pose_probability,
        None if runner_up is None else replace(runner_up, rotation=rotation @ runner_up.rotation.T),
    )


def _worst_parts(record: Record) -> WorstParts | None:
    """Returns the sizes of a medial fit's worst parts, if they were stored. Their places stay in the record's note."""
    return None if record.medial_missed is None else WorstParts(record.medial_missed, record.medial_overshot or 0.0)


def _figures(study: Study, number: int) -> Figures:
    return {
        name: MedialFit(
            item.medial.tree(number),
            item.records[number].medial_error or 0.0,
            item.medial.displacements[number],
            _worst_parts(item.records[number]),
        )
        for name, item in study.objects.items()
        if item.medial
    }
