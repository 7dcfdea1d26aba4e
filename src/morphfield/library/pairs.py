"""Registering one shape to another."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Solid, gap_between, weights_at
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.meshes import check_mesh
from morphfield.grooming.outlines import check_points
from morphfield.library.matching import matched_pair
from morphfield.library.shapes import read

# How far a landmark may lie from its shape, as a share of the radius.
FARTHEST_LANDMARK = 0.1


@dataclass(frozen=True)
class Registration:
    """One shape, laid on another."""

    shape: Solid  # the source's cells, on the target
    transform: Similarity  # the part of that move which is a pose
    gap: float  # the mean distance between `shape` and the target, both ways


def register(
    source: Any,
    target: Any,
    rigid: bool = False,
    landmarks: tuple[ArrayLike, ArrayLike] | None = None,
    mirror: bool | None = None,
) -> Registration:
    """Returns the source laid on the target, from any pose, by the steps with which `build` starts.

    The result has `shape`, which is the source's points and cells on the target; `transform`, a `Similarity` from the
    source's space to the target's; and `gap`, the mean distance that is left.

    Parameters
    ----------
    source, target
        Each a `Mesh`, an `Outline`, or anything that `read` takes.
    rigid
        The source is only turned and shifted, and keeps its shape and size.
    landmarks
        Places (landmarks, dim) on the source, and the same ones on the target.
    mirror
        Whether the two are of different hands. With None, that is decided from their shapes.
    """
    start, goal = _boundary(source), _boundary(target)
    if type(start) is not type(goal):
        raise InputError("one shape is an outline in 2D and the other a surface in 3D; give two of one kind")
    if isinstance(start, Outline) and isinstance(goal, Outline) and start.closed != goal.closed:
        raise InputError("one outline is open and the other closed; give two of one kind")
    # As in a build: one thread is faster on matrices this small, and rounds alike everywhere.
    with threadpool_limits(1):
        on_source, on_target, mirrored = matched_pair(start, goal, _checked_landmarks(landmarks, start, goal), mirror)
    transform = Similarity.between(on_source.points, on_target, mirrored)
    if rigid:
        shift = on_target.mean(axis=0) - on_source.points.mean(axis=0) @ transform.rotation.T
        transform = replace(transform, scale=1.0, translation=shift)
    moved = start.transformed(transform)
    if not rigid:
        # The moves of the even points are carried to the source's own, which then settle on the target.
        moves = weights_at(on_source, start.points) @ (on_target - transform(on_source.points))
        moved = moved.moved(goal.closest(moved.points + moves)[0])
    return Registration(moved, transform, gap_between(goal, moved).mean)


def _boundary(shape: Any) -> Solid:
    """Returns a `Mesh` or an `Outline` with its own points and cells, and reads anything else."""
    if isinstance(shape, Mesh):
        check_mesh(shape)
    elif isinstance(shape, Outline):
        check_points(shape.points)
    else:
        return read(shape)
    return shape


def _checked_landmarks(landmarks: tuple[ArrayLike, ArrayLike] | None, source: Solid, target: Solid) -> FloatArray:
    """Returns the places (2, landmarks, dim), each moved onto its shape."""
    dim = source.points.shape[1]
    if landmarks is None:
        return np.zeros((2, 0, dim))
    try:
        places = np.array(landmarks, dtype=float)
    except (TypeError, ValueError):
        places = np.zeros(0)
    if places.shape[::2] != (2, dim) or places.ndim != 3 or not places.size or not np.isfinite(places).all():
        raise InputError(f"`landmarks` takes two arrays (landmarks, {dim}) of one length, with no NaN; correct them")
    for name, shape, marks in zip(("source", "target"), (source, target), places, strict=True):
        if (distance := shape.distances(marks).max()) > FARTHEST_LANDMARK * shape.centre_and_radius()[1]:
            raise InputError(f"a landmark is {distance:.3g} away from the {name}; it must be on the boundary")
    return np.array([source.closest(places[0])[0], target.closest(places[1])[0]])
