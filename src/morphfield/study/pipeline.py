"""From a groomed cohort to a study of one object."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib import metadata
from platform import python_version
from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.outliers import OutlierScores
from morphfield.analysis.quality import quality_summary
from morphfield.correspondence.cohort import Evidence, correspond
from morphfield.correspondence.settings import Settings
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.geometry.shape import gap_between, shape_from_cells
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.landmarks import Landmarks
from morphfield.io.specimens import UNKNOWN_UNIT, Coordinates
from morphfield.models.point_model import PointModel, superimposed
from morphfield.study.covariates import apart_from
from morphfield.study.intake import Cohort
from morphfield.study.options import BuildOptions
from morphfield.study.study import Study, StudyObject
from morphfield.study.subjects import subject_counts, subject_table
from morphfield.version import __version__
from morphfield.wording import log
from morphfield.work import Map

# As a share of the radius: about what matching copies of one shape leaves.
SLIGHTEST_VARIATION = 0.003


@dataclass(frozen=True)
class Built:
    """A study, with what its report needs beyond it."""

    study: Study
    cohorts: dict[str, Cohort]  # by object
    doubts: FloatArray  # (subjects,): the higher, the sooner it should be looked at
    moved_by_images: FloatArray | None  # (points,): the mean distance, in the model's units

    def changed(self, summary: dict[str, Any] | None = None, **parts: Any) -> Built:
        """With more in the study's summary, and other `parts` of the study."""
        return replace(self, study=replace(self.study, summary=self.study.summary | (summary or {}), **parts))

    def with_covariates(self, covariates: pd.DataFrame) -> Built:
        covariates = apart_from(covariates, {"id", *self.study.subjects.columns})
        return self.changed(subjects=self.study.subjects.join(covariates))


def build_object(
    name: str,
    cohort: Cohort,
    landmarks: Landmarks,
    grooming: GroomingSettings,
    options: BuildOptions,
    settings: Settings,
    laid: Sequence[FloatArray],
    map_: Map,
) -> Built:
    """A study of one object. `laid` is as in `Evidence`."""
    members = cohort.members
    ids = [member.source.id for member in members]
    if len(landmarks.names) > settings.points // 4:
        raise InputError(
            f"{len(landmarks.names)} landmarks need --points {4 * len(landmarks.names)} or more; or give fewer"
        )
    images = [member.image if options.images_guide else None for member in members]
    evidence = Evidence(ids, landmarks.places, images, options.image_scales, laid)
    found = correspond([member.groomed for member in members], evidence, settings, map_)
    matched = found.matched

    points, upright = found.in_own_space(matched.points), found.upright(matched.points)
    model = PointModel.fit(upright, matched.cells, options.keep_size)
    _check_variation(model)
    aligned = model.superimpose(upright)
    transforms = [model.transform_to(own, posed.mirrored) for own, posed in zip(points, found.to_posed, strict=True)]

    fitted = [shape_from_cells(own, matched.cells) for own in points]
    gaps = map_("Checking the fit", gap_between, [member.groomed.shape for member in members], fitted)
    doubts = OutlierScores.of(np.array([gap.mean for gap in gaps]), rms_radius(points), aligned)
    table = subject_table(cohort, found, gaps, doubts, points, model.project(upright), landmarks)

    coordinates = _shared_coordinates(cohort)
    summary: dict[str, Any] = {
        "versions": _versions(),
        "settings": asdict(options)
        | {
            "labels": list(grooming.labels),
            "image_scales": list(options.image_scales),
            "points": points.shape[1],
            "object": name,
            "pair": members[0].source.side is not None,
        },
        "dim": settings.dim,
        "unit": coordinates.unit,
        "space": coordinates.space,
        "y_down": coordinates.y_down,
        "subjects": subject_counts(table),
        "mirrored": sum(transform.mirrored for transform in transforms),
        "shared_pose": matched.choice.shared,
        "cut": matched.reference.objective.cut,
        "costs": matched.costs,
        "variance_shares": model.variance_shares.tolist(),
    }
    judged = {"quality": aligned}
    if options.method == "mdl":
        judged["quality_of_equal"] = superimposed(found.upright(matched.baseline), options.keep_size)
    judge = partial(quality_summary, cut=summary["cut"], seed=options.seed)
    summary |= zip(judged, map_("Judging the model", judge, list(judged.values())), strict=True)
    summary["quality"]["mean_gap"] = float(np.mean([gap.mean for gap in gaps]))
    anchors, moved = dict(zip(landmarks.names, matched.anchors, strict=True)), None
    if anchors:
        summary["anchors"] = anchors
    if matched.images is not None:
        scales = matched.images.features.scales
        summary["images"] = {
            "used": int(matched.images.seen.sum()),
            "scales": list(scales.sigmas),
            "scales_are_shares_of_radius": scales.relative,
        }
        moved = lengths(matched.points - matched.images.shape_only).mean(axis=0) * rms_radius(model.mean)
    elif any(images):
        log.warning("fewer than two images vary around their shapes, so none was used")
    features = matched.images.features if matched.images else None
    only = StudyObject(model, points, matched.reference, matched.template, grooming, anchors, features)
    study = Study(tuple(ids), {name: only}, dict(zip(ids, transforms, strict=True)), table, summary)
    return Built(study, {name: cohort}, doubts.worst, moved)


def _check_variation(model: PointModel) -> None:
    advice = "check the inputs" + (", or to model size use --keep-size" if model.size else "")
    if not len(model.variances):
        raise InputError(f"all the subjects have the same shape, so there is no variation to model; {advice}")
    if model.variances.sum() < SLIGHTEST_VARIATION**2 * (model.mean**2).sum():
        log.warning("the subjects hardly differ in shape, so the modes may be noise; %s", advice)


def _shared_coordinates(cohort: Cohort) -> Coordinates:
    units = Counter(member.coordinates.unit for member in cohort.members)
    spaces = {member.coordinates.space for member in cohort.members}
    if len(units) > 1:
        log.warning("the subjects' units differ (%s), so their sizes may not be comparable", ", ".join(sorted(units)))
    unit = next(iter(units)) if len(units) == 1 else "px" if "px" in units else UNKNOWN_UNIT
    y_down = any(member.coordinates.y_down for member in cohort.members)
    return Coordinates(unit, spaces.pop() if len(spaces) == 1 else "", y_down=y_down)


def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "libigl", "scikit-image")}
    return {"morphfield": __version__, "python": python_version(), **libraries}
