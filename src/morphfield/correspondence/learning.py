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
        return {name: learned.atlas for name, learned in self.objects.items()}


def learn(subjects: Sequence[Subject], matcher: Matcher, evidence: Evidence, map_: Map) -> Learned:
    """Finds the poses of a cohort and the correspondence of each of its objects, and returns both."""
    everyone = range(len(subjects))
    names = list(subjects[0].objects)
    hands = [subject.mirrored for subject in subjects]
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
        framed = guides.through([Similarity.about(*joint_centre_and_radius(objects)) for objects in shapes])
        whole = find_poses(matcher.pose_search(shapes[0]), shapes, framed, among(map_, everyone))
        rotations = upright(whole.rotations)
        laid, mirrored, rule = within_complex(matcher, rotations, guides.rule)
        guides = replace(guides, mirrored=mirrored, rule=rule)
    learned, registered = {}, {}
    for name in names:
        object_map = among(labelled(map_, name) if whole else map_, everyone)
        groomed = [subject.objects[name] for subject in subjects]
        landmarks, places = evidence.landmarks[name]
        neighbours = [subject.neighbours for subject in groomed]
        units, object_guides, cut = normalised(
            groomed, replace(guides, landmarks=places, neighbours=neighbours), laid, evidence.scales
        )
        choice = find_poses(
            matcher.pose_search([units[0].shape]), [[unit.shape] for unit in units], object_guides, object_map
        )
        neighbourhood = None
        if any(neighbours):
            contacts = object_map(
                "Looking at the neighbours", Contacts.of, [unit.shape for unit in units], object_guides.neighbours
            )
            may_turn = object_guides.rule != "keep" and not len(landmarks)
            neighbourhood, decisions = oriented_by_neighbours(contacts, choice.decisions, may_turn)
            choice = replace(choice, decisions=decisions)
        if neighbourhood and evidence.follows_neighbours:
            object_guides = replace(object_guides, neighbour_labels=neighbourhood.labels)
        correspondence = matcher.learn(units, choice.rotations, object_guides, cut, object_map)
        learned[name], registered[name] = _in_own_spaces(
            matcher, correspondence, choice, groomed, object_guides, landmarks, object_map
        )
        learned[name] = replace(learned[name], atlas=replace(learned[name].atlas, neighbourhood=neighbourhood))
    if whole is None:
        rotations = choice.rotations
    atlases = {name: learned_object.atlas for name, learned_object in learned.items()}
    registered_subjects = [
        Registered.posed(subject, rotations[k], {name: registered[name][k] for name in names}, decision, atlases)
        for k, (subject, decision) in enumerate(zip(subjects, (whole or choice).decisions, strict=True))
    ]
    return Learned(learned, registered_subjects, (whole or choice).shared)


def normalised(
    subjects: Sequence[Groomed], guides: Guides, laid: FloatArray, scales: tuple[float, ...]
) -> tuple[list[Groomed], Guides, float]:
    """Returns the shapes centred and of unit radius, the guides in that frame, and the cut for their resolution."""
    shapes, to_unit = zip(*map(at_unit_size, (subject.shape.bare() for subject in subjects), laid), strict=True)
    dim = laid.shape[1]
    per_radius = np.array([transform.scale for transform in to_unit])
    cut = np.clip(
        CUT_IN_PIXELS * np.median([subject.resolution for subject in subjects] * per_radius), *CUT_LIMITS[dim]
    )
    if pixels := [image.pixel * per_radius[i] for i, image in enumerate(guides.images) if image is not None]:
        chosen = ImageScales(scales, False) if scales else ImageScales.default(dim, float(np.median(pixels)))
        guides = replace(guides, scales=chosen)
    return (
        [
            replace(subject, shape=shape, resolution=subject.resolution * transform.scale)
            for subject, shape, transform in zip(subjects, shapes, to_unit, strict=True)
        ],
        guides.through(to_unit),
        float(cut),
    )


def _in_own_spaces(
    matcher: Matcher,
    correspondence: Correspondence,
    choice: PoseChoice[Any],
    inputs: list[Groomed],
    guides: Guides,
    landmarks: Sequence[str],
    map_: Map,
) -> tuple[LearnedObject, list[RegisteredObject]]:
    """Returns what was learned of one object, and each subject's points, gap and notes in its own space."""
    rotations = choice.rotations
    effect = correspondence.images
    anchors = dict(zip(landmarks, correspondence.anchors, strict=True))
    atlas = ObjectAtlas(
        matcher,
        correspondence.template,
        correspondence.reference,
        effect.features if effect else None,
        anchors,
        choice.shared,
    )
    to_own = [
        Similarity.turning(turn.T).then(transform) for turn, transform in zip(rotations, guides.to_own, strict=True)
    ]
    points = [transform(posed) for transform, posed in zip(to_own, correspondence.points, strict=True)]
    sizes = np.array([transform.scale for transform in to_own])
    gaps = map_("Checking the fit", gap_between, [subject.shape for subject in inputs], list(map(atlas.shape, points)))
    misses = lengths(correspondence.points[:, list(correspondence.anchors)] - guides.posed_landmarks(rotations))
    moved = lengths(correspondence.points - effect.shape_only) if effect else None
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
    used = int(effect.seen.sum()) if effect else 0
    baseline = correspondence.baseline * sizes[:, None, None]
    mean_moved = None if moved is None else moved.mean(axis=0)
    return LearnedObject(atlas, correspondence.costs, baseline, used, mean_moved), registered
