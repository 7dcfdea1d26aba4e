"""A surface as points with normals, which is all that matching needs of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pykdtree.kdtree import KDTree

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline

# As a share of the square root of the area.
REACH = 0.05


@dataclass(frozen=True)
class OrientedPoints:
    """Points that each stand for the same area.

    Nearness counts the normal as well as the place, so that the two sides of a thin part are not confused:
    a difference of one between unit normals is as far as `reach`.
    """

    points: FloatArray  # (samples, 3)
    normals: FloatArray  # (samples, 3)
    reach: float
    rim: OrientedPoints | None = None  # along the border, with the directions out of it for normals

    @classmethod
    def of(cls, mesh: Mesh | Outline, count: int) -> OrientedPoints:
        """An outline needs far fewer points, and gets an eighth of the `count`."""
        if isinstance(mesh, Outline):
            even = mesh.resampled(count // 8)
            return cls(even.points, even.vertex_normals, REACH * mesh.length / 3)
        points, faces = mesh.spread_points(count)
        reach, (vertices, outward) = REACH * np.sqrt(mesh.area), mesh.rim()
        return cls(
            points,
            mesh.face_normals.take(faces, axis=0),
            reach,
            cls(mesh.points[vertices], outward, reach) if len(vertices) else None,
        )

    def __reduce__(self) -> tuple[object, ...]:
        return OrientedPoints, (self.points, self.normals, self.reach, self.rim)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, kept: IntArray | BoolArray) -> OrientedPoints:
        return OrientedPoints(self.points[kept], self.normals[kept], self.reach, self.rim)

    def thinned(self, count: int) -> OrientedPoints:
        if count >= len(self):
            return self
        kept = np.arange(count) * len(self) // count
        return OrientedPoints(self.points.take(kept, axis=0), self.normals.take(kept, axis=0), self.reach, self.rim)

    def inside_out(self) -> OrientedPoints:
        return OrientedPoints(self.points, -self.normals, self.reach)

    def reaching(self, reach: float) -> OrientedPoints:
        return replace(self, reach=reach, rim=self.rim and self.rim.reaching(reach))

    def pose_free_traits(self) -> list[float]:
        """Extents, distances from the centre and area, which no pose changes."""
        extents = np.sqrt(np.maximum(np.linalg.eigvalsh(np.cov(self.points.T)), 0))
        return [*extents, *np.quantile(lengths(self.points), [0.1, 0.5, 0.9]), np.log(self.reach)]

    def turned(self, rotation: FloatArray) -> OrientedPoints:
        return OrientedPoints(
            self.points @ rotation.T, self.normals @ rotation.T, self.reach, self.rim and self.rim.turned(rotation)
        )

    @cached_property
    def _tree(self) -> KDTree:
        # Twice as quick as SciPy's here, where a third of a build's time would go.
        return KDTree(np.hstack([self.points, self.reach * self.normals], dtype=float), leafsize=48)

    def nearest(self, points: FloatArray, normals: FloatArray) -> IntArray:
        """Approximate: now and then it is a close neighbour of the nearest, which has much the same tangent plane."""
        keys = np.concatenate([points, self.reach * normals], axis=-1, dtype=float)
        return self._tree.query(keys.reshape(-1, keys.shape[-1]), eps=1.0)[1].astype(int).reshape(keys.shape[:-1])
