"""Fitting new subjects, whole or in part, to a study."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from morphfield.annotations.hosts import marked_subjects
from morphfield.annotations.landmarks import places_on_template
from morphfield.building import visits
from morphfield.building.instances import as_enrolled
from morphfield.building.medial import MedialFitter
from morphfield.building.registrar import Registrar, enrolled_like, held_inputs, mirror_rule, witnesses_in
from morphfield.building.stages import MOST_LEARNED
from morphfield.cohort.intake import Admission, included
from morphfield.correspondence.atlas import Registered
from morphfield.correspondence.symmetry import register_both_ways
from morphfield.covariates.acquisition import RESOLUTION
from morphfield.covariates.selection import column_of, comparisons, several
from morphfield.covariates.variables import SIZE_COLUMNS
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.grooming.subject import Excluded, Subject
from morphfield.io.folder import checked_output
from morphfield.io.tables.table import write_table
from morphfield.new_subjects.centiles import Judge
from morphfield.new_subjects.completion import Completer
from morphfield.new_subjects.typicality import adjusting_design, built_study, verdicts_on_new, with_measures
from morphfield.new_subjects.value_maps import with_value_maps
from morphfield.options.commands import FitOptions
from morphfield.options.declaration import task
from morphfield.options.groups import PoseRule
from morphfield.report.fit import fit_page
from morphfield.storage.model_file import MODEL_FILE, write_model_file
from morphfield.storage.results import result_folder, summary_of, write_subjects
from morphfield.study.assembly import assemble
from morphfield.study.messages import say_what_was_found
from morphfield.study.stand_ins import without_stand_ins
from morphfield.study.study import Study
from morphfield.wording import listed, log


@task(FitOptions)
def fit(options: FitOptions) -> Study:
    """Brings new subjects into a study's correspondence, and says how typical each is. The study is not changed.

    `inputs` is as in `build`. The result is a `Study` of the new subjects under the same model, with values at their
    points in `maps`. With `adjust` or `site` it has `centiles` too.
    """
    whole = built_study(options.study)
    study = whole.modelled_subjects
    enrolment, rules = enrolled_like(study, options.inputs, options)
    admission = Admission(options.strict, fewest=1, include=included(enrolment.sources, options.include))
    judge = Judge.of(study, options, enrolment.covariates)
    for name in set(judge.variables) - {*SIZE_COLUMNS, "mirrored", RESOLUTION, *study.measured}:
        column_of(enrolment.covariates, name, "`adjust`")
    folder = checked_output(options.output, "fit", enrolment.files)
    atlases = {name: study_object.atlas for name, study_object in study.objects.items()}
    if options.partial:
        groomings = {
            name: replace(grooming, as_given=False, fragment=True) for name, grooming in rules.groomings.items()
        }
        rules = replace(rules, groomings=groomings)
    elif enrolment.images is not None and any(atlas.features for atlas in atlases.values()):
        enrolment = enrolment.with_images()
        rules = replace(rules, images=True)
    rule = options.pose or study.settings.pose
    sources = enrolment.sources
    holds_inputs = len(sources) <= MOST_LEARNED
    with Runner(options.jobs, options.progress, options.scheduler, folder) as runner:
        registrar = Registrar.of(
            rules,
            atlases,
            _registration_for(whole, rule, options, enrolment.covariates, runner),
            MedialFitter.of(study),
            witnesses_in(study),
        )
        registered, figures = registrar.everyone("Fitting", sources, holds_inputs, admission, runner)
        # A completed subject holds predicted shapes too, so what was given of it is read again.
        is_held = holds_inputs and not options.partial
        inputs = held_inputs(registered) if is_held else partial(registrar.inputs, sources, runner)
        if not options.partial:
            means = visits.earlier_means(study, registered, enrolment.covariates)
            registered = visits.from_own_means(registered, means, atlases, {}, inputs, runner)
            registered = visits.parted(registered, atlases, study.neighbours, runner)
        if study.has_size and any(member.subject.coordinates.unit != study.space.unit for member in registered):
            log.warning("the new subjects' unit is taken to be the study's (%s)", study.space.unit)
        settings = replace(study.settings, pose=rule, mirror=mirror_rule(study, options.mirror))
        verdicts = None if options.partial else verdicts_on_new(study, registered, admission)
        failed = {
            member.subject.id: verdict.error
            for member, verdict in zip(registered, verdicts or (), strict=False)
            if verdict.error
        }
        if failed and options.strict:
            raise InputError(
                f"with `strict=True` every subject must be usable, and {min(failed)} {failed[min(failed)]}"
            )
        new = assemble(
            as_enrolled(replace(study, settings=settings), enrolment),
            registered,
            figures,
            admission.excluded,
            enrolment.covariates,
            admission.doubted,
            verdicts,
        )
        new = replace(new, provenance=replace(new.provenance, empty_images=enrolment.empty_images))
        say_what_was_found(new, registered, admission)
        new = judge(_with_completions(new, registered))
        if not options.partial:
            new = with_value_maps(judge, new, enrolment, runner)
        if folder is not None:
            page = fit_page(new, several(options.adjust), inputs, whole.measured)
            summary = summary_of(
                new.summary["settings"] | _asked(options, list(new.covariates)),
                subjects=new.counts,
                **whole.verdicts,
            )
            with result_folder(folder, "fit", summary, page) as staging:
                write_subjects(staging, new)
                if new.charts:
                    write_table(staging / "centiles.csv", new.centiles)
                write_model_file(staging / MODEL_FILE, new)
    return new


def _asked(options: FitOptions, columns: list[str]) -> dict[str, object]:
    """Returns the options that summary.json has beside the study's settings."""
    controls = ["".join(parts) for parts in comparisons(options.controls, columns)]
    return {"partial": options.partial, "adjust": several(options.adjust), "site": options.site, "controls": controls}


def _with_completions(new: Study, registered: Sequence[Registered]) -> Study:
    """Returns the study with the count of points given for each completed subject, and each measure's 95% interval."""
    counts = pd.DataFrame([member.given for member in registered]).fillna(0).astype(int)
    margins = pd.DataFrame([member.margins for member in registered])
    ends = {
        f"{name}_{end}": new.measured[name].to_numpy() + sign * margins[name].to_numpy()
        for name in margins
        for end, sign in {"low": -1, "high": 1}.items()
    }
    return with_measures(new, {name: counts[name].to_numpy() for name in counts} | ends)


def _registration_for(
    study: Study, rule: PoseRule, options: FitOptions, new: pd.DataFrame, runner: Runner
) -> Callable[[Subject], Registered | Excluded]:
    """Returns the function that registers one new subject, or with `partial` completes it."""
    members = study.modelled_subjects
    if not options.partial:
        if options.landmarks is not None:
            raise InputError("`landmarks` is for completing subjects from their landmarks; add `partial=True`")
        return partial(register_both_ways, members.atlas, rule)
    hosts = ["mean"] if study.shared else []
    marked = (
        [] if options.landmarks is None else marked_subjects(without_stand_ins(study), options.landmarks, hosts, runner)
    )
    named = places_on_template(study, [(host, file, found.landmarks) for host, file, found in marked]) if marked else {}
    if terms := several(options.adjust):
        log.info("completing with the help of %s", listed(terms))
    design = adjusting_design(members, terms, options.categorical)
    return Completer.of(members, rule, named, design, new, options.categorical)
