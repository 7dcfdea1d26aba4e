"""What the user has corrected in a study. docs/reference/updating.md describes the file that holds it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from morphfield.geometry.arrays import FloatArray


@dataclass(frozen=True)
class Correction:
    """What the user states of one subject. What is None is left to the program."""

    use: bool | None = None
    mirrored: bool | None = None
    pose: FloatArray | None = None  # (dim, dim): from the model's frame to the subject's own space, with any mirror
    pins: dict[int, FloatArray] | None = None  # by point of the study: where it lies, in the file's own coordinates

    @property
    def guides_the_match(self) -> bool:
        return self.mirrored is not None or self.pose is not None or bool(self.pins)

    @property
    def speaks_of_the_match(self) -> bool:
        """Returns whether it states a hand, a pose or pins. An empty list of pins takes an earlier correction back."""
        return self.guides_the_match or self.pins is not None

    def followed_by(self, later: Correction) -> Correction:
        """Returns both together. Hand, pose and pins belong together, so a later one replaces all three."""
        use = self.use if later.use is None else later.use
        return replace(later if later.speaks_of_the_match else self, use=use)

    def as_json(self) -> dict[str, Any]:
        entries = {
            "use": self.use,
            "mirrored": self.mirrored,
            "pose": None if self.pose is None else self.pose.tolist(),
            "pins": [{"point": point, "at": place.tolist()} for point, place in self.pins.items()]
            if self.pins
            else None,
        }
        return {key: value for key, value in entries.items() if value is not None}

    @classmethod
    def from_json(cls, entries: dict[str, Any]) -> Correction:
        pose, pins = entries.get("pose"), entries.get("pins")
        return cls(
            entries.get("use"),
            entries.get("mirrored"),
            None if pose is None else np.array(pose, dtype=float),
            None if pins is None else {int(pin["point"]): np.array(pin["at"], dtype=float) for pin in pins},
        )


@dataclass(frozen=True)
class Corrections:
    """The corrections of a study's subjects, and the names that the user gave to some of its points."""

    subjects: dict[str, Correction] = field(default_factory=dict)
    landmarks: dict[str, int] = field(default_factory=dict)

    def followed_by(self, later: Corrections) -> Corrections:
        """Returns both together, with the later ones prevailing."""
        subjects = self.subjects | {
            id_: self.subjects.get(id_, Correction()).followed_by(correction)
            for id_, correction in later.subjects.items()
        }
        stated = {id_: subjects[id_] for id_ in sorted(subjects) if subjects[id_].as_json()}
        return Corrections(stated, self.landmarks | later.landmarks)

    def as_json(self) -> dict[str, Any]:
        """Returns the corrections as their file has them, which is empty if there are none."""
        subjects = {id_: correction.as_json() for id_, correction in self.subjects.items()}
        return {key: value for key, value in {"subjects": subjects, "landmarks": self.landmarks}.items() if value}

    @classmethod
    def from_json(cls, entries: dict[str, Any]) -> Corrections:
        subjects = {id_: Correction.from_json(stated) for id_, stated in entries.get("subjects", {}).items()}
        return cls(subjects, dict(entries.get("landmarks", {})))
