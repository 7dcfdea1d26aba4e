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

from morphfield.correspondence.atlas import Atlas, Registered, at_unit_size
from morphfield.correspondence.given import GivenMatcher
from morphfield.correspondence.learning import Evidence, Learned, LearnedObject, learn
from morphfield.correspondence.matcher import Matcher
from morphfield.correspondence.pose_choice import ABOUT_AS_GOOD, COST_FLOOR
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, centred, even_subset, lengths, rms_radius, unit
from morphfield.geometry.procrustes import turned_onto
from morphfield.geometry.shape import Shape, spread_over
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.subject import Subject
from morphfield.options.groups import PoseRule
from morphfield.work import Map, among

# An object is bilateral if it matches its own mirror image about as well as it does another subject, or better.
LESS_LIKE_ITSELF = 1.15
# Or if that match is close in itself: by its elastic cost in 2D, and in 3D by its cost over the least variance.
NEARLY_SYMMETRIC = {2: 0.04, 3: 0.03}
# Landmarks are, if each one's reflection lies this near its partner, as a share of the radius and of their spacing.
NEAR_PARTNER = (0.15, 0.35)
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


def reflection_of(matcher: Matcher, shape: Shape) -> tuple[Similarity, float]:
    """The mirror that best lays a shape over itself, and the cost of that match."""
    own, to_unit = at_unit_size(shape, np.eye(shape.points.shape[1]))
    options = matcher.poses(own, own)
    planes = [pose for pose in options.tried if pose.mirrored and np.trace(pose.rotation) > len(pose.rotation) - 2.3]
    best, kept = min(planes or options.free[1:], key=lambda pose: pose.cost), options.kept[1]
    pose = kept if not kept.strayed and kept.cost < ABOUT_AS_GOOD * best.cost + COST_FLOOR else best
    return to_unit.then(Similarity.turning(pose.rotation)).then(to_unit.inverse()), best.cost


def _mismatch(matcher: Matcher, one: Shape, other: Shape) -> float:
    ours, theirs = (at_unit_size(shape, np.eye(shape.points.shape[1]))[0] for shape in (one, other))
    return float(min(pose.cost for pose in matcher.poses(ours, theirs).free))


def check_bilateral(matcher: Matcher, shapes: Sequence[Shape], costs: Sequence[float], map_: Map) -> None:
    some, dim = even_subset(shapes, MOST_COMPARED), shapes[0].points.shape[1]
    variances = np.median([np.linalg.eigvalsh(np.cov(spread_over(each, 500).T)) for each in some], axis=0)
    if np.median(costs) < NEARLY_SYMMETRIC[dim] * (variances[0] / variances.sum() if dim == 3 else 1):
        return
    between = np.median(map_("Comparing the sides", partial(_mismatch, matcher), some, [*some[1:], some[0]]))
    if np.median(costs) > LESS_LIKE_ITSELF * between + COST_FLOOR:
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


def register_both_ways(atlas: Atlas, rule: PoseRule, subject: Subject) -> Registered:
    """As `Atlas.register`, with the partners of the points if the object is bilateral."""
    own = next(iter(atlas.objects.values()))
    if own.pairing is None:
        return atlas.register(subject, rule)
    if len(own.pairing):
        return with_partners(found := atlas.register(subject, rule), points_of(found)[own.pairing])
    subject = replace(subject, mirrored=bool(subject.mirrored))
    reflection, _ = reflection_of(own.matcher, next(iter(subject.shapes.values())))
    image = atlas.register(mirror_image(subject, reflection), rule)
    return with_partners(atlas.register(subject, rule), reflection.inverse()(points_of(image)))


def _paired(found: LearnedObject, pairing: IntArray | None) -> LearnedObject:
    return replace(found, atlas=replace(found.atlas, pairing=np.zeros(0, dtype=int) if pairing is None else pairing))


def learn_both_ways(
    subjects: Sequence[Subject], matcher: Matcher, evidence: Evidence, pairing: IntArray | None, map_: Map
) -> Learned:
    """`pairing` is that of the given points, or else of the landmarks that pin the correspondence."""
    if isinstance(matcher, GivenMatcher):
        learned = learn(subjects, matcher, evidence, map_)
        return replace(
            learned,
            objects={name: _paired(each, pairing) for name, each in learned.objects.items()},
            registered=[with_partners(each, points_of(each)[pairing]) for each in learned.registered],
        )
    ((name, (names, places)),), count = evidence.landmarks.items(), len(subjects)
    shapes, everyone = [subject.shapes[name] for subject in subjects], list(range(count))
    reflections, costs = zip(
        *among(map_, everyone)("Finding the midline", partial(reflection_of, matcher), shapes), strict=True
    )
    check_bilateral(matcher, shapes, costs, map_)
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
