"""What was decided of a subject's pose and hand, and how sure that is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np
from scipy.special import log_expit

from morphfield.correspondence.poses.prior import lie_as
from morphfield.geometry.arrays import FloatArray
from morphfield.registration.pose import P, are_alike

# A pose that is less likely than this is pointed out.
SURE = 0.9
TURNED = "lies in another pose than the rest, and was turned"
OTHER_HAND = "may be of the other hand, but not clearly; see `mirror`"
IN_DOUBT = "its pose is in doubt, since a second one matches nearly as well; see `landmarks`"
# In nats. If turning a subject a little gains less, the frame that the files share is the better guide to the warp.
WORTH_A_TURN = 3.0


@dataclass(frozen=True)
class PoseDecision(Generic[P]):
    """The pose that was taken for one subject, and how sure that is."""

    pose: P
    probability: float  # that the pose and the hand are right
    runner_up: P | None = None  # the likeliest that is another pose or hand
    runner_up_probability: float = 0.0
    turned: bool = False  # it lies otherwise than a pose that the cohort shares
    overruled: bool = False  # by its landmarks

    @classmethod
    def among(cls, candidates: Sequence[P], log_probabilities: FloatArray, shared: bool) -> PoseDecision[P]:
        """Returns the decision for the likeliest pose. Alike candidates are one pose, as likely as the best of them.

        `shared` says whether the cohort lies in one pose. If not, how a subject lies is no guide to its match.
        """
        attitudes = np.array([candidate.attitude for candidate in candidates])
        alike = are_alike(attitudes[:, None], attitudes).tolist()
        distinct: list[int] = []
        for k in np.argsort(-log_probabilities, kind="stable").tolist():
            if not any(alike[k][other] for other in distinct):
                distinct.append(k)
        odds = np.exp(log_probabilities[distinct] - log_probabilities[distinct[0]])
        first, *others = (odds / odds.sum()).tolist()
        same = [k for k, is_alike in enumerate(alike[distinct[0]]) if is_alike]
        favour = WORTH_A_TURN if shared else -WORTH_A_TURN
        pose = candidates[max(same, key=lambda k: log_probabilities[k] + favour * candidates[k].as_it_lies)]
        return cls(pose, first, candidates[distinct[1]], others[0]) if others else cls(pose, first)

    def reframed(self, rotation: FloatArray) -> PoseDecision[P]:
        """Returns the same decision, on a template that has been turned by this rotation."""

        def turned(pose: P) -> P:
            return replace(pose, rotation=rotation @ pose.rotation, attitude=rotation @ pose.attitude)

        runner_up = None if self.runner_up is None else turned(self.runner_up)
        return replace(self, pose=turned(self.pose), runner_up=runner_up)

    def with_turn_settled(
        self, probability: float, rival: P | None = None, rival_probability: float = 0.0
    ) -> PoseDecision[P]:
        """Returns the decision once other evidence has fixed the turn, this surely. Any doubt about the hand stays.

        The `rival` is the turn that this evidence favours next.
        """
        other = self.runner_up
        doubt = self.runner_up_probability if other and other.mirrored != self.pose.mirrored else 0.0
        rival_probability *= 1 - doubt
        runner_up = (other, doubt) if doubt > rival_probability else (rival, rival_probability)
        return PoseDecision(self.pose, probability * (1 - doubt), *runner_up, self.turned)

    def with_turn_noted(self, usual: FloatArray) -> PoseDecision[P]:
        """Returns the decision, marked as turned if the subject does not lie in the cohort's `usual` pose."""
        left_alone = self.pose.as_it_lies and lie_as(usual, self.pose.rotation[None])[0]
        return replace(self, turned=not (left_alone or lie_as(usual, self.pose.attitude[None])[0]))

    def is_surely_not(self, mirrored: bool) -> bool:
        """Returns whether the other hand than this was taken, and this one is no close runner-up."""
        is_close = self.runner_up and self.runner_up.mirrored == mirrored and self.probability < SURE
        return self.pose.mirrored != mirrored and not is_close

    @property
    def notes(self) -> list[str]:
        """Returns what the user should be told of this pose."""
        in_doubt = self.probability < SURE
        of_hand = self.runner_up is not None and self.runner_up.mirrored != self.pose.mirrored
        of_pose = not of_hand
        notes = {
            TURNED: self.turned,
            OTHER_HAND: in_doubt and of_hand,
            IN_DOUBT: in_doubt and of_pose,
            "posed by its landmarks, against the search": self.overruled,
        }
        return [note for note, applies in notes.items() if applies]


@dataclass(frozen=True)
class PoseChoice(Generic[P]):
    """The decisions on the poses of a whole cohort."""

    decisions: list[PoseDecision[P]]
    shared: bool  # whether most of it lies in one pose
    length: float  # of its description, in nats

    @property
    def poses(self) -> list[P]:
        return [decision.pose for decision in self.decisions]

    @property
    def rotations(self) -> FloatArray:
        return np.array([decision.pose.rotation for decision in self.decisions])

    @property
    def attitudes(self) -> FloatArray:
        return np.array([decision.pose.attitude for decision in self.decisions])


def outvoted(against: Sequence[bool]) -> bool:
    """Returns whether most of a complex's objects are `against` the hand that was found for the whole."""
    return 2 * int(sum(against)) > len(against)


def allowed_by(candidates: Sequence[P], mirrored: bool | None) -> list[P]:
    """Returns the candidates of the hand that the user gave, or all if none was given."""
    return [candidate for candidate in candidates if mirrored is None or mirrored == candidate.mirrored]


def in_proportion(log_odds: float, first: FloatArray, second: FloatArray) -> FloatArray:
    """Returns log probabilities under either of two hypotheses, from those under each and the odds of the first."""
    return np.logaddexp(log_expit(log_odds) + first, log_expit(-log_odds) + second)
