"""Procrustes analysis of points that already correspond."""

import numpy as np
from numpy.typing import ArrayLike

from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.geometry.procrustes import generalised_procrustes
from morphfield.models.point_model import checked_cohort, superimposed


def procrustes(points: ArrayLike, scale: bool = True) -> FloatArray:
    """Returns the shapes (subjects, points, dim) centred and turned onto their mean. None is mirrored.

    Parameters
    ----------
    points
        Corresponding points (subjects, points, dim), or a list of shapes that have them.
    scale
        Whether all get their mean size, in the input's units. Otherwise each keeps its size.
    """
    shapes = checked_cohort(points)
    if not scale:
        return superimposed(shapes, keep_size=True)
    return generalised_procrustes(shapes) * np.sqrt(shapes.shape[1]) * rms_radius(shapes).mean()
