"""A second opinion on a subject's pose, from those that are most like it.

Against one template, an unusual subject can match better mirrored or turned. Against its like, it rarely does.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from morphfield.correspondence.pose_choice import ABOUT_AS_GOOD, COST_FLOOR
from morphfield.correspondence.surfaces.start import warped_template
from morphfield.geometry.arrays import BoolArray, FloatArray, lengths
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.registration.pose import Pose, PoseOptions
from morphfield.registration.rigid import mismatch, search_pose
from morphfield.registration.template import Template
from morphfield.registration.warp import WarpLevel
from morphfield.work import Map, among

NEIGHBOURS = 5
# A pose that matches the template this much better than any other needs no second opinion.
BEYOND_DOUBT = 3.0
# Nor does any in a cohort that all match best as they lie, unless the subject matches this much worse than most.
BAD_MATCH = 3.0
# After that, the template is fitted in each of the best poses where they are this close, or all bad.
CLOSE_CALL = 1.8
FINALISTS = 3
SEARCH_SAMPLES = 3000


def _next_best(options: PoseOptions[Pose], best: Pose, of_either_hand: bool) -> float:
    others = (pose for pose in options.tried if of_either_hand or pose.mirrored == best.mirrored)
    return min((pose.cost for pose in others if not pose.is_like(best)), default=np.inf)


def in_doubt(options: Sequence[PoseOptions[Pose]], hands: Sequence[bool | None], margin: float) -> BoolArray:
    best = list(map(best_of, options, hands))
    costs = np.array([pose.cost for pose in best]) + COST_FLOOR
    others = np.array(list(map(_next_best, options, best, [hand is None for hand in hands])))
    is_tidy = (
        np.array([own.kept[bool(hand)].cost for own, hand in zip(options, hands, strict=True)]) < ABOUT_AS_GOOD * costs
    ).all()
    return (costs > BAD_MATCH * np.median(costs)) | (others < margin * costs) & ~is_tidy


def best_of(options: PoseOptions[Pose], mirrored: bool | None) -> Pose:
    return min(options.free, key=lambda pose: pose.cost) if mirrored is None else options.free[int(mirrored)]


def most_alike(traits: FloatArray, own: FloatArray, skipped: int = 0) -> list[int]:
    return np.argsort(lengths(traits - own), kind="stable")[skipped : skipped + NEIGHBOURS].tolist()


def reconsidered(own: PoseOptions[Pose], opinions: Sequence[Sequence[Pose]]) -> PoseOptions[Pose]:
    """Each pose costs the geometric mean of what it does against the template and each neighbour, all in one frame.

    Where one of them did not find a pose, it is charged as the worst that was found.
    """
    candidates = list(own.tried)
    for best in (min(opinion, key=lambda pose: pose.cost) for opinion in opinions):
        if not any(map(best.is_like, candidates)):
            candidates.append(replace(best, strayed=False))

    def costed(pose: Pose) -> Pose:
        costs = [
            min((each.cost for each in opinion if each.is_like(pose)), default=max(each.cost for each in opinion))
            for opinion in (own.tried, *opinions)
        ]
        return replace(pose, cost=float(np.exp(np.log(np.add(costs, 1e-12)).mean())))

    return PoseOptions.of((costed(own.kept[0]), costed(own.kept[1])), list(map(costed, candidates)))


def synchronised(
    count: int, matches: Mapping[tuple[int, int], PoseOptions[Pose]], hands: BoolArray | None
) -> FloatArray:
    """The rotations of `count` shapes into the frame of the last that agree best with the matches of pairs.

    The match (i, j) lays j over i, and counts by its lead over the next best. The rotations are the three leading
    eigenvectors of the matrix of those blocks.
    """
    weights, blocks = np.zeros(count), []
    for (i, j), options in matches.items():
        best = best_of(options, None if hands is None else hands[i] != hands[j])
        lead = float(np.log((_next_best(options, best, hands is None) + COST_FLOOR) / (best.cost + COST_FLOOR)))
        weights[[i, j]] += (lead := float(np.clip(lead, 0.01, 3)))
        blocks.append(lead * best.rotation)
    ours, theirs = np.transpose(list(matches))
    rows, columns = np.broadcast_arrays(
        3 * ours[:, None, None] + np.arange(3)[:, None], 3 * theirs[:, None, None] + np.arange(3)
    )
    entries = np.array(blocks) / np.sqrt(weights[ours] * weights[theirs])[:, None, None]
    half = sparse.coo_array((entries.ravel(), (rows.ravel(), columns.ravel())), shape=(3 * count,) * 2).toarray()
    leading = eigh(half + half.T, subset_by_index=(3 * count - 3, 3 * count - 1))[1]
    left, _, right = np.linalg.svd(leading.reshape(count, 3, 3))
    return left[-1] @ right[-1] @ (left @ right).mT


def confirmed(
    levels: tuple[WarpLevel, ...],
    template: Template,
    subjects: Sequence[OrientedPoints],
    options: Sequence[PoseOptions[Pose]],
    mirrored: BoolArray | None,
    map_: Map,
) -> list[PoseOptions[Pose]]:
    """The options once those in doubt have been compared with their neighbours, and then fitted in their best poses."""
    count, revised, hands = (
        len(options),
        list(options),
        [None] * len(options) if mirrored is None else mirrored.tolist(),
    )
    asking = np.flatnonzero(in_doubt(options, hands, BEYOND_DOUBT)).tolist()
    if not asking:
        return revised
    traits, few = (
        np.array([each.pose_free_traits() for each in subjects]),
        [each.thinned(SEARCH_SAMPLES) for each in subjects],
    )
    pairs = sorted({(min(j, k), max(j, k)) for k in asking for j in most_alike(traits, traits[k], 1) if j != k})
    ours, theirs = ([pair[side] for pair in pairs] for side in (0, 1))
    found = among(map_, theirs)(
        "Comparing like with like", search_pose, [few[k] for k in ours], [few[k] for k in theirs]
    )
    matches = dict(zip(pairs, found, strict=True))
    with_template = matches | {(count, k): own for k, own in enumerate(options)}
    rotations = synchronised(count + 1, with_template, None if mirrored is None else np.append(mirrored, False))
    opinions = defaultdict(list)
    for (i, j), match in matches.items():
        opinions[j].append([replace(pose, rotation=rotations[i] @ pose.rotation) for pose in match.tried])
        opinions[i].append([replace(pose, rotation=rotations[j] @ pose.rotation.T) for pose in match.tried])
    for k in asking:
        revised[k] = reconsidered(options[k], opinions[k])
    asking = np.flatnonzero(in_doubt(revised, hands, CLOSE_CALL)).tolist()
    fit = partial(tried_by_fitting, template, levels)
    fitted = among(map_, asking)("Trying other poses", fit, [few[k] for k in asking], [revised[k] for k in asking])
    for k, own in zip(asking, fitted, strict=True):
        revised[k] = own
    return revised


def confirmed_among(
    levels: tuple[WarpLevel, ...],
    template: Template,
    members: Sequence[OrientedPoints],
    options: Sequence[PoseOptions[Pose]],
    subject: OrientedPoints,
    mirrored: bool | None,
) -> PoseOptions[Pose]:
    """The same for one new subject, whose options come first, among `members` that are already posed."""
    own, hands, subject = options[0], [mirrored, *[None] * len(members)], subject.thinned(SEARCH_SAMPLES)
    if not in_doubt(options, hands, BEYOND_DOUBT)[0]:
        return own
    alike = most_alike(np.array([each.pose_free_traits() for each in members]), np.array(subject.pose_free_traits()))
    own = reconsidered(own, [search_pose(members[k], subject).tried for k in alike])
    if in_doubt([own, *options[1:]], hands, CLOSE_CALL)[0]:
        return tried_by_fitting(template, levels, subject, own)
    return own


def tried_by_fitting(
    template: Template, levels: tuple[WarpLevel, ...], subject: OrientedPoints, options: PoseOptions[Pose]
) -> PoseOptions[Pose]:
    """The best few poses each cost the geometric mean of what they did, and of what is left once the template is
    warped.
    """
    finalists: list[Pose] = []
    for pose in sorted(options.tried, key=lambda pose: pose.cost):
        if len(finalists) < FINALISTS and not any(map(pose.is_like, finalists)):
            finalists.append(pose)
    posed = [subject.turned(pose.rotation) for pose in finalists]
    left = [mismatch(OrientedPoints.of(warped_template(template, levels, own), SEARCH_SAMPLES), own) for own in posed]
    # In proportion, so that the costs stay comparable with those of subjects that were not fitted.
    factors = np.sqrt(np.divide(left, [pose.cost for pose in finalists]) * finalists[0].cost / min(left))

    def costed(pose: Pose) -> Pose:
        own = [factor for factor, each in zip(factors, finalists, strict=True) if each.is_like(pose)]
        return replace(pose, cost=pose.cost * float(own[0] if own else max(*factors, 1)))

    return PoseOptions.of((costed(options.kept[0]), costed(options.kept[1])), list(map(costed, options.tried)))
