"""Posing and registering a subject afresh from what the user states of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from morphfield.cohort.landmarks import moved_onto
from morphfield.correspondence.atlas import Atlas, NamedPlaces, Registered
from morphfield.correspondence.learning import PINNED
from morphfield.correspondence.symmetry import register_both_ways
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Subject
from morphfield.options.groups import PoseRule
from morphfield.study.corrections import Correction
from morphfield.study.study import Study
from morphfield.wording import counted


@dataclass(frozen=True)
class Corrector:
    """Registers any subject to a study's atlas, and follows its correction if it has one."""

    atlas: Atlas
    rule: PoseRule
    corrections: Mapping[str, Correction]  # by id; only those that guide the match
    to_atlas: FloatArray  # (dim, dim): from the model's frame to the one in which poses are searched

    @classmethod
    def of(cls, study: Study) -> Corrector:
        atlas = study.modelled_subjects.atlas
        guiding = {id_: stated for id_, stated in study.corrections.subjects.items() if stated.guides_the_match}
        return cls(atlas, study.settings.pose, guiding, Similarity.between(study.model.mean, atlas.points).rotation)

    def __call__(self, subject: Subject) -> Registered:
        correction = self.corrections.get(subject.id)
        if correction is None:
            return register_both_ways(self.atlas, self.rule, subject)
        mirrored = correction.mirrored
        if correction.pose is not None:
            mirrored = bool(np.linalg.det(correction.pose) < 0)
        subject = subject if mirrored is None else replace(subject, mirrored=mirrored)
        atlas, places = self._pinned(subject, correction.pins or {})
        # As many pins as dimensions fix a pose by themselves.
        is_posed = correction.pose is not None and len(correction.pins or ()) < subject.dim
        pose = self.to_atlas @ correction.pose.T if is_posed and correction.pose is not None else None
        try:
            registered = register_both_ways(atlas, self.rule, subject, places, pose)
        except InputError as error:
            raise InputError(f"the pins of {subject.id} cannot be met: {error}") from None
        return _with_correction_noted(registered, correction, places)

    def _pinned(self, subject: Subject, pins: Mapping[int, FloatArray]) -> tuple[Atlas, NamedPlaces]:
        """Returns the atlas with the pinned points as its anchors, and the subject's place for each."""
        objects, places, first = {}, {}, 0
        for name, object_atlas in self.atlas.objects.items():
            count = len(object_atlas.template.points)
            anchors = {str(point): point - first for point in pins if first <= point < first + count}
            stated = np.array([pins[int(point)] for point in anchors]) * subject.coordinates.scale
            if anchors:
                stated = moved_onto(subject.shapes[name], stated, "the pin of point", list(anchors), subject.id)
            objects[name], places[name] = (
                replace(object_atlas, anchors=anchors),
                dict(zip(anchors, stated, strict=True)),
            )
            first += count
        return replace(self.atlas, objects=objects), places


def _with_correction_noted(registered: Registered, correction: Correction, places: NamedPlaces) -> Registered:
    """Returns the subject with a note of what was stated, and of each pin that its point does not reach."""
    stated = {
        "its hand": correction.mirrored is not None,
        "its pose": correction.pose is not None,
        counted(len(correction.pins or ()), "pin"): bool(correction.pins),
    }
    notes = ["was corrected with " + " and ".join(words for words, applies in stated.items() if applies)]
    points = np.vstack([match.points for match in registered.objects.values()])
    for object_places in places.values():
        for point, place in object_places.items():
            if (miss := np.linalg.norm(points[int(point)] - place)) > 5 * PINNED * rms_radius(points):
                notes.append(f"point {point} stops {miss:.2g} short of its pin, to avoid a fold, so check the pins")
    if len(registered.objects) > 1:
        return replace(registered, notes=(*registered.notes, *notes))
    objects = {name: replace(match, notes=(*match.notes, *notes)) for name, match in registered.objects.items()}
    return replace(registered, objects=objects)
