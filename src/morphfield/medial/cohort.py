"""One figure for every subject of a corresponded cohort, with atom k at the same place on each.

Everything here is in the frame of the mean shape at unit radius, so the similarity has already been fitted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from morphfield.correspondence.settings import evenly_chosen
from morphfield.correspondence.surfaces.samples import Samples
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, dots
from morphfield.geometry.mesh import Mesh
from morphfield.medial.displacement import displacements
from morphfield.medial.figure import Figure
from morphfield.medial.first_figure import figure_for
from morphfield.medial.fitting import Stage, fitted
from morphfield.medial.reference import MedialReference
from morphfield.work import Map

# In order of their number of atoms. Each has inner atoms, without which the thickest part would go unmeasured.
GRIDS = ((3, 3), (3, 4), (3, 6), (3, 8), (3, 12), (4, 12), (5, 14))
# An error is the mean gap over the thickness, which is about one minus the Dice overlap.
TOLERANCE = 0.07
HOPELESS = 0.2
PILOT_SUBJECTS = 10
SURFACE_SAMPLES = 8000
STAGES = (Stage(0.02, 1.0, surface=False),) * 2 + (Stage(0.01, 0.1),) + (Stage(0.004, 0.03),) * 4


@dataclass(frozen=True)
class Subject:
    surface: Mesh
    points: FloatArray  # its corresponding points


@dataclass(frozen=True)
class MedialFit:
    figure: Figure
    error: float
    displacements: FloatArray  # (vertices,); none until they are asked for


def fit_subject(reference: MedialReference, detailed: bool, subject: Subject) -> MedialFit:
    mesh = subject.surface.bare()
    surface = Samples.of(mesh, SURFACE_SAMPLES)
    figure = fitted(
        reference.mean, reference.mean, surface, STAGES, reference.carrier @ subject.points + reference.offsets
    )
    ours, theirs = Samples.of(figure.boundary.mesh, 4000), surface
    gaps = [_mean_gap(one.thinned(1000), other) for one, other in ((ours, theirs), (theirs, ours))]
    error = float(np.mean(gaps)) * mesh.area / (2 * mesh.signed_volume)
    heights = displacements(figure, surface) if detailed else np.zeros(0)
    return MedialFit(replace(figure), error, heights)


def _mean_gap(points: Samples, surface: Samples) -> float:
    nearest = surface.nearest(points.points, points.normals)
    return float(np.abs(dots(surface.points[nearest] - points.points, surface.normals[nearest])).mean())


@dataclass(frozen=True)
class MedialCohort:
    reference: MedialReference
    fits: list[MedialFit]
    grid_errors: dict[tuple[int, int], float]  # the pilot subjects' mean error on each grid that was tried


def fit_cohort(mean_shape: Mesh, subjects: Sequence[Subject], grid: tuple[int, int] | None, map_: Map) -> MedialCohort:
    """With no `grid`, takes the smallest that is within tolerance, as Styner and Gerig do, or else the best."""
    pilot = [subjects[i] for i in evenly_chosen(len(subjects), PILOT_SUBJECTS)]
    references, errors = {}, {}
    for candidate in [grid] if grid else GRIDS:
        first = figure_for(mean_shape, *candidate)
        if not first.is_legal:
            continue
        reference = MedialReference.of(first, mean_shape)
        fits = map_(
            f"Trying a {candidate[0]}×{candidate[1]} medial grid", partial(fit_subject, reference, False), pilot
        )
        mean = Figure.mean_of([fit.figure for fit in fits])
        references[candidate] = replace(reference, mean=mean) if mean.is_legal else reference
        errors[candidate] = float(np.mean([fit.error for fit in fits]))
        if errors[candidate] <= TOLERANCE:
            break
    if min(errors.values(), default=np.inf) > HOPELESS:
        advice = "try --grid auto, or build them without --medial" if grid else "build them without --medial"
        raise InputError(f"no legal medial figure comes near these shapes, which may branch or be hollow; {advice}")
    reference = references[min(errors, key=errors.__getitem__)]
    return MedialCohort(
        reference, map_("Fitting medial models", partial(fit_subject, reference, True), subjects), errors
    )
