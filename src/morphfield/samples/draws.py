"""Shapes from a study's model. On a medial study, a sample's points and its medial model are one shape."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import sparse

from morphfield.building.medial import MedialFitter
from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.geometry.intersections import crossing_cells
from morphfield.geometry.shape import Shape, moved_together
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.untangling import untangled
from morphfield.models.multiscale import MultiscaleModel
from morphfield.models.neighbours import Neighbours
from morphfield.models.residues import MedialShape
from morphfield.study.study import Study
from morphfield.work import Map

# A repair may move the points by this share of the radius, on average.
LARGEST_REPAIR = 0.01
MOST_DRAWS = 10
CROSSED = "it passes through itself"


@dataclass(frozen=True)
class Sample:
    """One shape from a model, and whether it is sound."""

    points: FloatArray
    medial: dict[str, MedialShape] = field(default_factory=dict)
    status: str = "ok"  # or repaired, or invalid
    note: str = ""
    redrawn: float | None = None  # the share of its figures that were not sound at the first draw


def drawn_samples(study: Study, count: int, seed: int, map_: Map) -> list[Sample]:
    """Returns `count` random samples from the study's multi-scale model."""
    draw = partial(_draw_sample, study.multiscale, study.carrier, [*study.shapes_of(study.model.mean).values()])
    return map_("Drawing", draw, np.random.default_rng(seed).spawn(count))


def _draw_sample(
    model: MultiscaleModel, carrier: sparse.csr_array, means: list[Shape], rng: np.random.Generator
) -> Sample:
    """Returns one centred sample, drawn again up to `MOST_DRAWS` times while it passes through itself."""
    draws, crossed = 0, True
    while crossed and draws < MOST_DRAWS:
        draw = model.sample(rng)
        draws += 1
        surfaces = [shape.detailed for shape in draw.shapes.values()]
        sample = _untangled_sample(means, carrier @ np.concatenate([surface.points for surface in surfaces]))
        crossed = sample.status == "invalid" or any(len(crossing_cells(surface)) for surface in surfaces)
    centring = Similarity.about(sample.points.mean(axis=0), 1.0)
    medial = {name: shape.transformed(centring) for name, shape in draw.shapes.items()}
    redrawn = 1.0 if draws > 1 else draw.redrawn / len(medial)
    status, note = ("invalid", CROSSED) if crossed else ("ok", "")
    return Sample(centring(sample.points), medial, status, note, redrawn)


def given_samples(study: Study, shapes: FloatArray, map_: Map) -> list[Sample]:
    """Returns samples for shapes (count, points, dim) of the point model.

    Neighbours are moved out of each other, and medial models are fitted.
    """
    means = study.shapes_of(study.model.mean)
    return map_(
        "Checking the shapes", partial(_checked_sample, means, study.neighbours, MedialFitter.of(study)), list(shapes)
    )


def _checked_sample(
    means: dict[str, Shape], neighbours: Neighbours, fitter: MedialFitter, points: FloatArray
) -> Sample:
    """Returns the sample with these points, parted and untangled, with any medial models."""
    if len(neighbours.exclusive):
        points = np.vstack([shape.points for shape in neighbours.parted(moved_together([*means.values()], points))])
    sample = _untangled_sample([*means.values()], points)
    if sample.status == "invalid":
        return sample
    shapes = dict(zip(means, moved_together([*means.values()], sample.points), strict=True))
    fits = fitter(shapes, {name: shape.points for name, shape in shapes.items()}, False)
    return replace(sample, medial={name: MedialShape(fit.tree, fit.displacements) for name, fit in fits.items()})


def _untangled_sample(means: list[Shape], points: FloatArray) -> Sample:
    """Returns the sample with these points, repaired if it passes through itself, or invalid if that moves it far."""
    shapes = []
    for shape, mean in zip(moved_together(means, points), means, strict=True):
        repaired = untangled(shape, mean)
        if repaired is None:
            return Sample(points, status="invalid", note=CROSSED)
        shapes.append(repaired)
    mended = np.vstack([shape.points for shape in shapes])
    moves = lengths(mended - points)
    if moves.mean() > LARGEST_REPAIR * rms_radius(points):
        return Sample(points, status="invalid", note=CROSSED)
    if not moves.any():
        return Sample(points)
    return Sample(mended, status="repaired", note=f"{CROSSED}, and points were moved by up to {moves.max():.2g}")
