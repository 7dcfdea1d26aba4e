"""The medial sections of a study's report."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.outline import Outline
from morphfield.geometry.shape import side_by_side, thickness_of
from morphfield.grooming.subject import Subject
from morphfield.medial.misses import LARGE_MISS, SAMPLES, signed_gaps
from morphfield.models.medial_model import MedialModel
from morphfield.registration.oriented_points import OrientedPoints
from morphfield.report.drawn import light_shapes
from morphfield.report.page import packed
from morphfield.study.study import Study

MODES_DRAWN = 3
SCORES_DRAWN = (-2, 0, 2)
MISSES_DRAWN, MISS_VERTICES = 4, 3000


def worst_parts(study: Study, name: str, inputs: Callable[[list[str]], Iterable[Subject]]) -> list[dict[str, Any]]:
    """Returns the input and the detailed surface of the subjects whose object `name` is missed or overshot the most.

    Each has its gaps from the other, as shares of the thickness. Subjects whose inputs cannot be read are left out.
    """
    records = dict(zip(study.ids, study.objects[name].records, strict=True))
    sizes = {id_: max(record.medial_missed or 0, record.medial_overshot or 0) for id_, record in records.items()}
    worst = sorted((id_ for id_ in sizes if sizes[id_] > LARGE_MISS), key=lambda id_: -sizes[id_])[:MISSES_DRAWN]
    drawn = []
    for subject in inputs(worst):
        given, model = subject.shapes[name], study.medial_shapes(subject.id)[name].detailed
        (light,) = light_shapes([given], MISS_VERTICES)
        assert isinstance(given, Mesh | Outline)
        to_model, sides = study.transforms[subject.id].inverse(), {}
        for side, shape, other in (("input", light, model), ("model", model, given)):
            gaps = signed_gaps(shape.points, OrientedPoints.of(other, SAMPLES)) / thickness_of(given)
            placed = shape.transformed(to_model)
            sides[side] = {"points": packed(placed.points), "cells": packed(placed.cells), "gaps": packed(gaps)}
        drawn.append(sides | {"id": subject.id, "size": sizes[subject.id]})
    return drawn


def _wall_data(medial: MedialModel) -> dict[str, Any]:
    """Returns a wall's kind, and the mean and standard deviation (rows, columns) of its thickness at the atoms."""
    wall = medial.mean
    radii = medial.atoms.radii if len(medial.displacements) else wall.atoms.radii
    thickness = 2 * radii.reshape(-1, wall.rows, wall.columns)
    spread = thickness.std(axis=0, ddof=min(1, len(thickness) - 1))
    return {"kind": wall.kind, "mean": thickness.mean(axis=0).tolist(), "sd": spread.tolist()}


def medial_data(medial: MedialModel, summary: dict[str, Any], scores: FloatArray) -> dict[str, Any]:
    """Returns what a page draws of one object's medial model.

    Each mode runs the way of the point model's mode that is most like it, by their `scores`.
    """
    tree, geodesics = medial.mean_tree, medial.geodesics
    figures = tree.figures
    modes = min(MODES_DRAWN, len(geodesics.variances))
    alike = geodesics.scores[:, :modes].T @ scores[:, :MODES_DRAWN]
    signs = np.where(alike[range(modes), np.abs(alike).argmax(axis=1)] < 0, -1, 1)
    hubs = [figure.atoms.hubs for figure in figures]
    return {
        "boundary": packed(tree.boundary.mesh.points),
        "faces": packed(tree.boundary.mesh.cells),
        "thickness": packed(medial.mean_thickness),
        "wall": _wall_data(medial) if tree.main.cage.period else None,
        "atoms": tree.atom_names,
        "hubs": packed(tree.atoms.hubs),
        "links": packed(tree.neighbours),
        "sheet": packed(side_by_side(hubs, [figure.cage.sheet for figure in figures])[1]),
        "hinges": [span.start + atom for span, j in zip(tree.spans[1:], tree.joints, strict=True) for atom in j.hinge],
        "spokeAtoms": packed(side_by_side(hubs, [figure.cage.spoke_atoms for figure in figures])[1]),
        "spokeSides": np.concatenate([figure.cage.spoke_sides for figure in figures]).tolist(),
        "ends": packed(np.concatenate([figure.spoke_hubs + figure.spokes for figure in figures])),
        "sections": packed(tree.sections),
        "grids": summary["grids_tried"],
        "tolerance": summary["tolerance"],
        "shares": (geodesics.variances[:modes] / geodesics.variances.sum()).tolist(),
        "geodesics": [
            [packed(geodesics.instance(score * axis).boundary.mesh.points) for score in SCORES_DRAWN]
            for axis in np.diag(signs)
        ],
    }
