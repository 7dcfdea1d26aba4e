"""Analytic derivatives of a figure with respect to the `Atoms.exp` coordinates of a small move of each atom."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, dots, lengths
from morphfield.medial.atoms import ANGLE, COORDINATES, ELONGATION, RADIUS, SHIFT, TURN
from morphfield.medial.cage import CREST
from morphfield.medial.figure import Figure


@dataclass(frozen=True)
class Slopes:
    """Each array is (spokes, 3, 9 · atoms)."""

    figure: Figure
    hubs: FloatArray
    directions: FloatArray
    spokes: FloatArray

    @classmethod
    def of(cls, figure: Figure) -> Slopes:
        owners, sides, local = figure.cage.spoke_atoms, figure.cage.spoke_sides, figure.local_directions
        frames = figure.atoms.frames[owners]
        own = np.zeros((3, len(owners), 3, COORDINATES))
        hubs, directions, spokes = own
        hubs[..., SHIFT] = figure.atoms.radii[owners, None, None] * np.eye(3)
        directions[..., TURN] = frames @ np.cross(np.eye(3), local[:, None]).mT
        # Opening the angle turns a spoke about the frame's third axis, towards its own side.
        directions[..., ANGLE] = sides[:, None] * directions[..., TURN][..., 2]
        spokes[:] = lengths(figure.spokes)[:, None, None] * directions
        spokes[..., RADIUS] = figure.spokes
        spokes[..., ELONGATION] = (sides == CREST)[:, None] * figure.spokes

        whole = np.zeros((3, len(owners), 3, len(figure.atoms.radii), COORDINATES))
        whole[:, np.arange(len(owners)), :, owners] = own.transpose(1, 0, 2, 3)
        return cls(figure, *whole.reshape(3, len(owners), 3, -1))

    @property
    def controls(self) -> FloatArray:
        """Of `Figure.controls`."""
        figure, ends = self.figure, self.hubs + self.spokes
        directions, tangents = figure.directions[:, None], figure.free_tangents
        moved = (figure.cage.free_tangents @ ends.reshape(len(ends), -1)).reshape(len(ends), 2, *ends.shape[1:])
        leaning = tangents @ self.directions + (directions[:, None] @ moved)[:, :, 0]
        corrections = (
            directions[..., None] * leaning[:, :, None]
            + dots(tangents, directions)[..., None, None] * self.directions[:, None]
        )
        return np.concatenate([ends, -corrections.reshape(-1, *ends.shape[1:])])

    def margins(self, which: BoolArray) -> FloatArray:
        """(chosen corners, 9 · atoms), with the corners' scales held still."""
        corners = self.figure.corners
        spokes, vectors = corners.spokes[which], corners.vectors[which]
        hubs, arms = self.hubs[spokes], self.spokes[spokes]
        edges = hubs[:, 1:] - hubs[:, :1] + corners.reaches[which][..., None, None] * (arms[:, 1:] - arms[:, :1])
        cofactors = np.cross(vectors[:, [1, 2, 0]], vectors[:, [2, 0, 1]]) * corners.scales[which, None, None]
        return np.einsum("cvd,cvdp->cp", cofactors, np.concatenate([edges, arms[:, :1]], axis=1))
