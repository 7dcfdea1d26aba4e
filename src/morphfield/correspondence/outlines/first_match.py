"""The first, coarse elastic match of posed outlines: where a closed one starts, and which way an open one runs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from morphfield.geometry.arrays import ComplexArray, FloatArray, evenly_chosen
from morphfield.geometry.outline import Outline
from morphfield.registration.elastic import Warps, centred_warps, even_warps, mean_velocity, velocities
from morphfield.work import Map, map_some

STEPS = 48
KNOTS = np.linspace(0, 1, STEPS + 1)
# Start points beside the one that fits best unwarped, as shares of the length.
OTHER_STARTS = np.array([0, -3, 3]) / STEPS
PILOT_SUBJECTS = 12


def first_match(template: ComplexArray, outline: Outline) -> tuple[Outline, FloatArray]:
    """Returns the outline in the template's direction, and its warp. The match begins from the pose that it has."""
    starts = even_warps(KNOTS[:-1] if outline.closed else KNOTS[:1], STEPS)
    directions = [outline] if outline.closed else [outline, outline.reversed()]
    overlaps = np.array(
        [(template * velocities(candidate, starts).conj()).real.mean(axis=1) for candidate in directions]
    )
    direction, start = np.unravel_index(overlaps.argmax(), overlaps.shape)
    warps = starts[start] + (OTHER_STARTS[:, None] if outline.closed else np.zeros((1, 1)))
    matches = Warps(warps, np.ones(len(warps), complex), np.zeros(0))
    for seam in (0, STEPS // 3, 2 * STEPS // 3) if outline.closed else (0,):
        matches = matches.refined(template, directions[direction], seam)
    return directions[direction], matches.warps[matches.costs.argmin()]


def first_matches(outlines: Sequence[Outline], map_: Map) -> tuple[list[Outline], FloatArray]:
    """Returns each outline of a cohort in a common direction, and the warps (subjects, knots).

    They are matched to the mean of a pilot group, which is itself matched to a typical subject.
    """
    template = velocities(outlines[_most_typical(outlines)], KNOTS)
    pilot = evenly_chosen(len(outlines), PILOT_SUBJECTS)
    directed, warps = zip(
        *map_some(map_, "Making the template", partial(first_match, template), outlines, pilot), strict=True
    )
    template = mean_velocity(template, list(directed), centred_warps(np.array(warps)))
    directed, warps = zip(*map_("Finding start points", partial(first_match, template), outlines), strict=True)
    return list(directed), np.array(warps)


def _most_typical(outlines: Sequence[Outline]) -> int:
    """Returns the index of the outline that is nearest the others, at their best starts and with no warp."""
    candidates = evenly_chosen(len(outlines), 50)
    curves = np.array([velocities(outlines[i], KNOTS) for i in candidates])
    if outlines[0].closed:
        spectra = np.fft.fft(curves)
        overlaps = np.fft.ifft(spectra[:, None] * spectra.conj())
    else:
        overlaps = np.stack([curves @ curves.conj().T, -curves[:, ::-1] @ curves.conj().T], axis=2)
    return candidates[int(overlaps.real.max(axis=2).sum(axis=1).argmax())]
