"""Vessels whose centre lines and radii are known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from morphfield.geometry.arrays import FloatArray, IntArray, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.raster import grid_around

SPACING = 1.2
# Where along the vessel, as a share of its length, a narrowing or a bend is planted, and how wide it is.
PLANTED, WIDTH = 0.6, 0.08


@dataclass(frozen=True)
class Vessel:
    mesh: Mesh
    curve: FloatArray  # (n, 3): the main tube's centre line
    radii: FloatArray  # (n,)

    def nearest(self, points: FloatArray) -> IntArray:
        """Returns the number of the place on the centre line that is nearest to each point."""
        return np.asarray(KDTree(self.curve).query(points)[1])


def swept(curve: FloatArray, radii: FloatArray) -> Mesh:
    """Returns the surface of the balls with these centres (n, 3) and radii, which must lie close together."""
    from skimage.measure import marching_cubes

    grid = grid_around(curve, SPACING, margin=int(radii.max() / SPACING) + 3)
    grid = replace(grid, values=np.full(grid.values.shape, -2 * SPACING))
    for centre, radius in zip(curve - grid.origin, radii, strict=True):
        box = tuple(slice(max(int((x - radius) / SPACING) - 2, 0), int((x + radius) / SPACING) + 3) for x in centre)
        part = grid.values[box]
        squares = [(SPACING * (box[k].start + np.arange(part.shape[k])) - centre[k]) ** 2 for k in range(3)]
        np.maximum(part, radius - np.sqrt(sum(np.ix_(*squares))), out=part)
    points, faces = marching_cubes(grid.values, 0.0, allow_degenerate=False)[:2]
    mesh = Mesh.of(grid.origin + SPACING * points, faces)
    return mesh if mesh.signed_volume > 0 else mesh.inside_out()


def vessel(
    rng: np.random.Generator, narrowing: float = 0.0, bend: float = 0.0, branches: Sequence[float] = ()
) -> Vessel:
    """Draws a tapering vessel about 110 long and 6 in radius, along part of a helix with a wander of its own.

    At one place its radius is less by the share `narrowing`, and it is pushed aside by the length `bend`. A branch of
    half its radius leaves it at each of the shares of its length in `branches`.
    """
    along = np.linspace(0, 1, 300)
    turn, planted = rng.normal(2.2, 0.1) * along, np.exp(-(((along - PLANTED) / WIDTH) ** 2) / 2)
    waves = np.sin(np.pi * np.outer(along, [1, 2, 3]))
    curve = np.column_stack([40 * np.cos(turn), 40 * np.sin(turn), 60 * along**2 + bend * planted**0.5])
    curve += waves @ rng.normal(0, 0.8, (3, 3))
    radii = rng.normal(6, 0.25) * (1.15 - 0.3 * along + waves @ rng.normal(0, 0.015, 3)) * (1 - narrowing * planted)
    centres, sizes = [curve], [radii]
    for share in branches:
        start = int(len(along) * (share + rng.normal(0, 0.01)))
        outward = unit(unit(curve[start] * [1, 1, 0]) + rng.normal(0, 0.08, 3))
        centres.append(curve[start] + np.linspace(0, rng.normal(26, 1), 80)[:, None] * outward)
        sizes.append(np.full(80, radii[start] / 2))
    return Vessel(swept(np.vstack(centres), np.concatenate(sizes)), curve, radii)
