"""The stages of a build, in order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from morphfield.correspondence.complex_pose import complex_poses
from morphfield.execution.runner import Crashed, Runner
from morphfield.geometry.arrays import evenly_chosen
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.tables import Table
from morphfield.reconstruction.training import MOST_SUBJECTS
from morphfield.report.study import MOST_DRAWN
from morphfield.study.appearance import with_appearance
from morphfield.study.complexes import joined
from morphfield.study.covariates import mirrored_by
from morphfield.study.evidence import anchoring_landmarks, paired_images, with_images
from morphfield.study.intake import Cohort, gather, without, without_stray_tunnels
from morphfield.study.medial import check_slabs, with_medial
from morphfield.study.multiscale import with_multiscale
from morphfield.study.newcomers import Fitter
from morphfield.study.options import BuildOptions, MedialOptions
from morphfield.study.pipeline import Built, build_object
from morphfield.study.reading import Excluded, Source, quiet_about_subjects
from morphfield.study.renewal import renewed
from morphfield.study.scaling import check_scales, scales_of, with_scales
from morphfield.study.screening import screened
from morphfield.study.sources import Sources
from morphfield.study.streaming import MOST_LEARNED, Streamer, Task, streamed, with_inputs
from morphfield.work import labelled

MOST_CRASHES = 3


def prepared(
    cohorts: dict[str, Cohort],
    covariates: pd.DataFrame,
    images: dict[str, Any] | None,
    options: BuildOptions,
    runner: Runner,
) -> dict[str, Cohort]:
    """Scaled, screened, and paired with their images."""
    cohorts = {name: screened(with_scales(cohort, options.scale, covariates)) for name, cohort in cohorts.items()}
    if images is None:
        return cohorts
    return {name: with_images(cohort, images, options.strict, runner) for name, cohort in cohorts.items()}


@dataclass(frozen=True)
class Request:
    """All that a build was asked for."""

    sources: Sources
    groomings: dict[str, GroomingSettings]
    covariates: pd.DataFrame
    images: dict[str, Any] | None
    landmarks: Table | None
    options: BuildOptions
    medial: MedialOptions
    wants_medial: bool


def build_study(request: Request, runner: Runner) -> Built:
    options, subjects = request.options, request.sources.subjects
    # Landmarks are placed with the whole cohort in view, and given points cost nothing to learn.
    if len(subjects) > MOST_LEARNED and request.landmarks is None and options.method != "given":
        built, inputs_of = _learned_and_streamed(request, runner)
    else:
        built, inputs_of = _surviving(request, subjects, runner), None
    if built.study.is_medial:
        built = with_multiscale(built, request.medial.atom_field, options.seed, runner)
    if inputs_of:
        drawn = {
            *np.argsort(-built.doubts, kind="stable")[:MOST_DRAWN],
            np.argsort(built.doubts)[len(built.doubts) // 2],
        }
        learned_from = evenly_chosen(len(built.doubts), MOST_SUBJECTS) if options.appearance else []
        built = replace(built, cohorts=inputs_of(built.cohorts, sorted({*map(int, drawn), *learned_from})))
    if options.appearance:
        built = with_appearance(built, options.seed, runner)
    return built.with_covariates(request.covariates)


def _learned_and_streamed(request: Request, runner: Runner) -> tuple[Built, Callable[..., dict[str, Cohort]]]:
    """It also returns a function that reads some of the subjects again."""
    options, subjects = request.options, request.sources.subjects
    rows = request.covariates.loc[[source.id for source in subjects]]
    hands, scales = mirrored_by(options.mirror, rows), options.scale and scales_of(options.scale, rows).to_dict()
    images = request.images and paired_images(request.images, [source.subject for source in subjects])
    # Rows go two at a time, or an even step could take only one side of each pair.
    step = 2 if subjects[0].side is not None else 1
    some = [
        subjects[step * k + side]
        for k in evenly_chosen(len(subjects) // step, MOST_LEARNED // step)
        for side in range(step)
    ]
    with quiet_about_subjects():
        learned = _surviving(replace(request, images=images), some, runner)

    tasks = {
        s.id: Task(
            s,
            scales[s.id] if scales else None,
            (images or {}).get(s.subject),
            None if hands is None else bool(hands[k]),
        )
        for k, s in enumerate(subjects)
    }
    streamer = Streamer(request.groomings, Fitter.of(learned.study, options.pose), bool(images))
    learned = replace(learned, cohorts={})
    cohorts, placed = streamed(streamer, list(tasks.values()), options.strict, runner)
    for cohort in cohorts.values():
        check_scales(cohort.members)
    return renewed(learned, cohorts, placed), partial(with_inputs, streamer=streamer, tasks=tasks, runner=runner)


def _surviving(request: Request, subjects: list[Source], runner: Runner) -> Built:
    """A subject that crashes a native library is left out, and the rest start again."""
    cohorts = gather(replace(request.sources, subjects=subjects), request.groomings, request.options.strict, runner)
    crashes = 0
    while True:
        try:
            return _corresponded(request, cohorts, runner)
        except Crashed as crash:
            members = next(iter(cohorts.values())).members
            if (crashes := crashes + 1) > MOST_CRASHES or crash.total > len(members):
                raise
            # A stage that takes only some of the subjects takes them evenly.
            culprit = members[evenly_chosen(len(members), crash.total)[crash.number]].source
            cause = f"it crashed the process that had it, in '{crash.stage}'; check the file, or repair the shape"
            cohorts = without(cohorts, [Excluded(culprit, cause)], request.options.strict)


def _corresponded(request: Request, cohorts: dict[str, Cohort], runner: Runner) -> Built:
    options, covariates, groomings, images = request.options, request.covariates, request.groomings, request.images
    given = options.method == "given" and all(member.tree for cohort in cohorts.values() for member in cohort.members)
    medial = request.medial if request.wants_medial or given else None
    maps = {name: labelled(runner, name) if len(cohorts) > 1 else runner for name in cohorts}
    cohorts = prepared(cohorts, covariates, images, options, runner)
    cohorts = {name: without_stray_tunnels(cohort, maps[name]) for name, cohort in cohorts.items()}
    for cohort in cohorts.values() if medial else ():
        check_slabs(cohort)
    landmarks, members = anchoring_landmarks(cohorts, request.landmarks), next(iter(cohorts.values())).members
    mirrored = mirrored_by(
        options.mirror,
        covariates.loc[[member.source.id for member in members]],
        may_be_none=len(members) < len(covariates),
    )
    settings, choice, laid = options.settings(members[0].dim, mirrored), None, []
    if len(cohorts) > 1:
        shapes = list(zip(*([m.groomed.shape for m in cohort.members] for cohort in cohorts.values()), strict=True))
        choice = complex_poses(shapes, np.hstack([each.places for each in landmarks.values()]), settings, runner)
        hands = np.array([pose.mirrored for pose in choice.poses])
        if options.method == "given":
            # A mirror would reverse the order of an outline's points.
            settings = replace(settings, mirrored=hands)
        else:
            laid = [pose.rotation for pose in choice.poses]
            settings = replace(settings, mirrored=hands & False, pose="keep" if options.pose == "keep" else "auto")

    parts = {}
    for name, cohort in cohorts.items():
        parts[name] = build_object(name, cohort, landmarks[name], groomings[name], options, settings, laid, maps[name])
        if medial:
            parts[name] = with_medial(parts[name], medial, maps[name])
    return joined(parts, choice) if choice else parts[name]
