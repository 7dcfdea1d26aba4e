"""Analytic derivatives of a figure with respect to the `Atoms.exp` coordinates of a small move of each atom."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, lengths
from morphfield.geometry.similarity import small_turns
from morphfield.medial.atoms import ANGLE, COORDINATES, ELONGATION, RADIUS
from morphfield.medial.cage import CREST
from morphfield.medial.figure import Figure, cofactors
from morphfield.medial.tube_cage import Tube


@dataclass(frozen=True)
class Slopes:
    """The derivatives of each spoke's hub, direction and vector. Each array is (spokes, 3, 9 · atoms)."""

    figure: Figure
    hubs: FloatArray
    directions: FloatArray
    spokes: FloatArray

    @classmethod
    def of(cls, figure: Figure) -> Slopes:
        owners, sides, local = figure.cage.spoke_atoms, figure.cage.spoke_sides, figure.local_directions
        frames, dim = figure.atoms.frames[owners], figure.atoms.dim
        by_owner = np.zeros((3, len(owners), dim, COORDINATES[dim]), np.float32)
        hubs, directions, spokes = by_owner
        hubs[..., :dim] = figure.atoms.radii[owners, None, None] * np.eye(dim)
        directions[..., dim:RADIUS] = frames @ small_turns(local)
        # Opening the angle turns a spoke about the frame's third axis, towards its own side.
        directions[..., ANGLE] = sides[:, None] * directions[..., RADIUS - 1]
        if isinstance(figure.cage, Tube):
            directions[..., ANGLE] = (frames @ figure.cage.openings(figure.atoms.angles, figure.hand)[..., None])[
                ..., 0
            ]
        spokes[:] = lengths(figure.spokes)[:, None, None] * directions
        spokes[..., RADIUS] = figure.spokes
        spokes[..., ELONGATION] = (sides == CREST)[:, None] * figure.spokes

        whole = np.zeros((3, len(owners), dim, len(figure.atoms.radii), COORDINATES[dim]), np.float32)
        whole[:, np.arange(len(owners)), :, owners] = by_owner.transpose(1, 0, 2, 3)
        return cls(figure, *whole.reshape(3, len(owners), dim, -1))

    @cached_property
    def controls(self) -> FloatArray:
        """Returns the derivatives (controls, dim, 9 · atoms) of `Figure.controls`."""
        figure, ends = self.figure, self.hubs + self.spokes
        directions, tangents, free = (
            array.astype(np.float32)
            for array in (figure.directions[:, None], figure.free_tangents, figure.cage.free_tangents)
        )
        moved = (free @ ends.reshape(len(ends), -1)).reshape(len(ends), -1, *ends.shape[1:])
        leaning = tangents @ self.directions + (directions[:, None] @ moved)[:, :, 0]
        corrections = (
            directions[..., None] * leaning[:, :, None]
            + dots(tangents, directions)[..., None, None] * self.directions[:, None]
        )
        return np.concatenate([ends, -corrections.reshape(-1, *ends.shape[1:])])

    def through(self, weights: FloatArray) -> FloatArray:
        """Returns the derivatives (rows, dim, 9 · atoms) of the points that these weights make of the controls."""
        flat = weights.astype(np.float32) @ self.controls.reshape(len(self.controls), -1)
        return flat.reshape(len(weights), *self.controls.shape[1:])

    def along(self, weights: FloatArray, directions: FloatArray) -> FloatArray:
        """Returns the derivatives (rows, 9 · atoms) that `through` gives, along one direction for each row."""
        both = directions.astype(np.float32)[:, :, None] * weights.astype(np.float32)[:, None]
        return both.reshape(len(weights), -1) @ self.controls.swapaxes(0, 1).reshape(-1, self.controls.shape[2])

    def pulled_back(self, forces: FloatArray) -> FloatArray:
        """Turns a gradient with respect to the controls into one with respect to the atoms' moves."""
        return forces.astype(np.float32).ravel() @ self.controls.reshape(forces.size, -1)

    def volumes(self, which: BoolArray) -> FloatArray:
        """Returns the derivatives (chosen corners, 9 · atoms) of the triple products at the corners `which`."""
        corners = self.figure.corners
        spokes = corners.spokes[which]
        pulls = cofactors(corners.vectors[which])
        reaches = corners.reaches[which, :, None]
        on_hubs, on_arms = (
            np.concatenate([on_corner - edges.sum(axis=1, keepdims=True), edges], axis=1)
            for on_corner, edges in ((0, pulls[:, :-1]), (pulls[:, -1:], reaches * pulls[:, :-1]))
        )
        return combined(on_hubs, spokes, self.hubs) + combined(on_arms, spokes, self.spokes)


def combined(pulls: FloatArray, among: IntArray, slopes: FloatArray) -> FloatArray:
    """Sums `pulls` (rows, k, dim) times the `slopes` (all, dim, columns) that `among` (rows, k) chooses."""
    count, width, dim = pulls.shape
    flat = slopes.reshape(-1, slopes.shape[2])
    entries = (
        pulls.astype(np.float32).ravel(),
        (dim * among[..., None] + np.arange(dim)).ravel(),
        np.arange(count + 1) * width * dim,
    )
    return sparse.csr_array(entries, shape=(count, len(flat))) @ flat
