"""Finding every subject's pose with no template to begin from.

One typical subject is the first template. A pilot group is posed against it and averaged, and then the whole cohort
is posed against that mean, which resembles each subject more than any one of them does. A mean of subjects that are
wrongly posed would bear them out, so where the pilot may or may not lie alike, each reading gets its own mean.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from morphfield.correspondence.guides import Guides
from morphfield.correspondence.poses.choice import choose_poses
from morphfield.correspondence.poses.decision import PoseChoice, allowed_by
from morphfield.correspondence.poses.landmarks import agreeing_with_landmarks
from morphfield.correspondence.poses.prior import commonest_pose
from morphfield.geometry.arrays import BoolArray, FloatArray, evenly_chosen
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import axis_mirrors
from morphfield.registration.pose import P, are_alike, lying_poses
from morphfield.work import Map, map_some

PILOT_SUBJECTS = 12
# In nats for each subject. A reading that is this much longer against the first template gets none of its own.
IMPLAUSIBLE = 5.0

S = TypeVar("S")
T = TypeVar("T")


class PoseSearch(Protocol[S, T, P]):
    """What a kind of shape supplies: S is a subject, T a template and P a candidate pose."""

    @property
    def weights(self) -> tuple[float, ...]:
        """For each array of a description, how many independent numbers it counts as."""

    def sampled(self, shapes: Sequence[Shape]) -> S:
        """One subject's objects, centred and of unit radius together."""

    def most_typical(self, subjects: Sequence[S]) -> int: ...

    def template_of(self, subject: S) -> T: ...

    def candidates(self, template: T, may_turn: bool, subject: S) -> list[P]:
        """Of both hands."""

    def candidate_at(self, template: T, subject: S, rotation: FloatArray) -> P: ...

    def turned(self, template: T, rotation: FloatArray) -> T: ...

    def mean(self, template: T, poses: Sequence[P]) -> T: ...


def find_poses(
    search: PoseSearch[S, T, P], shapes: Sequence[Sequence[Shape]], guides: Guides, map_: Map
) -> PoseChoice[P]:
    """Into the frame in which most subjects lie. `shapes` are each subject's objects."""
    subjects = map_("Sampling the boundaries", search.sampled, shapes)
    landmarks, hands, dim = guides.landmarks, guides.mirrored, guides.landmarks.shape[2]
    marked = np.flatnonzero(~np.isnan(landmarks[..., 0]).all(axis=1))

    def candidates_on(template: T, some: list[int], stage: str) -> list[list[P]]:
        found = map_some(map_, stage, partial(search.candidates, template, guides.rule != "keep"), subjects, some)
        return [allowed_by(own, None if hands is None else hands[k]) for k, own in zip(some, found, strict=True)]

    def chosen(template: T, some: list[int], candidates: list[list[P]]) -> PoseChoice[P]:
        by_shape = choose_poses(candidates, search.weights, guides.rule, for_template=some is pilot)
        if np.isin(marked, some).sum() < 2:
            return by_shape
        agreeing = agreeing_with_landmarks(
            by_shape.poses,
            candidates,
            landmarks[some],
            lambda k, rotation: search.candidate_at(template, subjects[some[k]], rotation),
        )
        choice = choose_poses(agreeing, search.weights, guides.rule)
        overruled = np.isin(some, marked) & ~are_alike(choice.attitudes, by_shape.attitudes)
        rows = zip(choice.decisions, overruled.tolist(), strict=True)
        return replace(choice, decisions=[replace(decision, overruled=flag) for decision, flag in rows])

    def mean(template: T, choice: PoseChoice[P]) -> T:
        return search.turned(search.mean(template, choice.poses), _usual_pose(choice, hands).T)

    plain = [k for k in range(len(subjects)) if hands is None or not hands[k]]
    if plain:
        template = search.template_of(subjects[plain[search.most_typical([subjects[k] for k in plain])]])
    else:
        template = search.template_of(subjects[search.most_typical(subjects)])
        template = search.turned(template, axis_mirrors(dim)[0])
    # Subjects with landmarks join the pilot, so that the template is right even where the search alone is not.
    pilot = sorted(
        {*evenly_chosen(len(subjects), PILOT_SUBJECTS), *marked[evenly_chosen(len(marked), PILOT_SUBJECTS)].tolist()}
    )
    candidates = candidates_on(template, pilot, "Choosing a template")
    readings = [chosen(template, pilot, candidates)]
    if guides.rule == "auto" and len(marked) < 2:
        lying = [[each for each in own if each.as_it_lies] or own for own in candidates]
        for other in (
            choose_poses(lying, search.weights, "keep", True),
            choose_poses(candidates, search.weights, "free", True),
        ):
            is_new = not any(are_alike(other.attitudes, each.attitudes).all() for each in readings)
            if is_new and other.length < readings[0].length + IMPLAUSIBLE * len(pilot):
                readings.append(other)
    templates = [mean(template, reading) for reading in readings]
    template = templates[0]
    if len(templates) > 1:
        readings = [chosen(each, pilot, candidates_on(each, pilot, "Comparing templates")) for each in templates]
        best = int(np.argmin([reading.length for reading in readings]))
        template = mean(templates[best], readings[best])

    everyone = list(range(len(subjects)))
    choice = chosen(template, everyone, candidates_on(template, everyone, "Finding poses"))
    if (
        choice.shared
        and guides.rule == "auto"
        and not are_alike(_usual_pose(choice, hands), lying_poses(dim)[:2]).any()
    ):
        # The pilot lay otherwise than the cohort, so nobody has yet been tried as it lies.
        template = search.turned(template, _usual_pose(choice, hands).T)
        choice = chosen(template, everyone, candidates_on(template, everyone, "Finding poses"))
    usual = _usual_pose(choice, hands)
    back = next((each for each in lying_poses(dim) if are_alike(each, usual)), usual.T)
    return replace(choice, decisions=[decision.reframed(back) for decision in choice.decisions])


def _usual_pose(choice: PoseChoice[P], hands: BoolArray | None) -> FloatArray:
    """A template may be of the rarer hand, or lie unlike the rest. Where the hands are given, its own is right."""
    attitudes = choice.attitudes if hands is None else choice.attitudes[np.linalg.det(choice.attitudes) > 0]
    return commonest_pose(attitudes) if len(attitudes) else np.eye(attitudes.shape[1])
