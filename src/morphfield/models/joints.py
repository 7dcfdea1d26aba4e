"""One joint between two objects: where its centre is, and whether its turns would distort a linear model."""

import numpy as np

from morphfield.geometry.arrays import FloatArray, centred, dots, lengths, rms_radius
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import best_rotation, rotation_vectors, small_turns

# The part of an object that belongs to a joint is about this share of its points.
NEAR_SHARE = 0.1
# As shares of the smaller object's radius: how much wider than its narrowest the gap of facing surfaces is, how
# exactly such surfaces can place a centre, and how far from them a centre is expected.
FACING, SURFACE_NOISE, CENTRE_SPREAD = 0.05, 0.02, 0.5
# Facing surfaces count as this many independent places, however many points they have.
FACING_PLACES = 10
# A mode is shown, and sampled, to about this many standard deviations.
MODE_RANGE = 3.0
# The largest turns of this share of the subjects are no evidence of a joint, since they may be wrong matches.
IGNORED_SHARE = 0.05
# Objects whose centroids are within this share of the smaller one's radius lie one inside the other.
CONCENTRIC = 0.5


def attitudes_of(rest: FloatArray, points: FloatArray, mirrored: bool = False) -> FloatArray:
    """Returns the rotations (..., dim, dim) that turn one object's `rest` points onto `points` (..., points, dim)."""
    return best_rotation(centred(rest), centred(points), mirrored)


def gaps_to(shape: Shape, points: FloatArray) -> FloatArray:
    """Returns each point's distance from the shape's nearest point, (points,)."""
    from scipy.spatial import KDTree

    return np.asarray(KDTree(shape.points).query(points)[0])


def carried_centre(centre: FloatArray, rest: FloatArray, points: FloatArray, attitude: FloatArray) -> FloatArray:
    """Returns where a `centre` (dim,) beside an object's `rest` points lies beside a subject's `points`.

    It keeps its distances from the nearby points, in proportion. So it stays the centre of a ball or a socket, even if
    the points have slid along that.
    """
    dim, reaches = len(centre), lengths(rest - centre)
    width = np.sort(reaches)[min(max(int(NEAR_SHARE * len(rest)), dim + 1), len(rest) - 1)]
    weights = np.exp(-((reaches / width) ** 4))
    weights /= weights.sum()
    rest_middle, middle = weights @ rest, weights @ points
    scale = np.sqrt((weights @ lengths(points - middle) ** 2) / (weights @ lengths(rest - rest_middle) ** 2))
    guess = middle + scale * attitude @ (centre - rest_middle)
    distances = lengths(points - guess)
    slopes = np.column_stack([(points - guess) / np.maximum(distances, 1e-9 * width)[:, None], reaches / width])
    weighted = slopes.T * weights
    # The ridge holds the guess along any direction that the distances do not show.
    step = np.linalg.solve(weighted @ slopes + 0.01 * np.eye(dim + 1), weighted @ (distances - scale * reaches))
    return np.asarray(guess + step[:dim])


def joint_centre(parent: Shape, child: Shape, parents: FloatArray, children: FloatArray) -> FloatArray:
    """Returns the centre (dim,) of the joint between two mean objects, from their points in subjects of one hand.

    It is the place that stays fixed in both across the cohort (Ehrig et al. 2006), and about which the cohort's turns
    slide the facing surfaces along each other. Each kind of evidence counts by how well it is met. Along the axis of a
    hinge neither says anything, and there it is in the middle of the facing surfaces.
    """
    radius, dim = min(rms_radius(parent.points), rms_radius(child.points)), parent.points.shape[1]
    gaps = parent.distances(child.points) if len(parent.cells) else gaps_to(parent, child.points)
    facing = np.exp(-(((gaps - gaps.min()) / (FACING * radius)) ** 2))
    facing /= facing.sum()
    start = centre = facing @ child.points
    of_parent, of_child = attitudes_of(parent.points, parents), attitudes_of(child.points, children)
    turns = of_parent.mT @ of_child
    sizes = rms_radius(parents) / rms_radius(parent.points)
    vectors = centred(rotation_vectors(turns))
    spreads = np.linalg.svd(vectors / np.sqrt(len(vectors)), full_matrices=False)
    axes = spreads.S[:, None] * spreads.Vh
    # How far each facing point moves across the surface is `across` times its offset from the centre.
    normals = child.vertex_normals if len(child.cells) else np.zeros_like(child.points)
    across = (small_turns(normals) @ axes.T).mT * np.sqrt(facing)[:, None, None]
    across_rows, turn_rows = across.reshape(-1, dim), (turns - turns.mean(axis=0)).reshape(-1, dim)
    for _ in range(6):
        subjects = zip(parents, children, of_parent, of_child, sizes, strict=True)
        apart = np.array(
            [
                (carried_centre(centre, child.points, b, of_b) - carried_centre(centre, parent.points, a, of_a))
                @ of_a
                / size
                for a, b, of_a, of_b, size in subjects
            ]
        )
        drifts, crossings = centred(apart).ravel(), dots(across, (child.points - centre)[:, None]).ravel()
        of_drifts = 1 / (np.mean(drifts**2) + (1e-3 * radius) ** 2)
        of_crossings = FACING_PLACES / (
            crossings @ crossings + (SURFACE_NOISE * radius) ** 2 * (np.sum(axes**2) + 1e-9)
        )
        of_start = (CENTRE_SPREAD * radius) ** -2
        centre = centre + np.linalg.solve(
            of_drifts * turn_rows.T @ turn_rows + of_crossings * across_rows.T @ across_rows + of_start * np.eye(dim),
            of_crossings * across_rows.T @ crossings - of_drifts * turn_rows.T @ drifts + of_start * (start - centre),
        )
    return np.asarray(centre)


def distortion(parent: Shape, child: Shape, parents: FloatArray, children: FloatArray) -> float:
    """Returns how much a linear mode of the turns between two objects would distort one, over its own variation.

    A mode moves points along tangents, so a turn by θ stretches an object by √(1 + θ²) across the axis. This is that
    stretch at the end of the mode's range, as a root-mean-square distance, over the distance of the object's subjects
    from its mean. It is zero if either object is so round that the turn does not show in its boundary, or
    if one lies in the middle of the other, as a cavity does in its wall.
    """
    apart = lengths(parent.points.mean(axis=0) - child.points.mean(axis=0))
    if apart < CONCENTRIC * min(rms_radius(parent.points), rms_radius(child.points)):
        return 0.0
    pair = ((parent, parents), (child, children))
    attitudes = [attitudes_of(mean.points, points) for mean, points in pair]
    vectors = rotation_vectors(attitudes[0].mT @ attitudes[1])
    order = np.argsort(lengths(vectors - np.median(vectors, axis=0)))
    vectors = centred(vectors[order[: max(int((1 - IGNORED_SHARE) * len(order)), 2)]])
    _, spreads, axes = np.linalg.svd(vectors / np.sqrt(len(vectors) - 1), full_matrices=False)
    angles = MODE_RANGE * spreads
    stretches, shows = [], []
    for (mean, points), attitude in zip(pair, attitudes, strict=True):
        radius = rms_radius(mean.points)
        aligned = centred(points) @ attitude / rms_radius(points)[:, None, None]
        variation = np.sqrt(aligned.var(axis=0, ddof=1).sum(axis=1).mean()) + 1e-6
        moves = small_turns(centred(mean.points) / radius) @ axes.T
        stretches.append((np.hypot(1, angles) - 1) * np.sqrt((moves**2).sum(axis=1).mean(axis=0)) / variation)
        seen = dots(moves.mT, mean.vertex_normals[:, None]) if len(mean.cells) else lengths(moves.mT)
        shows.append(angles * np.sqrt((seen**2).mean(axis=0)) > variation)
    return float((np.max(stretches, axis=0) * np.all(shows, axis=0)).max())
