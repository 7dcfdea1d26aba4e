"""COCO's run-length masks. Runs go down the columns, and the first is of background."""

from collections.abc import Sequence

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.volume import Volume
from morphfield.io.limits import MOST_PIXELS

_DAMAGED = "its run-length mask is damaged; export it again"


def run_length_mask(size: Sequence[int], counts: str | Sequence[int]) -> Volume:
    """Returns the part of the picture around the object, in its place."""
    height, width = map(int, size)
    if height * width > MOST_PIXELS:
        raise InputError(f"its picture has more than {MOST_PIXELS:,} pixels; crop it")
    runs = _unpacked(counts) if isinstance(counts, str) else list(map(int, counts))
    if min(height, width) < 1 or min(runs, default=-1) < 0 or sum(runs) != height * width:
        raise InputError(_DAMAGED)
    if not any(runs[1::2]):
        raise InputError("its run-length mask is empty; remove it")
    # Only the columns that the object reaches are laid out, with two more on each side.
    ends = np.cumsum(runs)
    first, last = max(ends[0] // height - 2, 0), min(ends[1::2][-1] // height + 3, width)
    kept = np.diff(ends.clip(first * height, last * height), prepend=first * height)
    columns = np.repeat(np.arange(len(runs), dtype=np.uint8) % 2, kept).reshape(-1, height)
    rows = np.flatnonzero(columns.any(axis=0))
    top = max(rows[0] - 2, 0)
    return Volume(columns[:, top : rows[-1] + 3].copy(), np.eye(2), np.array([first, top], dtype=float))


def _unpacked(text: str) -> list[int]:
    """Returns the lengths of the runs that a compressed string holds.

    Each character holds five bits of a signed number, lowest first, and a sixth if more follow. From the fourth on, a
    number is the difference from the run before the last.
    """
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in text):
        if not 0 <= code < 64 or shift > 40:
            raise InputError(_DAMAGED)
        value |= (code & 31) << shift
        shift += 5
        if not code & 32:
            runs.append(value - ((code >> 4) << shift) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    if shift:
        raise InputError(_DAMAGED)
    return runs
