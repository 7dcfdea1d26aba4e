"""Keeping a deformed template free of folds."""

from __future__ import annotations

import numpy as np

from morphfield.geometry.arrays import BoolArray
from morphfield.geometry.mesh import Mesh

# The normal may turn by up to 110° across an edge.
SHARPEST_CREASE = float(np.cos(np.radians(110)))


def folded_vertices(mesh: Mesh) -> BoolArray:
    folded = np.zeros(len(mesh.points), dtype=bool)
    folded[mesh.faces[mesh.topology.twins[mesh.crease_cosines() < SHARPEST_CREASE] // 3]] = True
    return folded


def unfolded(mesh: Mesh) -> Mesh:
    """Smooths the vertices at each fold, and their neighbours if that is not enough, until it is gone."""
    for attempt in range(60):
        folded = folded_vertices(mesh)
        if not folded.any():
            break
        for _ in range(attempt // 10):
            folded = mesh.topology.adjacency @ folded + folded > 0
        mesh = mesh.moved(
            mesh.points + 0.3 * folded[:, None] * (mesh.topology.neighbour_mean @ mesh.points - mesh.points)
        )
    return mesh
