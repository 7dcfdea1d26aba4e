"""How a cohort tends to lie, and which share of it is mirrored.

A subject lies much as one of the others does, or else anyhow. That covers a shared pose, a few poses and none. How
often it is anyhow, and how tight "much as" is, are learned from the cohort.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import i0e, i1e

from morphfield.geometry.arrays import BoolArray, FloatArray
from morphfield.geometry.similarity import axis_mirrors, best_rotation
from morphfield.registration.pose import are_alike, lying_poses

# How far "much as" reaches. Tighter would claim more than a coarse match can measure of a pose.
SPREADS = np.radians([16, 25])
# Lying anyhow is as likely as lying like one of this many of the others.
STRAYS = (0.3, 2.0)
# Before any subject is seen, each hand counts as this many.
HAND_COUNT = 0.4


@dataclass(frozen=True)
class PosePrior:
    attitudes: FloatArray  # (members, dim, dim): how some of the cohort lie, each from its own space to the template's
    spread: float = np.inf  # in radians; infinite if they lie anyhow
    strays: float = 1.0

    @classmethod
    def alternatives(cls, attitudes: FloatArray) -> list[PosePrior]:
        """Returns the priors to choose from: lying anyhow, and each way of lying alike."""
        return [cls(attitudes), *(cls(attitudes, spread, strays) for spread in SPREADS for strays in STRAYS)]

    @classmethod
    def of(cls, attitudes: FloatArray) -> PosePrior:
        """Returns the prior that describes these known poses most briefly."""
        earlier = np.tri(len(attitudes), k=-1, dtype=bool)
        return min(
            cls.alternatives(attitudes), key=lambda prior: prior.costs(attitudes, earlier).sum() + prior.own_cost
        )

    @property
    def own_cost(self) -> float:
        """Returns the cost of this prior in nats. Lying anyhow is as likely as all ways of lying alike together."""
        return 0.0 if np.isinf(self.spread) else float(np.log(len(SPREADS) * len(STRAYS)))

    @property
    def has_mirrored(self) -> bool:
        return bool((np.linalg.det(self.attitudes) < 0).any())

    def costs(self, attitudes: FloatArray, counted: BoolArray | FloatArray | None = None) -> FloatArray:
        """Returns the cost of each pose in nats, beside a pose drawn at random.

        `counted` (poses, members) says how far each pose is given each member.
        """
        counted = np.ones((len(attitudes), len(self.attitudes)), dtype=bool) if counted is None else counted
        others = counted.sum(axis=1)
        hands = np.linalg.det(attitudes) < 0
        same_hand = (counted * (hands[:, None] == (np.linalg.det(self.attitudes) < 0))).sum(axis=1)
        costs = -np.log((same_hand + HAND_COUNT) / (others + 2 * HAND_COUNT))
        if np.isinf(self.spread):
            return costs
        poses, members = (
            unmirrored(rotations).reshape(len(rotations), -1) for rotations in (attitudes, self.attitudes)
        )
        dim = attitudes.shape[1]
        tightness = self.spread**-2
        # The von Mises-Fisher density of the angle between them, over that of a random rotation.
        normaliser = i0e(tightness) - i1e(tightness) if dim == 3 else i0e(tightness)
        densities = np.exp(tightness * (poses @ members.T - dim) / 2) / normaliser
        return costs - np.log((self.strays + (densities * counted).sum(axis=1)) / (self.strays + others))


def unmirrored(attitudes: FloatArray) -> FloatArray:
    """Returns the attitudes with the mirrored ones reflected in x, so that a right side lies as a left one does."""
    return np.where(
        np.linalg.det(attitudes)[:, None, None] < 0, attitudes @ axis_mirrors(attitudes.shape[1])[0], attitudes
    )


def commonest_pose(rotations: FloatArray) -> FloatArray:
    """Returns the mean rotation of the largest group that lie alike, among subjects of the commoner hand."""
    hands = np.linalg.det(rotations) < 0
    hand = bool(hands.mean() > 0.5 or (hands.mean() == 0.5 and hands[0]))
    rotations = rotations[hands == hand]
    alike = are_alike(rotations[:: len(rotations) // 200 + 1, None], rotations)
    group = rotations[alike[alike.sum(axis=1).argmax()]]
    return best_rotation(np.eye(group.shape[1]), group.mean(axis=0).T, mirrored=hand)


def lie_as(usual: FloatArray, rotations: FloatArray) -> BoolArray:
    """Returns which rotations (subjects, dim, dim) are the `usual` one, or that reflected in a coordinate plane."""
    return np.any(are_alike(rotations[:, None], usual @ lying_poses(len(usual))), axis=1)


def upright(rotations: FloatArray) -> FloatArray:
    """Returns the same poses (subjects, dim, dim), into the frame in which most of the unmirrored subjects lie."""
    plain = rotations[np.linalg.det(rotations) > 0]
    return commonest_pose(plain).T @ rotations if len(plain) else rotations
