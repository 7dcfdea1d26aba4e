"""Generated subjects with grey-level images and known landmarks."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from morphfield.geometry.arrays import FloatArray, lengths, unit
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.geometry.volume import Volume
from morphfield.synthetic.cohorts import box_bumps, sphere


@dataclass(frozen=True)
class Imaged:
    shape: Shape
    image: Volume
    landmarks: FloatArray  # (landmarks, dim): truly the same places on every subject


def _pixel_centres(shape: tuple[int, ...]) -> FloatArray:
    return np.moveaxis(np.indices(shape, dtype=float), 0, -1)


def _scanned(values: FloatArray, rng: np.random.Generator, noise: float) -> Volume:
    """Returns the values as an image with noise, and with a random gain and offset."""
    values = (values + rng.normal(0, noise, values.shape)) * np.exp(rng.normal(5, 1)) + rng.uniform(0, 500)
    return Volume(values, np.eye(values.ndim), np.zeros(values.ndim))


def grey_box_bumps(rng: np.random.Generator, count: int) -> list[Imaged]:
    """Draws bright box-bumps, 120 pixels wide, on a dark ground. The landmarks are their six corners."""
    from skimage.measure import points_in_poly

    subjects, centres = [], _pixel_centres((192, 160)).reshape(-1, 2)
    for outline, corners in box_bumps(rng, count):
        outline, corners = Outline(60 * outline.points + (96, 36)), 60 * corners + (96, 36)
        depth = outline.distances(centres) * np.where(points_in_poly(centres, outline.points), 1, -1)
        subjects.append(Imaged(outline, _scanned(expit(2 * depth).reshape(192, 160), rng, 0.03), corners))
    return subjects


def textured_ovals(rng: np.random.Generator, count: int, dim: int, slip: float = 0.25) -> list[Imaged]:
    """Draws ellipses or ellipsoids over which one texture has slipped, by about `slip` radians.

    The slip is independent of the shape, so only the image shows which places are the same.
    """
    side, semi_axes = (160, np.array([56, 40])) if dim == 2 else (60, np.array([21, 16, 13]))
    angles = np.linspace(0, 2 * np.pi, 240, endpoint=False)
    ball = Outline(np.column_stack([np.cos(angles), np.sin(angles)])) if dim == 2 else sphere(4)
    waves, phases = unit(rng.normal(size=(16, dim))) * rng.uniform(2, 7, (16, 1)), rng.uniform(0, 2 * np.pi, 16)
    marks = unit(rng.normal(size=(24, dim)))

    subjects = []
    for _ in range(count):
        axes = semi_axes * rng.normal(1, 0.05, dim)
        spin = [0, 0, rng.normal(0, slip)] if dim == 2 else rng.normal(0, slip / np.sqrt(2), 3)
        turn, drift = Rotation.from_rotvec(spin).as_matrix()[:dim, :dim], rng.normal(0, slip / 3, dim)
        # A direction on the subject shows the texture of unit(direction + drift) @ turn.
        scaled = (_pixel_centres((side,) * dim) - side / 2) / axes
        texture = np.cos(unit(unit(scaled) + drift) @ turn @ waves.T + phases).sum(axis=-1) / np.sqrt(8)
        values = expit((1 - lengths(scaled)) * axes.mean() * 2) * (1 + 0.3 * texture)

        sights = marks @ turn.T
        along = sights @ drift
        directions = (along + np.sqrt(along**2 + 1 - drift @ drift))[:, None] * sights - drift
        points = ball.points * axes + side / 2
        shape = Outline(points) if isinstance(ball, Outline) else ball.moved(points)
        subjects.append(Imaged(shape, _scanned(values, rng, 0.03), directions * axes + side / 2))
    return subjects
