"""Telling a change of unit from a small species or a young animal.

A change of unit predicts two things: an exact ratio of sizes, and an ordinary shape.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from morphfield.analysis.grouping import are_told_apart, association_p
from morphfield.analysis.outliers import MOST_COMPARED, OutlierScores, Superimposed, a_few
from morphfield.geometry.arrays import FloatArray, IntArray, evenly_chosen
from morphfield.grooming.subject import Subject

# Centimetres, inches, metres and micrometres, against each other and millimetres.
UNIT_RATIOS = np.array([2.54, 10, 25.4, 39.37, 100, 1000, 1e4, 25_400, 1e6])
# Sizes fall into two groups where nobody bridges this ratio. They also do where the groups are twice as large as each
# other and this many standard deviations apart; the halves of an even spread are 3.5 apart.
SIZE_GAP, APART = 1.7, 5.0
# The rate at which each of the two predictions is rejected for a group that is only in another unit.
ALPHA = 0.01
# No two kinds in one study differ by the first ratio in size and by little in shape, nor by the second at all.
NO_KIN, NO_KIND = 20.0, 60.0
# A few are left out only this near a unit, as a share of the logarithm of the ratio: 2.3 to 2.9, or 7.8 to 13.7.
EXACT = 0.12
AS_IF_IN_ANOTHER_UNIT = "as if in another unit"


@dataclass(frozen=True)
class OddSize:
    """Subjects whose size is at a unit's ratio from the usual one."""

    rows: IntArray
    ratio: float
    has_own_shape: bool
    is_error: bool

    @property
    def words(self) -> str:
        """Returns what is odd about the size, as the rest of a sentence about the subject."""
        size = f"is {self.ratio:.3g} times the usual size"
        if self.is_error:
            return f"{size} and of an ordinary shape, so it seems to be in another unit"
        if not self.has_own_shape:
            return f"{size}, {AS_IF_IN_ANOTHER_UNIT}, though not exactly"
        shape = "has a shape of its own" if len(self.rows) == 1 else "is one of a group with a shape of its own"
        return f"{size}, {AS_IF_IN_ANOTHER_UNIT}, but {shape}"


def size_groups(log_sizes: FloatArray) -> list[IntArray]:
    """Returns the rows of each group of like sizes, with the largest group first."""
    order = np.argsort(log_sizes, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(log_sizes[order]) > np.log(SIZE_GAP)) + 1)
    return sorted((part for run in runs for part in _split_by_size(run, log_sizes)), key=len, reverse=True)


def have_sizes_apart(subjects: Sequence[Subject]) -> bool:
    """Returns whether some of the subjects may be in another unit, by their sizes alone."""
    if any(subject.coordinates.unit == "px" for subject in subjects):
        return False
    for name in subjects[0].objects:
        log_sizes = np.log([subject.objects[name].shape.bare().centre_and_radius()[1] for subject in subjects])
        usual, *groups = (log_sizes[rows] for rows in size_groups(log_sizes))
        if len(usual) > 1 and any(_is_at_a_unit(group.mean() - usual.mean(), usual) for group in groups):
            return True
    return False


def _split_by_size(rows: IntArray, log_sizes: FloatArray) -> list[IntArray]:
    """Returns the rows, which are in order of size, split wherever they form two groups that are well apart."""
    if (count := len(rows)) < 5:
        return [rows]
    values = log_sizes[rows] - log_sizes[rows].mean()
    below = np.arange(1, count)
    steps = -values.cumsum()[:-1] * count / (below * (count - below))
    within = np.maximum(values @ values - steps**2 * below * (count - below) / count, 1e-12) / (count - 2)
    separations = np.where(steps > np.log(2), steps / np.sqrt(within), 0)
    if separations.max() < APART:
        return [rows]
    return [part for side in np.split(rows, [separations.argmax() + 1]) for part in _split_by_size(side, log_sizes)]


def _distance_from_a_unit(step: float) -> float:
    """Returns how far the logarithm of a ratio is from that of the nearest unit."""
    return float(np.abs(abs(step) - np.log(UNIT_RATIOS)).min())


def _is_at_a_unit(step: float, usual: FloatArray) -> bool:
    """Returns whether a step in log size is far outside the spread of the `usual` log sizes, and near a unit's."""
    return abs(step) > APART * usual.std() and _distance_from_a_unit(step) < 0.05 * abs(step) + 2.5 * usual.std()


def odd_sizes(log_sizes: FloatArray, shapes: Superimposed, cohort_size: int) -> list[OddSize]:
    """Returns the groups of subjects whose size is at a unit's ratio from the usual one.

    The first `cohort_size` rows are a cohort. If more follow they are new, and each of them is judged alone.
    """
    usual, *groups = size_groups(log_sizes[:cohort_size])
    if len(usual) < 2:
        return []
    if cohort_size < len(log_sizes):
        known = [log_sizes[rows] for rows in (usual, *groups)]
        groups = [
            np.array([row])
            for row in range(cohort_size, len(log_sizes))
            if all(abs(log_sizes[row] - sizes.mean()) > max(np.log(2), np.ptp(sizes)) for sizes in known)
        ]
    steps = [float(log_sizes[rows].mean() - log_sizes[usual].mean()) for rows in groups]
    at_a_unit = [
        (rows, step) for rows, step in zip(groups, steps, strict=True) if _is_at_a_unit(step, log_sizes[usual])
    ]
    if not at_a_unit:
        return []
    is_far = OutlierScores.of(shapes.offsets, shapes.members).is_far
    odd_groups = []
    for rows, step in at_a_unit:
        has_own_shape = bool(is_far[rows].mean() > 0.5) or _is_a_kind(rows, usual, log_sizes, shapes)
        # Many are asked about, and never left out, so less evidence will do.
        is_sure = _distance_from_a_unit(step) < EXACT * abs(step) or len(rows) > a_few(cohort_size)
        odd_groups.append(OddSize(rows, float(np.exp(step)), has_own_shape, is_sure and not has_own_shape))
    return odd_groups


def _is_a_kind(group: IntArray, usual: IntArray, log_sizes: FloatArray, shapes: Superimposed) -> bool:
    """Returns whether the group is a kind of its own, and not the usual one in another unit.

    Subjects from another site may differ a little in shape, or in size, so a slight difference takes both.
    """
    if len(group) < 2 or abs(log_sizes[group].mean() - log_sizes[usual].mean()) > np.log(NO_KIND):
        return False
    group, usual = (rows[evenly_chosen(len(rows), MOST_COMPARED // 2)] for rows in (group, usual))
    offsets = shapes.offsets[np.append(group, usual)]
    in_group = np.arange(len(group) + len(usual)) < len(group)
    if association_p(offsets, 1.0 * in_group[:, None]) > ALPHA:
        return False
    group_sizes = log_sizes[group]
    usual_sizes = log_sizes[usual]
    freedom = len(in_group) - 2
    step = group_sizes.mean() - usual_sizes.mean()
    variance = (len(group_sizes) * group_sizes.var() + len(usual_sizes) * usual_sizes.var()) / freedom
    margin = stdtrit(freedom, 1 - ALPHA / 2) * np.sqrt(variance * (1 / len(group_sizes) + 1 / len(usual_sizes)))
    return are_told_apart(offsets, in_group) or bool(
        _distance_from_a_unit(step) > margin and abs(step) < np.log(NO_KIN)
    )
