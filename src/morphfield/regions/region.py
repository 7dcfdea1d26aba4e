"""The part of an object that a study models, and cutting any subject down to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, evenly_chosen
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.plane import Plane
from morphfield.geometry.shape import Shape, extent
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import Finding, Groomed, GroomingSettings
from morphfield.grooming.meshes import with_lids
from morphfield.regions.ends import BoundaryWithEnds, boundary_of
from morphfield.regions.overlap import best_overlap, overlap_on, starts_as_wholes
from morphfield.regions.scans import Scan, laid_on
from morphfield.registration.nonrigid_icp import nonrigid_icp_step
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pins import NO_PINS
from morphfield.registration.template import SUPPLE, Template
from morphfield.registration.warp import WarpLevel

# A subject may end this far inside the region, as a share of the region's radius.
SLIGHTLY_SHORT = 0.1
# A scan may lack this share of it.
MOST_LACKING = 0.2
# For painted regions, which follow the anatomy and not a plane.
WARP = (WarpLevel(0, 500, 3, 0.02), WarpLevel(30, 500, 4, 0.1), WarpLevel(150, 1200, 3, 0.1))


@dataclass(frozen=True)
class Region:
    """The part of an object that is modelled. It is given on one subject, the host, as planes or as paint."""

    host: OrientedPoints
    planes: tuple[Plane, ...] = ()
    surface: Mesh | None = None  # the host, if it is a painted surface
    painted: FloatArray | None = None  # from 0 to 1, at the vertices of that, or else at the host's points
    kept: tuple[float, float] = (1.0, 1.0)  # the least and the most of a study's subjects that lay in it
    at_border: BoolArray | None = None  # of the host's points, if it is one of several scans with ragged borders
    is_mean: bool = False  # the host is the mean of the parts that were cut out, and so is smaller than a scan

    def cut_from(self, subject: Groomed, has_size: bool) -> Groomed:
        """Returns the subject cut down to the region, with an error among its findings if it stops well short."""
        shape = subject.shape.bare()
        boundary_with_ends = BoundaryWithEnds.of(subject, has_size)
        assert isinstance(shape, Mesh | Outline)
        if self.at_border is not None and isinstance(shape, Mesh):
            return self._within_borders(subject, shape, Scan(self.host, self.at_border), has_size)
        starts = starts_as_wholes(self.host, boundary_with_ends.boundary)
        if self.painted is not None:
            move = best_overlap(self.host, boundary_with_ends.boundary, starts).transform
            return _with_cut_shape(subject, self._under_paint(shape, move), is_open=True)
        part = self.host[self.host.within(self.planes)]
        move = overlap_on(boundary_with_ends, part, self.planes, starts).transform
        planes = [plane.transformed(move) for plane in self.planes]
        slack = SLIGHTLY_SHORT * part.radius * move.scale
        lacking = max(-plane.heights(shape.points).max() for plane in planes)
        is_open = np.isnan(subject.enclosed)
        for plane in planes:
            shape = clipped(shape, plane)
        cut = _with_cut_shape(subject, shape, bool(is_open))
        if lacking > slack:
            return cut.noting(
                Finding(f"ends {lacking:.3g} short of the part that is modelled", repaired=False, is_error=True)
            )
        return cut

    def on_mean(self, mean: Shape) -> Region:
        """Returns the region with the mean of what it cut out for a host, so that it holds no subject's shape."""
        assert isinstance(mean, Mesh | Outline)
        if self.at_border is not None and isinstance(mean, Mesh):
            return _with_skirt(mean)
        if self.painted is not None:
            raise InputError(
                "the study's region is painted on one subject, and cannot be found on others without that subject's "
                "shape; to share a model, give the region as planes, or build from shapes that are cut already"
            )
        boundary, part = boundary_of(mean), self.host[self.host.within(self.planes)]
        subject = BoundaryWithEnds.of(Groomed.of(mean), False)
        move = overlap_on(subject, part, self.planes, starts_as_wholes(part, boundary)).transform
        planes = tuple(_along_end(plane.transformed(move), boundary) for plane in self.planes)
        # The faces of the cuts are not on a whole subject.
        is_cut = [_lies_in(plane, boundary) for plane in planes]
        return Region(boundary[~np.any(is_cut, axis=0)], planes, is_mean=True)

    def _within_borders(self, subject: Groomed, shape: Mesh, host: Scan, has_size: bool) -> Groomed:
        """Returns the part of an open scan that lies under the paint, once the host has been warped onto it."""
        assert self.painted is not None
        laid = laid_on(host, Scan.of(shape), same_size=self.is_mean and has_size)
        values = self.painted[laid.points.neighbours(shape.points, shape.vertex_normals, None, 4)].mean(axis=1)
        cut = _with_cut_shape(subject, _where_painted(shape, values), True)
        if (lacking := 1 - laid.covered[self.painted > 0.5].mean()) > MOST_LACKING:
            text = f"lacks {lacking:.0%} of the part that is modelled"
            return cut.noting(Finding(text, repaired=False, is_error=True))
        return cut

    def _under_paint(self, shape: Mesh | Outline, move: Similarity) -> Mesh | Outline:
        """Returns the part of the shape that lies under the paint. `move` lays the host on the shape."""
        assert self.painted is not None
        if isinstance(shape, Outline):
            fine = shape.resampled(4 * len(self.painted))
            return _longest_run(fine, self.painted[KDTree(move(self.host.points)).query(fine.points)[1]] > 0.5)
        assert self.surface is not None
        to_unit = Similarity.about(*self.surface.centre_and_radius())
        template = Template.shared(self.surface.transformed(to_unit))
        laid = shape.transformed(move.inverse().then(to_unit))
        mesh = template.mesh
        target = OrientedPoints.of(laid, 8000)
        for warp in template.warps(WARP):
            mesh = warp.applied(mesh, target, NO_PINS)
        mesh = nonrigid_icp_step(template, mesh, target, SUPPLE, NO_PINS)
        return _where_painted(shape, mesh.interpolation(laid.points) @ self.painted)


def _lies_in(plane: Plane, boundary: OrientedPoints) -> BoolArray:
    """Returns which points are near the plane, and face as it does."""
    return (boundary.normals @ plane.normal > 0.9) & (np.abs(plane.heights(boundary.points)) < 0.15 * boundary.radius)


def _along_end(plane: Plane, boundary: OrientedPoints) -> Plane:
    """Returns the plane moved onto the flat end that is near it, or else to where the boundary stops."""
    if (on_end := _lies_in(plane, boundary)).sum() < 4:
        return plane.raised(float(plane.heights(boundary.points).max()))
    normal = np.median(boundary.normals[on_end], axis=0)
    level = Plane(boundary.points[on_end].mean(axis=0), normal / np.linalg.norm(normal))
    return level.raised(float(np.median(level.heights(boundary.points[on_end]))))


def _with_skirt(mesh: Mesh) -> Region:
    """Returns the region that is all of an open surface. Its host goes on a little past the border, unpainted."""
    inner = Scan.of(mesh).points
    vertices, outward = mesh.rim()
    step = np.sqrt(mesh.area / len(inner.points))
    skirt = np.vstack([mesh.points[vertices] + steps * step * outward for steps in (0.5, 1.5)])
    normals = np.vstack([inner.normals, *[mesh.vertex_normals[vertices]] * 2])
    # A scan always has the same number of points.
    chosen = np.array(evenly_chosen(len(normals), len(inner.points)))
    host = OrientedPoints(np.vstack([inner.points, skirt]), normals, inner.reach)[chosen]
    is_skirt = chosen >= len(inner.points)
    return Region(host, painted=1.0 * ~is_skirt, at_border=is_skirt, is_mean=True)


def _where_painted(mesh: Mesh, paint: FloatArray) -> Mesh:
    """Returns the part of the mesh where the paint at its vertices is over a half."""
    return _from_vtk(_to_vtk(mesh, paint).clip_scalar(value=0.5, invert=False))


def _with_cut_shape(subject: Groomed, shape: Mesh | Outline, is_open: bool) -> Groomed:
    """Returns the subject with this cut shape, groomed. All but the largest piece goes without a finding."""
    if len(shape.points) < 4:
        raise InputError("nothing of it lies in the region; check that it is the same object")
    groomed = groom(shape, GroomingSettings(piece="largest", open=is_open))
    changes = {name: getattr(groomed, name) for name in ("shape", "enclosed", "genus", "openings", "pieces")}
    return replace(
        subject, **changes, region_share=min(extent(groomed.shape.bare()) / extent(subject.shape.bare()), 1.0)
    )


def _to_vtk(mesh: Mesh, values: FloatArray | None = None) -> Any:
    import pyvista

    polydata = pyvista.PolyData.from_regular_faces(mesh.points, mesh.faces)
    if values is not None:
        polydata["values"] = values
    return polydata


def _from_vtk(polydata: Any) -> Mesh:
    polydata = polydata.triangulate()
    return Mesh.of(polydata.points, polydata.regular_faces.reshape(-1, 3))


def clipped(shape: Mesh | Outline, plane: Plane) -> Mesh | Outline:
    """Returns the part of the shape that is behind the plane. A closed shape is closed again, along the plane."""
    heights = plane.heights(shape.points)
    if heights.max() <= 0 or not len(shape.points):
        return shape
    if isinstance(shape, Mesh):
        if len(shape.topology.border):
            return _from_vtk(_to_vtk(shape, heights).clip_scalar(value=0.0))
        # VTK fails to close a cut that runs through vertices, as one along a grid does.
        slack = 1e-3 * float(np.ptp(heights))
        near = np.sort([-slack, slack, *heights[np.abs(heights) < slack]])
        origin = plane.raised(float(near[np.diff(near).argmax() + np.arange(2)].mean())).point
        return with_lids(_from_vtk(_to_vtk(shape).clip_closed_surface(normal=-plane.normal, origin=origin)))
    fine = shape.resampled(max(2000, len(shape.points)))
    return replace(_longest_run(fine, plane.heights(fine.points) <= 0), closed=shape.closed)


def _longest_run(outline: Outline, kept: BoolArray) -> Outline:
    """Returns the longest unbroken run of `kept` points, as an open outline."""
    start = int(kept.argmin()) if outline.closed else 0
    runs = ndimage.label(np.roll(kept, -start))[0]
    longest = 1 + np.bincount(runs, minlength=2)[1:].argmax()
    return Outline(np.roll(outline.points, -start, axis=0)[runs == longest], closed=False)
