"""A tube's atoms from its curve and radii, and its curvature and torsion."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots, lengths, unit
from morphfield.medial.atoms import Atoms
from morphfield.medial.figure import Figure
from morphfield.medial.tube_cage import TUBE

# The radius changes by at most this much for each unit of length, as far as the spokes' lean goes.
STEEPEST_TAPER = 0.5
# A tube whose curvature times its radius is under this is too straight to have a torsion.
STRAIGHT = 0.02


def arc_lengths(curve: FloatArray) -> FloatArray:
    """Returns the distance (points,) along a polyline from its start."""
    return np.append(0, lengths(np.diff(curve, axis=0)).cumsum())


def tube_through(hubs: FloatArray, radii: FloatArray, elongations: FloatArray, like: FloatArray | None) -> Figure:
    """Returns the tube with these hubs, radii and elongations, whose frames do not twist.

    That leaves one roll for the whole tube, which brings the frames nearest to those of `like` (atoms, 3, 3).
    """
    steps = unit(np.diff(hubs, axis=0))
    tangents = unit(np.vstack([steps[:1], steps]) + np.vstack([steps, steps[-1:]]))
    across = [unit(np.cross(tangents[0], np.eye(3)[np.abs(tangents[0]).argmin()]))]
    for before, after in pairwise(tangents):
        across.append(across[-1] - across[-1] @ after / max(1 + before @ after, 1e-9) * (before + after))
    b = unit(np.array(across))
    n = np.cross(tangents, b)
    if like is not None:
        roll = np.arctan2(
            (dots(n, like[..., 0]) - dots(b, like[..., 1])).sum(), (dots(b, like[..., 0]) + dots(n, like[..., 1])).sum()
        )
        b, n = np.cos(roll) * b + np.sin(roll) * n, np.cos(roll) * n - np.sin(roll) * b
    taper = np.clip(np.gradient(radii) / np.gradient(arc_lengths(hubs)), -STEEPEST_TAPER, STEEPEST_TAPER)
    atoms = Atoms(hubs, np.stack([b, n, tangents], axis=2), radii, np.arccos(-taper), elongations)
    return Figure(1, len(hubs), atoms, TUBE)


def untwisted(figure: Figure) -> Figure:
    """Returns a tube with the frames and angles that its hubs and radii imply. Any other figure stays as it is."""
    if figure.kind != TUBE:
        return figure
    atoms, hand = figure.atoms, figure.hand
    sides = np.array([1, hand, hand])
    made = tube_through(atoms.hubs, atoms.radii, atoms.elongations, atoms.frames * sides).atoms
    return Figure(1, figure.columns, Atoms(made.hubs, made.frames * sides, *made.parts[2:]), TUBE)


@dataclass(frozen=True)
class Profile:
    """A tube's measures at each of its atoms, in the units of its hubs."""

    distance: FloatArray  # along the centre line, from the first atom
    radius: FloatArray
    curvature: FloatArray
    torsion: FloatArray  # positive for a right-handed screw, and NaN where the tube is straight

    @classmethod
    def of(cls, tube: Figure) -> Profile:
        """Returns the measures, with derivatives from a quartic through the seven hubs around each."""
        from scipy.signal import savgol_filter

        hubs, radii = tube.atoms.hubs, tube.atoms.radii
        window = min(7, len(hubs) - 1 + len(hubs) % 2) if len(hubs) > 4 else len(hubs)
        first, second, third = (savgol_filter(hubs, window, min(4, window - 1), order, axis=0) for order in (1, 2, 3))
        binormals = np.cross(first, second)
        curvature = lengths(binormals) / lengths(first) ** 3
        torsion = dots(binormals, third) / np.maximum(dots(binormals, binormals), 1e-300)
        return cls(arc_lengths(hubs), radii, curvature, np.where(curvature * radii < STRAIGHT, np.nan, torsion))
