"""Bilateral objects: which point answers to which on the other side.

Landmarks have partners among themselves. A dense shape's are found by registering its mirror image as if it were
another subject, so that neither side is favoured and no point has to lie exactly opposite another.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from morphfield.correspondence.atlas import Atlas, NamedPlaces, Registered
from morphfield.correspondence.learning import Evidence, Learned, LearnedObject, learn
from morphfield.correspondence.matcher import Matcher
from morphfield.correspondence.poses.boundaries import BoundaryPose, BoundaryPoseSearch
from morphfield.correspondence.poses.cost import NOISE
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, centred, even_subset, lengths, rms_radius, unit
from morphfield.geometry.procrustes import turned_onto
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.subject import Subject
from morphfield.options.groups import PoseRule
from morphfield.work import Map, among

# An object is bilateral if it matches its own mirror image about as well as it does another subject, or better.
LESS_LIKE_ITSELF = 1.15
# Or if that match is this close in itself, as a share of the radius.
NEARLY_SYMMETRIC = 0.02
# What a squared displacement counts beside the same distance that the warp leaves.
MOVE_SHARE = 0.02
# The reflection of x is taken unless another fits this many times better.
AS_IT_LIES = 1.5
# Landmarks are, if each one's reflection lies this near its partner, as a share of the radius and of their spacing.
NEAR_PARTNER = (0.15, 0.35)
# A given partner is wrong if it is this many times as far from the reflection as another, and that share of the radius.
CROSSED, SLIGHT_MISS = 4.0, 0.05
MOST_ASSIGNED = 500
MOST_COMPARED = 12
NO_SYMMETRY = (
    "the object has no mirror symmetry: {}; leave out `symmetry`, and for a left and a right one use `pair` or `mirror`"
)


def mirror_pairing(mean: FloatArray) -> IntArray:
    """Returns each landmark's partner, which for one on the midline is itself."""
    from scipy.optimize import linear_sum_assignment

    points = centred(mean) / rms_radius(mean)
    indices = np.arange(len(mean))
    tree = KDTree(points)
    outermost = points[lengths(points).argmax()]
    # The outermost point's partner is about as far out.
    normals = [*np.linalg.eigh(points.T @ points)[1].T, *unit(outermost - points[np.argsort(-lengths(points))[1:8]])]
    least_miss, best = np.inf, indices
    for normal in normals:
        reflected = points - 2 * np.outer(points @ normal, normal)
        for _ in range(4):
            partners = (
                linear_sum_assignment(cdist(reflected, points, "sqeuclidean"))[1]
                if len(indices) <= MOST_ASSIGNED
                else tree.query(reflected)[1]
            )
            reflected = turned_onto(points, points[partners], True)
        miss = float(np.sqrt(np.mean(lengths(reflected - points[partners]) ** 2)))
        if miss < least_miss and (partners[partners] == indices).all() and (partners != indices).mean() > 1 / 3:
            least_miss, best = miss, partners
    if least_miss > min(NEAR_PARTNER[0], NEAR_PARTNER[1] * tree.query(points, 2)[0][:, 1].mean()):
        cause = (
            "no reflection lays its landmarks on each other. If they do have partners, give `symmetry` a table of them"
        )
        raise InputError(NO_SYMMETRY.format(cause))
    return best


def crossed_landmarks(mean: FloatArray, partners: IntArray) -> dict[int, int]:
    """Returns the landmarks whose mirror image lies on another than their partner, each with that other one."""
    points = centred(mean) / rms_radius(mean)
    matches = partners
    tree = KDTree(points)
    for _ in range(4):
        reflected = turned_onto(points, points[matches], True)
        misses, nearest = tree.query(reflected)
        matches = np.where(nearest[nearest] == np.arange(len(points)), nearest, partners)
    partner_misses = lengths(reflected - points[partners])
    is_crossed = partner_misses > np.maximum(CROSSED * np.maximum(misses, np.median(misses)), SLIGHT_MISS)
    return {k: int(matches[k]) for k in np.flatnonzero(is_crossed & (matches != partners)).tolist()}


def _candidates(template: Shape, subject: Shape) -> list[BoundaryPose]:
    """Returns the candidate poses, of both hands, of one shape on another."""
    search = BoundaryPoseSearch(template.points.shape[1])
    return search.candidates(search.template_of(search.sampled([template])), True, search.sampled([subject]))


def _misfit(pose: BoundaryPose) -> float:
    """Returns the mean squared distance that the coarse warp leaves, and a little of its move, in squared radii."""
    return float(np.mean(pose.description[0] ** 2) + MOVE_SHARE * np.mean(pose.description[-1] ** 2))


def reflection_of(shape: Shape) -> tuple[Similarity, float]:
    """Returns the mirror that best lays a shape over itself, and the misfit of that match."""
    mirrors = [pose for pose in _candidates(shape, shape) if pose.mirrored]
    planes = [pose for pose in mirrors if np.trace(pose.attitude) > len(pose.attitude) - 2.3] or mirrors
    pose = min(planes, key=lambda pose: (_misfit(pose) + NOISE**2) / (AS_IT_LIES if pose.as_it_lies else 1))
    to_unit = Similarity.about(*shape.centre_and_radius())
    return to_unit.then(Similarity.turning(pose.attitude)).then(to_unit.inverse()), min(map(_misfit, planes))


def _least_misfit(template: Shape, subject: Shape) -> float:
    """Returns the misfit of the best pose of one shape on another."""
    return min(map(_misfit, _candidates(template, subject)))


def check_bilateral(shapes: Sequence[Shape], misfits: Sequence[float], map_: Map) -> None:
    """Refuses shapes that are less like their own mirror images, by their `misfits`, than like each other."""
    sample = even_subset(shapes, MOST_COMPARED)
    if np.median(misfits) < NEARLY_SYMMETRIC**2:
        return
    between = np.median(map_("Comparing the sides", _least_misfit, sample, [*sample[1:], sample[0]]))
    if np.median(misfits) > LESS_LIKE_ITSELF * between:
        raise InputError(
            NO_SYMMETRY.format("a subject is less like its own mirror image than it is like another subject")
        )


def mirror_image(subject: Subject, reflection: Similarity) -> Subject:
    """Returns the subject reflected, together with any image."""
    image = subject.image
    if image is not None:
        image = replace(image, read=partial(_read_reflected, image.read, reflection))
    return replace(subject.changed(lambda _, groomed: groomed.transformed(reflection)), image=image)


def _read_reflected(read: Callable[[], Volume], reflection: Similarity) -> Volume:
    image = read()
    return Volume(image.values, reflection.rotation @ image.axes, reflection(image.origin))


def with_partners(registered: Registered, places: FloatArray) -> Registered:
    """Returns the registered subject with these `places` as the partners of its points."""
    return replace(
        registered, objects={name: replace(part, partners=places) for name, part in registered.objects.items()}
    )


def points_of(registered: Registered) -> FloatArray:
    """Returns the points of a registered subject's first object."""
    return next(iter(registered.objects.values())).points


def register_both_ways(
    atlas: Atlas, rule: PoseRule, subject: Subject, landmarks: NamedPlaces | None = None, pose: FloatArray | None = None
) -> Registered:
    """Registers a subject as `Atlas.register` does, with the partners of the points if the object is bilateral.

    Landmarks then give only the pose, since they would hold one side and not its mirror image.
    """
    object_atlas = next(iter(atlas.objects.values()))
    if object_atlas.pairing is None:
        return atlas.register(subject, rule, landmarks, pose)
    if len(object_atlas.pairing):
        registered = atlas.register(subject, rule)
        return with_partners(registered, points_of(registered)[object_atlas.pairing])
    subject = replace(subject, mirrored=bool(subject.mirrored))
    if pose is None and any((landmarks or {}).values()):
        pose = atlas.register(subject, rule, landmarks).rotation
    reflection, _ = reflection_of(next(iter(subject.shapes.values())))
    image = atlas.register(mirror_image(subject, reflection), rule, pose=pose)
    return with_partners(atlas.register(subject, rule, pose=pose), reflection.inverse()(points_of(image)))


def _with_pairing(learned: LearnedObject, pairing: IntArray | None) -> LearnedObject:
    """Returns the object marked as bilateral, with the pairing of its given points if it has one."""
    return replace(
        learned, atlas=replace(learned.atlas, pairing=np.zeros(0, dtype=int) if pairing is None else pairing)
    )


def learn_both_ways(
    subjects: Sequence[Subject], matcher: Matcher, evidence: Evidence, pairing: IntArray | None, map_: Map
) -> Learned:
    """Learns the correspondence of a bilateral object, with the partner of each point on each subject.

    `pairing` is that of the given points, or else of the landmarks that pin the correspondence.
    """
    if matcher.takes_points_as_given:
        learned = learn(subjects, matcher, evidence, map_)
        return replace(
            learned,
            objects={name: _with_pairing(learned_object, pairing) for name, learned_object in learned.objects.items()},
            registered=[with_partners(registered, points_of(registered)[pairing]) for registered in learned.registered],
        )
    [(name, (names, places))] = evidence.landmarks.items()
    count = len(subjects)
    shapes = [subject.shapes[name] for subject in subjects]
    everyone = list(range(count))
    reflections, costs = zip(*among(map_, everyone)("Finding the midline", reflection_of, shapes), strict=True)
    check_bilateral(shapes, costs, map_)
    # A bilateral object has no hand of its own, and mirroring one would turn its asymmetry round.
    subjects = [replace(subject, mirrored=bool(subject.mirrored)) for subject in subjects]
    swapped = [
        reflection(landmarks if pairing is None else landmarks[pairing])
        for reflection, landmarks in zip(reflections, places, strict=True)
    ]
    both = learn(
        [*subjects, *map(mirror_image, subjects, reflections)],
        matcher,
        replace(evidence, landmarks={name: (names, np.concatenate([places, swapped]))}),
        among(map_, 2 * everyone),
    )
    bilateral = _with_pairing(both.objects[name], None)
    rows = zip(both.registered[:count], both.registered[count:], reflections, strict=True)
    return Learned(
        {
            name: replace(
                bilateral,
                baseline=(bilateral.baseline[:count] + bilateral.baseline[count:]) / 2,
                images_used=bilateral.images_used // 2,
            )
        },
        [with_partners(registered, reflection.inverse()(points_of(image))) for registered, image, reflection in rows],
        both.shared_pose,
    )
