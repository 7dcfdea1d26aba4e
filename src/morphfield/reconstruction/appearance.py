"""What the objects look like, relative to a guess at where they are.

An image is resampled in the frame of the guess. Each voxel near the guess is then described by its surroundings, by
intensities along the guess's normal, and by where it lies on the guess. A network gives its logits of being inside.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, rms_radius
from morphfield.geometry.raster import grid_around, inside
from morphfield.geometry.shape import Shape, thickness_of
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.imaging.network import Network
from morphfield.imaging.surroundings import surroundings
from morphfield.imaging.views import resampled, standardised, values_at
from morphfield.reconstruction.boundaries import SUREST, Logits
from morphfield.reconstruction.localiser import Localiser
from morphfield.reconstruction.ranking import Ranking
from morphfield.registration.oriented_points import OrientedPoints

# Voxels across the thinnest object's thickness, if the images are that fine.
FINENESS = {2: 40, 3: 7}
MOST_VOXELS = 600_000
# How far a first guess may be out, as a share of the objects' radius.
REACH = 0.35
# Added to every logit. Dice is highest at a threshold under one half, and grooming rounds the examples off.
DOUBT_COUNTS_IN = 0.4
# In voxels.
ALONG_THE_NORMAL = np.array([-6, -4, -2.5, -1.2, 1.2, 2.5, 4, 6])
PROFILE = np.linspace(-0.6, 0.6, 7)
# A flat region is padding if it fills more than this share of a view, and less than this share of the objects.
PADDING = 0.02


@dataclass(frozen=True)
class Frame:
    """A frame holds the mean objects, and the size of the voxels in which images are resampled around them."""

    shapes: Sequence[Shape]
    voxel: float

    @classmethod
    def of(cls, shapes: Sequence[Shape], pixel: float) -> Frame:
        """Returns the frame for these mean objects, with voxels no finer than `pixel` and not too many of them."""
        thickness = min(map(thickness_of, shapes))
        frame = cls(shapes, max(pixel, thickness / FINENESS[shapes[0].points.shape[1]]))
        crowding = frame.grid(shapes).values.size / MOST_VOXELS
        return replace(frame, voxel=frame.voxel * max(1, crowding ** (1 / frame.mean.shape[1])))

    @cached_property
    def _mean(self) -> OrientedPoints:
        return OrientedPoints.at_vertices(self.shapes)

    @property
    def mean(self) -> FloatArray:
        """Returns the points of the mean objects, one object after another."""
        return self._mean.points

    @cached_property
    def reach(self) -> float:
        """Returns how far from a first guess the boundary may be."""
        return max(REACH * float(np.mean([rms_radius(shape.points) for shape in self.shapes])), 3 * self.voxel)

    def grid(self, shapes: Sequence[Shape]) -> Volume:
        """Returns an empty grid that holds the shapes and everything within reach of them."""
        return grid_around(np.vstack([shape.points for shape in shapes]), self.voxel, int(self.reach / self.voxel) + 3)

    def looked_at(
        self, image: Volume, to_own: Similarity, guess: Sequence[Shape], moves: FloatArray | None = None
    ) -> Look:
        """Returns the image resampled and standardised around a guess. `to_own` leads to the image's space."""
        grid = self.grid(guess)
        solids = np.array([inside(shape, grid) for shape in guess])
        rims = np.any([solid != ndimage.binary_erosion(solid) for solid in solids], axis=0)
        near = ndimage.distance_transform_edt(~rims) * self.voxel <= self.reach
        view, covered = resampled(image, grid, to_own, moves)
        if (padded := _padding(image, view, solids.sum(axis=0) > 0)) is not None:
            # It is treated as whatever else lies beyond the image: as more of the nearest voxel.
            nearest = ndimage.distance_transform_edt(padded, return_distances=False, return_indices=True)
            view, covered = replace(view, values=view.values[tuple(nearest)]), covered & ~padded
        return Look(self, guess, standardised(view, near & covered), solids, near, covered)


def _padding(image: Volume, view: Volume, solid: BoolArray) -> BoolArray | None:
    """Returns the voxels of a view that show what was filled in around a turned image, or None if there are none.

    Padding has the one value that most of the image's corners have. If it reaches the objects, it is their background.
    """
    corners = image.values[np.ix_(*[[0, -1]] * image.values.ndim)].astype(float)
    value = np.median(corners)
    flat = np.abs(view.values - value) <= 1e-9 * abs(value)
    if np.mean(corners == value) <= 0.5 or flat.mean() <= PADDING:
        return None
    padded = ndimage.maximum_filter(flat, 3)
    return padded if padded[solid].sum() < PADDING * solid.sum() else None


@dataclass(frozen=True)
class Look:
    """A look is an image resampled in the frame of one guess at the objects."""

    frame: Frame
    guess: Sequence[Shape]
    view: Volume
    solids: BoolArray  # (objects, ...): inside the guess
    near: BoolArray
    covered: BoolArray

    def features(self, voxels: IntArray) -> FloatArray:
        """Returns the network's input (voxels, features) for the voxels with these indices (voxels, dim)."""
        frame = self.frame
        guess = OrientedPoints.at_vertices(self.guess)
        points = self.view.to_world(voxels)
        depths, vertices = [], []
        starts = np.cumsum([0, *(len(shape.points) for shape in self.guess)])
        for number, solid in enumerate(self.solids):
            members = np.arange(starts[number], starts[number + 1])
            distances, nearest = KDTree(guess.points[members]).query(
                points, eps=0.2, distance_upper_bound=3 * frame.reach
            )
            vertices.append(members[np.minimum(nearest, len(members) - 1)])
            plane = np.abs(dots(points - guess.points[vertices[-1]], guess.normals[vertices[-1]]))
            depths.append(
                np.where(np.isfinite(distances), plane, 3 * frame.reach) * np.where(solid[tuple(voxels.T)], 1, -1)
            )
        nearest = np.array(vertices)[np.abs(depths).argmin(axis=0), np.arange(len(points))]
        normals = guess.normals[nearest]
        places = (frame.mean[nearest] + points - guess.points[nearest]) / rms_radius(frame.mean)
        waves = np.hstack([places * frequency for frequency in (2, 4.5)])
        smooth = replace(self.view, values=ndimage.gaussian_filter(self.view.values, 0.7))
        along = values_at(smooth, points[:, None] + frame.voxel * ALONG_THE_NORMAL[:, None] * normals[:, None])
        relative = [2 * np.transpose(depths) / frame.reach, places, np.sin(waves), np.cos(waves), normals, along]
        return np.hstack([surroundings(self.view.values, voxels), *relative], dtype=np.float32)

    def logits(self, network: Network, balance: float) -> Logits:
        """Returns each object's logits: the network's near the guess's boundary, and the guess's own elsewhere."""
        values = np.where(self.solids, SUREST, -SUREST)
        values[:, self.near] = np.clip(
            network(self.features(np.argwhere(self.near))).T + DOUBT_COUNTS_IN, -SUREST, SUREST
        )
        return Logits([replace(self.view, values=object_logits) for object_logits in values], self.frame.reach, balance)

    def profiles(self, shapes: Sequence[Shape]) -> FloatArray:
        """Returns intensities (points, offsets) along the objects' normals, with mean zero and length one."""
        vertices = OrientedPoints.at_vertices(shapes)
        smooth = replace(self.view, values=ndimage.gaussian_filter(self.view.values, 1))
        values = values_at(
            smooth, vertices.points[:, None] + self.frame.reach * PROFILE[:, None] * vertices.normals[:, None]
        )
        return (values - values.mean()) / max(float(np.linalg.norm(values - values.mean())), 1e-6)


@dataclass(frozen=True)
class Appearance:
    """An appearance holds all that was learned from a cohort's images for segmenting new ones."""

    voxel: float
    localiser: Localiser
    network: Network
    profiles: FloatArray  # the cohort's mean of `Look.profiles`, of length one
    usual_correlation: float  # how well held-out subjects correlate with that, once they are segmented
    ranking: Ranking
    balance: float
    medial_balance: float
