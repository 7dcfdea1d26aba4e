"""Cohorts that make it hard to find a pose, with known poses, hands and points.

Every family is built on a circle or a sphere, so point k of every subject is truly the same place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from morphfield.geometry.arrays import BoolArray, FloatArray, centred, lengths, rms_radius, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Solid
from morphfield.geometry.similarity import Similarity, axis_mirrors, best_rotation, rotation_angle, rotations_by
from morphfield.geometry.volume import Volume
from morphfield.grooming.masks import mask_surface
from morphfield.synthetic.cohorts import random_pose, sphere

LAYOUTS = ("alike", "two poses", "anyhow")
# A pose can be told if every rival lies this many times as far from the shape of the subject's own kind.
CAN_BE_TOLD = 1.5
# Poses within this angle of each other are the same.
RIGHT_WITHIN = np.radians(35)


@dataclass(frozen=True)
class Population:
    """A population holds the points (subjects, points, dim) of a family's subjects, in one pose and hand."""

    points: FloatArray
    typical: FloatArray  # the shape of each subject's kind, without what is individual
    has_hand: bool
    folds: int = 4  # it looks much the same after this share of a turn about the last axis
    is_open: bool = False
    shows_pose: bool = True  # if not, it only comes lying alike, since no other pose would be a wrong one


@dataclass(frozen=True)
class AwkwardCohort:
    family: str
    layout: str
    shapes: list[Solid]
    points: FloatArray  # (subjects, points, dim): places that truly correspond, in each subject's own space
    rotations: FloatArray  # (subjects, dim, dim): from the common frame to each one's own space, with its mirror
    can_be_told: BoolArray  # (subjects,): whether its shape or the way that the cohort lies shows its pose


def rightly_posed(estimated: FloatArray, true: FloatArray) -> BoolArray:
    """Returns which `estimated` rotations, from each subject's space to any one frame, agree with the largest group.

    The `true` ones lead from the common frame to each subject's space.
    """
    frames = estimated @ true
    between = frames[:, None] @ frames.mT
    agree = (np.linalg.det(between) > 0) & (rotation_angle(between) < RIGHT_WITHIN)
    return agree[agree.sum(axis=1).argmax()]


def _directions(dim: int) -> FloatArray:
    """Returns the points of the unit circle or sphere on which every family is built."""
    if dim == 3:
        return sphere(4).points
    angles = np.linspace(0, 2 * np.pi, 600, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _bumps(directions: FloatArray, centres: FloatArray, widths: FloatArray | float) -> FloatArray:
    """Returns the heights (points, bumps) of bumps that each peak at one. Widths are in radians."""
    return np.exp((directions @ unit(centres).T - 1) / np.square(widths))


def _random_spread(rng: np.random.Generator) -> float:
    """Draws a cohort's variation as a share of the radius, between that of bones and that of soft organs."""
    return float(np.exp(rng.uniform(np.log(0.04), np.log(0.3))))


def _varied(rng: np.random.Generator, typical: FloatArray, spread: float) -> FloatArray:
    """Returns each shape under its own smooth warp of space, from a few modes or from many."""
    count, _, dim = typical.shape
    modes = int(rng.choice([3, 8, 30]))
    waves, phases = rng.normal(0, 1.1, (dim, modes)), rng.uniform(0, 2 * np.pi, modes)
    waves *= np.linspace(0.7, 1.8, modes)
    moves = unit(rng.normal(size=(modes, dim))) * unit(1 / np.arange(1.0, modes + 1) ** 0.7)[:, None]
    sizes = rms_radius(typical)[:, None, None]
    scores = rng.normal(size=(count, 1, modes)) * rng.lognormal(0, 0.25, (count, 1, 1))
    return typical + spread * sizes * (scores * np.sin(typical / sizes @ waves + phases)) @ moves


def _roughened(rng: np.random.Generator, points: FloatArray) -> FloatArray:
    """Returns the points with small lumps added to each subject, in two cohorts of three."""
    count, _, dim = points.shape
    sizes, height = rms_radius(points)[:, None, None], rng.choice([0, 0.015, 0.04])
    waves = unit(rng.normal(size=(count, 12, dim))) * rng.uniform(2, 7, (count, 12, 1))
    moves = rng.normal(0, height * 4 / np.sqrt(6 * dim), (count, 12, dim)) / lengths(waves)[..., None]
    return points + sizes * np.sin(points / sizes @ waves.mT + rng.uniform(0, 7, (count, 1, 12))) @ moves


def _crowns(rng: np.random.Generator, count: int) -> Population:
    """Draws tooth crowns, open or closed, with a ring of cusps."""
    directions, lobes = _directions(3), int(rng.integers(3, 7))
    angles = 2 * np.pi * (np.arange(lobes) + rng.normal(0, 0.12, lobes)) / lobes
    cusps = _bumps(directions, np.column_stack([np.cos(angles), np.sin(angles), np.full(lobes, 0.9)]), 0.25)
    heights, axes = rng.uniform(0.1, 0.8, lobes), [rng.uniform(1, 1.35), 1, 0.8]
    subject_heights = heights * rng.lognormal(0, 0.2, (count, lobes))
    typical, points = (
        directions * axes * (1 + cusp_heights @ cusps.T)[..., None] for cusp_heights in (heights, subject_heights)
    )
    return Population(
        _varied(rng, points, _random_spread(rng)), np.array([typical] * count), True, lobes, rng.random() < 0.5
    )


def _leaves(rng: np.random.Generator, count: int) -> Population:
    """Draws leaves with teeth of any size.

    The stalk's cleft is a slit or a bay, and the others are deep, shallow or missing.

    In half of the cohorts some leaves are cut all round, so that they show little of their pose.
    """
    directions, lobes = _directions(2), int(rng.integers(3, 7))
    turns, angles = np.arctan2(directions[:, 0], -directions[:, 1]), 2 * np.pi * np.arange(lobes) / lobes
    outline = 1 + rng.uniform(0.05, 0.25) * np.exp((np.abs(turns) - np.pi) / 0.25) + 0.08 * directions[:, 1]
    outline = outline - rng.uniform(0.02, 0.08) * np.cos(lobes * turns)
    depths = np.append(rng.uniform(0.45, 0.7), np.full(lobes - 1, rng.uniform(0.05, 0.3)))
    widths = np.append(rng.uniform(0.08, 0.2), np.full(lobes - 1, rng.uniform(0.03, 0.08)))

    dissected = rng.choice([0, 0.25])

    def leaf(radii: FloatArray, places: FloatArray, depths: FloatArray, widths: FloatArray) -> FloatArray:
        clefts = _bumps(directions, np.column_stack([np.sin(places), -np.cos(places)]), widths)
        return directions * (radii * (1 - depths.clip(0, 0.75) * clefts).prod(axis=1))[:, None]

    def individual_leaf() -> FloatArray:
        teeth = np.sin(turns * rng.integers(25, 55) + 2 * np.sin(3 * turns + rng.uniform(0, 7)))
        deeper = np.append(rng.lognormal(0, 0.12), rng.lognormal(0, 0.6) * rng.lognormal(0, 0.4, lobes - 1))
        places = angles + rng.normal(0, 0.07, lobes)
        if rng.random() < dissected:
            cuts = rng.uniform(-np.pi, np.pi, 14)
            return leaf(outline, np.append(places, cuts), rng.uniform(0.3, 0.75, lobes + 14), np.full(lobes + 14, 0.04))
        return leaf(
            outline + rng.uniform(0, 0.06) * teeth, places, depths * deeper, widths * rng.lognormal(0, 0.4, lobes)
        )

    typical = np.array([leaf(outline, angles, depths, widths)] * count)
    return Population(
        _varied(rng, np.array([individual_leaf() for _ in range(count)]), _random_spread(rng) / 2),
        typical,
        False,
        lobes,
    )


def _lobed(rng: np.random.Generator, count: int, dim: int) -> Population:
    """Draws tooth crowns in 3D, or leaves in 2D."""
    return _crowns(rng, count) if dim == 3 else _leaves(rng, count)


def _near_symmetric(rng: np.random.Generator, count: int, dim: int) -> Population:
    """Draws ovals that only a few slight bumps orient. In half of the cohorts those lie in a mirror plane."""
    directions, has_hand = _directions(dim), rng.random() < 0.5
    centres = rng.normal(size=(3, dim)) * (1 if has_hand else np.arange(dim) > 0)
    bumps = _bumps(directions, centres, rng.uniform(0.2, 0.45, 3)) @ (rng.uniform(0.1, 0.4) * np.array([1, 0.7, -0.5]))
    axes = np.cumprod(rng.uniform(1.05, 1.5, dim))
    typical = np.array([directions * axes * (1 + bumps[:, None])] * count)
    return Population(_varied(rng, typical, _random_spread(rng) / 2), typical, has_hand)


def _symmetric(rng: np.random.Generator, count: int, dim: int) -> Population:
    """Draws ovals that are lopsided only by chance, in a few ways. In half of the cohorts a bump wanders sideways."""
    directions, axes = _directions(dim), np.cumprod(rng.uniform(1.2, 1.6, dim))[::-1]
    lumps = np.sin(directions @ rng.normal(0, 1.5, (dim, 3)) + rng.uniform(0, 7, 3))
    radii = 1 + rng.normal(0, rng.uniform(0.01, 0.05), (count, 3)) @ lumps.T
    if rng.random() < 0.5:
        centres = np.eye(dim)[1] + np.outer(rng.uniform(-1, 1, count) * rng.uniform(0.2, 0.5), np.eye(dim)[0])
        radii += 0.35 * _bumps(directions, centres, 0.2).T
    points = directions * axes * rng.lognormal(0, 0.06, (count, 1, dim)) * radii[..., None]
    return Population(points, np.array([directions * axes] * count), False, shows_pose=False)


def _amorphous(rng: np.random.Generator, count: int, dim: int) -> Population:
    """Draws lumps that differ from each other more than their mean does from a ball, so only the frame orients them."""
    directions, axes = _directions(dim), np.cumprod(rng.uniform(1, 1.25, dim))
    waves = unit(rng.normal(size=(count, dim, 8))) * rng.uniform(2, 7, (count, 1, 8))
    heights = rng.normal(0, rng.uniform(0.04, 0.12), (count, 8, 1))
    radii = np.exp(np.sin(directions @ waves + rng.uniform(0, 7, (count, 1, 8))) @ heights)
    shears = rng.normal(0, 0.07, (count, dim, dim))
    stretches = np.eye(dim) + shears + shears.mT
    return Population(
        directions * axes * radii @ stretches, np.array([directions * axes] * count), False, shows_pose=False
    )


def _tubular(rng: np.random.Generator, count: int, dim: int) -> Population:
    """Draws tapering tubes with round sections, whose own bends may outweigh the bend that they share."""
    directions = _directions(dim)
    width = rng.uniform(0.08, 0.25)
    taper = rng.uniform(0.1, 0.4)
    along = np.arcsin(directions[:, -1].clip(-1, 1)) * 2 / np.pi
    girth = width * (1 - along**8) ** 0.5 * (1 + taper * along)
    straight = np.column_stack([unit(directions[:, :-1]) * girth[:, None], along])
    bends = np.column_stack([along**2, np.sin(np.pi * along) / 2, np.cos(1.5 * np.pi * along) / 3])
    shared = rng.normal(0, rng.uniform(0.05, 0.3), (3, dim)) * (np.arange(dim) < dim - 1)
    has_hand = rng.random() < 0.6
    if not has_hand:
        shared[:, 0] *= 0
    individual = rng.normal(0, rng.uniform(0.03, 0.1), (count, 3, dim)) * (np.arange(dim) < dim - 1)
    typical = np.array([straight + bends @ shared] * count)
    return Population(_varied(rng, typical + bends @ individual, 0.03), typical, has_hand)


def _blobs(rng: np.random.Generator, kinds: int, dim: int, apart: float, has_hand: bool) -> FloatArray:
    """Draws several shapes (kinds, points, dim) with the same bumps, at other heights and places."""
    directions, mirror = _directions(dim), axis_mirrors(dim)[0]
    bumps = _bumps(directions, rng.normal(size=(6, dim)), rng.uniform(0.2, 0.45, 6))
    heights = np.array([0.7, 0.5, 0.4, 0.3, -0.25, -0.2]) * rng.lognormal(0, 2 * apart, (kinds, 6))
    axes = np.cumprod(rng.uniform(1, 1.4, dim)) * rng.lognormal(0, apart / 2, (kinds, 1, dim))
    blobs = _varied(rng, directions * axes * np.exp(0.7 * heights @ bumps.T)[..., None], apart)
    return blobs if has_hand else (blobs + blobs[:, KDTree(directions).query(directions @ mirror)[1]] @ mirror) / 2


def _species(rng: np.random.Generator, count: int, dim: int) -> Population:
    """Draws subjects of two to five kinds, some of them rare."""
    kinds, has_hand = int(rng.integers(2, 6)), rng.random() < 0.6
    typical = _blobs(rng, kinds, dim, rng.uniform(0.1, 0.2), has_hand)
    typical = typical[rng.choice(kinds, count, p=rng.dirichlet([2] * kinds))]
    return Population(_varied(rng, typical, _random_spread(rng)), typical, has_hand)


def _growth(rng: np.random.Generator, count: int, dim: int) -> Population:
    """Draws a growth series, from small and smooth to three times the size with every bump grown."""
    has_hand = rng.random() < 0.6
    young, adult = _blobs(rng, 2, dim, 0.15, has_hand)
    young = (young + _directions(dim) * rms_radius(young)) / 6
    ages = np.sort(rng.random(count))[:, None, None]
    typical = young + ages * (adult - young)
    return Population(_varied(rng, typical, _random_spread(rng)), typical, has_hand)


FAMILIES: dict[str, Callable[[np.random.Generator, int, int], Population]] = {
    "lobed": _lobed,
    "near-symmetric": _near_symmetric,
    "symmetric": _symmetric,
    "amorphous": _amorphous,
    "tubular": _tubular,
    "species": _species,
    "growth": _growth,
}


def _rivals(dim: int, folds: int) -> FloatArray:
    """Returns the turns and mirrors under which a population may look much the same."""
    angles = 2 * np.pi * np.arange(folds)[:, None] / folds
    spins = rotations_by(angles * (np.eye(3)[2] if dim == 3 else 1))
    flips = [np.diag(signs) for signs in product((1.0, -1.0), repeat=dim)]
    rivals = np.array([spin @ flip for spin in spins for flip in flips])
    return rivals[(np.linalg.det(rivals) < 0) | (rotation_angle(rivals) > RIGHT_WITHIN)]


def _shows_its_pose(points: FloatArray, typical: FloatArray, rivals: FloatArray) -> bool:
    """Returns whether a subject lies clearly nearest to its kind in the true pose, and not in one of the `rivals`.

    A few closest-point steps are taken from each pose first.
    """
    points, typical = (centred(shape) / rms_radius(shape) for shape in (points[:: len(points) // 150], typical))
    tree, turns = KDTree(typical), np.concatenate([np.eye(points.shape[1])[None], rivals])
    for _ in range(5):
        nearest = typical[tree.query(points @ turns.mT)[1]]
        turns = np.array(
            [
                best_rotation(points, matches, np.linalg.det(turn) < 0)
                for matches, turn in zip(nearest, turns, strict=True)
            ]
        )
    misses = np.sqrt((lengths(points @ turns.mT - nearest) ** 2).mean(axis=1))
    is_rival = (np.linalg.det(turns) < 0) | (rotation_angle(turns) > RIGHT_WITHIN)
    return bool(not is_rival[0] and misses[is_rival].min(initial=np.inf) > CAN_BE_TOLD * misses[0])


def _layout_rotations(
    rng: np.random.Generator, count: int, dim: int, layout: str, strays: float
) -> tuple[FloatArray, BoolArray]:
    """Draws rotations (subjects, dim, dim), and returns them with which of them lie as the whole cohort does."""
    anyhow = np.array([random_pose(rng, dim).rotation for _ in range(count)])
    if layout == "anyhow":
        return anyhow, np.zeros(count, dtype=bool)
    rotations = rotations_by(rng.normal(0, np.radians(rng.uniform(2, 12)), (count, 2 * dim - 3)))
    if layout == "alike":
        astray = rng.random(count) < strays
        return np.where(astray[:, None, None], anyhow, rotations), ~astray
    half_turn = rotations_by(np.pi * np.eye(2 * dim - 3)[0])
    second_pose = half_turn if rng.random() < 0.6 else random_pose(rng, dim).rotation
    second = rng.permutation(count) < max(1, round(count * rng.uniform(0.2, 0.5)))
    return np.where(second[:, None, None], second_pose @ rotations, rotations), np.zeros(count, dtype=bool)


def awkward_cohort(rng: np.random.Generator, family: str, layout: str, count: int, dim: int) -> AwkwardCohort:
    """Draws a cohort of outlines or surfaces about 40 units across. If the family has a hand, some may be mirrored."""
    population = FAMILIES[family](rng, count, dim)
    population = replace(population, points=_roughened(rng, population.points))
    layout = layout if population.shows_pose else "alike"
    strays = rng.choice([0, 0, 0.06])
    rotations, lies_alike = _layout_rotations(rng, count, dim, layout, strays if population.shows_pose else 0.0)
    mirror_draws = rng.random(count)
    mirrored_share = rng.choice([0, 0, 0.15, 0.5])
    mirrored = mirror_draws < (mirrored_share if population.has_hand else 0.0)
    rotations = np.where(mirrored[:, None, None], axis_mirrors(dim)[0] @ rotations, rotations)
    rivals = _rivals(dim, population.folds)
    if not population.has_hand:
        rivals = rivals[np.linalg.det(rivals) > 0]
    # Its own kind could be posed in any way against the other kinds, unless it shows its pose beside their mean too.
    kinds = population.typical[np.unique(population.typical[:, 0, 0], return_index=True)[1]]
    common = (centred(kinds) / rms_radius(kinds)[:, None, None]).mean(axis=0)
    rows = zip(population.points, population.typical, strict=True)
    told = np.array(
        [all(_shows_its_pose(points, reference, rivals) for reference in (typical, common)) for points, typical in rows]
    )

    ball = sphere(4)
    faces = ball.faces[ball.face_centres[:, 2] > (-0.1 if population.is_open else -2)]
    shapes: list[Solid] = []
    places = []
    for points, rotation in zip(population.points, rotations, strict=True):
        pose = Similarity(rotation, 20.0, rng.normal(0, 30, dim))
        if dim == 3:
            shapes.append(ball.moved(points).with_faces(faces).transformed(pose))
        else:
            shapes.append(Outline(np.roll(points, rng.integers(len(points)), axis=0)).transformed(pose))
        places.append(shapes[-1].points[:: len(points) // 40] if dim == 3 else pose(points[::15]))
    return AwkwardCohort(family, layout, shapes, np.array(places), rotations, told | (lies_alike & ~mirrored.any()))


def random_cohort(seed: int) -> AwkwardCohort:
    """Draws a cohort of 4 to 60 subjects. Any 42 seeds in a row give every family and layout, in 2D and in 3D."""
    rng = np.random.default_rng(seed)
    count = round(np.exp(rng.uniform(np.log(4), np.log(60))))
    return awkward_cohort(rng, list(FAMILIES)[seed // 6 % len(FAMILIES)], LAYOUTS[seed % 3], count, 2 + seed % 2)


def figure_with_limbs(angles: FloatArray) -> tuple[Mesh, FloatArray]:
    """Returns a trunk with a head and four limbs that swing by these `angles` (4, 2), and the ends of those five."""
    places = np.indices((80, 70, 60)).transpose(1, 2, 3, 0) - np.array([40.0, 35, 30])
    inside = (lengths(places / [12, 7, 5]) < 1) | (lengths(places - [15, 0, 4]) < 6)
    ends = [np.array([21.0, 0, 4])]
    for (x, y, reach), (swing, lift) in zip([(8, 3, 20), (8, -3, 20), (-8, 3, 24), (-8, -3, 24)], angles, strict=True):
        turn, root = np.arctan2(2 * y, x / 2) + swing, np.array([x, y, 0.0])
        along = np.array([np.cos(turn) * np.cos(lift), np.sin(turn) * np.cos(lift), np.sin(lift)])
        inside |= lengths(places - root - np.clip((places - root) @ along, 0, reach)[..., None] * along) < 2.6
        ends.append(root + (reach + 2.6) * along)
    return mask_surface(Volume(np.pad(inside, 1), np.eye(3), -np.array([41.0, 36, 31]))), np.array(ends)
