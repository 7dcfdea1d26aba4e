"""How near a figure is to being illegal or folded, and how that changes with its atoms.

Clearance is about one where nothing is tight, and zero at the limit. It is measured at every corner of the cage, and
then at every crease of the boundary.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, dots
from morphfield.geometry.folds import SHARPEST_CREASE, hinge_angles
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Solid
from morphfield.geometry.similarity import small_turns
from morphfield.medial.figure import Figure
from morphfield.medial.slopes import Slopes, combined

SHARPEST = float(np.arccos(SHARPEST_CREASE))


@dataclass(frozen=True)
class Clearance:
    """The clearance of a figure, with the parent that its sheet's size is compared to."""

    figure: Figure
    parent: Figure

    @cached_property
    def _scales(self) -> FloatArray:
        """Returns each corner's scale. A sheet that has shrunk beside its parent's counts as nearly folded too."""
        scales, parent_scales = self.figure.corners.scales, self.parent.corners.scales
        return np.where(np.abs(scales) < np.abs(parent_scales), scales, parent_scales)

    @cached_property
    def _boundary(self) -> Solid:
        return self.figure.cage.written.mesh(self.figure.controls)

    @cached_property
    def _creases(self) -> FloatArray:
        """Returns the clearance at each crease of the boundary."""
        return 1 - np.arccos(np.clip(self._boundary.crease_cosines(), -1, 1)) / SHARPEST

    @cached_property
    def values(self) -> FloatArray:
        """Returns the clearance at every corner, and then at every crease."""
        return np.append(self.figure.corners.volumes * self._scales, self._creases)

    @cached_property
    def faults(self) -> FloatArray:
        """Returns how far each atom is past the limits: all zero for a legal figure whose boundary has no fold."""
        cage, corners = self.figure.cage, self.figure.corners
        count = len(self.figure.atoms.radii)
        boundary, folds = self._boundary, np.flatnonzero(self._creases < 0.01)
        vertices = boundary.topology.hinges[0, folds] if isinstance(boundary, Mesh) else folds
        crossings = np.bincount(cage.spoke_atoms[corners.spokes[:, 0]], np.maximum(0.01 - corners.margins, 0), count)
        folding = np.bincount(cage.written.nearest_atoms[vertices], 0.01 - self._creases[folds], count)
        return crossings + folding.astype(float)

    def slopes(self, slopes: Slopes, which: BoolArray) -> FloatArray:
        """Returns the derivatives (chosen values, coordinates · atoms) of the `values` that `which` chooses."""
        corners, creases = np.split(which, [len(self._scales)])
        if isinstance(self._boundary, Mesh):
            around = self._boundary.topology.hinges[:, creases]
            angles, pulls = hinge_angles(self._boundary.points, around)
        else:
            around = (np.flatnonzero(creases) + np.arange(-1, 2)[:, None]) % len(creases)
            angles, pulls = _turning_angles(self._boundary.points[around])
        vertices, among = np.unique(around.T, return_inverse=True)
        moves = slopes.through(self.figure.cage.written.weights[vertices])
        at_creases = (
            combined(pulls.swapaxes(0, 1), among.reshape(around.T.shape), moves)
            * (-np.sign(angles) / SHARPEST)[:, None]
        )
        return np.vstack([slopes.volumes(corners) * self._scales[corners, None], at_creases])


def _turning_angles(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Returns the turning angle at the middle of three points (3, n, 2), and its gradient at each of them."""
    steps = np.diff(points, axis=0)
    before, after = small_turns(steps)[..., 0] / (dots(steps, steps)[..., None] + 1e-300)
    angles = np.arctan2(dots(small_turns(steps[0])[..., 0], steps[1]), dots(*steps))
    return angles, np.array([before, -before - after, after])
