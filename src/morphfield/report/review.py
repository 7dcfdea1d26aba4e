"""What the review in a study's report needs: who is in doubt, every subject's shape, and the corrections so far."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from morphfield.analysis.quality import FLOATING
from morphfield.correspondence.poses.decision import SURE
from morphfield.correspondence.trust import UNTRUSTED
from morphfield.geometry.arrays import rms_radius
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.instances import ROUTINE
from morphfield.grooming.subject import Excluded
from morphfield.report.drawn import DRAWN_VERTICES, drawn_input, light_shapes
from morphfield.report.page import packed
from morphfield.study.study import Study
from morphfield.study.subject_findings import worst_first

# The corresponding points stand in for an input that the page does not hold. Each coordinate takes one byte.
MOST_COORDINATES = 8_000_000
MOST_LEFT_OUT_DRAWN = 50
# Of instances in the model, and again of those left out. Nobody reviews more.
MOST_INSTANCES = 2000


def doubts_of(study: Study) -> dict[str, list[str]]:
    """Returns the reasons to look at each subject of the model, in a few words. The doubtful come first."""
    gaps = np.max([item.gap_scores for item in study.objects.values()], axis=0)
    doubts = {}
    for id_, record, gap, chance in zip(study.ids, study.whole.records, gaps, study.poses_to_check, strict=True):
        reasons = {
            "pose in doubt": chance < SURE,
            "match in doubt": UNTRUSTED in record.note,
            "kept against the verdict": id_ in study.doubted,
            "outlier": record.outlier,
            "poor fit": gap > 1,
            "floating points": FLOATING in record.note,
        }
        doubts[id_] = [words for words, applies in reasons.items() if applies]
    return {id_: doubts[id_] for id_ in sorted(worst_first(study), key=lambda id_: not doubts[id_])}


def review_data(
    study: Study, doubts: Mapping[str, list[str]], drawn: Sequence[str], excluded: Sequence[Excluded]
) -> dict[str, Any]:
    """Returns the data of the review. The page holds the inputs of the `drawn` subjects already."""
    records = dict(zip(study.ids, study.whole.records, strict=True))
    left_out_records = {id_: record for id_, record in study.excluded.items() if record.note not in ROUTINE}
    count = len(doubts) + len(left_out_records)
    if study.has_instances:
        wanted = {*list(doubts)[:MOST_INSTANCES], *list(left_out_records)[:MOST_INSTANCES], *drawn}
        wanted |= set(study.corrections.subjects)
        doubts = {id_: reasons for id_, reasons in doubts.items() if id_ in wanted}
        left_out_records = {id_: record for id_, record in left_out_records.items() if id_ in wanted}
    undrawn = [id_ for id_ in doubts if id_ not in drawn]
    with_points = set(undrawn[: MOST_COORDINATES // study.model.mean.size])
    members = []
    for id_, reasons in doubts.items():
        record, to_subject, runner_up = records[id_], study.transforms[id_], study.runners_up.get(id_)
        offsets = to_subject.inverse()(study.points[id_]) - study.model.mean if id_ in with_points else None
        members.append(
            {
                "id": id_,
                "doubts": reasons,
                "note": record.note,
                "leftOut": False,
                "canKeep": bool(record.outlier),
                "mirrored": bool(record.mirrored),
                "probability": record.pose_probability,
                "runnerUp": runner_up and {"pose": runner_up.rotation.tolist(), "probability": runner_up.probability},
                "toFile": _to_file(to_subject, study.scales[id_]),
                "offsets": None if offsets is None else packed(offsets, coarse=True),
            }
        )
    shapes = dict([(subject.id, subject.shapes) for subject in excluded if subject.shapes][:MOST_LEFT_OUT_DRAWN])
    left_out = [
        {"id": id_, "doubts": [], "note": record.note, "leftOut": True}
        # Those that cannot be read have no note that offers `include`.
        | {"canKeep": id_ in shapes or "include" in record.note}
        | (_unposed(study, shapes[id_]) if id_ in shapes else {})
        for id_, record in left_out_records.items()
    ]
    stored = study.corrections.as_json().get("subjects", {})
    doubtful = sum(map(bool, doubts.values()))
    return {
        "study": study.fingerprint,
        "updates": len(study.provenance.updates or ()),
        "unlisted": count - len(members) - len(left_out),
        "takesPins": study.settings.method != "given",
        "objects": list(study.objects),
        "ends": np.cumsum([len(item.model.mean) for item in study.objects.values()]).tolist(),
        "subjects": [
            subject | {"stored": stored.get(subject["id"], {})}
            for subject in (*members[:doubtful], *left_out, *members[doubtful:])
        ],
        "landmarks": list(study.corrections.landmarks.items()),
    }


def _to_file(to_subject: Similarity, scale: float) -> dict[str, Any]:
    """Returns the transform from the page's frame to the numbers in a subject's file, which `scale` multiplied."""
    return {
        "rotation": to_subject.rotation.round(7).tolist(),
        "scale": float(to_subject.scale / scale),
        "translation": (to_subject.translation / scale).tolist(),
    }


def _unposed(study: Study, shapes: Sequence[Shape]) -> dict[str, Any]:
    """Returns a subject that has no pose, as it lies in its file and at the size of the mean.

    It takes pins only if it has every object, and the study's one scale tells what its file's numbers are.
    """
    light = light_shapes(shapes, DRAWN_VERTICES)
    points = np.vstack([shape.points for shape in light])
    if points.shape[1] != study.dim:
        return {}
    size = float(rms_radius(points) / rms_radius(study.model.mean)) or 1.0
    to_subject = Similarity(np.eye(study.dim), size, points.mean(axis=0))
    scale, *other_scales = set(study.scales.values())
    takes_pins = not other_scales and len(shapes) == len(study.objects)
    return {
        "shape": drawn_input(light, to_subject.inverse()),
        "toFile": _to_file(to_subject, scale) if takes_pins else None,
    }
