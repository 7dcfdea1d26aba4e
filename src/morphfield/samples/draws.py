"""Shapes from a study's model. On a medial study, a sample's points and its medial model are one shape."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import sparse

from morphfield.building.medial import MedialFitter
from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.geometry.contact import evened
from morphfield.geometry.intersections import crossing_cells
from morphfield.geometry.shape import Shape, moved_together
from morphfield.geometry.similarity import Similarity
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
    points: FloatArray
    medial: dict[str, MedialShape] = field(default_factory=dict)
    status: str = "ok"  # or repaired, or invalid
    note: str = ""
    redrawn: float | None = None  # the share of its figures that were not sound at the first draw


def drawn_samples(study: Study, count: int, seed: int, map_: Map) -> list[Sample]:
    """From the multi-scale model."""
    draw = partial(_drawn, study.multiscale, study.carrier, [*study.shapes_of(study.model.mean).values()])
    return map_("Drawing", draw, np.random.default_rng(seed).spawn(count))


def _drawn(model: MultiscaleModel, carrier: sparse.csr_array, means: list[Shape], rng: np.random.Generator) -> Sample:
    draws, crossed = 0, True
    while crossed and draws < MOST_DRAWS:
        draw, draws = model.sample(rng), draws + 1
        surfaces = [shape.detailed for shape in draw.shapes.values()]
        sample = _untangled(means, carrier @ np.concatenate([surface.points for surface in surfaces]))
        crossed = sample.status == "invalid" or any(len(crossing_cells(each)) for each in surfaces)
    centring = Similarity.about(sample.points.mean(axis=0), 1.0)
    medial = {name: shape.transformed(centring) for name, shape in draw.shapes.items()}
    redrawn = 1.0 if draws > 1 else draw.redrawn / len(medial)
    return Sample(centring(sample.points), medial, "invalid" if crossed else "ok", CROSSED * crossed, redrawn)


def given_samples(study: Study, shapes: FloatArray, map_: Map) -> list[Sample]:
    """For shapes of the point model. Neighbours are moved out of each other, and medial models are fitted."""
    means = study.shapes_of(study.model.mean)
    return map_("Checking the shapes", partial(_checked, means, study.neighbours, MedialFitter.of(study)), list(shapes))


def _checked(means: dict[str, Shape], neighbours: Neighbours, fitter: MedialFitter, points: FloatArray) -> Sample:
    if len(neighbours.exclusive):
        points = np.vstack([shape.points for shape in neighbours.parted(moved_together([*means.values()], points))])
    sample = _untangled([*means.values()], points)
    if sample.status == "invalid":
        return sample
    shapes = dict(zip(means, moved_together([*means.values()], sample.points), strict=True))
    fits = fitter(shapes, {name: shape.points for name, shape in shapes.items()}, False)
    return replace(sample, medial={name: MedialShape(fit.tree, fit.displacements) for name, fit in fits.items()})


def _untangled(means: list[Shape], points: FloatArray) -> Sample:
    """Around each place where a shape passes through itself, its detail is drawn towards the mean's.

    If the mean does so too, as given points in no order do, there is nothing to check.
    """
    shapes = moved_together(means, points)
    for number, mean in enumerate(means):
        shape = shapes[number]
        if not len(pairs := crossing_cells(shape)) or len(crossing_cells(mean)):
            continue
        usual = Similarity.between(mean.points, shape.points)(mean.points)
        for _ in range(60):
            shares = np.minimum(3 * evened(np.isin(np.arange(len(usual)), shape.cells[pairs]) * 1.0, shape.cells), 1)
            offsets = shape.points - usual
            smooth = np.column_stack([evened(axis, shape.cells, passes=6) for axis in offsets.T])
            shape = shape.moved(shape.points + 0.5 * shares[:, None] * (0.9 * smooth - offsets))
            if not len(pairs := crossing_cells(shape)):
                break
        if len(pairs):
            return Sample(points, status="invalid", note=CROSSED)
        shapes[number] = shape
    mended = np.vstack([shape.points for shape in shapes])
    moves = lengths(mended - points)
    if moves.mean() > LARGEST_REPAIR * rms_radius(points):
        return Sample(points, status="invalid", note=CROSSED)
    return (
        Sample(mended, status="repaired", note=f"{CROSSED}, and points were moved by up to {moves.max():.2g}")
        if moves.any()
        else Sample(points)
    )
