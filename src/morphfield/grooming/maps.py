"""The object in a probability map or a distance map."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, lengths

FEWEST_LEVELS, MOST_SEEN = 9, 200_000


def object_in_map(values: NDArray[Any], corners: NDArray[Any]) -> tuple[BoolArray, str] | None:
    """Returns the object and the words for how it was found; or None if the values are labels or grey levels."""
    sample = values.ravel(order="K")[:: values.size // MOST_SEEN + 1]
    if len(np.unique(sample[sample != 0])) < FEWEST_LEVELS - 1:
        return None
    low = float(values.min())
    high = float(values.max())
    corner_sign = np.sign(corners).mean()
    is_whole = np.abs(sample - np.rint(sample.astype(float))).max() < 0.01
    if -0.1 < low < 0.5 < high < 1.1:
        inside = values < 0.5 if np.median(corners) > 0.5 else values > 0.5
        return inside, "read as a probability map, and cut at a half"
    if low < 0 < high and abs(corner_sign) >= 0.5:
        # A distance changes little from one voxel to the next, as a scan's noise does not.
        is_smooth = np.abs(np.diff(values[:: len(values) // 20 + 1].astype(float))).mean() < 0.1 * (high - low)
        is_distance = _slopes_evenly(values) if is_whole else is_smooth
        if is_distance:
            return values <= 0 if corner_sign > 0 else values >= 0, "read as a signed distance map, and cut at zero"
    if low < 0 or not _slopes_evenly(values):
        return None
    if corner_sign < 0.5:
        return values > low, "read as a map of the distance inside the object"
    inside = values == 0
    if not inside.any() or _has_a_hollow(values):
        raise InputError("it is a map of the distance to a surface, with no sign; give the mask, or a signed map")
    return inside, "read as a map of the distance from the object"


def _has_a_hollow(distances: NDArray[Any]) -> bool:
    """Returns whether the zeros are a shell, and not a solid."""
    from scipy import ndimage

    return bool(ndimage.binary_erosion(distances == 0).sum() < 0.1 * (distances == 0).sum())


def _slopes_evenly(values: NDArray[Any]) -> bool:
    """Returns whether the gradient has about one length, as that of a distance has.

    Places where the map is zero or clipped are not counted.
    """
    inner = values[(slice(1, -1),) * values.ndim]
    places = np.flatnonzero((inner != 0) & (inner > values.min()) & (inner < values.max()))
    if len(places) < 50:
        return False
    indices = np.array(np.unravel_index(places[:: len(places) // 5000 + 1], inner.shape)).T + 1
    steps = np.eye(values.ndim, dtype=int)
    after, before = (
        np.array([values[tuple((indices + way * step).T)] for step in steps], dtype=float).T for way in (1, -1)
    )
    # A signed map that was made from a mask jumps at the boundary.
    is_on_one_side = (np.sign(after) == np.sign(before)).all(axis=1)
    if is_on_one_side.sum() < 20:
        return False
    # Around an object it slopes both ways, as a ramp of grey does not.
    if np.minimum((after > before).mean(axis=0), (after < before).mean(axis=0)).min() < 0.03:
        return False
    slopes = np.abs(after - before)[is_on_one_side]
    # The steepest slope along an axis is its spacing.
    low, middle, high = np.quantile(lengths(slopes / (np.quantile(slopes, 0.98, axis=0) + 1e-300)), [0.2, 0.5, 0.8])
    return bool(middle > 0.7 and high - low < 0.35 * middle)
