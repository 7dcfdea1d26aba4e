"""Writing subjects that were fitted to a study."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.io.folder import replacing
from morphfield.io.meshes import write_mesh
from morphfield.io.names import file_name
from morphfield.report.drawn import drawn_subject
from morphfield.report.fit import MOST_DRAWN, fit_page
from morphfield.study.intake import Cohort
from morphfield.study.measures import outward
from morphfield.study.newcomers import Placed
from morphfield.study.output import object_folder, summary_of, write_report, write_subjects
from morphfield.study.study import Study


def point_maps(study: Study, new: Study, placed: list[dict[str, Placed]]) -> dict[str, FloatArray]:
    """Values (subjects, points). `z` is how far a point lies outside the mean, in the cohort's standard deviations."""
    spread, found = outward(study).std(axis=0, ddof=1), outward(new)
    # Where the cohort hardly varies, a shift of pose would otherwise outshine a real bulge.
    maps = {"outward": found, "z": found / np.maximum(spread, np.median(spread) / 3)}
    for key in next(iter(placed[0].values())).arrays or {}:
        maps[key] = np.array([np.concatenate([(own.arrays or {})[key] for own in each.values()]) for each in placed])
    return maps


def write_fit(folder: Path, new: Study, cohorts: dict[str, Cohort]) -> None:
    members, points = next(iter(cohorts.values())).members, list(new.points.values())
    used = new.subjects.loc[list(new.ids)]
    order = np.argsort(used.typicality.to_numpy(), kind="stable") if "typicality" in used else np.arange(len(used))
    drawn = [
        drawn_subject(
            new.ids[k], [c.members[k].groomed.shape for c in cohorts.values()], points[k], new.transforms[new.ids[k]]
        )
        for k in order[:MOST_DRAWN]
    ]
    page = fit_page(
        new.model, new.summary, new.subjects, drawn, {k: v[order[:MOST_DRAWN]] for k, v in new.maps.items()}
    )
    with replacing(folder, "fit", summary_of(new.summary["settings"], subjects=new.summary["subjects"])) as staging:
        write_subjects(staging, new, [member.coordinates for member in members])
        for number, (id_, member) in enumerate(zip(new.ids, members, strict=True)):
            shapes = new.shapes_of(points[number] / member.coordinates.scale, new.transforms[id_].mirrored)
            for name, shape in shapes.items():
                arrays = {key: new.by_object(values[number])[name] for key, values in new.maps.items()}
                path = object_folder(staging / "maps", name, shapes) / file_name(id_, ".vtk")
                write_mesh(path, shape, member.coordinates.space, **arrays)
        write_report(staging, page)
