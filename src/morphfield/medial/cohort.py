"""One tree of figures for every subject of a corresponded cohort, with atom k at the same place on each.

Everything here is in the frame of the mean shape at unit radius, so the similarity has already been fitted.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, dots, evenly_chosen, lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Solid, thickness_of
from morphfield.medial.cage import MOST_ATOMS
from morphfield.medial.displacement import displacements
from morphfield.medial.figure import Figure
from morphfield.medial.first_figure import figure_for, settled_on
from morphfield.medial.first_tubes import first_tubes
from morphfield.medial.fitting import Stage, mended
from morphfield.medial.reference import MedialReference
from morphfield.medial.regridding import regridded
from morphfield.medial.subfigures import Target, with_subfigure
from morphfield.medial.tree import MOST_FIGURES, FigureTree
from morphfield.medial.tree_fitting import fitted_tree
from morphfield.medial.tube_cage import TUBE
from morphfield.medial.tube_fitting import tubes_on
from morphfield.medial.walls import NO_RING, wall_for
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.work import Map, map_some

# By dimension. Fewer atoms would be no map of thickness.
FIRST_GRID = {2: (1, 16), 3: (3, 5)}
# The main figure while subfigures are looked for. With more atoms it would reach into the lobes itself.
PARTS_GRID = (3, 3)
MOST_ATOMS_TRIED = {2: 40, 3: 64}
# The search ends when a finer grid leaves this share of the error.
LITTLE_BETTER = 0.95
# An error is the mean gap over the thickness, which is about one minus the Dice overlap.
TOLERANCE = 0.04
HOPELESS = 0.2
# Unless their number is given, subfigures are added while the mean is missed by over this share of its thickness.
MISS_TOLERANCE = 0.3
# A subfigure has to take this much from the error.
LEAST_GAIN = 0.004
FINALISTS = 4

PILOT_SUBJECTS = 8
# The pilot cannot rank trees whose errors are within this factor, so those are tried on more subjects.
CLOSE = 1.25
JUDGING_SUBJECTS = 30
SURFACE_SAMPLES = 8000
# Small bumps are found while the figure is still too stiff to follow them.
STAGES = (
    Stage(0.3, 1.0, surface=False),
    *(Stage(0.1, 1.0, outlying=3),) * 2,
    Stage(0.003, 0.01, outlying=6),
    # Held any less firmly at their corresponding places, atoms slide along the boundary and fit it no better.
    *(Stage(0.0003, 0.01, outlying=6),) * 4,
)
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
    places = reference.carrier @ subject.points + reference.offsets
    lacking: tuple[int, ...] = ()
    if reference.mean.main.kind == TUBE:
        tree, lacking = tubes_on(reference.mean, places, mesh, surface)
    else:
        tree = fitted_tree(reference.mean, reference.mean, surface, stages, places)
    error = _two_way_gap(tree.boundary.mesh, surface) / thickness_of(mesh)
    heights = displacements(tree, surface) if detailed else np.zeros(0)
    return MedialFit(tree.with_atoms(tree.atoms), error, heights, lacking=lacking)


def _two_way_gap(boundary: Solid, surface: OrientedPoints) -> float:
    """Returns the mean distance between a boundary and a surface, averaged over both directions."""
    samples = OrientedPoints.of(boundary, 4000)
    return (_mean_gap(samples.thinned(1000), surface) + _mean_gap(surface.thinned(1000), samples)) / 2


def _is_sound(tree: FigureTree) -> bool:
    """Returns whether every figure, taken alone, is legal and has no fold."""
    return all(FigureTree((figure,)).is_sound for figure in tree.figures)


def _with_main(tree: FigureTree, main: Figure) -> FigureTree:
    """Returns the tree with another main figure, and with its subfigures seated again."""
    return FigureTree((main, *tree.figures[1:]), tree.joints).seated()


def _finer_grid(figure: Figure) -> tuple[int, int]:
    """Returns the next grid: half as many columns again, or one more row and column if rows are the farther apart."""
    ends = (figure.spoke_hubs + figure.spokes)[: figure.rows * figure.columns].reshape(figure.rows, figure.columns, -1)
    if figure.rows > 1 and lengths(np.diff(ends, axis=0)).mean() > lengths(np.diff(ends, axis=1)).mean():
        return figure.rows + 1, figure.columns + 1
    return figure.rows, (3 * figure.columns + 1) // 2


def _mean_gap(points: OrientedPoints, surface: OrientedPoints) -> float:
    """Returns the mean distance from the points to the tangent planes at their nearest places on the surface."""
    nearest = surface.nearest(points.points, points.normals)
    return float(np.abs(dots(surface.points[nearest] - points.points, surface.normals[nearest])).mean())


@dataclass(frozen=True)
class MedialCohort:
    reference: MedialReference
    fits: list[MedialFit]
    grid_errors: dict[tuple[int, int], float]  # the pilot subjects' mean error on each grid that was tried
    note: str = ""


@dataclass(frozen=True)
class _Trial:
    """A first tree, and how the pilot subjects took to it."""

    first: FigureTree
    reference: MedialReference
    error: float

    @classmethod
    def of(
        cls,
        first: FigureTree,
        mean_shape: Solid,
        subjects: Sequence[CorrespondedSurface],
        map_: Map,
        stiff: bool = False,
    ) -> _Trial:
        """Fits the pilot subjects from `first`. Their mean becomes the reference's, if it is sound."""
        reference = MedialReference.of(first.with_own_skin(), mean_shape)
        stage = f"Trying a {first.main.rows}×{first.main.columns} medial grid"
        fits = map_some(
            map_,
            stage,
            partial(fit_subject, reference, False, stiff=stiff),
            subjects,
            evenly_chosen(len(subjects), PILOT_SUBJECTS),
        )
        mean = FigureTree.mean_of([fit.tree for fit in fits])
        error = float(np.mean([fit.error for fit in fits]))
        return cls(first, replace(reference, mean=mean) if mean.is_sound else reference, error)

    @classmethod
    def on_grid(
        cls,
        grid: tuple[int, int],
        coarser: FigureTree,
        error: float,
        mean_shape: Solid,
        subjects: Sequence[CorrespondedSurface],
        map_: Map,
    ) -> _Trial | None:
        """Returns the best trial on this grid, or None if no start is sound.

        It starts from the coarser tree, or afresh if that fits the mean better. The other start is tried too if the
        first does not beat `error`.
        """
        surface = OrientedPoints.of(mean_shape, SURFACE_SAMPLES)
        starts = [
            settled_on(_with_main(coarser, mended(regridded(coarser.main, *grid))), surface, bool(coarser.joints))
        ]
        if not coarser.joints:
            starts.append(FigureTree((figure_for(mean_shape, *grid),)))
        trials: list[_Trial] = []
        for start in sorted(filter(_is_sound, starts), key=lambda tree: _two_way_gap(tree.main.boundary.mesh, surface)):
            if not trials or trials[0].error > error:
                trials.append(cls.of(start, mean_shape, subjects, map_))
        return min(trials, key=lambda trial: trial.error, default=None)

    def error_on(self, subjects: Sequence[CorrespondedSurface], map_: Map) -> float:
        """Returns the mean error on more subjects than the pilot has."""
        judges = evenly_chosen(len(subjects), JUDGING_SUBJECTS)
        fits = map_some(
            map_, "Choosing a subfigure", partial(fit_subject, self.reference, False, stiff=True), subjects, judges
        )
        return float(np.mean([fit.error for fit in fits]))

    def grown(
        self, mean_shape: Solid, subjects: Sequence[CorrespondedSurface], figures: int | None, map_: Map
    ) -> _Trial:
        """Returns the trial with subfigures added, for as long as each one pays.

        It stops at `figures` figures or, if that is None, when the deepest miss is within tolerance.
        """
        if len(self.first.figures) == (figures or MOST_FIGURES):
            return self
        assert isinstance(mean_shape, Mesh)
        target = Target.of(mean_shape)
        if figures is None and target.deepest_miss(self.first) <= MISS_TOLERANCE:
            return self
        trees = with_subfigure(self.first, target)[:FINALISTS]
        trials = [self, *(_Trial.of(tree, mean_shape, subjects, map_) for tree in trees)]
        least_error = min(trial.error for trial in trials)
        close = [trial for trial in trials if trial.error < CLOSE * least_error + LEAST_GAIN]
        best = close[0]
        if len(close) > 1:
            best = min(close, key=lambda trial: trial.error_on(subjects, map_) + (0 if trial is self else LEAST_GAIN))
        return self if best is self else best.grown(mean_shape, subjects, figures, map_)


def _trial_with_subfigures(
    mean_shape: Solid, subjects: Sequence[CorrespondedSurface], grid: tuple[int, int], figures: int | None, map_: Map
) -> _Trial | None:
    """Returns the trial of a tree with subfigures, or None if no subfigure pays."""
    first = FigureTree((figure_for(mean_shape, *grid, stiff=True),))
    if not first.is_legal:
        return None
    trial = _Trial.of(first, mean_shape, subjects, map_, stiff=True).grown(mean_shape, subjects, figures, map_)
    return trial if trial.first.joints else None


def _trial_of_one_figure(
    mean_shape: Solid, subjects: Sequence[CorrespondedSurface], grid: tuple[int, int] | None, map_: Map
) -> _Trial | None:
    """Returns the trial of a single figure on `grid`, or on a first grid. It is None if no start is sound."""
    smallest = min(FIRST_GRID[mean_shape.points.shape[1]], grid or (MOST_ATOMS, 1), key=math.prod)
    first = FigureTree((figure_for(mean_shape, *smallest),))
    if grid in {None, smallest} and first.is_legal:
        return _Trial.of(first, mean_shape, subjects, map_)
    return _Trial.on_grid(grid or _finer_grid(first.main), first, np.inf, mean_shape, subjects, map_)


def _trial_of_tubes(
    mean_shape: Solid,
    subjects: Sequence[CorrespondedSurface],
    grid: tuple[int, int] | None,
    figures: int | None,
    map_: Map,
) -> _Trial | None:
    """Returns the trial of a tree of tubes. It is None unless the sections are round, or `grid` has one row."""
    tubes = first_tubes(mean_shape, grid, figures)
    trial = _Trial.of(tubes, mean_shape, subjects, map_) if tubes else None
    return trial if trial and trial.error <= HOPELESS else None


def _trial_of_wall(
    mean_shape: Solid,
    subjects: Sequence[CorrespondedSurface],
    grid: tuple[int, int] | None,
    figures: int | None,
    map_: Map,
) -> _Trial | None:
    """Returns the trial of a ring or a cup. It is None if neither suits, and the shapes have no tunnel to bar a slab."""
    wall = wall_for(mean_shape, grid, figures)
    trial = _Trial.of(wall, mean_shape, subjects, map_) if wall else None
    if trial and trial.error <= HOPELESS:
        return trial
    if isinstance(mean_shape, Mesh) and mean_shape.topology.genus:
        raise InputError(NO_RING)
    return None


def fit_cohort(
    mean_shape: Solid,
    subjects: Sequence[CorrespondedSurface],
    grid: tuple[int, int] | None,
    figures: int | None,
    map_: Map,
) -> MedialCohort:
    """Chooses a tree of figures for the cohort, and fits it to every subject.

    With no `grid`, the grid is refined until the error is within tolerance, as Styner and Gerig do, or until that no
    longer pays.
    """
    dim, note = mean_shape.points.shape[1], ""
    best = _trial_of_tubes(mean_shape, subjects, grid, figures, map_)
    if not best and grid and grid[0] == 1 and dim == 3:
        raise InputError("a `grid` of one row asks for tubes, and none come near these shapes; try `grid='auto'`")
    best = best or _trial_of_wall(mean_shape, subjects, grid, figures, map_)
    if not best and figures != 1:
        best = _trial_with_subfigures(mean_shape, subjects, grid or PARTS_GRID, figures, map_)
    best = best or _trial_of_one_figure(mean_shape, subjects, grid, map_)
    errors = {(best.first.main.rows, best.first.main.columns): best.error} if best else {}
    while best and best.first.has_only_slabs and not grid and best.error > TOLERANCE:
        finer = _finer_grid(best.first.main)
        if math.prod(finer) > MOST_ATOMS_TRIED[dim]:
            break
        before = best.error
        trial = _Trial.on_grid(finer, best.first, best.error, mean_shape, subjects, map_)
        if trial is None or trial.error > before:
            note = "a {}×{} grid was no better, and was not kept".format(*finer)
            break
        best = trial
        errors[finer] = trial.error
        if best.error > LITTLE_BETTER * before:
            break
    if best is None or best.error > HOPELESS:
        if grid:
            advice = "try `grid='auto'`"
        elif figures == 1 and dim == 3:
            advice = "try `figures='auto'`"
        else:
            advice = "check the inputs"
        raise InputError(
            f"no legal medial figure comes near these shapes, which may branch or be hollow; {advice}, "
            "or use a point model"
        )
    fits = map_("Fitting medial models", partial(fit_subject, best.reference, True), subjects)
    return MedialCohort(best.reference, fits, errors, note)
