"""Finding every subject's pose with no template to begin from.

One typical subject is the first template. A pilot group is posed against it and averaged, and then the whole cohort
is posed against that mean, which resembles each subject more than any one of them does.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from morphfield.correspondence.anchored_pose import with_landmarks
from morphfield.correspondence.pose_choice import PoseChoice, choose_poses, commonest_pose
from morphfield.correspondence.settings import Settings
from morphfield.geometry.arrays import FloatArray, evenly_chosen
from morphfield.geometry.similarity import axis_mirrors
from morphfield.registration.pose import P, PoseOptions
from morphfield.work import Map

PILOT_SUBJECTS = 12

S = TypeVar("S", contravariant=True)
T = TypeVar("T")


class Matcher(Protocol[S, T, P]):
    """What a kind of shape supplies: S is a subject, T a template and P a pose."""

    def search(self, template: T, subject: S) -> PoseOptions[P]: ...

    def pose_at(self, template: T, subject: S, rotation: FloatArray) -> P: ...

    def turned(self, template: T, rotation: FloatArray) -> T: ...

    def mean(self, template: T, subjects: Sequence[S], poses: Sequence[P], map_: Map) -> T: ...


def find_poses(
    matcher: Matcher[S, T, P],
    template: T,
    seed: int,
    subjects: Sequence[S],
    landmarks: FloatArray,
    settings: Settings,
    map_: Map,
) -> tuple[PoseChoice[P], T]:
    """The poses, and the template that they lead to. `template` was made from subject number `seed`."""
    if settings.mirrored is not None and settings.mirrored[seed]:
        template = matcher.turned(template, axis_mirrors(settings.dim)[0])

    def posed(template: T, among: list[int], stage: str, lenient: bool) -> tuple[PoseChoice[P], T]:
        mirrored = None if settings.mirrored is None else settings.mirrored[among]

        def choose(template: T) -> PoseChoice[P]:
            options = map_(stage, partial(matcher.search, template), [subjects[i] for i in among])
            return with_landmarks(
                choose_poses(options, settings.pose, mirrored, lenient),
                options,
                landmarks[among],
                may_mirror=mirrored is None,
                pose_at=lambda k, rotation: matcher.pose_at(template, subjects[among[k]], rotation),
            )

        # The template may be of the rarer hand, or lie unlike the rest.
        choice = choose(template)
        usual, share = commonest_pose(choice.poses)
        of_rarer_hand = mirrored is None and np.linalg.det(usual) < 0
        lies_apart = settings.pose == "auto" and not choice.shared and share >= 0.5 and np.linalg.det(usual) > 0
        if of_rarer_hand or lies_apart:
            template = matcher.turned(template, usual.T)
            choice = choose(template)
        return choice, template

    # Subjects with landmarks join the pilot, so that the template is right even where the search alone is not.
    marked = np.flatnonzero(~np.isnan(landmarks[..., 0]).all(axis=1))
    pilot = sorted(
        {*evenly_chosen(len(subjects), PILOT_SUBJECTS), *marked[evenly_chosen(len(marked), PILOT_SUBJECTS)].tolist()}
    )
    choice, template = posed(template, pilot, "Choosing a template", lenient=True)
    template = matcher.mean(template, [subjects[i] for i in pilot], choice.poses, map_)
    return posed(template, list(range(len(subjects))), "Finding poses", lenient=False)
