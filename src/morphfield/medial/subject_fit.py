"""Fitting a cohort's tree of figures to one subject, from where dense correspondence says its boundary belongs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from morphfield.geometry.arrays import FloatArray, dots
from morphfield.geometry.shape import Solid, thickness_of
from morphfield.medial.displacement import displacements
from morphfield.medial.fitting import Stage, fitted
from morphfield.medial.misses import WorstParts
from morphfield.medial.reference import MedialReference
from morphfield.medial.tree import FigureTree
from morphfield.medial.tree_fitting import fitted_tree
from morphfield.medial.tube_cage import TUBE
from morphfield.medial.tube_fitting import tubes_on
from morphfield.registration.oriented_points import OrientedPoints

SURFACE_SAMPLES = 8000
# Small bumps are found while the figure is still too stiff to follow them.
STAGES = (
    Stage(0.3, 1.0, surface=False),
    *(Stage(0.1, 1.0, outlying=3),) * 2,
    Stage(0.003, 0.01, outlying=6),
    # Held any less firmly at their corresponding places, atoms slide along the boundary and fit it no better.
    *(Stage(0.0003, 0.01, outlying=6),) * 4,
)
# A sheet reaches the same fit in fewer steps, since its frames are held.
WALL_STAGES = STAGES[:2] + STAGES[3:7]
# Shorter steps fit a slab as well, and leave fewer corners tight.
SLAB_STAGES = tuple(replace(stage, damping=0.007) for stage in WALL_STAGES)
# Several figures take turns, and their hidden parts are held by the parent alone. A main figure is as stiff while
# subfigures are looked for, or it would reach into every lobe.
TREE_STAGES = (
    *(Stage(0.02, 1.0, surface=False),) * 2,
    Stage(0.01, 0.1, outlying=8, broad=0),
    *(Stage(0.004, 0.03, outlying=6, broad=0),) * 2,
    *(Stage(0.003, 0.01, outlying=6, broad=0),) * 3,
)
# Once the tree has been chosen, its figures may be more supple.
LAST_TREE_STAGES = (Stage(0.0006, 0.005, outlying=6),) * 3


@dataclass(frozen=True)
class CorrespondedSurface:
    surface: Solid
    points: FloatArray  # its corresponding points


@dataclass(frozen=True)
class MedialFit:
    tree: FigureTree
    error: float
    displacements: FloatArray  # (vertices,); none until they are asked for
    worst: WorstParts | None = None  # of the detailed surface
    lacking: tuple[int, ...] = field(default=(), kw_only=True)  # the branches for which the mean's stand in


def fit_subject(
    reference: MedialReference, detailed: bool, subject: CorrespondedSurface, stiff: bool = False
) -> MedialFit:
    """Fits the reference's tree to one subject, and if `detailed` its displacements too.

    With `stiff`, a single figure is held as firmly as those of a tree are.
    """
    mesh = subject.surface.bare()
    surface = OrientedPoints.of(mesh, SURFACE_SAMPLES)
    stages: tuple[Stage, ...] = STAGES
    if reference.mean.joints or stiff:
        stages = TREE_STAGES + LAST_TREE_STAGES if detailed else TREE_STAGES
    if not reference.holds_frames:
        stages = tuple(replace(stage, frames=0.0) for stage in stages)
    places = reference.carrier @ subject.points + reference.offsets
    lacking: tuple[int, ...] = ()
    if reference.mean.main.kind == TUBE:
        tree, lacking = tubes_on(reference.mean, places, mesh, surface)
    elif reference.is_one_slab and not stiff:
        parent = reference.mean.main
        stages = WALL_STAGES if parent.cage.period else SLAB_STAGES
        tree = FigureTree((fitted(parent, parent, surface, stages, places, curvatures=reference.curvatures),))
    else:
        tree = fitted_tree(reference.mean, reference.mean, surface, stages, places)
    error = two_way_gap(tree.boundary.mesh, surface) / thickness_of(mesh)
    heights = displacements(tree, surface) if detailed else np.zeros(0)
    worst = WorstParts.of(tree, tree.boundary.displaced(heights), surface, thickness_of(mesh)) if detailed else None
    return MedialFit(tree.with_atoms(tree.atoms), error, heights, worst, lacking=lacking)


def two_way_gap(boundary: Solid, surface: OrientedPoints) -> float:
    """Returns the mean distance between a boundary and a surface, averaged over both directions."""
    samples = OrientedPoints.of(boundary, 4000)
    return (_mean_gap(samples.thinned(1000), surface) + _mean_gap(surface.thinned(1000), samples)) / 2


def _mean_gap(points: OrientedPoints, surface: OrientedPoints) -> float:
    """Returns the mean distance from the points to the tangent planes at their nearest places on the surface."""
    nearest = surface.nearest(points.points, points.normals)
    return float(np.abs(dots(surface.points[nearest] - points.points, surface.normals[nearest])).mean())
