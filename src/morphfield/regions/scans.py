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
        points = replace(OrientedPoints.of(mesh, SAMPLES), rim=None)
        border = mesh.points[mesh.topology.border]
        points = points.reaching(REACH_IN_RADII * points.radius)
        if not len(border):
            return cls(points, np.zeros(SAMPLES, dtype=bool))
        along = np.vstack([border[:, 0] + share * (border[:, 1] - border[:, 0]) for share in (0, 0.25, 0.5, 0.75)])
        return cls(points, KDTree(along).query(points.points)[0] < 1.2 * np.sqrt(mesh.area / SAMPLES))

    def smoothed(self, part: BoolArray) -> FloatArray:
        """Returns values at the samples that pass one half along the part's edge, once that is smooth."""
        around = self.points.neighbours(self.points.points, self.points.normals, None, 12)
        values = part.astype(float)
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


def laid_on(host: Scan, subject: Scan, same_size: bool = False) -> Laid:
    """Returns the host on the subject. A point that lies past the other's border pulls on nothing."""
    starts = starts_as_wholes(host.points, subject.points)
    if same_size:
        centre, target = host.points.points.mean(axis=0), subject.points.points.mean(axis=0)
        starts = [Similarity(start.rotation, 1.0, target - start.rotation @ centre) for start in starts]
    as_it_lies, turned = (
        warped(host, subject, start)
        for start in (starts[0], best_overlap(host.points, subject.points, starts).transform)
    )
    return turned if turned.cost < WORTH_A_TURN * as_it_lies.cost else as_it_lies


def border_gap(host: Scan, laid: Laid, subject: Scan) -> float:
    """Returns the root mean square distance between the two borders, as a share of the radius."""
    host_border, subject_border = laid.points.points[host.at_border], subject.points.points[subject.at_border]
    if not (len(host_border) and len(subject_border)):
        return 0.0
    distances = np.append(KDTree(host_border).query(subject_border)[0], KDTree(subject_border).query(host_border)[0])
    return float(np.sqrt(np.mean(distances**2))) / subject.points.radius


def warped(host: Scan, subject: Scan, start: Similarity, border_to_border: bool = False) -> Laid:
    """Returns the host, warped smoothly onto the subject from `start`.

    With `border_to_border`, the two are taken to be the same part, and so to end together.
    """
    unwarped = host.points.transformed(start)
    target = subject.points
    radius = unwarped.radius
    probes = np.arange(PROBES) * SAMPLES // PROBES
    offsets = (unwarped.points - unwarped.points.mean(axis=0)) / radius
    controls = offsets[farthest_first(offsets, CONTROLS)]
    width = 1.5 * np.median(np.sort(lengths(controls[:, None] - controls))[:, 1])
    bumps = np.exp(-((lengths(offsets[:, None] - controls) / width) ** 2))
    basis = np.column_stack([np.ones(SAMPLES), offsets, bumps])
    # Shifting is free, and an affine change costs less than a bump.
    strain = np.repeat(np.concatenate([[1e-6], np.full(3, 0.3), np.full(CONTROLS, 0.3)]), 3)
    moved = unwarped
    moves = np.zeros((basis.shape[1], 3))
    for stiffness in (*STIFFNESSES, None):
        host_rows = np.append(probes, moved.nearest(target.points[probes], target.normals[probes]))
        subject_rows = np.append(target.nearest(moved.points[probes], moved.normals[probes]), probes)
        if border_to_border and host.at_border.any() and subject.at_border.any():
            ends, other_ends = np.flatnonzero(host.at_border), np.flatnonzero(subject.at_border)
            ahead = other_ends[target[other_ends].nearest(moved.points[ends], moved.normals[ends])]
            back = ends[moved[ends].nearest(target.points[other_ends], target.normals[other_ends])]
            host_rows = np.concatenate([host_rows, ends, back])
            subject_rows = np.concatenate([subject_rows, ahead, other_ends])
        else:
            both_have = ~(host.at_border[host_rows] | subject.at_border[subject_rows])
            if both_have.sum() < PROBES / 5:
                return Laid(start, moved, np.zeros(SAMPLES, dtype=bool), np.inf)
            host_rows, subject_rows = host_rows[both_have], subject_rows[both_have]
        gaps = (target.points[subject_rows] - moved.points[host_rows]) / radius
        normals = target.normals[subject_rows]
        if stiffness is None:
            break
        grips = np.where(np.arange(len(host_rows)) < 2 * PROBES, GRIP, 1.0)
        weights = 1 / (1 + dots(gaps, gaps) / 0.2**2) / len(host_rows)
        matched_basis = basis[host_rows]
        slopes = (matched_basis[:, :, None] * normals[:, None]).reshape(len(host_rows), -1)
        matrix = (slopes.T * weights) @ slopes + np.kron(
            (matched_basis.T * (grips * weights)) @ matched_basis, np.eye(3)
        )
        pull = matched_basis.T @ (weights[:, None] * (dots(gaps, normals)[:, None] * normals + grips[:, None] * gaps))
        penalties = stiffness * strain
        moves += np.linalg.solve(matrix + np.diag(penalties), pull.ravel() - penalties * moves.ravel()).reshape(-1, 3)
        turned = unit(unwarped.normals @ np.linalg.inv(np.eye(3) + moves[1:4]).T)
        moved = replace(unwarped, points=unwarped.points + radius * basis @ moves, normals=turned)
    on_surface = slice(2 * PROBES)
    cost = np.mean((dots(gaps, normals) ** 2 + 0.1 * dots(gaps, gaps))[on_surface])
    return Laid(start, moved, ~subject.at_border[target.nearest(moved.points, moved.normals)], float(cost))
