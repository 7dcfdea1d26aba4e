"""One tree of figures for every subject of a corresponded cohort, with atom k at the same place on each.

Everything here is in the frame of the mean shape at unit radius, so the similarity has already been fitted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, dots, evenly_chosen
from morphfield.geometry.mesh import Mesh
from morphfield.medial.displacement import displacements
from morphfield.medial.first_figure import figure_for
from morphfield.medial.fitting import Stage
from morphfield.medial.reference import MedialReference
from morphfield.medial.subfigures import Target, with_subfigure
from morphfield.medial.tree import MOST_FIGURES, FigureTree
from morphfield.medial.tree_fitting import fitted_tree
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.work import Map, map_some

# In order of their number of atoms. Each has inner atoms, without which the thickest part would go unmeasured.
GRIDS = ((3, 3), (3, 4), (3, 6), (3, 8), (3, 12), (4, 12), (5, 14))
# An error is the mean gap over the thickness, which is about one minus the Dice overlap.
TOLERANCE = 0.07
HOPELESS = 0.2
# Unless their number is given, subfigures are added while the mean is missed by over this share of its thickness.
MISS_TOLERANCE = 0.3
# A subfigure has to take this much from the error.
LEAST_GAIN = 0.004
FINALISTS = 4
PILOT_SUBJECTS = 10
# The pilot cannot rank trees whose errors are within this factor, so those are tried on more subjects.
CLOSE = 1.25
JUDGING_SUBJECTS = 30
SURFACE_SAMPLES = 8000
STAGES = (
    (Stage(0.02, 1.0, surface=False),) * 2 + (Stage(0.01, 0.1, robust=True),) + (Stage(0.004, 0.03, robust=True),) * 4
)
# Several figures take turns, and so need more steps.
TREE_STAGES = STAGES + (Stage(0.002, 0.01, robust=True),) * 5


@dataclass(frozen=True)
class CorrespondedSurface:
    surface: Mesh
    points: FloatArray  # its corresponding points


@dataclass(frozen=True)
class MedialFit:
    tree: FigureTree
    error: float
    displacements: FloatArray  # (vertices,); none until they are asked for


def fit_subject(reference: MedialReference, detailed: bool, subject: CorrespondedSurface) -> MedialFit:
    mesh = subject.surface.bare()
    surface = OrientedPoints.of(mesh, SURFACE_SAMPLES)
    tree = fitted_tree(
        reference.mean,
        reference.mean,
        surface,
        TREE_STAGES if reference.mean.joints else STAGES,
        reference.carrier @ subject.points + reference.offsets,
    )
    ours, theirs = OrientedPoints.of(tree.boundary.mesh, 4000), surface
    gaps = [_mean_gap(one.thinned(1000), other) for one, other in ((ours, theirs), (theirs, ours))]
    error = float(np.mean(gaps)) * mesh.area / (2 * mesh.signed_volume)
    heights = displacements(tree, surface) if detailed else np.zeros(0)
    return MedialFit(tree.with_atoms(tree.atoms), error, heights)


def _mean_gap(points: OrientedPoints, surface: OrientedPoints) -> float:
    nearest = surface.nearest(points.points, points.normals)
    return float(np.abs(dots(surface.points[nearest] - points.points, surface.normals[nearest])).mean())


@dataclass(frozen=True)
class MedialCohort:
    reference: MedialReference
    fits: list[MedialFit]
    grid_errors: dict[tuple[int, int], float]  # the pilot subjects' mean error on each grid that was tried


@dataclass(frozen=True)
class _Trial:
    """A first tree, and how the pilot subjects took to it."""

    first: FigureTree
    reference: MedialReference
    error: float

    @classmethod
    def of(cls, first: FigureTree, mean_shape: Mesh, subjects: Sequence[CorrespondedSurface], map_: Map) -> _Trial:
        reference = MedialReference.of(first.with_own_skin(), mean_shape)
        stage = f"Trying a {first.main.rows}×{first.main.columns} medial grid"
        fits = map_some(
            map_, stage, partial(fit_subject, reference, False), subjects, evenly_chosen(len(subjects), PILOT_SUBJECTS)
        )
        mean, error = FigureTree.mean_of([fit.tree for fit in fits]), float(np.mean([fit.error for fit in fits]))
        return cls(first, replace(reference, mean=mean) if mean.is_legal and not mean.is_folded else reference, error)

    def error_on(self, subjects: Sequence[CorrespondedSurface], map_: Map) -> float:
        judges = evenly_chosen(len(subjects), JUDGING_SUBJECTS)
        fits = map_some(map_, "Choosing a subfigure", partial(fit_subject, self.reference, False), subjects, judges)
        return float(np.mean([fit.error for fit in fits]))

    def grown(
        self, mean_shape: Mesh, subjects: Sequence[CorrespondedSurface], figures: int | None, map_: Map
    ) -> _Trial:
        """To this many figures, or with None until the deepest miss is within tolerance, while each one pays."""
        if len(self.first.figures) == (figures or MOST_FIGURES):
            return self
        target = Target.of(mean_shape)
        if figures is None and target.deepest_miss(self.first) <= MISS_TOLERANCE:
            return self
        trees = with_subfigure(self.first, target)[:FINALISTS]
        trials = [self, *(_Trial.of(tree, mean_shape, subjects, map_) for tree in trees)]
        close = [trial for trial in trials if trial.error < CLOSE * min(each.error for each in trials) + LEAST_GAIN]
        best = close[0]
        if len(close) > 1:
            best = min(close, key=lambda trial: trial.error_on(subjects, map_) + LEAST_GAIN * (trial is not self))
        return self if best is self else best.grown(mean_shape, subjects, figures, map_)


def fit_cohort(
    mean_shape: Mesh,
    subjects: Sequence[CorrespondedSurface],
    grid: tuple[int, int] | None,
    figures: int | None,
    map_: Map,
) -> MedialCohort:
    """With no `grid`, takes the smallest that is within tolerance, as Styner and Gerig do, or else the best."""
    trials: dict[tuple[int, int], _Trial] = {}
    for rows, columns in [grid] if grid else GRIDS:
        if any(trial.error <= TOLERANCE for trial in trials.values()):
            break
        if (first := FigureTree((figure_for(mean_shape, rows, columns),))).is_legal:
            trial = _Trial.of(first, mean_shape, subjects, map_)
            trials[rows, columns] = trial.grown(mean_shape, subjects, figures, map_)
    best = min(trials.values(), key=lambda trial: trial.error, default=None)
    if best is None or best.error > HOPELESS:
        advice = "try `grid='auto'`" if grid else "try `figures='auto'`" if figures == 1 else "check the inputs"
        raise InputError(
            f"no legal medial figure comes near these shapes, which may branch or be hollow; {advice}, "
            "or build them without `medial`"
        )
    fits = map_("Fitting medial models", partial(fit_subject, best.reference, True), subjects)
    return MedialCohort(best.reference, fits, {tried: trial.error for tried, trial in trials.items()})
