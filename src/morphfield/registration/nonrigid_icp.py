"""One Gauss-Newton step of the template along one subject's surface.

The cost is the distance between the two, plus the membrane and bending energy of whatever is not affine.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots
from morphfield.geometry.folds import moved_without_folding
from morphfield.geometry.mesh import Mesh
from morphfield.registration.contact import BACKWARD_SHARE, Contact, Probes, conjugate_gradients
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pins import PIN_WEIGHT, Pins
from morphfield.registration.template import SUPPLE, Stiffness, Template

# A firm pull holds the points along the surface too, which makes the system far easier to solve.
SOLVER_STEPS, PULLED_STEPS = 8, 4
DAMPING = 0.01
# The preconditioner's stand-in for the distance term, which is 1 along the normal and 0 across it.
HOLD = 0.15


@dataclass(frozen=True)
class Pull:
    """A pull is a further cost, with its gradient and its second derivative as a function of a move."""

    cost: float
    gradient: FloatArray  # (vertices, 3)
    curvature_times: Callable[[FloatArray], FloatArray]
    step_stiffness: Stiffness = SUPPLE  # keeps the step smooth, without changing what is minimised
    is_firm: bool = False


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
    probing, back = template.probing, template.probing.T
    step_stiffness = stiffness if pull is None else pull.step_stiffness

    def tension(points: FloatArray, stiffness: Stiffness) -> FloatArray:
        return template.beyond_affine(template.distortion(stiffness) @ template.beyond_affine(points))

    def along(vectors: FloatArray) -> FloatArray:
        """Returns the tangential part, since a pull off the surface would flatten what is unusual in the subject."""
        return vectors - dots(vectors, mesh.vertex_normals)[:, None] * mesh.vertex_normals

    def curvature_times(move: FloatArray) -> FloatArray:
        force = contact.resistance(move) if rough else back @ contact.resistance(probing @ move)
        force += tension(move, step_stiffness) + DAMPING / count * move
        if pins.vertices:
            force[pinned] += PIN_WEIGHT * move[pinned]
        return force if pull is None else force + along(pull.curvature_times(along(move)))

    gradient = (contact.gradient if rough else back @ contact.gradient) + tension(mesh.points, stiffness)
    gradient[pinned] += PIN_WEIGHT * (mesh.points[pinned] - pins.places)
    if pull is not None:
        gradient += along(pull.gradient)
    smooth = template.smoother(step_stiffness, HOLD, pins.vertices)
    steps = PULLED_STEPS if pull and pull.is_firm else SOLVER_STEPS
    return moved_without_folding(mesh, conjugate_gradients(curvature_times, gradient, smooth, steps))
