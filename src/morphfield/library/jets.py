"""Gaussian jets and differential invariants of any image."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphfield.cohort.reading import grey_image
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.imaging.invariants import invariants_of
from morphfield.imaging.jets import Jet, gaussian_jet


def jet(image: Any, points: ArrayLike, sigma: float) -> Jet:
    """Returns the smoothed image and its derivatives to third order, at `points` (n, dim) and the scale `sigma`.

    Parameters
    ----------
    image
        A file, an array or a `Volume`.
    points
        An array (n, dim), in the image's space.
    sigma
        The Gaussian's standard deviation, in the image's units.
    """
    try:
        dim = 3 if np.shape(points)[-1:] == (3,) else 2
        volume = grey_image(Path(image) if isinstance(image, str | PathLike) else image, dim)
    except InputError as error:
        raise InputError(f"{image}: {error}") from None
    return gaussian_jet(volume, points, sigma)


def invariants(image: Any, points: ArrayLike, sigma: float) -> FloatArray:
    """Returns the rotation invariants of `jet`: (n, 8) in 2D and (n, 9) in 3D. docs/reference/images.md defines them.

    Parameters
    ----------
    image
        A file, an array or a `Volume`.
    points
        An array (n, dim), in the image's space.
    sigma
        The Gaussian's standard deviation, in the image's units.
    """
    return invariants_of(jet(image, points, sigma))
