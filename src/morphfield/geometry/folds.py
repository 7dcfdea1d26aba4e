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
    """Returns which vertices belong to a crease whose cosine is below `limits`."""
    if isinstance(mesh, Outline):
        return mesh.crease_cosines() < limits
    folded = np.zeros(len(mesh.points), dtype=bool)
    folded[mesh.topology.hinges[:, mesh.crease_cosines() < limits]] = True
    return folded


def sharp_share(mesh: Mesh) -> float:
    """Returns the share of the edges whose crease is past the limit."""
    return float((mesh.crease_cosines() < SHARPEST_CREASE).mean())


def has_knife_edges(mesh: Mesh) -> bool:
    """Returns whether creases past the limit are part of the anatomy, as on a skull.

    Rounding such creases would eat the skull's plates.
    """
    return sharp_share(mesh) > KNIFE_EDGES


def crease_limits(mesh: Mesh | Outline) -> FloatArray:
    """Returns the least cosine that each crease may have when this mesh is deformed.

    A crease that is already past the limit may stay, but not sharpen.
    """
    return np.minimum(SHARPEST_CREASE, mesh.crease_cosines() - 1e-9)


def eased(mesh: Mesh) -> Mesh:
    """Returns the mesh smoothed a little where it doubles back, and with the rims of thin plates blunted."""
    hinges = mesh.topology.hinges
    for _ in range(SMOOTHING_STEPS):
        sharp = hinges[:, mesh.crease_cosines() < SHARPEST_CREASE]
        folded = np.unique(sharp[:, hinge_angles(mesh.points, sharp)[0] < 0])
        if not len(folded):
            break
        points = mesh.points.copy()
        points[folded] += 0.3 * (mesh.topology.neighbour_mean @ points - points)[folded]
        mesh = mesh.moved(points)
    points, watched = mesh.points.copy(), mesh.crease_cosines() < SHARPEST_CREASE
    is_moved = np.zeros(len(points), dtype=bool)
    for _ in range(BLUNTING_STEPS):
        corners = hinges.compress(watched, axis=1)
        angles, slopes = hinge_angles(points, corners)
        too_sharp = np.abs(angles) > np.arccos(SHARPEST_CREASE)
        if not too_sharp.any():
            break
        # The least move that opens each hinge, taken by halves because neighbours share vertices.
        corners, angles, slopes = corners[:, too_sharp], angles[too_sharp], slopes[:, too_sharp]
        excess = np.clip(angles - np.sign(angles) * BLUNT, -0.5, 0.5)
        np.subtract.at(points, corners, (0.5 * excess / dots(slopes, slopes).sum(axis=0))[:, None] * slopes)
        is_moved[corners] = True
        watched |= is_moved.take(hinges).any(axis=0)
    return mesh.moved(points)


def hinge_angles(points: FloatArray, hinges: IntArray) -> tuple[FloatArray, FloatArray]:
    """Returns the angle by which the normal turns at each hinge, and its gradient (4, n, 3) at the four corners.

    The angle is in radians, and is positive over a ridge.
    """
    a, b, c, d = points.take(hinges, axis=0)
    edge, length = unit(b - a), lengths(b - a) + 1e-30
    first_normal, second_normal = crosses(edge, c - a), crosses(d - a, edge)
    wings = [-side / (dots(side, side)[:, None] + 1e-30) for side in (first_normal, second_normal)]
    at_b = -sum(wing * (dots(tip - a, edge) / length)[:, None] for wing, tip in zip(wings, (c, d), strict=True))
    angles = np.arctan2(dots(crosses(first_normal, second_normal), edge), dots(first_normal, second_normal))
    return angles, np.array([-at_b - wings[0] - wings[1], at_b, *wings])


def moved_without_folding(mesh: Mesh, step: FloatArray) -> Mesh:
    """Returns the mesh after `step`, which is evened out and then taken back wherever it would make a fold.

    No crease ends up past the limit unless it already was, and then it gets no sharper.
    """
    moved = mesh.moved(mesh.points + step)
    if not folded_vertices(moved).any() or has_knife_edges(mesh):
        return moved
    moved = eased(moved)
    topology = mesh.topology
    limits = crease_limits(mesh)
    step = moved.points - mesh.points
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
