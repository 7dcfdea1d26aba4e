"""Deciding each subject's pose and hand from how well the alternatives match a template.

The best match alone misleads: a near-symmetric subject matches about as well turned or mirrored, and then noise
decides. So the cohort is asked first whether it shares a pose, and whether it has a handedness at all. A subject is
turned out of a shared pose, or mirrored, only when that is clearly better.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray
from morphfield.geometry.similarity import best_rotation, rotation_angle
from morphfield.options.groups import PoseRule
from morphfield.registration.pose import SAME_POSE, P, PoseOptions

# The rest are ratios of costs, which are squared distances.
ABOUT_AS_GOOD = 1.3
TELLING = 1.6
# The least and the most that a lone subject must gain to be turned or mirrored.
CLEARLY_BETTER = (1.5, 3.0)
FAR_WORSE = 5.0
# From this share of mirrored subjects on, the cohort is a mix of both hands and neither is favoured.
MIXED_HANDS = 0.15
# The share of subjects that must match about as well as they lie.
SHARED_POSE_QUORUM = 0.6
# Keeps ratios meaningful among exact copies, whose costs are rounding and sampling.
COST_FLOOR = 1e-4


@dataclass(frozen=True)
class PoseChoice(Generic[P]):
    poses: list[P]
    shared: bool  # whether the cohort was taken to lie in one pose
    turned: BoolArray  # (subjects,): found to lie otherwise than a shared pose
    doubtful: BoolArray  # (subjects,): better mirrored, but not clearly enough
    overruled: BoolArray  # (subjects,): posed by landmarks, against the search

    def notes(self, subject: int) -> list[str]:
        notes = {
            "lies in another pose than the rest, and was turned": self.turned,
            "may be of the other hand, but not clearly; see `mirror`": self.doubtful,
            "posed by its landmarks, against the search": self.overruled,
        }
        return [note for note, subjects in notes.items() if subjects[subject]]


def choose_poses(
    options: Sequence[PoseOptions[P]], rule: PoseRule, mirrored: BoolArray | None, lenient: bool = False
) -> PoseChoice[P]:
    """`mirrored` says which subjects to mirror, or is None to go by the evidence.

    `lenient` asks for less evidence of a mirror. It is for making a template, since a mean of both hands has neither.
    """
    kept = np.array([[pose.cost for pose in o.kept] for o in options]) + COST_FLOOR
    free = np.array([[pose.cost for pose in o.free] for o in options]) + COST_FLOOR
    rival = np.minimum(np.array([o.rival for o in options]) + COST_FLOOR, 10 * free)
    strayed = np.array([[pose.strayed for pose in o.kept] for o in options])
    rows = np.arange(len(options))
    # A solid matches in a wrong pose or hand by chance far less often than an outline does.
    is_solid = len(options[0].kept[0].rotation) == 3
    telling = ABOUT_AS_GOOD if is_solid else TELLING

    # Where the best pose is hardly better than the next, as for ellipses, a subject may stay in either.
    standard = free if _telling(np.log(rival / free)[rows, free.argmin(axis=1)], telling) else rival
    content = (kept <= ABOUT_AS_GOOD * standard[rows, free.argmin(axis=1), None]) & ~strayed
    shared = rule == "keep" or (rule == "auto" and bool(content.any(axis=1).mean() >= SHARED_POSE_QUORUM))
    # Where a wrong pose costs the typical subject much, it rarely wins by chance, so a smaller gain is proof.
    clear = float(np.clip(7 / np.median(free.max(axis=1) / free.min(axis=1)), *CLEARLY_BETTER))
    clear = CLEARLY_BETTER[0] ** (1 + (6 / len(options)) ** 2) if is_solid else clear ** (1 + 2 / len(options))
    stays = np.full(kept.shape, shared)
    if rule == "auto":
        # One that matches far worse than the rest as it lies, and far better otherwise, needs no more proof.
        stays &= (kept < clear * standard) & (kept < FAR_WORSE * np.maximum(free, np.median(free.min(axis=1))))
    costs = np.where(stays, kept, free)

    doubtful = np.zeros(len(options), dtype=bool)
    if mirrored is None:
        evidence = np.log(costs[:, 0] / costs[:, 1]) * (3 if lenient else 1)
        likely = evidence > np.log(ABOUT_AS_GOOD)
        mirrored = evidence > np.log(clear)
        if likely.mean() >= MIXED_HANDS:
            mirrored = evidence > 0 if is_solid else likely
        mirrored &= _telling(evidence, telling)
        doubtful = likely & ~mirrored & (np.quantile(np.abs(evidence), 0.25) > np.log(ABOUT_AS_GOOD))
    hands = mirrored.astype(int)
    stays, strayed = stays[rows, hands], strayed[rows, hands]
    poses = [(o.kept if stay else o.free)[hand] for o, stay, hand in zip(options, stays, hands, strict=True)]
    turned = (~stays | strayed) & [pose.turn > SAME_POSE / 2 for pose in poses] & (shared and rule == "auto")
    return PoseChoice(poses, shared, turned, doubtful, np.zeros(len(options), dtype=bool))


def _telling(log_ratios: FloatArray, ratio: float) -> bool:
    """Whether two alternatives differ for the cohort as a whole, from each subject's ratio of their costs.

    Asymmetry that is only individual is spread around zero, so many subjects show little of it. A small cohort needs
    more, since its template is drawn towards each of its members.
    """
    return bool(np.quantile(np.abs(log_ratios), 0.25) > np.log(ratio) * (1 + 6 / len(log_ratios)))


def commonest_pose(rotations: FloatArray) -> tuple[FloatArray, float]:
    """Among subjects of the commoner hand, the mean rotation of the largest group that lie alike, and its share."""
    hands = np.linalg.det(rotations) < 0
    hand = bool(hands.mean() > 0.5 or (hands.mean() == 0.5 and hands[0]))
    rotations = rotations[hands == hand]
    candidates = rotations[:: len(rotations) // 200 + 1]
    alike = rotation_angle(np.einsum("aij,bkj->abik", candidates, rotations)) < SAME_POSE
    group = rotations[alike[alike.sum(axis=1).argmax()]]
    return best_rotation(np.eye(group.shape[1]), group.mean(axis=0).T, mirrored=hand), len(group) / len(rotations)


def upright(rotations: FloatArray) -> FloatArray:
    """The same poses (subjects, dim, dim), into the frame in which most of the unmirrored subjects lie."""
    plain = rotations[np.linalg.det(rotations) > 0]
    return commonest_pose(plain)[0].T @ rotations if len(plain) else rotations
