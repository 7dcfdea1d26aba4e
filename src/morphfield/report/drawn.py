"""Light copies of shapes, for pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from morphfield.analysis.quality import FLOATING, LARGE_GAP
from morphfield.geometry.arrays import FloatArray, IntArray, rms_radius, sum_by
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import Shape, floating_points, rough_gaps, shape_from_cells, side_by_side
from morphfield.geometry.similarity import Similarity
from morphfield.grooming.subject import Subject
from morphfield.report.page import packed
from morphfield.study.study import Study

DRAWN_VERTICES = 1800
DRAWN_OUTLINE_POINTS = 400


def light_shapes(shapes: Sequence[Shape], vertices: int) -> list[Shape]:
    """Returns the shapes coarse enough to draw quickly."""
    share = int(vertices / np.sqrt(len(shapes)))
    light = [_clustered(shape.bare(), share) if isinstance(shape, Mesh) else shape for shape in shapes]
    return [shape.resampled(DRAWN_OUTLINE_POINTS) if isinstance(shape, Outline) else shape for shape in light]


def light_copy(shapes: Sequence[Shape], vertices: int) -> tuple[FloatArray, IntArray]:
    """Returns the points and cells of the shapes together, coarse enough to draw quickly."""
    light = light_shapes(shapes, vertices)
    return side_by_side([shape.points for shape in light], [shape.cells for shape in light])


def drawn_input(shapes: Sequence[Shape], to_page: Similarity) -> dict[str, Any]:
    """Returns shapes that are light already, packed for a page, with the vertex at which each one ends."""
    points, cells = side_by_side([shape.points for shape in shapes], [shape.cells for shape in shapes])
    ends = np.cumsum([len(shape.points) for shape in shapes]).tolist()
    return {"input": packed(to_page(points)), "cells": packed(cells), "ends": ends}


def drawn_objects(shapes: Sequence[Shape], vertices: int = DRAWN_VERTICES) -> dict[str, Any]:
    """Returns a light copy of the shapes, packed for a page."""
    points, cells = light_copy(shapes, vertices)
    return {"points": packed(points), "cells": packed(cells)}


def drawn_subject(study: Study, subject: Subject) -> dict[str, Any]:
    """Returns a subject's inputs and corresponding points in the model's frame, and the gap at each vertex."""
    points = study.points[subject.id]
    to_subject = study.transforms[subject.id]
    to_model = to_subject.inverse()
    light = light_shapes([*subject.shapes.values()], DRAWN_VERTICES)
    fitted = shape_from_cells(points, study.model.cells)
    gaps, nearest = rough_gaps(fitted, np.vstack([shape.points for shape in light]))
    return drawn_input(light, to_model) | {
        "id": subject.id,
        "floating": _floating(study, subject),
        "points": packed(to_model(points)),
        "nearest": packed(nearest),
        "gaps": packed(gaps),
        "missed": LARGE_GAP * float(rms_radius(points)),
        "toOwn": _unmirrored(to_subject.rotation).tolist(),
    }


def _floating(study: Study, subject: Subject) -> list[int]:
    """Returns the numbers of the points that float off a subject.

    Only objects with that note are searched, since the light copy of a sound one may lack a thin tip.
    """
    number, found = study.row_numbers[subject.id], []
    for name, item in study.objects.items():
        fitted = item.shape(item.points[number])
        is_noted = FLOATING in item.records[number].note and name in subject.shapes
        found.append(floating_points(subject.shapes[name], fitted) if is_noted else np.zeros(len(fitted.points), bool))
    return np.flatnonzero(np.concatenate(found)).tolist()


def _unmirrored(rotation: FloatArray) -> FloatArray:
    """Returns the rotation, mirrored back if need be, so that a subject's colours lie as the others' do.

    It is mirrored in the plane that leaves it least turned.
    """
    normal = np.linalg.eigh(rotation + rotation.T)[1][:, 0]
    return rotation - 2 * np.outer(normal, normal @ rotation) if np.linalg.det(rotation) < 0 else rotation


def _clustered(mesh: Mesh, vertices: int) -> Mesh:
    """Returns the mesh with the vertices in each cell of a grid merged: crude, but quick and good enough to look at.

    Only vertices that edges join within the cell are merged, so that the two sides of a thin wall stay apart.
    """
    if len(mesh.points) <= vertices:
        return mesh
    cells = np.floor((mesh.points - mesh.points.min(axis=0)) / np.sqrt(1.6 * mesh.area / vertices)).astype(int)
    numbers = np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1)
    starts, ends = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
    within = numbers[starts] == numbers[ends]
    joined = coo_array((within[within], (starts[within], ends[within])), shape=(len(numbers), len(numbers)))
    group = connected_components(joined, directed=False)[1].astype(int)
    sizes = np.bincount(group)
    faces = group[mesh.faces]
    whole = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    return Mesh.of(sum_by(group, mesh.points, len(sizes)) / sizes[:, None], faces[whole])
