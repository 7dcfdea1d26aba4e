"""From a cloud of points to a surface.

Each point gets a normal from its nearest few. The normals are turned outward, and the surface is the level of the
function whose gradient they are (Poisson reconstruction, Kazhdan 2005), on a grid. Wherever that is far from every
point it is cut away, so an open cloud gives an open surface.
"""

from __future__ import annotations

import numpy as np
from scipy import fft, ndimage, sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.spatial import KDTree

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, dots, rms_radius, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.volume import Volume

# Fewer points, or points with names, are landmarks.
FEWEST_POINTS = 200
MOST_USED = 40_000
NEAREST = 12
# Cells along the grid's longest side, and in all.
LONGEST_SIDE, MOST_CELLS = 400, 1_500_000
# These are in spacings, the root of the area for each point: the radii of balls that may not pass between the
# points, the distance from them at which the surface ends, and the smoothing.
BALLS, BORDER, SMOOTHING = (2.0, 3.5), 2.3, 0.45
ROUNDS = 4
# On a surface, the nearest points are flat: the median of their least variance is under this share of the whole.
LEAST_FLAT = 0.14
NO_SURFACE = (
    "its points are too sparse or too scattered to have a surface; give a denser cloud of the surface alone, or if "
    "they are landmarks, use `method='given'`"
)


def cloud_surface(points: FloatArray) -> Mesh:
    """Returns the surface through points (n, 3), facing outward if it is closed."""
    if not np.isfinite(points).all():
        raise InputError("the cloud has NaN or infinite coordinates; export it again")
    points = np.unique(points, axis=0)
    points = points[np.random.default_rng(0).permutation(len(points))[:MOST_USED]]
    if len(points) < FEWEST_POINTS:
        raise InputError(
            f"it has {len(points)} points and no faces, and a cloud needs {FEWEST_POINTS} to have a surface; if "
            "they are landmarks, use `method='given'`"
        )
    points = _without_strays(points)
    tree = KDTree(points)
    distances, nearest = tree.query(points, NEAREST + 1)
    areas = np.pi * distances[:, -1] ** 2 / NEAREST
    around = points[nearest] - points[nearest].mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(around.mT @ around)
    shares = variances / variances.sum(axis=1, keepdims=True)
    spacing = float(np.sqrt(np.median(areas)))
    if np.median(shares[:, 0]) > LEAST_FLAT or np.median(shares[:, 1]) < 0.05 or spacing > rms_radius(points) / 3:
        raise InputError(NO_SURFACE)
    grid = _grid_for(points, spacing)
    normals = _outward_normals(axes[..., 0], points, nearest, grid, spacing)
    for _ in range(ROUNDS):
        inside = _indicator(points, normals * areas[:, None], grid, spacing)
        slopes = -_gradients(inside, points)
        # Where two sides are close, a point's own neighbours say less than the surface so far does.
        planes = axes[..., 0] * np.sign(dots(axes[..., 0], slopes))[:, None]
        normals = unit(planes * np.clip(1 - shares[:, :1] / LEAST_FLAT, 0, 1) + 0.5 * unit(slopes))
    return _trimmed(_level_through(inside, points, spacing), tree, np.sqrt(areas))


def _without_strays(points: FloatArray) -> FloatArray:
    """Returns the points, less those whose fourth neighbour is five or more times as far away as is usual."""
    reaches = KDTree(points).query(points, 5)[0][:, -1]
    return points[reaches < 5 * np.median(reaches)]


def _grid_for(points: FloatArray, spacing: float) -> Volume:
    """Returns an empty grid around the cloud. It runs along the cloud's own axes, so its pose changes nothing."""
    axes = np.linalg.eigh(np.cov(points.T))[1]
    axes *= np.sign(np.linalg.det(axes))
    projected = points @ axes
    extents = np.ptp(projected, axis=0)
    margin = max(BALLS) * spacing + 0.03 * extents.max()
    sides = extents + 2 * margin
    step = max(spacing / 2, sides.max() / LONGEST_SIDE, (sides.prod() / MOST_CELLS) ** (1 / 3))
    shape = [fft.next_fast_len(int(side / step) + 2, real=True) for side in sides]
    return Volume(np.zeros(shape, np.float32), axes * step, axes @ (projected.min(axis=0) - margin))


def _cell_size(grid: Volume) -> float:
    return float(np.linalg.norm(grid.axes[:, 0]))


def _values_at(field: Volume, points: FloatArray) -> FloatArray:
    """Returns the field's values at points (n, 3), by linear interpolation."""
    return ndimage.map_coordinates(field.values, field.to_indices(points).T, order=1, mode="nearest")


def _gradients(field: Volume, points: FloatArray) -> FloatArray:
    """Returns vectors (n, 3) along the field's gradient at the points, from central differences."""
    differences = [_values_at(field, points + step / 2) - _values_at(field, points - step / 2) for step in field.axes.T]
    return np.transpose(differences) @ field.axes.T


def _outward_normals(
    normals: FloatArray, points: FloatArray, nearest: IntArray, grid: Volume, spacing: float
) -> FloatArray:
    """Returns the normals (n, 3), turned outward.

    If the cloud has an inside, outward is the side from which a ball can reach each point. Otherwise the normals are
    only made to agree, along a spanning tree.
    """
    empty = np.ones(grid.values.shape, dtype=bool)
    empty[tuple(np.rint(grid.to_indices(points)).astype(int).T)] = False
    clearances = ndimage.distance_transform_edt(empty)
    reach = 1.5 * spacing * normals
    for ball in BALLS:
        fits_ball = clearances > max(ball * spacing / _cell_size(grid), 1.5)
        spaces = ndimage.label(np.pad(fits_ball, 1, constant_values=True))[0]
        depths = Volume(ndimage.distance_transform_edt(spaces != spaces.flat[0]), grid.axes, grid.to_world(-np.ones(3)))
        sides = _values_at(depths, points - reach) - _values_at(depths, points + reach)
        if np.median(np.abs(sides)) * _cell_size(grid) > spacing:
            return normals * np.sign(sides)[:, None]
    return normals * _signs_along_a_tree(normals, nearest)[:, None]


def _signs_along_a_tree(normals: FloatArray, nearest: IntArray) -> FloatArray:
    """Returns a sign for each normal, so that it agrees with its parent in a spanning tree.

    The tree joins the most nearly parallel normals (Hoppe 1992).
    """
    count = len(normals)
    costs = 1.001 - np.abs(dots(normals[:, None], normals[nearest[:, 1:]]))
    graph = sparse.csr_matrix((costs.ravel(), (np.arange(count).repeat(NEAREST), nearest[:, 1:].ravel())), (count,) * 2)
    tree = minimum_spanning_tree(graph)
    signs = np.ones(count)
    pieces = connected_components(tree, directed=False)[1]
    for root in np.unique(pieces, return_index=True)[1]:
        order, parents = breadth_first_order(tree, root, directed=False)
        agreements = np.sign(dots(normals[order[1:]], normals[parents[order[1:]]]))
        for point, agreement in zip(order[1:].tolist(), agreements.tolist(), strict=True):
            signs[point] = signs[parents[point]] * agreement
    return signs


def _indicator(points: FloatArray, vectors: FloatArray, grid: Volume, spacing: float) -> Volume:
    """Returns the function that falls by one across the surface, from its outward area `vectors` at the points."""
    shape = grid.values.shape
    step = _cell_size(grid)
    indices = grid.to_indices(points)
    components = vectors @ grid.axes / step**3
    corners = np.indices((2, 2, 2)).reshape(3, -1).T + np.floor(indices).astype(int)[:, None]
    weights = np.prod(1 - np.abs(corners - indices[:, None]), axis=2)
    cells = np.ravel_multi_index(tuple(corners.T), shape).T
    cycles = np.meshgrid(*map(fft.fftfreq, shape[:2]), fft.rfftfreq(shape[2]), indexing="ij", sparse=True)
    waves = [(2 * np.pi * frequency).astype(np.float32) for frequency in cycles]
    squares = sum(wave**2 for wave in waves)
    divergence = np.zeros(1, np.complex64)
    for wave, component in zip(waves, components.T, strict=True):
        spread = np.bincount(cells.ravel(), (weights * component[:, None]).ravel(), grid.values.size).astype(np.float32)
        divergence = divergence + 1j * wave * fft.rfftn(spread.reshape(shape))
    blur = np.exp(-0.5 * squares * np.float32(SMOOTHING * spacing / step) ** 2)
    return Volume(fft.irfftn(divergence * blur / np.maximum(squares, 1e-12), shape), grid.axes, grid.origin)


def _level_through(inside: Volume, points: FloatArray, spacing: float) -> Mesh:
    """Returns the level surface of `inside` that passes through the points.

    The level is that at the nearer points, since a thin part never rises as high as a thick one.
    """
    from skimage.measure import marching_cubes

    levels = _values_at(inside, points)
    shape = inside.values.shape
    cells = np.ravel_multi_index(tuple(np.rint(inside.to_indices(points)).astype(int).T), shape)
    median_level = np.median(levels)
    sums, counts = (
        ndimage.gaussian_filter(
            np.bincount(cells, weights, inside.values.size).reshape(shape).astype(np.float32),
            1.5 * spacing / _cell_size(inside),
        )
        for weights in (levels - median_level, None)
    )
    heights = inside.values - median_level - sums / (counts + 0.05 * np.median(counts.ravel()[cells]))
    places, faces, _, _ = marching_cubes(heights, 0.0, allow_degenerate=False)
    return Mesh.of(inside.to_world(places.astype(float)), faces)


def _trimmed(surface: Mesh, tree: KDTree, spacings: FloatArray) -> Mesh:
    """Returns the surface less its parts that are far from the points in `tree`.

    A border lies where the points stop, and a gap between them is no hole.
    """
    distances, nearest = tree.query(surface.points)
    is_far = distances > BORDER * np.maximum(spacings[nearest], np.median(spacings))
    if is_far.mean() > 0.02:
        beyond = distances > 0.8 * spacings[nearest]
        touching = surface.topology.adjacency[beyond][:, beyond]
        patches = connected_components(touching, directed=False)[1]
        is_far[beyond] = np.isin(patches, patches[is_far[beyond]])
    return surface.with_faces(surface.faces[~is_far[surface.faces].any(axis=1)])
