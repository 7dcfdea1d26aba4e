"""Finding an object that may be turned any way: a coarse search of all rotations, and then Lucas-Kanade steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import ndimage

from morphfield.geometry.arrays import FloatArray, dots, lengths, unit
from morphfield.geometry.raster import grid_around
from morphfield.geometry.similarity import Similarity, axis_mirrors, rotations_by, small_turns
from morphfield.geometry.volume import Volume
from morphfield.imaging.views import resampled

ROTATIONS = {2: 48, 3: 1800}
COARSE_SAMPLES, FINE_SAMPLES = 320, 1500
MOST_SHIFTS = 120
FINALISTS, STEPS = 40, 10


@lru_cache(maxsize=2)
def spread_rotations(dim: int) -> FloatArray:
    """Returns rotations (n, dim, dim) spread evenly. In 3D they are Alexa's super-Fibonacci spiral of quaternions."""
    steps = np.arange(ROTATIONS[dim]) + 0.5
    shares = steps / len(steps)
    if dim == 2:
        return rotations_by(2 * np.pi * shares[:, None])
    from scipy.spatial.transform import Rotation

    turns = 2 * np.pi * steps[:, None] / [np.sqrt(2), 1.533751168755204]
    radii = np.sqrt(np.column_stack([shares, 1 - shares]))
    return Rotation.from_quat(np.hstack([radii * np.sin(turns), radii * np.cos(turns)])[:, [0, 2, 1, 3]]).as_matrix()


def _normalised(values: FloatArray) -> FloatArray:
    """Returns the values with mean zero and length one along the last axis."""
    return unit(values - values.mean(axis=-1, keepdims=True))


@dataclass(frozen=True)
class Scene:
    """A scene is the part of an image that is searched, about its centre and in the model's units."""

    template: Volume
    view: Volume
    known: Volume
    to_own: Similarity

    @classmethod
    def of(cls, template: Volume, image: Volume, centre: FloatArray, size: float, reach: float) -> Scene:
        """Returns the scene that holds the template, scaled by `size`, anywhere within `reach` of `centre`."""
        dim, step = len(centre), template.axes[0, 0]
        extent = reach + 1.1 * lengths(template.to_world(np.array([[0] * dim, template.values.shape]))).max()
        grid = grid_around(extent * np.array([[-1.0] * dim, [1.0] * dim]), step)
        to_own = Similarity(np.eye(dim), size, centre)
        view, covered = resampled(image, grid, to_own)
        # What was filled in around a turned image is not darkness.
        covered &= ndimage.minimum_filter(view.values, 2) > image.values.min()
        values = np.where(covered, view.values - np.median(view.values[covered] if covered.any() else 0), 0)
        return cls(
            template,
            replace(view, values=values.astype(np.float32)),
            replace(view, values=covered.astype(np.float32)),
            to_own,
        )

    def _samples(self, count: int, blur: float) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Returns up to `count` places of the blurred template, its values there, and its gradients."""
        values = ndimage.gaussian_filter(self.template.values.astype(float), blur)
        voxels = np.indices(values.shape).reshape(values.ndim, -1).T
        voxels = voxels[lengths(2 * voxels / (np.array(values.shape) - 1) - 1) < 1.15]
        at = tuple(np.random.default_rng(0).permutation(voxels)[:count].T)
        slopes = np.column_stack([gradient[at] for gradient in np.gradient(values, self.template.axes[0, 0])])
        return self.template.to_world(np.transpose(at)), values[at], slopes

    def searched(self, reach: float, hands: Sequence[bool]) -> list[Similarity]:
        """Returns the best few poses among all rotations of these hands, within `reach` of the centre."""
        places, values, _ = self._samples(COARSE_SAMPLES, 0.7)
        step = self.template.axes[0, 0]
        dim, blurred = places.shape[1], ndimage.gaussian_filter(self.view.values, 0.7)
        turns = np.concatenate(
            [spread_rotations(dim) @ axis_mirrors(dim)[0] if hand else spread_rotations(dim) for hand in hands]
        )
        most = int(reach / step / 2)
        shifts = 2 * (np.indices((2 * most + 1,) * dim).reshape(dim, -1).T - most)
        shifts = shifts[np.argsort(lengths(1.0 * shifts), kind="stable")[: MOST_SHIFTS * (4 - dim) ** 2]]
        shifts = shifts[lengths(1.0 * shifts) <= reach / step]
        strides = np.array(blurred.strides) // blurred.itemsize
        voxels = np.rint(self.view.to_indices(places @ turns.mT)).astype(int) @ strides
        template_values = _normalised(values).astype(np.float32)
        scores = np.array(
            [_normalised(blurred.ravel()[voxels + shift]) @ template_values for shift in shifts @ strides]
        )
        best = np.argsort(-scores.max(axis=0))[:FINALISTS]
        return [Similarity(turns[k], 1.0, step * shifts[scores[:, k].argmax()]).then(self.to_own) for k in best]

    def refined(self, poses: Sequence[Similarity]) -> list[tuple[float, Similarity]]:
        """Returns each pose after Lucas-Kanade steps, as a pair of its correlation and the pose. Sizes are kept."""
        places, values, slopes = self._samples(FINE_SAMPLES, 0.3)
        poses, dim = [pose.then(self.to_own.inverse()) for pose in poses], places.shape[1]
        columns = np.column_stack([slopes, (slopes[:, None] @ small_turns(places))[:, 0], values, np.ones(len(values))])
        for step in range(STEPS + 1):
            # The view's axes are those of the model, and coordinates come first, where sums are quicker.
            points = np.stack([pose.scale * pose.rotation @ places.T + pose.translation[:, None] for pose in poses], 1)
            indices = (points - self.view.origin[:, None, None]) / self.view.axes[0, 0]
            seen, known = (
                ndimage.map_coordinates(volume.values, indices, order=1, mode="nearest")
                for volume in (self.view, self.known)
            )
            weights = known > 0.9
            if step < STEPS:
                weighted = columns.T * weights[:, None]
                solved = np.linalg.solve(
                    weighted @ columns + 1e-6 * np.eye(columns.shape[1]), weighted @ seen[..., None]
                )[..., 0]
                moves = solved[:, :-2] / np.maximum(
                    solved[:, -2:-1], 0.3 * seen.std(axis=1, keepdims=True) / values.std() + 1e-30
                )
                poses = [
                    Similarity(turn, 1.0, -move[:dim]).then(pose)
                    for move, turn, pose in zip(moves, rotations_by(-moves[:, dim:]), poses, strict=True)
                ]
        counts = np.maximum(weights.sum(axis=1, keepdims=True), 1)
        template_values, image_values = (
            unit(weights * (intensities - (intensities * weights).sum(axis=1, keepdims=True) / counts))
            for intensities in (values, seen)
        )
        scores = dots(template_values, image_values) * np.minimum(counts[:, 0] / (0.7 * len(places)), 1)
        return [(score, pose.then(self.to_own)) for score, pose in zip(scores.tolist(), poses, strict=True)]
