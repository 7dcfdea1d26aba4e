"""The one way that registered subjects become a study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import floor
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd

from morphfield.analysis.quality import FLOATING, LARGE_GAP, POOR_FIT
from morphfield.cohort.verdict import Verdict
from morphfield.correspondence.atlas import Registered
from morphfield.correspondence.poses.decision import IN_DOUBT, OTHER_HAND
from morphfield.covariates.persons import NOBODY
from morphfield.covariates.table import apart_from
from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Excluded
from morphfield.medial.atoms import Atoms
from morphfield.medial.subject_fit import MedialFit
from morphfield.models.arrangement import Arrangement
from morphfield.study.canvas import Canvas
from morphfield.study.corrections import Corrections
from morphfield.study.marked import Marked
from morphfield.study.parts import Modelled, Provenance, StudyObject
from morphfield.study.postures import without_notes_of_turns
from morphfield.study.records import (
    FEWER_SCORES,
    MANY_INSTANCES,
    MOST_SCORES,
    Record,
    move_columns,
    record_table,
    score_table,
)
from morphfield.study.study import Study
from morphfield.study.subject_findings import departure_in_words
from morphfield.study.tubes import lack_note
from morphfield.wording import spelled

Figures: TypeAlias = Mapping[str, MedialFit]
"""One subject's medial model of each object, in its own space; empty unless the study is medial."""

# A subject is flagged from this error on, which is a Dice overlap of about 0.88.
POOR_MEDIAL_FIT = 0.12


def assemble(
    models: Study,
    registered: Sequence[Registered],
    figures: Sequence[Figures],
    excluded: Sequence[Excluded],
    covariates: pd.DataFrame,
    doubted: Mapping[str, str],
    verdicts: Sequence[Verdict] | None,
) -> Study:
    """Returns a study of these subjects under those `models`.

    If the models have no subjects yet, these are the ones that they were made from, and are judged against each other.
    `doubted` has what was found of those that the user included. Fragments have no `verdicts`. A subject whose verdict
    is an error is only shown, as `failed`.
    """
    ids = tuple(registration.subject.id for registration in registered)
    members = not models.ids
    registered = list(map(without_notes_of_turns, registered)) if models.posture else registered
    objects = {
        name: _assembled_object(name, item, registered, figures, members) for name, item in models.objects.items()
    }
    points = np.hstack([item.modelled_points for item in objects.values()])
    hands = [registration.mirrored for registration in registered]
    points = models.posture.posed(points, hands) if models.posture else points
    transforms = dict(zip(ids, map(models.model.transform_to, points, hands), strict=True))
    study = replace(
        models,
        objects=objects,
        provenance=models.provenance if members else Provenance(working_folder=str(Path.cwd())),
        ids=ids,
        transforms=transforms,
        runners_up={
            id_: replace(registration.runner_up, rotation=registration.runner_up.rotation.T @ transforms[id_].rotation)
            for id_, registration in zip(ids, registered, strict=True)
            if registration.runner_up
        },
        excluded={subject.id: Record.of_excluded(subject) for subject in excluded},
        doubted={id_: spelled(cause) for id_, cause in doubted.items() if id_ in ids},
        outside_modes=tuple(
            id_ for id_, verdict in zip(ids, verdicts or (), strict=False) if members and not verdict.shapes_the_modes
        ),
        corrections=Corrections(),
        marked=Marked(),
        missing_words={},
        shared=None,
        measures={},
        stored_values={},
        maps={
            key: np.array(
                [
                    np.concatenate([match.maps[key] for match in registration.objects.values()])
                    for registration in registered
                ]
            )
            for key in next(iter(registered[0].objects.values())).maps
        },
    )
    if models.complex:
        records = [
            _complex_record({name: item.records[k] for name, item in objects.items()}, registration)
            for k, registration in enumerate(registered)
        ]
        study = replace(
            study,
            complex=replace(
                _with_measurements(models.complex, points, records, members), table=_object_table(study, points)
            ),
        )
    records = list(study.whole.records)
    if verdicts is not None:
        records = [_record_with_verdict(study, *row) for row in zip(ids, records, verdicts, strict=True)]
    if study.complex:
        study = replace(study, complex=replace(study.complex, records=tuple(records)))
    else:
        study = replace(study, objects={name: replace(item, records=tuple(records)) for name, item in objects.items()})
    return with_covariates(study, covariates.loc[sorted([*ids, *study.excluded])]).with_members()


def _record_with_verdict(study: Study, id_: str, record: Record, verdict: Verdict) -> Record:
    """Returns the record with the verdict's score, status and notes."""
    departure = None if verdict.error else verdict.departure
    record = replace(record, outlier=departure is not None, outlier_score=round(verdict.score, 3)).noting(
        *verdict.notes
    )
    if verdict.error:
        return replace(record, status="failed").noting(f"{verdict.error}; if it is right, pass it with `include`")
    if departure:
        return record.noting(departure_in_words(Canvas.of(study), departure, id_ in study.outside_modes))
    return record.noting(f"kept against the verdict that it {study.doubted[id_]}" if id_ in study.doubted else "")


def _rounded_down(probability: float | None) -> float | None:
    """Returns the probability rounded down to three places, so that no doubted subject shows as 0.9."""
    return None if probability is None else floor(1000 * probability + 1e-6) / 1000


def _complex_record(objects: Mapping[str, Record], registered: Registered) -> Record:
    """Returns a complex's record, whose pose is as sure as the least sure of the whole's and the objects'."""
    record = Record.of_complex(objects).noting(*registered.notes)
    known = [
        probability
        for probability in (record.pose_probability, _rounded_down(registered.pose_probability))
        if probability is not None
    ]
    return replace(record, pose_probability=min(known, default=None))


def with_covariates(study: Study, covariates: pd.DataFrame) -> Study:
    """Returns the study with these covariates, renamed where it has a column of the same name."""
    taken = {"id", *replace(study, covariates=covariates[[]]).subjects}
    renamed = apart_from(covariates, taken).rename_axis("id")
    person = (dict(zip(covariates, renamed, strict=True)) | {NOBODY: NOBODY}).get(study.settings.person)
    return replace(study, covariates=renamed, settings=replace(study.settings, person=person))


M = TypeVar("M", bound=Modelled)


def _with_measurements(part: M, points: FloatArray, records: Sequence[Record], members: bool) -> M:
    """Returns the part with each subject's size, distance from the mean and mode scores."""
    model = part.model
    is_many = isinstance(part, StudyObject) and part.grooming.instances and len(points) > MANY_INSTANCES
    aligned = np.array(
        [
            model.superimpose(subject_points, record.mirrored)
            for subject_points, record in zip(points, records, strict=True)
        ]
    )
    rows = zip(records, rms_radius(points).tolist(), lengths(aligned - model.mean).mean(axis=1).tolist(), strict=True)
    return replace(
        part,
        records=tuple(replace(record, size=size, from_mean=distance) for record, size, distance in rows),
        scores=model.gaussian.truncate(FEWER_SCORES if is_many else MOST_SCORES).project(
            aligned.reshape(len(aligned), -1)
        ),
        diagnostics=part.diagnostics if members else None,
    )


def _assembled_object(
    name: str, item: StudyObject, registered: Sequence[Registered], figures: Sequence[Figures], members: bool
) -> StudyObject:
    """Returns the object with every subject's points, record and medial fit."""
    records = []
    points = np.array([registration.objects[name].points for registration in registered])
    for registration, fits in zip(registered, figures, strict=True):
        match = registration.objects[name]
        fit = fits.get(name)
        record = replace(
            Record.of_object(registration.subject, name),
            mirrored=registration.mirrored,
            moved_by_images=match.moved_by_images,
            pose_probability=_rounded_down(match.pose_probability),
        )
        if match.gap:
            record = replace(record, mean_gap=match.gap.mean, largest_gap=match.gap.largest)
            record = record.noting(FLOATING if match.gap.floats else "")
        notes = [note for note in match.notes if not (item.grooming.instances and note in {IN_DOUBT, OTHER_HAND})]
        if fit and fit.worst:
            record = replace(record, medial_missed=fit.worst.missed, medial_overshot=fit.worst.overshot)
            notes += fit.worst.notes
        records.append(
            replace(record, medial_error=fit.error if fit else None).noting(*notes, _medial_note(fit) if fit else "")
        )
    partners = [registration.objects[name].partners for registration in registered]
    item = replace(item, points=points, partners=None if partners[0] is None else np.array(partners))
    item = _with_measurements(item, item.modelled_points, records, members)
    poor = item.gap_scores > 1 if members else item.column("mean_gap") > LARGE_GAP * item.column("size")
    records = [
        record.noting(POOR_FIT) if is_poor else record for record, is_poor in zip(item.records, poor, strict=True)
    ]
    item = replace(item, records=tuple(records))
    if item.medial is None:
        return item
    atoms = Atoms.stack([fits[name].tree.atoms for fits in figures])
    heights = np.array([fits[name].displacements for fits in figures])
    return replace(item, medial=replace(item.medial, atoms=atoms, displacements=heights))


def _medial_note(fit: MedialFit) -> str:
    """Returns what is wrong with a medial fit, or an empty string."""
    if fit.lacking:
        return "; ".join(map(lack_note, fit.lacking))
    if not fit.tree.is_legal:
        return "its medial figure has a folded sheet or crossing spokes; refit it without `method='given'`"
    return f"its medial model fits it badly (error {fit.error:.2f})" if fit.error > POOR_MEDIAL_FIT else ""


def _object_table(study: Study, modelled: FloatArray) -> pd.DataFrame:
    """Returns a row for each object of each subject: its similarity relative to the complex's, and its shape."""
    means = list(study.by_object(study.model.mean).values())
    dim = study.dim
    arrangement = Arrangement.of(means)
    residues = []
    for id_, points in zip(study.ids, modelled, strict=True):
        pairs = zip(means, study.by_object(points).values(), strict=True)
        residues.append(
            arrangement.split([Similarity.between(*pair, study.transforms[id_].mirrored) for pair in pairs])[1]
        )
    moves = np.array(residues)
    moves[..., :dim] *= arrangement.radii[:, None]
    moves[..., dim:-1] = np.degrees(moves[..., dim:-1])
    rows = {
        name: pd.DataFrame(moves[:, number], study.ids, move_columns(dim)).join(
            [record_table(dict(zip(study.ids, item.records, strict=True)), dim), score_table(item.scores, study.ids)]
        )
        for number, (name, item) in enumerate(study.objects.items())
    }
    return pd.concat(rows, names=["object", "id"]).swaplevel().loc[list(study.ids)]
