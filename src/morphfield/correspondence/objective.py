"""The objective that outlines and surfaces share: equation 12 of Wang, Qi and Li.

    total = description length + node cost + feature cost

The node cost (equation 3) holds the cohort's mean parameterisation in place, so that points cannot crowd into the
easy parts. The feature cost (equation 4, for curvature) is the variance across subjects of what each point sees.

Subjects are improved one at a time against a frozen `Reference`. `SubjectObjective` has the gradient of the total
with respect to that subject, times the number of subjects.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from morphfield.correspondence.description_length import AddedLength, description_length
from morphfield.gaussian.low_rank import LowRankGaussian
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.procrustes import Superimposition, generalised_procrustes

# Bounds the work per subject in large cohorts. Later modes are taken to lie below the cut, where they need no basis.
MOST_MODES = 64
# A variance below this is taken for noise, so that circles and spheres are not matched by their roughness.
FAINTEST_FEATURE = 0.005


@dataclass(frozen=True)
class Placement:
    """Where the corresponding points lie on one subject."""

    points: FloatArray  # (points, dim)
    nodes: FloatArray  # (points, k): the parameterisation whose cohort mean the node cost holds
    features: FloatArray  # (points, features), free of units


def feature_weights(features: Sequence[FloatArray], weight: float) -> FloatArray:
    """`weight` over each feature's variance across a shape, from every subject's values (places, features).

    That puts the faint features of a smooth cohort on a par with the corners of an angular one.
    """
    return weight / (np.mean([values.var(axis=0) for values in features], axis=0) + FAINTEST_FEATURE)


@dataclass(frozen=True)
class Objective:
    cut: float  # a share of the root-mean-square radius
    node_weight: float
    node_target: FloatArray  # (points, k)
    feature_weights: FloatArray  # (features,)

    def costs(self, placements: Sequence[Placement]) -> dict[str, float]:
        drift = np.mean([p.nodes for p in placements], axis=0) - self.node_target
        spread = np.var([p.features for p in placements], axis=0)
        return {
            "description_length": description_length(np.array([p.points for p in placements]), self.cut),
            "node": self.node_weight * float((drift**2).sum(axis=1).mean()),
            "curvature": float(spread.mean(axis=0) @ self.feature_weights),
        }

    def freeze(self, placements: Sequence[Placement]) -> Reference:
        aligned = generalised_procrustes(np.array([p.points for p in placements]))
        return Reference(
            objective=self,
            count=len(placements),
            shapes=LowRankGaussian.fit(aligned.reshape(len(aligned), -1)).truncate(MOST_MODES),
            node_mean=np.mean([p.nodes for p in placements], axis=0),
            feature_mean=np.mean([p.features for p in placements], axis=0),
        )


@dataclass(frozen=True)
class Reference:
    """All that one subject needs to know of the cohort."""

    objective: Objective
    count: int
    shapes: LowRankGaussian  # of aligned preshapes
    node_mean: FloatArray  # (points, k)
    feature_mean: FloatArray  # (points, features)

    @property
    def mean(self) -> FloatArray:
        """The mean preshape, (points, dim)."""
        return self.shapes.mean.reshape(len(self.node_mean), -1)

    def for_member(self, own: Placement) -> SubjectObjective:
        """The objective of a subject whose placement was `own` when the reference was frozen."""
        objective, count = self.objective, self.count
        others = self.shapes.without(Superimposition.of(own.points, self.mean).aligned.ravel(), count)
        return SubjectObjective(
            length=AddedLength(others, count, objective.cut, own.points.shape[1]),
            # All subjects move at once, so each answers for the drift of the mean as if the rest moved with it.
            node=Spring(own.nodes - (self.node_mean - objective.node_target), np.array(objective.node_weight)),
            feature=Spring(
                (count * self.feature_mean - own.features) / (count - 1),
                objective.feature_weights * (count - 1) / count,
            ),
        )


@dataclass(frozen=True)
class Spring:
    """The mean over points of Σ weight · (value − rest)²."""

    rest: FloatArray  # (points, k)
    weights: FloatArray  # one for all, or (k,)

    @property
    def stiffness(self) -> FloatArray:
        """The second derivative with respect to each value."""
        return 2 * self.weights / len(self.rest)

    def __call__(self, values: FloatArray) -> tuple[float, FloatArray]:
        """The cost and its gradient."""
        gradient = self.stiffness * (values - self.rest)
        return float(np.vdot(gradient, values - self.rest)) / 2, gradient


@dataclass(frozen=True)
class SubjectObjective:
    """The terms that one subject is charged. A driver chains them to its own way of moving points."""

    length: AddedLength  # of the points
    node: Spring  # of the nodes
    feature: Spring  # of the features
