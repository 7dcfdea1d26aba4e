"""Procrustes analysis: what is left of corresponding points once position, size and rotation are taken out."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from morphfield.geometry.arrays import FloatArray, centred, unit
from morphfield.geometry.similarity import best_rotation


def preshapes(shapes: FloatArray) -> FloatArray:
    """Returns shapes (..., points, dim) centred and scaled to unit centroid size."""
    shapes = centred(shapes)
    return shapes / np.linalg.norm(shapes, axis=(-2, -1), keepdims=True)


def turned_onto(shapes: FloatArray, target: FloatArray, mirrored: bool | None = False) -> FloatArray:
    """Returns centred shapes (..., points, dim), each rotated to lie closest to `target`."""
    return shapes @ np.swapaxes(best_rotation(shapes, target, mirrored), -1, -2)


def generalised_procrustes(shapes: FloatArray, tolerance: float = 1e-12) -> FloatArray:
    """Returns preshapes (subjects, points, dim), each turned onto their mean, in their average orientation."""
    unturned = preshapes(shapes)
    aligned = turned_onto(unturned, unturned[0])
    for _ in range(100):
        mean = aligned.mean(axis=0)
        aligned = turned_onto(unturned, mean)
        if np.abs(aligned.mean(axis=0) - mean).max() < tolerance:
            break
    dim = shapes.shape[-1]
    return aligned @ best_rotation(aligned.reshape(-1, dim), unturned.reshape(-1, dim)).T


def infinitesimal_turns(shape: FloatArray) -> FloatArray:
    """Returns how `shape` (points, dim) moves under a small turn in each coordinate plane: (planes, points, dim)."""
    planes = list(combinations(range(shape.shape[1]), 2))
    turns = np.zeros((len(planes), *shape.shape))
    for turn, (first_axis, second_axis) in zip(turns, planes, strict=True):
        turn[:, first_axis], turn[:, second_axis] = -shape[:, second_axis], shape[:, first_axis]
    return turns


def similarity_directions(shape: FloatArray) -> FloatArray:
    """Returns orthonormal rows that span the small shifts, turns and scalings of `shape`."""
    count, dim = shape.shape
    moves = np.concatenate([np.tile(np.eye(dim)[:, None], (1, count, 1)), infinitesimal_turns(shape), shape[None]])
    return np.linalg.qr(moves.reshape(len(moves), -1).T)[0].T


@dataclass(frozen=True)
class Superimposition:
    """A superimposition holds one shape as a preshape turned onto a target, and gives that map's derivative."""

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
        aligned_turns = infinitesimal_turns(self.aligned).reshape(-1, gradient.size)
        target_turns = infinitesimal_turns(self.target).reshape(-1, gradient.size)
        torque = np.linalg.solve(aligned_turns @ target_turns.T, aligned_turns @ gradient.ravel())
        gradient = gradient - (torque @ target_turns).reshape(gradient.shape)
        gradient = gradient - np.vdot(gradient, self.aligned) * self.aligned
        return centred(gradient) @ self.rotation / self.size


def tangent_coordinates(shapes: FloatArray) -> FloatArray:
    """Returns shapes of one hand at unit centroid size, projected straight onto the tangent plane.

    The result is (subjects, points · dim). The distance between two rows is their Procrustes distance, as morphometric
    programs give it.
    """
    aligned = generalised_procrustes(shapes).reshape(len(shapes), -1)
    pole = unit(aligned.mean(axis=0))
    return aligned - np.outer(aligned @ pole - 1, pole)


def symmetric_part(points: FloatArray, partners: FloatArray | None) -> FloatArray:
    """Returns the shapes halfway between these (..., points, dim) and their mirror images, in place and at size.

    `partners` has the place, on the same shape, that answers to each point on the other side.
    """
    if partners is None:
        return points
    halfway = preshapes(preshapes(points) + turned_onto(preshapes(partners), centred(points), True))
    return points.mean(axis=-2, keepdims=True) + halfway * np.linalg.norm(centred(points), axis=(-2, -1), keepdims=True)


def mirrored_coordinates(both: FloatArray) -> FloatArray:
    """Returns the tangent coordinates of `both`, which holds shapes and then their mirror images.

    As in geomorph, each half is projected first, and then both together.
    """
    return tangent_coordinates(np.vstack([tangent_coordinates(half) for half in np.split(both, 2)]).reshape(both.shape))
