"""Blending figures into one closed surface with the same vertices on every subject.

The skin is an even mesh over the union of the mean figures, less the indentations. Each of its vertices is tied to the
nearest place on every figure, with weights that change smoothly across the seams. On a subject it is carried along by
those places, and then drawn onto that subject's own union without making a fold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, lengths
from morphfield.geometry.folds import eased, moved_without_folding
from morphfield.geometry.raster import grid_around, inside
from morphfield.geometry.remesh import remeshed
from morphfield.geometry.shape import Solid, extent, weights_at
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.masks import mask_surface, one_solid
from morphfield.medial.boundary import Boundary
from morphfield.medial.figure import Figure
from morphfield.registration.nonrigid_icp import nonrigid_icp_step
from morphfield.registration.oriented_points import REACH, OrientedPoints
from morphfield.registration.pins import NO_PINS
from morphfield.registration.template import SUPPLE, Stiffness, Template

VERTICES = 3000
SAMPLES = 9000
# Voxels along the square root of the area.
FINENESS = 90
# Half the width of a seam, as a share of the square root of the area.
SEAM = 0.015
STEPS = (Stiffness(0.005, 0.02), SUPPLE)


def solid_of(figures: Sequence[Figure], hollow: Sequence[bool], grid: Volume) -> BoolArray:
    """Returns the mask of the grid's voxels that the figures fill, each `hollow` one being taken away in its turn."""
    solid = np.zeros(grid.values.shape, dtype=bool)
    for figure, taken_away in zip(figures, hollow, strict=True):
        solid[inside(figure.boundary.mesh, grid)] = not taken_away
    return solid


def within(solid: Solid, points: FloatArray) -> BoolArray:
    """Returns which points lie inside a closed surface."""
    import igl

    return np.abs(igl.fast_winding_number(solid.points, solid.cells, np.ascontiguousarray(points))) > 0.5


def exposed(meshes: Sequence[Solid], hollow: Sequence[bool], number: int, points: FloatArray) -> BoolArray:
    """Returns which `points` on the boundary of figure `number` are also on the boundary of the whole."""
    filled, covered = np.zeros((2, len(points)), dtype=bool)
    for other, mesh in enumerate(meshes):
        if other != number:
            is_within = within(mesh, points)
            if other < number:
                filled[is_within] = not hollow[other]
            else:
                covered |= is_within
    return (filled == hollow[number]) & ~covered


def _union(figures: Sequence[Figure], hollow: Sequence[bool]) -> OrientedPoints:
    """Returns samples of the boundary of the whole, with outward normals."""
    meshes = [figure.coarse_boundary for figure in figures]
    area = sum(map(extent, meshes))
    points, normals = [], []
    for number, figure in enumerate(figures):
        samples = OrientedPoints.of(figure.boundary.mesh, max(1, round(SAMPLES * extent(meshes[number]) / area)))
        is_exposed = exposed(meshes, hollow, number, samples.points)
        points.append(samples.points[is_exposed])
        normals.append(samples.normals[is_exposed] * (-1 if hollow[number] else 1))
    return OrientedPoints(np.concatenate(points), np.concatenate(normals), REACH * np.sqrt(area))


def _vertices(figures: Sequence[Figure]) -> FloatArray:
    return np.concatenate([figure.boundary.mesh.points for figure in figures])


@dataclass(frozen=True)
class Skin:
    """One closed mesh over several figures, tied to them so that it can follow any subject's."""

    template: Template
    figure_points: FloatArray  # the vertices of all the figures that it was made on, in the template's frame
    carrier: sparse.csr_array  # (vertices, figure points), with rows that add up to one
    owners: IntArray  # (vertices,): the figure that each lies on
    coordinates: FloatArray  # (vertices, 3): u, v and t on that figure

    @classmethod
    def of(cls, figures: Sequence[Figure], hollow: Sequence[bool]) -> Skin:
        """Returns a skin made on these figures, in a frame in which the main figure has unit radius."""
        hand = Similarity.turning(np.diag([figures[0].hand, 1.0, 1.0]))
        to_unit = Similarity.about(*figures[0].boundary.mesh.centre_and_radius()).then(hand)
        figures = [figure.transformed(to_unit) for figure in figures]
        boundaries = [figure.boundary for figure in figures]
        length = np.sqrt(sum(extent(boundary.mesh) for boundary in boundaries))
        grid = grid_around(_vertices(figures), length / FINENESS)
        solid, _ = one_solid(Volume(solid_of(figures, hollow, grid), grid.axes, grid.origin), "largest")
        mesh = eased(remeshed(mask_surface(solid), VERTICES))
        steps = np.array([boundary.mesh.closest(mesh.points)[0] - mesh.points for boundary in boundaries])
        owners = lengths(steps).argmin(axis=0)
        template = Template(moved_without_folding(mesh, steps[owners, np.arange(len(owners))]))

        points = template.mesh.points
        shares = template.smoother(Stiffness(SEAM, 0), 1.0)(np.eye(len(figures))[owners] / len(points))
        nearest = [weights_at(boundary.mesh, points) for boundary in boundaries]
        carrier = sparse.hstack(
            [weights * share[:, None] for weights, share in zip(nearest, shares.T, strict=True)], "csr"
        )
        places = np.array(
            [weights @ boundary.coordinates for weights, boundary in zip(nearest, boundaries, strict=True)]
        )
        return cls(template, _vertices(figures), carrier, owners, places[owners, np.arange(len(points))])

    def over(self, figures: Sequence[Figure], hollow: Sequence[bool]) -> Boundary:
        """Returns the blended boundary of one subject's figures, in their frame."""
        to_template = Similarity.between(_vertices(figures), self.figure_points, mirrored=figures[0].hand < 0)
        posed = [figure.transformed(to_template) for figure in figures]
        step = self.carrier @ (_vertices(posed) - self.figure_points)
        mesh = moved_without_folding(moved_without_folding(self.template.mesh, step / 2), step / 2)
        union = _union(posed, hollow)
        for stiffness in STEPS:
            mesh = nonrigid_icp_step(self.template, mesh, union, stiffness, NO_PINS)
        mesh = mesh.transformed(to_template.inverse())
        radii = self.carrier @ np.concatenate([figure.boundary.radii for figure in figures])
        hubs = self.carrier @ np.concatenate([figure.boundary.hubs for figure in figures])
        return Boundary(mesh, self.coordinates, radii, hubs, mesh.vertex_normals)
