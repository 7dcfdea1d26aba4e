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
    """For each pose, in the template's frame."""

    attitudes: FloatArray  # (poses, dim, dim): from the subject's frame
    places: FloatArray  # (poses, places, dim): on the subject, centred and of unit radius
    normals: FloatArray
    # Each (poses, values): the distances that the warp leaves, the logarithmic strain of the edges, the difference in
    # curvature along them, and the displacement of the places.
    description: tuple[FloatArray, ...]


@dataclass(frozen=True)
class CoarseTemplate:
    """Well-spread places on a boundary of unit radius."""

    boundary: OrientedPoints

    @classmethod
    def of(cls, dense: OrientedPoints) -> CoarseTemplate:
        """Any leading run of its places is spread evenly too."""
        count = min(PLACES if dense.dim == 3 else PLACES // 2, len(dense))
        return cls(dense[farthest_first(dense.keys(dense.points, dense.normals, dense.objects), count)])

    def __reduce__(self) -> tuple[object, ...]:
        return CoarseTemplate, (self.boundary,)

    @cached_property
    def _basis(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Functions (places, n) of mean square one, their products in pairs, and what each one's square costs."""
        points, count = centred(self.boundary.points), len(self.boundary)
        kernel = 1 + points @ points.T + np.exp(-cdist(points, points, "sqeuclidean") / (2 * WIDTH**2))
        variances, functions = eigh(kernel / count, subset_by_index=(max(count - FUNCTIONS - 4, 0), count - 1))
        functions = functions * np.sqrt(count)
        products = (functions[:, :, None] * functions[:, None]).reshape(count, -1)
        return functions, products.T.astype(np.float32), 0.05 / np.maximum(variances, 1e-6)

    @cached_property
    def _edges(self) -> IntArray:
        """(2, edges): each place with its nearest."""
        own = self.boundary
        near = own.neighbours(own.points, own.normals, own.objects, 2 * own.dim - 1)[:, 1:]
        pairs = np.column_stack([np.repeat(np.arange(len(own)), near.shape[1]), near.ravel()])
        return np.unique(np.sort(pairs, axis=1), axis=0).T

    def _along_edges(self, places: FloatArray, normals: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The logarithm of each edge's length, and how far the normal turns along it."""
        one, other = self._edges
        steps, usual = places.take(other, axis=-2) - places.take(one, axis=-2), self._edge_lengths
        spans = np.hypot(lengths(steps), 0.3 * usual)
        return np.log(spans), dots(normals.take(other, axis=-2) - normals.take(one, axis=-2), steps) / spans

    @cached_property
    def _at_rest(self) -> tuple[FloatArray, FloatArray]:
        return self._along_edges(self.boundary.points, self.boundary.normals)

    @cached_property
    def _edge_lengths(self) -> FloatArray:
        return lengths(np.subtract(*self.boundary.points[self._edges])) + 1e-6

    def _warped(self, subject: OrientedPoints, starts: Placements) -> FloatArray:
        """The places (poses, places, dim) in the subject's frame, after point-to-plane steps in both directions."""
        own, (functions, products, penalties) = self.boundary, self._basis
        poses, (count, dim), some = len(starts), own.points.shape, subject.thinned(len(own) * 2 // 3)
        laid, normals = starts(own.points), own.normals @ starts.maps
        theirs = subject.keys(some.points, some.normals, some.objects).astype(np.float32)
        theirs = np.column_stack([theirs, np.ones(len(theirs), np.float32)])
        firsts, size = count * np.arange(poses)[:, None], len(penalties) * dim
        warped = laid

        def backward(warped: FloatArray) -> IntArray:
            # There are so few that comparing every pair is quicker than building a tree for each pose.
            keys = subject.keys(warped, normals, own.objects).astype(np.float32)
            return (theirs @ np.concatenate([keys, -dots(keys, keys)[..., None] / 2], axis=2).mT).argmax(axis=2)

        for stiffness in STIFFNESSES:
            ahead, back = subject.nearest(warped, normals, own.objects), backward(warped)
            rows = np.concatenate([(np.arange(count) + firsts).ravel(), (back + firsts).ravel()])
            targets = np.concatenate([subject.points.take(ahead.ravel(), axis=0), *[some.points] * poses])
            planes = np.concatenate([subject.normals.take(ahead.ravel(), axis=0), *[some.normals] * poses])
            weights = np.repeat([0.5 / count, 0.5 / len(some)], [ahead.size, back.size])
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
        """`starts` lay the template on the subject, rigidly."""
        own, warped = self.boundary, self._warped(subject, starts)
        near = subject.neighbours(warped, own.normals @ starts.maps, own.objects, 3)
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
            [best_rotation(each, centred(own.points), hand) for each, hand in zip(places, hands, strict=True)]
        )
        places, planes = places @ attitudes.mT, planes @ attitudes.mT
        (spans, bends), (usual_spans, usual_bends) = self._along_edges(places, planes), self._at_rest
        moves = (places - own.points).reshape(len(places), -1)
        return CoarseMatch(attitudes, places, planes, (heights, spans - usual_spans, bends - usual_bends, moves))
