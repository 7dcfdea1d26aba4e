"""The two coarsest levels: the similarity of a whole complex, and each object's similarity relative to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.geometry.similarity import Similarity

# Residues below this share of a subject's median one all count alike in the pose of its complex.
EVEN_BELOW = 0.3


@dataclass(frozen=True)
class Arrangement:
    """Where the objects lie in the mean complex.

    An object's residue is its shift in units of its radius, its turn about its centre, and its log scale.

    The complex is posed by a geometric median over its objects, which count by the square of their radius. Least
    squares would spread one object's move over all.
    """

    centres: FloatArray  # (objects, dim), in the frame of the mean complex
    radii: FloatArray  # (objects,)

    @classmethod
    def of(cls, means: Sequence[FloatArray]) -> Arrangement:
        """Returns the arrangement of the objects with these mean points."""
        return cls(np.array([points.mean(axis=0) for points in means]), np.array(list(map(rms_radius, means))))

    @cached_property
    def _to_unit(self) -> list[Similarity]:
        return list(map(Similarity.about, self.centres, self.radii))

    def _residues(self, pose: Similarity, poses: Sequence[Similarity]) -> FloatArray:
        """Returns the residues (objects, coordinates) of the objects' `poses` from the complex's `pose`."""
        rows = zip(self._to_unit, poses, strict=True)
        return np.array(
            [unit.inverse().then(object_pose).then(pose.inverse()).then(unit).log() for unit, object_pose in rows]
        )

    @cached_property
    def slopes(self) -> FloatArray:
        """Returns the residues (coordinates, objects, coordinates) that a small move of the whole complex makes."""
        still = Similarity.identity(self.centres.shape[1])
        steps = 1e-6 * np.eye(len(still.log()))
        return np.array([self._residues(still, [Similarity.exp(h)] * len(self.radii)) for h in steps]) / 1e-6

    def split(self, poses: Sequence[Similarity]) -> tuple[Similarity, FloatArray]:
        """Returns the complex's similarity and the objects' residues (objects, coordinates).

        `poses` take each mean object to one subject's.
        """
        pose, weights = poses[int(self.radii.argmax())], self.radii**2
        for round_ in range(200):
            residues = self._residues(pose, poses)
            if round_ >= 3:
                moves = self.radii * lengths(residues)
                weights = self.radii**4 / np.hypot(moves, EVEN_BELOW * np.median(moves) + 1e-9 * self.radii.max())
            slopes, weighted = (
                array.reshape(len(array), -1) for array in (self.slopes, self.slopes * weights[:, None])
            )
            step = np.linalg.solve(weighted @ slopes.T, weighted @ residues.ravel())
            pose = Similarity.exp(step).then(pose)
            if round_ >= 3 and np.abs(step @ slopes).max() < 1e-8:
                break
        return pose, self._residues(pose, poses)

    def joined(self, pose: Similarity, residues: FloatArray) -> list[Similarity]:
        """Returns each object's similarity, from the complex's and the residues. It undoes `split`."""
        rows = zip(self._to_unit, residues, strict=True)
        return [unit.then(Similarity.exp(residue)).then(unit.inverse()).then(pose) for unit, residue in rows]
