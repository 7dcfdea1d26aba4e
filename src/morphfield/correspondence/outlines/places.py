"""Where on the template the points go."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from morphfield.correspondence.outlines.track import CURVATURE_KNEE, TRACK_STEPS, Track
from morphfield.geometry.arrays import FloatArray, even_subset
from morphfield.geometry.outline import Outline
from morphfield.registration.elastic import warp_at

AUTO_POINTS = (128, 256, 512, 1024)
# As a share of the radius.
MEAN_GAP = 0.008
# Points gather where a straight segment would cut a bend by more than this share of the radius.
LARGEST_SAG = 0.007
MOST_GATHERING = 3.0
# A peak of the cohort's mean curvature above this, in units of one over the radius, is a corner.
CORNER = 3.0
# The fewest gaps between two corners that each get a point.
CORNER_GAPS = 4


def needed_points(outlines: Sequence[Outline]) -> int:
    """Returns the fewest of `AUTO_POINTS` that follow outlines of unit radius closely, at equal steps.

    Sliding thins the points in places, so half as many have to do.
    """
    sample = even_subset(outlines, 20)
    for count in AUTO_POINTS[:-1]:
        gaps = [outline.resampled(count // 2).distances(outline.resampled(1000).points).mean() for outline in sample]
        if np.quantile(gaps, 0.9) < MEAN_GAP:
            break
    else:
        return AUTO_POINTS[-1]
    return count


def point_places(tracks: Sequence[Track], warps: FloatArray, length: float, count: int) -> FloatArray:
    """Returns the fractions (count,) of the template's length at which the points go.

    They are evenly spread along outlines of this mean `length`, except that they gather at bends and sit on corners.
    """
    closed = tracks[0].closed
    knots = np.linspace(0, 1, TRACK_STEPS + 1)
    gaps = count if closed else count - 1
    mode = "wrap" if closed else "nearest"
    compressed = np.mean(
        [track.at(warp_at(warp, knots[:-1]))[0][:, 2] for track, warp in zip(tracks, warps, strict=True)], axis=0
    )
    curvature = CURVATURE_KNEE * np.abs(np.sinh(compressed))
    density = np.clip(np.sqrt(curvature / 8 / LARGEST_SAG) * length / gaps, 1, MOST_GATHERING)
    density = gaussian_filter1d(density, 0.5 * TRACK_STEPS / gaps, mode=mode)
    # The number of the point, as a real number, at each knot.
    numbers = np.append(0, density.cumsum()) * gaps / density.sum()

    peaks = curvature == maximum_filter1d(curvature, 2 * CORNER_GAPS * TRACK_STEPS // gaps + 1, mode=mode)
    corners = numbers[:-1][peaks & (curvature > CORNER)]
    if not closed:
        corners = np.concatenate([[0], corners[(corners > CORNER_GAPS) & (corners < gaps - CORNER_GAPS)], [gaps]])
    wanted = np.arange(count, dtype=float)
    if len(corners):
        whole, first = np.unique(np.rint(corners) % count, return_index=True)
        wanted += np.interp(wanted, whole, (corners - np.rint(corners))[first], period=count)
    laps, within = np.divmod(wanted, count)
    return laps + np.interp(within, numbers, knots)
