"""Which objects of a complex are neighbours, and which must not pass through each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from morphfield.geometry.arrays import FloatArray, IntArray, rms_radius
from morphfield.geometry.contact import overlap, retreats, steps_out_of
from morphfield.geometry.folds import moved_without_folding
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Shape, enclosed
from morphfield.medial.displacement import DEEPEST, without_folds
from morphfield.models.residues import MedialShape

# Neighbours come within this share of the smaller one's radius, in the median subject.
CLOSE = 0.25
# Objects whose inputs overlap by more than this share, as a wall and its cavity do, are left to overlap.
NESTED = 0.05


@dataclass(frozen=True)
class Neighbours:
    pairs: IntArray  # (pairs, 2): every two objects
    gaps: FloatArray  # (pairs,): the median of their least distance, over the smaller one's radius
    overlaps: FloatArray  # (pairs,): the mean share of the smaller one; one where they are open

    @classmethod
    def among(cls, subjects: Sequence[Sequence[Shape]]) -> Neighbours:
        """Measures the gap and the overlap of every two objects, from each subject's objects."""
        pairs = np.array(list(combinations(range(len(subjects[0])), 2)), dtype=int).reshape(-1, 2)
        contacts = np.array([[_gap_and_overlap(objects[a], objects[b]) for a, b in pairs] for objects in subjects])
        gaps, overlaps = contacts.reshape(len(subjects), len(pairs), 2).T
        return cls(pairs, np.median(gaps, axis=1), overlaps.mean(axis=1))

    @classmethod
    def none(cls) -> Neighbours:
        return cls(np.zeros((0, 2), dtype=int), np.zeros(0), np.zeros(0))

    @property
    def edges(self) -> IntArray:
        """Returns the pairs (edges, 2) that are neighbours: those that come close, or are nested."""
        return self.pairs[(self.gaps < CLOSE) | ((self.overlaps > NESTED) & (self.overlaps < 1))]

    @property
    def exclusive(self) -> IntArray:
        """Returns the pairs (pairs, 2) that must not pass through each other."""
        return self.pairs[self.overlaps <= NESTED]

    def parted(self, shapes: Sequence[Shape]) -> list[Shape]:
        """Returns the shapes, moved out of each other."""
        normals = [shape.vertex_normals for shape in shapes]
        steps = [
            -retreat[:, None] * normal
            for retreat, normal in zip(retreats(shapes, self.exclusive, normals), normals, strict=True)
        ]
        parted = [_stepped(shape, step) for shape, step in zip(shapes, steps, strict=True)]
        # On a thin rim a normal need not lead out of the neighbour, so what is left takes the shortest way out.
        for intruder, host in [*self.exclusive, *self.exclusive[:, ::-1]]:
            if (step := steps_out_of(parted[host], parted[intruder].points)).any():
                parted[intruder] = _stepped(parted[intruder], step)
        return parted

    def parted_medial(self, shapes: Mapping[str, MedialShape]) -> dict[str, MedialShape]:
        """Returns the medial shapes, moved out of each other by their displacements alone."""
        parted = dict(shapes)
        if len(self.exclusive):
            normals = [shape.tree.boundary.normals for shape in shapes.values()]
            moves = retreats([shape.detailed for shape in shapes.values()], self.exclusive, normals)
            for (name, shape), move in zip(shapes.items(), moves, strict=True):
                if move.any():
                    boundary = shape.tree.boundary
                    heights = np.maximum(shape.displacements - move / boundary.radii, -DEEPEST)
                    parted[name] = replace(shape, displacements=without_folds(boundary, heights))
        return parted


def _stepped(shape: Shape, step: FloatArray) -> Shape:
    """Returns the shape with each point moved by its step, as far as that makes no fold."""
    return moved_without_folding(shape, step) if isinstance(shape, Mesh) else shape.moved(shape.points + step)


def _gap_and_overlap(first: Shape, second: Shape) -> tuple[float, float]:
    """Returns two shapes' least distance over the smaller radius, and their overlap, which is one if either is open."""
    gap = first.distances(second.points).min() / min(rms_radius(first.points), rms_radius(second.points))
    return float(gap), 1.0 if np.isnan(enclosed(first) + enclosed(second)) else min(overlap(first, second), 0.999)
