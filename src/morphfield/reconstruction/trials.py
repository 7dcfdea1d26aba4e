"""Trying an appearance on a scan that it was not learned from, and on decoys made from that scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.raster import inside
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.reconstruction.appearance import Appearance
from morphfield.reconstruction.ranking import WRONG_DICE
from morphfield.reconstruction.segmentation import Attempt, Segmenter

BALANCES = (0.3, 1.0, 3.0, 10.0)


@dataclass(frozen=True)
class Example:
    """An example is one subject to learn from: its image, its true shapes and its corresponding points."""

    read: Callable[[], Volume]
    pixel: float
    shapes: list[Shape]  # as they were given, in its own space
    points: FloatArray
    to_own: Similarity
    individual: int


@dataclass(frozen=True)
class Trial:
    """A trial records how one held-out scan was segmented."""

    dice: FloatArray  # (balances,)
    scores: FloatArray  # (balances,)
    correlations: FloatArray  # (balances,)
    decoy_scores: FloatArray  # (decoys,)


def overlap_of(fitted: Sequence[Shape], true: Sequence[Shape], grid: Volume) -> float:
    """Returns the mean Dice coefficient of the fitted objects with the true ones, on this grid."""
    solids = [(inside(shape, grid), inside(truth, grid)) for shape, truth in zip(fitted, true, strict=True)]
    return float(np.mean([2 * (a & b).sum() / max(a.sum() + b.sum(), 1) for a, b in solids]))


def scrambled(values: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Returns noise that has the image's power spectrum, and so its texture, but none of its objects."""
    phases = np.exp(1j * np.angle(np.fft.fftn(rng.standard_normal(values.shape))))
    return np.fft.ifftn(np.abs(np.fft.fftn(values)) * phases).real


def trial_of(
    segmenter: Segmenter, appearance: Appearance, example: Example, decoy_starts: int, rng: np.random.Generator
) -> Trial:
    """Returns how a held-out example is segmented at each balance, and the scores of its decoys.

    Those are fits from the likeliest `decoy_starts` wrong starts in each of three images: the scan, its negative, and
    noise with its texture.
    """
    image, mirrored, free_size = example.read(), example.to_own.mirrored, segmenter.model.prior.free_size

    def dice_of(attempt: Attempt) -> float:
        true = [shape.transformed(attempt.found.to_own.inverse()) for shape in example.shapes]
        return overlap_of(attempt.found.shapes, true, attempt.look.view)

    starts = appearance.localiser.poses_in(image, None, mirrored, free_size)
    best = segmenter.tried_again(appearance, image, segmenter.attempt_from(appearance, image, starts[0]))
    look, logits, to_own = best.look, best.logits, best.found.to_own
    attempts = [segmenter.scored(appearance, look, replace(logits, balance=balance), to_own) for balance in BALANCES]
    decoys = []
    if decoy_starts:
        elsewhere = [segmenter.attempt_from(appearance, image, start) for start in starts[1 : 1 + decoy_starts]]
        decoys = [attempt.score for attempt in elsewhere if dice_of(attempt) < WRONG_DICE]
        view = look.view
        noise = Volume(scrambled(view.values, rng), to_own.scale * to_own.rotation @ view.axes, to_own(view.origin))
        for other, near in ((replace(image, values=-image.values.astype(float)), None), (noise, to_own.translation)):
            starts = appearance.localiser.poses_in(other, near, mirrored, free_size and near is None)
            decoys += [segmenter.attempt_from(appearance, other, start).score for start in starts[:decoy_starts]]
    rows = np.array([(dice_of(attempt), attempt.score, attempt.correlation) for attempt in attempts])
    return Trial(rows[:, 0], rows[:, 1], rows[:, 2], np.array(decoys))
