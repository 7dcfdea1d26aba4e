"""The start for outlines: an elastic match to the cohort's mean.

From equal spacing, the description length stops in a wrong minimum.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from morphfield.correspondence.outlines.anchors import Anchors
from morphfield.geometry.arrays import ComplexArray, FloatArray
from morphfield.geometry.outline import Outline
from morphfield.registration.elastic import Warps, centred_warps, mean_velocity, velocities, warp_at
from morphfield.work import Map

MATCH_STEPS = 128
MATCH_ROUNDS = 2


def _at_knots(warps: Sequence[FloatArray]) -> FloatArray:
    return np.array([warp_at(warp, np.linspace(0, 1, MATCH_STEPS + 1)) for warp in warps])


def elastic_warps(outlines: list[Outline], coarse: Sequence[FloatArray], map_: Map) -> FloatArray:
    """Refines the coarse warps of posed outlines, matching to their mean and updating it in turn."""
    warps = _at_knots(coarse)
    for round_ in range(MATCH_ROUNDS):
        template = mean_template(outlines, warps := centred_warps(warps))
        warps = np.array(map_("Elastic matching", partial(_matched, template, seam_of(round_)), outlines, list(warps)))
    return centred_warps(warps)


def anchored_warps(outlines: list[Outline], warps: FloatArray, anchors: list[Anchors], map_: Map) -> FloatArray:
    """The warps, matched again so that they pass through the landmarks."""
    for round_ in range(MATCH_ROUNDS + 1):
        warps = np.array([own.pinned_warp(warp) for own, warp in zip(anchors, warps, strict=True)])
        match = partial(_matched, mean_template(outlines, warps), seam_of(round_))
        warps = np.array(map_("Elastic matching", match, outlines, list(warps), anchors))
    return warps


def seam_of(round_: int) -> int:
    return round_ * MATCH_STEPS // 3 % MATCH_STEPS


def mean_template(outlines: list[Outline], warps: FloatArray) -> ComplexArray:
    return mean_velocity(velocities(outlines[0], warps[0]), outlines, warps)


def _matched(
    template: ComplexArray, seam: int, outline: Outline, warp: FloatArray, anchors: Anchors | None = None
) -> FloatArray:
    mismatch = None if anchors is None else partial(anchors.mismatch, MATCH_STEPS)
    return Warps.of(template, outline, warp[None]).refined(template, outline, seam, mismatch).warps[0]
