"""The centre lines of a branching solid, as cheapest paths through its voxels that keep far from its surface."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from morphfield.geometry.arrays import FloatArray, IntArray, lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.raster import grid_around, inside
from morphfield.geometry.shape import thickness_of
from morphfield.medial.tubes import arc_lengths

VOXELS_IN_A_RADIUS, FEWEST_VOXELS, MOST_VOXELS = 7, 100, 6e6
# Over twice the volume by the area, a round tube is 1 deep and a sheet a half.
LEAST_DEPTH = 0.75
MOST_TIPS_TRIED = 30
# A branch stands out from its parent by this many of its own radii, kept between these numbers of its parent's.
SHORTEST_BRANCH, BESIDE_PARENT = 2.0, (0.8, 1.25)
# If the thinner arm of a fork has half the section of the thicker, neither is the parent going on.
LIKE_ARMS = 0.5**0.5
# A stem of fewer radii than this is no tube of its own, and goes on into the thicker arm.
SHORTEST_STEM = 4


@dataclass(frozen=True)
class CentreLine:
    points: FloatArray  # (n, 3). A branch starts on its parent's line
    radii: FloatArray  # (n,): of the largest balls inside the solid
    parent: int  # an earlier line, or −1
    forks: bool = False  # whether it ends at a fork, and not at a tip


@dataclass(frozen=True)
class _Voxels:
    """The voxels of a solid's largest piece."""

    points: FloatArray
    depths: FloatArray
    steps: sparse.coo_array  # the distances between neighbours

    @classmethod
    def of(cls, solid: Mesh) -> _Voxels | None:
        """Returns the voxels, or None if the solid is a sheet, which is nowhere as deep as a tube of its thickness."""
        box = float(np.ptp(solid.points, axis=0).prod())
        spacing = max(thickness_of(solid) / VOXELS_IN_A_RADIUS, (box / MOST_VOXELS) ** (1 / 3))
        grid = grid_around(solid.points, spacing)
        pieces = ndimage.label(inside(solid, grid))[0]
        indices = np.argwhere(pieces == 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax())
        points = grid.origin + spacing * indices
        surface = KDTree(solid.spread_points(20000)[0])
        depths = surface.query(points[:: len(points) // 2000 + 1], eps=0.02)[0]
        if len(points) < FEWEST_VOXELS or depths.max() < LEAST_DEPTH * thickness_of(solid):
            return None
        pairs = KDTree(indices).query_pairs(1.8, output_type="ndarray").T
        steps = sparse.coo_array((lengths(points[pairs[0]] - points[pairs[1]]), pairs), shape=(len(points),) * 2)
        depths = surface.query(points, eps=0.02)[0]
        return cls(points, np.maximum(depths, spacing / 2), steps)

    def distances_from(self, voxel: int) -> FloatArray:
        return np.asarray(dijkstra(self.steps, directed=False, indices=voxel))

    def paths_from(self, root: int, tips: list[int] | None = None) -> list[IntArray]:
        """Returns the central paths from the root to each of `tips`, or else to every tip that stands out."""
        costs = self.steps.copy()
        costs.data = costs.data / (self.depths[costs.row] * self.depths[costs.col]) ** 2
        before = dijkstra(costs, directed=False, indices=root, return_predecessors=True)[1]

        def path_to(voxel: int) -> IntArray:
            path = [voxel]
            while path[-1] != root:
                path.append(before[path[-1]])
            return np.array(path[::-1])

        if tips is not None:
            return list(map(path_to, tips))
        paths: list[IntArray] = []
        remaining = self.distances_from(root)
        for _ in range(MOST_TIPS_TRIED):
            if paths and not remaining.any():
                break
            path = path_to(int(remaining.argmax()))
            new = path[~np.isin(path, np.concatenate(paths))] if paths else path
            if not paths or self._stands_out(new, np.concatenate(paths)):
                paths.append(path)
            balls = KDTree(self.points[new]).query(self.points, eps=0.1)
            reach = 1.6 * ndimage.maximum_filter1d(self.depths[new], 2 * VOXELS_IN_A_RADIUS + 1)[balls[1]]
            remaining[balls[0] < reach + 2 * self.steps.data.min()] = 0
        return paths

    def _stands_out(self, path: IntArray, known: IntArray) -> bool:
        """Returns whether a path leaves the balls along the `known` paths by enough to be a branch."""
        gaps = lengths(self.points[path, None] - self.points[known]) - self.depths[known]
        clear = gaps.min(axis=1)
        if not (clear > 0).any():
            return False
        host = self.depths[known[gaps[(clear > 0).argmax()].argmin()]]
        radius = float(np.median(self.depths[path[clear > 0]]))
        return bool(clear.max() > host * np.clip(SHORTEST_BRANCH * radius / host, *BESIDE_PARENT))

    def calibre(self, path: IntArray) -> float:
        """Returns the radius of a path that starts at a fork, just after it has left the fork."""
        along = arc_lengths(self.points[path]) / self.depths[path[0]]
        beyond = (along > min(1.5, along[-1] / 2)) & (along < 3.5)
        return float(np.median(self.depths[path[beyond] if beyond.any() else path]))


def centre_lines(solid: Mesh, most: int) -> list[CentreLine]:
    """Returns at most `most` centre lines, parents first, from the solid's thickest end. A sheet has none."""
    if (voxels := _Voxels.of(solid)) is None:
        return []
    start = int(voxels.distances_from(int(voxels.depths.argmax())).argmax())
    paths = voxels.paths_from(start)
    ends = [paths[0][::-1], *paths]
    thickest = int(np.argmax([np.median(voxels.depths[path[-3 * VOXELS_IN_A_RADIUS :]]) for path in ends]))
    tips = [int(path[-1]) for path in ends]
    if thickest:
        paths = voxels.paths_from(tips[thickest], tips[:thickest] + tips[thickest + 1 :])
    lines: list[CentreLine] = []
    waiting = [(paths, -1)]
    while waiting and len(lines) < most:
        group, parent = waiting.pop(0)
        forks, start = False, 0
        while len(group) > 1:
            shortest = min(map(len, group))
            agree = (np.array([path[:shortest] for path in group]) == group[0][:shortest]).all(axis=0)
            start = int(agree.sum()) - 1
            if agree.all():
                group = [path for path in group if len(path) > shortest] or group[:1]
                continue
            arms = [[path for path in group if path[start + 1] == v] for v in sorted({p[start + 1] for p in group})]
            calibres = np.array([max(voxels.calibre(path[start:]) for path in arm) for arm in arms])
            order = np.argsort(-calibres)
            room = len(lines) + 1 + len(waiting) + len(arms) <= most
            stem = group[0][: start + 1]
            is_long = arc_lengths(voxels.points[stem])[-1] > SHORTEST_STEM * voxels.depths[stem].max()
            forks = bool(room and is_long and calibres[order[1]] > LIKE_ARMS * calibres[order[0]])
            waiting += [([path[start:] for path in arms[k]], len(lines)) for k in order[0 if forks else 1 :]]
            group = [stem] if forks else arms[order[0]]
        lines.append(CentreLine(voxels.points[group[0]], voxels.depths[group[0]], parent, forks))
    return [replace(line, points=_smoothed(line.points)) for line in lines]


def _smoothed(points: FloatArray) -> FloatArray:
    """Returns a path of voxels without its staircase."""
    padded = np.pad(points, [(8, 8), (0, 0)], mode="reflect", reflect_type="odd")
    return np.asarray(ndimage.gaussian_filter1d(padded, 2, axis=0)[8:-8])
