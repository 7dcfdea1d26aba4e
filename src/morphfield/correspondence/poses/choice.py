"""Deciding each subject's pose and hand, and how sure that is.

A candidate costs its description length given the other subjects: that of its match, and that of lying as it does.
Each subject takes its cheapest in turn. That settles on what most of the cohort already does, so it is begun from
several whole hypotheses, and the one with the shortest description of the cohort is kept.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from morphfield.correspondence.poses.cost import (
    MEAN_SHARE,
    TEMPER,
    MatchModel,
    descriptions_of,
    template_costs,
    weights_for,
)
from morphfield.correspondence.poses.decision import PoseChoice, PoseDecision, in_proportion
from morphfield.correspondence.poses.folding import MIRRORING, TURNING, Change, Clarity, is_beyond_folding
from morphfield.correspondence.poses.prior import PosePrior, commonest_pose, lie_as
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, evenly_chosen
from morphfield.options.groups import PoseRule
from morphfield.registration.pose import P, are_alike, lying_poses

# The subjects that the others are described by.
MOST_MEMBERS = 64
# Those that show how tightly the cohort lies.
PRIOR_SUBJECTS = 24
SWEEPS = 6
# A cohort is said to share a pose if this much of it does.
MOST = 2 / 3


@dataclass(frozen=True)
class _Hypothesis:
    allowed: BoolArray  # (candidates,)
    picks: IntArray  # (subjects,): each one's candidate
    match_costs: FloatArray  # (candidates,): given the other subjects' picks
    log_probabilities: FloatArray  # (candidates,): likewise
    length: float


@dataclass(frozen=True)
class _Cohort:
    """Every subject's candidates, in one run."""

    owners: IntArray  # (candidates,): the subject of each
    attitudes: FloatArray
    descriptions: list[FloatArray]
    weights: tuple[float, ...]
    rule: PoseRule

    @classmethod
    def of(cls, candidates: Sequence[Sequence[P]], weights: tuple[float, ...], rule: PoseRule) -> _Cohort:
        owners = np.repeat(np.arange(len(candidates)), list(map(len, candidates)))
        flat = [candidate for subject_candidates in candidates for candidate in subject_candidates]
        return cls(owners, np.array([candidate.attitude for candidate in flat]), descriptions_of(flat), weights, rule)

    @cached_property
    def firsts(self) -> IntArray:
        """Returns the index of each subject's first candidate."""
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    @cached_property
    def members(self) -> IntArray:
        """Returns the subjects that the others are described by."""
        return np.array(evenly_chosen(len(self.firsts), MOST_MEMBERS))

    @cached_property
    def mirrored(self) -> BoolArray:
        return np.linalg.det(self.attitudes) < 0

    def unturned(self, picks: IntArray) -> BoolArray:
        """Returns which candidates leave a subject much as it lies, or reflect it in the plane most of the picks do."""
        alike = are_alike(self.attitudes[:, None], lying_poses(self.attitudes.shape[1]))
        return alike[:, 0] | alike[:, 1 + alike[picks, 1:].sum(axis=0).argmax()]

    def cheapest(self, costs: FloatArray, allowed: BoolArray) -> IntArray:
        """Returns each subject's cheapest candidate, among the allowed if it has any."""
        return np.lexsort((costs, ~allowed, self.owners))[self.firsts]

    def narrowed(self, allowed: BoolArray, wanted: BoolArray) -> BoolArray:
        """Returns the allowed candidates that are wanted. A subject that has none of those keeps what it had."""
        return allowed & (wanted | ~np.logical_or.reduceat(allowed & wanted, self.firsts)[self.owners])

    def match_costs(self, picks: IntArray, mean_share: float) -> FloatArray:
        """Returns the cost of each candidate's match in nats, given the picks of the other members."""
        is_owner = self.owners[:, None] == self.members
        model = MatchModel.of([values[picks[self.members]] for values in self.descriptions], self.weights)
        return model.costs(self.descriptions, np.where(is_owner.any(axis=1), is_owner.argmax(axis=1), -1), mean_share)

    def prior(self, match_costs: FloatArray) -> PosePrior:
        """Returns the likeliest prior, with each candidate counted as far as its match speaks for it, and no picks.

        Picks would not do, since those of a symmetric shape lie alike only because they were picked to.
        """
        if self.rule == "free":
            return PosePrior(self.attitudes[:0])
        counted = np.isin(self.owners, evenly_chosen(len(self.firsts), PRIOR_SUBJECTS)) & np.isfinite(match_costs)
        owners, attitudes = self.owners[counted], self.attitudes[counted]
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        shares = np.exp(self.normalised(-match_costs))[counted]
        earlier = (owners[:, None] > owners) * shares

        def log_likelihood(prior: PosePrior) -> float:
            likelihoods = np.add.reduceat(shares * np.exp(-prior.costs(attitudes, earlier)), firsts)
            return np.log(likelihoods).sum() - prior.own_cost

        return max(PosePrior.alternatives(attitudes), key=log_likelihood)

    def normalised(self, log_odds: FloatArray) -> FloatArray:
        """Returns the log odds as log probabilities among each subject's candidates."""
        return log_odds - np.logaddexp.reduceat(log_odds, self.firsts)[self.owners]

    def settled(self, picks: IntArray, allowed: BoolArray) -> _Hypothesis:
        """Returns the hypothesis that these picks settle on, as subjects move to their cheapest candidates.

        They are first compared with the plain mean, which no group can bend to itself.
        """
        others = self.owners[:, None] != self.members
        for mean_share in (1.0, MEAN_SHARE):
            for sweep in range(SWEEPS):
                match_costs = self.match_costs(picks, mean_share)
                allowed_costs = np.where(allowed, match_costs, np.inf)
                if sweep < 2:
                    prior = self.prior(allowed_costs)
                prior = replace(prior, attitudes=self.attitudes[picks[self.members]])
                prior_costs = prior.costs(self.attitudes, others)
                costs = allowed_costs + prior_costs
                best = self.cheapest(costs, allowed)
                gains = costs[picks] - costs[best]
                if not gains.any() or sweep == SWEEPS - 1:
                    break
                # If all moved at once, two that disagree would only change places.
                moving = np.argsort(-gains, kind="stable")[: (np.count_nonzero(gains) + 1) // 2]
                picks = picks.copy()
                picks[moving] = best[moving]
        pick_costs = prior.costs(self.attitudes[picks], self.owners[picks, None] > self.members)
        log_probabilities = self.normalised(-TEMPER * allowed_costs - prior_costs)
        return _Hypothesis(
            allowed, picks, match_costs, log_probabilities, float(allowed_costs[picks].sum() + pick_costs.sum())
        )

    def best(self, allowed: BoolArray) -> _Hypothesis:
        """Returns the shortest hypothesis, begun from each subject's best match to the template and how it lies."""
        alone = template_costs(self.descriptions, self.weights)
        starts = [self.cheapest(alone, allowed)]
        if self.rule == "auto":
            starts.append(self.cheapest(alone, self.narrowed(allowed, self.unturned(starts[0]))))
        return min(
            (self.settled(picks, allowed) for picks in np.unique(starts, axis=0)),
            key=lambda hypothesis: hypothesis.length,
        )

    def unless_folded(
        self, hypothesis: _Hypothesis, plain: BoolArray, rivals: BoolArray, change: Change
    ) -> _Hypothesis:
        """Returns the likelier of this hypothesis and the one with only `plain` candidates, mixing their probabilities.

        A subject whose pick is plain is compared with the best of its `rivals`, and any other with its best plain one.
        """
        allowed = self.narrowed(hypothesis.allowed, plain)
        changed = ~allowed[hypothesis.picks]
        if not changed.any():
            return hypothesis
        simpler = self.best(allowed)
        rivals = np.where(changed[self.owners], allowed, rivals)
        displacements = self.descriptions[-1]
        if change is TURNING and is_beyond_folding(displacements[simpler.picks], displacements[hypothesis.picks]):
            return hypothesis
        others = self.cheapest(hypothesis.match_costs, rivals)
        margins = np.where(
            rivals[others], hypothesis.match_costs[others] - hypothesis.match_costs[hypothesis.picks], np.inf
        )
        picked, unpicked = ([values[indices] for values in self.descriptions] for indices in (hypothesis.picks, others))
        clarity = Clarity.of(picked, unpicked, margins, self.weights)
        odds = change.log_odds(clarity, simpler.length - hypothesis.length, int(changed.sum()))
        both = in_proportion(odds, hypothesis.log_probabilities, simpler.log_probabilities)
        return replace(hypothesis if odds > 0 else simpler, log_probabilities=both)

    def of_one_hand_or_two(self, hypothesis: _Hypothesis) -> _Hypothesis:
        """Returns the hypothesis, or one that mirrors no subject if its mirroring has only folded the cohort."""
        return self.unless_folded(hypothesis, ~self.mirrored, self.mirrored, MIRRORING)

    def turned_or_as_they_lie(self, hypothesis: _Hypothesis) -> _Hypothesis:
        """Returns the hypothesis, or one that turns no subject if its turning has only folded the cohort."""
        picks = hypothesis.picks[self.owners]
        same_hand = self.mirrored == self.mirrored[picks]
        others = same_hand & ~are_alike(self.attitudes, self.attitudes[picks])
        return self.unless_folded(hypothesis, same_hand & self.unturned(hypothesis.picks), others, TURNING)


def choose_poses(
    candidates: Sequence[Sequence[P]], weights: tuple[float, ...], rule: PoseRule, for_template: bool = False
) -> PoseChoice[P]:
    """Returns the choice of every subject's pose from its `candidates`, which are of whichever hands it may have.

    A choice `for_template` may fold a symmetric cohort. That does a template no harm, while a mean of both hands
    would have neither.
    """
    cohort = _Cohort.of(candidates, weights, rule)
    hypothesis = cohort.best(np.ones(len(cohort.owners), dtype=bool))
    if not for_template:
        members = [values[hypothesis.picks[cohort.members]] for values in cohort.descriptions]
        cohort = replace(cohort, weights=weights_for(members, weights))
        hypothesis = cohort.best(hypothesis.allowed)
        hypothesis = cohort.of_one_hand_or_two(hypothesis)
        if rule == "auto":
            hypothesis = cohort.turned_or_as_they_lie(hypothesis)
    attitudes = cohort.attitudes[cohort.cheapest(-hypothesis.log_probabilities, hypothesis.allowed)]
    usual = commonest_pose(attitudes)
    shared = rule == "keep" or (rule == "auto" and bool(lie_as(usual, attitudes).mean() >= MOST))
    rows = zip(candidates, np.split(hypothesis.log_probabilities, cohort.firsts[1:]), strict=True)
    decisions = [
        PoseDecision.among(subject_candidates, log_probabilities, shared)
        for subject_candidates, log_probabilities in rows
    ]
    if shared and rule == "auto":
        decisions = [decision.with_turn_noted(usual) for decision in decisions]
    return PoseChoice(decisions, shared, hypothesis.length)
