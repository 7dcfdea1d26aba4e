"""Letting known landmarks overrule the pose search."""

from collections.abc import Callable, Sequence

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, dots, lengths
from morphfield.geometry.similarity import best_rotation
from morphfield.registration.pose import P

# Poses whose landmarks miss by less than this, beyond the best, all agree with them. As a share of the radius.
AGREEMENT = 0.25
CONTRADICTION = 0.8


def agreeing_with_landmarks(
    poses: Sequence[P],
    candidates: Sequence[Sequence[P]],
    landmarks: FloatArray,
    candidate_at: Callable[[int, FloatArray], P],
) -> list[Sequence[P]]:
    """Returns each subject's candidates, less those in which its landmarks contradict the others'.

    `poses` are those that the search found, and `landmarks` (subjects, landmarks, dim) are centred on each subject.
    Where no candidate agrees, `candidate_at` makes one for that subject from a rotation.
    """
    marked = np.flatnonzero(~np.isnan(landmarks[..., 0]).all(axis=1))
    kept = list(candidates)
    posed = np.array([landmarks[i] @ poses[i].attitude.T for i in marked[:100]])
    # The leader is whoever agrees with most others.
    allies = [sum(_rms_distance(subject, other) < 2 * AGREEMENT for other in posed) for subject in posed]
    targets = posed[np.argmax(allies)].copy()

    for i in marked.tolist():
        places, present = landmarks[i], poses[i]
        shared = ~np.isnan(places + targets)[:, 0]
        if shared.any():
            # A trace of the present pose settles whatever the landmarks leave open.
            sources = np.concatenate([places[shared], 1e-2 * present.attitude])
            goals = np.concatenate([targets[shared], 1e-2 * np.eye(places.shape[1])])
            hands = dict.fromkeys(candidate.mirrored for candidate in (present, *candidates[i]))
            fits = [best_rotation(sources, goals, hand) for hand in hands]
            limit = min(_rms_distance(places @ fit.T, targets) for fit in fits) + AGREEMENT
            kept[i] = [
                candidate
                for candidate in candidates[i]
                if _rms_distance(places @ candidate.attitude.T, targets) <= limit
            ]
            fit = next(fit for fit in fits if _rms_distance(places @ fit.T, targets) <= limit)
            if not any(candidate.mirrored == (np.linalg.det(fit) < 0) for candidate in kept[i]):
                kept[i] = [*kept[i], candidate_at(i, fit)]
            present = present if any(candidate is present for candidate in kept[i]) else kept[i][-1]
        targets = np.where(np.isnan(targets), places @ present.attitude.T, targets)
    return kept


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


def _rms_distance(landmarks: FloatArray, targets: FloatArray) -> float:
    """Returns the root-mean-square distance between the landmarks that both have."""
    squared = dots(landmarks - targets, landmarks - targets)
    shared = squared[~np.isnan(squared)]
    return float(np.sqrt(shared.mean())) if len(shared) else np.inf
