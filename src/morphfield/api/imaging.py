"""Gaussian jets and differential invariants of any image."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.volume import Volume
from morphfield.imaging.invariants import invariants_of
from morphfield.imaging.jets import Jet, gaussian_jet
from morphfield.io.images import read_image
from morphfield.study.reading import volume_from_array


def jet(image: Any, points: ArrayLike, sigma: float) -> Jet:
    """The smoothed image and its derivatives to third order, at `points` (n, dim) and the scale `sigma`.

    `image` is a file, an array or a `Volume`. Points, scale and derivatives are in the image's space and units.
    """
    if isinstance(image, str | PathLike):
        try:
            image = read_image(Path(image))
        except InputError as error:
            raise InputError(f"{image}: {error}") from None
    return gaussian_jet(image if isinstance(image, Volume) else volume_from_array(np.asarray(image)), points, sigma)


def invariants(image: Any, points: ArrayLike, sigma: float) -> FloatArray:
    """The rotation invariants of `jet`: (n, 8) in 2D and (n, 9) in 3D. docs/images.md defines them."""
    return invariants_of(jet(image, points, sigma))
