"""The start for outlines: each subject's pose, then an elastic match to the cohort's mean.

From equal spacing, the description length stops in a wrong minimum, and the start point that is best by Procrustes
distance is often the wrong one. Both are avoided by searching with the elastic cost.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from morphfield.correspondence.outlines.elastic import (
    Matches,
    centred_warps,
    even_warps,
    mean_velocity,
    velocities,
    warp_at,
)
from morphfield.correspondence.pose import SAME_POSE, Pose, PoseOptions, rival_cost
from morphfield.correspondence.settings import evenly_chosen
from morphfield.geometry.arrays import ComplexArray, FloatArray
from morphfield.geometry.outline import Outline
from morphfield.geometry.similarity import Similarity, axis_mirrors
from morphfield.work import Map

SEARCH_STEPS = 48
SEARCH_STARTS = 16
SEARCH_FINALISTS = 3
MATCH_STEPS = 128
MATCH_ROUNDS = 3


@dataclass(frozen=True)
class OutlinePose(Pose):
    """A pose with the coarse warp that earned its cost, along the posed outline."""

    warp: FloatArray


def _search_hand(template: ComplexArray, outline: Outline, hand: FloatArray) -> tuple[OutlinePose, OutlinePose, float]:
    """The best pose from how the outline lies, the best from any start, and its rival's cost."""
    outline = outline.transformed(Similarity.turning(hand))
    steps = len(template)
    # A mirror in the other axis is this one and half a turn.
    as_it_lies = np.array([1 + 0j] if np.linalg.det(hand) > 0 else [1 + 0j, -1])

    starts = even_warps(np.arange(SEARCH_STARTS) / SEARCH_STARTS, steps)
    rigid = Matches.of(template, outline, starts)
    facing = (template * velocities(outline, starts).conj()).mean(axis=1)
    nearest = (facing * as_it_lies.conj()[:, None]).real.argmax(axis=1)
    matches = Matches(
        np.concatenate([starts[nearest], starts]), np.append(as_it_lies, rigid.turns), np.zeros(0)
    ).refined(template, outline, 0)

    lying = np.arange(len(as_it_lies))
    around = matches.costs[len(lying) :]
    dips = np.flatnonzero((around <= np.roll(around, 1)) & (around <= np.roll(around, -1)))
    matches = matches[np.append(lying, len(lying) + dips[np.argsort(around[dips])[:SEARCH_FINALISTS]])]
    for seam in (steps // 3, 2 * steps // 3):
        matches = matches.refined(template, outline, seam)

    def pose(which: int, strayed: bool) -> OutlinePose:
        turn = matches.turns[which]
        rotation = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]]) @ hand
        return OutlinePose(rotation, float(matches.costs[which]), strayed, matches.warps[which])

    strayed = np.abs(np.angle(matches.turns[lying] / as_it_lies)) > SAME_POSE
    poses = [pose(which, which in lying[strayed]) for which in range(len(matches.costs))]
    return poses[matches.costs[lying].argmin()], poses[matches.costs.argmin()], rival_cost(poses)


def most_typical(outlines: Sequence[Outline]) -> tuple[int, ComplexArray]:
    """The outline that is nearest the others, at their best starts and with no warp, and its velocities."""
    candidates = evenly_chosen(len(outlines), 50)
    each = np.array([velocities(outlines[i], even_warps(np.array(0.0), SEARCH_STEPS)) for i in candidates])
    spectra = np.fft.fft(each)
    best = int(np.abs(np.fft.ifft(spectra[:, None] * spectra.conj())).max(axis=2).sum(axis=1).argmax())
    return candidates[best], each[best]


def posed_outlines(outlines: Sequence[Outline], poses: Sequence[Pose]) -> list[Outline]:
    return [o.transformed(Similarity.turning(p.rotation)) for o, p in zip(outlines, poses, strict=True)]


class OutlineMatcher:
    """The pose search on anticlockwise outlines of unit radius. A template is a square-root velocity."""

    def search(self, template: ComplexArray, subject: Outline) -> PoseOptions[OutlinePose]:
        plain, mirrored = (_search_hand(template, subject, hand) for hand in (np.eye(2), axis_mirrors(2)[0]))
        return PoseOptions(kept=(plain[0], mirrored[0]), free=(plain[1], mirrored[1]), rival=(plain[2], mirrored[2]))

    def turned(self, template: ComplexArray, rotation: FloatArray) -> ComplexArray:
        turned = np.array([1, 1j]) @ rotation @ np.array([template.real, template.imag])
        return turned if np.linalg.det(rotation) > 0 else -turned[::-1]

    def mean(
        self, template: ComplexArray, subjects: Sequence[Outline], poses: Sequence[OutlinePose], map_: Map
    ) -> ComplexArray:
        warps = centred_warps(np.array([pose.warp for pose in poses]))
        return mean_velocity(template, posed_outlines(subjects, poses), warps)


def match_again(template: ComplexArray, seam: int, outline: Outline, warp: FloatArray) -> FloatArray:
    return Matches.of(template, outline, warp[None]).refined(template, outline, seam).warps[0]


def elastic_warps(outlines: list[Outline], coarse: list[FloatArray], map_: Map) -> FloatArray:
    """Refines the coarse warps of posed outlines, matching to their mean and updating it in turn."""
    warps = np.array([warp_at(warp, np.linspace(0, 1, MATCH_STEPS + 1)) for warp in coarse])
    template = velocities(outlines[0], warps[0])
    for round_ in range(MATCH_ROUNDS):
        warps = centred_warps(warps)
        template = mean_velocity(template, outlines, warps)
        seam = round_ * MATCH_STEPS // MATCH_ROUNDS
        warps = np.array(map_("Elastic matching", partial(match_again, template, seam), outlines, list(warps)))
    return centred_warps(warps)
