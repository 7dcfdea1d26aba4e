"""Limbs: segments in a chain, each with a ball that turns in a socket of the one before."""

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline
from morphfield.geometry.similarity import Similarity, rotations_by

BALL, GAP = 10.0, 1.0


def _segment(length: float, waist: float, bow: float) -> FloatArray:
    """Returns an outline (96, 2) with a ball about the origin and a socket about (length, 0)."""
    ball = BALL * np.exp(1j * np.radians(np.linspace(30, 330, 31)))
    socket = length + (BALL + GAP) * np.exp(1j * np.radians(np.linspace(235, 125, 15)))
    steps = np.linspace(0, 1, 27)[1:-1]
    hump = np.sin(np.pi * steps) ** 2
    lower = ball[-1] + steps * (socket[0] - ball[-1]) + 1j * hump * (bow + waist)
    upper = ball[0] + steps * (socket[-1] - ball[0]) + 1j * hump * (bow - waist)
    ring = np.concatenate([ball, lower, socket, upper[::-1]])
    return np.column_stack([ring.real, ring.imag])


def limb(rng: np.random.Generator, turns: FloatArray) -> list[Outline]:
    """Returns the segments of a limb, whose points correspond, with these `turns` (joints, 1) in radians."""
    segments, place = [], Similarity.identity(2)
    for number, turn in enumerate([*turns, np.zeros(1)]):
        length = 70 * 0.85**number * rng.normal(1, 0.05)
        segments.append(Outline(place(_segment(length, rng.normal(2, 0.5), rng.normal(5, 1)))))
        place = Similarity(rotations_by(turn), 1.0, np.array([length, 0.0])).then(place)
    return segments
