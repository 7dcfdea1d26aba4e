"""Invariants made comparable between subjects: equation 8 of Wang, Qi and Li, conditioned.

The raw values are of degree two to four in intensity and differ by many orders of magnitude. So derivatives are
scale-normalised, each subject's are divided by their own strength along its boundary, which removes the scanner's
gain, and the invariants are compressed by asinh about knees that the cohort sets once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.imaging.invariants import SIGNS_IN_A_MIRROR, invariants_of
from morphfield.imaging.jets import gaussian_jet

# As shares of the radius. They are raised together until the finest is a pixel or more.
DEFAULT_SCALES = {2: (0.06, 0.12, 0.24), 3: (0.08, 0.16, 0.32)}
# Derivatives weaker than this share of the intensity are rounding.
_FLAT = 1e-9


@dataclass(frozen=True)
class SubjectImage:
    """A subject's image is read only when it is needed, so that a cohort's are never all in memory."""

    read: Callable[[], Volume]
    pixel: float  # the geometric mean of its spacings


@dataclass(frozen=True)
class ImageScales:
    sigmas: tuple[float, ...]
    relative: bool  # shares of each subject's radius, or else lengths in the images' units

    @classmethod
    def default(cls, dim: int, pixel_over_radius: float) -> ImageScales:
        """Returns the default scales, raised together until the finest is a pixel or more."""
        shares = np.array(DEFAULT_SCALES[dim])
        return cls(tuple((shares * max(1, pixel_over_radius / shares[0])).tolist()), relative=True)


RawInvariants: TypeAlias = FloatArray | None


def boundary_invariants(
    scales: ImageScales, image: SubjectImage | None, to_own: Similarity, points: FloatArray
) -> RawInvariants:
    """Returns the invariants (points, scales · invariants) at the points of a posed subject of unit radius.

    The result is None if there is no image, or if it is flat there.
    """
    if image is None:
        return None
    volume = image.read()
    places = to_own(points)
    columns = []
    for sigma in np.array(scales.sigmas) * (to_own.scale if scales.relative else 1):
        sigma = max(sigma, lengths(volume.axes.T).min() / 4)
        jet = gaussian_jet(volume, places, sigma).scaled(sigma)
        strength = float(np.sqrt(sum((part**2).sum() for part in (jet.first, jet.second, jet.third)) / len(points)))
        if strength <= _FLAT * np.abs(jet.value).max():
            return None
        signs = SIGNS_IN_A_MIRROR[points.shape[1]] if to_own.mirrored else 1
        columns.append(invariants_of(jet.scaled(1, strength)) * signs)
    return np.hstack(columns)


@dataclass(frozen=True)
class ImageFeatures:
    """This holds what is frozen about the invariants, so that any subject's can be compared with the cohort's."""

    scales: ImageScales
    knees: FloatArray  # (features,): the cohort's typical magnitude of each

    @classmethod
    def learn(cls, scales: ImageScales, cohort: Sequence[FloatArray]) -> ImageFeatures:
        """Returns the features whose knees are the cohort's median magnitudes of the raw invariants."""
        return cls(scales, np.maximum(np.median([np.abs(raw).mean(axis=0) for raw in cohort], axis=0), 1e-3))

    def __call__(self, raw: RawInvariants, count: int) -> FloatArray:
        """Returns the compressed invariants (count, features), which are NaN if the subject has no image to show."""
        return np.full((count, len(self.knees)), np.nan) if raw is None else np.arcsinh(raw / self.knees)
