"""The one score of how far a subject lies from a cohort.

It is a regularised Mahalanobis distance from the other subjects, over the upper quartile of the cohort's own. The few
who are most like a subject are left out with it, so that one slip, made three times, does not vouch for itself. A
larger group does vouch for its members, since it is a kind.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, evenly_chosen, lengths
from morphfield.geometry.procrustes import preshapes, turned_onto
from morphfield.geometry.shape import shape_from_cells
from morphfield.geometry.similarity import Similarity

FEWEST_TO_JUDGE = 5
MOST_COMPARED = 300
# No direction is taken to vary by less than this share of the total variance, or that share of the radius.
RIDGE, SLIGHTEST = 0.02, 0.003
# Every subject has this many degrees of freedom, so that a cohort with one mode is not judged by its near zeros.
LEAST_FREEDOM = 4.0
# The limit, in upper quartiles. One subject in a thousand passes it in generated cohorts of one kind, or under one
# in a hundred if they have fewer than 15. It widens below `SMALL_COHORT`, where the quartile itself is unsure.
LIMIT, SMALL_COHORT = 2.25, 8
SWAP_CANDIDATES = 6
SETTLING_STEPS = 15


def a_few(count: int) -> int:
    """Returns how many of a cohort are still single cases, and not a group."""
    return int(np.clip(count // 5, 1, 5))


@dataclass(frozen=True)
class Superimposed:
    """Subjects beside a cohort, at unit centroid size, in one pose and hand."""

    points: FloatArray  # (subjects, points, dim)
    members: list[int]  # those that stand for the cohort
    median: FloatArray  # (points, dim)

    @classmethod
    def of(cls, points: FloatArray, cohort_size: int) -> Superimposed:
        """Returns points (subjects, points, dim) superimposed on the cohort, which is the first `cohort_size`."""
        units, members = preshapes(points), evenly_chosen(cohort_size, MOST_COMPARED)
        aligned = turned_onto(units, np.median(turned_onto(units[members], units[0], None), axis=0), None)
        return cls(aligned, members, np.median(aligned[members], axis=0))

    @cached_property
    def offsets(self) -> FloatArray:
        """Returns each subject's offsets from the median shape, (subjects, points · dim)."""
        return (self.points - self.median).reshape(len(self.points), -1)

    def place_of_departure(self, subject: int, cells: IntArray) -> int:
        """Returns the point of the median shape near which a subject departs most from it.

        On a boundary, that is by the gap between the two once the rest lies close, since points may only have slid.
        """
        points = self.points[subject]
        if not len(cells):
            usual = np.median(lengths(self.points[self.members] - self.median), axis=0)
            return int((lengths(points - self.median) / (usual + usual.mean() + 1e-12)).argmax())
        median = shape_from_cells(self.median, cells)
        for _ in range(SETTLING_STEPS):
            places = median.closest(points)[0]
            close = lengths(places - points) <= np.quantile(lengths(places - points), 0.7)
            points = Similarity.between(points[close], places[close])(points)
        beyond, lacking = median.distances(points), shape_from_cells(points, cells).distances(self.median)
        if lacking.max() > beyond.max():
            return int(lacking.argmax())
        return int(lengths(self.median - points[beyond.argmax()]).argmin())

    def swapped_pair(self, subject: int) -> tuple[int, int] | None:
        """Returns the two points, if any, whose exchange leaves the subject no farther out than the cohort goes."""
        points = self.points[subject]
        suspects = np.sort(np.argsort(-lengths(points - self.median))[:SWAP_CANDIDATES])

        def distance_with(pair: tuple[int, int]) -> float:
            exchanged = points.copy()
            exchanged[list(pair)] = points[list(pair[::-1])]
            return float(np.linalg.norm(turned_onto(exchanged, self.median, None) - self.median))

        best = min(combinations(suspects.tolist(), 2), key=distance_with)
        distances = lengths(self.offsets)
        # The exchange has to account for most of the squared distance.
        bound = min(distances[subject] / np.sqrt(2), LIMIT * np.quantile(distances[self.members], 0.75, method="lower"))
        return best if distance_with(best) < bound else None


@dataclass(frozen=True)
class OutlierScores:
    """How far each subject lies from the cohort. A score over one is far."""

    scores: FloatArray
    with_company: FloatArray  # the same, with those who are most like it left in

    @classmethod
    def of(cls, rows: FloatArray, members: list[int], log_sizes: FloatArray | None = None) -> OutlierScores:
        """Returns the scores of `rows` (subjects, k): offsets from the `members`' median, as shares of the radius.

        Size counts if it is given. All score zero in a cohort that is too small, or that does not vary.
        """
        count, squares = len(members), dots(rows, rows)[members]
        if count < FEWEST_TO_JUDGE or np.quantile(squares, 0.75, method="lower") < 1e-18:
            return cls(np.zeros(len(rows)), np.zeros(len(rows)))
        products = rows @ rows[members].T
        self_products = dots(rows, rows)
        if log_sizes is not None:
            sizes = log_sizes - np.median(log_sizes[members])
            products, self_products = products + np.outer(sizes, sizes[members]), self_products + sizes**2
        ridge = count * max(RIDGE * float(np.median(squares)), SLIGHTEST**2)
        # A wide prior on a constant stands for the unknown mean.
        robust, plain = (
            np.sqrt(count * np.maximum(variances, 0) + LEAST_FREEDOM)
            for variances in held_out_variances(
                products / ridge + 1e4, self_products / ridge + 1e4, members, a_few(count) - 1
            )
        )
        limit = LIMIT * max(1, SMALL_COHORT / count) * np.quantile(robust[members], 0.75, method="lower")
        return cls(robust / limit, plain / limit)

    @property
    def is_far(self) -> BoolArray:
        return self.scores > 1


def held_out_variances(
    products: FloatArray, self_products: FloatArray, members: list[int], company: int
) -> tuple[FloatArray, FloatArray]:
    """Returns each row's kriging variance given the other members: less its `company`, and then with them.

    `products` (rows, members) and `self_products` (rows,) are inner products, and the noise has unit variance. A row's
    company are the members that weigh most in its prediction. Both come from one inverse, by block elimination.
    """
    inverse = np.linalg.inv(products[members] + np.eye(len(members)))
    weights, pivots = products @ inverse, inverse.diagonal()
    variances = self_products - dots(weights, products)
    weights[members], variances[members] = np.eye(len(members)) - inverse / pivots[:, None], 1 / pivots - 1
    ranking = weights.copy()
    ranking[members, np.arange(len(members))] = -np.inf
    nearest = np.argsort(-ranking, axis=1)[:, :company]
    blocks, pulls = inverse[nearest[:, :, None], nearest[:, None]], np.take_along_axis(weights, nearest, axis=1)
    blocks[members] -= pivots[:, None, None] * pulls[members, :, None] * pulls[members, None]
    return variances + dots(pulls, np.linalg.solve(blocks, pulls[..., None])[..., 0]), variances
