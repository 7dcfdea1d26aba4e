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
    """Each landmark's partner, which for one on the midline is itself."""
    from scipy.optimize import linear_sum_assignment

    points, own = centred(mean) / rms_radius(mean), np.arange(len(mean))
    tree, outermost = KDTree(points), points[lengths(points).argmax()]
    # The outermost point's partner is about as far out.
    normals = [*np.linalg.eigh(points.T @ points)[1].T, *unit(outermost - points[np.argsort(-lengths(points))[1:8]])]
    least, best = np.inf, own
    for normal in normals:
        reflected = points - 2 * np.outer(points @ normal, normal)
        for _ in range(4):
            partners = (
                linear_sum_assignment(cdist(reflected, points, "sqeuclidean"))[1]
                if len(own) <= MOST_ASSIGNED
                else tree.query(reflected)[1]
            )
            reflected = turned_onto(points, points[partners], True)
        miss = float(np.sqrt(np.mean(lengths(reflected - points[partners]) ** 2)))
        if miss < least and (partners[partners] == own).all() and (partners != own).mean() > 1 / 3:
            least, best = miss, partners
    if least > min(NEAR_PARTNER[0], NEAR_PARTNER[1] * tree.query(points, 2)[0][:, 1].mean()):
        cause = (
            "no reflection lays its landmarks on each other. If they do have partners, give `symmetry` a table of them"
        )
        raise InputError(NO_SYMMETRY.format(cause))
    return best


def crossed_landmarks(mean: FloatArray, partners: IntArray) -> dict[int, int]:
    """Returns the landmarks whose mirror image lies on another than their partner, each with that other one."""
    points, found = centred(mean) / rms_radius(mean), partners
    tree = KDTree(points)
    for _ in range(4):
        reflected = turned_onto(points, points[found], True)
        misses, nearest = tree.query(reflected)
        found = np.where(nearest[nearest] == np.arange(len(points)), nearest, partners)
    given = lengths(reflected - points[partners])
    is_crossed = given > np.maximum(CROSSED * np.maximum(misses, np.median(misses)), SLIGHT_MISS)
    return {k: int(found[k]) for k in np.flatnonzero(is_crossed & (found != partners)).tolist()}


def _candidates(one: Shape, other: Shape) -> list[BoundaryPose]:
    search = BoundaryPoseSearch(one.points.shape[1])
    return search.candidates(search.template_of(search.sampled([one])), True, search.sampled([other]))


def _misfit(pose: BoundaryPose) -> float:
    """The mean squared distance that the coarse warp leaves, and a little of how far it moved, in squared radii."""
    return float(np.mean(pose.description[0] ** 2) + MOVE_SHARE * np.mean(pose.description[-1] ** 2))


def reflection_of(shape: Shape) -> tuple[Similarity, float]:
    """The mirror that best lays a shape over itself, and the misfit of that match."""
    mirrors = [pose for pose in _candidates(shape, shape) if pose.mirrored]
    planes = [pose for pose in mirrors if np.trace(pose.attitude) > len(pose.attitude) - 2.3] or mirrors
    pose = min(planes, key=lambda pose: (_misfit(pose) + NOISE**2) / (AS_IT_LIES if pose.as_it_lies else 1))
    to_unit = Similarity.about(*shape.centre_and_radius())
    return to_unit.then(Similarity.turning(pose.attitude)).then(to_unit.inverse()), min(map(_misfit, planes))


def _mismatch(one: Shape, other: Shape) -> float:
    return min(map(_misfit, _candidates(one, other)))


def check_bilateral(shapes: Sequence[Shape], misfits: Sequence[float], map_: Map) -> None:
    some = even_subset(shapes, MOST_COMPARED)
    if np.median(misfits) < NEARLY_SYMMETRIC**2:
        return
    between = np.median(map_("Comparing the sides", _mismatch, some, [*some[1:], some[0]]))
    if np.median(misfits) > LESS_LIKE_ITSELF * between:
        raise InputError(
            NO_SYMMETRY.format("a subject is less like its own mirror image than it is like another subject")
        )


def mirror_image(subject: Subject, reflection: Similarity) -> Subject:
    image = subject.image and replace(subject.image, read=partial(_reflected, subject.image.read, reflection))
    return replace(subject.changed(lambda _, own: own.transformed(reflection)), image=image)


def _reflected(read: Callable[[], Volume], reflection: Similarity) -> Volume:
    image = read()
    return Volume(image.values, reflection.rotation @ image.axes, reflection(image.origin))


def with_partners(own: Registered, places: FloatArray) -> Registered:
    return replace(own, objects={name: replace(each, partners=places) for name, each in own.objects.items()})


def points_of(own: Registered) -> FloatArray:
    return next(iter(own.objects.values())).points


def register_both_ways(
    atlas: Atlas, rule: PoseRule, subject: Subject, landmarks: NamedPlaces | None = None
) -> Registered:
    """As `Atlas.register`, with the partners of the points if the object is bilateral.

    Landmarks then pin nothing, since they would hold one side and not its mirror image.
    """
    own = next(iter(atlas.objects.values()))
    if own.pairing is None:
        return atlas.register(subject, rule, landmarks)
    if len(own.pairing):
        return with_partners(found := atlas.register(subject, rule), points_of(found)[own.pairing])
    subject = replace(subject, mirrored=bool(subject.mirrored))
    reflection, _ = reflection_of(next(iter(subject.shapes.values())))
    image = atlas.register(mirror_image(subject, reflection), rule)
    return with_partners(atlas.register(subject, rule), reflection.inverse()(points_of(image)))


def _paired(found: LearnedObject, pairing: IntArray | None) -> LearnedObject:
    return replace(found, atlas=replace(found.atlas, pairing=np.zeros(0, dtype=int) if pairing is None else pairing))


def learn_both_ways(
    subjects: Sequence[Subject], matcher: Matcher, evidence: Evidence, pairing: IntArray | None, map_: Map
) -> Learned:
    """`pairing` is that of the given points, or else of the landmarks that pin the correspondence."""
    if matcher.takes_points_as_given:
        learned = learn(subjects, matcher, evidence, map_)
        return replace(
            learned,
            objects={name: _paired(each, pairing) for name, each in learned.objects.items()},
            registered=[with_partners(each, points_of(each)[pairing]) for each in learned.registered],
        )
    ((name, (names, places)),), count = evidence.landmarks.items(), len(subjects)
    shapes, everyone = [subject.shapes[name] for subject in subjects], list(range(count))
    reflections, costs = zip(*among(map_, everyone)("Finding the midline", reflection_of, shapes), strict=True)
    check_bilateral(shapes, costs, map_)
    # A bilateral object has no hand of its own, and mirroring one would turn its asymmetry round.
    subjects = [replace(subject, mirrored=bool(subject.mirrored)) for subject in subjects]
    swapped = [
        reflection(own if pairing is None else own[pairing])
        for reflection, own in zip(reflections, places, strict=True)
    ]
    both = learn(
        [*subjects, *map(mirror_image, subjects, reflections)],
        matcher,
        replace(evidence, landmarks={name: (names, np.concatenate([places, swapped]))}),
        among(map_, 2 * everyone),
    )
    found, rows = (
        _paired(both.objects[name], None),
        zip(both.registered[:count], both.registered[count:], reflections, strict=True),
    )
    return Learned(
        {
            name: replace(
                found,
                baseline=(found.baseline[:count] + found.baseline[count:]) / 2,
                images_used=found.images_used // 2,
            )
        },
        [with_partners(own, reflection.inverse()(points_of(image))) for own, image, reflection in rows],
        both.shared_pose,
    )
