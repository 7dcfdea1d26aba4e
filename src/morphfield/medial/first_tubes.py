"""The tree of tubes of a cohort's mean shape, if its sections are round."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from morphfield.geometry.arrays import FloatArray, lengths, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Solid, thickness_of
from morphfield.medial.centre_lines import CentreLine, centre_lines
from morphfield.medial.figure import Figure
from morphfield.medial.skin import within
from morphfield.medial.tree import FigureTree, Joint
from morphfield.medial.tube_cage import FEWEST_ATOMS
from morphfield.medial.tube_fitting import evenly_spaced, fitted_tubes, legal_tube
from morphfield.medial.tubes import arc_lengths
from morphfield.registration.oriented_points import OrientedPoints

MOST_TUBES, MOST_ATOMS = 12, 40
# From one atom to the next, in radii.
SPACING = 0.9
# The centre lines of a tree of tubes are at least this many radii long.
SHORTEST = 10
# The balls along them fill at least this share of it. Sections twice as wide as high give a half.
LEAST_FILLED = 0.6
# The mean gap between a circle and an ellipse whose axes are as 4 to 3, over the radius.
ROUND = 2 / np.pi * (4 - 3) / (4 + 3)


def first_tubes(mean_shape: Solid, grid: tuple[int, int] | None, figures: int | None) -> FigureTree | None:
    """Returns at most `figures` tubes fitted to the mean shape, or None unless it is long with round sections.

    A `grid` of one row is the main tube's, and the shape then need not be long or round. Any other asks for no tube.
    """
    if not isinstance(mean_shape, Mesh) or mean_shape.topology.genus or (grid and grid[0] > 1):
        return None
    radius, columns = thickness_of(mean_shape), grid[1] if grid else None
    # A tube's area over its circumference is its length, which rules out most stout shapes at no cost.
    if not columns and mean_shape.area < 2 * np.pi * SHORTEST * radius**2:
        return None
    if not (lines := centre_lines(mean_shape, MOST_TUBES)):
        return None
    length = sum(arc_lengths(line.points)[-1] for line in lines)
    filled = sum(np.pi * line.radii[1:] ** 2 @ np.diff(arc_lengths(line.points)) for line in lines)
    is_long = length > SHORTEST * np.median(lines[0].radii)
    if not columns and not (is_long and filled > LEAST_FILLED * mean_shape.signed_volume):
        return None
    tree = _tree_along(lines, mean_shape, columns)
    if tree is None or (not columns and _gap(tree, mean_shape) > ROUND * radius):
        return None
    if figures and figures < len(tree.figures):
        return _tree_along(centre_lines(mean_shape, figures), mean_shape, columns)
    return tree


def _gap(tree: FigureTree, solid: Mesh) -> float:
    """Returns the mean distance from the solid's surface to the nearest tube."""
    points = solid.spread_points(2000)[0]
    return float(np.min([tube.boundary.mesh.distances(points) for tube in tree.figures], axis=0).mean())


def _tree_along(lines: list[CentreLine], solid: Mesh, columns: int | None) -> FigureTree | None:
    """Returns tubes along these lines, fitted to the solid. A branch that no legal tube follows is left out."""
    tubes: dict[int, Figure] = {}
    joints = []
    for number, line in enumerate(lines):
        if number and line.parent not in tubes:
            continue
        if tube := _tube_along(line, solid, tubes.get(line.parent), None if number else columns):
            joints += [Joint(list(tubes).index(line.parent), (0,), False)] if number else []
            tubes[number] = tube
    if not tubes:
        return None
    tree, surface = FigureTree(tuple(tubes.values()), tuple(joints)).seated(), OrientedPoints.of(solid, 12000)
    for _ in range(2):
        tree = fitted_tubes(tree, tree, surface)
    return tree if tree.is_legal else None


def _tube_along(line: CentreLine, solid: Mesh, host: Figure | None, columns: int | None) -> Figure | None:
    """Returns a legal tube along the part of a line that is outside its `host`, or None."""
    if not line.forks:
        line = _to_the_end(line, solid)
    if host is None:
        line = _reversed(_to_the_end(_reversed(line), solid))
    else:
        start = max(int(within(host.boundary.mesh, line.points).argmin()) - 1, 0)
        line = replace(line, points=line.points[start:], radii=line.radii[start:])
    if len(line.points) < 2:
        return None
    steps = arc_lengths(line.points)[-1] / (SPACING * np.median(line.radii))
    count = columns or int(np.clip(round(steps) + 1, FEWEST_ATOMS, MOST_ATOMS))
    elongations = np.ones(count)
    elongations[[0, -1]] = 1.0 if host else 0.5, 1.0 if line.forks else 0.5
    return legal_tube(*evenly_spaced(line.points, line.radii, count), elongations, None)


def _reversed(line: CentreLine) -> CentreLine:
    return replace(line, points=line.points[::-1], radii=line.radii[::-1])


def _to_the_end(line: CentreLine, solid: Mesh) -> CentreLine:
    """Returns the line with its last stretch, which strays to the rim of a cut end, carried straight on instead."""
    near_tip = np.flatnonzero(lengths(line.points - line.points[-1]) < 1.8 * line.radii)
    last = max(int(near_tip[0]) if len(near_tip) else len(line.points) - 1, len(line.points) // 2, 1)
    points, radii = line.points[: last + 1], line.radii[: last + 1]
    onward: FloatArray = unit(points[-1] - points[max(last - 6, 0)]) * radii[-1]
    reaches = np.arange(1, 25) / 6
    room = reaches[within(solid, points[-1] + (reaches[:, None] + 0.5) * onward).cumprod() > 0]
    points = np.vstack([points, points[-1] + room[:, None] * onward])
    return replace(line, points=points, radii=np.pad(radii, (0, len(room)), mode="edge"))
