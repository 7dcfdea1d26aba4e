"""Rotation, uniform scale and translation, with or without a mirror."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray, rms_radius


@dataclass(frozen=True)
class Similarity:
    """x ↦ scale · rotation · x + translation. A `rotation` of determinant −1 holds a mirror."""

    rotation: FloatArray  # (dim, dim)
    scale: float
    translation: FloatArray  # (dim,)

    @classmethod
    def about(cls, centre: FloatArray, radius: float) -> Similarity:
        """The transform that takes `centre` to the origin and `radius` to one."""
        return cls(np.eye(len(centre)), 1 / radius, -centre / radius)

    @classmethod
    def turning(cls, rotation: FloatArray) -> Similarity:
        return cls(rotation, 1.0, np.zeros(len(rotation)))

    @classmethod
    def identity(cls, dim: int) -> Similarity:
        return cls.turning(np.eye(dim))

    @classmethod
    def scaling(cls, dim: int, scale: float) -> Similarity:
        return cls(np.eye(dim), scale, np.zeros(dim))

    @classmethod
    def exp(cls, coordinates: FloatArray) -> Similarity:
        """From a shift, an angle in 2D or a rotation vector in 3D, and the logarithm of the scale."""
        dim = 2 if len(coordinates) == 4 else 3
        return cls(rotations_by(coordinates[dim:-1]), float(np.exp(coordinates[-1])), coordinates[:dim])

    def log(self) -> FloatArray:
        """The coordinates that `exp` takes. There must be no mirror."""
        return np.array([*self.translation, *rotation_vectors(self.rotation), np.log(self.scale)])

    @classmethod
    def between(cls, source: FloatArray, target: FloatArray, mirrored: bool | None = False) -> Similarity:
        """Lays corresponding points (n, dim) over `target`, with equal centroids and equal sizes."""
        source_centre, target_centre = source.mean(axis=0), target.mean(axis=0)
        rotation = best_rotation(source - source_centre, target - target_centre, mirrored)
        scale = float(rms_radius(target) / rms_radius(source))
        return cls(rotation, scale, target_centre - scale * rotation @ source_centre)

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.rotation) < 0)

    def __call__(self, points: FloatArray) -> FloatArray:
        return points @ (self.scale * self.rotation.T) + self.translation

    def inverse(self) -> Similarity:
        return Similarity(self.rotation.T, 1 / self.scale, -self.rotation.T @ self.translation / self.scale)

    def then(self, later: Similarity) -> Similarity:
        return Similarity(later.rotation @ self.rotation, later.scale * self.scale, later(self.translation))


def best_rotation(source: FloatArray, target: FloatArray, mirrored: bool | None = False) -> FloatArray:
    """The orthogonal R that minimises |source · Rᵀ − target|, for centred points (..., n, dim).

    `mirrored` fixes the sign of its determinant; None takes whichever fits better.
    """
    left, _, right = np.linalg.svd(np.swapaxes(target, -1, -2) @ source)
    if mirrored is not None:
        if not (wrong_hand := (np.linalg.det(either := left @ right) < 0) != mirrored).any():
            return either
        left[..., -1] *= np.where(wrong_hand, -1.0, 1.0)[..., None]
    return left @ right


def rotation_angle(rotation: FloatArray) -> FloatArray:
    """Radians turned by proper rotations (..., dim, dim), in 2D or 3D."""
    cosine = (np.trace(rotation, axis1=-2, axis2=-1) - (rotation.shape[-1] - 2)) / 2
    return np.arccos(np.clip(cosine, -1, 1))


def axis_mirrors(dim: int) -> FloatArray:
    """The reflection of each coordinate axis, (dim, dim, dim)."""
    return np.array([np.diag(1 - 2 * axis) for axis in np.eye(dim)])


def rotations_by(vectors: FloatArray) -> FloatArray:
    """(..., dim, dim), from angles (..., 1) or rotation vectors (..., 3)."""
    if vectors.shape[-1] == 1:
        return np.cos(vectors)[..., None] * np.eye(2) + np.sin(vectors)[..., None] * [[0, -1], [1, 0]]
    from scipy.spatial.transform import Rotation

    return Rotation.from_rotvec(vectors.reshape(-1, 3)).as_matrix().reshape(*vectors.shape, 3)


def rotation_vectors(rotations: FloatArray) -> FloatArray:
    """Undoes `rotations_by`."""
    if rotations.shape[-1] == 2:
        return np.arctan2(rotations[..., 1, :1], rotations[..., 0, :1])
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(rotations.reshape(-1, 3, 3)).as_rotvec().reshape(rotations.shape[:-1])


def small_turns(vectors: FloatArray) -> FloatArray:
    """(..., dim, turns): how vectors (..., dim) move with each coordinate that `rotations_by` takes."""
    if vectors.shape[-1] == 2:
        return (vectors[..., ::-1] * [-1, 1])[..., None]
    return np.cross(np.eye(3), vectors[..., None, :]).mT
