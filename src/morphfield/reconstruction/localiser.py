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


def _extent(image: Volume) -> FloatArray:
    """The least and the greatest corner of the box around it."""
    corners = image.to_world(np.array(list(product(*[(-0.5, size - 0.5) for size in image.values.shape]))))
    return np.array([corners.min(axis=0), corners.max(axis=0)])


@dataclass(frozen=True)
class Sighting:
    """Where one subject lies in its image."""

    to_own: Similarity
    place: FloatArray  # as shares of the image's box
    breadth: float  # of that box

    @classmethod
    def of(cls, image: Volume, to_own: Similarity) -> Sighting:
        low, high = _extent(image)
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
        rotations, places = np.array([s.to_own.rotation for s in sightings]), np.array([s.place for s in sightings])
        hands, left = np.linalg.det(rotations) < 0, np.ones(len(rotations), dtype=bool)
        rows: list[tuple[FloatArray, ...]] = []
        alike = (rotation_angle(rotations[:, None] @ rotations.mT) < SAME_TURN) & (hands[:, None] == hands)
        while left.any() and len(rows) < MOST_TURNS:
            leader = int((alike[:, left].sum(axis=1) * left).argmax())
            group, own = alike[leader] & left, places[hands == hands[leader]]
            turn = best_rotation(np.eye(places.shape[1]), rotations[group].mean(axis=0).T, bool(hands[leader]))
            rows.append((turn, own.mean(axis=0), np.hypot(own.std(axis=0), LEAST_SCATTER), -np.log(group.mean())))
            left &= ~group
        turns, usual, scatters, rarities = map(np.array, zip(*rows, strict=True))
        scale, breadth = np.median([(s.to_own.scale, s.breadth) for s in sightings], axis=0).tolist()
        return cls(template, radius, turns, usual, scatters, rarities, scale, breadth)

    def pose_in(self, image: Volume, near: FloatArray | None, mirrored: bool | None, free_size: bool) -> Similarity:
        """From the model's frame to the image's space. With `free_size`, its pixels may be of another length."""
        low, high = _extent(image)
        zooms = [1.0]
        if free_size and abs(np.log(zoom := float(lengths(high - low)) / self.breadth)) > 0.2:
            zooms.append(zoom)
        found, poses = [], zip(self.turns, self.places, self.scatters, self.rarities, strict=True)
        for (turn, place, scatter, rarity), zoom, scale in product(poses, zooms, SCALES):
            if mirrored is None or (np.linalg.det(turn) < 0) == mirrored:
                size, centre, spread = self.scale * zoom, low + place * (high - low), scatter * (high - low)
                if near is not None:
                    centre, spread = near, np.full(len(near), NEAR_SCATTER * self.radius * size)
                score, pose = self._best(image, Similarity(turn, size * scale, centre), spread)
                found.append((score - PRICE * (rarity + SCALES[scale]), pose))
        if not found:
            raise InputError("none of the study's images is of that hand; leave out `mirror`")
        return max(found, key=lambda each: each[0])[1]

    def poses_in(
        self, image: Volume, near: FloatArray | None, mirrored: bool | None, free_size: bool
    ) -> list[Similarity]:
        """The likeliest first: as the cohort lies, or turned any other way if that matches clearly better."""
        usual, (low, high) = self.pose_in(image, near, mirrored, free_size), _extent(image)
        size = usual.scale if free_size else self.scale
        away = self.breadth / np.sqrt(len(low)) * (lengths(self.places - 0.5).max() + 3 * self.scatters.max())
        centre, reach = (
            ((low + high) / 2, away / self.scale) if near is None else (near, FARTHEST / 2 * NEAR_SCATTER * self.radius)
        )
        reach = min(reach, WIDEST_SEARCH * self.radius)
        scene = Scene.of(self.template, image, centre, size, reach)
        hands = sorted({bool(np.linalg.det(turn) < 0) for turn in self.turns}) if mirrored is None else [mirrored]
        ((score, _),) = Scene.of(self.template, image, usual.translation, usual.scale, 0).refined([usual])
        found = [(score + AS_IT_LIES, usual)]
        for score, pose in sorted(scene.refined(scene.searched(reach, hands)), key=lambda each: -each[0]):
            alike = (
                each.mirrored == pose.mirrored
                and rotation_angle(each.rotation @ pose.rotation.T) < 2 * SAME_TURN
                and own >= score
                for own, each in found
            )
            if len(found) <= MOST_STARTS and not any(alike):
                found.append((score, pose))
        return [pose for _, pose in sorted(found, key=lambda each: -each[0])[:MOST_STARTS]]

    def _best(self, image: Volume, expected: Similarity, scatter: FloatArray) -> tuple[float, Similarity]:
        step, template = self.template.axes[0, 0], self.template.values
        reach = np.minimum(
            FARTHEST * lengths(expected.rotation.T * scatter), lengths(np.ptp(_extent(image), axis=0)) / 2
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
    """At every shift, over the part of the template that the image covers. Little cover counts against it."""
    from scipy.signal import fftconvolve

    if not covered.any():
        return np.zeros(np.subtract(values.shape, template.shape) + 1)
    values = (values - values[covered].mean()) / max(values[covered].std(), 1e-300) * covered

    def sums(image: FloatArray | BoolArray, *powers: int) -> Iterator[FloatArray]:
        return (fftconvolve(image.astype(np.float32), np.flip(template) ** power, "valid") for power in powers)

    count, ours, our_squares = sums(covered, 0, 1, 2)
    (theirs, products), (their_squares,) = sums(values, 0, 1), sums(values**2, 0)
    count = np.maximum(count, 1)
    spreads = np.maximum(our_squares - ours**2 / count, 1e-3 * count) * np.maximum(
        their_squares - theirs**2 / count, 1e-3 * count
    )
    return (products - ours * theirs / count) / np.sqrt(spreads) * np.minimum(2 * count / count.max(), 1)


def template_grid(mean: FloatArray, radius: float) -> Volume:
    step = radius / (6 if mean.shape[1] == 3 else 16)
    return grid_around(mean, step, margin=round(0.4 * radius / step))
