"""The stages of a build, in order."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from morphfield.correspondence.complex_pose import complex_poses
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.tables import Table
from morphfield.study.appearance import with_appearance
from morphfield.study.complexes import joined
from morphfield.study.covariates import mirrored_by
from morphfield.study.evidence import anchoring_landmarks, with_images
from morphfield.study.intake import Cohort, without_stray_tunnels
from morphfield.study.jobs import Runner
from morphfield.study.medial import check_slabs, with_medial
from morphfield.study.multiscale import with_multiscale
from morphfield.study.options import BuildOptions, MedialOptions
from morphfield.study.pipeline import Built, build_object
from morphfield.study.scaling import with_scales
from morphfield.study.screening import screened
from morphfield.work import labelled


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


def build_study(
    cohorts: dict[str, Cohort],
    groomings: dict[str, GroomingSettings],
    covariates: pd.DataFrame,
    images: dict[str, Any] | None,
    landmark_table: Table | None,
    options: BuildOptions,
    medial: MedialOptions | None,
    runner: Runner,
) -> Built:
    maps = {name: labelled(runner, name) if len(cohorts) > 1 else runner for name in cohorts}
    cohorts = prepared(cohorts, covariates, images, options, runner)
    cohorts = {name: without_stray_tunnels(cohort, maps[name]) for name, cohort in cohorts.items()}
    for cohort in cohorts.values() if medial else ():
        check_slabs(cohort)
    landmarks, members = anchoring_landmarks(cohorts, landmark_table), next(iter(cohorts.values())).members
    mirrored = mirrored_by(options.mirror, covariates.loc[[member.source.id for member in members]])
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
    built = joined(parts, choice) if choice else parts[name]
    if medial:
        built = with_multiscale(built, medial.atom_field, options.seed, runner)
    if options.appearance:
        built = with_appearance(built, options.seed, runner)
    return built.with_covariates(covariates)
