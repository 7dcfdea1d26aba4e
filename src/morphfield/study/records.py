"""What was found and measured of each subject, and the table that shows it."""

from __future__ import annotations

import re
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
# Beyond this many instances, outlines are matched quickly, tables have `FEWER_SCORES`, and points go in one file.
MANY_INSTANCES, FEWER_SCORES = 3000, 30
# The columns of completed subjects that count the landmarks, or the points of the cloud, that were given.
GIVEN_COUNTS = ("given_landmarks", "given_points")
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
    "medial_missed",
    "medial_overshot",
)


@dataclass(frozen=True)
class Record:
    """A record is of one subject, or one object of it. What is None does not apply; see docs/reference/outputs.md."""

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
    medial_missed: float | None = None
    medial_overshot: float | None = None
    outlier: bool | None = None
    outlier_score: float | None = None
    region_share: float | None = None

    @classmethod
    def of_excluded(cls, subject: Excluded) -> Record:
        return cls(subject.status, spelled(subject.cause), subject.file, enclosed=subject.enclosed)

    @classmethod
    def of_object(cls, subject: Subject, name: str) -> Record:
        groomed = subject.objects[name]
        status = "repaired" if any(finding.repaired for finding in groomed.findings) else "ok"
        record = cls(
            status,
            "",
            subject.files[name],
            coordinates=subject.coordinates,
            enclosed=groomed.enclosed,
            region_share=groomed.region_share,
        )
        # Headers hold spacings in single precision, whose last digits would tell subjects apart.
        record = replace(record, resolution=float(f"{groomed.spacing:.5g}") if groomed.spacing else groomed.spacing)
        return record.noting(*(finding.text for finding in groomed.findings if not finding.is_error))

    @classmethod
    def of_complex(cls, objects: Mapping[str, Record]) -> Record:
        """Returns the record of a complex, which sums up those of its objects."""
        records = list(objects.values())
        together: dict[str, Any] = {"enclosed": np.sum, "largest_gap": np.max, "pose_probability": np.min}
        together |= dict.fromkeys(["mean_gap", "moved_by_images", "medial_error"], np.mean)
        together |= dict.fromkeys(["medial_missed", "medial_overshot"], np.max)
        for name, join in together.items():
            values = [getattr(record, name) for record in records]
            together[name] = None if None in values else float(join(values))
        shares = [record.region_share for record in records if record.region_share is not None]
        notes = [
            f"{name}: {record.note}" if len(objects) > 1 else record.note
            for name, record in objects.items()
            if record.note
        ]
        return replace(
            records[0],
            region_share=min(shares, default=None),
            status="repaired" if any(record.status == "repaired" for record in records) else "ok",
            note="; ".join(notes),
            file="; ".join(dict.fromkeys(record.file for record in records)),
            **together,
        )

    def noting(self, *notes: str) -> Record:
        """Returns the record with these notes added, apart from the empty ones and those that it has."""
        notes = tuple(note for note in notes if f"; {spelled(note)}; " not in f"; {self.note}; ")
        return replace(self, note=spelled("; ".join(filter(None, [self.note, *notes]))))


def is_own_column(name: str) -> bool:
    """Returns whether subjects.csv of a study, a fit or a set of samples may have a column of this name."""
    fixed = "id status note file mirrored size unit pixel_length area volume outlier subject side confidence peak_z"
    fitted = ("observed_share", *GIVEN_COUNTS, "unusual", "stands_out", "z_limit")
    return name.casefold() in (*fixed.split(), *fitted, *MEASURES) or bool(
        re.fullmatch(r"mode_\d+|typicality(_\w+)?|.+_turn(_[xyz])?", name.casefold())
    )


def enclosed_name(dim: int) -> str:
    return "area" if dim == 2 else "volume"


def record_table(records: Mapping[str, Record], dim: int) -> pd.DataFrame:
    """Returns the records as a table sorted by id, with no column that applies to nobody."""
    is_judged = any(record.outlier is not None for record in records.values())

    def row(record: Record) -> dict[str, Any]:
        coordinates = record.coordinates
        return (
            {
                "status": record.status,
                "note": record.note,
                "file": record.file,
                "mirrored": record.mirrored,
                "size": record.size,
            }
            | {
                "unit": coordinates.unit if coordinates else None,
                "pixel_length": coordinates.scale if coordinates and coordinates.scaled else None,
            }
            | {enclosed_name(dim): record.enclosed}
            | {name: getattr(record, name) for name in MEASURES}
            | {"outlier": bool(record.outlier) if is_judged else None}
        )

    rows = {id_: row(records[id_]) for id_ in sorted(records)}
    columns = {name: [cells[name] for cells in rows.values()] for name in row(Record("", "", ""))}
    used = {
        name: [np.nan if value is None else value for value in values]
        for name, values in columns.items()
        if set(values) != {None}
    }
    return pd.DataFrame(used, pd.Index(rows, name="id"))


def score_table(scores: FloatArray, ids: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(scores, pd.Index(ids, name="id"), score_columns(scores.shape[1]))


def score_columns(modes: int) -> list[str]:
    return [f"mode_{number}" for number in range(1, modes + 1)]


def move_columns(dim: int) -> list[str]:
    """Returns the names of the columns that hold an object's similarity relative to its complex's."""
    return [
        *(f"shift_{axis}" for axis in "xyz"[:dim]),
        *(["turn"] if dim == 2 else ["turn_x", "turn_y", "turn_z"]),
        "log_scale",
    ]
