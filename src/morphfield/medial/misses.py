"""The worst part of a medial fit, of which a mean error says nothing."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pykdtree.kdtree import KDTree

from morphfield.geometry.arrays import FloatArray, dots
from morphfield.geometry.shape import Solid
from morphfield.medial.tree import FigureTree
from morphfield.registration.oriented_points import OrientedPoints

SAMPLES = 4000
# A part is lost, or made up, where the gap is over this share of the thickness.
LARGE_MISS = 0.5


def signed_gaps(points: FloatArray, surface: OrientedPoints) -> FloatArray:
    """Returns each point's distance from the sampled surface, which is positive outside it."""
    tree = KDTree(np.ascontiguousarray(surface.points))
    distances, nearest = tree.query(np.ascontiguousarray(points))
    heights = dots(points - surface.points[nearest], surface.normals[nearest])
    # Close to the surface the tangent plane is the better guide, since the nearest sample lies a little aside.
    spacing = 2 * tree.query(np.ascontiguousarray(surface.thinned(100).points), k=2)[0][:, 1].mean()
    return np.copysign(np.sqrt(np.maximum(heights**2, distances**2 - spacing**2)), heights)


@dataclass(frozen=True)
class WorstParts:
    """The largest gaps between a model's surface and its input, as shares of the input's thickness."""

    missed: float  # from the input to the model: a lobe or a pit that the model lacks
    overshot: float  # from the model to the input, where the model lies outside it
    missed_at: str = ""  # the name of the nearest atom
    overshot_at: str = ""

    @classmethod
    def of(cls, tree: FigureTree, model: Solid, surface: OrientedPoints, thickness: float) -> WorstParts:
        """Returns the worst parts of `model`, which is the tree's implied or detailed boundary."""
        samples = OrientedPoints.of(model, SAMPLES)
        missed, overshot = np.abs(signed_gaps(surface.points, samples)), signed_gaps(samples.points, surface)
        places = np.array([surface.points[missed.argmax()], samples.points[overshot.argmax()]])
        atoms = np.linalg.norm(places[:, None] - tree.atoms.hubs, axis=2).argmin(axis=1)
        names = [tree.atom_names[atom] for atom in atoms]
        return cls(float(missed.max() / thickness), max(float(overshot.max() / thickness), 0.0), names[0], names[1])

    @property
    def notes(self) -> list[str]:
        """Returns a phrase for each part that is too far off."""
        parts = ("misses a part of", self.missed, self.missed_at), ("overshoots", self.overshot, self.overshot_at)
        return [
            f"its medial model {fault} it near atom {atom}, by {share:.1f} times its thickness"
            for fault, share, atom in parts
            if share > LARGE_MISS and atom
        ]
