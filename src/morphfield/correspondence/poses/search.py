"""Finding every subject's pose with no template to begin from.

One typical subject is the first template. A pilot group is posed against it and averaged, and then the whole cohort
is posed against that mean, which resembles each subject more than any one of them does. A mean of subjects that are
wrongly posed would bear them out, so where the pilot may or may not lie alike, each reading gets its own mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np

from morphfield.correspondence.guides import Guides
from morphfield.correspondence.poses.choice import choose_poses
from morphfield.correspondence.poses.decision import SURE, PoseChoice, allowed_by
from morphfield.correspondence.poses.landmarks import agreeing_with_landmarks
from morphfield.correspondence.poses.prior import commonest_pose, unmirrored
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, evenly_chosen
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import axis_mirrors
from morphfield.options.groups import PoseRule
from morphfield.registration.pose import P, are_alike, lying_poses
from morphfield.work import Map, map_some

PILOT_SUBJECTS = 12
# In nats for each subject. A reading that is this much longer against the first template gets none of its own.
IMPLAUSIBLE = 5.0
# While more than this share of the cohort is in doubt, the template is made again from all of it.
FEW, FURTHER_ROUNDS = 0.1, 2

S = TypeVar("S")
T = TypeVar("T")


class PoseSearch(Protocol[S, T, P]):
    """What a kind of shape supplies: S is a subject, T a template and P a candidate pose."""

    @property
    def weights(self) -> tuple[float, ...]:
        """Returns how many independent numbers each array of a description counts as. The last is displacement."""

    def sampled(self, shapes: Sequence[Shape]) -> S:
        """Returns one subject's objects as the search takes them, centred and of unit radius together."""

    def most_typical(self, subjects: Sequence[S]) -> int: ...

    def template_of(self, subject: S) -> T: ...

    def candidates(self, template: T, may_turn: bool, subject: S) -> list[P]:
        """Returns the subject's candidate poses on the template, of both hands."""

    def candidate_at(self, template: T, subject: S, rotation: FloatArray) -> P: ...

    def turned(self, template: T, rotation: FloatArray) -> T: ...

    def mean(self, template: T, poses: Sequence[P]) -> T: ...


@dataclass(frozen=True)
class _Cohort(Generic[S, T, P]):
    search: PoseSearch[S, T, P]
    subjects: Sequence[S]
    guides: Guides
    map_: Map

    @property
    def marked(self) -> IntArray:
        """Returns the subjects that have landmarks, if two or more do."""
        marked = np.flatnonzero(~np.isnan(self.guides.landmarks[..., 0]).all(axis=1))
        return marked if len(marked) > 1 else marked[:0]

    def candidates(self, template: T, chosen: list[int], stage: str) -> list[list[P]]:
        """Returns the candidates of each `chosen` subject, of the hands that it may have."""
        search = partial(self.search.candidates, template, self.guides.rule != "keep")
        hands = self.guides.mirrored
        searched = map_some(self.map_, stage, search, self.subjects, chosen)
        return [
            allowed_by(candidates, None if hands is None else hands[k])
            for k, candidates in zip(chosen, searched, strict=True)
        ]

    def reading(self, candidates: Sequence[Sequence[P]], rule: PoseRule) -> PoseChoice[P]:
        """Returns a choice to make a template from, or to compare templates by."""
        return choose_poses(candidates, self.search.weights, rule, for_template=True)

    def with_landmarks(
        self, choice: PoseChoice[P], template: T, chosen: list[int], candidates: list[list[P]]
    ) -> PoseChoice[P]:
        """Returns the choice, made again among the poses that agree with any landmarks."""
        if not len(self.marked):
            return choice
        agreeing = agreeing_with_landmarks(
            choice.poses,
            candidates,
            self.guides.landmarks[chosen],
            lambda k, rotation: self.search.candidate_at(template, self.subjects[chosen[k]], rotation),
        )
        guided = choose_poses(agreeing, self.search.weights, self.guides.rule)
        overruled = np.isin(chosen, self.marked) & ~are_alike(guided.attitudes, choice.attitudes)
        rows = zip(guided.decisions, overruled.tolist(), strict=True)
        return replace(guided, decisions=[replace(decision, overruled=flag) for decision, flag in rows])

    def mean(self, template: T, choice: PoseChoice[P]) -> T:
        """Returns the mean of the posed subjects as a template, in the pose and hand that most of them have."""
        return self.search.turned(self.search.mean(template, choice.poses), _usual_pose(choice, self.guides.mirrored).T)

    def first_template(self) -> T:
        """Returns a typical subject as a template, unmirrored if the user has said which are mirrored."""
        hands, dim = self.guides.mirrored, self.guides.landmarks.shape[2]
        plain = [subject for k, subject in enumerate(self.subjects) if hands is None or not hands[k]]
        eligible = plain or self.subjects
        template = self.search.template_of(eligible[self.search.most_typical(eligible)])
        return template if plain else self.search.turned(template, axis_mirrors(dim)[0])

    def pilot_template(self) -> T:
        """Returns the mean of a pilot group, under whichever reading of its poses describes it most briefly."""
        template = self.first_template()
        rule = self.guides.rule
        marked = self.marked
        # Subjects with landmarks join the pilot, so that the template is right even where the search alone is not.
        pilot = evenly_chosen(len(self.subjects), PILOT_SUBJECTS)
        pilot = sorted({*pilot, *marked[evenly_chosen(len(marked), PILOT_SUBJECTS)].tolist()})
        candidates = self.candidates(template, pilot, "Choosing a template")
        readings = [self.with_landmarks(self.reading(candidates, rule), template, pilot, candidates)]
        if rule == "auto" and not len(marked):
            lying = [[pose for pose in poses if pose.as_it_lies] or poses for poses in candidates]
            for other in (self.reading(lying, "keep"), self.reading(candidates, "free")):
                turns = unmirrored(other.attitudes)
                is_new = not any(are_alike(turns, unmirrored(reading.attitudes)).all() for reading in readings)
                if is_new and other.length < readings[0].length + IMPLAUSIBLE * len(pilot):
                    readings.append(other)
        templates = [self.mean(template, reading) for reading in readings]
        if len(templates) == 1:
            return templates[0]
        readings = [self.reading(self.candidates(mean, pilot, "Comparing templates"), rule) for mean in templates]
        best = int(np.argmin([reading.length for reading in readings]))
        return self.mean(templates[best], readings[best])

    def posed(self, template: T) -> tuple[PoseChoice[P], T]:
        """Returns the choice of every subject's pose, and the template that they are on in the end."""
        everyone = list(range(len(self.subjects)))
        rule = self.guides.rule
        weights = self.search.weights
        candidates = self.candidates(template, everyone, "Finding poses")
        choice = self.with_landmarks(choose_poses(candidates, weights, rule), template, everyone, candidates)
        for _ in range(FURTHER_ROUNDS if rule != "keep" and not len(self.marked) else 0):
            if np.mean([decision.probability < SURE for decision in choice.decisions]) <= FEW:
                break
            # Where the shapes say little, a pilot is too few, and may have settled on how they lie for want of better.
            new_template = self.mean(template, self.reading(candidates, "free"))
            new_candidates = self.candidates(new_template, everyone, "Looking again at doubtful poses")
            if self.reading(new_candidates, rule).length >= self.reading(candidates, rule).length:
                break
            template, candidates = new_template, new_candidates
            choice = choose_poses(candidates, weights, rule)
        return choice, template


def find_poses(
    search: PoseSearch[S, T, P], shapes: Sequence[Sequence[Shape]], guides: Guides, map_: Map
) -> PoseChoice[P]:
    """Returns each subject's pose, into the frame in which most of them lie. `shapes` are each one's objects."""
    cohort = _Cohort(search, map_("Sampling the boundaries", search.sampled, shapes), guides, map_)
    choice, template = cohort.posed(cohort.pilot_template())
    usual = _usual_pose(choice, guides.mirrored)
    lying = lying_poses(guides.landmarks.shape[2])
    if choice.shared and guides.rule == "auto" and not are_alike(usual, lying[:2]).any():
        # The pilot lay otherwise than the cohort, so no subject has yet been tried as it lies.
        choice, _ = cohort.posed(search.turned(template, usual.T))
        usual = _usual_pose(choice, guides.mirrored)
    back = next((pose for pose in lying if are_alike(pose, usual)), usual.T)
    return replace(choice, decisions=[decision.reframed(back) for decision in choice.decisions])


def _usual_pose(choice: PoseChoice[P], hands: BoolArray | None) -> FloatArray:
    """Returns the commonest pose on a template, which may be of the rarer hand or lie unlike the rest.

    Where the hands are given, the template's own hand is right.
    """
    attitudes = choice.attitudes if hands is None else choice.attitudes[np.linalg.det(choice.attitudes) > 0]
    return commonest_pose(attitudes) if len(attitudes) else np.eye(attitudes.shape[1])
