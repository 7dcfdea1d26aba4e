"""A boundary as points with normals, which is all that matching needs of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pykdtree.kdtree import KDTree

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, lengths, rms_radius
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.plane import Plane
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity

# As a share of the square root of the area.
REACH = 0.05
# The same for several objects, or a part of one, as a share of their radius.
REACH_IN_RADII = 0.08


@dataclass(frozen=True)
class OrientedPoints:
    """These are points with normals that each stand for the same area or length, on one object or several.

    Nearness counts the normal as well as the place, so that the two sides of a thin part are not confused:
    a difference of one between unit normals is as far as `reach`. A point is only ever near one of its own object.
    """

    points: FloatArray  # (samples, dim)
    normals: FloatArray  # (samples, dim); zero in a cloud of points
    reach: float
    rim: OrientedPoints | None = None  # along the border, with the directions out of it for normals
    objects: IntArray | None = None  # (samples,): the number of each one's object, in a complex

    @classmethod
    def of(cls, mesh: Mesh | Outline, count: int) -> OrientedPoints:
        """Returns `count` points spread over a mesh. An outline needs far fewer, and gets an eighth as many."""
        if isinstance(mesh, Outline):
            even = mesh.resampled(count // 8)
            return cls(even.points, even.vertex_normals, REACH * mesh.length / 3)
        points, faces = mesh.spread_points(count)
        reach = REACH * np.sqrt(mesh.area)
        vertices, outward = mesh.rim()
        return cls(
            points,
            mesh.face_normals.take(faces, axis=0),
            reach,
            cls(mesh.points[vertices], outward, reach) if len(vertices) else None,
        )

    @classmethod
    def of_objects(cls, shapes: Sequence[Shape | None], count: int) -> OrientedPoints:
        """Returns points spread over several objects, of which any may be missing.

        Each object gets an equal share of the `count`, or a quarter of that if it is an outline.
        """
        parts = []
        dim = next(filter(None, shapes)).points.shape[1]
        for shape in shapes:
            if isinstance(shape, Mesh | Outline):
                sampled = cls.of(shape, count // len(shapes) * (2 if dim == 2 else 1))
                parts.append((sampled.points, sampled.normals))
            else:
                points = shape.points if shape else np.zeros((0, dim))
                parts.append((points, np.zeros_like(points)))
        return cls._joined(parts)

    @classmethod
    def at_vertices(cls, shapes: Sequence[Shape]) -> OrientedPoints:
        """Returns the vertices of the shapes with their normals, one shape after another."""
        return cls._joined([(shape.points, shape.vertex_normals) for shape in shapes])

    @classmethod
    def _joined(cls, parts: list[tuple[FloatArray, FloatArray]]) -> OrientedPoints:
        """Returns the points and normals of several objects as one set."""
        points, normals = map(np.vstack, zip(*parts, strict=True))
        objects = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts]) if len(parts) > 1 else None
        return cls(points, normals, REACH_IN_RADII * float(rms_radius(points)), None, objects)

    def __reduce__(self) -> tuple[object, ...]:
        return OrientedPoints, (self.points, self.normals, self.reach, self.rim, self.objects)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, kept: IntArray | BoolArray) -> OrientedPoints:
        objects = None if self.objects is None else self.objects[kept]
        return OrientedPoints(self.points[kept], self.normals[kept], self.reach, self.rim, objects)

    @property
    def dim(self) -> int:
        return int(self.points.shape[1])

    @cached_property
    def radius(self) -> float:
        return float(rms_radius(self.points))

    @cached_property
    def principal_axes(self) -> FloatArray:
        """Returns the principal axes as rows, with the longest last."""
        return np.linalg.eigh(np.cov(self.points.T))[1].T

    def thinned(self, count: int) -> OrientedPoints:
        """Returns up to `count` of the points, chosen evenly."""
        if count >= len(self):
            return self
        kept = np.arange(count) * len(self) // count
        objects = None if self.objects is None else self.objects.take(kept)
        points, normals = self.points.take(kept, axis=0), self.normals.take(kept, axis=0)
        return OrientedPoints(points, normals, self.reach, self.rim, objects)

    def inside_out(self) -> OrientedPoints:
        return replace(self, normals=-self.normals, rim=None)

    def reaching(self, reach: float) -> OrientedPoints:
        """Returns the same points with another `reach`."""
        return replace(self, reach=reach, rim=self.rim.reaching(reach) if self.rim else self.rim)

    def pose_free_traits(self) -> list[float]:
        """Returns measures of extent, distance from the centre and area, which no pose changes."""
        extents = np.sqrt(np.maximum(np.linalg.eigvalsh(np.cov(self.points.T)), 0))
        return [*extents, *np.quantile(lengths(self.points), [0.1, 0.5, 0.9]), np.log(self.reach)]

    def transformed(self, transform: Similarity) -> OrientedPoints:
        return OrientedPoints(
            transform(self.points),
            self.normals @ transform.rotation.T,
            self.reach * transform.scale,
            self.rim.transformed(transform) if self.rim else self.rim,
            self.objects,
        )

    def turned(self, rotation: FloatArray) -> OrientedPoints:
        rim = self.rim.turned(rotation) if self.rim else self.rim
        return OrientedPoints(self.points @ rotation.T, self.normals @ rotation.T, self.reach, rim, self.objects)

    def within(self, planes: Sequence[Plane], margin: float = 0.0) -> BoolArray:
        """Returns which points are further than `margin` inside all the planes."""
        return np.all([np.ones(len(self), bool), *(plane.heights(self.points) < -margin for plane in planes)], axis=0)

    def keys(self, points: FloatArray, normals: FloatArray, objects: IntArray | None = None) -> FloatArray:
        """Returns the coordinates (..., n, keys) in which nearness to these samples is measured."""
        columns = [points, self.reach * normals]
        if self.objects is not None and objects is not None:
            columns.append(np.broadcast_to(10 * self.radius * objects, points.shape[:-1])[..., None])
        return np.concatenate(columns, axis=-1, dtype=float)

    @cached_property
    def _tree(self) -> KDTree:
        # Twice as quick as SciPy's here, where a third of a build's time would go.
        return KDTree(self.keys(self.points, self.normals, self.objects), leafsize=48)

    def nearest(
        self, points: FloatArray, normals: FloatArray, objects: IntArray | None = None, slack: float = 1.0
    ) -> IntArray:
        """Returns the number of a sample near each point: at most the share `slack` farther than the very nearest.

        That is near enough, since neighbouring samples have much the same tangent plane.
        """
        keys = self.keys(points, normals, objects)
        return self._tree.query(keys.reshape(-1, keys.shape[-1]), eps=slack)[1].astype(int).reshape(keys.shape[:-1])

    def neighbours(self, points: FloatArray, normals: FloatArray, objects: IntArray | None, count: int) -> IntArray:
        """Returns the numbers (..., n, count) of the `count` nearest samples to each point, in order."""
        keys = self.keys(points, normals, objects)
        nearest = self._tree.query(keys.reshape(-1, keys.shape[-1]), k=count, eps=0.3)[1]
        return nearest.astype(int).reshape(*keys.shape[:-1], count)
