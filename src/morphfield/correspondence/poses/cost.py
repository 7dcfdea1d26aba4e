"""The description length of a coarse match, given those of other subjects.

Each kind of cost is an array over the template. It is predicted from the others' arrays, and what is left costs
ν/2 · ln of its squared length, as ν independent numbers of unknown spread would. So only ratios count, and an unusual
subject is no surer of its pose for being far from the rest in every one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray, IntArray, dots, unit
from morphfield.registration.pose import PoseCandidate

# The prediction is a weighted mean of the others. Weights that depart from even ones cost this much, as a share of the
# usual squared distance from the mean.
RIDGE = 0.4
# This share of the cost is that of the plain mean, or a group that is wrongly posed would vouch for itself.
MEAN_SHARE = 0.25
# Subjects bear each other out, so a probability is taken from only this share of what their matches differ by.
TEMPER = 0.6
# Differences this small are those of sampling, in any of the arrays.
NOISE = 0.005
# The weights are for a cohort that varies in this many independent ways, and grow with those up to that many.
USUAL_WAYS, MOST_WAYS = 5, 10


def descriptions_of(candidates: Sequence[PoseCandidate]) -> list[FloatArray]:
    """Returns an array (candidates, values) for each kind of cost."""
    return [np.array(kind) for kind in zip(*(candidate.description for candidate in candidates), strict=True)]


@dataclass(frozen=True)
class _Predictor:
    """Ordinary kriging of one kind of array from the members'."""

    mean: FloatArray
    members: FloatArray  # (members, values), less the mean
    ridge: float
    inverse: FloatArray  # of the members' products, bordered by the condition that weights add up to one

    @classmethod
    def of(cls, members: FloatArray) -> _Predictor:
        mean, count = members.mean(axis=0), len(members)
        members = members - mean
        system = np.ones((count + 1, count + 1))
        system[:count, :count] = members @ members.T
        system[count, count] = 0
        ridge = RIDGE * float(np.median(system.diagonal()[:count])) * count / max(count - 1, 1) + NOISE**2 * len(mean)
        system[np.diag_indices(count)] += ridge
        return cls(mean, members, ridge, np.linalg.inv(system))

    def residuals(self, values: FloatArray, left_out: IntArray) -> tuple[FloatArray, FloatArray]:
        """Returns each row's squared residual from the plain mean, and from the prediction.

        `left_out` has the member that each row is predicted without, or −1 for none.
        """
        offsets = values - self.mean
        rows = np.arange(len(values))
        is_member = left_out >= 0
        products = np.column_stack([offsets @ self.members.T, np.ones(len(values))])
        weights = products @ self.inverse
        squares = dots(offsets, offsets)
        others = len(self.members) - is_member
        member_squares = dots(self.members, self.members)[left_out]
        plain = squares + is_member * (2 * products[rows, left_out] + member_squares / others) / others
        regained = weights[rows, left_out] ** 2 / self.inverse.diagonal()[np.maximum(left_out, 0)]
        predicted = squares - dots(weights, products) + is_member * regained - self.ridge / others
        floor = NOISE**2 * len(self.mean)
        return np.maximum(plain, 0) + floor, np.maximum(predicted, 0) + floor


@dataclass(frozen=True)
class MatchModel:
    """What some posed subjects lead one to expect of another's coarse match."""

    predictors: tuple[_Predictor, ...]
    weights: tuple[float, ...]  # for each kind of cost, how many independent numbers it counts as

    @classmethod
    def of(cls, descriptions: Sequence[FloatArray], weights: tuple[float, ...]) -> MatchModel:
        """Returns the model of the members, from an array (members, values) for each kind of cost."""
        return cls(tuple(map(_Predictor.of, descriptions)), weights)

    def costs(
        self, descriptions: Sequence[FloatArray], left_out: IntArray, mean_share: float = MEAN_SHARE
    ) -> FloatArray:
        """Returns each row's cost in nats, up to a constant. `left_out` has the member that it is a match of, or −1."""
        shares = np.array([mean_share, 1 - mean_share])
        rows = zip(self.predictors, descriptions, self.weights, strict=True)
        return np.sum(
            [weight / 2 * shares @ np.log(kind.residuals(values, left_out)) for kind, values, weight in rows], axis=0
        )


def weights_for(descriptions: Sequence[FloatArray], weights: tuple[float, ...]) -> tuple[float, ...]:
    """Returns the usual `weights`, made smaller where these posed subjects vary in few ways, and larger where in many.

    Two subjects' departures from the mean have a squared cosine of one over that number, on average.
    """
    adjusted = []
    for values, weight in zip(descriptions, weights, strict=True):
        departures, count = unit(values - values.mean(axis=0)), len(values)
        # Taking out the mean makes them point a little away from each other.
        squared = (((departures @ departures.T) ** 2).sum() - count) / (count * (count - 1)) - 1 / (count - 1) ** 2
        # As if three more subjects varied in the usual number of ways.
        ways = (count + 3) / (count * max(squared, 0) + 3 / USUAL_WAYS)
        adjusted.append(weight * min(ways, MOST_WAYS) / USUAL_WAYS)
    return tuple(adjusted)


def template_costs(descriptions: Sequence[FloatArray], weights: Sequence[float]) -> FloatArray:
    """Returns the cost of each match in nats, up to a constant, with nothing but the template to go by."""
    rows = zip(descriptions, weights, strict=True)
    return np.sum([weight / 2 * np.log((values**2).mean(axis=1) + NOISE**2) for values, weight in rows], axis=0)
