"""Local departures of a boundary, looked for at several widths and put on one scale.

Every step treats an individual of the cohort as it treats a new subject: with a model of the others. So the largest
value of a map can be ranked among the cohort's, and that one rank allows for all the places and all the widths.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from morphfield.analysis.typicality import Population
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, rms_radius

# Standard deviations of the smoothing, as shares of the object's radius.
WIDTHS = (0.07, 0.12, 0.2, 0.3)
# Likewise of the neighbourhoods over which the cohort's spread and a subject's own roughness are pooled.
SPREAD_WIDTH, ROUGHNESS_WIDTH = 0.1, 0.7
# At one, only the ratio to the subject's own roughness would count, and that is itself uncertain.
ROUGHNESS_POWER = 0.75
FOLDS, FILLING_PASSES = 10, 8

Smoother = Callable[[FloatArray], FloatArray]


def smoother(points: FloatArray, edges: IntArray, width: float) -> Smoother:
    """Returns a function that smooths values (rows, points, ...) along the edges, over `width` times the radius.

    It takes two implicit steps of diffusion, so nothing crosses to the far side of a thin part.
    """
    count, radius = len(points), rms_radius(points)
    starts, ends = np.vstack([edges, edges[:, ::-1]]).T
    touching = sparse.csr_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))
    steps = (points[starts] - points[ends]) / radius
    rates = width**2 * (points.shape[1] - 1) / 2 / (np.bincount(starts, dots(steps, steps), count) + 1e-10)
    laplacian = sparse.diags_array(touching.sum(axis=1)) - touching
    solve = splu(sparse.csc_array(sparse.eye_array(count) + sparse.diags_array(rates) @ laplacian)).solve

    def smoothed(values: FloatArray) -> FloatArray:
        columns = values.swapaxes(0, 1)
        return solve(solve(columns.reshape(count, -1))).reshape(columns.shape).swapaxes(0, 1)

    return smoothed


def z_by_width(
    population: Population,
    points: FloatArray,
    mean: FloatArray,
    normals: FloatArray,
    edges: IntArray,
    has_detail: bool = True,
) -> list[FloatArray]:
    """Returns for each width how far aligned points (rows, points, dim) bulge, (rows, points), in standard deviations.

    What is broader than the width is taken away first, and with it nearly all that a lesion does to the alignment.
    Unless the cohort `has_detail` like the new rows', only broad widths count, and only beside a row's own roughness.
    """
    pooled, surroundings = (smoother(mean, edges, width) for width in (SPREAD_WIDTH, ROUGHNESS_WIDTH))
    moves, maps = (points - mean) / rms_radius(mean), []
    outward = dots(moves, normals)[..., None]
    widths, power = (WIDTHS, ROUGHNESS_POWER) if has_detail else (WIDTHS[2:], 1.0)
    for width in widths:
        smoothed = smoother(mean, edges, width)
        whole, across = (smoothed(population.residuals(values - smoothed(values))) for values in (moves, outward))
        # A slip of the match misleads these two estimates of the height in different ways.
        estimates = _heights(whole, normals, population.persons, pooled), across[..., 0]
        z = np.mean([heights / population.spreads(heights**2, pooled) for heights in estimates], axis=0)
        maps.append(z / _roughness(z, len(population.persons), surroundings) ** power)
    return maps


def _heights(residuals: FloatArray, normals: FloatArray, persons: IntArray, pooled: Smoother) -> FloatArray:
    """Returns the residuals (rows, points, dim) along the normals, less what their slides predict, (rows, points).

    A point that the match slid round a ridge leaves the tangent plane, though the boundary is where it should be.
    """
    folds = np.append(persons % FOLDS, np.full(len(residuals) - len(persons), FOLDS))
    parts = [residuals[folds == fold].swapaxes(0, 1) for fold in range(FOLDS)]
    scatters = pooled(np.array([part.mT @ part for part in parts]))
    heights = np.empty(residuals.shape[:2])
    for fold in range(FOLDS + 1):
        scatter = np.delete(scatters, [fold] if fold < FOLDS else [], axis=0).sum(axis=0)
        ridge = 0.03 * np.trace(scatter, axis1=1, axis2=2) + 1e-30
        weights = np.linalg.solve(scatter + ridge[:, None, None] * np.eye(normals.shape[1]), normals[..., None])[..., 0]
        heights[folds == fold] = dots(residuals[folds == fold], weights / (dots(weights, normals)[:, None] + 1e-300))
    return heights


def _roughness(z: FloatArray, count: int, surroundings: Smoother) -> FloatArray:
    """Returns how rough each row is around each point, over what is usual in the first `count` rows.

    Roughness depends on the scan and on the matcher. Values are capped, so that a lesion does not hide itself.
    """
    sizes = np.abs(z)
    roughness = surroundings(np.minimum(sizes, 2.5 * np.quantile(sizes, 0.6, axis=1, keepdims=True))) + 1e-12
    return roughness / np.median(roughness[:count])


def without_lesion(
    points: FloatArray, mean: FloatArray, edges: IntArray, cores: BoolArray
) -> tuple[FloatArray, BoolArray]:
    """Returns points (rows, points, dim) that are smoothed over around `cores` (rows, points), and where they were.

    A large lesion casts a halo of the other sign, and pulls on the modes. Neither is in the map of these points.
    """
    smoothed = smoother(mean, edges, WIDTHS[-1])
    nearness = smoothed(1.0 * cores)
    zones = cores | (nearness > 0.15 * nearness.max(axis=1, keepdims=True))
    moves = points - mean
    for _ in range(FILLING_PASSES):
        moves = np.where(zones[..., None], smoothed(moves), moves)
    return mean + moves, zones


def strongest(maps: Sequence[FloatArray], count: int) -> FloatArray:
    """Returns the most extreme of several maps (rows, points) at each point, with its sign.

    They are first scaled so that each one's peaks run equally high in the first `count` rows, who are the cohort.
    """
    highs = np.array([np.quantile(np.abs(z[:count]).max(axis=1), 0.8) for z in maps]) + 1e-12
    scaled = np.array(maps) * (highs.mean() / highs)[:, None, None]
    return np.take_along_axis(scaled, np.abs(scaled).argmax(axis=0)[None], axis=0)[0]
