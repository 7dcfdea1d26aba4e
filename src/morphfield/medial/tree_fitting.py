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
    """Returns the tree fitted to the surface, with its figures taking turns at each stage.

    `places` (figures · probes, 3) are where the figures' probes belong.
    """
    if not tree.joints:
        return FigureTree((fitted(tree.main, parent.main, surface, stages, places),))
    sides = {False: surface, True: surface.inside_out()}
    figure_places = [None] * len(tree.figures) if places is None else np.split(places, len(tree.figures))
    for stage in stages:
        figures = list(tree.figures)
        for number, part in enumerate(_exposed_parts(tree, surface)):
            if number:
                joint = tree.joints[number - 1]
                boundary = figures[joint.parent].boundary.mesh
                assert isinstance(boundary, Mesh)
                seats, faces = boundary.closest(figures[number].atoms.hubs[list(joint.hinge)])
                part = replace(part, hinge=joint.hinge, seats=OrientedPoints(seats, boundary.face_normals[faces], 0.0))
            side = sides[tree.hollow[number]]
            figures[number] = fitted(
                figures[number], parent.figures[number], side, [stage], figure_places[number], part
            )
        tree = replace(tree, figures=tuple(figures))
    return tree.seated()


def _exposed_parts(tree: FigureTree, surface: OrientedPoints) -> list[ExposedPart]:
    """Returns, for each figure, its exposed vertices and the part of the surface that is nearest to them."""
    meshes = [figure.coarse_boundary for figure in tree.figures]
    is_exposed, points, normals = [], [], []
    for number, mesh in enumerate(meshes):
        is_exposed.append(exposed(meshes, tree.hollow, number, mesh.points))
        points.append(mesh.points[is_exposed[-1]])
        normals.append(mesh.vertex_normals[is_exposed[-1]] * (-1 if tree.hollow[number] else 1))
    owners = np.repeat(np.arange(len(meshes)), list(map(len, points)))
    samples = surface.thinned(4000)
    sample_owners = owners[
        OrientedPoints(np.vstack(points), np.vstack(normals), samples.reach).nearest(samples.points, samples.normals)
    ]
    return [
        ExposedPart(is_exposed[number], (samples.inside_out() if hollow else samples)[sample_owners == number])
        for number, hollow in enumerate(tree.hollow)
    ]
