"""Choosing the grid and the subfigures of a cohort's slab."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from morphfield.geometry.arrays import lengths
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Solid, thickness_of
from morphfield.medial.cage import MOST_ATOMS
from morphfield.medial.curvatures import Curvatures
from morphfield.medial.figure import Figure
from morphfield.medial.first_figure import RUNS, figure_for, settled_on
from morphfield.medial.fitting import fitted, mended
from morphfield.medial.frames import has_sheet
from morphfield.medial.misses import LARGE_MISS, WorstParts
from morphfield.medial.regridding import regridded
from morphfield.medial.subfigures import Target, with_subfigure
from morphfield.medial.subject_fit import SURFACE_SAMPLES, CorrespondedSurface, fit_subject, two_way_gap
from morphfield.medial.tree import MOST_FIGURES, FigureTree
from morphfield.medial.trials import HOPELESS, Trial, typical_pair
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.work import Map, map_some

# By dimension. Fewer atoms would be no map of thickness.
FIRST_GRID = {2: (1, 16), 3: (3, 5)}
# The main figure while subfigures are looked for. With more atoms it would reach into the lobes itself.
PARTS_GRID = (3, 3)
MOST_ATOMS_TRIED = {2: 40, 3: 64}
# A slab of more atoms takes long to start afresh, and its coarser grid is by then a good start.
MOST_ATOMS_AFRESH = 20
# The search ends when a finer grid leaves this share of the error.
LITTLE_BETTER = 0.95
# It also ends at this error.
TOLERANCE = 0.04
# Unless their number is given, subfigures are added while the mean is missed by over this share of its thickness.
MISS_TOLERANCE = 0.3
# A single slab bends part of the way into a lobe or a pit, so a smaller miss is a reason to look for subfigures.
SINGLE_MISS_TOLERANCE = 0.25
# A fine slab bends further still, so from this miss on a stiff one is asked too. A lobe stands far out of that.
SLIGHT_MISS, STIFF_MISS_TOLERANCE = 0.15, 0.9
# A miss that finer grids bring down to this share is the figure's own length or bend, such as a tail, and no lobe.
OWN_MISS = 1 / 3
# A subfigure has to take this much from the error.
LEAST_GAIN = 0.004
# A tree's deepest miss of the mean counts this much beside its error, in which a thin branch would hardly show.
MISS_WEIGHT = 0.02
FINALISTS = 4
# Sections that are this many times as wide as high are plainly not round.
FLAT_SECTIONS = 1.5
# The pilot cannot rank trees whose errors are within this factor, so those are tried on more subjects.
CLOSE = 1.25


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


def _deepest_miss(tree: FigureTree, mean_shape: Solid) -> float:
    """Returns the largest gap between the tree's boundary and the mean shape, as a share of its thickness."""
    surface = OrientedPoints.of(mean_shape, SURFACE_SAMPLES)
    worst = WorstParts.of(tree, tree.boundary.mesh, surface, thickness_of(mean_shape))
    return max(worst.missed, worst.overshot)


def _on_grid(
    grid: tuple[int, int],
    coarser: FigureTree,
    error: float,
    mean_shape: Solid,
    subjects: Sequence[CorrespondedSurface],
    map_: Map,
) -> Trial | None:
    """Returns the best trial on this grid, or None if no start is sound.

    It starts from the coarser tree, or afresh if that fits the mean better. The other start is tried too if the
    first does not beat `error`.
    """
    surface = OrientedPoints.of(mean_shape, SURFACE_SAMPLES)
    finer = mended(regridded(coarser.main, *grid))
    quick: list[Trial] = []
    if not coarser.joints and has_sheet(finer) and len(coarser.atoms.radii) > MOST_ATOMS_AFRESH:
        settled = finer
        for stages in RUNS[1:]:
            settled = fitted(settled, settled, surface, stages, curvatures=Curvatures.of(settled))
        start = FigureTree((settled,))
        quick = [Trial.of(start, mean_shape, subjects, map_)] if start.is_sound else []
        if quick and quick[0].error < LITTLE_BETTER * error:
            return quick[0]
    starts = [settled_on(_with_main(coarser, finer), surface, bool(coarser.joints))]
    if not coarser.joints:
        starts.append(FigureTree((figure_for(mean_shape, *grid),)))
    trials: list[Trial] = []
    for start in sorted(filter(_is_sound, starts), key=lambda tree: two_way_gap(tree.main.boundary.mesh, surface)):
        if not trials or trials[0].error > error:
            trials.append(Trial.of(start, mean_shape, subjects, map_))
    return min(trials + quick, key=lambda trial: trial.error, default=None)


def _grown(
    current: Trial, mean_shape: Solid, subjects: Sequence[CorrespondedSurface], figures: int | None, map_: Map
) -> Trial:
    """Returns the trial with subfigures added, for as long as each one pays.

    It stops at `figures` figures or, if that is None, when the deepest miss is within tolerance.
    """
    if len(current.first.figures) == (figures or MOST_FIGURES):
        return current
    assert isinstance(mean_shape, Mesh)
    target = Target.of(mean_shape)
    if figures is None and target.deepest_miss(current.first) <= MISS_TOLERANCE:
        return current
    trees = with_subfigure(current.first, target)[:FINALISTS]
    trials = [current, *(Trial.of(tree, mean_shape, subjects, map_) for tree in trees)]
    # A subfigure has to pay for itself, in the error or in the deepest miss.
    prices = [MISS_WEIGHT * _deepest_miss(trial.reference.mean, mean_shape) for trial in trials]
    least_cost = min(trial.error + price for trial, price in zip(trials, prices, strict=True))
    close = [
        (trial, price + (0 if trial is current else LEAST_GAIN))
        for trial, price in zip(trials, prices, strict=True)
        if trial.error + price < CLOSE * least_cost + LEAST_GAIN
    ]
    best = close[0][0]
    if len(close) > 1:
        best = min(close, key=lambda priced: priced[0].error_on(subjects, map_) + priced[1])[0]
    return current if best is current else _grown(best, mean_shape, subjects, figures, map_)


def _trial_with_subfigures(
    mean_shape: Solid, subjects: Sequence[CorrespondedSurface], grid: tuple[int, int], figures: int | None, map_: Map
) -> Trial | None:
    """Returns the trial of a tree with subfigures, or None if no subfigure pays."""
    first = FigureTree((figure_for(mean_shape, *grid, stiff=True),))
    if not first.is_legal:
        return None
    trial = _grown(Trial.of(first, mean_shape, subjects, map_, stiff=True), mean_shape, subjects, figures, map_)
    return trial if trial.first.joints else None


def coarsest_slab(mean_shape: Solid, grid: tuple[int, int] | None) -> FigureTree:
    """Returns a slab fitted to the mean shape on the first grid, or on `grid` if that has fewer atoms."""
    smallest = min(FIRST_GRID[mean_shape.points.shape[1]], grid or (MOST_ATOMS, 1), key=math.prod)
    return FigureTree((figure_for(mean_shape, *smallest),))


def _is_wide(slab: FigureTree) -> bool:
    """Returns whether a slab in space shows that the shape's sections are not round."""
    figure = slab.main
    grid = np.arange(len(figure.atoms.radii)).reshape(figure.rows, figure.columns)[:, 1:-1]
    atoms = figure.atoms
    crests = atoms.hubs + (atoms.radii * atoms.elongations)[:, None] * atoms.frames[..., 0]
    widths, heights = lengths(crests[grid[0]] - crests[grid[-1]]), 2 * atoms.radii[grid].max(axis=0)
    return bool(np.median(widths / heights) > FLAT_SECTIONS)


def is_flat(slab: FigureTree, mean_shape: Solid) -> bool:
    """Returns whether a slab with wide sections has the whole of the mean shape."""
    return _is_wide(slab) and slab.is_sound and _deepest_miss(slab, mean_shape) < LARGE_MISS


def _trial_of_one_figure(
    first: FigureTree,
    mean_shape: Solid,
    subjects: Sequence[CorrespondedSurface],
    grid: tuple[int, int] | None,
    map_: Map,
) -> Trial | None:
    """Returns the trial of a single figure on `grid`, or on that of `first`. It is None if no start is sound."""
    if grid in {None, (first.main.rows, first.main.columns)} and first.is_legal:
        return Trial.of(first, mean_shape, subjects, map_)
    return _on_grid(grid or _finer_grid(first.main), first, np.inf, mean_shape, subjects, map_)


def is_beaten_by_a_slab(
    tubes: Trial, first: FigureTree, mean_shape: Solid, subjects: Sequence[CorrespondedSurface], map_: Map
) -> bool:
    """Returns whether the slab `first` fits the subjects clearly better than tubes do, and misses little more.

    Several tubes side by side can fill a flat shape, whose sections are not round. So a wide slab is refined first.
    """
    slab = _trial_of_one_figure(first, mean_shape, subjects, None, map_) if tubes.error > TOLERANCE else None
    if slab and _is_wide(first):
        slab = refined(slab, mean_shape, subjects, None, map_)
    if slab is None or CLOSE * slab.error > tubes.error:
        return False
    allowed = CLOSE * max(_deepest_miss(tubes.reference.mean, mean_shape), LARGE_MISS)
    return _deepest_miss(slab.reference.mean, mean_shape) < allowed


def refined(
    best: Trial | None,
    mean_shape: Solid,
    subjects: Sequence[CorrespondedSurface],
    grid: tuple[int, int] | None,
    map_: Map,
) -> Trial | None:
    """Returns the trial with the grid of its main slab refined, unless the `grid` is given.

    As in Styner and Gerig, that goes on until the error is within tolerance, or until it no longer pays.
    """
    if best is None:
        return None
    errors, note = {(best.first.main.rows, best.first.main.columns): best.error}, ""
    while best.first.has_only_slabs and not grid and best.error > TOLERANCE:
        finer = _finer_grid(best.first.main)
        if math.prod(finer) > MOST_ATOMS_TRIED[mean_shape.points.shape[1]]:
            break
        before = best.error
        trial = _on_grid(finer, best.first, best.error, mean_shape, subjects, map_)
        if trial is None or trial.error > before:
            note = "a {}×{} grid was no better, and was not kept".format(*finer)
            break
        best = trial
        errors[finer] = trial.error
        misses_a_part = best.reference.is_one_slab and _deepest_miss(best.reference.mean, mean_shape) > MISS_TOLERANCE
        if best.error > LITTLE_BETTER * before and not misses_a_part:
            break
    return replace(best, grid_errors=errors, note=note)


def _may_have_parts(mean_shape: Solid, coarsest: FigureTree, miss: float) -> bool:
    """Returns whether subfigures are worth a search, where the best single slab has this deepest `miss`."""
    if miss <= SLIGHT_MISS or miss <= OWN_MISS * _deepest_miss(coarsest, mean_shape):
        return False
    if miss > SINGLE_MISS_TOLERANCE:
        return True
    stiff = FigureTree((figure_for(mean_shape, *PARTS_GRID, stiff=True),))
    return _deepest_miss(stiff, mean_shape) > STIFF_MISS_TOLERANCE


def trial_of_slabs(
    first: FigureTree,
    mean_shape: Solid,
    subjects: Sequence[CorrespondedSurface],
    grid: tuple[int, int] | None,
    figures: int | None,
    map_: Map,
) -> Trial | None:
    """Returns the trial of one slab, which starts from the `coarsest_slab`, or of a tree of them.

    If the number of `figures` is None, a tree is tried only where one slab misses a part of the mean shape. It is kept
    if it misses less, and its error is not much larger.
    """

    def single() -> Trial | None:
        trial = _trial_of_one_figure(first, mean_shape, subjects, grid, map_)
        return refined(trial, mean_shape, subjects, grid, map_)

    def tree() -> Trial | None:
        trial = _trial_with_subfigures(mean_shape, subjects, grid or PARTS_GRID, figures, map_)
        return refined(trial, mean_shape, subjects, grid, map_)

    if figures == 1 or not isinstance(mean_shape, Mesh):
        return single()
    if figures:
        return tree() or single()
    one = single()
    if one is None or one.error > HOPELESS:
        return tree()
    miss = _deepest_miss(one.reference.mean, mean_shape)
    if not _may_have_parts(mean_shape, first, miss) or (several := tree()) is None:
        return one
    typical = typical_pair(mean_shape, subjects)
    fits = map_some(map_, "Trying the subfigures", partial(fit_subject, several.reference, True), subjects, typical)
    gain = MISS_WEIGHT * (miss - _deepest_miss(several.reference.mean, mean_shape))
    return several if gain > 0 and np.mean([fit.error for fit in fits]) < CLOSE * one.error + gain else one
