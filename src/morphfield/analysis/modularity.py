"""Modularity: whether the points of a module covary more with each other than with those of other modules.

The covariance ratio is that of Adams (2016). Its usual null deals the points out at random, and so finds any compact
modules on any smooth shape. The null here has modules of the same sizes that are as compact as those under test.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from morphfield.analysis.linear_model import basis_of
from morphfield.analysis.permutations import permutation_p_value
from morphfield.geometry.arrays import FloatArray, IntArray, dots, unit

TURNS = 90
# The null partitions are the best matched of this many times as many candidates.
CANDIDATES = 4
# A few landmarks have few compact partitions, and a small p needs this many.
FEWEST_PARTITIONS = 199
SCALES = 6


def without_pose(changes: FloatArray, mean: FloatArray) -> FloatArray:
    """Returns small changes (rows, points · dim) of the `mean` (points, dim), less their shift, turn and scaling."""
    centred, axes = mean - mean.mean(axis=0), np.eye(mean.shape[1])
    turns = [np.outer(a, b) - np.outer(b, a) for k, a in enumerate(axes) for b in axes[:k]]
    motions = [centred, *(centred @ turn for turn in turns), *(np.broadcast_to(axis, mean.shape) for axis in axes)]
    basis = basis_of(unit(np.reshape(motions, (len(motions), -1))).T).astype(changes.dtype)
    return changes - (changes @ basis) @ basis.T


def covariance_ratios(residuals: FloatArray, mean: FloatArray, modules: IntArray) -> FloatArray:
    """Returns the covariance ratio of each pair of modules, in the order of `triu_indices`.

    `residuals` (rows, points, dim) are centred, and `modules` (points,) count from zero. The ratio depends on the
    coordinate axes. So in 2D it is the mean over all turns, and in 3D it is taken along the axes of the `mean`.
    """
    blocks = [residuals[:, modules == k].reshape(len(residuals), -1) for k in range(modules.max() + 1)]
    if len(residuals) < residuals[0].size:
        grams = np.array([(block @ block.T).ravel() for block in blocks])
        sums = grams @ grams.T
    else:
        sums = np.array([[((first.T @ second) ** 2).sum() for second in blocks] for first in blocks])
    at_points = residuals.transpose(1, 2, 0) @ residuals.swapaxes(0, 1)
    if mean.shape[1] == 2:
        angles = np.arange(TURNS) * np.pi / 2 / TURNS
        frames = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
    else:
        frames = np.linalg.eigh(np.cov(mean.T))[1].T[None]
    variances = np.einsum("fab,pbc,fac->fpa", frames, at_points, frames, optimize=True)
    members = np.eye(len(blocks))
    diagonals = (variances**2).sum(axis=2) @ members[modules]
    return _ratios(sums - diagonals[..., None] * members).mean(axis=0)


def _ratios(sums: FloatArray) -> FloatArray:
    """Returns the ratios (..., pairs), from sums of squared covariances (..., modules, modules)."""
    first, second = np.triu_indices(sums.shape[-1], 1)
    within = np.maximum(np.diagonal(sums, axis1=-2, axis2=-1), 1e-12 * sums.max())
    return np.sqrt(np.maximum(sums[..., first, second], 0) / np.sqrt(within[..., first] * within[..., second]))


@dataclass(frozen=True)
class Layout:
    """Where some points lie on the mean shape."""

    points: FloatArray  # (points, dim)
    distances: Sequence[FloatArray]  # each (points, points): straight, and then perhaps along the boundary
    normals: FloatArray | None = None

    @property
    def scales(self) -> FloatArray:
        """Returns lengths (SCALES,) from the gap between neighbours to the whole extent."""
        straight = self.distances[0]
        gap = np.median(np.where(straight > 0, straight, np.inf).min(axis=1))
        return np.geomspace(1.5 * gap, straight.max(), SCALES)

    @property
    def normals_from_neighbours(self) -> FloatArray:
        """Returns outward normals (points, dim) for landmarks, since those that have slid vary only along them."""
        dim = self.points.shape[1]
        near = self.points[np.argsort(self.distances[0], axis=1)[:, : 4 * dim - 5]]
        near = near - near.mean(axis=1, keepdims=True)
        normals = np.linalg.eigh(near.mT @ near)[1][..., 0]
        return np.where(dots(normals, self.points - self.points.mean(axis=0))[:, None] < 0, -normals, normals)


@dataclass(frozen=True)
class ModularityTest:
    p: float  # among partitions that are as compact
    p_scattered: float  # among partitions that ignore where the points lie
    partitions: int  # how many of the compact ones there were

    @classmethod
    def of(
        cls,
        residuals: FloatArray,
        freedom: int,
        layout: Layout,
        modules: IntArray,
        rng: np.random.Generator,
        draws: int,
    ) -> ModularityTest:
        """Returns the test of `modules` (points,), for residuals (rows, points, dim) with so many degrees of freedom.

        No two partitions are exactly as compact, so each one's ratio is set against the ratio that it would have if
        covariance depended on distance alone.
        """
        rows = without_pose(residuals.reshape(len(residuals), -1), layout.points)
        covariance = rows.T @ rows / (rows**2).sum()
        squares = _squares_by_point(covariance, len(modules))
        partitions = np.vstack([modules, _as_compact(layout, modules, rng, draws)])
        smooth = _smooth_covariance(covariance, layout)
        variances = smooth.diagonal().reshape(len(modules), -1).sum(axis=1)
        # A sample's squared covariances exceed the true ones by their sampling variance.
        expected = (1 + 1 / freedom) * _squares_by_point(smooth, len(modules))
        expected += np.outer(variances, variances) * (1 - np.eye(len(modules)) / layout.points.shape[1]) / freedom
        excess = np.log(_mean_ratios(squares, partitions) / _mean_ratios(expected, partitions))
        scattered = _mean_ratios(squares, np.vstack([modules, rng.permuted(np.tile(modules, (draws, 1)), axis=1)]))
        return cls(
            permutation_p_value(-excess[0], -excess[1:], 1.0),
            permutation_p_value(-scattered[0], -scattered[1:]),
            len(partitions) - 1,
        )


def _squares_by_point(covariance: FloatArray, count: int) -> FloatArray:
    """Returns the squared covariances (points, points), summed over coordinates and without the variances."""
    squares = covariance.astype(float) ** 2
    np.fill_diagonal(squares, 0)
    return squares.reshape(count, len(squares) // count, count, -1).sum(axis=(1, 3))


def _module_sums(weights: FloatArray, partitions: IntArray) -> FloatArray:
    """Returns the sums (partitions, modules, modules) of weights (points, points)."""
    members = (partitions[:, None] == np.arange(partitions.max() + 1)[:, None]).astype(float)
    return (members.reshape(-1, len(weights)) @ weights).reshape(members.shape) @ members.mT


def _mean_ratios(squares: FloatArray, partitions: IntArray) -> FloatArray:
    return _ratios(_module_sums(squares, partitions)).mean(axis=1) + 1e-12


def _smooth_covariance(covariance: FloatArray, layout: Layout) -> FloatArray:
    """Returns the nearest covariance that aligned shapes would have if correlation depended on distance alone.

    It is a sum of Gaussian kernels and white noise, for moves in any direction and for those along the normals.
    """
    count, dim = layout.points.shape
    kernels = [np.eye(count), *(np.exp(-((gaps / scale) ** 2)) for gaps in layout.distances for scale in layout.scales)]
    normals = (layout.normals_from_neighbours if layout.normals is None else layout.normals).astype(np.float32)
    directions = [np.tile(np.eye(dim, dtype=np.float32), (count, count)), np.outer(normals, normals)]
    terms = np.empty((len(kernels), len(directions), covariance.size), np.float32)
    for k, kernel in enumerate(kernels):
        # Numbers too small for single precision are slow to multiply.
        spread = np.where(kernel > 1e-6, kernel, 0).astype(np.float32).repeat(dim, axis=0).repeat(dim, axis=1)
        for j, direction in enumerate(directions):
            terms[k, j] = unit(without_pose(without_pose(spread * direction, layout.points).T, layout.points).ravel())
    flat = terms.reshape(-1, covariance.size)
    root = np.linalg.cholesky((flat @ flat.T).astype(float) + 1e-4 * np.eye(len(flat)))
    weights = nnls(root.T, np.linalg.solve(root, flat @ covariance.ravel().astype(np.float32)))[0]
    return (weights.astype(np.float32) @ flat).reshape(covariance.shape).astype(float)


def _as_compact(layout: Layout, modules: IntArray, rng: np.random.Generator, draws: int) -> IntArray:
    """Returns up to `draws` other partitions, all different, that part about as many neighbours as `modules` does."""
    candidates = np.vstack([modules, _partitions(layout, np.bincount(modules), rng, CANDIDATES * draws)])
    # Modules of one size may have swapped their numbers, so each is known by its first point.
    firsts = np.stack([(candidates == k).argmax(axis=1) for k in range(modules.max() + 1)], axis=1)
    keys = np.take_along_axis(firsts, candidates, axis=1).astype(np.int16)
    candidates = candidates[~pd.Index([key.tobytes() for key in keys]).duplicated()]
    nearness = np.exp(-((layout.distances[-1] / (1.5 * layout.scales[0])) ** 2))
    nearness /= nearness.sum(axis=1, keepdims=True)
    parted = len(modules) - np.trace(_module_sums(nearness, candidates), axis1=1, axis2=2)
    order = np.argsort(np.abs(parted[1:] - parted[0]), kind="stable")
    return candidates[1:][order[: max(len(order) // CANDIDATES, min(draws, FEWEST_PARTITIONS))]]


def _partitions(layout: Layout, sizes: IntArray, rng: np.random.Generator, count: int) -> IntArray:
    """Returns partitions (count, points) into modules of these sizes, from the most compact to wholly scattered.

    Each module in turn takes the free points that lie nearest a random point or farthest in a random direction, after
    a smooth random field of any strength has been added to that measure.
    """
    points, dim = layout.points.shape

    def standardised(values: FloatArray) -> FloatArray:
        return np.sqrt(points) * unit(values - values.mean(axis=1, keepdims=True))

    kernels = [np.eye(points), *(np.exp(-((layout.distances[-1] / scale) ** 2)) for scale in layout.scales[:-1])]
    groups = np.array_split(np.arange(count), len(kernels))
    roughness = np.where(rng.random(count) < 0.4, 1e-6, 10 ** rng.uniform(-1.3, 1, count))[:, None]
    turns = rng.permuted(np.tile(np.arange(len(sizes)), (count, 1)), axis=1)
    partitions, is_free = np.repeat(turns[:, -1:], points, axis=1), np.ones((count, points), dtype=bool)
    distances = np.array(layout.distances)
    for module in turns.T[:-1]:
        caps = distances[rng.integers(len(distances), size=count), rng.integers(points, size=count)]
        cuts = rng.normal(size=(count, dim)) @ layout.points.T
        fields = np.vstack(
            [rng.normal(size=(len(group), points)) @ kernel for group, kernel in zip(groups, kernels, strict=True)]
        )
        scores = standardised(np.where(rng.random((count, 1)) < 0.5, caps, cuts)) + roughness * standardised(fields)
        scores[~is_free] = np.inf
        taken = scores <= np.take_along_axis(np.sort(scores, axis=1), sizes[module, None] - 1, axis=1)
        partitions, is_free = np.where(taken, module[:, None], partitions), is_free & ~taken
    return partitions
