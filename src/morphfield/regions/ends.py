"""An outline or a surface as points with normals, and the flat ends among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.plane import Plane
from morphfield.geometry.shape import extent
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.meshes import with_lids
from morphfield.registration.oriented_points import OrientedPoints

SAMPLES = 2000
# A flat end is at least this share of the boundary. Its points are this near its plane, as a share of the radius.
SMALLEST_END, FLATNESS = 0.008, 0.003
# A larger one is the side of something thin.
LARGEST_END = 0.35
# Just behind a cut the boundary runs into it. Behind a merely flattish place it faces much the same way.
STEEPNESS, PLAINLY_SHALLOW = 0.35, 0.7
# What faces back this plainly is the far side of something thin, and says nothing of the corner.
FAR_SIDE = -0.8
# On a grid, a smaller one may be only a step between voxels. This is the side of a square of them.
FEWEST_VOXELS = 6
# The smoothing of an outline from a mask rounds its corners to about this depth.
ROUNDED_PIXELS = 2.0
# Two planes whose normals have this cosine are of one face.
SAME_FACE = 0.99
# With more flat ends than this it is a made thing, such as a box.
MOST_ENDS = 2


def boundary_of(shape: Mesh | Outline) -> OrientedPoints:
    """Returns the boundary as `SAMPLES` points with normals, on an outline too."""
    return replace(OrientedPoints.of(shape, SAMPLES * (8 if isinstance(shape, Outline) else 1)), rim=None)


@dataclass(frozen=True)
class FlatEnd:
    """Where an object stops at a plane. Only other subjects can tell whether it was cut there."""

    plane: Plane
    rim: FloatArray  # points across it
    is_shown_cut: bool = False  # by the subject's file


def flat_ends(shape: Mesh | Outline, boundary: OrientedPoints, voxel: float) -> list[FlatEnd]:
    """Returns the caps, straight sides and lids of a shape with this `boundary`. `voxel` is zero off a grid."""
    if isinstance(shape, Outline) and not shape.closed:
        return []
    total_extent = extent(shape)
    smallest = max(SMALLEST_END, (FEWEST_VOXELS * voxel) ** (boundary.dim - 1) / total_extent)
    rounding = ROUNDED_PIXELS * voxel if boundary.dim == 2 else 0.0
    ends = flat_faces(
        boundary, total_extent, max(FLATNESS * boundary.radius, 0.4 * voxel), smallest, LARGEST_END, rounding
    )
    return ends if len(ends) <= MOST_ENDS else []


def flat_faces(
    boundary: OrientedPoints, whole: float, tolerance: float, smallest: float, largest: float, rounding: float = 0.0
) -> list[FlatEnd]:
    """Returns the planes at which a boundary stops, with nothing beyond them. The largest come first.

    `whole` is its area or length. A face lies within `tolerance` of its plane, and has between these shares of it.
    Smoothing has rounded its corners to a depth of `rounding`.
    """
    points = boundary.points
    normals = boundary.normals
    ends = list[FlatEnd]()
    tried = boundary.thinned(400)
    beyond = (tried.points @ tried.normals.T).max(axis=0) - dots(tried.points, tried.normals)
    tried = tried[beyond < 0.15 * boundary.radius]
    if not len(tried.points):
        return []
    middle = points[0]
    across = tried.normals.astype(np.float32)
    heights = across @ (points - middle).T.astype(np.float32)
    heights -= dots(tried.points - middle, tried.normals).astype(np.float32)[:, None]
    is_on_plane = (np.abs(heights, out=heights) < tolerance) & (across @ normals.T.astype(np.float32) > 0.9)
    # Bits are counted and compared many times as quickly as booleans.
    bits = np.packbits(is_on_plane, axis=1)
    votes = np.bitwise_count(bits).sum(axis=1)
    while votes[best := votes.argmax()] >= 0.8 * smallest * len(points):
        flat, plane = is_on_plane[best], Plane(tried.points[best], tried.normals[best])
        votes[(bits & bits[best]).any(axis=1)] = 0
        if _facing_behind(boundary, plane, tolerance, flat.mean() * whole, rounding) > PLAINLY_SHALLOW:
            continue
        for _ in range(3):
            face_points = points.compress(flat, axis=0)
            centre = face_points.mean(axis=0)
            normal = np.linalg.eigh((face_points - centre).T @ (face_points - centre))[1][:, 0]
            plane = Plane(centre, normal * np.sign(normal @ plane.normal))
            flat = flat | (np.abs(plane.heights(points)) < tolerance) & (normals @ plane.normal > 0.9)
        if (
            all(end.plane.normal @ plane.normal < SAME_FACE for end in ends)
            and smallest <= flat.mean() < largest
            and plane.heights(points).max() < 2 * tolerance
            and _facing_behind(boundary, plane, tolerance, flat.mean() * whole, rounding) < STEEPNESS
        ):
            ends.append(FlatEnd(plane, points[flat]))
    return ends


def _facing_behind(boundary: OrientedPoints, plane: Plane, tolerance: float, area: float, rounding: float) -> float:
    """Returns the mean cosine between the plane's normal and the boundary's, just behind a flat place of this area."""
    depths = -plane.heights(boundary.points)
    width = (area / np.pi) ** (1 / (len(plane.normal) - 1))
    # Allowing for it on a small face would make one of any round tip.
    depths -= min(rounding, width / 3)
    behind = (depths > tolerance) & (depths < 2 * tolerance + 0.25 * width)
    cosines = boundary.normals[behind] @ plane.normal
    cosines = cosines[cosines > FAR_SIDE]
    return float(cosines.mean()) if len(cosines) else 1.0


@dataclass(frozen=True)
class BoundaryWithEnds:
    """One subject's boundary, with its flat ends."""

    boundary: OrientedPoints
    ends: Sequence[FlatEnd]
    has_size: bool

    @classmethod
    def of(cls, subject: Groomed, has_size: bool) -> BoundaryWithEnds:
        assert isinstance(subject.shape, Mesh | Outline)
        voxel = subject.resolution if subject.labels else 0.0
        shape = subject.shape.bare()
        lidded = with_lids(shape) if isinstance(shape, Mesh) and subject.openings else shape
        boundary = boundary_of(shape)
        ends = flat_ends(lidded, boundary if lidded is shape else boundary_of(lidded), voxel)
        if signs := subject.cut_signs:
            ends = [replace(end, is_shown_cut=signs.show_a_cut(end.plane, end.rim)) for end in ends]
        return cls(boundary, ends, has_size)

    @property
    def is_shown_cut(self) -> bool:
        return any(end.is_shown_cut for end in self.ends)

    @property
    def planes(self) -> list[Plane]:
        return [end.plane for end in self.ends]

    def inside(self, planes: Sequence[Plane]) -> OrientedPoints:
        """Returns the boundary's points that are clear of the planes, and so without any cap on them."""
        return self.boundary[self.boundary.within(planes, 0.02 * self.boundary.radius)]
