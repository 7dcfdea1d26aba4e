"""A chain of atoms for an outline, with no template: along the longest path of its medial axis."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree, Voronoi

from morphfield.geometry.arrays import FloatArray, lengths, unit
from morphfield.geometry.outline import Outline
from morphfield.geometry.similarity import small_turns
from morphfield.medial.atoms import Atoms
from morphfield.medial.figure import Figure

SAMPLES = 200
# Towards a tip the radius falls about as fast as the axis runs. Beyond this slope it is left to the crest.
TIP_SLOPE = 0.55
# Even a disc gets a chain this long, as a share of its radius.
SHORTEST = 0.8


def chain_through(hubs: FloatArray, radii: FloatArray) -> Figure:
    """Returns the chain whose boundary is the envelope of the discs with these centres and radii."""
    along = np.append(0, lengths(np.diff(hubs, axis=0)).cumsum())
    b = unit(np.gradient(hubs, along, axis=0))
    cosines = np.clip(-np.gradient(radii, along), -0.7, 0.7)
    n = small_turns(b)[..., 0]
    elongations = np.ones(len(hubs))
    # The two end atoms point outward, and have a crest.
    b[0] = -b[0]
    cosines[[0, -1]] = np.maximum(cosines[[0, -1]] * [-1, 1], 0.2)
    elongations[[0, -1]] = 1.1
    return Figure(1, len(hubs), Atoms(hubs, np.stack([b, n], axis=2), radii, np.arccos(cosines), elongations))


def _medial_axis(outline: Outline) -> tuple[FloatArray, FloatArray]:
    """Returns the centres and radii of the inscribed circles, from one end of the outline to the other."""
    from skimage.measure import points_in_poly

    even = outline.resampled(SAMPLES)
    diagram = Voronoi(even.points, qhull_options="QJ")
    centres, ridges = diagram.vertices, np.array(diagram.ridge_vertices)
    radii, inside = KDTree(even.points).query(centres)[0], points_in_poly(centres, even.points)
    ridges = ridges[(ridges >= 0).all(axis=1) & inside[ridges].all(axis=1)]
    steps = lengths(np.subtract(*centres[ridges.T]))
    # A twig into a corner is long, but adds little that its neighbours' circles do not hold.
    gains = steps * np.clip(1 - np.abs(np.subtract(*radii[ridges.T])) / (steps + 1e-12), 0.02, 1) + 1e-12
    graph = sparse.coo_array((gains, tuple(ridges.T)), (len(centres),) * 2).tocsr()
    path = [int((radii * inside).argmax())]
    for _ in range(2):
        distances, previous = dijkstra(graph, False, path[0], return_predecessors=True)
        path = [int(np.where(np.isfinite(distances), distances, -1).argmax())]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return centres[path], radii[path]


def rough_chain(outline: Outline, count: int) -> Figure:
    """Returns a chain of `count` atoms along the outline's medial axis, as a start for fitting."""
    centres, radii = _medial_axis(outline)
    along = np.append(0, lengths(np.diff(centres, axis=0)).cumsum())
    ends = [along[(radii + sign * TIP_SLOPE * along).argmax()] for sign in (-1, 1)]
    if ends[1] - ends[0] < SHORTEST * radii.max():
        longest = np.linalg.eigh(np.cov(outline.resampled(SAMPLES).points.T))[1][:, 1]
        hubs = centres[radii.argmax()] + np.linspace(-0.5, 0.5, count)[:, None] * SHORTEST * radii.max() * longest
    else:
        hubs = np.column_stack([np.interp(np.linspace(ends[0], ends[1], count), along, axis) for axis in centres.T])
        hubs[1:-1] = (hubs[:-2] + 2 * hubs[1:-1] + hubs[2:]) / 4
    return chain_through(hubs, outline.distances(hubs))
