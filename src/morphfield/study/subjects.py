"""The table of subjects: what was found, repaired and measured for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from morphfield.analysis.outliers import OutlierScores
from morphfield.correspondence.cohort import Correspondence
from morphfield.correspondence.pose_choice import PoseChoice
from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.geometry.shape import Gap
from morphfield.grooming.groomed import Finding
from morphfield.io.landmarks import Landmarks
from morphfield.study.intake import Cohort
from morphfield.study.reading import Member, log
from morphfield.study.study import MOST_SCORES, score_columns

# How near its landmark an anchored point must be, as a share of the radius.
PINNED = 0.01


def subject_counts(table: pd.DataFrame) -> dict[str, int]:
    counts = {status: int((table.status == status).sum()) for status in ("repaired", "excluded")}
    return {"used": len(table) - counts["excluded"], **counts}


def add_note(table: pd.DataFrame, id_: str, name: str, note: str) -> None:
    log.warning("%s: %s", name, note)
    table.loc[id_, "note"] = "; ".join(filter(None, [table.note[id_], note]))


def pose_notes(choice: PoseChoice[Any], number: int) -> list[str]:
    notes = {
        "lies in another pose than the rest, and was turned": choice.turned,
        "may be of the other hand, but not clearly; see --mirror": choice.doubtful,
        "posed by its landmarks, against the search": choice.overruled,
    }
    return [note for note, subjects in notes.items() if subjects[number]]


def subject_table(
    cohort: Cohort,
    found: Correspondence,
    gaps: list[Gap],
    doubts: OutlierScores,
    points: FloatArray,
    scores: FloatArray,
    landmarks: Landmarks,
) -> pd.DataFrame:
    choice, effect, rows = found.matched.choice, found.matched.images, {}
    moved = lengths(points - found.in_own_space(effect.shape_only)).mean(axis=1) if effect else None
    for number, member in enumerate(cohort.members):
        notes = pose_notes(choice, number)
        if member.image and effect and not effect.seen[number]:
            notes.append("its image is constant around it; matched by shape alone")
        misses = lengths(points[number][list(found.matched.anchors)] - landmarks.places[number])
        notes += [
            f"the point of landmark {name} stops {miss:.2g} short of it, to avoid a fold; more --points may help"
            for name, miss in zip(landmarks.names, misses, strict=True)
            if miss > PINNED * rms_radius(points[number])
        ]
        notes += doubts.notes(number)
        rows[member.source.id] = measured_row(
            member, notes, points[number], found.to_posed[number].mirrored, gaps[number]
        ) | {
            "from_mean": doubts.from_mean[number],
            **({} if moved is None else {"moved_by_images": moved[number]}),
            **dict(zip(score_columns(min(scores.shape[1], MOST_SCORES)), scores[number], strict=False)),
        }
    return with_excluded(rows, cohort)


def found_row(member: Member, findings: Sequence[Finding], notes: list[str]) -> dict[str, Any]:
    return {
        "status": "repaired" if any(finding.repaired for finding in findings) else "ok",
        "note": "; ".join(filter(None, [*(finding.text for finding in findings), *notes])),
        "file": member.source.file,
    }


def measured_row(
    member: Member, notes: list[str], points: FloatArray, mirrored: bool, gap: Gap | None
) -> dict[str, Any]:
    row = found_row(member, member.groomed.findings, notes)
    if row["note"]:
        log.warning("%s: %s", member.source.name, row["note"])
    return row | {
        "mirrored": mirrored,
        "size": float(rms_radius(points)),
        "unit": member.coordinates.unit,
        **({"pixel_length": member.coordinates.scale} if member.coordinates.scaled else {}),
        "area" if member.dim == 2 else "volume": member.groomed.enclosed,
        **({"mean_gap": gap.mean, "largest_gap": gap.largest} if gap else {}),
    }


def with_excluded(rows: dict[str, dict[str, Any]], cohort: Cohort) -> pd.DataFrame:
    left_out = {
        entry.source.id: {"status": "excluded", "note": entry.cause, "file": entry.source.file, "mirrored": False}
        for entry in cohort.excluded
    }
    return pd.DataFrame.from_dict(rows | left_out, orient="index").loc[cohort.ids].rename_axis("id")
