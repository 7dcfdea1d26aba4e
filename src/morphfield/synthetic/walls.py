"""Walls of known thickness: rings, and cups that are closed at their apex."""

import numpy as np

from morphfield.geometry.arrays import unit
from morphfield.geometry.mesh import Mesh

AROUND, ALONG, OVER_RIM = 40, 18, 5


def wall(
    rng: np.random.Generator, is_cup: bool, thickness: float = 8.0, height: float = 55.0, opening: float = 95.0
) -> Mesh:
    """Returns a wall of one thickness with round rims, in millimetres.

    Its medial surface is part of an ellipsoid with random lengths and waves. It reaches from the apex of a cup, or
    from 30° below it on a ring, to `opening` degrees.
    """
    angles = np.radians(np.linspace(0 if is_cup else 30, opening, ALONG))
    polar, around = np.meshgrid(np.maximum(angles, 1e-6), np.arange(AROUND) * 2 * np.pi / AROUND, indexing="ij")
    axes, waves = np.array([32, 26, height]) * np.exp(rng.normal(0, 0.06, 3)), rng.normal(0, 0.025, 3)

    def sheet(polar: np.ndarray, around: np.ndarray) -> np.ndarray:
        x, y, z = np.sin(polar) * np.cos(around), np.sin(polar) * np.sin(around), -np.cos(polar)
        swell = 1 + (0.05 + waves[0]) * (x**3 - 3 * x * y**2) + waves[1] * np.sin(5 * z) * x + waves[2] * x * y
        return np.stack([(x + 0.2 * z**2) * swell, y * swell, z], axis=2) * axes

    hubs = sheet(polar, around)
    along = unit(sheet(polar + 1e-5, around) - hubs)
    normals = unit(np.cross(unit(sheet(polar, around + 1e-3) - hubs), along))
    turns = np.linspace(0, np.pi, OVER_RIM + 2)[1:-1, None, None]
    curves = [
        hubs + thickness / 2 * normals,
        hubs[-1] + thickness / 2 * (np.cos(turns) * normals[-1] + np.sin(turns) * along[-1]),
        (hubs - thickness / 2 * normals)[::-1],
    ]
    if not is_cup:
        curves.append(hubs[0] - thickness / 2 * (np.cos(turns) * normals[0] + np.sin(turns) * along[0]))
    points = np.concatenate(curves).reshape(-1, 3)
    grid = np.arange(len(points)).reshape(-1, AROUND)
    if is_cup:
        grid[[0, -1]] = grid[[0, -1], :1]
    else:
        grid = np.vstack([grid, grid[0]])
    beside = np.roll(grid, -1, axis=1)
    faces = np.stack([grid[:-1], beside[:-1], beside[1:], grid[:-1], beside[1:], grid[1:]], axis=2).reshape(-1, 3)
    used, faces = np.unique(faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)], return_inverse=True)
    return Mesh.of(points[used], faces.reshape(-1, 3))
