"""Making a study's models again, from other subjects in the same correspondence."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from morphfield.building.medial import LearnedFigure
from morphfield.building.membership import as_included
from morphfield.building.models import modelled
from morphfield.building.multiscale import with_multiscale
from morphfield.building.posture import posture_among
from morphfield.building.updating.members import Member
from morphfield.cohort.intake import Admission
from morphfield.cohort.prepare import Rules
from morphfield.cohort.verdict import verdicts_on
from morphfield.correspondence.learning import Learned, LearnedObject
from morphfield.grooming.subject import Excluded
from morphfield.study.assembly import assemble
from morphfield.study.study import Study
from morphfield.work import Map


def remodelled(
    study: Study,
    members: Sequence[Member],
    excluded: Sequence[Excluded],
    include: Collection[str],
    doubted: Mapping[str, str],
    rules: Rules,
    map_: Map,
) -> Study:
    """Returns the study with models of these `members`, in its own frame and with its modes' signs.

    Outliers are judged afresh, since the cohort has changed, but nobody is found to be an error here.
    """
    registered, figures = [member.registered for member in members], [member.figures for member in members]
    atlases = {name: item.atlas for name, item in study.objects.items()}
    admission = Admission(include=include, doubted=dict(doubted))
    posture = posture_among(registered, atlases, study.settings.posture, study.posture)
    verdicts = verdicts_on(registered, atlases, posture)
    verdicts = [replace(verdict, defect="", wrong_unit="", failure="") for verdict in verdicts]
    verdicts = as_included(registered, verdicts, admission)
    in_modes = [verdict.shapes_the_modes for verdict in verdicts]
    objects, medial = {}, {}
    for name, item in study.objects.items():
        assert item.diagnostics
        objects[name] = LearnedObject(
            item.atlas, item.diagnostics.costs, np.zeros(0), item.diagnostics.images_used, None
        )
        if item.medial:
            grid_errors, note = item.diagnostics.grid_errors, item.diagnostics.medial_note
            medial[name] = LearnedFigure(item.medial.reference, item.model.mean, grid_errors, note)
    models = modelled(
        study.settings,
        rules,
        Learned(objects, registered, study.shared_pose),
        medial,
        list(compress(registered, in_modes)),
        list(compress(figures, in_modes)),
        study.neighbours,
        posture,
        True,
        map_,
        earlier=study,
    )
    learned_on = study.provenance.learned_on or len(study.ids)
    models = replace(
        models,
        space=study.space,
        is_paired=study.is_paired,
        appearance=study.appearance,
        annotations=study.annotations,
        provenance=replace(study.provenance, learned_on=learned_on if learned_on != len(members) else None),
    )
    updated = assemble(models, registered, figures, excluded, study.covariates, admission.doubted, verdicts)
    updated = replace(updated, corrections=study.corrections, marked=study.marked, missing_words=study.missing_words)
    return with_multiscale(updated, map_) if updated.is_medial else updated
