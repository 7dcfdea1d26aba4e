"""Laying one open surface on another, where each may go on past the other's border."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from pykdtree.kdtree import KDTree

from morphfield.geometry.arrays import BoolArray, FloatArray, dots, lengths, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.similarity import Similarity
from morphfield.regions.overlap import best_overlap, starts_as_wholes
from morphfield.registration.oriented_points import REACH_IN_RADII, OrientedPoints
from morphfield.registration.warp import farthest_first

SAMPLES, PROBES, CONTROLS = 3000, 500, 30
# The warp is loosened through these stiffnesses. The first ones leave it all but a shift and a turn.
STIFFNESSES = (1.0, 1.0, 0.3, 0.3, 0.1, 0.1, 0.03, 0.03, 0.01, 0.01, 0.003, 0.003)
# The weight of the distance between matched points, beside that to the tangent plane.
GRIP = 0.05
# Another pose is taken only if it matches this much better than the one in which the two lie.
WORTH_A_TURN = 0.6


@dataclass(frozen=True)
class Scan:
    """An open surface as points."""

    points: OrientedPoints
    at_border: BoolArray  # (samples,)

    @classmethod
    def of(cls, mesh: Mesh) -> Scan:
        points, border = replace(OrientedPoints.of(mesh, SAMPLES), rim=None), mesh.points[mesh.topology.border]
        points = points.reaching(REACH_IN_RADII * points.radius)
        if not len(border):
            return cls(points, np.zeros(SAMPLES, dtype=bool))
        along = np.vstack([border[:, 0] + share * (border[:, 1] - border[:, 0]) for share in (0, 0.25, 0.5, 0.75)])
        return cls(points, KDTree(along).query(points.points)[0] < 1.2 * np.sqrt(mesh.area / SAMPLES))

    def smoothed(self, part: BoolArray) -> FloatArray:
        """Returns values at the samples that pass one half along the part's edge, once that is smooth."""
        around, values = self.points.neighbours(self.points.points, self.points.normals, None, 12), part.astype(float)
        for _ in range(3):
            values = values[around].mean(axis=1)
        return values * ~self.at_border


@dataclass(frozen=True)
class Laid:
    """A host that has been warped onto a subject."""

    start: Similarity
    points: OrientedPoints  # where its samples went
    covered: BoolArray  # (samples,): those that the subject has too
    cost: float  # the mean squared distance, over the squared radius


def laid_on(host: Scan, subject: Scan) -> Laid:
    """Returns the host on the subject. A point that lies past the other's border pulls on nothing."""
    starts = starts_as_wholes(host.points, subject.points)
    as_it_lies, turned = (
        warped(host, subject, start)
        for start in (starts[0], best_overlap(host.points, subject.points, starts).transform)
    )
    return turned if turned.cost < WORTH_A_TURN * as_it_lies.cost else as_it_lies


def border_gap(host: Scan, laid: Laid, subject: Scan) -> float:
    """Returns the root mean square distance between the two borders, as a share of the radius."""
    ours, theirs = laid.points.points[host.at_border], subject.points.points[subject.at_border]
    if not (len(ours) and len(theirs)):
        return 0.0
    distances = np.append(KDTree(ours).query(theirs)[0], KDTree(theirs).query(ours)[0])
    return float(np.sqrt(np.mean(distances**2))) / subject.points.radius


def warped(host: Scan, subject: Scan, start: Similarity, border_to_border: bool = False) -> Laid:
    """With `border_to_border`, the two are taken to be the same part, and so to end together."""
    first, target = host.points.transformed(start), subject.points
    radius, probes = first.radius, np.arange(PROBES) * SAMPLES // PROBES
    offsets = (first.points - first.points.mean(axis=0)) / radius
    controls = offsets[farthest_first(offsets, CONTROLS)]
    width = 1.5 * np.median(np.sort(lengths(controls[:, None] - controls))[:, 1])
    bumps = np.exp(-((lengths(offsets[:, None] - controls) / width) ** 2))
    basis = np.column_stack([np.ones(SAMPLES), offsets, bumps])
    # Shifting is free, and an affine change costs less than a bump.
    strain = np.repeat(np.concatenate([[1e-6], np.full(3, 0.3), np.full(CONTROLS, 0.3)]), 3)
    moved, moves = first, np.zeros((basis.shape[1], 3))
    for stiffness in (*STIFFNESSES, None):
        ours = np.append(probes, moved.nearest(target.points[probes], target.normals[probes]))
        theirs = np.append(target.nearest(moved.points[probes], moved.normals[probes]), probes)
        if border_to_border and host.at_border.any() and subject.at_border.any():
            ends, other_ends = np.flatnonzero(host.at_border), np.flatnonzero(subject.at_border)
            ahead = other_ends[target[other_ends].nearest(moved.points[ends], moved.normals[ends])]
            back = ends[moved[ends].nearest(target.points[other_ends], target.normals[other_ends])]
            ours, theirs = np.concatenate([ours, ends, back]), np.concatenate([theirs, ahead, other_ends])
        else:
            both_have = ~(host.at_border[ours] | subject.at_border[theirs])
            if both_have.sum() < PROBES / 5:
                return Laid(start, moved, np.zeros(SAMPLES, dtype=bool), np.inf)
            ours, theirs = ours[both_have], theirs[both_have]
        gaps, normals = (target.points[theirs] - moved.points[ours]) / radius, target.normals[theirs]
        if stiffness is None:
            break
        grips = np.where(np.arange(len(ours)) < 2 * PROBES, GRIP, 1.0)
        weights = 1 / (1 + dots(gaps, gaps) / 0.2**2) / len(ours)
        own = basis[ours]
        slopes = (own[:, :, None] * normals[:, None]).reshape(len(ours), -1)
        matrix = (slopes.T * weights) @ slopes + np.kron((own.T * (grips * weights)) @ own, np.eye(3))
        pull = own.T @ (weights[:, None] * (dots(gaps, normals)[:, None] * normals + grips[:, None] * gaps))
        held = stiffness * strain
        moves += np.linalg.solve(matrix + np.diag(held), pull.ravel() - held * moves.ravel()).reshape(-1, 3)
        turned = unit(first.normals @ np.linalg.inv(np.eye(3) + moves[1:4]).T)
        moved = replace(first, points=first.points + radius * basis @ moves, normals=turned)
    on_surface = slice(2 * PROBES)
    cost = np.mean((dots(gaps, normals) ** 2 + 0.1 * dots(gaps, gaps))[on_surface])
    return Laid(start, moved, ~subject.at_border[target.nearest(moved.points, moved.normals)], float(cost))
