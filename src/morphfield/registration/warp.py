"""A coarse-to-fine warp of space, which takes the template most of the way to a subject.

It moves control points, and everything near them follows. So both sides of a thin plate move together, openings
stay open, and the subject's triangles, pieces and tunnels do not matter.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.spatial import KDTree

from morphfield.geometry.arrays import FloatArray, IntArray, crosses, unit
from morphfield.geometry.folds import moved_without_folding
from morphfield.geometry.mesh import Mesh
from morphfield.registration.contact import Contact, Probes, conjugate_gradients
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pins import PIN_WEIGHT, Pins

NEAREST_CONTROLS = 10
# The weight of the distance between matched points, beside that to the tangent plane.
GRIP = 0.02
# Held firmly, a few pins would fix an affine map by themselves, and shear it by their own small errors.
AFFINE_PIN_WEIGHT = 0.05

COARSE_SOLVER_STEPS, FINE_SOLVER_STEPS = 8, 12
# How many of the subject's points are matched back for each probe.
COARSE_BACKWARD_SAMPLES, FINE_BACKWARD_SAMPLES = 0.6, 1.0
# These are shares of the distance between controls: how far a match may be before it counts for less, and how far
# a difference of one between unit normals counts.
TOLERANCE = 0.4
REACH = 0.5
# A level is done once a step moves the template by less than this share of the distance that is left.
SETTLED = 0.45


@dataclass(frozen=True)
class WarpLevel:
    control_points: int  # none for an affine map
    samples: int
    iterations: int
    stiffness: float
    # For an affine map: what turning or shearing costs even where it moves no point far, as a squared share of the
    # radius. The surface says little about a tube's spin, so the pose that it was given must hold it.
    hold: float = 0.0

    @property
    def is_fine(self) -> bool:
        return self.control_points > 200


@dataclass(frozen=True)
class Controls:
    """Controls say how the vertices of a template follow some control points, and what it costs to move those."""

    basis: sparse.csr_array  # (vertices, controls)
    strain: sparse.csr_array  # (controls, controls)
    spacing: float

    @classmethod
    def affine(cls, points: FloatArray, hold: float) -> Controls:
        """Returns the controls of an affine map of the points."""
        basis = np.column_stack([points, np.ones(len(points))])
        return cls(sparse.csr_array(basis), sparse.csr_array(np.pad(np.cov(points.T) + hold * np.eye(3), (0, 1))), 1.0)

    @classmethod
    def at(cls, points: FloatArray, chosen: IntArray) -> Controls:
        """Returns controls at the `chosen` points, which the points near them follow."""
        tree, count = KDTree(points[chosen]), len(chosen)
        distances, nearest = tree.query(points, min(NEAREST_CONTROLS, count))
        spacing = float(np.median(distances[chosen, 1:4]))
        # Less the last weight, so that nothing jumps where one control takes another's place among the nearest.
        weights = np.exp(-((distances / spacing) ** 2))
        weights = weights - weights[:, -1:] + 1e-12
        weights /= weights.sum(axis=1, keepdims=True)
        rows = np.arange(0, weights.size + 1, weights.shape[1])
        basis = sparse.csr_array((weights.ravel(), nearest.ravel(), rows), shape=(len(points), count))
        # Controls are linked as strongly as they share vertices.
        strain = sparse.csr_array(laplacian(basis.T @ basis)) / len(points)
        return cls(basis, strain, spacing)


def farthest_first(points: FloatArray, count: int) -> IntArray:
    """Returns the numbers of `count` points, each the farthest from those before. Any leading run is spread evenly."""
    columns, chosen = np.ascontiguousarray(points.T, np.float32), np.zeros(count, dtype=int)
    distances = np.full(len(points), np.inf, np.float32)
    for k in range(1, count):
        np.minimum(distances, np.square(columns - columns[:, chosen[k - 1], None]).sum(axis=0), out=distances)
        chosen[k] = distances.argmax()
    return chosen


@dataclass(frozen=True)
class Warp:
    """A warp is one level, made ready for one template."""

    level: WarpLevel
    controls: Controls
    faces: IntArray  # whose centres are probed, after the vertices of the border
    basis: sparse.csr_array  # (probes, controls)

    @classmethod
    def all_of(cls, mesh: Mesh, levels: Sequence[WarpLevel]) -> list[Warp]:
        """Returns a warp for each of the levels for which the mesh has enough vertices."""
        points = mesh.points
        levels = [level for level in levels if 2 * level.control_points <= len(mesh.points)]
        order = farthest_first(points, levels[-1].control_points + 1)
        warps = []
        for level in levels:
            count = level.control_points
            controls = Controls.at(points, order[:count]) if count else Controls.affine(points, level.hold)
            faces = mesh.spread_points(min(level.samples, len(mesh.faces) // (1 if level.is_fine else 4)))[1]
            at_centres = mesh.topology.incidence[:, faces].T @ controls.basis / 3
            warps.append(cls(level, controls, faces, sparse.vstack([controls.basis[mesh.rim()[0]], at_centres], "csr")))
        return warps

    @cached_property
    def _operators(self) -> tuple[sparse.csc_array, sparse.csr_array, FloatArray]:
        """Returns the transposed basis, the strain at this level's stiffness, and the preconditioner's diagonal."""
        strain = self.level.stiffness * self.controls.strain
        return self.basis.T, strain, strain.diagonal() + (self.basis**2).mean(axis=0) / 3

    def applied(self, mesh: Mesh, subject: OrientedPoints, pins: Pins) -> Mesh:
        """Returns the mesh warped towards the subject, without folds."""
        level, controls, basis = self.level, self.controls, self.basis
        back, strain, diagonal = self._operators
        backward_samples = FINE_BACKWARD_SAMPLES if level.is_fine else COARSE_BACKWARD_SAMPLES
        solver_steps = FINE_SOLVER_STEPS if level.is_fine else COARSE_SOLVER_STEPS
        moves = np.zeros((strain.shape[0], 3))
        moved = mesh
        stiffness = strain
        pin_weight = PIN_WEIGHT if level.control_points else AFFINE_PIN_WEIGHT
        if pins.vertices:
            pinned = controls.basis[list(pins.vertices)]
            stiffness = strain + pin_weight * (pinned.T @ pinned)
            diagonal = diagonal + pin_weight * (pinned**2).sum(axis=0)
        inverse = np.repeat(1 / (diagonal[:, None] + 1e-12), 3, axis=1)
        subject = subject.thinned(4 * len(self.faces)).reaching(min(subject.reach, REACH * controls.spacing))
        for _ in range(level.iterations):
            contact = Contact.of(
                self._probes(moved),
                subject,
                round(backward_samples * len(self.faces)),
                GRIP,
                TOLERANCE * controls.spacing,
            )
            gradient = back @ contact.gradient + strain @ moves
            if pins.vertices:
                gradient += pin_weight * (pinned.T @ (moved.points[list(pins.vertices)] - pins.places))
            moves = moves + conjugate_gradients(
                lambda move, contact=contact: back @ contact.resistance(basis @ move) + stiffness @ move,  # type: ignore[misc]
                gradient,
                inverse.__mul__,
                solver_steps,
            )
            before, moved = moved, mesh.moved(mesh.points + controls.basis @ moves)
            if np.square(moved.points - before.points).sum(axis=1).mean() < SETTLED**2 * contact.cost:
                break
        return moved_without_folding(mesh, moved.points - mesh.points)

    def _probes(self, mesh: Mesh) -> Probes:
        """Returns probes at the vertices of the border, and then at the centres of this level's faces."""
        rim, outward = mesh.rim()
        a, b, c = mesh.points.take(mesh.faces.take(self.faces, axis=0).T, axis=0)
        return Probes(
            np.concatenate([mesh.points[rim], (a + b + c) / 3]),
            np.concatenate([mesh.vertex_normals[rim] if len(rim) else outward, unit(crosses(b - a, c - a))]),
            np.append(np.zeros(len(rim)), np.full(len(a), 1 / len(a))),
            np.arange(len(rim)),
            outward,
        )
