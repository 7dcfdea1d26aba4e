"""A mesh that was made from a mask and never smoothed. Its steps would be matched as if they were anatomy."""

from dataclasses import replace

import numpy as np

from morphfield.geometry.mesh import Mesh
from morphfield.grooming.groomed import Finding, Groomed
from morphfield.grooming.masks import SMOOTHING_PASSES

FEWEST_FACES, MOST_SEEN = 1000, 20_000
# Nearly all the faces of a voxel surface point in one of so few directions. So do those of a machined part, but it
# lacks this share of creases, which are edges that turn the normal by that angle.
DIRECTIONS, NEARLY_ALL, CREASES, CREASE = 100, 0.9, 0.2, np.radians(10)


def has_voxel_steps(mesh: Mesh) -> bool:
    """Returns whether the mesh looks like the unsmoothed surface of a mask."""
    if len(mesh.faces) < FEWEST_FACES:
        return False
    normals = mesh.face_normals[:: len(mesh.faces) // MOST_SEEN + 1]
    counts = np.unique(np.rint(100 * normals) @ [1, 1e3, 1e6], return_counts=True)[1]
    if np.sort(counts)[-DIRECTIONS:].sum() < NEARLY_ALL * len(normals):
        return False
    return bool((mesh.crease_cosines() < np.cos(CREASE)).mean() > CREASES)


def without_voxel_steps(subject: Groomed) -> Groomed:
    """Returns the subject smoothed as its mask would have been, if it has such steps."""
    mesh = subject.shape
    if not isinstance(mesh, Mesh) or not has_voxel_steps(mesh):
        return subject
    points = mesh.smoothed(SMOOTHING_PASSES).points
    border = mesh.topology.border[:, 0]
    points[border] = mesh.points[border]
    smooth_mesh = mesh.moved(points).bare()
    smoothed = replace(subject, shape=smooth_mesh, spacing=subject.resolution * (smooth_mesh.area / mesh.area) ** 0.5)
    return smoothed.noting(Finding("smoothed the steps of its voxels"))
