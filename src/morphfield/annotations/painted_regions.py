"""Carrying landmarks, regions and values from one subject to all, and sampling each one's image at its points."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from morphfield.annotations.hosts import Host
from morphfield.cohort.reading import grey_image
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.geometry.shape import weights_at
from morphfield.imaging.views import values_at
from morphfield.io.landmarks.markings import Painting

# As shares of the radius.
FARTHEST_LANDMARK, FARTHEST_PAINT = 0.1, 0.02
# In voxels, along the outward normal.
PROBES = (0, -0.7, 0.7, -1.4, -2.1)
# With more landmarks than this, the distances between them are left to the user.
MOST_MEASURED = 100


def carrier_to(host: Host, places: FloatArray) -> sparse.csr_array:
    """(places, points): each on the object that it is nearest."""
    nearest = np.argmin([shape.distances(places) for shape in host.shapes], axis=0)
    return sparse.hstack(
        [weights_at(s, places) * (nearest == k)[:, None] for k, s in enumerate(host.shapes)], format="csr"
    )


def painted(
    host: Host, painting: Painting, name: str, points: FloatArray, measures: dict[str, FloatArray]
) -> dict[str, FloatArray]:
    """The arrays at the points. Each region's area, or length on an outline, is added to `measures`."""
    some = painting.points[:: len(painting.points) // 5000 + 1]
    quantile = 0.0 if painting.is_solid else 0.5
    host.check(name, some, FARTHEST_PAINT, lambda own: float(np.quantile(host.distances(own), quantile)))
    tree, cells = KDTree(painting.points), host.cells
    reach = 2 * float(np.quantile(tree.query(some, 2)[0][:, 1], 0.95)) + FARTHEST_PAINT * float(
        rms_radius(host.points)
    ) * (not painting.is_solid)

    normals = np.vstack([shape.forwards().vertex_normals for shape in host.shapes])

    def at(key: str, places: FloatArray, outward: FloatArray) -> FloatArray:
        values = np.zeros((len(places), *painting.arrays[key].shape[1:]))
        # The boundary runs between painted and bare voxels, so where it is bare, those across it are tried.
        for depth in PROBES if painting.is_solid else (0,):
            gaps, nearest = tree.query(places + depth * reach / 2 * outward)
            found = painting.arrays[key][nearest].copy()
            found[gaps > reach] = 0 if painting.is_regions(key) or painting.is_solid else np.nan
            values = np.where(values == 0, found, values)
        return values

    # A cell is probed at several places, so that a region may end inside it.
    shares = np.random.default_rng(0).dirichlet(np.ones(cells.shape[1]), 24)
    sides = points[:, cells[:, 1:]] - points[:, cells[:, :1]]
    extents = np.sqrt(np.abs(np.linalg.det(sides @ sides.mT))) / (cells.shape[1] - 1)
    for key in filter(painting.is_regions, painting.arrays if len(cells) else ()):
        probes = ((shares @ each[cells]).reshape(-1, points.shape[2]) for each in (host.points, normals))
        labels = at(key, *probes).reshape(len(cells), -1)
        present = np.setdiff1d(painting.arrays[key], [0])
        for label in present:
            title = f"{'area' if points.shape[2] == 3 else 'length'} {key}" + f" {label:.0f}" * (len(present) > 1)
            measures[title] = extents @ (labels == label).mean(axis=1)
    return {key: at(key, host.points, normals) for key in painting.arrays}


def intensities_at(space: str, task: tuple[Any, FloatArray]) -> FloatArray | str:
    """NaN beyond the image; or why it cannot be used."""
    item, points = task
    try:
        image = grey_image(item, points.shape[1], space=space)
    except InputError as error:
        return str(error)
    if image.values.ndim != points.shape[1]:
        return f"it is {image.values.ndim}D and the study is {points.shape[1]}D"
    indices = image.to_indices(points)
    within = ((indices >= -0.5) & (indices <= np.array(image.values.shape) - 0.5)).all(axis=1)
    values = values_at(type(image)(image.values.astype(float), image.axes, image.origin), points)
    return (
        np.where(within, values, np.nan)
        if within.mean() > 0.5
        else "it does not cover the shape; check that they share a space"
    )
