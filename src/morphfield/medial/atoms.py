"""Medial atoms and their group: sections 2 and 5.1 of Lu, Pizer and Joshi.

An atom is a hub x, a frame with columns (b, n, b × n), a radius r and an object angle θ. Its two spokes are
r · (cos θ · b ∓ sin θ · n). An atom on a figure's border has a third, η · r · b, which closes the crest. The paper
leaves that out. Elsewhere the elongation η is one.

The residue between two atoms has the same five parts, and is an element of ℝ³ × SO(3) × ℝ⁺ × SO(2) × ℝ⁺.

In the plane a frame is (b, n), of either hand, and a residue turns it by one angle.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, unit
from morphfield.geometry.similarity import Similarity, rotation_vectors, rotations_by

# The last coordinates of `log`, after the shift and the turn.
RADIUS, ANGLE, ELONGATION = -3, -2, -1
COORDINATES = {2: 6, 3: 9}
SPATIAL_TURN = slice(3, 6)
# The Frobenius norm of the logarithm of a rotation is √2 times its angle.
METRIC = {dim: np.repeat([1.0, 2, 1], [dim, 2 * dim - 3, 3]) for dim in (2, 3)}


@dataclass(frozen=True)
class Atoms:
    """Atoms, or residues between atoms, with any leading shape."""

    hubs: FloatArray  # (..., dim)
    frames: FloatArray  # (..., dim, dim), right-handed in 3D
    radii: FloatArray  # (...)
    angles: FloatArray  # (...), in radians
    elongations: FloatArray  # (...)

    @classmethod
    def stack(cls, groups: Sequence[Atoms]) -> Atoms:
        """Returns the groups of atoms stacked along a new first axis."""
        return cls(*(np.array(parts) for parts in zip(*(atoms.parts for atoms in groups), strict=True)))

    @classmethod
    def joined(cls, groups: Sequence[Atoms]) -> Atoms:
        """Returns the groups of atoms concatenated along their first axis."""
        return cls(*(np.concatenate(parts) for parts in zip(*(atoms.parts for atoms in groups), strict=True)))

    @classmethod
    def exp(cls, coordinates: FloatArray) -> Atoms:
        """Returns the residues with these coordinates (..., 9), or in the plane (..., 6)."""
        dim = coordinates.shape[-1] // 3
        return cls(
            coordinates[..., :dim],
            rotations_by(coordinates[..., dim:RADIUS]),
            np.exp(coordinates[..., RADIUS]),
            coordinates[..., ANGLE],
            np.exp(coordinates[..., ELONGATION]),
        )

    def log(self) -> FloatArray:
        """Returns the coordinates (..., 9), or in the plane (..., 6): shift, rotation vector, ln r, θ and ln η."""
        rest = np.stack([np.log(self.radii), self.angles, np.log(self.elongations)], axis=-1)
        return np.concatenate([self.hubs, rotation_vectors(self.frames), rest], axis=-1)

    @property
    def dim(self) -> int:
        return int(self.hubs.shape[-1])

    @property
    def parts(self) -> tuple[FloatArray, ...]:
        return self.hubs, self.frames, self.radii, self.angles, self.elongations

    def __getitem__(self, index: int | slice | IntArray) -> Atoms:
        return Atoms(*(part[index] for part in self.parts))

    def compose(self, other: Atoms) -> Atoms:
        """Returns the group's product of these atoms and `other`."""
        return Atoms(
            self.hubs + other.hubs,
            self.frames @ other.frames,
            self.radii * other.radii,
            self.angles + other.angles,
            self.elongations * other.elongations,
        )

    def inverse(self) -> Atoms:
        return Atoms(-self.hubs, self.frames.mT, 1 / self.radii, -self.angles, 1 / self.elongations)

    def residue(self, child: Atoms) -> Atoms:
        """Returns the residue that takes these atoms to `child`. Its shift is in units of these atoms' radii."""
        difference = self.inverse().compose(child)
        return replace(difference, hubs=difference.hubs / self.radii[..., None])

    def moved_by(self, residue: Atoms) -> Atoms:
        """Returns the atoms that have this residue from these, which undoes `residue`."""
        return self.compose(replace(residue, hubs=residue.hubs * self.radii[..., None]))

    def distance(self, other: Atoms) -> FloatArray:
        """Returns the distances between these residues and `other`: equation 6, with ln η added."""
        return np.sqrt(self.inverse().compose(other).log() ** 2 @ METRIC[self.dim])

    def mean(self) -> Atoms:
        """Returns the intrinsic mean over the first axis, from which the residues' logarithms add up to zero."""
        mean = self[0]
        for _ in range(50):
            step = mean.residue(self).log().mean(axis=0)
            mean = mean.moved_by(Atoms.exp(step))
            if np.abs(step).max() < 1e-12:
                break
        return mean

    def transformed(self, transform: Similarity) -> Atoms:
        """Returns the atoms moved by a similarity.

        A mirror reflects b and n, and reverses the frame's third axis so that it stays right-handed.
        """
        frames = transform.rotation @ self.frames * [1, 1, -1 if transform.mirrored else 1][: self.dim]
        return replace(self, hubs=transform(self.hubs), frames=frames, radii=self.radii * transform.scale)


def nearest_atom(hub: FloatArray, directions: FloatArray, spans: FloatArray) -> Atoms:
    """Returns the atom nearest to an s-rep's, which has two spokes of any lengths and on the border a crest spoke."""
    directions = unit(directions)
    n = unit(directions[1] - directions[0])
    if not (np.isfinite([*hub, *n, *spans]).all() and (spans > 0).all() and n.any() and directions.any(axis=1).all()):
        raise InputError("an atom's spokes must be finite, of positive length and in two directions; correct it")
    bisector = directions[0] + directions[1]
    angle = np.arctan2(np.linalg.norm(directions[1] - directions[0]), np.linalg.norm(bisector))
    # Opposite spokes do not say where b points; then the crest does, or else it does not matter.
    choices = [choice - (choice @ n) * n for choice in (bisector, *directions[2:], *np.eye(3))]
    b = unit(next(choice for choice in choices if np.linalg.norm(choice) > 1e-4))
    radius = np.sqrt(spans[0] * spans[1])
    return Atoms(
        hub,
        np.column_stack([b, n, np.cross(b, n)]),
        radius,
        angle,
        spans[2] / radius if len(spans) > 2 else np.array(1.0),
    )
