"""Joining the studies of several objects, on the same subjects, into one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from morphfield.analysis.quality import quality_summary
from morphfield.correspondence.pose_choice import PoseChoice
from morphfield.geometry.arrays import FloatArray, even_subset, lengths, rms_radius
from morphfield.geometry.shape import side_by_side
from morphfield.geometry.similarity import Similarity
from morphfield.models.arrangement import Arrangement
from morphfield.models.neighbours import Neighbours
from morphfield.models.point_model import PointModel
from morphfield.registration.pose import Pose
from morphfield.study.pipeline import Built
from morphfield.study.study import Complex, Study, score_table
from morphfield.study.subjects import add_note, pose_notes, subject_counts

NEIGHBOUR_SUBJECTS = 20
_SAME_FOR_ALL = ("versions", "dim", "unit", "space", "y_down", "mirrored")


def joined(parts: dict[str, Built], choice: PoseChoice[Pose]) -> Built:
    studies = {name: built.study for name, built in parts.items()}
    first = next(iter(studies.values()))
    objects, ids = {name: study.objects[name] for name, study in studies.items()}, list(first.ids)
    points, cells = side_by_side([o.points for o in objects.values()], [o.model.cells for o in objects.values()])
    upright = points @ np.array([pose.rotation.T for pose in choice.poses])
    model = PointModel.fit(upright, cells, first.summary["settings"]["keep_size"])
    aligned = model.superimpose(upright)
    transforms = {
        id_: model.transform_to(own, p.mirrored) for id_, own, p in zip(ids, points, choice.poses, strict=True)
    }
    some = even_subset(ids, NEIGHBOUR_SUBJECTS)
    neighbours = Neighbours.among([[study.shape(id_) for study in studies.values()] for id_ in some])

    table = joint_table({name: study.subjects for name, study in studies.items()})
    table["size"] = pd.Series(rms_radius(points), ids)
    table["from_mean"] = pd.Series(lengths(aligned - model.mean).mean(axis=1), ids)
    table = table.join(score_table(model.project(upright), ids))
    for number, id_ in enumerate(ids):
        for note in pose_notes(choice, number):
            add_note(table, id_, id_, note)

    summary = _summary(studies, table, neighbours)
    summary["shared_pose"] = choice.shared
    summary["variance_shares"] = model.variance_shares.tolist()
    summary["quality"] = quality_summary(aligned, summary["cut"], first.summary["settings"]["seed"])
    summary["quality"]["mean_gap"] = float(table.mean_gap.mean())
    study = Study(first.ids, objects, transforms, table, summary, Complex(model, neighbours, pd.DataFrame()))
    each = object_table(study, {name: study.subjects for name, study in studies.items()}, study.points, transforms)
    moved = [built.moved_by_images for built in parts.values() if built.moved_by_images is not None]
    return Built(
        replace(study, complex=Complex(model, neighbours, each)),
        {name: built.cohorts[name] for name, built in parts.items()},
        np.max([built.doubts for built in parts.values()], axis=0),
        np.concatenate(moved) if len(moved) == len(parts) else None,
    )


def joint_table(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """What the objects' tables of subjects say together, less the mode scores."""
    first = next(iter(tables.values()))
    table, used = first.drop(columns=first.filter(regex=r"^mode_\d+$").columns), first.status != "excluded"
    groups = pd.concat(tables.values()).groupby(level=0)
    for column, together in {"area": "sum", "volume": "sum", "largest_gap": "max", "mean_gap": "mean"}.items():
        if column in table:
            table[column] = groups[column].agg(together).where(groups[column].count() == len(tables))
    for column in {"medial_error", "moved_by_images"} & set(table):
        table[column] = groups[column].mean()
    for id_ in table.index[used] if len(tables) > 1 else ():
        rows = {name: each.loc[id_] for name, each in tables.items()}
        table.loc[id_, ["status", "note", "file"]] = [
            "repaired" if any(row.status == "repaired" for row in rows.values()) else "ok",
            "; ".join(f"{name}: {row.note}" for name, row in rows.items() if row.note),
            "; ".join(dict.fromkeys(row.file for row in rows.values())),
        ]
    return table


def object_table(
    study: Study, tables: dict[str, pd.DataFrame], points: dict[str, FloatArray], transforms: dict[str, Similarity]
) -> pd.DataFrame:
    """A row for each object of each subject: its similarity relative to the complex's, and its own shape."""
    means = study.by_object(study.model.mean)
    arrangement, dim = Arrangement.of(list(means.values())), study.summary["dim"]
    residues = []
    for id_, own in points.items():
        pairs = zip(means.values(), study.by_object(own).values(), strict=True)
        residues.append(arrangement.split([Similarity.between(*pair, transforms[id_].mirrored) for pair in pairs])[1])
    moves = np.array(residues)
    moves[..., :dim] *= arrangement.radii[:, None]
    moves[..., dim:-1] = np.degrees(moves[..., dim:-1])
    turns = ["turn"] if dim == 2 else [f"turn_{axis}" for axis in "xyz"]
    columns = [*(f"shift_{axis}" for axis in "xyz"[:dim]), *turns, "log_scale"]
    rows = {
        name: pd.DataFrame(moves[:, number], list(points), columns).join(table)
        for number, (name, table) in enumerate(tables.items())
    }
    return pd.concat(rows, names=["object", "id"]).swaplevel().loc[list(points)]


def _summary(studies: dict[str, Study], table: pd.DataFrame, neighbours: Neighbours) -> dict[str, Any]:
    summaries, names = {name: study.summary for name, study in studies.items()}, list(studies)
    first = summaries[names[0]]
    starts = np.cumsum([0, *(len(study.model.mean) for study in studies.values())]).tolist()
    anchors = {
        landmark: start + point
        for study, start in zip(studies.values(), starts, strict=False)
        for landmark, point in study.anchors.items()
    }
    own_settings = {"labels": {name: each["settings"]["labels"] for name, each in summaries.items()}, "object": None}
    return {key: first[key] for key in (*_SAME_FOR_ALL, "images") if key in first} | {
        "settings": first["settings"] | own_settings | {"points": starts[-1]},
        "subjects": subject_counts(table),
        "cut": float(np.median([each["cut"] for each in summaries.values()])),
        "costs": pd.DataFrame([each["costs"] for each in summaries.values()]).sum().to_dict(),
        **({"anchors": anchors} if anchors else {}),
        "neighbours": [[names[one], names[other]] for one, other in neighbours.edges],
        "objects": summaries,
    }
