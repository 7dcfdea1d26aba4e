"""From triangles as a file holds them to one surface that faces outward."""

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import IntArray, lengths, sum_by
from morphfield.geometry.mesh import Mesh
from morphfield.grooming.groomed import Finding, Groomed, GroomingSettings, choose_piece
from morphfield.options.groups import Piece
from morphfield.wording import counted, percent

# Holes that add up to more than this share of the area are a border, not damage.
LARGEST_HOLES = 0.05
# Beside a border, a hole whose rim is under this share of the longest is damage still.
SMALL_HOLE = 0.15


def check_mesh(mesh: Mesh) -> None:
    if not len(mesh.faces):
        raise InputError("the mesh has no faces; it is a point cloud or was cut short, so export it as a surface")
    if not np.isfinite(mesh.points).all():
        raise InputError("the mesh has NaN or infinite coordinates; export it again")
    if mesh.faces.min() < 0 or mesh.faces.max() >= len(mesh.points):
        raise InputError("a face refers to a vertex that does not exist; export the mesh again")
    if not mesh.area > 0:
        raise InputError("the mesh has no area; export it again")


def groom_mesh(mesh: Mesh, settings: GroomingSettings) -> Groomed:
    """Large openings stay, for the cohort to judge. Faces point as they would if those were closed."""
    mesh = mesh.with_faces(mesh.faces)
    if not mesh.topology.is_closed_manifold:
        mesh = _welded(mesh)
    mesh, findings = _one_shell(mesh, settings.piece)
    closed = mesh = _consistently_wound(mesh)
    if len(mesh.topology.border):
        loops = mesh.topology.border_loops
        rims = np.bincount(loops, lengths(np.subtract(*mesh.points[mesh.topology.border.T])))
        closed = _filled(mesh, np.arange(len(rims)))
        stays_open = settings.open or settings.fragment or 1 - mesh.area / closed.area > LARGEST_HOLES
        if len(holes := np.flatnonzero(rims < (SMALL_HOLE * rims.max() if stays_open else np.inf))):
            mesh, before = _filled(mesh, holes), mesh.area
            findings.append(
                Finding(f"filled {counted(len(holes), 'hole')} ({percent(1 - before / mesh.area)} of the area)")
            )
    if abs(closed.signed_volume) < 1e-6 * mesh.area**1.5 and not len(mesh.topology.border):
        raise InputError("the mesh encloses no volume; give a closed surface")
    genus = closed.topology.genus if _is_manifold(closed) else None
    return Groomed.of(mesh if closed.signed_volume > 0 else mesh.inside_out(), findings, genus)


def _is_manifold(mesh: Mesh) -> bool:
    import igl

    return mesh.topology.is_closed_manifold and bool(igl.is_vertex_manifold(mesh.faces).all())


def _welded(mesh: Mesh) -> Mesh:
    """Joins vertices at the same place, and drops the faces that collapse or repeat."""
    points, number = np.unique(mesh.points + 0.0, axis=0, return_inverse=True)
    faces = number.ravel()[mesh.faces]
    corners, first = np.unique(np.sort(faces, axis=1), axis=0, return_index=True)
    kept = np.sort(first[(np.diff(corners, axis=1) > 0).all(axis=1)])
    return Mesh.of(points, faces).with_faces(faces[kept])


def _one_shell(mesh: Mesh, piece: Piece | None) -> tuple[Mesh, list[Finding]]:
    import igl

    pieces = mesh.topology.face_pieces()
    count = int(pieces.max()) + 1
    if count == 1 and piece is None:
        return mesh, []
    areas = np.bincount(pieces, mesh.face_areas)
    one_point_each = mesh.face_centres[np.unique(pieces, return_index=True)[1]]
    largest = _consistently_wound(mesh.with_faces(mesh.faces[pieces == areas.argmax()]))
    within = np.abs(igl.fast_winding_number(largest.points, largest.faces, one_point_each)) > 0.5
    within[areas.argmax()] = False

    outer = np.flatnonzero(~within)
    centres = sum_by(pieces, mesh.face_centres, count) / np.bincount(pieces)[:, None]
    chosen, findings = choose_piece(areas[outer] ** 1.5, centres[outer, 0], piece)
    if within.any():
        findings.append(Finding(f"filled {counted(int(within.sum()), 'cavity', 'cavities')}"))
    return mesh.with_faces(mesh.faces[pieces == outer[chosen]]), findings


def _consistently_wound(mesh: Mesh) -> Mesh:
    import igl

    one, other = mesh.topology.half_edges[mesh.topology.twins.T]
    return mesh if (one[:, 0] == other[:, 1]).all() else Mesh.of(mesh.points, igl.bfs_orient(mesh.faces)[0])


def _filled(mesh: Mesh, holes: IntArray) -> Mesh:
    """Closes these openings, each with a fan of triangles about its centre."""
    loops = mesh.topology.border_loops
    chosen = np.isin(loops, holes)
    (start, end), hole = mesh.topology.border[chosen].T, np.searchsorted(holes, loops[chosen])
    centres = sum_by(hole, mesh.points[start], len(holes)) / np.bincount(hole)[:, None]
    fans = np.stack([end, start, len(mesh.points) + hole], axis=1)
    return Mesh.of(np.concatenate([mesh.points, centres]), np.concatenate([mesh.faces, fans]))
