"""Learning the correspondence of a cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morphfield.correspondence.atlas import ObjectAtlas, Registered, RegisteredObject, at_unit_size, within_complex
from morphfield.correspondence.guides import Guides
from morphfield.correspondence.matcher import Correspondence, Matcher
from morphfield.correspondence.poses.decision import PoseChoice
from morphfield.correspondence.poses.neighbourhood import Contacts, oriented_by_neighbours
from morphfield.correspondence.poses.prior import upright
from morphfield.correspondence.poses.search import find_poses
from morphfield.geometry.arrays import FloatArray, lengths
from morphfield.geometry.shape import gap_between, joint_centre_and_radius
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.subject import Subject
from morphfield.imaging.features import ImageScales
from morphfield.options.groups import PoseRule
from morphfield.wording import log
from morphfield.work import Map, among, labelled

# The cut is this many pixels, voxels or vertex spacings: about what is left of their rounding after smoothing.
CUT_IN_PIXELS = 0.13
# As a share of the radius. The lower limit is the paper's cut. Matched surfaces set their own.
CUT_LIMITS = {2: (0.003, 0.01), 3: (0.001, 0.015)}
# How near its landmark an anchored point must be, as a share of the radius.
PINNED = 0.01


@dataclass(frozen=True)
class Evidence:
    """What the user gave beside the subjects."""

    landmarks: Mapping[str, tuple[Sequence[str], FloatArray]]  # by object: their names, and places as in `Guides`
    rule: PoseRule = "auto"
    images: bool = False  # whether they guide the points
    scales: tuple[float, ...] = ()  # in the images' units; none for the default
    follows_neighbours: bool = False  # whether they guide the points, and not only the pose


@dataclass(frozen=True)
class LearnedObject:
    atlas: ObjectAtlas
    costs: dict[str, float]
    baseline: FloatArray  # (subjects, points, dim): what the `equal` method gives, in one pose at life size
    images_used: int
    moved_by_images: FloatArray | None  # (points,): the mean distance, as a share of the radius


@dataclass(frozen=True)
class Learned:
    objects: dict[str, LearnedObject]
    registered: list[Registered]
    shared_pose: bool

    @property
    def atlases(self) -> dict[str, ObjectAtlas]:
        return {name: found.atlas for name, found in self.objects.items()}


def learn(subjects: Sequence[Subject], matcher: Matcher, evidence: Evidence, map_: Map) -> Learned:
    everyone, names, hands = range(len(subjects)), list(subjects[0].objects), [s.mirrored for s in subjects]
    guides = Guides(
        [subject.id for subject in subjects],
        (),
        np.hstack([places for _, places in evidence.landmarks.values()]),
        evidence.rule,
        None if None in hands else np.array(hands),
        [subject.image if evidence.images else None for subject in subjects],
    )
    laid: FloatArray = np.tile(np.eye(subjects[0].dim), (len(subjects), 1, 1))
    whole = None
    if len(names) > 1:
        shapes = [[*subject.shapes.values()] for subject in subjects]
        framed = guides.through([Similarity.about(*joint_centre_and_radius(own)) for own in shapes])
        whole = find_poses(matcher.pose_search(shapes[0]), shapes, framed, among(map_, everyone))
        rotations = upright(whole.rotations)
        laid, mirrored, rule = within_complex(matcher, rotations, guides.rule)
        guides = replace(guides, mirrored=mirrored, rule=rule)
    learned, registered = {}, {}
    for name in names:
        own_map = among(labelled(map_, name) if whole else map_, everyone)
        groomed, (landmarks, places) = [subject.objects[name] for subject in subjects], evidence.landmarks[name]
        beside = [each.neighbours for each in groomed]
        units, own, cut = normalised(
            groomed, replace(guides, landmarks=places, neighbours=beside), laid, evidence.scales
        )
        choice = find_poses(matcher.pose_search([units[0].shape]), [[each.shape] for each in units], own, own_map)
        neighbourhood = None
        if any(beside):
            contacts = own_map("Looking at the neighbours", Contacts.of, [each.shape for each in units], own.neighbours)
            may_turn = own.rule != "keep" and not len(landmarks)
            neighbourhood, decisions = oriented_by_neighbours(contacts, choice.decisions, may_turn)
            choice = replace(choice, decisions=decisions)
        if neighbourhood and evidence.follows_neighbours:
            own = replace(own, neighbour_labels=neighbourhood.labels)
        found = matcher.learn(units, choice.rotations, own, cut, own_map)
        learned[name], registered[name] = _in_own_spaces(matcher, found, choice, groomed, own, landmarks, own_map)
        learned[name] = replace(learned[name], atlas=replace(learned[name].atlas, neighbourhood=neighbourhood))
    if whole is None:
        rotations = choice.rotations
    atlases = {name: found.atlas for name, found in learned.items()}
    each = [
        Registered.posed(subject, rotations[k], {name: registered[name][k] for name in names}, decision, atlases)
        for k, (subject, decision) in enumerate(zip(subjects, (whole or choice).decisions, strict=True))
    ]
    return Learned(learned, each, (whole or choice).shared)


def normalised(
    subjects: Sequence[Groomed], guides: Guides, laid: FloatArray, scales: tuple[float, ...]
) -> tuple[list[Groomed], Guides, float]:
    """The shapes centred and of unit radius, the guides in that frame, and the cut that suits their resolution."""
    shapes, to_unit = zip(*map(at_unit_size, (subject.shape.bare() for subject in subjects), laid), strict=True)
    dim, per_radius = laid.shape[1], np.array([transform.scale for transform in to_unit])
    cut = np.clip(CUT_IN_PIXELS * np.median([each.resolution for each in subjects] * per_radius), *CUT_LIMITS[dim])
    if pixels := [image.pixel * per_radius[i] for i, image in enumerate(guides.images) if image is not None]:
        chosen = ImageScales(scales, False) if scales else ImageScales.default(dim, float(np.median(pixels)))
        guides = replace(guides, scales=chosen)
    return (
        [
            replace(s, shape=own, resolution=s.resolution * t.scale)
            for s, own, t in zip(subjects, shapes, to_unit, strict=True)
        ],
        guides.through(to_unit),
        float(cut),
    )


def _in_own_spaces(
    matcher: Matcher,
    found: Correspondence,
    choice: PoseChoice[Any],
    inputs: list[Groomed],
    guides: Guides,
    landmarks: Sequence[str],
    map_: Map,
) -> tuple[LearnedObject, list[RegisteredObject]]:
    rotations, effect, anchors = choice.rotations, found.images, dict(zip(landmarks, found.anchors, strict=True))
    atlas = ObjectAtlas(
        matcher, found.template, found.reference, effect.features if effect else None, anchors, choice.shared
    )
    to_own = [Similarity.turning(turn.T).then(own) for turn, own in zip(rotations, guides.to_own, strict=True)]
    points, sizes = [t(own) for t, own in zip(to_own, found.points, strict=True)], np.array([t.scale for t in to_own])
    gaps = map_("Checking the fit", gap_between, [each.shape for each in inputs], list(map(atlas.shape, points)))
    misses = lengths(found.points[:, list(found.anchors)] - guides.posed_landmarks(rotations))
    moved = lengths(found.points - effect.shape_only) if effect else None
    if effect is None and any(guides.images):
        log.warning("fewer than two images vary around their shapes, so none was used")
    registered = []
    for k, size in enumerate(sizes):
        notes = choice.decisions[k].notes
        if effect and guides.images[k] and not effect.seen[k]:
            notes.append("its image is constant around it; matched by shape alone")
        notes += [
            f"the point of landmark {name} stops {miss * size:.2g} short of it, to avoid a fold; more `points` may help"
            for name, miss in zip(landmarks, misses[k], strict=True)
            if miss > PINNED
        ]
        registered.append(
            RegisteredObject(
                points[k],
                notes,
                gaps[k],
                None if moved is None else size * moved[k].mean(),
                pose_probability=choice.decisions[k].probability,
            )
        )
    used, baseline = int(effect.seen.sum()) if effect else 0, found.baseline * sizes[:, None, None]
    return LearnedObject(atlas, found.costs, baseline, used, None if moved is None else moved.mean(axis=0)), registered
