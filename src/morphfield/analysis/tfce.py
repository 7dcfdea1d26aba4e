"""Threshold-free cluster enhancement (Smith and Nichols 2009), with their E = 1 and H = 2 for surfaces."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from morphfield.geometry.arrays import FloatArray, IntArray

# The thresholds of t: even where chance reaches, and then wider and wider apart.
THRESHOLDS = np.append(np.arange(0.25, 5, 0.25), 5 * 1.1 ** np.arange(80))
_WEIGHTS = np.diff(np.append(0, THRESHOLDS) ** 3) / 3


def tfce(edges: IntArray, maps: FloatArray) -> FloatArray:
    """Returns, for each place of maps (maps, places), ∫ extent · height² up to its own height. Signs are kept apart.

    All the maps are one graph. From the top threshold down, each adds its places and joins the clusters that they link.
    """
    count, places = maps.shape
    steps = np.searchsorted(THRESHOLDS, np.abs(maps), side="right").astype(np.int8)
    starts, ends = edges.T
    joined_at = np.minimum(steps[:, starts], steps[:, ends]) * ((maps > 0)[:, starts] == (maps > 0)[:, ends])
    # Places are numbered from the highest down, so that those above a threshold come first.
    order = np.argsort(-steps.ravel(), kind="stable")
    numbers: IntArray = np.empty(len(order), np.int32)
    numbers[order] = np.arange(len(order))
    numbers = numbers.reshape(count, places)
    above = np.bincount(steps.ravel())[::-1].cumsum()
    extents: Any = np.zeros(0)
    merges = []
    cluster_of = np.zeros(0, np.int32)
    for step, active in zip(range(len(above) - 1, 0, -1), above, strict=False):
        earlier, added = len(extents), active - len(cluster_of)
        cluster_of = np.append(cluster_of, np.arange(earlier, earlier + added, dtype=np.int32))
        map_, edge = np.nonzero(joined_at == step)
        links = cluster_of[numbers[map_, starts[edge]]], cluster_of[numbers[map_, ends[edge]]]
        graph = sparse.coo_array((np.ones(len(edge), bool), links), shape=(earlier + added,) * 2)
        merged = connected_components(graph, directed=False)[1]
        cluster_of, extents = merged[cluster_of], np.bincount(merged, np.append(extents, np.ones(added)))
        merges.append((merged, earlier, _WEIGHTS[step - 1] * extents, active))
    # On the way back up, each cluster hands what it has gathered to those that it was made of.
    enhanced, gathered = np.zeros(len(order)), np.zeros(len(extents))
    for merged, earlier, gains, active in reversed(merges):
        gathered, of_added_places = np.split((gathered + gains)[merged], [earlier])
        enhanced[active - len(of_added_places) : active] = of_added_places
    return enhanced[numbers]
