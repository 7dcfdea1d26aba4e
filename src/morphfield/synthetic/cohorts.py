"""Generated outlines and surfaces. Point k of every subject is truly the same place."""

import numpy as np

from morphfield.geometry.arrays import FloatArray, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.similarity import Similarity, best_rotation


def random_pose(rng: np.random.Generator, dim: int) -> Similarity:
    """Draws a transform with any rotation and no mirror, a scale from 0.7 to 1.4, and a shift of about 50 units."""
    rotation = best_rotation(np.eye(dim), rng.standard_normal((dim, dim)))
    return Similarity(rotation, rng.uniform(0.7, 1.4), rng.normal(0, 50, dim))


def box_bump(position: float, height: float) -> tuple[Outline, FloatArray]:
    """Returns a box two units wide with a half-round bump on top at `position` (−0.6 to 0.6), and its six corners."""
    angles = np.linspace(0, np.pi, 25)
    bump = np.column_stack([position + 0.25 * np.cos(angles), height + 0.25 * np.sin(angles)])
    points = np.concatenate([[(-1, 0), (1, 0), (1, height)], bump, [(-1, height)]])
    return Outline(points), points[[0, 1, 2, 3, -2, -1]]


def box_bumps(rng: np.random.Generator, count: int) -> list[tuple[Outline, FloatArray]]:
    """Draws `count` boxes with bumps, of random heights and positions, each with its six corners."""
    return [box_bump(rng.uniform(-0.5, 0.5), rng.uniform(0.7, 1.2)) for _ in range(count)]


def fin(rng: np.random.Generator) -> Outline:
    """Draws an outline with a clear handedness, which varies in width and sweep."""
    angles = np.linspace(0, 2 * np.pi, 240, endpoint=False)
    lobes = sum(height * np.exp(np.cos(angles - at) / 0.03 - 1 / 0.03) for at, height in ((0.9, 0.9), (2.4, 0.4)))
    x, y = (1 + lobes) * np.cos(angles), (1 + lobes) * np.sin(angles)
    return Outline(20 * np.column_stack([1.6 * x + rng.normal(0, 0.08) * y**2, rng.normal(1, 0.08) * y]))


def sphere(subdivisions: int = 3) -> Mesh:
    """Returns the unit sphere, as a subdivided icosahedron."""
    import igl

    points, faces = igl.upsample(*igl.icosahedron(), subdivisions)
    mesh = Mesh.of(unit(points), faces)
    return mesh if mesh.signed_volume > 0 else mesh.inside_out()


def bean(bend: float = 0.0, girth: float = 0.0, knob: float = 0.0, subdivisions: int = 3) -> Mesh:
    """Returns a curved, tapering solid about 40 mm long, with a knob on one side that gives it a handedness.

    The three traits are in standard deviations.
    """
    ball = sphere(subdivisions)
    x, y, z = ball.points.T
    swelling = (0.65 + 0.1 * knob) * np.exp((ball.points @ unit(np.array([0.45, 0.1, 0.9])) - 1) / 0.07)
    width = (1 + 0.25 * x + swelling) * (1 + 0.07 * girth)
    return ball.moved(np.column_stack([20 * x, 9 * y * width + (8 + 1.5 * bend) * x**2, 7 * z * width]))


def torus(thickness: float = 0.35, stretch: float = 1.3) -> Mesh:
    """Returns an oval ring of radius about 20, thicker at one end."""
    around, across = 48, 20
    i, j = np.divmod(np.arange(around * across), across)
    u, v = 2 * np.pi * i / around, 2 * np.pi * j / across
    tube = thickness * (1 + 0.3 * np.cos(u))
    ring = 1 + tube * np.cos(v)
    points = 20 * np.column_stack([stretch * ring * np.cos(u), ring * np.sin(u), tube * np.sin(v)])
    a, b, c, d = ((i + di) % around * across + (j + dj) % across for di, dj in ((0, 0), (1, 0), (1, 1), (0, 1)))
    return Mesh.of(points, np.concatenate([np.column_stack([a, b, c]), np.column_stack([a, c, d])]))
