"""Finding every subject's pose with no template to begin from.

One typical subject is the first template. A pilot group is posed against it and averaged, and then the whole cohort
is posed against that mean, which resembles each subject more than any one of them does.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from morphfield.correspondence.anchored_pose import with_landmarks
from morphfield.correspondence.guides import Guides
from morphfield.correspondence.pose_choice import PoseChoice, choose_poses, commonest_pose
from morphfield.geometry.arrays import BoolArray, FloatArray, evenly_chosen
from morphfield.geometry.similarity import axis_mirrors
from morphfield.registration.pose import P, PoseOptions
from morphfield.work import Map, among, map_some

PILOT_SUBJECTS = 12

S = TypeVar("S", contravariant=True)
T = TypeVar("T")


class PoseSearch(Protocol[S, T, P]):
    """What a kind of shape supplies: S is a subject, T a template and P a pose."""

    def poses(self, template: T, subject: S) -> PoseOptions[P]: ...

    def pose_at(self, template: T, subject: S, rotation: FloatArray) -> P: ...

    def turned(self, template: T, rotation: FloatArray) -> T: ...

    def mean(self, template: T, subjects: Sequence[S], poses: Sequence[P], map_: Map) -> T: ...


def find_poses(
    search: PoseSearch[S, T, P],
    template: T,
    seed: int,
    subjects: Sequence[S],
    guides: Guides,
    map_: Map,
    confirm: Callable[[T, Sequence[S], list[PoseOptions[P]], BoolArray | None, Map], list[PoseOptions[P]]]
    | None = None,
) -> tuple[PoseChoice[P], T]:
    """The poses, and the template that they lead to. `template` was made from subject number `seed`.

    `confirm` may revise the options on further evidence, given the template, the subjects and which must be mirrored.
    """
    landmarks = guides.landmarks
    if guides.mirrored is not None and guides.mirrored[seed]:
        template = search.turned(template, axis_mirrors(landmarks.shape[2])[0])

    def posed(template: T, some: list[int], stage: str, lenient: bool) -> tuple[PoseChoice[P], T]:
        mirrored = None if guides.mirrored is None else guides.mirrored[some]

        def choose(template: T) -> PoseChoice[P]:
            options = map_some(map_, stage, partial(search.poses, template), subjects, some)
            if confirm and guides.rule != "keep":
                options = confirm(template, [subjects[k] for k in some], options, mirrored, among(map_, some))
            return with_landmarks(
                choose_poses(options, guides.rule, mirrored, lenient),
                options,
                landmarks[some],
                may_mirror=mirrored is None,
                pose_at=lambda k, rotation: search.pose_at(template, subjects[some[k]], rotation),
            )

        # The template may be of the rarer hand, or lie unlike the rest.
        choice = choose(template)
        usual, share = commonest_pose(np.array([pose.rotation for pose in choice.poses]))
        of_rarer_hand = mirrored is None and np.linalg.det(usual) < 0
        lies_apart = guides.rule == "auto" and not choice.shared and share >= 0.5 and np.linalg.det(usual) > 0
        if of_rarer_hand or lies_apart:
            template = search.turned(template, usual.T)
            choice = choose(template)
        return choice, template

    # Subjects with landmarks join the pilot, so that the template is right even where the search alone is not.
    marked = np.flatnonzero(~np.isnan(landmarks[..., 0]).all(axis=1))
    pilot = sorted(
        {*evenly_chosen(len(subjects), PILOT_SUBJECTS), *marked[evenly_chosen(len(marked), PILOT_SUBJECTS)].tolist()}
    )
    choice, template = posed(template, pilot, "Choosing a template", lenient=True)
    template = search.mean(template, [subjects[i] for i in pilot], choice.poses, among(map_, pilot))
    return posed(template, list(range(len(subjects))), "Finding poses", lenient=False)
