"""Several objects' boundaries as points with normals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, evenly_chosen, rms_radius, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity

SAMPLES = 4000
FLAT_FACES = 2


@dataclass(frozen=True)
class Patch:
    """Points with their normals and the numbers of their objects."""

    points: FloatArray
    normals: FloatArray
    objects: IntArray

    @classmethod
    def of(cls, shapes: Sequence[Shape | None]) -> Patch:
        """Spread evenly. An object may be missing, and a cloud of points has normals of zero."""
        parts = []
        for shape in shapes:
            if isinstance(shape, Mesh):
                points, faces = shape.spread_points(SAMPLES // len(shapes))
                parts.append((points, shape.face_normals[faces]))
            elif isinstance(shape, Outline):
                even = shape.resampled(SAMPLES // 4 // len(shapes))
                parts.append((even.points, even.vertex_normals))
            else:
                points = shape.points if shape else np.zeros((0, next(filter(None, shapes)).points.shape[1]))
                parts.append((points, np.zeros_like(points)))
        return cls._joined(parts)

    @classmethod
    def at_vertices(cls, shapes: Sequence[Shape]) -> Patch:
        return cls._joined([(shape.points, shape.vertex_normals) for shape in shapes])

    @classmethod
    def _joined(cls, parts: list[tuple[FloatArray, FloatArray]]) -> Patch:
        points, normals = zip(*parts, strict=True)
        return cls(np.vstack(points), np.vstack(normals), np.repeat(np.arange(len(parts)), list(map(len, points))))

    def __getitem__(self, kept: BoolArray | list[int]) -> Patch:
        return Patch(self.points[kept], self.normals[kept], self.objects[kept])

    def thinned(self, count: int) -> Patch:
        return self[evenly_chosen(len(self.points), count)]

    def transformed(self, transform: Similarity) -> Patch:
        return Patch(transform(self.points), self.normals @ transform.rotation.T, self.objects)

    @cached_property
    def _radius(self) -> float:
        return float(rms_radius(self.points))

    def _keys(self, points: FloatArray, normals: FloatArray, objects: IntArray) -> FloatArray:
        apart = np.broadcast_to(100.0 * objects, points.shape[:-1])[..., None]
        return np.concatenate([points / self._radius, 0.08 * normals, apart], axis=-1)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._keys(self.points, self.normals, self.objects), balanced_tree=False)

    def nearest(self, points: FloatArray, normals: FloatArray, objects: IntArray) -> IntArray:
        return self._tree.query(self._keys(points, normals, objects), eps=0.3)[1]

    def without_flat_faces(self, resolution: float) -> Patch:
        """A cut is a plane that the whole fragment lies behind."""
        tolerance, kept = max(0.01 * self._radius, 0.6 * resolution), np.ones(len(self.points), dtype=bool)
        tried = self.thinned(600)
        facing = self.normals @ tried.normals.T > 0.9
        close = np.abs(self.points @ tried.normals.T - dots(tried.points, tried.normals)) < tolerance
        normals = unit((facing & close).T @ self.normals)
        heights = self.points @ normals.T - dots(tried.points, normals)
        on_face = (np.abs(heights) < tolerance) & (self.normals @ normals.T > 0.93)
        on_face &= np.quantile(heights, 0.995, axis=0) < 2 * tolerance
        for _ in range(FLAT_FACES):
            counts = on_face[kept].sum(axis=0)
            rest = kept & (heights[:, counts.argmax()] < -1.5 * tolerance)
            if counts.max() and rest.mean() > 0.55:
                kept = rest
        return self[kept]
