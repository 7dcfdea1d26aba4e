"""Fitting several figures to one surface. Each answers for the part where its own boundary is the object's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.medial.fitting import ExposedPart, Stage, fitted
from morphfield.medial.skin import exposed
from morphfield.medial.tree import FigureTree
from morphfield.registration.oriented_points import OrientedPoints


def fitted_tree(
    tree: FigureTree,
    parent: FigureTree,
    surface: OrientedPoints,
    stages: Sequence[Stage],
    places: FloatArray | None = None,
) -> FigureTree:
    """`places` (figures · probes, 3) are where the figures' probes belong."""
    if not tree.joints:
        return FigureTree((fitted(tree.main, parent.main, surface, stages, places),))
    sides = {False: surface, True: surface.inside_out()}
    own_places = [None] * len(tree.figures) if places is None else np.split(places, len(tree.figures))
    for stage in stages:
        figures = list(tree.figures)
        for number, duty in enumerate(_duties(tree, surface)):
            if number:
                joint = tree.joints[number - 1]
                boundary = figures[joint.parent].boundary.mesh
                assert isinstance(boundary, Mesh)
                seats, faces = boundary.closest(figures[number].atoms.hubs[list(joint.hinge)])
                duty = replace(duty, hinge=joint.hinge, seats=OrientedPoints(seats, boundary.face_normals[faces], 0.0))
            side = sides[tree.hollow[number]]
            figures[number] = fitted(figures[number], parent.figures[number], side, [stage], own_places[number], duty)
        tree = replace(tree, figures=tuple(figures))
    return tree.seated()


def _duties(tree: FigureTree, surface: OrientedPoints) -> list[ExposedPart]:
    meshes = [figure.coarse_boundary for figure in tree.figures]
    seen, points, normals = [], [], []
    for number, mesh in enumerate(meshes):
        seen.append(exposed(meshes, tree.hollow, number, mesh.points))
        points.append(mesh.points[seen[-1]])
        normals.append(mesh.vertex_normals[seen[-1]] * (-1 if tree.hollow[number] else 1))
    owners = np.repeat(np.arange(len(meshes)), list(map(len, points)))
    some = surface.thinned(4000)
    owner = owners[OrientedPoints(np.vstack(points), np.vstack(normals), some.reach).nearest(some.points, some.normals)]
    return [
        ExposedPart(seen[number], (some.inside_out() if hollow else some)[owner == number])
        for number, hollow in enumerate(tree.hollow)
    ]
