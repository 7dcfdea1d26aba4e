"""The objective that outlines and surfaces share: equation 12 of Wang, Qi and Li.

    total = description length + node cost + curvature cost + invariant cost

The node cost (equation 3) holds the cohort's mean parameterisation in place, so that points cannot crowd into the
easy parts. The other two (equations 4 and 9 to 11) are the variance across subjects of the features that each point
sees: first its curvatures, then its image invariants.

Subjects are improved one at a time against a frozen `Reference`. `SubjectObjective` has the gradient of the total
with respect to that subject, times the number of subjects.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from morphfield.correspondence.description_length import AddedLength, length_of_modes
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray, IntArray
from morphfield.geometry.procrustes import Superimposition, generalised_procrustes

# These bound the work for a subject. Below the cut the cost is the total variance, which needs no modes.
MOST_MODES = 64

SLIGHTEST_MODE = 0.1
# A variance below this is taken for noise, so that circles and spheres are not matched by their roughness.
FAINTEST_CURVATURE = 0.005
# No invariant is trusted beyond this ratio of its variance across a shape to its variance between subjects.
MOST_RELIABLE = 30.0


@dataclass(frozen=True)
class Parameterisation:
    """Where the corresponding points lie on one subject."""

    points: FloatArray  # (points, dim)
    nodes: FloatArray  # (points, k): the parameterisation whose cohort mean the node cost holds
    features: FloatArray  # (points, features), free of units; NaN for the invariants of a subject with no image
    # On a surface: the features' gradients (points, features, 3).
    slopes: FloatArray = field(default_factory=lambda: np.zeros(0))


def curvature_weights(curvatures: Sequence[FloatArray], weight: float) -> FloatArray:
    """Returns `weight` over each curvature's variance across a shape, from all subjects' values (places, curvatures).

    That puts the faint features of a smooth cohort on a par with the corners of an angular one.
    """
    return weight / (np.mean([values.var(axis=0) for values in curvatures], axis=0) + FAINTEST_CURVATURE)


def reliabilities(features: FloatArray, most_reliable: float = MOST_RELIABLE) -> FloatArray:
    """Returns how much each feature (subjects, points, features) tells about where a point is, over their number.

    It is the precision of a value given its point, less its precision given only that it is somewhere on the shape.
    A feature that differs between subjects as much as it does between places gets nothing.
    """
    features = features[~np.isnan(features[:, 0]).any(axis=1)]
    if len(features) < 2:
        return np.zeros(features.shape[2])
    overall = features.var(axis=(0, 1)) + 1e-6
    between = np.clip(features.var(axis=0, ddof=1).mean(axis=0), overall / most_reliable, overall)
    return (1 / between - 1 / overall) / features.shape[2]


@dataclass(frozen=True)
class Objective:
    """The cut, and the weights of the other costs.

    With `curvature_inside`, the curvatures join the points in the description length, and have no cost apart.
    """

    cut: float  # a share of the root-mean-square radius
    node_weight: float
    node_target: FloatArray  # (points, k)
    curvature_weights: FloatArray  # (curvatures,)
    image_weights: FloatArray = field(default_factory=lambda: np.zeros(0))  # (invariants,)
    curvature_inside: bool = False

    @property
    def feature_weights(self) -> FloatArray:
        outside = np.zeros_like(self.curvature_weights) if self.curvature_inside else self.curvature_weights
        return np.append(outside, self.image_weights)

    @property
    def inside_scales(self) -> FloatArray:
        """Returns factors for the curvatures that are inside. Below the cut, they then cost what they would outside."""
        scales = self.cut * np.sqrt(self.curvature_weights / len(self.node_target))
        return scales if self.curvature_inside else scales[:0]

    def trusting_images(self, parameterisations: Sequence[Parameterisation], weight: float) -> Objective:
        """Returns the objective with each invariant weighted by how well the subjects now agree on it."""
        invariants = np.array([p.features[:, len(self.curvature_weights) :] for p in parameterisations])
        return replace(self, image_weights=weight * reliabilities(invariants))

    def described(self, aligned: FloatArray, features: FloatArray) -> FloatArray:
        """Returns what the description length sees of subjects (..., points, dim), flattened."""
        scales = self.inside_scales
        return np.concatenate([aligned, features[..., : len(scales)] * scales], axis=-1).reshape(
            *aligned.shape[:-2], -1
        )

    def _model(self, parameterisations: Sequence[Parameterisation]) -> LowRankGaussian:
        aligned = generalised_procrustes(np.array([p.points for p in parameterisations]))
        return LowRankGaussian.fit(self.described(aligned, np.array([p.features for p in parameterisations])))

    def costs(self, parameterisations: Sequence[Parameterisation]) -> dict[str, float]:
        """Returns each term of the cohort's objective, by name."""
        drift = np.mean([p.nodes for p in parameterisations], axis=0) - self.node_target
        features = np.array([p.features for p in parameterisations])
        spread = np.nansum((features - _mean_where_seen(features)[0]) ** 2, axis=0).mean(axis=0) / len(features)
        curvature, invariants = np.split(spread * self.feature_weights, [len(self.curvature_weights)])
        return {
            "description_length": length_of_modes(self._model(parameterisations).variances, self.cut),
            "node": self.node_weight * float((drift**2).sum(axis=1).mean()),
            "curvature": float(curvature.sum()),
        } | ({"invariants": float(invariants.sum())} if len(invariants) else {})

    def freeze(self, parameterisations: Sequence[Parameterisation]) -> Reference:
        """Returns the cohort as it now lies, as a reference against which one subject can be improved."""
        model = self._model(parameterisations)
        return Reference(
            self,
            len(parameterisations),
            model.truncate(min(MOST_MODES, int((model.variances > SLIGHTEST_MODE * self.cut**2).sum()))),
            np.mean([p.nodes for p in parameterisations], axis=0),
            *_mean_where_seen(np.array([p.features for p in parameterisations])),
        )


def _mean_where_seen(features: FloatArray) -> tuple[FloatArray, IntArray]:
    """Returns each feature's mean (points, features) over the subjects that have it, and how many those are."""
    counts = (~np.isnan(features[:, 0])).sum(axis=0)
    return np.nansum(features, axis=0) / np.maximum(counts, 1), counts


@dataclass(frozen=True)
class Reference:
    """All that one subject needs to know of the cohort."""

    objective: Objective
    count: int
    shapes: LowRankGaussian  # of aligned preshapes
    node_mean: FloatArray  # (points, k)
    feature_mean: FloatArray  # (points, features)
    feature_counts: IntArray  # (features,): how many subjects have each

    @property
    def mean(self) -> FloatArray:
        """Returns the mean preshape, (points, dim)."""
        mean = self.shapes.mean.reshape(len(self.node_mean), -1)
        return mean[:, : mean.shape[1] - len(self.objective.inside_scales)]

    @cached_property
    def _added_length(self) -> AddedLength:
        objective = self.objective
        return AddedLength.to(self.shapes, self.count, objective.cut, self.mean.shape[1], objective.inside_scales)

    def for_outsider(self, subject: Parameterisation) -> SubjectObjective:
        """Returns the objective of a subject that is not in the cohort, from where its points now lie."""
        objective, counts = self.objective, self.feature_counts
        return SubjectObjective(
            self._added_length,
            Spring(subject.nodes - (self.node_mean - objective.node_target), np.array(objective.node_weight)),
            Spring(self.feature_mean, objective.feature_weights * counts / (counts + 1)),
        )

    def for_member(self, subject: Parameterisation, alone: bool = False) -> SubjectObjective:
        """Returns the objective of a member, from where its points lay when the reference was frozen.

        Unless it moves `alone`, it answers for the drift of the nodes' mean as if the rest moved with it.
        """
        objective, count = self.objective, self.count
        row = objective.described(Superimposition.of(subject.points, self.mean).aligned, subject.features)
        leverage = count if alone else 1
        other_counts = np.maximum(self.feature_counts - 1, 0)
        return SubjectObjective(
            self._added_length.of_member(row),
            Spring(
                subject.nodes - leverage * (self.node_mean - objective.node_target),
                np.array(objective.node_weight / leverage),
            ),
            Spring(
                (self.feature_counts * self.feature_mean - subject.features) / np.maximum(other_counts, 1),
                objective.feature_weights * other_counts / (other_counts + 1),
            ),
        )


@dataclass(frozen=True)
class Spring:
    """The mean over points of Σ weight · (value − rest)². A value that is NaN costs nothing."""

    rest: FloatArray  # (points, k)
    weights: FloatArray  # one for all, or (k,)

    @property
    def stiffness(self) -> FloatArray:
        """Returns the second derivative with respect to each value."""
        return 2 * self.weights / len(self.rest)

    def __call__(self, values: FloatArray) -> tuple[float, FloatArray]:
        """Returns the cost and its gradient."""
        stretch = zero_where_unseen(values - self.rest)
        gradient = self.stiffness * stretch
        return float(np.vdot(gradient, stretch)) / 2, gradient


def zero_where_unseen(values: FloatArray) -> FloatArray:
    return np.where(np.isnan(values), 0, values)


@dataclass(frozen=True)
class SubjectObjective:
    """The terms that one subject is charged. A matcher chains them to its own way of moving points."""

    length: AddedLength  # of the points, and of any curvatures inside
    node: Spring  # of the nodes
    feature: Spring  # of the features
