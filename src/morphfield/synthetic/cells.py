"""Fields of cells, as label images."""

import numpy as np
from numpy.typing import NDArray

# Each cell has a square of this many pixels to itself.
PITCH = 64


def cell_field(rows: int, columns: int, rng: np.random.Generator, elongation: float = 0.3) -> NDArray[np.uint16]:
    """Returns a label image with rows × columns lobed cells, which lie anyhow and touch nothing.

    `elongation` is the usual logarithm of length over width.
    """
    field = np.zeros((rows * PITCH, columns * PITCH), np.uint16)
    y, x = np.mgrid[:PITCH, :PITCH] - (PITCH - 1) / 2
    waves = np.arange(2, 7)[:, None, None]
    for number, (row, column) in enumerate(np.ndindex(rows, columns), start=1):
        stretch = np.exp(rng.normal(elongation, 0.12) / 2)
        place = (x + 1j * y - rng.uniform(-1, 1, 2) @ [1, 1j]) * np.exp(2j * np.pi * rng.random())
        place = place.real / stretch + 1j * place.imag * stretch
        heights, phases = rng.normal(0, 0.15, waves.shape) / waves, rng.uniform(0, 2 * np.pi, waves.shape)
        radius = rng.uniform(11, 17) * np.exp((heights * np.cos(waves * np.angle(place) + phases)).sum(axis=0))
        inside = (np.abs(place) < radius) & (np.hypot(x, y) < PITCH / 2 - 1)
        field[row * PITCH : (row + 1) * PITCH, column * PITCH : (column + 1) * PITCH][inside] = number
    return field
