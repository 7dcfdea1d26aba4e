"""Sections that each state their own place, as in DICOM. They need not be evenly spaced, and some may be missing."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray
from morphfield.geometry.volume import Volume
from morphfield.grooming.slices import depths_within
from morphfield.io.limits import check_size

# Heights that differ by less are one plane: in mm, and as a share of the usual gap.
SAME_PLANE, SAME_SHARE = 0.05, 0.1
# Planes are evenly spaced if rounding has moved none by more than this share of a step.
ROUNDING = 0.15
# A gap of more than this many usual ones parts two pieces. A narrower one has missing slices.
WIDEST_GAP = 5.5


def distinct_planes(heights: FloatArray) -> tuple[FloatArray, IntArray]:
    """Returns the planes' heights in order, and the number of the plane that each height is on."""
    order = np.argsort(heights)
    gaps = np.diff(heights[order])
    if not gaps.sum() > SAME_PLANE:
        raise InputError("it lies on one slice; a solid needs several")
    usual = float(np.quantile(gaps, 0.5, weights=gaps, method="inverted_cdf"))
    numbers = np.empty(len(heights), dtype=int)
    numbers[order] = np.append(0, np.cumsum(gaps > min(SAME_PLANE, SAME_SHARE * usual)))
    return np.bincount(numbers, heights) / np.bincount(numbers), numbers


@dataclass(frozen=True)
class Planes:
    """The parallel planes on which an object's sections lie."""

    heights: FloatArray  # (planes,), rising
    within: FloatArray  # (3, 2): a pixel's two steps
    origin: FloatArray  # (3,): the first pixel of a plane at the height zero
    rise: FloatArray  # (3,): how that pixel moves with the height, which is aslant under a tilted gantry

    @cached_property
    def _even_spacing(self) -> FloatArray | None:
        """Returns the step and the first height if the planes are evenly spaced, and otherwise None."""
        numbers = np.arange(len(self.heights))
        line = np.polyfit(numbers, self.heights, 1)
        return line if np.abs(np.polyval(line, numbers) - self.heights).max() < ROUNDING * line[0] else None

    @property
    def is_even(self) -> bool:
        return self._even_spacing is not None

    def volume(self, sections: BoolArray) -> Volume:
        """Returns the mask of sections (planes, i, j), with an empty slice beyond each end."""
        if self._even_spacing is None:
            sections, step, first = self._resampled(sections)
        else:
            step, first = self._even_spacing
        values = np.pad(np.moveaxis(sections, 0, 2), [(0, 0), (0, 0), (1, 1)]).astype(np.uint8)
        return Volume(
            values, np.column_stack([self.within, step * self.rise]), self.origin + (first - step) * self.rise
        )

    def _resampled(self, sections: BoolArray) -> tuple[BoolArray, float, float]:
        """Returns evenly spaced sections, their step and the height of the first.

        Between two planes the distance to the edge is interpolated. A last plane reaches half a gap beyond.
        """
        gaps, spacing = np.diff(self.heights), np.linalg.norm(self.within, axis=0)
        usual = float(np.quantile(gaps, 0.5, method="lower"))
        is_joined = gaps < WIDEST_GAP * usual
        step = max(float(gaps.min()), usual / 4)
        step = float(gaps[np.abs(gaps - step) < 2 * ROUNDING * step].mean()) if step == gaps.min() else step
        joined_gaps = np.concatenate([[0], gaps * is_joined, [0]])
        before, after = joined_gaps[: len(sections)], joined_gaps[1 : len(sections) + 1]
        reaches = np.where(before + after > 0, np.maximum(before, after), usual) / 2
        first = self.heights[0] - step * np.floor(reaches[0] / step - 0.25)
        places = np.arange(first, self.heights[-1] + reaches[-1] - step / 4, step)
        check_size((*sections.shape[1:], len(places)))
        resampled = np.zeros((len(places), *sections.shape[1:]), dtype=bool)
        for number, place in enumerate(places):
            nearest = int(np.abs(self.heights - place).argmin())
            below = int(np.searchsorted(self.heights, place)) - 1
            away = abs(self.heights[nearest] - place)
            is_between = 0 <= below < len(gaps) and is_joined[below] and away > ROUNDING * step
            if is_between and sections[below].any() and sections[below + 1].any():
                share = (place - self.heights[below]) / gaps[below]
                lower, upper = (depths_within(sections[k], spacing) for k in (below, below + 1))
                resampled[number] = (1 - share) * lower + share * upper > 0
            elif away <= reaches[nearest]:
                resampled[number] = sections[nearest]
        return resampled, step, first
