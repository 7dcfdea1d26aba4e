"""Where on the template the points go."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from morphfield.correspondence.outlines.elastic import warp_at
from morphfield.correspondence.outlines.track import CURVATURE_KNEE, Track
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline

# Points gather where a straight segment would cut a bend by more than this share of the radius.
LARGEST_SAG = 0.007


def point_places(outlines: list[Outline], tracks: Sequence[Track], warps: FloatArray, count: int) -> FloatArray:
    """The points' places on the template: evenly spread, except that they gather at bends that they would cut."""
    closed, knots = outlines[0].closed, np.linspace(0, 1, 1025)
    seen = np.mean([track.at(warp_at(warp, knots))[0][:, 2] for track, warp in zip(tracks, warps, strict=True)], axis=0)
    gap = np.mean([outline.length for outline in outlines]) / count
    sag = CURVATURE_KNEE * np.abs(np.sinh(seen)) * gap**2 / 8
    density = np.sqrt(np.clip(sag / LARGEST_SAG, 1, 9))[:-1]
    density = gaussian_filter1d(density, 0.5 * len(density) / count, mode="wrap" if closed else "nearest")
    return np.interp(np.linspace(0, density.sum(), count, endpoint=not closed), np.append(0, density.cumsum()), knots)
