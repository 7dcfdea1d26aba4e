"""Elastic matching of outlines on their images too. A gradient alone cannot cross from one feature to the next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from morphfield.correspondence.outlines.track import Track
from morphfield.geometry.arrays import ComplexArray, FloatArray, IntArray, dots
from morphfield.registration.elastic import warp_at

MATCH_STEPS = 128
# With images, the point that dynamic programming holds fixed is tried at these shifts, as shares of the length.
SEAM_SHIFTS = (0, -0.03, 0.03, -0.06, 0.06)
# Whole outlines are turned only if that leaves this share of the disagreement between their images, or less.
CLEARLY_AGREE = 0.8
# The overlap of a template with itself, turned, from which the two cannot be told apart.
SYMMETRIC = 0.99
# A turn of over a quarter has to match this much better than any smaller one, since textures repeat.
FAR_TURN_HANDICAP = 1.5


@dataclass(frozen=True)
class ImageTarget:
    """What the template's knots should see in the images, and how much each feature counts."""

    features: FloatArray  # (knots, invariants)
    weights: FloatArray  # (invariants,)

    def mismatch(self, track: Track, knots: IntArray, fractions: FloatArray) -> FloatArray:
        """Returns (knots, fractions): the weighted squared difference between each knot's features and each place's."""
        expected, observed = (
            values * np.sqrt(self.weights) for values in (self.features[knots], invariants_at(track, fractions))
        )
        return dots(expected, expected)[:, None] - 2 * expected @ observed.T + dots(observed, observed)


def invariants_at(track: Track, fractions: FloatArray) -> FloatArray:
    """Returns the image features (points, invariants) at these fractions of the length."""
    return track.at(fractions)[0][:, 3:]


def on_the_same_knots(warps: FloatArray, earlier: FloatArray) -> FloatArray:
    """Returns the same correspondence with the typical subject's knots back in place, so corners keep their points."""
    even = np.linspace(0, 1, warps.shape[1])
    sources = []
    for warp, before in zip(warps, earlier, strict=True):
        laps, within = np.divmod(before - np.rint(before[0] - warp[0]) - warp[0], 1)
        sources.append(laps + np.interp(within, warp - warp[0], even))
    knots = np.median(sources, axis=0)
    return np.array([warp_at(warp, knots) for warp in warps])


def _best_shifts(template: ComplexArray, features: FloatArray, target: FloatArray) -> tuple[IntArray, FloatArray]:
    """Returns the shift in knots at which each subject's features (knots, k) match `target` best, and its mismatch.

    A shift is of a quarter of the length at most, unless the shape looks the same when turned, as an ellipse does.
    """
    overlap = np.abs(np.fft.ifft(np.abs(np.fft.fft(template)) ** 2)) / MATCH_STEPS
    farthest = MATCH_STEPS // (2 if overlap[MATCH_STEPS // 4 : MATCH_STEPS // 2 + 1].max() > SYMMETRIC else 4)
    allowed = np.arange(-farthest, farthest + 1)
    spectra = np.einsum("skf,kf->sk", np.fft.rfft(features, axis=1), np.fft.rfft(target, axis=0).conj())
    mismatches = (
        (features**2).sum(axis=(1, 2))[:, None] + (target**2).sum() - 2 * np.fft.irfft(spectra, axis=1)[:, allowed]
    )
    handicapped = mismatches * np.where(np.abs(allowed) > MATCH_STEPS // 4, FAR_TURN_HANDICAP, 1)
    return allowed[handicapped.argmin(axis=1)], mismatches.min(axis=1)


def _shifted(warp: FloatArray, knots: int) -> FloatArray:
    return warp_at(warp, (np.arange(MATCH_STEPS + 1) + knots) / MATCH_STEPS)


def turned_to_agree(template: ComplexArray, warps: FloatArray, tracks: Sequence[Track]) -> FloatArray:
    """Returns the warps, moved along their outlines as a whole where the images agree far better that way.

    Where the texture has slipped far, its mean over the cohort is a blur that no subject can be matched to.
    """
    features = np.array([invariants_at(track, warp[:-1]) for track, warp in zip(tracks, warps, strict=True)])
    known = np.flatnonzero(~np.isnan(features).any(axis=(1, 2)))
    features = features[known]
    features = (features - features.mean(axis=(0, 1))) / (features.std(axis=(0, 1)) + 1e-3)

    def disagreement(shifts: IntArray) -> FloatArray:
        turned = np.array([np.roll(values, -shift, axis=0) for values, shift in zip(features, shifts, strict=True)])
        return ((turned - turned.mean(axis=0)) ** 2).mean(axis=(1, 2))

    # The leader is the one whose features correlate most with the others'.
    leader = min(
        features[:20], key=lambda values: (_best_shifts(template, features, values)[1] - (values**2).sum()).sum()
    )
    shifts = _best_shifts(template, features, leader)[0]
    shifts = shifts - min(shifts[:100], key=lambda usual: np.abs(np.sin(np.pi * (shifts - usual) / MATCH_STEPS)).sum())
    before, after = disagreement(np.zeros_like(shifts)), disagreement(shifts)
    moves = (after.mean() < CLEARLY_AGREE * before.mean()) | (after < CLEARLY_AGREE**4 * before)
    warps = warps.copy()
    for subject, shift in zip(known[moves], shifts[moves], strict=True):
        warps[subject] = _shifted(warps[subject], shift)
    return warps


def turned_to_target(template: ComplexArray, target: ImageTarget, warp: FloatArray, track: Track) -> FloatArray:
    """Returns one subject's warp, moved along its outline as a whole if it matches the target far better that way."""
    features, usual = (
        values * np.sqrt(target.weights) for values in (invariants_at(track, warp[:-1]), target.features[:-1])
    )
    (shift,), (after,) = _best_shifts(template, features[None], usual)
    return _shifted(warp, shift) if after < CLEARLY_AGREE * ((features - usual) ** 2).sum() else warp
