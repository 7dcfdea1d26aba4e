"""The pose of a later subject, by the costs that posed the cohort."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_softmax

from morphfield.correspondence.poses.cost import TEMPER, MatchModel, descriptions_of, weights_for
from morphfield.correspondence.poses.decision import PoseDecision, allowed_by, in_proportion
from morphfield.correspondence.poses.folding import MIRRORING, TURNING, Change, Clarity
from morphfield.correspondence.poses.prior import PosePrior, commonest_pose, lie_as
from morphfield.correspondence.poses.search import PoseSearch
from morphfield.geometry.arrays import BoolArray, FloatArray, evenly_chosen
from morphfield.geometry.shape import Shape
from morphfield.options.groups import PoseRule
from morphfield.registration.pose import PoseCandidate, are_alike

# Members whose other poses are searched too, to see how clearly the shape shows its own.
MOST_SEARCHED = 12


def _clarity(
    model: MatchModel, poses: Sequence[PoseCandidate], searched: Mapping[int, Sequence[PoseCandidate]], same_hand: bool
) -> Clarity:
    """Returns how clearly the members' `poses` beat their best `searched` rivals, in their own hand or the other."""
    rivals, margins = [], []
    for number, candidates in searched.items():
        pose = poses[number]
        others = allowed_by(candidates, pose.mirrored == same_hand)
        others = [pose, *(candidate for candidate in others if not are_alike(candidate.attitude, pose.attitude))]
        pose_cost, *costs = model.costs(descriptions_of(others), np.full(len(others), number))
        rivals.append(others[1 + int(np.argmin(costs)) if costs else 0])
        margins.append(min(costs, default=np.inf) - pose_cost)
    picked = descriptions_of([poses[number] for number in searched])
    return Clarity.of(picked, descriptions_of(rivals), np.array(margins), model.weights)


@dataclass(frozen=True)
class PoseReference:
    """What some of a cohort show of its poses.

    They are always the same subjects, so that the answer does not depend on who else is new.
    """

    search: PoseSearch[Any, Any, Any]
    template: Any
    model: MatchModel
    prior: PosePrior
    usual: FloatArray | None  # the pose that the cohort shares
    clarity_of_hand: Clarity
    clarity_of_pose: Clarity

    @classmethod
    def of(
        cls,
        search: PoseSearch[Any, Any, Any],
        template: Sequence[Shape],
        members: Sequence[Sequence[Shape]],
        attitudes: FloatArray,
        cohort_attitudes: FloatArray,
        shared: bool,
    ) -> PoseReference:
        """Returns the reference of `members`, which their `attitudes` lay on the template.

        The `cohort_attitudes`, of more of the cohort, show how it tends to lie.
        """
        coarse = search.template_of(search.sampled(template))
        subjects = list(map(search.sampled, members))
        poses = [search.candidate_at(coarse, *pair) for pair in zip(subjects, attitudes, strict=True)]
        descriptions = descriptions_of(poses)
        model = MatchModel.of(descriptions, weights_for(descriptions, search.weights))
        searched = {k: search.candidates(coarse, True, subjects[k]) for k in evenly_chosen(len(poses), MOST_SEARCHED)}
        of_hand, of_pose = (_clarity(model, poses, searched, same_hand) for same_hand in (False, True))
        usual = commonest_pose(cohort_attitudes) if shared else None
        return cls(search, coarse, model, PosePrior.of(cohort_attitudes), usual, of_hand, of_pose)

    def decision(self, shapes: Sequence[Shape], rule: PoseRule, mirrored: bool | None) -> PoseDecision[Any]:
        """Returns the decision on the pose of one subject's objects. `mirrored` is None to go by the evidence."""
        searched = self.search.candidates(self.template, rule != "keep", self.search.sampled(shapes))
        candidates = allowed_by(searched, mirrored)
        attitudes = np.array([candidate.attitude for candidate in candidates])
        match_costs = self.model.costs(descriptions_of(candidates), np.full(len(candidates), -1))
        prior_costs = (replace(self.prior, spread=np.inf) if rule == "free" else self.prior).costs(attitudes)
        costs = match_costs + prior_costs
        log_probabilities = log_softmax(-TEMPER * match_costs - prior_costs)

        def unless_folded(plain: BoolArray, change: Change, clarity: Clarity) -> FloatArray:
            """Returns the log probabilities, where being the first mirrored or turned takes a cohort's evidence."""
            if plain.all() or not plain.any():
                return log_probabilities
            odds = change.log_odds(clarity, costs[plain].min() - costs[~plain].min(), 1)
            changed, kept = (log_softmax(np.where(group, log_probabilities, -np.inf)) for group in (~plain, plain))
            return in_proportion(odds, changed, kept)

        if not self.prior.has_mirrored:
            log_probabilities = unless_folded(np.linalg.det(attitudes) > 0, MIRRORING, self.clarity_of_hand)
        if rule != "auto" or self.usual is None:
            return PoseDecision.among(candidates, log_probabilities, rule == "keep")
        best = log_probabilities.argmax()
        same_hand = np.array([candidate.mirrored == candidates[best].mirrored for candidate in candidates])
        unturned = lie_as(self.usual, attitudes) | [candidate.as_it_lies for candidate in candidates]
        if not unturned[best]:
            log_probabilities = unless_folded(same_hand & unturned, TURNING, self.clarity_of_pose)
        return PoseDecision.among(candidates, log_probabilities, True).with_turn_noted(self.usual)
