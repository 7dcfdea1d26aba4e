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
from morphfield.geometry.volume import Volume
from morphfield.imaging.views import values_at
from morphfield.io.markings import Painting

# As shares of the radius.
FARTHEST_LANDMARK, FARTHEST_PAINT = 0.1, 0.02
# In voxels, along the outward normal.
PROBES = (0, -0.7, 0.7, -1.4, -2.1)
# With more landmarks than this, the distances between them are left to the user.
MOST_MEASURED = 100


def carrier_to(host: Host, places: FloatArray) -> sparse.csr_array:
    """Returns the matrix (places, points) that interpolates each place on the object that it is nearest."""
    nearest = np.argmin([shape.distances(places) for shape in host.shapes], axis=0)
    return sparse.hstack(
        [weights_at(shape, places) * (nearest == k)[:, None] for k, shape in enumerate(host.shapes)], format="csr"
    )


def painted(host: Host, painting: Painting, name: str) -> tuple[dict[str, FloatArray], dict[str, FloatArray]]:
    """Returns the painting's arrays at the host's points, and by region the share of each cell that it covers.

    A region is named as its array, followed by its number if the array has several.
    """
    sampled = painting.points[:: len(painting.points) // 5000 + 1]
    quantile = 0.0 if painting.is_solid else 0.5
    host.check(name, sampled, FARTHEST_PAINT, lambda places: float(np.quantile(host.distances(places), quantile)))
    tree, cells = KDTree(painting.points), host.cells
    reach = 2 * float(np.quantile(tree.query(sampled, 2)[0][:, 1], 0.95))
    if not painting.is_solid:
        reach += FARTHEST_PAINT * float(rms_radius(host.points))
    normals = np.vstack([shape.forwards().vertex_normals for shape in host.shapes])

    def at(key: str, places: FloatArray, outward: FloatArray) -> FloatArray:
        values = np.zeros((len(places), *painting.arrays[key].shape[1:]))
        # The boundary runs between painted and bare voxels, so where it is bare, those across it are tried.
        for depth in PROBES if painting.is_solid else (0,):
            gaps, nearest = tree.query(places + depth * reach / 2 * outward)
            probed = painting.arrays[key][nearest].copy()
            probed[gaps > reach] = 0 if painting.is_regions(key) or painting.is_solid else np.nan
            values = np.where(values == 0, probed, values)
        return values

    # A cell is probed at several places, so that a region may end inside it.
    shares = np.random.default_rng(0).dirichlet(np.ones(cells.shape[1]), 24)
    regions = {}
    for key in filter(painting.is_regions, painting.arrays if len(cells) else ()):
        probes = ((shares @ vectors[cells]).reshape(-1, host.points.shape[1]) for vectors in (host.points, normals))
        labels = at(key, *probes).reshape(len(cells), -1)
        present = np.setdiff1d(painting.arrays[key], [0])
        for label in present:
            regions[f"{key} {label:.0f}" if len(present) > 1 else key] = (labels == label).mean(axis=1)
    return {key: at(key, host.points, normals) for key in painting.arrays}, regions


def intensities_at(space: str, task: tuple[Any, FloatArray]) -> FloatArray | str:
    """Returns an image's values at the points, with NaN beyond the image, or else why it cannot be used."""
    item, points = task
    image = image_for(item, points.shape[1], space)
    return image if isinstance(image, str) else values_within(image, points)


def image_for(item: Any, dim: int, space: str) -> Volume | str:
    """Returns the image in a study's space, or else why it cannot be used."""
    try:
        image = grey_image(item, dim, space=space)
    except InputError as error:
        return str(error)
    return image if image.values.ndim == dim else f"it is {image.values.ndim}D and the study is {dim}D"


def values_within(image: Volume, points: FloatArray) -> FloatArray | str:
    """Returns the values at points (..., dim), with NaN beyond the image, or else why most are beyond it."""
    indices = image.to_indices(points)
    within = ((indices >= -0.5) & (indices <= np.array(image.values.shape) - 0.5)).all(axis=-1)
    values = values_at(type(image)(image.values.astype(float), image.axes, image.origin), points)
    if within.mean() > 0.5:
        return np.where(within, values, np.nan)
    return "it does not cover the shape; check that they share a space"
