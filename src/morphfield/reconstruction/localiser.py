"""Finding the object in an image: correlation with the cohort's mean image, near where the object usually lies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, lengths
from morphfield.geometry.raster import grid_around
from morphfield.geometry.similarity import Similarity, best_rotation, rotation_angle
from morphfield.geometry.volume import Volume
from morphfield.imaging.views import resampled
from morphfield.reconstruction.orientation import Scene

# The sizes that are tried, and minus the logarithm of how likely each is.
SCALES = {0.88: 2.0, 1.0: 0.0, 1.14: 2.0}
SAME_TURN = np.radians(15)
MOST_TURNS = 8
# What a place, a turn or a size costs in correlation, for being e times less likely.
PRICE = 0.02
# No framing is taken to be more exact than this share of the image, and no `near` than this share of the radius.
LEAST_SCATTER, NEAR_SCATTER = 0.04, 0.2
# In standard deviations.
FARTHEST = 6
# What the cohort's own orientation is worth in correlation, beside any other.
AS_IT_LIES = 0.05
# In radii, from the middle of the image.
WIDEST_SEARCH = 2.0
MOST_STARTS = 6


def _bounding_box(image: Volume) -> FloatArray:
    """Returns the least and the greatest corner (2, dim) of the box around the image."""
    corners = image.to_world(np.array(list(product(*[(-0.5, size - 0.5) for size in image.values.shape]))))
    return np.array([corners.min(axis=0), corners.max(axis=0)])


@dataclass(frozen=True)
class Sighting:
    """A sighting records where one subject lies in its image."""

    to_own: Similarity
    place: FloatArray  # as shares of the image's box
    breadth: float  # of that box

    @classmethod
    def of(cls, image: Volume, to_own: Similarity) -> Sighting:
        low, high = _bounding_box(image)
        return cls(to_own, (to_own.translation - low) / (high - low), float(lengths(high - low)))


@dataclass(frozen=True)
class Localiser:
    template: Volume  # in the model's frame
    radius: float
    turns: FloatArray  # (poses, dim, dim): the ways in which the cohort lies
    places: FloatArray  # (poses, dim): for each, where the subjects of its hand lie
    scatters: FloatArray  # (poses, dim)
    rarities: FloatArray  # (poses,): minus the logarithm of the share that lie so
    scale: float
    breadth: float

    @classmethod
    def of(cls, template: Volume, radius: float, sightings: Sequence[Sighting]) -> Localiser:
        """Returns the localiser for a cohort, whose sightings are grouped by the way that they are turned."""
        rotations, places = (
            np.array([sighting.to_own.rotation for sighting in sightings]),
            np.array([sighting.place for sighting in sightings]),
        )
        hands, ungrouped = np.linalg.det(rotations) < 0, np.ones(len(rotations), dtype=bool)
        rows: list[tuple[FloatArray, ...]] = []
        alike = (rotation_angle(rotations[:, None] @ rotations.mT) < SAME_TURN) & (hands[:, None] == hands)
        while ungrouped.any() and len(rows) < MOST_TURNS:
            leader = int((alike[:, ungrouped].sum(axis=1) * ungrouped).argmax())
            group, same_hand = alike[leader] & ungrouped, places[hands == hands[leader]]
            turn = best_rotation(np.eye(places.shape[1]), rotations[group].mean(axis=0).T, bool(hands[leader]))
            rows.append(
                (turn, same_hand.mean(axis=0), np.hypot(same_hand.std(axis=0), LEAST_SCATTER), -np.log(group.mean()))
            )
            ungrouped &= ~group
        turns, usual, scatters, rarities = map(np.array, zip(*rows, strict=True))
        scale, breadth = np.median(
            [(sighting.to_own.scale, sighting.breadth) for sighting in sightings], axis=0
        ).tolist()
        return cls(template, radius, turns, usual, scatters, rarities, scale, breadth)

    def pose_in(self, image: Volume, near: FloatArray | None, mirrored: bool | None, free_size: bool) -> Similarity:
        """Returns the best transform from the model's frame to the image's space, among the cohort's usual poses.

        With `free_size`, the image's pixels may be of another length than the cohort's.
        """
        low, high = _bounding_box(image)
        zooms = [1.0]
        if free_size:
            zoom = float(lengths(high - low)) / self.breadth
            if abs(np.log(zoom)) > 0.2:
                zooms.append(zoom)
        candidates = []
        poses = zip(self.turns, self.places, self.scatters, self.rarities, strict=True)
        for (turn, place, scatter, rarity), zoom, scale in product(poses, zooms, SCALES):
            if mirrored is None or (np.linalg.det(turn) < 0) == mirrored:
                size = self.scale * zoom
                centre, spread = low + place * (high - low), scatter * (high - low)
                if near is not None:
                    centre, spread = near, np.full(len(near), NEAR_SCATTER * self.radius * size)
                score, pose = self._best_shift(image, Similarity(turn, size * scale, centre), spread)
                candidates.append((score - PRICE * (rarity + SCALES[scale]), pose))
        if not candidates:
            raise InputError("none of the study's images is of that hand; leave out `mirror`")
        return max(candidates, key=lambda candidate: candidate[0])[1]

    def poses_in(
        self, image: Volume, near: FloatArray | None, mirrored: bool | None, free_size: bool
    ) -> list[Similarity]:
        """Returns the poses to start from, with the likeliest first.

        That is the pose in which the cohort lies, unless one that is turned another way matches clearly better.
        """
        usual = self.pose_in(image, near, mirrored, free_size)
        low, high = _bounding_box(image)
        size = usual.scale if free_size else self.scale
        away = self.breadth / np.sqrt(len(low)) * (lengths(self.places - 0.5).max() + 3 * self.scatters.max())
        if near is None:
            centre, reach = (low + high) / 2, away / self.scale
        else:
            centre, reach = near, FARTHEST / 2 * NEAR_SCATTER * self.radius
        reach = min(reach, WIDEST_SEARCH * self.radius)
        scene = Scene.of(self.template, image, centre, size, reach)
        hands = sorted({bool(np.linalg.det(turn) < 0) for turn in self.turns}) if mirrored is None else [mirrored]
        ((score, _),) = Scene.of(self.template, image, usual.translation, usual.scale, 0).refined([usual])
        candidates = [(score + AS_IT_LIES, usual)]
        for score, pose in sorted(scene.refined(scene.searched(reach, hands)), key=lambda candidate: -candidate[0]):
            alike = (
                earlier.mirrored == pose.mirrored
                and rotation_angle(earlier.rotation @ pose.rotation.T) < 2 * SAME_TURN
                and earlier_score >= score
                for earlier_score, earlier in candidates
            )
            if len(candidates) <= MOST_STARTS and not any(alike):
                candidates.append((score, pose))
        return [pose for _, pose in sorted(candidates, key=lambda candidate: -candidate[0])[:MOST_STARTS]]

    def _best_shift(self, image: Volume, expected: Similarity, scatter: FloatArray) -> tuple[float, Similarity]:
        """Returns the score and the pose of the best shift from `expected`, with a price on shifts beyond `scatter`."""
        step, template = self.template.axes[0, 0], self.template.values
        reach = np.minimum(
            FARTHEST * lengths(expected.rotation.T * scatter), lengths(np.ptp(_bounding_box(image), axis=0)) / 2
        )
        steps = np.ceil(reach / expected.scale / step).astype(int)
        grid = Volume(
            np.empty(template.shape + 2 * steps, bool), self.template.axes, self.template.origin - steps * step
        )
        view, covered = resampled(image, grid, expected)
        shifts = np.moveaxis(np.indices(2 * steps + 1), 0, -1) * step - steps * step
        moves = expected(shifts) - expected.translation
        scores = _correlations(view.values, covered, template) - PRICE * lengths(moves / scatter) ** 2 / 2
        best = np.unravel_index(scores.argmax(), scores.shape)
        return float(scores[best]), replace(expected, translation=expected.translation + moves[best])


def _correlations(values: FloatArray, covered: BoolArray, template: FloatArray) -> FloatArray:
    """Returns the correlation at every shift, over the part of the template that the image covers.

    Little cover counts against a shift.
    """
    from scipy.signal import fftconvolve

    if not covered.any():
        return np.zeros(np.subtract(values.shape, template.shape) + 1)
    values = (values - values[covered].mean()) / max(values[covered].std(), 1e-300) * covered

    def sums(image: FloatArray | BoolArray, *powers: int) -> Iterator[FloatArray]:
        return (fftconvolve(image.astype(np.float32), np.flip(template) ** power, "valid") for power in powers)

    count, template_sums, template_squares = sums(covered, 0, 1, 2)
    image_sums, products = sums(values, 0, 1)
    (image_squares,) = sums(values**2, 0)
    count = np.maximum(count, 1)
    template_spread = np.maximum(template_squares - template_sums**2 / count, 1e-3 * count)
    image_spread = np.maximum(image_squares - image_sums**2 / count, 1e-3 * count)
    spreads = template_spread * image_spread
    return (products - template_sums * image_sums / count) / np.sqrt(spreads) * np.minimum(2 * count / count.max(), 1)


def template_grid(mean: FloatArray, radius: float) -> Volume:
    """Returns the empty grid around the mean points on which the localiser's template is held."""
    step = radius / (6 if mean.shape[1] == 3 else 16)
    return grid_around(mean, step, margin=round(0.4 * radius / step))
