"""An even triangulation of a surface, with its topology unchanged.

Distances are measured between points lifted to six dimensions: the place, and a multiple of the normal. Vertices are
then a little closer where the surface bends, and even a part much thinner than an edge has several around it.
"""

import numpy as np
from scipy.spatial import KDTree

from morphfield.geometry.arrays import FloatArray, IntArray, dots, lengths, unit
from morphfield.geometry.folds import has_knife_edges
from morphfield.geometry.mesh import Mesh

# How far apart opposite sides of a thin part count, in edges of an even mesh.
NORMAL_SPAN = 3.0


def simplified(surface: Mesh, vertices: int) -> Mesh:
    """Returns the surface evenly triangulated, with about this many vertices.

    If its plates are too fine for that, the triangles follow the detail instead.
    """
    import igl

    even = remeshed(surface, vertices)
    if not has_knife_edges(even) or len(surface.points) < vertices:
        return even
    face_count = len(surface.faces) - 2 * (len(surface.points) - vertices)
    return Mesh.of(
        *igl.qslim(np.asfortranarray(surface.points), np.asfortranarray(surface.faces, np.int32), face_count)[:2]
    )


def remeshed(surface: Mesh, vertices: int) -> Mesh:
    """Returns a manifold with `vertices` well-spread vertices, or more if its tunnels need them."""
    import igl

    spacing = np.sqrt(surface.area / vertices)
    lifted = np.hstack([surface.points, NORMAL_SPAN / 2 * spacing * _steady_normals(surface, spacing)])
    faces = surface.faces
    # Subdivision makes edges of equal length, and rounding errors must not decide which of them collapses.
    grain = 2.0 ** np.round(np.log2(spacing) - 12)
    lifted = np.round(lifted / grain) * grain
    while len(lifted) < 3 * vertices or (_long_edge_length(lifted, faces) > 2 * spacing and len(faces) < 40 * vertices):
        lifted, faces = igl.upsample(lifted, faces)
    dense = Mesh.of(lifted[:, :3], faces)
    # Each collapse of an edge takes one vertex and two faces, or one face on a border.
    rim_left = round(lengths(np.subtract(*surface.points[surface.topology.border.T])).sum() / (1.1 * spacing))
    rim_lost = max(len(dense.topology.border) - rim_left, 0) if rim_left else 0
    face_count = len(faces) - 2 * (len(lifted) - vertices) + rim_lost
    points, faces, _, _ = igl.decimate(np.asfortranarray(lifted), np.asfortranarray(faces, np.int32), face_count)

    tree, mesh = KDTree(lifted), Mesh.of(points[:, :3], faces)
    for _ in range(8):
        mesh = _with_edges_flipped(_with_edges_flipped(mesh, points), points)
        for _ in range(4):
            points = _relaxed(mesh, points)
        # Back onto the tangent plane of the nearest vertex that faces the same way.
        nearest = tree.query(points)[1]
        normals = dense.vertex_normals[nearest]
        places = points[:, :3] - dots(points[:, :3] - dense.points[nearest], normals)[:, None] * normals
        points, mesh = np.hstack([places, lifted[nearest, 3:]]), mesh.moved(places)
    places, rim = surface.closest(mesh.points)[0], mesh.topology.border[:, 0]
    if len(rim):
        places[rim] = igl.point_mesh_squared_distance(places[rim], surface.points, surface.topology.border)[2]
    return mesh.moved(places)


def _steady_normals(surface: Mesh, spacing: float) -> FloatArray:
    """Returns normals averaged over about a third of an edge, so that the steps of voxels do not count as bends."""
    normals = surface.vertex_normals
    for _ in range(min(int(0.3 * spacing**2 * len(normals) / surface.area), 50)):
        normals = (normals + surface.topology.neighbour_mean @ normals) / 2
    return unit(normals)


def _long_edge_length(lifted: FloatArray, faces: IntArray) -> float:
    """Returns the 99th percentile of the edges' lengths in space."""
    return float(np.quantile(lengths(lifted[faces, :3] - lifted[np.roll(faces, 1, axis=1), :3]), 0.99))


def _relaxed(mesh: Mesh, lifted: FloatArray) -> FloatArray:
    """Returns the lifted points with each slid towards its larger faces, which evens out their areas."""
    a, b, c = lifted[mesh.faces.T]
    weights = (dots(b - a, b - a) * dots(c - a, c - a) - dots(b - a, c - a) ** 2)[:, None] + 1e-30
    move = mesh.summed_at_vertices((a + b + c) / 3 * weights) / mesh.summed_at_vertices(weights) - lifted
    normals = unit(lifted[:, 3:])
    for part in (move[:, :3], move[:, 3:]):
        part -= dots(part, normals)[:, None] * normals
    move[mesh.topology.border[:, 0]] = 0
    return lifted + 0.6 * move


def _with_edges_flipped(mesh: Mesh, lifted: FloatArray) -> Mesh:
    """Returns the mesh after one pass of Delaunay flips."""
    halves = mesh.topology.twins.T
    corners = mesh.faces.ravel()
    ends, apexes = np.split(mesh.topology.hinges, 2)
    # The two opposite angles add up to more than a half turn when their cosines add up to less than zero.
    legs = unit(lifted[ends][:, None] - lifted[apexes])
    excess = -dots(legs[0], legs[1]).sum(axis=0)
    to_flip = np.flatnonzero(excess > 1e-6)

    faces, degrees = mesh.faces.copy(), np.bincount(corners)
    edges = set(map(tuple, mesh.topology.edges[np.isin(mesh.topology.edges, apexes[:, to_flip]).all(axis=1)].tolist()))
    busy = np.zeros(len(faces), dtype=bool)
    for k in to_flip[np.argsort(-excess[to_flip])]:
        pair, (a, b), (c, d) = halves[:, k] // 3, ends[:, k].tolist(), apexes[:, k].tolist()
        if busy[pair].any() or (min(c, d), max(c, d)) in edges or min(degrees[a], degrees[b]) <= 4:
            continue
        faces[pair] = [(a, d, c), (b, c, d)]
        degrees[[a, b, c, d]] += (-1, -1, 1, 1)
        busy[pair] = True
        edges.add((min(c, d), max(c, d)))
    return Mesh.of(mesh.points, faces)
