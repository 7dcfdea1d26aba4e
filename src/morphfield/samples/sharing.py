"""Making a model that can be shared: a study's mean, the modes that hide its members, and aggregates for the rest.

Every part is built afresh from named fields, so that a field which a study gains later is not shared by accident.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from morphfield.analysis.membership import HIGHEST_AUC, MOST_INDIVIDUALS, Exposure
from morphfield.analysis.typicality import Ranks, joint_scores
from morphfield.cohort.source import SIDES
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, evenly_chosen
from morphfield.models.placing import OtherSide, Poses
from morphfield.models.point_model import PointModel
from morphfield.models.remainder import Remainder, Waves
from morphfield.options.groups import Names
from morphfield.samples.shared_norms import shareable_cohort
from morphfield.samples.shared_parts import (
    rounded,
    shared_appearance,
    shared_multiscale,
    shared_neighbours,
    shared_object,
    shared_posture,
    shared_settings,
)
from morphfield.study.parts import Complex, Provenance
from morphfield.study.shared import FEWEST_INDIVIDUALS, Aggregates
from morphfield.study.stand_ins import among_stand_ins, waves_of
from morphfield.study.study import Study
from morphfield.study.unusualness import JOINED_LEVELS, JOINT, scores_beside_stand_ins
from morphfield.wording import counted, log

FOLDS = 10


def shared_model(whole: Study, adjust: Names = (), site: str | None = None, categorical: Names = ()) -> Study:
    """Returns a study with the models of this one, its norms for any covariates or site, and none of its subjects."""
    if whole.maps:
        raise InputError("these are subjects that were fitted to another study; share that study's model instead")
    study = whole.modelled_subjects
    persons = pd.factorize(study.covariates.subject[list(study.ids)])[0] if study.is_paired else study.persons
    persons = min(persons, study.persons, key=np.max)
    if (individuals := int(persons.max()) + 1) < FEWEST_INDIVIDUALS:
        raise InputError(
            f"the model is of {counted(individuals, 'individual')}, and a mean of under {FEWEST_INDIVIDUALS} shows too "
            "much of each; add subjects with morphfield update before you share it"
        )
    cohort = shareable_cohort(study, adjust, site, categorical) if adjust or site else None
    parts = [(item.model, item.modelled_points) for item in study.objects.values()]
    parts += [(study.model, study.modelled_points)] if study.complex else []
    aligned = [np.array(list(map(model.superimpose, points, study.mirrored))) for model, points in parts]
    exposures = [Exposure.of(points.reshape(len(points), -1), persons) for points in aligned]
    judged = [*exposures, Exposure.together(exposures)]
    modes = min(study.model.gaussian.rank, *(exposure.hiding_modes for exposure in judged))
    auc = max(float(exposure.aucs[modes]) for exposure in judged)
    is_updated = bool(study.provenance.updates or whole.outside_modes)
    shared = Study(
        study.space,
        shared_settings(study),
        {
            name: shared_object(item, modes, is_updated, len(persons) / individuals)
            for name, item in study.objects.items()
        },
        study.complex
        and Complex(
            model=study.model.truncate(modes),
            neighbours=shared_neighbours(study.neighbours),
            shared_pose=study.shared_pose,
            posture=shared_posture(study),
        ),
        study.is_paired,
        shared_multiscale(study, persons) if study.is_medial else None,
        shared_appearance(study, len(persons) / individuals),
        study.annotations.without_values(),
        Provenance(),
    )
    # What the modes leave of a newcomer is more than what they leave of a member.
    growth = np.sqrt(exposures[-1].held_out[:, modes].mean() / exposures[-1].as_member[:, modes].mean())
    waves = waves_of(shared)
    firsts = [k for k, id_ in enumerate(study.ids) if not study.is_paired or id_.endswith(SIDES[0])]
    other_side = _other_side(study)
    posed = firsts if other_side else slice(None)
    aggregates = Aggregates(
        len(study.ids),
        individuals,
        round(auc, 3),
        round(float(study.model.variance_shares[:modes].sum()), 3),
        rounded(np.exp(np.log(list(study.scales.values())).mean())),
        Remainder.of(growth * _residuals(shared.model, aligned[-1]), waves),
        Poses.of(np.array([transform.rotation for transform in study.transforms.values()])[posed], persons[posed]),
        other_side,
    )
    aggregates = replace(aggregates, ranks=_held_out_ranks(study, shared, aggregates, persons, waves, growth))
    if cohort:
        norms = cohort.norms(modes)
        adjusted = cohort.without_sites(norms, modes, keep_covariates=False)
        ranks = _held_out_ranks(study, shared, aggregates, persons, waves, growth, adjusted)
        aggregates = replace(aggregates, norms=replace(norms, ranks=ranks))
    _say_what_is_kept(aggregates, modes)
    pooled = {name: held.pooled(study.ids, persons, FEWEST_INDIVIDUALS) for name, held in study.stored_values.items()}
    shared = replace(shared, stored_values=pooled)
    return replace(shared, shared=aggregates)


def _residuals(model: PointModel, aligned: FloatArray) -> FloatArray:
    """Returns what the model's modes leave of superimposed points (subjects, points, dim)."""
    return aligned - model.instance(model.gaussian.project(aligned.reshape(len(aligned), -1)))


def _other_side(study: Study) -> OtherSide | None:
    """Returns how the sides of a pair go together, or None unless the study has enough whole pairs."""
    owners = study.covariates.subject.unique() if study.is_paired else []
    pairs = [[f"{owner}_{side}" for side in SIDES] for owner in owners]
    pairs = [pair for pair in pairs if all(id_ in study.transforms for id_ in pair)]
    if 2 * len(pairs) < FEWEST_INDIVIDUALS:
        return None
    points = np.array([[study.points[id_] for id_ in pair] for pair in pairs])
    return OtherSide.of(study.model.mean, points, [[study.transforms[id_] for id_ in pair] for pair in pairs])


def _held_out_ranks(
    study: Study,
    shared: Study,
    aggregates: Aggregates,
    persons: IntArray,
    waves: Waves,
    growth: float,
    adjusted: Study | None = None,
) -> dict[str, Ranks]:
    """Returns the ranks of each level's scores, when individuals are judged by a shared model of the others.

    `adjusted` has the same subjects as they are to be judged, if that is not as they are.
    """
    chosen = evenly_chosen(int(persons.max()) + 1, MOST_INDIVIDUALS)
    folds = np.where(np.isin(persons, chosen), np.searchsorted(chosen, persons) % FOLDS, -1)
    held_out, scores = [], []
    for fold in range(FOLDS):
        rows, others = np.flatnonzero(folds == fold), np.flatnonzero((folds != fold) & (folds >= 0))
        moves = {k: study.transforms[study.ids[k]] for k in others}
        forms = np.array([move.scale * move.inverse()(study.modelled_points[k]) for k, move in moves.items()])
        model = PointModel.fit(forms, study.model.cells, study.model.size is None).truncate(shared.model.gaussian.rank)
        remainder = Remainder.of(growth * _residuals(model, model.superimpose(forms)), waves)
        stand_ins = among_stand_ins(shared, model, replace(aggregates, remainder=remainder), waves)
        scores.append(scores_beside_stand_ins(stand_ins, (adjusted or study).of_subjects(rows.tolist())))
        held_out.append(rows)
    by_level = {level: np.concatenate([of_fold[level] for of_fold in scores]) for level in scores[0]}
    # A member is nearer to the mean medial model than it would be to that of the others.
    shrinkage = 1 - 1 / aggregates.individuals
    by_level |= {level: values / shrinkage for level, values in by_level.items() if level not in JOINED_LEVELS}
    judged = persons[np.concatenate(held_out)]
    ranks = {level: Ranks.of(values, judged).pooled(judged) for level, values in by_level.items()}
    joined = [level for level in JOINED_LEVELS if level in ranks]
    joint = joint_scores([by_level[level] for level in joined], [ranks[level].middle_and_high for level in joined])
    return {JOINT: Ranks.of(joint, judged).pooled(judged)} | ranks


def _say_what_is_kept(aggregates: Aggregates, modes: int) -> None:
    log.info(
        "kept %s, with %.0f%% of the variance; the AUC of telling a member by the residual is about %.2f",
        counted(modes, "mode"),
        100 * aggregates.variance_kept,
        aggregates.membership_auc,
    )
    if not modes:
        log.warning("even one mode would show who is a member, so only the mean is kept; more individuals allow more")
    if aggregates.membership_auc > HIGHEST_AUC:
        log.warning("members are noticeably nearer to the mean than others are; read docs/reference/sharing.md first")
