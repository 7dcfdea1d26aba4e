"""How a cohort lies in its files, as a few averages from which poses can be drawn."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.correspondence.poses.prior import commonest_pose
from morphfield.geometry.arrays import FloatArray, IntArray, rms_radius
from morphfield.geometry.similarity import Similarity, axis_mirrors, rotation_angle, rotations_by
from morphfield.registration.pose import are_alike

# No pose is kept that is the mean of fewer individuals.
FEWEST_ALIKE = 3
# With turns of this many radians about each axis, a pose is as good as any other.
ANYHOW = 10.0


def _random_turns(spread: float, dim: int, rng: np.random.Generator, count: int) -> FloatArray:
    """Returns rotations (count, dim, dim) whose angles have this root mean square."""
    axes = 2 * dim - 3
    return rotations_by(rng.normal(0, spread / np.sqrt(axes), (count, axes)))


@dataclass(frozen=True)
class Poses:
    """Groups of subjects that lie alike."""

    rotations: FloatArray  # (groups, dim, dim): from the model's frame to their own spaces, with any mirror
    spreads: FloatArray  # (groups,), in radians
    shares: FloatArray  # (groups,)

    @classmethod
    def of(cls, rotations: FloatArray, persons: IntArray) -> Poses:
        """Returns the groups among rotations (subjects, dim, dim). Those in no group are taken to lie anyhow."""
        groups: list[tuple[FloatArray, float, float]] = []
        dim = rotations.shape[1]
        for hand, plain in ((False, np.eye(dim)), (True, axis_mirrors(dim)[0])):
            left = np.flatnonzero((np.linalg.det(rotations) < 0) == hand)
            while len(left):
                usual = commonest_pose(rotations[left])
                alike = left[are_alike(rotations[left], usual)]
                if len(set(persons[alike])) < FEWEST_ALIKE:
                    groups.append((plain, ANYHOW, len(left) / len(rotations)))
                    break
                spread = np.sqrt(np.mean(rotation_angle(rotations[alike] @ usual.T) ** 2))
                groups.append((usual, spread, len(alike) / len(rotations)))
                left = np.setdiff1d(left, alike)
        return cls(*map(np.array, zip(*groups, strict=True)))

    def sample(self, rng: np.random.Generator, count: int) -> FloatArray:
        """Returns rotations (count, dim, dim), with each group in its proportion."""
        groups = np.searchsorted(self.shares.cumsum(), (rng.permutation(count) + 0.5) / count)
        dim = self.rotations.shape[1]
        return np.array([self.rotations[k] @ _random_turns(self.spreads[k], dim, rng, 1)[0] for k in groups])


@dataclass(frozen=True)
class OtherSide:
    """Where the second of a pair lies in the frame of the first, and how alike the two are."""

    rotation: FloatArray  # (dim, dim), with its mirror
    shift: FloatArray  # (dim,), in radii
    spreads: FloatArray  # (2,): of the angle in radians, and of each coordinate of the shift
    correlations: FloatArray  # (2,): of the shapes, and of the logarithms of the sizes

    @classmethod
    def of(cls, mean: FloatArray, points: FloatArray, transforms: list[list[Similarity]]) -> OtherSide:
        """Returns the averages over pairs, from their points (pairs, 2, points, dim) and their transforms."""
        moves = [second.then(first.inverse()) for first, second in transforms]
        rotations = np.array([move.rotation for move in moves])
        shifts = np.array([move.translation for move in moves]) / rms_radius(mean)
        usual = commonest_pose(rotations)
        shapes = np.array(
            [
                [transform.inverse()(side) for transform, side in zip(*pair, strict=True)]
                for pair in zip(transforms, points, strict=True)
            ]
        )

        def correlation(values: FloatArray) -> float:
            values = values - values.mean(axis=(0, 1))
            return float(np.clip((values[:, 0] * values[:, 1]).mean() / ((values**2).mean() + 1e-300), 0, 1))

        return cls(
            usual,
            shifts.mean(axis=0),
            np.sqrt([np.mean(rotation_angle(rotations @ usual.T) ** 2), shifts.var(axis=0, ddof=1).mean()]),
            np.array([correlation(shapes), correlation(np.log(rms_radius(points)))]),
        )

    def beside(self, first: Similarity, radius: float, rng: np.random.Generator) -> Similarity:
        """Returns a random pose for the second side, given the rigid pose and the radius of the first."""
        dim = len(self.shift)
        turn = _random_turns(self.spreads[0], dim, rng, 1)[0]
        return Similarity(self.rotation @ turn, 1.0, radius * rng.normal(self.shift, self.spreads[1])).then(first)
