"""How well each subject is represented, so that the doubtful ones can be looked at first."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray

# A subject is pointed out when it is this many times worse than the median one.
SUSPECT_RATIO = 3.0
# Gaps under this share of the radius are no concern, however they compare.
HARMLESS_GAP = 0.004
# A mean gap over this share of the radius is a concern, even if every subject has it.
LARGE_GAP = 0.05
POOR_FIT = "its points fit it poorly; look at it in the report"


@dataclass(frozen=True)
class OutlierScores:
    """For each subject: its gap and its distance from the mean shape, each over the cohort's median."""

    gap_ratio: FloatArray
    shape_ratio: FloatArray

    @classmethod
    def of(cls, gaps: FloatArray, sizes: FloatArray, from_mean: FloatArray) -> OutlierScores:
        shares = gaps / sizes
        usual_gap = np.clip(np.median(shares), HARMLESS_GAP, LARGE_GAP / SUSPECT_RATIO)
        usual_distance = max(np.median(from_mean), HARMLESS_GAP * sizes.mean())
        return cls(shares / usual_gap, from_mean / usual_distance)

    @property
    def worst(self) -> FloatArray:
        return np.maximum(self.gap_ratio, self.shape_ratio)

    def notes(self, subject: int) -> list[str]:
        notes = []
        if self.gap_ratio[subject] > SUSPECT_RATIO:
            notes.append(POOR_FIT)
        if self.shape_ratio[subject] > SUSPECT_RATIO:
            notes.append(f"{self.shape_ratio[subject]:.1f} times as far from the mean shape as the median subject")
        return notes
