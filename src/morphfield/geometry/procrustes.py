"""Procrustes analysis: what is left of corresponding points once position, size and rotation are taken out."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from morphfield.geometry.arrays import FloatArray, centred, unit
from morphfield.geometry.similarity import best_rotation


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


def tangent_coordinates(shapes: FloatArray) -> FloatArray:
    """(subjects, points · dim): shapes of one hand at unit centroid size, projected straight onto the tangent plane.

    The distance between two rows is their Procrustes distance, as morphometric programs give it.
    """
    aligned = generalised_procrustes(shapes).reshape(len(shapes), -1)
    pole = unit(aligned.mean(axis=0))
    return aligned - np.outer(aligned @ pole - 1, pole)


def symmetric_part(points: FloatArray, partners: FloatArray | None) -> FloatArray:
    """Halfway between shapes (..., points, dim) and their mirror images, where the shapes lie and at their sizes.

    `partners` has the place, on the same shape, that answers to each point on the other side.
    """
    if partners is None:
        return points
    halfway = preshapes(preshapes(points) + turned_onto(preshapes(partners), centred(points), True))
    return points.mean(axis=-2, keepdims=True) + halfway * np.linalg.norm(centred(points), axis=(-2, -1), keepdims=True)


def mirrored_coordinates(both: FloatArray) -> FloatArray:
    """Of shapes and then their mirror images. As in geomorph, each half is projected first, and then both together."""
    return tangent_coordinates(np.vstack([tangent_coordinates(half) for half in np.split(both, 2)]).reshape(both.shape))
