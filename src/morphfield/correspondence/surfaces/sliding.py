"""Sliding one subject's points over its surface, by Gauss-Newton steps on the objective."""

from dataclasses import dataclass, replace

import numpy as np

from morphfield.correspondence.objective import Parameterisation, SubjectObjective, zero_where_unseen
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.procrustes import Superimposition
from morphfield.registration.nonrigid_icp import Pull, nonrigid_icp_step
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pins import NO_PINS, Pins
from morphfield.registration.template import Stiffness, Template

CURVATURES = 2
# The reach of the smoothing, as a share of the square root of the area.
CURVATURE_SCALE = 0.01
# Curvature, in units of one over the square root of the area, beyond which it counts by its logarithm.
CURVATURE_KNEE = 10.0
# As a share of the square root of the area.
PIN_REACH = 0.05
# As shares of the radius.
LEAST_PLAY, MOST_PLAY = 0.004, 0.15


@dataclass(frozen=True)
class SurfaceTrack:
    """Features on the registered template, where points look them up as they slide."""

    mesh: Mesh
    features: FloatArray  # (vertices, features)
    pins: Pins = NO_PINS

    def parameterisation(self, template: Template, points: FloatArray) -> Parameterisation:
        """Returns these points (vertices, 3) with their nodes, and with the features and gradients found there."""
        features, slopes = self.mesh.values_near(self.features, points)
        nodes = Superimposition.of(points, template.mesh.points).aligned * np.sqrt(len(points))
        return Parameterisation(points, nodes, features, zero_where_unseen(slopes))


def curvatures(template: Template, mesh: Mesh) -> FloatArray:
    """Returns (vertices, 2): the principal curvatures' mean and half their difference, smoothed and compressed."""
    count = len(mesh.points)
    # The shape operator is the gradient of the normal.
    on_faces = mesh.vertex_normals[mesh.faces].transpose(0, 2, 1) @ mesh.corner_gradients
    weighted = mesh.summed_at_vertices(on_faces.reshape(-1, 9) * mesh.face_areas[:, None] / 3)
    at_vertices = weighted / np.maximum(mesh.vertex_areas, 1e-300)[:, None]
    operator = template.smoother(Stiffness(CURVATURE_SCALE, 0), 1.0)(at_vertices / count).reshape(-1, 3, 3)
    mean = np.trace(operator, axis1=1, axis2=2) / 2
    difference = np.sqrt(np.maximum((operator**2).sum(axis=(1, 2)) / 2 - mean**2, 0))
    return np.arcsinh(np.column_stack([mean, difference]) * np.sqrt(mesh.area) / CURVATURE_KNEE)


def play_of(template: Template, features: FloatArray) -> float:
    """Returns how far a point can slide before its curvature (subjects, vertices, 2) is unusual, at the median vertex.

    It is a share of the radius. Marked anatomy that every subject has leaves little play, and a smooth one much.
    """
    slopes = template.mesh.values_near(features.mean(axis=0), template.mesh.points)[1]
    noise = features.var(axis=0, ddof=min(len(features) - 1, 1)).mean(axis=0) + 1e-12
    return float(np.median((slopes**2).sum(axis=2) @ (1 / noise)) + MOST_PLAY**-2) ** -0.5 + LEAST_PLAY


def objective_pull(
    template: Template,
    objective: SubjectObjective,
    parameterisation: Parameterisation,
    weight: float,
    description_weight: float = 1,
) -> Pull:
    """Returns the quadratic model of the objective near a subject's present points, times `weight`.

    Its description length is multiplied by `description_weight` as well.
    """
    length = objective.length(parameterisation.points)
    node_cost, node_gradient = objective.node(parameterisation.nodes)
    feature_cost, feature_gradient = objective.feature(parameterisation.features)
    gradient = (
        description_weight * length.gradient
        + Superimposition.of(parameterisation.points, template.mesh.points).pull_back(node_gradient)
        * np.sqrt(len(parameterisation.points))
        + np.einsum("vf,vfd->vd", feature_gradient, parameterisation.slopes)
    )
    springs = (parameterisation.slopes.transpose(0, 2, 1) * objective.feature.stiffness) @ parameterisation.slopes
    springs += objective.node.stiffness * np.eye(3) + description_weight * length.spring
    return Pull(
        weight * (description_weight * length.cost + node_cost + feature_cost),
        weight * gradient,
        weight * springs,
        replace(length, stiffness=weight * description_weight * length.stiffness).relief,
    )


def steadied(pull: Pull, track: SurfaceTrack, points: FloatArray, firmness: float) -> Pull:
    """Returns the pull with the surroundings of each pin held where registration put them.

    Otherwise they would slide back over the pin.
    """
    if not track.pins.vertices:
        return pull
    distances = lengths(track.mesh.points[:, None] - track.pins.places).min(axis=1, keepdims=True)
    holds = firmness * np.exp(-0.5 * distances**2 / (PIN_REACH**2 * track.mesh.area)) / len(points)
    moved = points - track.mesh.points
    return Pull(
        pull.cost + float(np.vdot(moved, holds * moved)) / 2,
        pull.gradient + holds * moved,
        pull.springs + holds[:, None] * np.eye(3),
        pull.relief,
    )


def settled(
    template: Template, subject: OrientedPoints, pins: Pins, points: FloatArray, stiffness: Stiffness
) -> FloatArray:
    """Returns points that slid along tangent planes, put back on the curved surface without sliding any further."""
    hold = Pull(0.0, np.zeros_like(points), np.eye(3) / len(points))
    return nonrigid_icp_step(
        template, template.mesh.moved(points), subject, template.at_own_spacing(stiffness), pins, hold
    ).points
