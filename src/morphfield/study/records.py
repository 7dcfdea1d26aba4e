"""What was found and measured of each subject, and the table that shows it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray
from morphfield.grooming.subject import Coordinates, Excluded, Subject
from morphfield.wording import spelled

# In a table. A large cohort has about as many modes as subjects, and the table would grow with their square.
MOST_SCORES = 300
MEASURES = (
    "pose_probability",
    "resolution",
    "mean_gap",
    "largest_gap",
    "from_mean",
    "outlier_score",
    "region_share",
    "moved_by_images",
    "medial_error",
)


@dataclass(frozen=True)
class Record:
    """One subject, or one object of it. What is None does not apply; docs/outputs.md gives the meanings."""

    status: str
    note: str
    file: str
    mirrored: bool = False
    coordinates: Coordinates | None = None
    size: float | None = None
    enclosed: float | None = None
    pose_probability: float | None = None
    resolution: float | None = None
    mean_gap: float | None = None
    largest_gap: float | None = None
    from_mean: float | None = None
    moved_by_images: float | None = None
    medial_error: float | None = None
    outlier: bool | None = None
    outlier_score: float | None = None
    region_share: float | None = None

    @classmethod
    def of_excluded(cls, subject: Excluded) -> Record:
        return cls(subject.status, spelled(subject.cause), subject.file)

    @classmethod
    def of_object(cls, subject: Subject, name: str) -> Record:
        groomed = subject.objects[name]
        status = "repaired" if any(finding.repaired for finding in groomed.findings) else "ok"
        found = cls(
            status,
            "",
            subject.files[name],
            coordinates=subject.coordinates,
            enclosed=groomed.enclosed,
            region_share=groomed.region_share,
        )
        # Headers hold spacings in single precision, whose last digits would tell subjects apart.
        found = replace(found, resolution=groomed.spacing and float(f"{groomed.spacing:.5g}"))
        return found.noting(*(finding.text for finding in groomed.findings if not finding.is_error))

    @classmethod
    def of_complex(cls, objects: Mapping[str, Record]) -> Record:
        """What its objects' records say together."""
        first, *others = each = list(objects.values())
        together: dict[str, Any] = {"enclosed": np.sum, "largest_gap": np.max, "pose_probability": np.min}
        together |= dict.fromkeys(["mean_gap", "moved_by_images", "medial_error"], np.mean)
        for name, join in together.items():
            values = [getattr(own, name) for own in each]
            together[name] = None if None in values else float(join(values))
        shares = [own.region_share for own in each if own.region_share is not None]
        return replace(
            first,
            region_share=min(shares, default=None),
            status="repaired" if any(own.status == "repaired" for own in each) else "ok",
            note="; ".join(f"{name}: " * bool(others) + own.note for name, own in objects.items() if own.note),
            file="; ".join(dict.fromkeys(own.file for own in each)),
            **together,
        )

    def noting(self, *notes: str) -> Record:
        return replace(self, note=spelled("; ".join(filter(None, [self.note, *notes]))))


def enclosed_name(dim: int) -> str:
    return "area" if dim == 2 else "volume"


def record_table(records: Mapping[str, Record], dim: int) -> pd.DataFrame:
    """Sorted by id, with no column that applies to nobody."""
    is_judged = any(record.outlier is not None for record in records.values())

    def row(own: Record) -> dict[str, Any]:
        units = own.coordinates
        return (
            {"status": own.status, "note": own.note, "file": own.file, "mirrored": own.mirrored, "size": own.size}
            | {"unit": units and units.unit, "pixel_length": units.scale if units and units.scaled else None}
            | {enclosed_name(dim): own.enclosed}
            | {name: getattr(own, name) for name in MEASURES}
            | {"outlier": bool(own.outlier) if is_judged else None}
        )

    rows = {id_: row(records[id_]) for id_ in sorted(records)}
    columns = {name: [own[name] for own in rows.values()] for name in row(Record("", "", ""))}
    used = {name: [np.nan if x is None else x for x in own] for name, own in columns.items() if set(own) != {None}}
    return pd.DataFrame(used, pd.Index(rows, name="id"))


def score_table(scores: FloatArray, ids: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(scores, pd.Index(ids, name="id"), score_columns(scores.shape[1]))


def score_columns(modes: int) -> list[str]:
    return [f"mode_{number}" for number in range(1, modes + 1)]


def move_columns(dim: int) -> list[str]:
    """Of an object's similarity relative to its complex's."""
    return [
        *(f"shift_{axis}" for axis in "xyz"[:dim]),
        *(["turn"] if dim == 2 else ["turn_x", "turn_y", "turn_z"]),
        "log_scale",
    ]
