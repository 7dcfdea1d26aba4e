"""Objects that touch: how near they are, how much they overlap, and moving them out of each other."""

from collections.abc import Sequence

import numpy as np

from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, dots, lengths, rms_radius, unit
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.raster import grid_around, inside
from morphfield.geometry.shape import Shape, enclosed

# The smaller object is measured in about this many voxels.
VOXELS = 30_000
ROUNDS = 6
# A normal is believed for a point within this share of the radius, and this cosine of it.
DEEP, SQUARELY = 0.05, 0.7


def overlap(first: Shape, second: Shape) -> float:
    """Returns the area or volume that two closed shapes have in common, as a share of the smaller's."""
    smaller = min(first, second, key=enclosed)
    grid = grid_around(smaller.points, (enclosed(smaller) / VOXELS) ** (1 / first.points.shape[1]), margin=1)
    return float((inside(first, grid) & inside(second, grid)).sum() / max(inside(smaller, grid).sum(), 1))


def depths_in(shape: Shape, points: FloatArray) -> FloatArray:
    """Returns how far inside a closed shape each point lies, or zero for a point outside."""
    return lengths(steps_out_of(shape, points))


def steps_out_of(shape: Shape, points: FloatArray) -> FloatArray:
    """Returns each point's shortest step out of a closed shape, which is zero for a point outside."""
    assert isinstance(shape, Mesh | Outline)
    near = ((points > shape.points.min(axis=0)) & (points < shape.points.max(axis=0))).all(axis=1)
    steps = np.zeros(points.shape)
    if near.any():
        places, cells = shape.closest(points[near])
        gaps = places - points[near]
        facing = dots(unit(gaps), shape.vertex_normals[shape.cells[cells]].mean(axis=1))
        is_inside = facing > 0
        # Near a thin rim, the normal at the nearest place may face either way.
        is_deep = lengths(gaps) > DEEP * rms_radius(shape.points)
        is_doubtful = is_inside & (is_deep | (facing < SQUARELY))
        if is_doubtful.any():
            is_inside[is_doubtful] = _are_inside(shape, points[near][is_doubtful])
        steps[near] = np.where(is_inside[:, None], gaps, 0.0)
    return steps


def _are_inside(shape: Mesh | Outline, points: FloatArray) -> BoolArray:
    """Returns which points lie inside a closed shape, by their winding numbers."""
    if isinstance(shape, Outline):
        arms = (shape.points @ [1, 1j]) - (points @ [1, 1j])[:, None]
        return np.abs(np.angle(np.roll(arms, -1, axis=1) * arms.conj()).sum(axis=1)) > np.pi
    import igl

    return np.abs(igl.fast_winding_number(shape.points, shape.faces, points)) > 0.5


def retreats(shapes: Sequence[Shape], pairs: IntArray, normals: Sequence[FloatArray]) -> list[FloatArray]:
    """Returns how far each vertex must move against its normal for the `pairs` of shapes to meet halfway."""
    moves: list[FloatArray] = [np.zeros(len(shape.points)) for shape in shapes]
    moved = list(shapes)
    # Shapes only retreat, so a vertex that is once outside another is not asked about again.
    suspects = {
        (intruder, host): np.arange(len(shapes[intruder].points)) for intruder, host in [*pairs, *pairs[:, ::-1]]
    }
    for round_ in range(ROUNDS):
        steps = [0 * move for move in moves]
        for (intruder, host), vertices in suspects.items():
            depths = depths_in(moved[host], moved[intruder].points[vertices])
            steps[intruder][vertices] = np.maximum(steps[intruder][vertices], depths / 2)
            suspects[intruder, host] = vertices[depths > 0]
        for number, shape in enumerate(shapes):
            if steps[number].any():
                # The first steps are smooth, and the last take out what they have left.
                is_late = 2 * round_ >= ROUNDS
                least = 2 * steps[number] if is_late else 0.0
                moves[number] += np.maximum(evened(steps[number], shape.cells), least)
                moved[number] = shape.moved(shape.points - moves[number][:, None] * normals[number])
    return moves


def evened(values: FloatArray, cells: IntArray, passes: int = 2) -> FloatArray:
    """Returns the values at the vertices, averaged `passes` times over the cells around each vertex."""
    around = np.maximum(np.bincount(cells.ravel(), minlength=len(values)), 1)
    for _ in range(passes):
        values = np.bincount(cells.ravel(), np.repeat(values[cells].mean(axis=1), cells.shape[1]), len(values)) / around
    return values
