"""Keeping a deformed template free of folds."""

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray
from morphfield.geometry.mesh import Mesh

# The normal may turn by up to 110° across an edge.
SHARPEST_CREASE = float(np.cos(np.radians(110)))
# Smoothing also shrinks, and would in the end collapse a thin part.
SMOOTHING_STEPS = 4


def folded_vertices(mesh: Mesh, limits: float | FloatArray = SHARPEST_CREASE) -> BoolArray:
    folded = np.zeros(len(mesh.points), dtype=bool)
    folded[mesh.faces[mesh.topology.twins[mesh.crease_cosines() < limits] // 3]] = True
    return folded


def crease_limits(mesh: Mesh) -> FloatArray:
    """For a deformation of this mesh: a crease that is already past the limit may stay, but not sharpen."""
    return np.minimum(SHARPEST_CREASE, mesh.crease_cosines() - 1e-9)


def eased(mesh: Mesh) -> Mesh:
    """Smooths the vertices at each fold a little."""
    for _ in range(SMOOTHING_STEPS):
        folded = folded_vertices(mesh)
        if not folded.any():
            break
        mesh = mesh.moved(
            mesh.points + 0.3 * folded[:, None] * (mesh.topology.neighbour_mean @ mesh.points - mesh.points)
        )
    return mesh


def moved_without_folding(mesh: Mesh, step: FloatArray) -> Mesh:
    """The mesh after `step`, which is evened out and then taken back wherever it would make a fold.

    No crease ends up past the limit unless it already was, and then it gets no sharper.
    """
    moved = mesh.moved(mesh.points + step)
    if not folded_vertices(moved).any():
        return moved
    limits = crease_limits(mesh)
    step = eased(moved).points - mesh.points
    for attempt in range(40):
        moved = mesh.moved(mesh.points + step)
        folded = folded_vertices(moved, limits)
        if not folded.any():
            return moved
        # A patch that moves as a whole keeps its creases, so the step is first made more like its neighbours'.
        if attempt < 20:
            step[folded] = (mesh.topology.neighbour_mean @ step)[folded]
        else:
            step[mesh.topology.adjacency @ folded > 0] *= 0.5 if attempt < 30 else 0
    return mesh
