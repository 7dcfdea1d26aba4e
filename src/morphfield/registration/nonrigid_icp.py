"""One Gauss-Newton step of the template on one subject.

The cost is the squared distance to the surface, measured both ways so that no part is missed, plus the membrane and
bending energy of whatever is not affine. Distances are to tangent planes, which leaves the points free to slide.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from morphfield.geometry.arrays import FloatArray, dots
from morphfield.geometry.folds import moved_without_folding
from morphfield.geometry.mesh import Mesh
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.template import PIN_WEIGHT, SUPPLE, Stiffness, Template

# Conjugate-gradient steps, coarse and fine. The matches change after every step, so an exact solve would be wasted.
SOLVER_STEPS = (7, 10)
# The share of the weight on distances from the subject to the template.
BACKWARD_SHARE = 0.3
RIM_WEIGHT = 0.3
DAMPING = 0.01
# The preconditioner's stand-in for the distance term, which is 1 along the normal and 0 across it.
HOLD = 0.15


@dataclass(frozen=True)
class Pull:
    """A further cost, its gradient, and its second derivative as a function of a move."""

    cost: float
    gradient: FloatArray  # (vertices, 3)
    curvature_times: Callable[[FloatArray], FloatArray]
    step_stiffness: Stiffness = SUPPLE  # keeps the step smooth, without changing what is minimised


@dataclass(frozen=True)
class Pins:
    """Vertices that must lie at a subject's landmarks."""

    vertices: tuple[int, ...]
    places: FloatArray  # (pins, 3)

    @classmethod
    def of(cls, anchors: tuple[int, ...], landmarks: FloatArray) -> Pins:
        """From the vertex of each landmark, and one subject's landmarks with NaN for those that it lacks."""
        placed = ~np.isnan(landmarks[:, 0])
        return cls(tuple(compress(anchors, placed)), landmarks[placed])


NO_PINS = Pins((), np.zeros((0, 3)))


def surface_residuals(
    template: Template, mesh: Mesh, subject: OrientedPoints, fine: bool
) -> tuple[FloatArray, sparse.csr_array]:
    """Weighted distances between the two surfaces, and their derivatives with respect to the flattened vertices.

    A fine match probes the centres of the faces too. With three quarters of the weight there, the mean over a flat
    triangle of a curved surface's height comes out exact.
    """
    count, rim = len(mesh.points), subject.rim
    places, normals, weights = mesh.points, mesh.vertex_normals, np.full(count, 1 / count)
    if fine:
        places, normals = np.concatenate([places, mesh.face_centres]), np.concatenate([normals, mesh.face_normals])
        weights = np.concatenate([weights / 4, np.full(len(mesh.faces), 0.75 / len(mesh.faces))])
    else:
        subject = subject.coarse
    some = subject.thinned(2 * count if fine else count)
    ahead = subject.nearest(places, normals)
    probe = np.concatenate(
        [np.arange(len(places)), OrientedPoints(places, normals, subject.reach).nearest(some.points, some.normals)]
    )
    targets, planes = (
        np.concatenate([subject.points[ahead], some.points]),
        np.concatenate([subject.normals[ahead], some.normals]),
    )

    weights = np.concatenate([(1 - BACKWARD_SHARE) * weights, np.full(len(some), BACKWARD_SHARE / len(some))])
    # A match that faces the other way is on another part, or inside a tunnel that the template bridges.
    facing = dots(planes, normals[probe])
    scaled = planes * (np.sqrt(weights) * np.clip(2 * facing, 0, 1))[:, None]
    if rim and len(mesh.topology.border):
        # A border is matched to a border in the same way, with the planes that stand across the surface there.
        vertices, outward = mesh.rim()
        theirs = rim.thinned(len(vertices))
        ours = np.append(
            vertices,
            vertices[OrientedPoints(places[vertices], outward, rim.reach).nearest(theirs.points, theirs.normals)],
        )
        ahead = rim.nearest(places[vertices], outward)
        probe, targets = np.append(probe, ours), np.concatenate([targets, rim.points[ahead], theirs.points])
        scaled = np.concatenate(
            [scaled, np.sqrt(RIM_WEIGHT / len(ours)) * np.concatenate([rim.normals[ahead], theirs.normals])]
        )
    columns = (3 * template.probes[probe][:, :, None] + np.arange(3)).ravel()
    entries = np.tile(scaled / 3, 3).ravel(), columns, np.arange(0, len(columns) + 1, 9)
    return dots(places[probe] - targets, scaled), sparse.csr_array(entries, shape=(len(probe), 3 * count))


def nonrigid_icp_step(
    template: Template,
    mesh: Mesh,
    subject: OrientedPoints,
    stiffness: Stiffness,
    fine: bool,
    pins: Pins,
    pull: Pull | None = None,
) -> Mesh:
    count, pinned = len(mesh.points), np.array(pins.vertices, dtype=int)
    residuals, slopes = surface_residuals(template, mesh, subject, fine)
    transposed, step_stiffness = slopes.T, stiffness if pull is None else pull.step_stiffness

    def tension(points: FloatArray, stiffness: Stiffness) -> FloatArray:
        return template.beyond_affine(template.distortion(stiffness) @ template.beyond_affine(points))

    def curvature_times(flat: FloatArray) -> FloatArray:
        move = flat.reshape(count, 3)
        force = tension(move, step_stiffness) + DAMPING / count * move
        force[pinned] += PIN_WEIGHT * move[pinned]
        if pull is not None:
            force += pull.curvature_times(move)
        return force.ravel() + transposed @ (slopes @ flat)

    gradient = transposed @ residuals + tension(mesh.points, stiffness).ravel()
    gradient.reshape(count, 3)[pinned] += PIN_WEIGHT * (mesh.points[pinned] - pins.places)
    if pull is not None:
        gradient += pull.gradient.ravel()
    smooth = template.smoother(step_stiffness, HOLD, pins.vertices)
    shape = (3 * count, 3 * count)
    step, _ = cg(
        LinearOperator(shape, curvature_times, dtype=float),
        -gradient,
        M=LinearOperator(shape, lambda flat: smooth(flat.reshape(count, 3)).ravel(), dtype=float),
        maxiter=SOLVER_STEPS[fine],
        rtol=1e-9,
    )
    return moved_without_folding(mesh, step.reshape(count, 3))
