"""A smooth warp of space, from the displacements of scattered points."""

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from morphfield.geometry.arrays import FloatArray

# Points are flat along an axis if they spread less than this share of their widest spread.
FLAT = 1e-6


def spline_displacements(centres: FloatArray, moves: FloatArray, smoothing: float, places: FloatArray) -> FloatArray:
    """Returns the displacements (places, dim) of the spline that moves the `centres` by about these `moves`.

    Its kernel is the distance, which bends least in 3D and never overshoots, and it reproduces affine maps.
    `smoothing` is in multiples of the median distance from a centre to its nearest neighbour. If the centres lie in a
    plane or on a line, a place off it moves as its projection onto it does.
    """
    spacing = float(np.median(KDTree(centres).query(centres, 2)[0][:, 1]))
    # Flat centres leave the affine part undetermined, so the spline is fitted in the space that they span.
    origin = centres.mean(axis=0)
    _, spreads, axes = np.linalg.svd(centres - origin, full_matrices=False)
    span = axes[spreads > FLAT * spreads[0]].T
    # SciPy's linear kernel is minus the distance, so a positive smoothing is the right sign.
    spline = RBFInterpolator((centres - origin) @ span, moves, kernel="linear", degree=1, smoothing=smoothing * spacing)
    return np.asarray(spline((places - origin) @ span))
