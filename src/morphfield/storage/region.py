"""A region, as entries of model.h5."""

import numpy as np

from morphfield.geometry.arrays import rms_radius
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.plane import Plane
from morphfield.io.hdf5 import Entries
from morphfield.regions.region import Region
from morphfield.registration.oriented_points import REACH_IN_RADII, OrientedPoints


def region_entries(region: Region) -> Entries:
    """Returns the entries of model.h5 that hold a region."""
    planes = np.reshape([(plane.point, plane.normal) for plane in region.planes], (-1, 2, region.host.points.shape[1]))
    surface = region.surface and {"points": region.surface.points, "faces": region.surface.faces}
    host = {"points": region.host.points, "normals": region.host.normals}
    return host | {
        "planes": planes,
        "surface": surface,
        "painted": region.painted,
        "kept": region.kept,
        "at_border": region.at_border,
        "is_mean": region.is_mean,
    }


def stored_region(entries: Entries) -> Region:
    """Returns the region that `region_entries` stored."""
    return Region(
        OrientedPoints(entries["points"], entries["normals"], REACH_IN_RADII * float(rms_radius(entries["points"]))),
        tuple(Plane(*point_and_normal) for point_and_normal in entries["planes"]),
        Mesh.of(**entries["surface"]) if "surface" in entries else None,
        entries.get("painted"),
        tuple(entries["kept"].tolist()),
        entries.get("at_border"),
        bool(entries.get("is_mean", False)),
    )
