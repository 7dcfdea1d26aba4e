"""Quick second derivatives of a fit's cost, for the many subjects that are fitted from one slab.

Only the length of a step depends on them, and not where the steps lead. So the terms that are the same in every
direction are taken once, at the parent, and the distance to the surface is taken at a quarter of the vertices.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray, lengths, unit
from morphfield.medial.cage import neighbour_mean
from morphfield.medial.figure import Figure
from morphfield.medial.slopes import Slopes

# Up to this many, all the vertices cost little.
FEW_VERTICES = 1500


def _squared(rows: FloatArray) -> FloatArray:
    flat = rows.reshape(-1, rows.shape[-1])
    return flat.T @ flat


@dataclass(frozen=True)
class Curvatures:
    """Second derivatives (9 · atoms, 9 · atoms) at a parent figure, for terms of unit weight."""

    of_places: FloatArray
    of_roughness: FloatArray
    of_planes: FloatArray

    @classmethod
    def of(cls, parent: Figure) -> Curvatures:
        slopes, sampling = Slopes.of(parent), parent.cage.fitted
        boundary = parent.coarse_boundary
        return cls(
            _squared(slopes.through(sampling.weights[sampling.probes[::2]])) / len(sampling.probes),
            _squared(slopes.through(parent.cage.bending)),
            plane_curvature(slopes, boundary.vertex_areas[:, None] * boundary.vertex_normals),
        )


def plane_curvature(slopes: Slopes, pulls: FloatArray) -> FloatArray:
    """Returns the second derivative of the mean squared distance to planes.

    `pulls` (vertices, 3) are the normals of each vertex's planes, summed with their weights.
    """
    # The last quarter of the vertices are the centres of the coarser mesh's quads, which see every move of the atoms.
    # Its corners would not: the tangents turn about them.
    taken = slice(-(len(pulls) // 4) if len(pulls) > FEW_VERTICES else 0, None)
    pulls = (neighbour_mean(slopes.figure.coarse_boundary) @ pulls + pulls / 3)[taken]
    directions = unit(pulls) * np.sqrt(lengths(pulls) / lengths(pulls).sum())[:, None]
    return _squared(slopes.along(slopes.figure.cage.fitted.weights[taken], directions))
