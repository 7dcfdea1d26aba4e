"""Fitting a tree of tubes to a surface.

A tube's unknowns are its hubs, its radii and the depths of its two caps; its frames and angles follow from those. Its
atoms stay evenly spaced, so atom k lies at the same share of the length on every subject.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, lengths, unit
from morphfield.geometry.shape import Solid
from morphfield.medial.figure import Figure
from morphfield.medial.moves import MOVE_COORDINATES, Hinging
from morphfield.medial.skin import exposed, within
from morphfield.medial.tree import FigureTree
from morphfield.medial.tubes import arc_lengths, tube_through
from morphfield.registration.oriented_points import OrientedPoints

# At each step, the gap in local radii at which a match pulls with half its weight.
REACHES = (1.0, 1.0, 0.5, 0.5, 0.3, 0.3, 0.2, 0.2, 0.2, 0.2)
MOST_SAMPLES = 5000
# Weights beside that of one atom's stretch of surface.
EVEN_BEND, EVEN_TAPER, LIKE_PARENT, LIKE_PARENT_CAP, DAMPING = 0.02, 0.01, 0.002, 0.002, 0.003
EVEN_TAPER_AT_ENDS, HINGE_DAMPING = 0.3, 0.05
# A vessel is often cut off flat, so a cap may be much shallower than a ball.
SHALLOWEST_CAP, DEEPEST_CAP = 0.2, 2.0
# A corner with less clearance than this is straightened.
TIGHT = 0.15


def evenly_spaced(hubs: FloatArray, radii: FloatArray, count: int) -> tuple[FloatArray, FloatArray]:
    """Returns `count` hubs and radii at equal steps along the spline through these."""
    from scipy.interpolate import CubicSpline

    along = arc_lengths(hubs) + 1e-9 * np.arange(len(hubs))
    spline = CubicSpline(along, np.column_stack([hubs, np.log(radii)]), bc_type="natural")
    values = spline(np.linspace(0, along[-1], count))
    return values[:, :3], np.exp(values[:, 3])


def legal_tube(hubs: FloatArray, radii: FloatArray, elongations: FloatArray, like: Figure | None) -> Figure | None:
    """Returns the evenly spaced tube, smoothed wherever it bends too tightly for its radius, or None if that fails."""
    for _ in range(30):
        hubs, radii = evenly_spaced(hubs, radii, len(hubs))
        tube = tube_through(hubs, radii, elongations, like.atoms.frames if like else None)
        tight = np.zeros(len(hubs))
        tight[tube.cage.spoke_atoms[tube.corners.spokes[tube.corners.margins < TIGHT]]] = 1
        if not tight.any():
            return tube
        values = np.column_stack([hubs, np.log(radii)])
        values[1:-1] += 0.25 * tight[1:-1, None] * np.diff(values, 2, axis=0)
        hubs, radii = values[:, :3], np.exp(values[:, 3] - 0.01 * tight)
    return None


def carried_tubes(mean: FigureTree, places: FloatArray) -> FigureTree:
    """Returns the mean's tubes, moved to where the dense correspondence puts their probes: `places` (probes, 3)."""
    tubes, start = [], 0
    for tube in mean.figures:
        sampling = tube.cage.fitted
        before, after = tube.coarse_boundary.points[sampling.probes], places[start : start + len(sampling.probes)]
        start += len(before)
        near = np.exp(-((sampling.coordinates[sampling.probes, 1] - np.arange(tube.columns)[:, None]) ** 2))
        hubs = tube.atoms.hubs + near @ (after - before) / near.sum(axis=1, keepdims=True)
        tubes.append(legal_tube(hubs, tube.atoms.radii, tube.atoms.elongations, tube) or tube)
    return replace(mean, figures=tuple(tubes))


def fitted_tubes(tree: FigureTree, parent: FigureTree, surface: OrientedPoints) -> FigureTree:
    """Returns the tubes fitted to the surface, each to the part where its own boundary is the whole's."""
    samples = surface.thinned(MOST_SAMPLES)
    for reach in REACHES:
        meshes = [tube.coarse_boundary for tube in tree.figures]
        shown = np.concatenate([exposed(meshes, tree.hollow, k, mesh.points) for k, mesh in enumerate(meshes)])
        points = np.vstack([mesh.points for mesh in meshes])
        normals = np.vstack([mesh.vertex_normals for mesh in meshes])
        areas = np.concatenate([mesh.vertex_areas for mesh in meshes])
        ahead = surface[surface.nearest(points[shown], normals[shown])]
        back = OrientedPoints(points[shown], normals[shown], surface.reach).nearest(samples.points, samples.normals)
        vertices = np.flatnonzero(shown)[np.append(np.arange(shown.sum()), back)]
        planes = unit(np.vstack([ahead.normals, samples.normals]) + normals[vertices])
        offsets = np.vstack([ahead.points, samples.points]) - points[vertices]
        weights = np.append(areas[shown], np.full(len(samples), areas[shown].sum() / len(samples))) / 2
        tubes, start = [], 0
        hosts = [None, *(meshes[joint.parent] for joint in tree.joints)]
        for tube, parent_tube, mesh, host in zip(tree.figures, parent.figures, meshes, hosts, strict=True):
            its = (vertices >= start) & (vertices < start + len(mesh.points))
            matches = vertices[its] - start, planes[its], offsets[its], weights[its]
            tubes.append(_stepped(tube, parent_tube, host, reach, *matches))
            start += len(mesh.points)
        tree = _seated_legally(replace(tree, figures=tuple(tubes)), tree)
    return tree


def _seated_legally(tree: FigureTree, earlier: FigureTree) -> FigureTree:
    """Returns the seated tree, or the earlier one if seating leaves a tube illegal."""
    for _ in range(3):
        tree = tree.seated()
        if tree.is_legal:
            return tree
        tubes = [legal_tube(t.atoms.hubs, t.atoms.radii, t.atoms.elongations, t) or t for t in tree.figures]
        tree = replace(tree, figures=tuple(tubes))
    return earlier


def _stepped(
    tube: Figure,
    parent: Figure,
    host: Solid | None,
    reach: float,
    vertices: IntArray,
    planes: FloatArray,
    offsets: FloatArray,
    weights: FloatArray,
) -> Figure:
    """Returns the tube after one Gauss-Newton step, which moves its matched vertices by `offsets` across `planes`.

    A branch's first hub keeps to the boundary of its `host`.
    """
    from scipy.linalg import block_diag

    atoms, sampling, count = tube.atoms, tube.cage.fitted, tube.columns
    shares, radius = sampling.from_atoms[vertices], float(atoms.radii.mean())
    # Every unknown is a length: the hubs' moves, and the mean radius times the changes in ln r and in ln η.
    outward = dots(tube.coarse_boundary.points[vertices] - shares @ atoms.hubs, planes) / radius
    poles = len(tube.spokes) + np.array([-2, -1])
    on_caps = sampling.weights[:, poles][vertices] * (planes @ tube.spokes[poles].T) / radius
    rows = np.hstack([*(shares * slope[:, None] for slope in (*planes.T, outward)), on_caps])
    weights = weights / (1 + (lengths(offsets) / (reach * np.exp(shares @ np.log(atoms.radii)) + 0.1 * radius)) ** 2)
    weights = weights * count / tube.coarse_boundary.vertex_areas.sum()

    def unknowns(figure: Figure) -> FloatArray:
        sizes = np.append(figure.atoms.radii, figure.atoms.elongations[[0, -1]])
        return np.append(figure.atoms.hubs.T, radius * np.log(sizes))

    second, third = (np.diff(np.eye(count), order, axis=0) for order in (2, 3))
    # A narrower atom farther out would fit a round end nearly as well, so an end's radius follows its neighbours'.
    taper = np.full(count - 2, EVEN_TAPER)
    taper[[0, -1]] = EVEN_TAPER_AT_ENDS
    smooth = block_diag(*[EVEN_BEND * third.T @ third] * 3, second.T * taper @ second, np.zeros((2, 2)))
    bends = 5 * LIKE_PARENT * second.T @ second
    alike = block_diag(bends, bends, bends, LIKE_PARENT * tube.cage.laplacian, LIKE_PARENT_CAP * np.eye(2))
    now = unknowns(tube)
    # The surface says nothing of where along the tube a hub lies, so each is held to its neighbours' slide.
    sliding = second @ np.hstack([*map(np.diag, atoms.frames[:, :, 2].T), np.zeros((count, count + 2))])
    curvature = (rows.T * weights) @ rows + smooth + alike + sliding.T @ sliding + DAMPING * np.eye(len(now))
    pull = (weights * dots(offsets, planes)) @ rows - smooth @ now - alike @ (now - unknowns(parent))
    if host is not None:
        normal = host.vertex_normals[lengths(host.points - atoms.hubs[0]).argmin()]
        curvature[: 3 * count : count, : 3 * count : count] += np.outer(normal, normal) + HINGE_DAMPING * np.eye(3)
    step = np.linalg.solve(curvature, pull)
    for share in (1, 0.5, 0.25):
        moved = now + share * step
        elongations = np.ones(count)
        elongations[[0, -1]] = np.clip(np.exp(moved[-2:] / radius), SHALLOWEST_CAP, DEEPEST_CAP)
        radii = np.exp(moved[3 * count : -2] / radius)
        if trial := legal_tube(moved[: 3 * count].reshape(3, -1).T, radii, elongations, parent):
            return trial
    return tube


def lacking_branches(tree: FigureTree, mean: FigureTree, solid: Solid) -> tuple[int, ...]:
    """Returns the branches of a fitted tree that the solid lacks, and those that grow from them.

    Inside the solid and outside its siblings, such a branch gets less than a third as far from its parent as the mean's
    does. Where two siblings share one branch of the solid, the one that has strayed further gives way.
    """
    parents = {number: joint.parent for number, joint in enumerate(tree.joints, start=1)}

    def reach(tubes: FigureTree, number: int, filled: BoolArray | bool) -> float:
        hubs, host = tubes.figures[number].atoms.hubs, tubes.figures[parents[number]].coarse_boundary
        return float((host.distances(hubs) * (~within(host, hubs) & filled)).max())

    def straying(number: int) -> float:
        return float(lengths(tree.figures[number].atoms.hubs[-1] - mean.figures[number].atoms.hubs[-1]))

    lacking: set[int] = set()
    for number in sorted(parents, key=straying, reverse=True):
        hubs = tree.figures[number].atoms.hubs
        filled = within(solid, hubs)
        for other in parents.keys() - lacking - {number}:
            if parents[other] == parents[number]:
                filled &= ~within(tree.figures[other].coarse_boundary, hubs)
        if reach(tree, number, filled) < reach(mean, number, True) / 3:
            lacking.add(number)
    for number, parent in parents.items():
        if parent in lacking:
            lacking.add(number)
    return tuple(sorted(lacking))


def _pruned(tree: FigureTree, kept: list[int]) -> FigureTree:
    """Returns the tree of the figures `kept`, which include the parent of each."""
    joints = (tree.joints[number - 1] for number in kept[1:])
    return FigureTree(
        tuple(tree.figures[number] for number in kept),
        tuple(replace(joint, parent=kept.index(joint.parent)) for joint in joints),
    )


def tubes_on(
    mean: FigureTree, places: FloatArray, solid: Solid, surface: OrientedPoints
) -> tuple[FigureTree, tuple[int, ...]]:
    """Returns one subject's tubes, and the branches that it lacks.

    The rest are fitted again without those, and the mean's branches, following their parents, stand in for them.
    """
    tree = fitted_tubes(_seated_legally(carried_tubes(mean, places), mean), mean, surface)
    if not (lacking := lacking_branches(tree, mean, solid)):
        return tree, ()
    kept = [number for number in range(len(tree.figures)) if number not in lacking]
    tubes = dict(zip(kept, fitted_tubes(_pruned(tree, kept), _pruned(mean, kept), surface).figures, strict=True))
    for number in lacking:
        joint = mean.joints[number - 1]
        hinging = Hinging(mean.figures[joint.parent], mean.figures[number], joint.hinge)
        tubes[number] = hinging.placed(tubes[joint.parent], np.zeros(MOVE_COORDINATES))
    return _seated_legally(replace(tree, figures=tuple(tubes[k] for k in sorted(tubes))), tree), lacking
