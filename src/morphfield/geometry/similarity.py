"""Rotation, uniform scale and translation, with or without a mirror."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray, rms_radius


@dataclass(frozen=True)
class Similarity:
    """A similarity transform maps a point x to scale · rotation · x + translation, in 2D or 3D.

    `rotation` is an orthogonal matrix (dim, dim), which includes a mirror if its determinant is −1. `scale` is a
    positive number, and `translation` is a vector (dim,) in the units of the result. Call the transform on points
    (..., dim) to move them. It is immutable: `inverse` and `then` return new transforms.
    """

    rotation: FloatArray  # (dim, dim)
    scale: float
    translation: FloatArray  # (dim,)

    @classmethod
    def about(cls, centre: FloatArray, radius: float) -> Similarity:
        """Returns the transform that takes `centre` to the origin and `radius` to one, with no rotation.

        Parameters
        ----------
        centre
            The point (dim,) that goes to the origin.
        radius
            The length that becomes one.
        """
        return cls(np.eye(len(centre)), 1 / radius, -centre / radius)

    @classmethod
    def turning(cls, rotation: FloatArray) -> Similarity:
        """Returns the transform that only rotates about the origin.

        Parameters
        ----------
        rotation
            An orthogonal matrix (dim, dim). A determinant of −1 includes a mirror.
        """
        return cls(rotation, 1.0, np.zeros(len(rotation)))

    @classmethod
    def identity(cls, dim: int) -> Similarity:
        """Returns the transform that leaves every point where it is.

        Parameters
        ----------
        dim
            The number of coordinates: 2 or 3.
        """
        return cls.turning(np.eye(dim))

    @classmethod
    def scaling(cls, dim: int, scale: float) -> Similarity:
        """Returns the transform that only scales about the origin.

        Parameters
        ----------
        dim
            The number of coordinates: 2 or 3.
        scale
            The factor by which lengths are multiplied.
        """
        return cls(np.eye(dim), scale, np.zeros(dim))

    @classmethod
    def exp(cls, coordinates: FloatArray) -> Similarity:
        """Returns the transform that has these coordinates. It undoes `log`.

        The coordinates are the translation, then an angle in 2D or a rotation vector in 3D, and then the natural
        logarithm of the scale. The translation is taken as it is, so this is not the exponential map of the group.

        Parameters
        ----------
        coordinates
            (4,) in 2D or (7,) in 3D, with the rotation in radians.
        """
        dim = 2 if len(coordinates) == 4 else 3
        return cls(rotations_by(coordinates[dim:-1]), float(np.exp(coordinates[-1])), coordinates[:dim])

    def log(self) -> FloatArray:
        """Returns the coordinates that `exp` takes: (4,) in 2D or (7,) in 3D. The transform must have no mirror."""
        return np.array([*self.translation, *rotation_vectors(self.rotation), np.log(self.scale)])

    @classmethod
    def between(cls, source: FloatArray, target: FloatArray, mirrored: bool | None = False) -> Similarity:
        """Returns the transform that lays `source` over the corresponding points of `target`.

        The centroids and the root-mean-square radii are made equal, and the rotation is that of least squares.

        Parameters
        ----------
        source
            The points (n, dim) to be moved.
        target
            The points (n, dim) to lay them over, in the same order.
        mirrored
            Whether the transform includes a mirror. None takes whichever hand fits better.
        """
        source_centre, target_centre = source.mean(axis=0), target.mean(axis=0)
        rotation = best_rotation(source - source_centre, target - target_centre, mirrored)
        scale = float(rms_radius(target) / rms_radius(source))
        return cls(rotation, scale, target_centre - scale * rotation @ source_centre)

    @property
    def mirrored(self) -> bool:
        """Returns whether the transform includes a mirror."""
        return bool(np.linalg.det(self.rotation) < 0)

    def __call__(self, points: FloatArray) -> FloatArray:
        """Returns the transformed points, in an array of the same shape.

        Parameters
        ----------
        points
            One point (dim,), or any array of points (..., dim).
        """
        return points @ (self.scale * self.rotation.T) + self.translation

    def inverse(self) -> Similarity:
        """Returns the transform that undoes this one."""
        return Similarity(self.rotation.T, 1 / self.scale, -self.rotation.T @ self.translation / self.scale)

    def then(self, later: Similarity) -> Similarity:
        """Returns the transform that applies this one first and `later` second.

        Parameters
        ----------
        later
            The transform to apply to the result of this one.
        """
        return Similarity(later.rotation @ self.rotation, later.scale * self.scale, later(self.translation))


def best_rotation(source: FloatArray, target: FloatArray, mirrored: bool | None = False) -> FloatArray:
    """Returns the orthogonal R that minimises |source · Rᵀ − target|, for centred points (..., n, dim).

    `mirrored` fixes the sign of its determinant; None takes whichever fits better.
    """
    left, _, right = np.linalg.svd(np.swapaxes(target, -1, -2) @ source)
    if mirrored is not None:
        unconstrained = left @ right
        wrong_hand = (np.linalg.det(unconstrained) < 0) != mirrored
        if not wrong_hand.any():
            return unconstrained
        left[..., -1] *= np.where(wrong_hand, -1.0, 1.0)[..., None]
    return left @ right


def rotation_angle(rotation: FloatArray) -> FloatArray:
    """Returns the angle in radians of proper rotations (..., dim, dim), in 2D or 3D."""
    cosine = (np.trace(rotation, axis1=-2, axis2=-1) - (rotation.shape[-1] - 2)) / 2
    return np.arccos(np.clip(cosine, -1, 1))


def axis_mirrors(dim: int) -> FloatArray:
    """Returns the reflection of each coordinate axis, (dim, dim, dim)."""
    return np.array([np.diag(1 - 2 * axis) for axis in np.eye(dim)])


def rotations_by(vectors: FloatArray) -> FloatArray:
    """Returns the rotations (..., dim, dim) by angles (..., 1) or rotation vectors (..., 3), in radians."""
    if vectors.shape[-1] == 1:
        return np.cos(vectors)[..., None] * np.eye(2) + np.sin(vectors)[..., None] * [[0, -1], [1, 0]]
    from scipy.spatial.transform import Rotation

    return Rotation.from_rotvec(vectors.reshape(-1, 3)).as_matrix().reshape(*vectors.shape, 3)


def rotation_vectors(rotations: FloatArray) -> FloatArray:
    """Returns the angles (..., 1) or rotation vectors (..., 3) of rotations. It undoes `rotations_by`."""
    if rotations.shape[-1] == 2:
        return np.arctan2(rotations[..., 1, :1], rotations[..., 0, :1])
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(rotations.reshape(-1, 3, 3)).as_rotvec().reshape(rotations.shape[:-1])


def small_turns(vectors: FloatArray) -> FloatArray:
    """Returns how vectors (..., dim) move with each coordinate that `rotations_by` takes: (..., dim, turns)."""
    if vectors.shape[-1] == 2:
        return (vectors[..., ::-1] * [-1, 1])[..., None]
    return np.cross(np.eye(3), vectors[..., None, :]).mT
