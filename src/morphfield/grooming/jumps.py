"""A jump between thick slices, as when a breath was held differently, and putting it right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.volume import Volume
from morphfield.grooming.groomed import Finding
from morphfield.grooming.slices import filled_sections, thick_axis
from morphfield.wording import counted

# Two sections are the same one, moved, if they overlap by this Dice once their centres are brought together, and each
# is this share of the largest.
SAME_SECTION, LARGE_SECTION = 0.75, 0.25
# A jump is put right from this many times the usual subject's largest. In any cohort it has to be this many pixels,
# and this share of the section's radius.
UNUSUAL, FEWEST_PIXELS, LEAST_SHARE = 4.0, 3.0, 0.2
FEWEST_STACKS = 3


@dataclass(frozen=True)
class Jumps:
    """How far each section of one object lies from the last, beyond the steps around it."""

    mask: Volume
    axis: int
    # (slices − 1, 3), in the world; zero where the section changes, since its centre then says nothing.
    moves: FloatArray
    least: float  # that is worth putting right

    @classmethod
    def of(cls, masks: Sequence[Volume]) -> Jumps | None:
        """Returns the jumps of a subject's largest object that is a stack of thick slices, or None if none is."""
        stacks = [
            (mask.cropped(1), axis) for mask in masks if (axis := thick_axis(mask)) is not None and mask.values.any()
        ]
        if not stacks:
            return None
        filled = [(replace(mask, values=filled_sections(mask.values, axis)), axis) for mask, axis in stacks]
        mask, axis = max(filled, key=lambda pair: pair[0].values.sum())
        sections, in_plane_axes = np.moveaxis(mask.values, axis, 0), np.delete(mask.axes, axis, axis=1)
        areas = sections.sum(axis=(1, 2))
        known = np.flatnonzero(np.minimum(areas[1:], areas[:-1]) > 0)
        centres = {k: np.argwhere(sections[k]).mean(axis=0) for k in np.flatnonzero(areas)}
        steps = np.array([centres[k + 1] - centres[k] for k in known])
        moves = np.zeros((len(sections) - 1, 3))
        # With fewer steps there is no usual one to compare with.
        judged = zip(known, steps, strict=True) if len(known) > 3 else ()
        for k, step in judged:
            overlap = (ndimage.shift(sections[k], np.rint(step), order=0) & sections[k + 1]).sum()
            if (
                2 * overlap > SAME_SECTION * areas[k : k + 2].sum()
                and areas[k : k + 2].min() > LARGE_SECTION * areas.max()
            ):
                around = np.argsort(np.abs(known - k), kind="stable")[:5]
                moves[k] = in_plane_axes @ (step - np.median(steps[around], axis=0))
        pixels = max(FEWEST_PIXELS, LEAST_SHARE * np.sqrt(areas.max() / np.pi))
        return cls(mask, axis, moves, float(pixels * lengths(in_plane_axes.T).mean()))

    @property
    def largest(self) -> float:
        return float(lengths(self.moves).max())

    def shifts(self, limit: float) -> FloatArray:
        """Returns the move (slices, 3) that undoes the jumps over the limit. Most of the object stays where it is."""
        is_jump = lengths(self.moves) > max(limit, self.least)
        runs = np.append(0, is_jump.cumsum())
        shifts = -np.vstack([np.zeros(3), self.moves * is_jump[:, None]]).cumsum(0)
        areas = np.moveaxis(self.mask.values, self.axis, 0).sum(axis=(1, 2))
        shifts -= shifts[np.argmax(runs == np.bincount(runs, areas).argmax())]
        # A slice that went out and came back leaves the rest in place.
        return shifts * (lengths(shifts) > self.least)[:, None]

    def put_right(self, image: Volume, shifts: FloatArray) -> Volume:
        """Returns any image of the same slices with these `shifts`, in whole pixels. It widens to hold them."""
        if (axis := thick_axis(image)) is None:
            return image
        origins = image.to_world(np.outer(np.arange(image.values.shape[axis]), np.eye(3)[axis]))
        slice_shifts = shifts[np.rint(self.mask.to_indices(origins)[:, self.axis]).astype(int).clip(0, len(shifts) - 1)]
        pixels = np.rint(np.delete(slice_shifts @ np.linalg.inv(image.axes).T, axis, axis=1)).astype(int)
        margins = np.insert(np.abs(pixels).max(axis=0), axis, 0)
        values = np.pad(image.values, np.column_stack([margins, margins]))
        for section, shift in zip(np.moveaxis(values, axis, 0), pixels, strict=True):
            section[...] = np.roll(section, shift, (0, 1))
        return replace(image, values=values, origin=image.to_world(-margins))

    def finding(self, shifts: FloatArray) -> Finding:
        """Returns the finding that tells the user of these `shifts`."""
        moved = shifts.any(axis=1) & np.moveaxis(self.mask.values, self.axis, 0).any(axis=(1, 2))
        return Finding(
            f"moved back {counted(int(moved.sum()), 'slice')} that had jumped (by {lengths(shifts).max():.3g}, "
            "which `keep_slices=True` turns off)"
        )


def jump_limit(largest_jumps: Sequence[float | None]) -> float | None:
    """Returns the largest jump that a cohort bears out, from each subject's largest.

    It is None if too few subjects are stacks to tell.
    """
    known = [jump for jump in largest_jumps if jump is not None]
    return UNUSUAL * float(np.median(known)) if len(known) >= FEWEST_STACKS else None
