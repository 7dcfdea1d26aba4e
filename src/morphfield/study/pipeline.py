"""From a groomed cohort to a study and its report."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import asdict, dataclass
from importlib import metadata
from platform import python_version
from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.fit import Doubts, Gap, gap_between
from morphfield.analysis.quality import Quality, quality
from morphfield.correspondence.cohort import Correspondence, correspond
from morphfield.correspondence.description_length import description_length
from morphfield.correspondence.settings import Settings
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.geometry.shape import shape_from_cells
from morphfield.geometry.similarity import Similarity
from morphfield.io.shapes import UNKNOWN_UNIT, Coordinates
from morphfield.models.point_model import PointModel, superimposed
from morphfield.study.covariates import mirrored_by
from morphfield.study.intake import Cohort
from morphfield.study.options import BuildOptions
from morphfield.study.study import Study, StudyObject, score_columns
from morphfield.version import __version__
from morphfield.work import Map

log = logging.getLogger("morphfield")


@dataclass(frozen=True)
class Built:
    """A study, with what its report needs beyond it."""

    study: Study
    cohort: Cohort
    worst_first: list[int]
    covariates: list[str]  # their columns in `study.subjects`


def build_study(cohort: Cohort, covariates: pd.DataFrame, name: str, options: BuildOptions, map_: Map) -> Built:
    members = cohort.members
    ids, dim = [member.source.id for member in members], members[0].dim
    mirrored = mirrored_by(options.mirror, covariates.loc[ids])
    settings = Settings(dim, options.points_for(dim), options.method, options.pose, mirrored, options.curvature)
    found = correspond([member.groomed for member in members], settings, map_)
    matched = found.matched

    points, upright = found.in_own_space(matched.points), found.upright(matched.points)
    model = PointModel.fit(upright, matched.cells, options.keep_size)
    if not len(model.variances):
        raise InputError("all the subjects have the same shape, so there is no variation to model; check the inputs")
    aligned = model.superimpose(upright)
    transforms = [
        Similarity.between(a, own, p.mirrored) for a, own, p in zip(aligned, points, matched.choice.poses, strict=True)
    ]

    fitted = [shape_from_cells(own, matched.cells) for own in points]
    gaps = map_("Checking the fit", gap_between, [member.groomed.shape for member in members], fitted)
    doubts = Doubts.of(np.array([gap.mean for gap in gaps]), rms_radius(points), aligned)
    table = _subject_table(cohort, found, gaps, doubts, points, model.project(upright))
    taken = {"id", *table.columns}
    covariates = covariates.rename(columns=lambda column: f"{column} (table)" if column in taken else column)

    coordinates = _shared_coordinates(cohort)
    summary = {
        "versions": _versions(),
        "settings": asdict(options) | {"labels": list(options.labels), "points": points.shape[1], "object": name},
        "dim": dim,
        "unit": coordinates.unit,
        "space": coordinates.space,
        "subjects": {"used": len(ids), **{s: int((table.status == s).sum()) for s in ("repaired", "excluded")}},
        "mirrored": sum(transform.mirrored for transform in transforms),
        "shared_pose": matched.choice.shared,
        "cut": matched.reference.objective.cut,
        "costs": matched.costs,
        "variance_shares": model.variance_shares.tolist(),
        "quality": _quality(aligned, matched.reference.objective.cut, options.seed)
        | {"mean_gap": float(np.mean([gap.mean for gap in gaps]))},
    }
    if options.method == "mdl":
        equal = superimposed(found.upright(matched.baseline), options.keep_size)
        summary["quality_of_equal"] = _quality(equal, matched.reference.objective.cut, options.seed)
    only = StudyObject(model, points, matched.reference, matched.template, options.grooming)
    study = Study(tuple(ids), {name: only}, tuple(transforms), table.join(covariates), summary)
    return Built(study, cohort, doubts.worst_first, list(covariates.columns))


def _subject_table(
    cohort: Cohort, found: Correspondence, gaps: list[Gap], doubts: Doubts, points: FloatArray, scores: FloatArray
) -> pd.DataFrame:
    choice, rows = found.matched.choice, {}
    for number, member in enumerate(cohort.members):
        findings = member.groomed.findings
        notes = [finding.text for finding in findings]
        notes += ["lies in another pose than the rest, and was turned"] * bool(choice.turned[number])
        notes += ["may be of the other hand, but not clearly; see --mirror"] * bool(choice.doubtful[number])
        notes += doubts.notes(number)
        if notes:
            log.warning("%s: %s", member.source.name, "; ".join(notes))
        rows[member.source.id] = {
            "status": "repaired" if any(finding.repaired for finding in findings) else "ok",
            "note": "; ".join(notes),
            "file": member.source.file,
            "mirrored": choice.poses[number].mirrored,
            "size": float(rms_radius(points[number])),
            "unit": member.coordinates.unit,
            "area" if member.dim == 2 else "volume": member.groomed.enclosed,
            "mean_gap": gaps[number].mean,
            "largest_gap": gaps[number].largest,
            "from_mean": doubts.from_mean[number],
            **dict(zip(score_columns(scores.shape[1]), scores[number], strict=True)),
        }
    for entry in cohort.excluded:
        rows[entry.source.id] = {
            "status": "excluded",
            "note": entry.cause,
            "file": entry.source.file,
            "mirrored": False,
        }
    return pd.DataFrame.from_dict(rows, orient="index").loc[cohort.ids].rename_axis("id")


def _shared_coordinates(cohort: Cohort) -> Coordinates:
    units = Counter(member.coordinates.unit for member in cohort.members)
    spaces = {member.coordinates.space for member in cohort.members}
    if len(units) > 1:
        log.warning("the subjects' units differ (%s), so their sizes may not be comparable", ", ".join(sorted(units)))
    return Coordinates(next(iter(units)) if len(units) == 1 else UNKNOWN_UNIT, spaces.pop() if len(spaces) == 1 else "")


def _quality(aligned: FloatArray, cut: float, seed: int) -> dict[str, Any]:
    curves: Quality = quality(aligned, np.random.default_rng(seed))
    return {
        "description_length": description_length(aligned, cut),
        "curves": {name: values.tolist() for name, values in asdict(curves).items()},
    }


def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "libigl", "scikit-image")}
    return {"morphfield": __version__, "python": python_version(), **libraries}
