"""The other labels of a file that lie against an object."""

from collections.abc import Collection

import numpy as np
from pykdtree.kdtree import KDTree

from morphfield.geometry.arrays import FloatArray, evenly_chosen
from morphfield.geometry.shape import Shape, spread_over
from morphfield.geometry.volume import Volume

# As shares of the object's radius: how near a label has to come, and how much of it is kept.
TOUCHING, KEPT = 0.15, 0.35
TRIED_POINTS, MOST_POINTS, MOST_LABELS, MOST_VOXELS = 40_000, 3000, 40, 400_000


def neighbours_in(image: Volume, own_labels: Collection[int | str], shape: Shape) -> dict[int, FloatArray]:
    """Returns, for each label that touches the shape, points spread through its nearer part."""
    radius = shape.bare().centre_and_radius()[1]
    surface = spread_over(shape.bare(), 8000)
    indices = image.to_indices(surface)
    margin = KEPT * radius / np.linalg.norm(image.axes, axis=0)
    low, high = np.maximum(indices.min(axis=0) - margin, 0).astype(int), (indices.max(axis=0) + margin + 1).astype(int)
    box = image.values[tuple(map(slice, low, high))]
    places = np.flatnonzero((box != 0) & ~np.isin(box, list(own_labels)))
    places = places[:: len(places) // MOST_VOXELS + 1]
    labels = np.rint(box.take(places)).astype(int)
    rng = np.random.default_rng(0)
    tree = KDTree(surface)
    neighbours = {}
    values, counts = np.unique(labels, return_counts=True)
    for label in np.sort(values[np.argsort(-counts, kind="stable")[:MOST_LABELS]]).tolist():
        label_places = places[labels == label]
        label_places = label_places[evenly_chosen(len(label_places), TRIED_POINTS)]
        # Spread within their voxels, so that thick slices leave no gaps.
        voxels = np.column_stack(
            np.unravel_index(np.resize(label_places, min(8 * len(label_places), TRIED_POINTS)), box.shape)
        )
        points = image.to_world(low + voxels + rng.uniform(-0.5, 0.5, voxels.shape))
        distances = tree.query(points, distance_upper_bound=KEPT * radius)[0]
        if distances.min() < TOUCHING * radius:
            near = np.argsort(distances)[: np.isfinite(distances).sum()]
            # The densest are those at the contact, whose edge says most.
            neighbours[label] = points[
                near[np.unique((np.linspace(0, 1, MOST_POINTS) ** 3 * (len(near) - 1)).astype(int))]
            ]
    return neighbours
