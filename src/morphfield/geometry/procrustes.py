"""Procrustes analysis: what is left of corresponding points once position, size and rotation are taken out."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.similarity import best_rotation


def centred(shapes: FloatArray) -> FloatArray:
    return shapes - shapes.mean(axis=-2, keepdims=True)


def preshapes(shapes: FloatArray) -> FloatArray:
    """Shapes (..., points, dim), centred and of unit centroid size."""
    shapes = centred(shapes)
    return shapes / np.linalg.norm(shapes, axis=(-2, -1), keepdims=True)


def turned_onto(shapes: FloatArray, target: FloatArray, mirrored: bool | None = False) -> FloatArray:
    return shapes @ np.swapaxes(best_rotation(shapes, target, mirrored), -1, -2)


def generalised_procrustes(shapes: FloatArray, tolerance: float = 1e-12) -> FloatArray:
    """Preshapes (subjects, points, dim), each turned onto their mean, which keeps their average orientation."""
    given = preshapes(shapes)
    aligned = turned_onto(given, given[0])
    for _ in range(100):
        mean = aligned.mean(axis=0)
        aligned = turned_onto(given, mean)
        if np.abs(aligned.mean(axis=0) - mean).max() < tolerance:
            break
    dim = shapes.shape[-1]
    return aligned @ best_rotation(aligned.reshape(-1, dim), given.reshape(-1, dim)).T


def infinitesimal_turns(shape: FloatArray) -> FloatArray:
    """How `shape` (points, dim) moves under a small turn in each coordinate plane: (planes, points, dim)."""
    planes = list(combinations(range(shape.shape[1]), 2))
    turns = np.zeros((len(planes), *shape.shape))
    for turn, (one, other) in zip(turns, planes, strict=True):
        turn[:, one], turn[:, other] = -shape[:, other], shape[:, one]
    return turns


def similarity_directions(shape: FloatArray) -> FloatArray:
    """Orthonormal rows that span the small shifts, turns and scalings of `shape`."""
    count, dim = shape.shape
    moves = np.concatenate([np.tile(np.eye(dim)[:, None], (1, count, 1)), infinitesimal_turns(shape), shape[None]])
    return np.linalg.qr(moves.reshape(len(moves), -1).T)[0].T


@dataclass(frozen=True)
class Superimposition:
    """One shape as a preshape turned onto a target, and the derivative of that map."""

    aligned: FloatArray  # (points, dim)
    target: FloatArray  # (points, dim), centred
    rotation: FloatArray  # (dim, dim)
    size: float  # the centroid size that was taken out

    @classmethod
    def of(cls, shape: FloatArray, target: FloatArray) -> Superimposition:
        shape = centred(shape)
        size = float(np.linalg.norm(shape))
        rotation = best_rotation(shape, target)
        return cls(shape @ rotation.T / size, target, rotation, size)

    def pull_back(self, gradient: FloatArray) -> FloatArray:
        """Turns a gradient with respect to `aligned` into one with respect to the shape as given."""
        # The rotation follows the shape so as to keep `aligned` orthogonal to every turn of the target.
        own_turns = infinitesimal_turns(self.aligned).reshape(-1, gradient.size)
        target_turns = infinitesimal_turns(self.target).reshape(-1, gradient.size)
        torque = np.linalg.solve(own_turns @ target_turns.T, own_turns @ gradient.ravel())
        gradient = gradient - (torque @ target_turns).reshape(gradient.shape)
        gradient = gradient - np.vdot(gradient, self.aligned) * self.aligned
        return centred(gradient) @ self.rotation / self.size
