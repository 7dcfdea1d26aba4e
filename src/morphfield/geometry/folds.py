"""Keeping a deformed template free of folds."""

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, crosses, dots, lengths, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline

# The normal may turn by up to 110° across an edge.
SHARPEST_CREASE = float(np.cos(np.radians(110)))
# Smoothing also shrinks, and would in the end collapse a thin part.
SMOOTHING_STEPS = 4
BLUNTING_STEPS = 30
BLUNT = np.radians(100)
# As a share of the edges.
KNIFE_EDGES = 0.025


def folded_vertices(mesh: Mesh | Outline, limits: float | FloatArray = SHARPEST_CREASE) -> BoolArray:
    if isinstance(mesh, Outline):
        return mesh.crease_cosines() < limits
    folded = np.zeros(len(mesh.points), dtype=bool)
    folded[mesh.topology.hinges[:, mesh.crease_cosines() < limits]] = True
    return folded


def sharp_share(mesh: Mesh) -> float:
    return float((mesh.crease_cosines() < SHARPEST_CREASE).mean())


def has_knife_edges(mesh: Mesh) -> bool:
    """Whether creases past the limit are part of the anatomy, as on a skull. Rounding them would eat its plates."""
    return sharp_share(mesh) > KNIFE_EDGES


def crease_limits(mesh: Mesh | Outline) -> FloatArray:
    """For a deformation of this mesh: a crease that is already past the limit may stay, but not sharpen."""
    return np.minimum(SHARPEST_CREASE, mesh.crease_cosines() - 1e-9)


def eased(mesh: Mesh) -> Mesh:
    """Smooths the vertices a little where the surface doubles back, and blunts the rims of thin plates."""
    hinges = mesh.topology.hinges
    for _ in range(SMOOTHING_STEPS):
        sharp = hinges[:, mesh.crease_cosines() < SHARPEST_CREASE]
        if not len(folded := np.unique(sharp[:, hinge_angles(mesh.points, sharp)[0] < 0])):
            break
        points = mesh.points.copy()
        points[folded] += 0.3 * (mesh.topology.neighbour_mean @ points - points)[folded]
        mesh = mesh.moved(points)
    points, watched = mesh.points.copy(), mesh.crease_cosines() < SHARPEST_CREASE
    is_moved = np.zeros(len(points), dtype=bool)
    for _ in range(BLUNTING_STEPS):
        angles, slopes = hinge_angles(points, corners := hinges.compress(watched, axis=1))
        if not (over := np.abs(angles) > np.arccos(SHARPEST_CREASE)).any():
            break
        # The least move that opens each hinge, taken by halves because neighbours share vertices.
        corners, angles, slopes = corners[:, over], angles[over], slopes[:, over]
        excess = np.clip(angles - np.sign(angles) * BLUNT, -0.5, 0.5)
        np.subtract.at(points, corners, (0.5 * excess / dots(slopes, slopes).sum(axis=0))[:, None] * slopes)
        is_moved[corners] = True
        watched |= is_moved.take(hinges).any(axis=0)
    return mesh.moved(points)


def hinge_angles(points: FloatArray, hinges: IntArray) -> tuple[FloatArray, FloatArray]:
    """The turn of the normal, positive over a ridge, and its gradient (4, n, 3) at the four corners."""
    a, b, c, d = points.take(hinges, axis=0)
    edge, length = unit(b - a), lengths(b - a) + 1e-30
    one, other = crosses(edge, c - a), crosses(d - a, edge)
    wings = [-side / (dots(side, side)[:, None] + 1e-30) for side in (one, other)]
    at_b = -sum(wing * (dots(tip - a, edge) / length)[:, None] for wing, tip in zip(wings, (c, d), strict=True))
    angles = np.arctan2(dots(crosses(one, other), edge), dots(one, other))
    return angles, np.array([-at_b - wings[0] - wings[1], at_b, *wings])


def moved_without_folding(mesh: Mesh, step: FloatArray) -> Mesh:
    """The mesh after `step`, which is evened out and then taken back wherever it would make a fold.

    No crease ends up past the limit unless it already was, and then it gets no sharper.
    """
    moved = mesh.moved(mesh.points + step)
    if not folded_vertices(moved).any() or has_knife_edges(mesh):
        return moved
    moved = eased(moved)
    topology, limits, step = mesh.topology, crease_limits(mesh), moved.points - mesh.points
    hinges = np.flatnonzero(moved.crease_cosines() < limits)
    for attempt in range(40):
        if not len(hinges):
            return mesh.moved(mesh.points + step)
        changed = np.zeros(len(step), dtype=bool)
        changed[topology.hinges[:, hinges]] = True
        # A patch that moves as a whole keeps its creases, so the step is first made more like its neighbours'.
        if attempt < 20:
            step[changed] = (topology.neighbour_mean @ step)[changed]
        else:
            changed = topology.adjacency @ changed > 0
            step[changed] *= 0.5 if attempt < 30 else 0
        hinges = np.flatnonzero(changed.take(topology.hinges).any(axis=0))
        hinges = hinges[np.cos(hinge_angles(mesh.points + step, topology.hinges[:, hinges])[0]) < limits[hinges]]
    return mesh
