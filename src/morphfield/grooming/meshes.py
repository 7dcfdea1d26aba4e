"""From triangles as a file holds them to a manifold that faces outward."""

from dataclasses import replace

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, lengths, sum_by
from morphfield.geometry.mesh import Mesh
from morphfield.grooming.cut_signs import CutSigns
from morphfield.grooming.groomed import Finding, Groomed, GroomingSettings
from morphfield.grooming.pieces import Pieces, without_specks
from morphfield.wording import counted, percent

# Holes that add up to more than this share of the area are a border, not damage.
LARGEST_HOLES = 0.05
# Beside a border, a hole whose rim is under this share of the longest is damage still.
SMALL_HOLE = 0.15
# An open piece shows its outside if the volume under its lids is this share of its area to the power 1.5.
PLAINLY_HOLLOW = 0.03


def check_mesh(mesh: Mesh) -> None:
    """Raises InputError unless the mesh has faces, finite coordinates, valid indices and some area."""
    if not len(mesh.faces):
        raise InputError("the mesh has no faces; export it as a surface")
    if not np.isfinite(mesh.points).all():
        raise InputError("the mesh has NaN or infinite coordinates; export it again")
    if mesh.faces.min() < 0 or mesh.faces.max() >= len(mesh.points):
        raise InputError("a face refers to a vertex that does not exist; export the mesh again")
    if not mesh.area > 0:
        raise InputError("the mesh has no area; export it again")


def without_lost_vertices(mesh: Mesh) -> tuple[Mesh, list[Finding]]:
    """Returns the mesh without the faces at NaN or infinite vertices, and the findings.

    A few such vertices leave holes, which are filled like any other. Many make the file suspect, so they stay.
    """
    lost = ~np.isfinite(mesh.points.sum(axis=1))
    if not lost.any() or lost.mean() > LARGEST_HOLES:
        return mesh, []
    kept = mesh.faces[~np.isin(mesh.faces, np.flatnonzero(lost)).any(axis=1)]
    finding = Finding(f"removed {counted(int(lost.sum()), 'vertex', 'vertices')} with NaN or infinite coordinates")
    return Mesh.of(np.where(lost[:, None], mesh.points[~lost][0], mesh.points), kept), [finding]


def groom_mesh(mesh: Mesh, settings: GroomingSettings) -> Groomed:
    """Returns the mesh as a manifold, with its specks removed and its small holes filled.

    Large openings and pieces stay, for the cohort to judge. Faces point as they would if it were closed.
    """
    mesh, findings = without_lost_vertices(mesh)
    check_mesh(mesh)
    mesh = mesh.with_faces(mesh.faces)
    if not mesh.topology.is_closed_manifold:
        mesh = _welded(mesh)
    mesh, piece_findings = without_specks(_manifold(_consistently_wound(mesh)), settings.piece)
    closed = mesh
    findings = findings + piece_findings
    signs = None
    if len(mesh.topology.border):
        loops = mesh.topology.border_loops
        signs = CutSigns.of_mesh(mesh)
        rims = np.bincount(loops, lengths(np.subtract(*mesh.points[mesh.topology.border.T])))
        closed = with_lids(mesh)
        stays_open = settings.open or settings.fragment or 1 - mesh.area / closed.area > LARGEST_HOLES
        longest_filled = SMALL_HOLE * rims.max() if stays_open else np.inf
        holes = np.flatnonzero(rims < longest_filled)
        if len(holes):
            area_before = mesh.area
            mesh = _with_holes_filled(mesh, holes)
            share = 1 - area_before / mesh.area
            findings.append(
                Finding(f"filled {counted(len(holes), 'hole')} ({percent(share)} of the area)", share=share)
            )
    pieces = Pieces.of(closed)
    if np.abs(pieces.volumes).max() < 1e-6 * mesh.area**1.5 and not len(mesh.topology.border):
        raise InputError("the mesh encloses no volume; give a closed surface")
    # The wall of a cavity faces into it.
    is_wrong = (pieces.volumes > 0) == pieces.inner
    is_open = np.isin(np.arange(len(is_wrong)), pieces.of_vertex[mesh.topology.border[:, 0]])
    if not settings.fragment:
        # Only its cohort can tell the outside of a sheet.
        is_wrong &= ~is_open | (np.abs(pieces.volumes) >= PLAINLY_HOLLOW * pieces.areas**1.5)
    mesh = turned_over(mesh, is_wrong)
    return replace(Groomed.of(mesh, findings, closed.topology.genus), cut_signs=signs)


def turned_over(mesh: Mesh, pieces: BoolArray) -> Mesh:
    """Returns the mesh with these of its pieces facing the other way."""
    is_turned = pieces[mesh.topology.vertex_pieces[mesh.faces[:, 0]]]
    return (
        Mesh.of(mesh.points, np.where(is_turned[:, None], mesh.faces[:, ::-1], mesh.faces)) if is_turned.any() else mesh
    )


def _manifold(mesh: Mesh) -> Mesh:
    """Returns the mesh cut apart wherever more than two faces meet at an edge, or two sheets at a vertex."""
    import igl

    if mesh.topology.is_closed_manifold and igl.is_vertex_manifold(mesh.faces).all():
        return mesh
    faces, origins = igl.split_nonmanifold(mesh.faces)
    return Mesh.of(mesh.points[origins], faces)


def _welded(mesh: Mesh) -> Mesh:
    """Joins vertices at the same place, and drops the faces that collapse or repeat."""
    first, new_indices = _distinct_rows(mesh.points)
    points = mesh.points[first]
    faces = new_indices[mesh.faces]
    corners = np.sort(faces, axis=1)
    first = _distinct_rows(corners)[0]
    kept = np.sort(first[(np.diff(corners[first], axis=1) > 0).all(axis=1)])
    if len(points) == len(mesh.points) and len(kept) == len(faces):
        return mesh
    return Mesh.of(points, faces).with_faces(faces[kept])


def _distinct_rows(rows: FloatArray | IntArray) -> tuple[IntArray, IntArray]:
    """Returns the first row of each kind in sorted order, and each row's kind. `np.unique` takes five times as long."""
    order = np.lexsort(rows.T[::-1])
    is_first = np.append(True, np.diff(rows.take(order, axis=0), axis=0).any(axis=1))
    kinds = np.empty_like(order)
    kinds[order] = is_first.cumsum() - 1
    return order[is_first], kinds


def _consistently_wound(mesh: Mesh) -> Mesh:
    """Returns the mesh with each patch wound as most of its faces were, so that patches that agreed still do."""
    import igl

    half_edges, twins = mesh.topology.half_edges.take(mesh.topology.twins.T, axis=0)
    if (half_edges[:, 0] == twins[:, 1]).all():
        return mesh
    faces, patches = igl.bfs_orient(mesh.faces)
    patches = patches.ravel()
    outvoted = np.bincount(patches, (faces != mesh.faces).any(axis=1)) > np.bincount(patches) / 2
    return Mesh.of(mesh.points, np.where(outvoted[patches, None], faces[:, ::-1], faces))


def with_lids(mesh: Mesh) -> Mesh:
    """Returns the mesh with every opening closed."""
    return _with_holes_filled(mesh, np.unique(mesh.topology.border_loops)) if len(mesh.topology.border) else mesh


def _with_holes_filled(mesh: Mesh, holes: IntArray) -> Mesh:
    """Closes these openings, each with a fan of triangles about its centre."""
    loops = mesh.topology.border_loops
    chosen = np.isin(loops, holes)
    start, end = mesh.topology.border[chosen].T
    hole = np.searchsorted(holes, loops[chosen])
    centres = sum_by(hole, mesh.points[start], len(holes)) / np.bincount(hole)[:, None]
    fans = np.stack([end, start, len(mesh.points) + hole], axis=1)
    return Mesh.of(np.concatenate([mesh.points, centres]), np.concatenate([mesh.faces, fans]))
