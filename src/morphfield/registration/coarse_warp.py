"""A quick, smooth warp of a few hundred places onto a subject, from several poses at once.

It is too coarse to give correspondence. It shows what a pose would cost: what the warp leaves, how much it has to
strain the template, and how the curvatures disagree at the places that it pairs.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from morphfield.geometry.arrays import FloatArray, IntArray, centred, dots, lengths, rms_radius, unit
from morphfield.geometry.similarity import best_rotation
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.rigid import Placements
from morphfield.registration.warp import farthest_first

PLACES = 224
# The displacement is an affine map and this many leading functions of a Gaussian kernel, whose width is in radii.
FUNCTIONS, WIDTH = 14, 0.7
# For each step: what a squared displacement costs beside the same distance left.
STIFFNESSES = (0.3, 0.1, 0.03, 0.02)
# The weight of the distance between matched points, beside that to the tangent plane.
GRIP = 0.03
# A match that is this share of the radius away counts half.
TOLERANCE = 0.25


@dataclass(frozen=True)
class CoarseMatch:
    """A coarse match holds the result of the warp from each pose, in the template's frame."""

    attitudes: FloatArray  # (poses, dim, dim): from the subject's frame
    places: FloatArray  # (poses, places, dim): on the subject, centred and of unit radius
    normals: FloatArray
    # Each (poses, values): the distances that the warp leaves, the logarithmic strain of the edges, the difference in
    # curvature along them, and the displacement of the places.
    description: tuple[FloatArray, ...]


@dataclass(frozen=True)
class CoarseTemplate:
    """A coarse template is a set of well-spread places on a boundary of unit radius."""

    boundary: OrientedPoints

    @classmethod
    def of(cls, dense: OrientedPoints) -> CoarseTemplate:
        """Returns the template of places chosen from `dense`. Any leading run of them is spread evenly too."""
        count = min(PLACES if dense.dim == 3 else PLACES // 2, len(dense))
        return cls(dense[farthest_first(dense.keys(dense.points, dense.normals, dense.objects), count)])

    def __reduce__(self) -> tuple[object, ...]:
        return CoarseTemplate, (self.boundary,)

    @cached_property
    def _basis(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Returns functions (places, n) of mean square one, their pairwise products, and a penalty for each."""
        points, count = centred(self.boundary.points), len(self.boundary)
        kernel = 1 + points @ points.T + np.exp(-cdist(points, points, "sqeuclidean") / (2 * WIDTH**2))
        variances, functions = eigh(kernel / count, subset_by_index=(max(count - FUNCTIONS - 4, 0), count - 1))
        functions = functions * np.sqrt(count)
        products = (functions[:, :, None] * functions[:, None]).reshape(count, -1)
        return functions, products.T.astype(np.float32), 0.05 / np.maximum(variances, 1e-6)

    @cached_property
    def _edges(self) -> IntArray:
        """Returns the edges (2, edges) that join each place to its nearest neighbours."""
        boundary = self.boundary
        near = boundary.neighbours(boundary.points, boundary.normals, boundary.objects, 2 * boundary.dim - 1)[:, 1:]
        pairs = np.column_stack([np.repeat(np.arange(len(boundary)), near.shape[1]), near.ravel()])
        return np.unique(np.sort(pairs, axis=1), axis=0).T

    def _along_edges(self, places: FloatArray, normals: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Returns the logarithm of each edge's length, and how far the normal turns along it."""
        start, end = self._edges
        steps, usual = places.take(end, axis=-2) - places.take(start, axis=-2), self._edge_lengths
        spans = np.hypot(lengths(steps), 0.3 * usual)
        return np.log(spans), dots(normals.take(end, axis=-2) - normals.take(start, axis=-2), steps) / spans

    @cached_property
    def _at_rest(self) -> tuple[FloatArray, FloatArray]:
        """Returns `_along_edges` of the undeformed template."""
        return self._along_edges(self.boundary.points, self.boundary.normals)

    @cached_property
    def _edge_lengths(self) -> FloatArray:
        return lengths(np.subtract(*self.boundary.points[self._edges])) + 1e-6

    def _warped(self, subject: OrientedPoints, starts: Placements) -> FloatArray:
        """Returns the places (poses, places, dim) in the subject's frame, after point-to-plane steps both ways."""
        template = self.boundary
        functions, products, penalties = self._basis
        poses = len(starts)
        count, dim = template.points.shape
        samples = subject.thinned(len(template) * 2 // 3)
        laid, normals = starts(template.points), template.normals @ starts.maps
        sample_keys = subject.keys(samples.points, samples.normals, samples.objects).astype(np.float32)
        sample_keys = np.column_stack([sample_keys, np.ones(len(sample_keys), np.float32)])
        firsts, size = count * np.arange(poses)[:, None], len(penalties) * dim
        warped = laid

        def backward(warped: FloatArray) -> IntArray:
            """Returns the nearest warped place to each of the subject's samples, (poses, samples)."""
            # There are so few that comparing every pair is quicker than building a tree for each pose.
            keys = subject.keys(warped, normals, template.objects).astype(np.float32)
            return (sample_keys @ np.concatenate([keys, -dots(keys, keys)[..., None] / 2], axis=2).mT).argmax(axis=2)

        for stiffness in STIFFNESSES:
            ahead, back = subject.nearest(warped, normals, template.objects), backward(warped)
            rows = np.concatenate([(np.arange(count) + firsts).ravel(), (back + firsts).ravel()])
            targets = np.concatenate([subject.points.take(ahead.ravel(), axis=0), *[samples.points] * poses])
            planes = np.concatenate([subject.normals.take(ahead.ravel(), axis=0), *[samples.normals] * poses])
            weights = np.repeat([0.5 / count, 0.5 / len(samples)], [ahead.size, back.size])
            weights /= 1 + (dots(targets - warped.reshape(-1, dim).take(rows, axis=0), planes) / TOLERANCE) ** 2
            summed = sparse.csc_array((weights, rows, np.arange(len(rows) + 1)), shape=(poses * count, len(rows)))
            springs = np.einsum("pi,pj->pij", planes, planes).reshape(-1, dim * dim) + GRIP * np.eye(dim).ravel()
            gaps = targets - laid.reshape(-1, dim).take(rows, axis=0)
            pulls = summed @ (dots(gaps, planes)[:, None] * planes + GRIP * gaps)
            matrix = products @ (summed @ springs).reshape(poses, count, -1).astype(np.float32)
            matrix = matrix.reshape(poses, len(penalties), -1, dim, dim).swapaxes(2, 3).reshape(poses, size, size)
            matrix = matrix + np.diag(np.repeat(stiffness * penalties, dim))
            moves = np.linalg.solve(matrix, (functions.T @ pulls.reshape(laid.shape)).reshape(poses, size, 1))
            warped = laid + functions @ moves.reshape(poses, -1, dim)
        return warped

    def matched(self, subject: OrientedPoints, starts: Placements) -> CoarseMatch:
        """Returns the match from each of `starts`, which lay the template on the subject rigidly."""
        template, warped = self.boundary, self._warped(subject, starts)
        near = subject.neighbours(warped, template.normals @ starts.maps, template.objects, 3)
        gaps = subject.points.take(near, axis=0).mean(axis=2) - warped
        planes = unit(subject.normals.take(near, axis=0).sum(axis=2))
        heights = dots(gaps, planes)
        # Within a sample's spacing, a gap along the surface is only that of the sampling.
        beside = gaps - heights[..., None] * planes
        beside *= np.maximum(1 - 0.3 * np.median(self._edge_lengths) / (lengths(beside) + 1e-12), 0)[..., None]
        places = centred(warped + heights[..., None] * planes + beside)
        places /= rms_radius(places)[:, None, None]
        hands = np.linalg.det(starts.maps) < 0
        attitudes = np.array(
            [
                best_rotation(matches, centred(template.points), hand)
                for matches, hand in zip(places, hands, strict=True)
            ]
        )
        places, planes = places @ attitudes.mT, planes @ attitudes.mT
        spans, bends = self._along_edges(places, planes)
        usual_spans, usual_bends = self._at_rest
        moves = (places - template.points).reshape(len(places), -1)
        return CoarseMatch(attitudes, places, planes, (heights, spans - usual_spans, bends - usual_bends, moves))
