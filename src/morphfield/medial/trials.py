"""Trying a first tree of figures on a few of a cohort's subjects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from morphfield.geometry.arrays import evenly_chosen, lengths
from morphfield.geometry.shape import Solid
from morphfield.medial.reference import MedialReference
from morphfield.medial.subject_fit import CorrespondedSurface, fit_subject
from morphfield.medial.tree import FigureTree
from morphfield.work import Map, map_some

# An error is the mean gap over the thickness, which is about one minus the Dice overlap.
HOPELESS = 0.2
PILOT_SUBJECTS = 8
JUDGING_SUBJECTS = 30


def typical_pair(mean_shape: Solid, subjects: Sequence[CorrespondedSurface]) -> list[int]:
    """Returns the numbers of the two subjects at the thirds of the cohort's distances from the mean."""
    order = np.argsort([lengths(subject.points - mean_shape.points).mean() for subject in subjects], kind="stable")
    return sorted({int(order[len(order) // 3]), int(order[2 * len(order) // 3])})


@dataclass(frozen=True)
class Trial:
    """A first tree, and how the pilot subjects took to it."""

    first: FigureTree
    reference: MedialReference
    error: float
    grid_errors: dict[tuple[int, int], float] = field(default_factory=dict)  # of the grids that led to it
    note: str = ""

    @classmethod
    def of(
        cls,
        first: FigureTree,
        mean_shape: Solid,
        subjects: Sequence[CorrespondedSurface],
        map_: Map,
        stiff: bool = False,
    ) -> Trial:
        """Fits the pilot subjects from `first`. Their mean becomes the reference's, if it is sound.

        A single slab is tried on only two typical subjects, and stays as it was fitted to the mean shape.
        """
        reference = MedialReference.of(first.with_own_skin(), mean_shape)
        stage = f"Trying a {first.main.rows}×{first.main.columns} medial grid"
        is_quick = reference.is_one_slab and not stiff
        pilot = typical_pair(mean_shape, subjects) if is_quick else evenly_chosen(len(subjects), PILOT_SUBJECTS)
        fits = map_some(map_, stage, partial(fit_subject, reference, False, stiff=stiff), subjects, pilot)
        mean = first if is_quick and first.is_sound else FigureTree.mean_of([fit.tree for fit in fits])
        error = float(np.mean([fit.error for fit in fits]))
        return cls(first, replace(reference, mean=mean) if mean.is_sound else reference, error)

    def error_on(self, subjects: Sequence[CorrespondedSurface], map_: Map) -> float:
        """Returns the mean error on more subjects than the pilot has."""
        judges = evenly_chosen(len(subjects), JUDGING_SUBJECTS)
        fits = map_some(
            map_, "Choosing a subfigure", partial(fit_subject, self.reference, False, stiff=True), subjects, judges
        )
        return float(np.mean([fit.error for fit in fits]))
