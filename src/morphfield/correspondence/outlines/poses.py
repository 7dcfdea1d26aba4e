"""The pose search for outlines.

The start point that is best by Procrustes distance is often the wrong one, so the search uses the elastic cost. On a
closed outline it tries start points; on an open one, the two directions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import ComplexArray, FloatArray, evenly_chosen
from morphfield.geometry.outline import Outline
from morphfield.geometry.similarity import Similarity, axis_mirrors
from morphfield.registration.elastic import Warps, centred_warps, even_warps, mean_velocity, velocities
from morphfield.registration.pose import MIRROR_HANDICAPS, SAME_POSE, Pose, PoseOptions
from morphfield.work import Map

SEARCH_STEPS = 48
SEARCH_STARTS = 16
SEARCH_FINALISTS = 3
# Added to every cost: differences of this size are as much from the coarse steps as from the shapes.
COARSENESS = 0.004


@dataclass(frozen=True)
class OutlinePose(Pose):
    """A pose with the coarse warp that earned its cost, along the posed outline."""

    warp: FloatArray
    backwards: bool  # an open outline that runs the other way than the template

    def applied_to(self, outline: Outline) -> Outline:
        posed = outline.transformed(Similarity.turning(self.rotation))
        return posed.reversed() if self.backwards else posed


def _search_hand(template: ComplexArray, outline: Outline, hand: FloatArray, lying: ComplexArray) -> list[OutlinePose]:
    """Poses that follow `hand`. The first is the best of those that start from the turns `lying`."""
    outline = outline.transformed(Similarity.turning(hand))
    poses, ranks = [], []
    for backwards in (False,) if outline.closed else (False, True):
        matches = _matches(template, outline.reversed() if backwards else outline, lying)
        for number, (warp, turn, cost) in enumerate(
            zip(matches.warps, matches.turns, matches.costs + COARSENESS, strict=True)
        ):
            rotation = np.array([[turn.real, -turn.imag], [turn.imag, turn.real]]) @ hand
            kept = number < len(lying)
            strayed = kept and bool(abs(np.angle(turn / lying[number])) > SAME_POSE)
            poses.append(OutlinePose(rotation, float(cost), strayed, warp, backwards))
            # An open outline settles into the same poses from any turn, so how it lies can only choose among them.
            ranks.append((not kept, strayed and not outline.closed, cost * MIRROR_HANDICAPS[number * kept]))
    return [poses[k] for k in sorted(range(len(poses)), key=ranks.__getitem__)]


def _matches(template: ComplexArray, outline: Outline, lying: ComplexArray) -> Warps:
    """A match from each of the turns `lying`, and then the best from any start."""
    steps = len(template)
    starts = even_warps(np.arange(SEARCH_STARTS if outline.closed else 1) / SEARCH_STARTS, steps)
    facing = (template * velocities(outline, starts).conj()).mean(axis=1)
    nearest = (facing * lying.conj()[:, None]).real.argmax(axis=1)
    turns = np.append(lying, np.exp(1j * np.angle(facing)))
    matches = Warps(np.concatenate([starts[nearest], starts]), turns, np.zeros(0)).refined(template, outline, 0)

    around = matches.costs[len(lying) :]
    dips = np.flatnonzero((around <= np.roll(around, 1)) & (around <= np.roll(around, -1)))
    matches = matches[np.append(np.arange(len(lying)), len(lying) + dips[np.argsort(around[dips])[:SEARCH_FINALISTS]])]
    for seam in (steps // 3, 2 * steps // 3):
        matches = matches.refined(template, outline, seam)
    return matches


def most_typical(outlines: Sequence[Outline]) -> tuple[int, ComplexArray]:
    """The outline that is nearest the others, at their best starts and with no warp, and its velocities."""
    candidates = evenly_chosen(len(outlines), 50)
    each = np.array([velocities(outlines[i], even_warps(np.array(0.0), SEARCH_STEPS)) for i in candidates])
    if outlines[0].closed:
        spectra = np.fft.fft(each)
        overlaps = np.fft.ifft(spectra[:, None] * spectra.conj())
    else:
        overlaps = np.stack([each @ each.conj().T, each[:, ::-1] @ each.conj().T], axis=2)
    best = int(np.abs(overlaps).max(axis=2).sum(axis=1).argmax())
    return candidates[best], each[best]


class OutlinePoseSearch:
    """The pose search on outlines of unit radius, anticlockwise if closed. A template is a square-root velocity."""

    def poses(self, template: ComplexArray, subject: Outline) -> PoseOptions[OutlinePose]:
        plain = _search_hand(template, subject, np.eye(2), np.array([1 + 0j]))
        # A mirror in the other axis is this one and half a turn.
        mirrored = _search_hand(template, subject, axis_mirrors(2)[0], np.array([1 + 0j, -1]))
        return PoseOptions.of((plain[0], mirrored[0]), plain + mirrored)

    def pose_at(self, template: ComplexArray, subject: Outline, rotation: FloatArray) -> OutlinePose:
        posed = subject.transformed(Similarity.turning(rotation))
        starts = even_warps(np.arange(SEARCH_STEPS if posed.closed else 1) / SEARCH_STEPS, SEARCH_STEPS)
        ways = [posed] if posed.closed else [posed, posed.reversed()]
        overlaps = np.array([(template * velocities(way, starts).conj()).real.mean(axis=1) for way in ways])
        way, start = np.unravel_index(overlaps.argmax(), overlaps.shape)
        return OutlinePose(rotation, 2 - 2 * float(overlaps.max()) + COARSENESS, False, starts[start], bool(way))

    def turned(self, template: ComplexArray, rotation: FloatArray) -> ComplexArray:
        turned = np.array([1, 1j]) @ rotation @ np.array([template.real, template.imag])
        return turned if np.linalg.det(rotation) > 0 else -turned[::-1]

    def mean(
        self, template: ComplexArray, subjects: Sequence[Outline], poses: Sequence[OutlinePose], map_: Map
    ) -> ComplexArray:
        posed = [pose.applied_to(subject) for subject, pose in zip(subjects, poses, strict=True)]
        return mean_velocity(template, posed, centred_warps(np.array([pose.warp for pose in poses])))
