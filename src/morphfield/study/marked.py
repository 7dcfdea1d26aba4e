"""The landmarks that were given on some subjects, which a shared model leaves out."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Marked:
    """Both fields are by id, and are plain values, since they are stored as JSON."""

    landmarks: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # in each file's own coordinates
    # By measure: its value when the other marked subjects place the landmarks, less its value from the given ones.
    errors: dict[str, dict[str, float]] = field(default_factory=dict)
