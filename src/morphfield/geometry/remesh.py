"""An even triangulation of a closed surface, with its topology unchanged."""

from __future__ import annotations

import numpy as np

from morphfield.geometry.arrays import dots, lengths, unit
from morphfield.geometry.mesh import Mesh


def remeshed(surface: Mesh, vertices: int) -> Mesh:
    """`vertices` evenly spread vertices on a closed manifold; more only if its tunnels need them."""
    import igl

    mesh = surface
    while len(mesh.points) < 3 * vertices or (
        _longest_edge(mesh) ** 2 > mesh.area / vertices and len(mesh.faces) < 1e5
    ):
        mesh = Mesh.of(*igl.upsample(mesh.points, mesh.faces))
    # Each collapse of an edge takes one vertex and two faces.
    faces = len(mesh.faces) - 2 * (len(mesh.points) - vertices)
    points, triangles, _, _ = igl.decimate(
        np.asfortranarray(mesh.points), np.asfortranarray(mesh.faces, np.int32), faces
    )
    mesh = Mesh.of(points, triangles)
    for _ in range(8):
        mesh = relaxed(_flipped(_flipped(mesh)), surface, steps=4)
    return mesh


def _longest_edge(mesh: Mesh) -> float:
    one, other = mesh.points[mesh.topology.edges.T]
    return float(lengths(one - other).max())


def relaxed(mesh: Mesh, surface: Mesh, steps: int) -> Mesh:
    """Slides each vertex towards its larger faces, which evens out their areas, and back onto `surface`."""
    for _ in range(steps):
        weights = mesh.face_areas[:, None] ** 2 + 1e-300
        move = mesh.summed_at_vertices(mesh.face_centres * weights) / mesh.summed_at_vertices(weights) - mesh.points
        move -= dots(move, mesh.vertex_normals)[:, None] * mesh.vertex_normals
        mesh = mesh.moved(mesh.points + 0.6 * move)
    return mesh.moved(surface.closest(mesh.points)[0])


def _flipped(mesh: Mesh) -> Mesh:
    """One pass of Delaunay flips. Across a ridge, only edges between very thin triangles are flipped."""
    halves = mesh.topology.twins.T
    corners = mesh.faces.ravel()
    ends, apexes = corners[halves], corners[halves - halves % 3 + (halves + 2) % 3]
    # The two opposite angles add up to more than a half turn when their cosines add up to less than zero.
    legs = unit(mesh.points[ends][:, None] - mesh.points[apexes])
    excess = -dots(legs[0], legs[1]).sum(axis=0)
    wanted = np.flatnonzero(excess > np.where(mesh.crease_cosines() > 0.5, 1e-6, 0.8))

    faces, degrees = mesh.faces.copy(), np.bincount(corners)
    edges = {frozenset(edge) for edge in mesh.topology.edges.tolist()}
    busy = np.zeros(len(faces), dtype=bool)
    for k in wanted[np.argsort(-excess[wanted])]:
        pair, (a, b), (c, d) = halves[:, k] // 3, ends[:, k].tolist(), apexes[:, k].tolist()
        if busy[pair].any() or frozenset((c, d)) in edges or min(degrees[a], degrees[b]) <= 4:
            continue
        faces[pair] = [(a, d, c), (b, c, d)]
        degrees[[a, b, c, d]] += (-1, -1, 1, 1)
        busy[pair] = True
        edges.add(frozenset((c, d)))
    return Mesh.of(mesh.points, faces)
