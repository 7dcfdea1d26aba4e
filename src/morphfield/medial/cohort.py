"""One tree of figures for every subject of a corresponded cohort, with atom k at the same place on each.

Everything here is in the frame of the mean shape at unit radius, so the similarity has already been fitted.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from morphfield.errors import InputError
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.shape import Solid
from morphfield.medial.first_tubes import first_tubes
from morphfield.medial.reference import MedialReference
from morphfield.medial.slab_choice import coarsest_slab, is_beaten_by_a_slab, is_flat, refined, trial_of_slabs
from morphfield.medial.subject_fit import CorrespondedSurface, MedialFit, fit_subject
from morphfield.medial.tree import FigureTree
from morphfield.medial.trials import HOPELESS, Trial
from morphfield.medial.walls import NO_RING, wall_for
from morphfield.work import Map


@dataclass(frozen=True)
class MedialCohort:
    reference: MedialReference
    fits: list[MedialFit]
    grid_errors: dict[tuple[int, int], float]  # the pilot subjects' mean error on each grid that was tried
    note: str = ""


def _trial_of_tubes(
    slab: Callable[[], FigureTree],
    mean_shape: Solid,
    subjects: Sequence[CorrespondedSurface],
    grid: tuple[int, int] | None,
    figures: int | None,
    map_: Map,
) -> Trial | None:
    """Returns the trial of a tree of tubes. It is None unless the sections are round, or `grid` has one row."""
    if not isinstance(mean_shape, Mesh) or mean_shape.topology.genus or (not grid and is_flat(slab(), mean_shape)):
        return None
    tubes = first_tubes(mean_shape, grid, figures)
    if tubes is None or (trial := Trial.of(tubes, mean_shape, subjects, map_)).error > HOPELESS:
        return None
    if grid:
        return trial
    if figures:
        # Whether the shapes are tubes is judged with all their branches.
        return trial if _trial_of_tubes(slab, mean_shape, subjects, None, None, map_) else None
    return None if is_beaten_by_a_slab(trial, slab(), mean_shape, subjects, map_) else trial


def _trial_of_wall(
    mean_shape: Solid,
    subjects: Sequence[CorrespondedSurface],
    grid: tuple[int, int] | None,
    figures: int | None,
    map_: Map,
) -> Trial | None:
    """Returns the trial of a ring or a cup. It is None if neither suits, and no tunnel bars a slab."""
    wall = wall_for(mean_shape, grid, figures)
    trial = Trial.of(wall, mean_shape, subjects, map_) if wall else None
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
    """Chooses a tree of figures for the cohort, and fits it to every subject."""
    dim = mean_shape.points.shape[1]
    slab = cache(partial(coarsest_slab, mean_shape, grid))
    best = _trial_of_tubes(slab, mean_shape, subjects, grid, figures, map_)
    if not best and grid and grid[0] == 1 and dim == 3:
        raise InputError("a `grid` of one row asks for tubes, and none come near these shapes; try `grid='auto'`")
    best = best or _trial_of_wall(mean_shape, subjects, grid, figures, map_)
    best = refined(best, mean_shape, subjects, grid, map_)
    best = best or trial_of_slabs(slab(), mean_shape, subjects, grid, figures, map_)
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
    return MedialCohort(best.reference, fits, best.grid_errors, best.note)
