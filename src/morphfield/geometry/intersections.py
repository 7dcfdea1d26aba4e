"""Where an outline or a surface passes through itself."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, lengths
from morphfield.geometry.shape import Shape


def _near_pairs(corners: FloatArray) -> tuple[IntArray, IntArray]:
    """Cells whose balls meet. They are grouped by size, so that one large cell does not widen every search."""
    centres = corners.mean(axis=1)
    radii = lengths(corners - centres[:, None]).max(axis=1)
    sizes = np.ceil(2 * np.log2(np.maximum(radii / max(np.median(radii), 1e-300), 0.5)))
    groups = [
        (own, KDTree(centres[own]), radii[own].max())
        for size in np.unique(sizes)
        if len(own := np.flatnonzero(sizes == size))
    ]
    pairs = []
    for number, (own, tree, reach) in enumerate(groups):
        pairs.append(own[tree.query_pairs(2 * reach, output_type="ndarray")])
        for theirs, other, their_reach in groups[:number]:
            found = tree.sparse_distance_matrix(other, reach + their_reach, output_type="ndarray")
            pairs.append(np.column_stack([own[found["i"]], theirs[found["j"]]]))
    one, other = np.concatenate(pairs).T
    return one, other


def _pierces(cutters: FloatArray, cells: FloatArray) -> BoolArray:
    """Whether a side of each cutter passes through the cell beside it. Both are (n, corners, dim)."""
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
    """(pairs, 2): the segments or triangles that pass through each other and share no corner."""
    return _crossing(shape.points, shape.cells)


def crossing_vertices(shape: Shape, moved: BoolArray | None = None) -> BoolArray:
    """The corners of those cells. It is quicker if told which few vertices have `moved` since it was last asked."""
    cells, found = shape.cells, np.zeros(len(shape.points), dtype=bool)
    if moved is not None:
        corners = shape.points[cells]
        reach = 2 * lengths(corners - np.roll(corners, 1, axis=1)).max()
        near = KDTree(shape.points[moved]).query(shape.points, distance_upper_bound=reach)[0] < np.inf
        cells = cells[near[cells].any(axis=1)]
    found[cells[_crossing(shape.points, cells)]] = True
    return found


def _crossing(points: FloatArray, cells: IntArray) -> IntArray:
    if not len(cells):
        return np.zeros((0, 2), dtype=int)
    corners = points[cells]
    one, other = _near_pairs(corners)
    for low, high in zip(corners.min(axis=1).T.copy(), corners.max(axis=1).T.copy(), strict=True):
        kept = (low[one] <= high[other]) & (low[other] <= high[one])
        one, other = one[kept], other[kept]
    for ours, theirs in product(cells.T.copy(), repeat=2):
        kept = ours[one] != theirs[other]
        one, other = one[kept], other[kept]
    if corners.shape[2] == 3:
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        for _ in range(2):
            heights = dots(corners[other] - corners[one, :1], normals[one, None])
            kept = (heights < 0).any(axis=1) & (heights > 0).any(axis=1)
            one, other = other[kept], one[kept]
    return np.column_stack([one, other])[
        _pierces(corners[one], corners[other]) | _pierces(corners[other], corners[one])
    ]
