"""Where an outline or a surface passes through itself."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, lengths
from morphfield.geometry.shape import Shape


def _near_pairs(corners: FloatArray) -> tuple[IntArray, IntArray]:
    """Returns the pairs of cells whose bounding balls may meet, as two arrays of cell numbers.

    Cells are grouped by size, so that one large cell does not widen every search.
    """
    centres = corners.mean(axis=1)
    radii = lengths(corners - centres[:, None]).max(axis=1)
    sizes = np.ceil(2 * np.log2(np.maximum(radii / max(np.median(radii), 1e-300), 0.5)))
    groups = []
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size)
        if len(members):
            groups.append((members, KDTree(centres[members]), radii[members].max()))
    pairs = []
    for number, (members, tree, reach) in enumerate(groups):
        pairs.append(members[tree.query_pairs(2 * reach, output_type="ndarray")])
        for other_members, other_tree, other_reach in groups[:number]:
            near = tree.sparse_distance_matrix(other_tree, reach + other_reach, output_type="ndarray")
            pairs.append(np.column_stack([members[near["i"]], other_members[near["j"]]]))
    first, second = np.concatenate(pairs).T
    return first, second


def _pierces(cutters: FloatArray, cells: FloatArray) -> BoolArray:
    """Returns whether a side of each cutter passes through the cell in its row. Both are (n, corners, dim)."""
    steps, spans = np.roll(cutters, -1, axis=1) - cutters, cells[:, 1:] - cells[:, :1]
    systems = np.concatenate(
        [np.broadcast_to(spans[:, None], (*steps.shape[:2], *spans.shape[1:])), -steps[:, :, None]], axis=2
    ).mT
    sound = np.abs(np.linalg.det(systems)) > 1e-10 * np.linalg.norm(systems, axis=-2).prod(axis=-1)
    systems[~sound] = np.eye(cells.shape[2])
    shares = np.linalg.solve(systems, (cutters - cells[:, :1])[..., None])[..., 0]
    within = (shares > 1e-9).all(axis=-1) & (shares[..., :-1].sum(axis=-1) < 1 - 1e-9) & (shares[..., -1] < 1 - 1e-9)
    return (sound & within).any(axis=1)


def crossing_cells(shape: Shape) -> IntArray:
    """Returns the pairs (n, 2) of segments or triangles that pass through each other and share no corner."""
    return _crossing_pairs(shape.points, shape.cells)


def crossing_vertices(shape: Shape, moved: BoolArray | None = None) -> BoolArray:
    """Returns which vertices are corners of cells that pass through each other.

    It is quicker if told which few vertices have `moved` since it was last asked.
    """
    cells, is_crossing = shape.cells, np.zeros(len(shape.points), dtype=bool)
    if moved is not None:
        corners = shape.points[cells]
        reach = 2 * lengths(corners - np.roll(corners, 1, axis=1)).max()
        near = KDTree(shape.points[moved]).query(shape.points, distance_upper_bound=reach)[0] < np.inf
        cells = cells[near[cells].any(axis=1)]
    is_crossing[cells[_crossing_pairs(shape.points, cells)]] = True
    return is_crossing


def _crossing_pairs(points: FloatArray, cells: IntArray) -> IntArray:
    """Returns the pairs (n, 2) of these cells that pass through each other and share no corner."""
    if not len(cells):
        return np.zeros((0, 2), dtype=int)
    corners = points[cells]
    first, second = _near_pairs(corners)
    for low, high in zip(corners.min(axis=1).T.copy(), corners.max(axis=1).T.copy(), strict=True):
        kept = (low[first] <= high[second]) & (low[second] <= high[first])
        first, second = first[kept], second[kept]
    for first_corners, second_corners in product(cells.T.copy(), repeat=2):
        kept = first_corners[first] != second_corners[second]
        first, second = first[kept], second[kept]
    if corners.shape[2] == 3:
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        for _ in range(2):
            heights = dots(corners[second] - corners[first, :1], normals[first, None])
            kept = (heights < 0).any(axis=1) & (heights > 0).any(axis=1)
            first, second = second[kept], first[kept]
    is_crossing = _pierces(corners[first], corners[second]) | _pierces(corners[second], corners[first])
    return np.column_stack([first, second])[is_crossing]
