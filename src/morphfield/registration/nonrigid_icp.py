"""One Gauss-Newton step of the template along one subject's surface.

The cost is the distance between the two, plus the membrane and bending energy of whatever is not affine.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.folds import moved_without_folding
from morphfield.geometry.mesh import Mesh
from morphfield.registration.contact import BACKWARD_SHARE, Contact, Probes, block_diagonal, conjugate_gradients
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pins import PIN_WEIGHT, Pins
from morphfield.registration.template import SUPPLE, Stiffness, Template

SOLVER_STEPS = 8
# A pull holds the points along the surface too, which often makes the system far easier to solve.
MOST_PULLED_STEPS, LEAST_GAIN = 11, 0.01
DAMPING = 0.01
# The preconditioner's stand-in for the distance term, which is 1 along the normal and 0 across it.
HOLD = 0.15


@dataclass(frozen=True)
class Pull:
    """A pull is a further cost. Its second derivative is a spring at each vertex, less a relief that links them."""

    cost: float
    gradient: FloatArray  # (vertices, 3)
    springs: FloatArray  # (vertices, 3, 3), or (3, 3) for all
    relief: Callable[[FloatArray], FloatArray] | None = None  # as a function of a move
    step_stiffness: Stiffness = SUPPLE  # keeps the step smooth, without changing what is minimised


def vertex_probes(mesh: Mesh) -> Probes:
    """Returns a probe at every vertex."""
    return Probes(mesh.points, mesh.vertex_normals, mesh.vertex_areas / mesh.area, *mesh.rim())


def surface_probes(template: Template, mesh: Mesh) -> Probes:
    """Returns a probe at every vertex, and then one at the centre of every face.

    With three quarters of the weight on the centres, the mean over a flat triangle of a curved surface's height comes
    out exact.
    """
    shares = np.append(0.25 * mesh.vertex_areas, 0.75 * mesh.face_areas) / mesh.area
    normals = np.concatenate([mesh.vertex_normals, mesh.face_normals])
    return Probes(template.probing @ mesh.points, normals, shares, *mesh.rim())


def nonrigid_icp_step(
    template: Template,
    mesh: Mesh,
    subject: OrientedPoints,
    stiffness: Stiffness,
    pins: Pins,
    pull: Pull | None = None,
    backward_share: float = BACKWARD_SHARE,
    rough: bool = False,
) -> Mesh:
    """Returns the mesh after one step towards the subject.

    A `rough` step looks only at the vertices. It is three times as quick, and leaves the faces a little inside.
    """
    count, pinned = len(mesh.points), np.array(pins.vertices, dtype=int)
    probes, backward = (vertex_probes(mesh), count // 2) if rough else (surface_probes(template, mesh), count)
    contact = Contact.of(probes, subject, backward, backward_share=backward_share)
    probing, back = template.probing, template.probing_back
    step_stiffness = stiffness if pull is None else pull.step_stiffness

    def tension(points: FloatArray, stiffness: Stiffness) -> FloatArray:
        return template.beyond_affine(template.distortion(stiffness) @ template.beyond_affine(points))

    # A pull acts along the surface, since one off it would flatten what is unusual in the subject.
    along = np.eye(3) - np.einsum("vi,vj->vij", mesh.vertex_normals, mesh.vertex_normals)
    springs = along @ pull.springs @ along if pull else np.zeros_like(along)
    springs += DAMPING / count * np.eye(3)
    springs[pinned] += PIN_WEIGHT * np.eye(3)
    tangential, at_vertices = block_diagonal(along), block_diagonal(springs + contact.springs if rough else springs)

    def curvature_times(move: FloatArray) -> FloatArray:
        force = at_vertices(move) + tension(move, step_stiffness)
        if not rough:
            force += back @ contact.resistance(probing @ move)
        if pull and pull.relief:
            force -= tangential(pull.relief(tangential(move)))
        return force

    gradient = (contact.gradient if rough else back @ contact.gradient) + tension(mesh.points, stiffness)
    gradient[pinned] += PIN_WEIGHT * (mesh.points[pinned] - pins.places)
    if pull is not None:
        gradient += tangential(pull.gradient)
    smooth = template.smoother(step_stiffness, HOLD, pins.vertices)
    steps, least_gain = (MOST_PULLED_STEPS, LEAST_GAIN) if pull else (SOLVER_STEPS, 0.0)
    return moved_without_folding(mesh, conjugate_gradients(curvature_times, gradient, smooth, steps, least_gain))
