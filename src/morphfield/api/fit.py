"""Fitting new subjects, whole or in part, to a study."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import pandas as pd

from morphfield.api.arguments import PathName, checked_output, opened, subjects_with_rows, table_files
from morphfield.correspondence.pose_choice import PoseRule
from morphfield.errors import InputError
from morphfield.execution.runner import Progress, Runner
from morphfield.geometry.mesh import Mesh
from morphfield.study.completion import Completer
from morphfield.study.covariates import apart_from, mirrored_by
from morphfield.study.evidence import images_by_id, with_images
from morphfield.study.fit_output import point_maps, write_fit
from morphfield.study.intake import Cohort, gather, leaving_out, without_stray_tunnels
from morphfield.study.newcomers import Fitter, study_of, with_typicality
from morphfield.study.options import Labels, check_at_least, check_choice, check_mirror, groomings_like
from morphfield.study.scaling import with_scales_like
from morphfield.study.study import Study
from morphfield.wording import log
from morphfield.work import Starred


def fit(
    study: Study | PathName,
    inputs: Any,
    *,
    partial: bool = False,
    match: str | None = None,
    table: PathName | pd.DataFrame | None = None,
    id_column: str | None = None,
    images: PathName | Mapping[str, Any] | None = None,
    label: Labels = None,
    scale: str | float | None = None,
    pose: PoseRule = "auto",
    mirror: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    strict: bool = False,
    output: PathName | None = None,
    progress: Progress | None = None,
) -> Study:
    """Brings new subjects into a study's correspondence, and says how typical each is. The study is not changed.

    `inputs` is as in `build`. With `partial` they are fragments, and are completed. The result is a `Study` of the new
    subjects under the same model, with values at their points in `maps`.
    """
    check_at_least("--jobs", jobs, 1)
    check_choice("--pose", pose, get_args(PoseRule))
    study = opened(study)
    sources, covariates = subjects_with_rows(inputs, match, table, id_column, study.is_paired)
    mirror = mirror_rule(study, mirror)
    folder = checked_output(output, "fit", sources.paths + table_files(table))
    groomings = groomings_like({name: item.grooming for name, item in study.objects.items()}, label, sources.objects)
    completer = Completer.of(study, pose) if partial else None
    if partial:
        groomings = {name: replace(each, as_given=False, fragment=True) for name, each in groomings.items()}
    images = sources.images if images is None else images_by_id(images, sources.folders, match)
    sources = sources.absolute() if scheduler else sources

    with Runner(jobs, progress, scheduler, folder) as runner:
        cohorts = gather(sources, groomings, strict, runner, fewest=1, like=study.shapes_of(study.model.mean))
        for name, item in study.objects.items():
            cohorts[name] = _checked(study, with_scales_like(study, cohorts[name], scale, covariates))
            if isinstance(mean := item.shape(item.template), Mesh) and not partial:
                cohorts[name] = without_stray_tunnels(cohorts[name], runner, mean.topology.genus)
            if images is not None and item.image_features and not partial:
                cohorts[name] = with_images(cohorts[name], images, strict, runner, fewest=1)
        members = [
            dict(zip(cohorts, each, strict=True)) for each in zip(*(c.members for c in cohorts.values()), strict=True)
        ]
        ids = [member.source.id for member in cohorts[name].members]
        hands = mirrored_by(mirror, covariates.loc[ids], may_be_none=True)
        fitter = completer or Fitter.of(study, pose)
        tasks = list(zip(members, [None] * len(ids) if hands is None else hands.tolist(), strict=True))
        found = runner.guarded("Fitting", Starred(fitter), tasks, lambda _: "it crashed the process that had it", False)
        causes = {id_: each for id_, each in zip(ids, found, strict=True) if isinstance(each, str)}
        cohorts, placed = leaving_out(cohorts, causes, strict), [each for each in found if not isinstance(each, str)]

        new = study_of(
            study.with_stored_multiscale(), cohorts, placed, {"partial": partial, "pose": pose, "mirror": mirror}
        )
        new = replace(new, maps=point_maps(study, new, placed))
        new = Completer.with_measures(new) if partial else with_typicality(study, new)
        new = replace(new, subjects=new.subjects.join(apart_from(covariates, {"id", *new.subjects.columns})))
        if folder is not None:
            write_fit(folder, new, cohorts)
    return new


def mirror_rule(study: Study, given: str | None) -> str:
    """By default the study's own, where that needs no table."""
    own = study.summary["settings"]["mirror"]
    check_mirror(rule := given or (own if own == "never" or study.is_paired else "auto"))
    return rule


def _checked(study: Study, cohort: Cohort) -> Cohort:
    first, dim, unit = cohort.members[0], study.summary["dim"], study.summary["unit"]
    if first.dim != dim:
        raise InputError(f"{first.source.name} is {first.dim}D and the study is {dim}D; give shapes of the same kind")
    if first.coordinates.unit != unit and study.has_size:
        log.warning("the new subjects' unit is taken to be the study's (%s)", unit)
    return cohort
