"""Shapes from a study's model. On a medial study, a sample's points and its medial model are one shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.similarity import Similarity
from morphfield.medial.cohort import MedialFit, Subject, fit_subject
from morphfield.models.multiscale import MultiscaleModel
from morphfield.models.residues import MedialShape
from morphfield.study.study import Study, StudyObject
from morphfield.work import Map


@dataclass(frozen=True)
class Samples:
    points: FloatArray  # (samples, points, dim)
    medial: list[dict[str, MedialShape]]  # none unless the study is medial
    redrawn: float | None = None  # the share of the random figures that were not legal at the first draw


def random_samples(study: Study, count: int, seed: int, map_: Map) -> Samples:
    if not study.is_medial:
        return given_samples(study, study.model.sample(np.random.default_rng(seed), count))
    draws = map_("Drawing", partial(_drawn, study.multiscale, study.carrier), np.random.default_rng(seed).spawn(count))
    points, shapes, redrawn = zip(*draws, strict=True)
    return Samples(np.array(points), list(shapes), float(np.mean(redrawn)) / len(study.objects))


def _drawn(
    model: MultiscaleModel, carrier: sparse.csr_array, rng: np.random.Generator
) -> tuple[FloatArray, dict[str, MedialShape], int]:
    draw = model.sample(rng)
    points = carrier @ np.concatenate([shape.detailed.points for shape in draw.shapes.values()])
    centring = Similarity.about(points.mean(axis=0), 1.0)
    return centring(points), {name: shape.transformed(centring) for name, shape in draw.shapes.items()}, draw.redrawn


def given_samples(study: Study, shapes: Sequence[FloatArray] | FloatArray) -> Samples:
    """For shapes of the point model. Neighbours are moved out of each other, and medial models are fitted."""
    points = np.array(shapes)
    for own in points if study.complex else ():
        own[:] = np.concatenate([shape.points for shape in study.neighbours.parted([*study.shapes_of(own).values()])])
    medial = []
    for own in points if study.is_medial else ():
        rows = study.by_object(own).items()
        fits = {
            name: medial_fit(study.objects[name], Mesh.of(p, study.objects[name].model.cells), p) for name, p in rows
        }
        medial.append(
            study.neighbours.parted_medial({n: MedialShape(f.tree, f.displacements) for n, f in fits.items()})
        )
    return Samples(points, medial)


def medial_fit(item: StudyObject, surface: Mesh, points: FloatArray, mirrored: bool = False) -> MedialFit:
    """Of a surface with its corresponding points, in their own space."""
    assert item.medial
    to_unit = Similarity.between(points, item.model.mean / rms_radius(item.model.mean), mirrored)
    fit = fit_subject(item.medial.reference, True, Subject(surface.transformed(to_unit), to_unit(points)))
    return MedialFit(fit.tree.transformed(to_unit.inverse()), fit.error, fit.displacements)
