"""The one way that registered subjects become a study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import floor
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd

from morphfield.analysis.quality import LARGE_GAP, POOR_FIT
from morphfield.cohort.verdict import Verdict
from morphfield.correspondence.atlas import Registered
from morphfield.covariates.persons import NOBODY
from morphfield.covariates.table import apart_from
from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Excluded
from morphfield.medial.atoms import Atoms
from morphfield.medial.cohort import MedialFit
from morphfield.models.arrangement import Arrangement
from morphfield.study.canvas import Canvas
from morphfield.study.findings import departure_in_words
from morphfield.study.parts import Modelled, Provenance, StudyObject
from morphfield.study.records import MOST_SCORES, Record, move_columns, record_table, score_table
from morphfield.study.study import Study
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
    """A study of these subjects, under those `models`.

    If the models have no subjects yet, these are the ones that they were made from, and are judged against each other.
    `doubted` has what was found of those that the user included. Fragments have no `verdicts`. A subject whose verdict
    is an error is only shown, as `failed`.
    """
    ids, members = tuple(each.subject.id for each in registered), not models.ids
    objects = {name: _object(name, item, registered, figures, members) for name, item in models.objects.items()}
    points, hands = (
        np.hstack([item.modelled_points for item in objects.values()]),
        [each.mirrored for each in registered],
    )
    transforms = dict(zip(ids, map(models.model.transform_to, points, hands), strict=True))
    study = replace(
        models,
        objects=objects,
        provenance=models.provenance if members else Provenance(),
        ids=ids,
        transforms=transforms,
        runners_up={
            id_: replace(each.runner_up, rotation=each.runner_up.rotation.T @ transforms[id_].rotation)
            for id_, each in zip(ids, registered, strict=True)
            if each.runner_up
        },
        excluded={each.id: Record.of_excluded(each) for each in excluded},
        doubted={id_: spelled(cause) for id_, cause in doubted.items() if id_ in ids},
        outside_modes=tuple(
            id_ for id_, verdict in zip(ids, verdicts or (), strict=False) if members and not verdict.shapes_the_modes
        ),
        missing_words={},
        measures={},
        maps={
            key: np.array([np.concatenate([own.maps[key] for own in each.objects.values()]) for each in registered])
            for key in next(iter(registered[0].objects.values())).maps
        },
    )
    if models.complex:
        records = [
            _complex_record({name: item.records[k] for name, item in objects.items()}, each)
            for k, each in enumerate(registered)
        ]
        study = replace(
            study, complex=replace(_measured(models.complex, points, records, members), table=_object_table(study))
        )
    records = list(study.whole.records)
    if verdicts is not None:
        records = [_judged(study, *row) for row in zip(ids, records, verdicts, strict=True)]
    if study.complex:
        study = replace(study, complex=replace(study.complex, records=tuple(records)))
    else:
        study = replace(study, objects={name: replace(own, records=tuple(records)) for name, own in objects.items()})
    return with_covariates(study, covariates.loc[sorted([*ids, *study.excluded])]).with_members()


def _judged(study: Study, id_: str, record: Record, verdict: Verdict) -> Record:
    departure = None if verdict.error else verdict.departure
    record = replace(record, outlier=departure is not None, outlier_score=round(verdict.score, 3)).noting(
        *verdict.notes
    )
    if verdict.error:
        return replace(record, status="failed").noting(f"{verdict.error}; if it is right, pass it with `include`")
    if departure:
        return record.noting(departure_in_words(Canvas.of(study), departure, id_ in study.outside_modes))
    return record.noting(f"kept against the verdict that it {study.doubted[id_]}" if id_ in study.doubted else "")


def _rounded(probability: float | None) -> float | None:
    """Down, so that nobody who is doubted shows as 0.9."""
    return None if probability is None else floor(1000 * probability + 1e-6) / 1000


def _complex_record(objects: Mapping[str, Record], registered: Registered) -> Record:
    """Its pose is as sure as the least sure of the whole's and the objects'."""
    record = Record.of_complex(objects).noting(*registered.notes)
    known = [each for each in (record.pose_probability, _rounded(registered.pose_probability)) if each is not None]
    return replace(record, pose_probability=min(known, default=None))


def with_covariates(study: Study, covariates: pd.DataFrame) -> Study:
    """Under names that none of the study's own columns has."""
    taken = {"id", *replace(study, covariates=covariates[[]]).subjects}
    renamed = apart_from(covariates, taken).rename_axis("id")
    person = (dict(zip(covariates, renamed, strict=True)) | {NOBODY: NOBODY}).get(study.settings.person)
    return replace(study, covariates=renamed, settings=replace(study.settings, person=person))


M = TypeVar("M", bound=Modelled)


def _measured(part: M, points: FloatArray, records: Sequence[Record], members: bool) -> M:
    model = part.model
    aligned = np.array([model.superimpose(own, record.mirrored) for own, record in zip(points, records, strict=True)])
    rows = zip(records, rms_radius(points).tolist(), lengths(aligned - model.mean).mean(axis=1).tolist(), strict=True)
    return replace(
        part,
        records=tuple(replace(record, size=size, from_mean=distance) for record, size, distance in rows),
        scores=model.gaussian.truncate(MOST_SCORES).project(aligned.reshape(len(aligned), -1)),
        diagnostics=part.diagnostics if members else None,
    )


def _object(
    name: str, item: StudyObject, registered: Sequence[Registered], figures: Sequence[Figures], members: bool
) -> StudyObject:
    records, points = [], np.array([each.objects[name].points for each in registered])
    for each, fits in zip(registered, figures, strict=True):
        own, fit = each.objects[name], fits.get(name)
        record = replace(
            Record.of_object(each.subject, name),
            mirrored=each.mirrored,
            moved_by_images=own.moved_by_images,
            pose_probability=_rounded(own.pose_probability),
        )
        if own.gap:
            record = replace(record, mean_gap=own.gap.mean, largest_gap=own.gap.largest)
        records.append(
            replace(record, medial_error=fit.error if fit else None).noting(
                *own.notes, _medial_note(fit) if fit else ""
            )
        )
    partners = [each.objects[name].partners for each in registered]
    item = replace(item, points=points, partners=None if partners[0] is None else np.array(partners))
    item = _measured(item, item.modelled_points, records, members)
    poor = item.gap_scores > 1 if members else item.column("mean_gap") > LARGE_GAP * item.column("size")
    records = [
        record.noting(POOR_FIT) if is_poor else record for record, is_poor in zip(item.records, poor, strict=True)
    ]
    item = replace(item, records=tuple(records))
    if item.medial is None:
        return item
    atoms, heights = (
        Atoms.stack([f[name].tree.atoms for f in figures]),
        np.array([f[name].displacements for f in figures]),
    )
    return replace(item, medial=replace(item.medial, atoms=atoms, displacements=heights))


def _medial_note(fit: MedialFit) -> str:
    if not fit.tree.is_legal:
        return "its medial figure has a folded sheet or crossing spokes; refit it without `method='given'`"
    return f"its medial model fits it badly (error {fit.error:.2f})" if fit.error > POOR_MEDIAL_FIT else ""


def _object_table(study: Study) -> pd.DataFrame:
    """A row for each object of each subject: its similarity relative to the complex's, and its own shape."""
    means, dim = list(study.by_object(study.model.mean).values()), study.dim
    arrangement, residues = Arrangement.of(means), []
    for id_, own in study.points.items():
        pairs = zip(means, study.by_object(own).values(), strict=True)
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
