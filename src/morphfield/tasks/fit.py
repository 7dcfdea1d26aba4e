"""Fitting new subjects, whole or in part, to a study."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd

from morphfield.cohort.intake import Admission, included
from morphfield.cohort.verdict import with_trust_noted
from morphfield.correspondence.atlas import Registered
from morphfield.correspondence.symmetry import register_both_ways
from morphfield.covariates.acquisition import RESOLUTION
from morphfield.covariates.selection import column_of, several
from morphfield.covariates.variables import SIZE_COLUMNS
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import even_subset
from morphfield.grooming.subject import Excluded, Subject
from morphfield.io.folder import checked_output
from morphfield.options.declaration import task
from morphfield.options.groups import FitOptions, PoseRule
from morphfield.pipeline.building import MOST_LEARNED
from morphfield.pipeline.completion import Completer, NamedPoints
from morphfield.pipeline.judging import adjusting_design, judged, verdicts_on
from morphfield.pipeline.medial import MedialFitter
from morphfield.pipeline.placing import marked_subjects
from morphfield.pipeline.registering import Registrar, enrolled_like, held_inputs, mirror_rule
from morphfield.pipeline.telling import say_what_was_found
from morphfield.regions.cuts import WITNESSES
from morphfield.report.fit import fit_page
from morphfield.storage.model_file import MODEL_FILE, opened, write_model_file
from morphfield.storage.results import result_folder, summary_of, write_subjects
from morphfield.study.assembly import assemble
from morphfield.study.study import Study
from morphfield.wording import listed, log


@task(FitOptions)
def fit(options: FitOptions) -> Study:
    """Brings new subjects into a study's correspondence, and says how typical each is. The study is not changed.

    `inputs` is as in `build`. The result is a `Study` of the new subjects under the same model, with values at their
    points in `maps`.
    """
    study, admission = opened(options.study), Admission(options.strict, fewest=1)
    enrolment, rules = enrolled_like(study, options.inputs, options)
    include = included(enrolment.sources, options.include)
    design = adjusting_design(study, options.adjust, options.categorical)
    for name in set(design.variables) - {*SIZE_COLUMNS, "mirrored", RESOLUTION}:
        column_of(enrolment.covariates, name, "`adjust`")
    folder, atlases = (
        checked_output(options.output, "fit", enrolment.files),
        {k: o.atlas for k, o in study.objects.items()},
    )
    if options.partial:
        rules = replace(
            rules, groomings={k: replace(each, as_given=False, fragment=True) for k, each in rules.groomings.items()}
        )
    elif enrolment.images is not None and any(atlas.features for atlas in atlases.values()):
        enrolment, rules = enrolment.with_images(), replace(rules, images=True)
    rule = options.pose or study.settings.pose
    sources, holds_inputs = enrolment.sources, len(enrolment.sources) <= MOST_LEARNED
    witnesses = [
        study.shapes_of(study.points[k], study.transforms[k].mirrored) for k in even_subset(study.ids, WITNESSES)
    ]
    with Runner(options.jobs, options.progress, options.scheduler, folder) as runner:
        registrar = Registrar.of(
            rules,
            atlases,
            _registering(study, rule, options, enrolment.covariates, runner),
            MedialFitter.of(study),
            witnesses,
        )
        registered, figures = registrar.everyone("Fitting", sources, holds_inputs, admission, runner)
        if not options.partial:
            registered = with_trust_noted(registered, atlases, {name: o.points for name, o in study.objects.items()})
        if study.has_size and any(each.subject.coordinates.unit != study.space.unit for each in registered):
            log.warning("the new subjects' unit is taken to be the study's (%s)", study.space.unit)
        settings = replace(study.settings, pose=rule, mirror=mirror_rule(study, options.mirror))
        doubted, failed = ({}, {}) if options.partial else verdicts_on(study, registered, include)
        if failed and options.strict:
            raise InputError(
                f"with `strict=True` every subject must be usable, and {min(failed)} {failed[min(failed)]}"
            )
        new = assemble(
            replace(study, settings=settings),
            registered,
            figures,
            admission.excluded,
            enrolment.covariates,
            doubted,
            failed,
        )
        say_what_was_found(new, registered, admission)
        new = judged(study, new, design, is_whole=not options.partial)
        if folder is not None:
            page = fit_page(
                new,
                several(options.adjust),
                held_inputs(registered) if holds_inputs else partial(registrar.inputs, sources, runner),
            )
            summary = summary_of(
                new.summary["settings"] | {"partial": options.partial, "adjust": several(options.adjust)},
                subjects=new.counts,
                **study.verdicts,
            )
            with result_folder(folder, "fit", summary, page) as staging:
                write_subjects(staging, new)
                write_model_file(staging / MODEL_FILE, new)
    return new


def _registering(
    study: Study, rule: PoseRule, options: FitOptions, new: pd.DataFrame, runner: Runner
) -> Callable[[Subject], Registered | Excluded]:
    if not options.partial:
        if options.landmarks is not None:
            raise InputError("`landmarks` is for completing subjects from their landmarks; add `partial=True`")
        return partial(register_both_ways, study.atlas, rule)
    marked = [] if options.landmarks is None else marked_subjects(study, options.landmarks, [], runner)
    named = NamedPoints.of(study, [(host, file, own.landmarks) for host, file, own in marked]) if marked else None
    terms = several(options.adjust) or _shared_columns(study, new)
    if terms:
        log.info("completing with the help of %s", listed(terms))
    return Completer.of(study, rule, named, adjusting_design(study, terms, options.categorical), new)


def _shared_columns(study: Study, new: pd.DataFrame) -> list[str]:
    """Numbers and small sets of groups that everyone has, as far as the cohort can afford them."""
    own = study.covariates.loc[list(study.ids)].drop(columns=[study.settings.person], errors="ignore")
    usable = [
        name
        for name, values in own.items()
        if name in new and values.notna().all() and new[name].notna().all() and values.nunique() > 1
        if values.dtype == new[name].dtype == float or (values.nunique() == 2 and set(new[name]) <= set(values))
    ]
    return usable[: len(set(study.persons)) // 5]
