"""Letting known landmarks overrule the pose search."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from morphfield.correspondence.pose_choice import PoseChoice
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, dots, lengths
from morphfield.geometry.similarity import best_rotation
from morphfield.registration.pose import P, PoseOptions

# Poses whose landmarks miss by less than this, beyond the best, all agree with them. As a share of the radius.
AGREEMENT = 0.25
CONTRADICTION = 0.8


def with_landmarks(
    choice: PoseChoice[P],
    options: Sequence[PoseOptions[P]],
    landmarks: FloatArray,
    may_mirror: bool,
    pose_at: Callable[[int, FloatArray], P],
) -> PoseChoice[P]:
    """The choice, with a new pose for each subject whose landmarks contradict the others'.

    `landmarks` is (subjects, landmarks, dim), centred on each subject. `pose_at` turns a rotation into a pose.
    """
    marked = np.flatnonzero(~np.isnan(landmarks[..., 0]).all(axis=1))
    if len(marked) < 2:
        return choice
    poses, overruled = list(choice.poses), np.zeros(len(options), dtype=bool)
    posed = np.array([landmarks[i] @ poses[i].rotation.T for i in marked])
    # The leader is whoever agrees with most others, and then whoever matches the template best.
    allies = [sum(_miss(one, other) < 2 * AGREEMENT for other in posed[:100]) for one in posed[:100]]
    leader = max(range(len(allies)), key=lambda k: (allies[k], -poses[marked[k]].cost))
    targets = posed[leader].copy()

    for i in marked.tolist():
        own, present = landmarks[i], poses[i]
        shared = ~np.isnan(own + targets)[:, 0]
        if shared.any():
            # A trace of the present pose settles whatever the landmarks leave open.
            sources = np.concatenate([own[shared], 1e-2 * present.rotation])
            goals = np.concatenate([targets[shared], 1e-2 * np.eye(own.shape[1])])
            hands = [present.mirrored, not present.mirrored] if may_mirror else [present.mirrored]
            fits = [best_rotation(sources, goals, hand) for hand in hands]
            limit = min(_miss(own @ fit.T, targets) for fit in fits) + AGREEMENT
            if _miss(own @ present.rotation.T, targets) > limit:
                fit = next(fit for fit in fits if _miss(own @ fit.T, targets) <= limit)
                hand = np.linalg.det(fit) < 0
                agreeing = [
                    p for p in options[i].tried if p.mirrored == hand and _miss(own @ p.rotation.T, targets) <= limit
                ]
                poses[i] = min(agreeing, key=lambda pose: pose.cost) if agreeing else pose_at(i, fit)
                overruled[i] = True
        targets = np.where(np.isnan(targets), own @ poses[i].rotation.T, targets)
    return replace(choice, poses=poses, overruled=overruled, doubtful=choice.doubtful & ~overruled)


def check_agreement(posed: FloatArray, names: Sequence[str]) -> None:
    """Refuses a posed subject's landmark that lies a radius from the others', as when two names are swapped."""
    for places in posed.transpose(1, 0, 2):
        marked = np.flatnonzero(~np.isnan(places[:, 0]))
        misses = lengths(places[marked] - np.median(places[marked], axis=0))
        if misses.max() > CONTRADICTION:
            raise InputError(
                f"no pose brings the landmarks of {names[marked[misses.argmax()]]} near the other subjects'; "
                "look for names that are swapped, or a landmark on the wrong side"
            )


def _miss(one: FloatArray, other: FloatArray) -> float:
    """The root-mean-square distance between the landmarks that both have."""
    squared = dots(one - other, one - other)
    shared = squared[~np.isnan(squared)]
    return float(np.sqrt(shared.mean())) if len(shared) else np.inf
