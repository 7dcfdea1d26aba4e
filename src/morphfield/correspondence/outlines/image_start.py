"""Elastic matching of outlines on their images too. A gradient alone cannot cross from one feature to the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from morphfield.correspondence.objective import reliabilities
from morphfield.correspondence.outlines.anchors import Anchors
from morphfield.correspondence.outlines.start import MATCH_STEPS, mean_template, seam_of
from morphfield.correspondence.outlines.track import Track
from morphfield.geometry.arrays import ComplexArray, FloatArray, IntArray, dots
from morphfield.geometry.outline import Outline
from morphfield.registration.elastic import Warps, warp_at
from morphfield.work import Map

IMAGE_ROUNDS = 4
# What a mismatch of the images costs, beside the elastic cost.
IMAGE_WEIGHT = 0.03
# With images, the point that dynamic programming holds fixed is tried at these shifts, as shares of the length.
SEAM_SHIFTS = (0, -0.03, 0.03, -0.06, 0.06)
# Whole outlines are turned only if that leaves this share of the disagreement between their images, or less.
CLEARLY_AGREE = 0.8
# The overlap of a template with itself, turned, from which the two cannot be told apart.
SYMMETRIC = 0.99
# A turn of over a quarter has to match this much better than any smaller one, since textures repeat.
FAR_TURN_HANDICAP = 1.5


@dataclass(frozen=True)
class Look:
    """What the template's knots should see in the images, and how much each feature counts."""

    features: FloatArray  # (knots, invariants)
    weights: FloatArray  # (invariants,)

    def mismatch(self, track: Track, knots: IntArray, fractions: FloatArray) -> FloatArray:
        ours, theirs = (
            values * np.sqrt(self.weights) for values in (self.features[knots], _invariants(track, fractions))
        )
        return dots(ours, ours)[:, None] - 2 * ours @ theirs.T + dots(theirs, theirs)


def _invariants(track: Track, fractions: FloatArray) -> FloatArray:
    return track.at(fractions)[0][:, 3:]


def image_warps(
    outlines: list[Outline],
    warps: FloatArray,
    anchors: list[Anchors],
    tracks: Sequence[Track],
    weight: float,
    map_: Map,
) -> FloatArray:
    """The warps, matched again on the images too."""
    unguided = warps
    if outlines[0].closed and not any(len(own.places) for own in anchors):
        warps = _turned_to_agree(mean_template(outlines, warps), warps, tracks)
    for round_ in range(IMAGE_ROUNDS):
        seen = np.array([_invariants(track, warp) for track, warp in zip(tracks, warps, strict=True)])
        look = Look(np.nanmean(seen, axis=0), weight * IMAGE_WEIGHT * reliabilities(seen))
        match = partial(_matched, mean_template(outlines, warps), seam_of(round_), look)
        warps = np.array(map_("Matching the images", match, outlines, list(warps), anchors, tracks))
    return _on_the_same_knots(warps, unguided)


def _on_the_same_knots(warps: FloatArray, earlier: FloatArray) -> FloatArray:
    """The same correspondence, with the typical subject's knots back in place, so that corners keep their points."""
    even = np.linspace(0, 1, warps.shape[1])
    sources = []
    for warp, before in zip(warps, earlier, strict=True):
        laps, within = np.divmod(before - np.rint(before[0] - warp[0]) - warp[0], 1)
        sources.append(laps + np.interp(within, warp - warp[0], even))
    knots = np.median(sources, axis=0)
    return np.array([warp_at(warp, knots) for warp in warps])


def _turned_to_agree(template: ComplexArray, warps: FloatArray, tracks: Sequence[Track]) -> FloatArray:
    """The warps, moved along their outlines as a whole where the images agree far better that way.

    Where the texture has slipped far, its mean over the cohort is a blur that no subject can be matched to. A move is
    of a quarter of the length at most, unless the shape is one that looks the same when turned, as an ellipse does.
    """
    seen = np.array([_invariants(track, warp[:-1]) for track, warp in zip(tracks, warps, strict=True)])
    known = np.flatnonzero(~np.isnan(seen).any(axis=(1, 2)))
    seen = seen[known]
    seen = (seen - seen.mean(axis=(0, 1))) / (seen.std(axis=(0, 1)) + 1e-3)
    spectra = np.fft.rfft(seen, axis=1)
    correlation = np.abs(np.fft.ifft(np.abs(np.fft.fft(template)) ** 2)) / MATCH_STEPS
    farthest = MATCH_STEPS // (2 if correlation[MATCH_STEPS // 4 : MATCH_STEPS // 2 + 1].max() > SYMMETRIC else 4)
    allowed = np.arange(-farthest, farthest + 1)

    def correlations(spectrum: ComplexArray) -> FloatArray:
        return np.fft.irfft(np.einsum("skf,kf->sk", spectra, spectrum.conj()), axis=1)[:, allowed]

    def disagreement(shifts: IntArray) -> FloatArray:
        turned = np.array([np.roll(own, -shift, axis=0) for own, shift in zip(seen, shifts, strict=True)])
        return ((turned - turned.mean(axis=0)) ** 2).mean(axis=(1, 2))

    leader = int(np.argmax([correlations(spectrum).max(axis=1).sum() for spectrum in spectra[:20]]))
    energies = (seen**2).sum(axis=(1, 2))
    mismatches = energies[:, None] + energies[leader] - 2 * correlations(spectra[leader])
    shifts = allowed[(mismatches * np.where(np.abs(allowed) > MATCH_STEPS // 4, FAR_TURN_HANDICAP, 1)).argmin(axis=1)]
    shifts = shifts - min(shifts[:100], key=lambda usual: np.abs(np.sin(np.pi * (shifts - usual) / MATCH_STEPS)).sum())
    before, after = disagreement(0 * shifts), disagreement(shifts)
    moves = (after.mean() < CLEARLY_AGREE * before.mean()) | (after < CLEARLY_AGREE**4 * before)
    warps = warps.copy()
    for subject, shift in zip(known[moves], shifts[moves], strict=True):
        warps[subject] = warp_at(warps[subject], (np.arange(MATCH_STEPS + 1) + shift) / MATCH_STEPS)
    return warps


def _matched(
    template: ComplexArray, seam: int, look: Look, outline: Outline, warp: FloatArray, anchors: Anchors, track: Track
) -> FloatArray:
    has_image = not np.isnan(track.table).any()

    def mismatch(knots: IntArray, fractions: FloatArray) -> FloatArray:
        return anchors.mismatch(MATCH_STEPS, knots, fractions) + (
            look.mismatch(track, knots, fractions) if has_image else 0
        )

    shifts = np.array(SEAM_SHIFTS if outline.closed and has_image else [0])
    matches = Warps.of(template, outline, warp + shifts[:, None]).refined(template, outline, seam, mismatch)
    further = [np.diagonal(mismatch(np.arange(len(warp)), each)).mean() for each in matches.warps]
    return matches.warps[(matches.costs / 2 + further).argmin()]
