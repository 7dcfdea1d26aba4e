"""Finding a subfigure on the cohort's mean shape.

One kind of candidate is a deep miss, outward or inward. The tree is fitted again without that part of the surface, so
that it stops bulging towards it, and a figure is fitted to what is then left over. The other kind is an end of the
shape, cut off at a neck: a main figure that reaches into a lobe misses little there, but pays for it elsewhere.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from morphfield.geometry.arrays import BoolArray, FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.raster import grid_around, inside
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.masks import mask_surface, one_solid
from morphfield.medial.figure import Figure
from morphfield.medial.first_figure import WIDE_MARGIN, figure_for
from morphfield.medial.fitting import Stage
from morphfield.medial.skin import solid_of
from morphfield.medial.tree import FigureTree, Joint
from morphfield.medial.tree_fitting import fitted_tree
from morphfield.registration.oriented_points import OrientedPoints

GRID = (3, 4)
# Voxels along the square root of the area.
FINENESS = 70
MISSES, TIPS, HINGES_TRIED = 3, 4, 3
FEWEST_VOXELS = 20
# The least and the most of the volume that an end may have.
END_SHARES = 0.03, 0.25
# A candidate starts as what lies deeper than this share of the deepest miss, and grows out to the second share.
CORE, SKIRT = 0.5, 0.2
RELEASES = 3
RELEASING = (Stage(0.003, margin=WIDE_MARGIN),) * 3
SETTLING = tuple(Stage(parent, margin=WIDE_MARGIN) for parent in np.geomspace(0.1, 0.005, 10))


@dataclass(frozen=True)
class Target:
    """A closed surface of unit radius, as samples and as voxels."""

    samples: OrientedPoints
    voxels: Volume
    thickness: float  # twice its volume over its area, in voxels

    @classmethod
    def of(cls, surface: Mesh) -> Target:
        spacing = np.sqrt(surface.area) / FINENESS
        grid = grid_around(surface.points, spacing, margin=8)
        thickness = 2 * surface.signed_volume / surface.area / spacing
        return cls(OrientedPoints.of(surface, 8000), replace(grid, values=inside(surface, grid)), thickness)

    def solid(self, tree: FigureTree) -> BoolArray:
        """Returns the mask of the voxels that the tree fills."""
        return solid_of(tree.figures, tree.hollow, self.voxels)

    def error(self, tree: FigureTree) -> float:
        """Returns one minus the Dice overlap of the tree and the target."""
        solid = self.solid(tree)
        return float((solid != self.voxels.values).sum() / (solid.sum() + self.voxels.values.sum()))

    def misses(self, tree: FigureTree, indentation: bool) -> FloatArray:
        """Returns how many voxels deep each voxel lies in a protrusion, or in an indentation, that the tree lacks."""
        solid = self.solid(tree)
        if indentation:
            return ndimage.distance_transform_edt(solid) * ~self.voxels.values
        return ndimage.distance_transform_edt(~solid) * self.voxels.values

    def deepest_miss(self, tree: FigureTree) -> float:
        """Returns the depth of the deepest miss, outward or inward, as a share of the thickness."""
        return max(float(self.misses(tree, kind).max()) - 0.5 for kind in (False, True)) / self.thickness


def with_subfigure(tree: FigureTree, target: Target) -> list[FigureTree]:
    """Returns legal trees of one more figure, the closest to the target first."""
    starts = [
        start for candidate in _largest_misses(tree, target) if (start := _refitted_without(tree, target, *candidate))
    ]
    if not tree.joints:
        for part in _end_parts(target):
            main = _figure_in(target, target.voxels.values & ~part, tree.main.rows, tree.main.columns)
            starts.append((FigureTree((main,)), part, False))
    grown = [_with_part_attached(target, *start) for start in starts]
    return sorted((larger_tree for larger_tree in grown if larger_tree.is_legal), key=target.error)


def _largest_misses(tree: FigureTree, target: Target) -> Iterator[tuple[BoolArray, bool]]:
    """Yields the voxels of each of the largest misses, and whether it is an indentation."""
    depths = [target.misses(tree, kind) for kind in (False, True)]
    level = max(CORE * np.max(depths), 1)
    pieces = [ndimage.label(depth > level)[0] for depth in depths]
    candidates = [
        (weight, number, kind)
        for kind in (0, 1)
        for number, weight in enumerate(np.bincount(pieces[kind].ravel(), depths[kind].ravel())[1:], start=1)
    ]
    for _, number, kind in sorted(candidates, reverse=True)[:MISSES]:
        yield pieces[kind] == number, bool(kind)


def _refitted_without(
    tree: FigureTree, target: Target, part: BoolArray, indentation: bool
) -> tuple[FigureTree, BoolArray, bool] | None:
    """Fits the tree again without the surface near `part`, and grows the part to what the tree then misses.

    Returns the tree, the part and `indentation`; or None if the part takes over half the surface, or is too small.
    """
    sample_voxels = tuple(np.rint(target.voxels.to_indices(target.samples.points)).astype(int).T)
    for _ in range(RELEASES):
        elsewhere = ~ndimage.binary_dilation(part, iterations=3)[sample_voxels]
        if elsewhere.mean() < 0.5:
            return None
        tree = fitted_tree(tree, tree, target.samples[elsewhere], RELEASING)
        depths = target.misses(tree, indentation)
        reached = depths > max(SKIRT * depths[part].max(), 1.5)
        part = ndimage.binary_propagation(part & reached, mask=reached)
        if part.sum() < FEWEST_VOXELS:
            return None
    return tree, part, indentation


def _end_parts(target: Target) -> list[BoolArray]:
    """Returns, for each of the shape's tips, the mask of what lies before the first neck."""
    from skimage.graph import MCP_Geometric

    solid = target.voxels.values

    def distances_from(peak: FloatArray) -> FloatArray:
        costs = MCP_Geometric(np.where(solid, 1.0, -1.0)).find_costs([np.unravel_index(peak.argmax(), solid.shape)])[0]
        return np.where(np.isfinite(costs), costs, -1)

    parts: list[BoolArray] = []
    nearest = distances_from(ndimage.distance_transform_edt(solid))
    for _ in range(TIPS):
        distances = distances_from(nearest)
        nearest = np.minimum(nearest, distances)
        areas = ndimage.gaussian_filter1d(np.bincount(distances[distances >= 0].astype(int)) / solid.sum(), 1.5)
        shares = areas.cumsum()
        narrowness = np.where((shares > END_SHARES[0]) & (shares < END_SHARES[1]), shares ** (2 / 3) / areas, 0)
        neck = ((narrowness > 0) & (narrowness == ndimage.maximum_filter1d(narrowness, 7))).argmax()
        part = (distances >= 0) & (distances <= neck)
        if part.sum() >= FEWEST_VOXELS and all((part & other).sum() < 0.7 * (part | other).sum() for other in parts):
            parts.append(part)
    return parts


def _figure_in(target: Target, solid: BoolArray, rows: int, columns: int) -> Figure:
    """Returns a figure fitted to the largest piece of a mask on the target's grid."""
    surface = mask_surface(one_solid(replace(target.voxels, values=solid).cropped(1), "largest")[0])
    to_unit = Similarity.about(*surface.centre_and_radius())
    return figure_for(surface.transformed(to_unit), rows, columns, stiff=True).transformed(to_unit.inverse())


def _with_part_attached(target: Target, tree: FigureTree, part: BoolArray, indentation: bool) -> FigureTree:
    """Returns the tree with a subfigure for `part`, hinged on the nearest edge that leaves it legal, if any does."""
    # The part is continued into its parent by the largest balls that are centred in it.
    ball_radii = ndimage.distance_transform_edt(target.voxels.values != indentation)
    distances, nearest = ndimage.distance_transform_edt(~part, return_indices=True)
    figure = _figure_in(target, distances < ball_radii[tuple(nearest)], *GRID)

    grid = np.arange(len(figure.atoms.radii)).reshape(GRID)
    gaps = {
        (parent, tuple(edge.tolist())): host.boundary.mesh.distances(figure.atoms.hubs[edge]).max()
        for parent, host in enumerate(tree.figures)
        for edge in (grid[:, 0], grid[:, -1], grid[0], grid[-1])
    }
    # In a round part the sheet may lie askew, and seating the nearest edge would fold it.
    for parent, hinge in sorted(gaps, key=gaps.__getitem__)[:HINGES_TRIED]:
        first = FigureTree((*tree.figures, figure), (*tree.joints, Joint(parent, hinge, indentation)))
        grown = fitted_tree(first, first, target.samples, SETTLING)
        if grown.is_legal:
            break
    return grown
