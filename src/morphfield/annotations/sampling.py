"""Reading one subject's array, image or width at its corresponding points."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from morphfield.annotations.painted_regions import image_for, values_within
from morphfield.cohort.source import Source
from morphfield.cohort.spaces import marks_in
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.geometry.outline import Outline
from morphfield.geometry.points import Points
from morphfield.geometry.shape import FAR, Shape, enclosed, weights_at
from morphfield.geometry.widths import widths_of
from morphfield.grooming.subject import Coordinates
from morphfield.io.point_arrays import Carrier, carrier_in
from morphfield.study.study import Study
from morphfield.wording import listed

SAMPLES_IN_DEPTH = 12


@dataclass(frozen=True)
class Probe:
    """One subject's corresponding points, in its own space and the study's unit."""

    shapes: dict[str, Shape]
    inward: FloatArray  # (points, dim): unit normals
    space: Coordinates  # its `scale` is what the numbers in the subject's file were multiplied by

    @classmethod
    def of(cls, study: Study, id_: str) -> Probe:
        space = replace(study.space, scale=study.scales[id_])
        mirrored = study.transforms[id_].mirrored
        shapes, inward = study.shapes_of(study.points[id_], mirrored), []
        for shape, mean in zip(shapes.values(), study.shapes_of(study.model.mean).values(), strict=True):
            # An open curve's normals follow its bend, and the side that is read must be the mean's.
            is_flipped = (
                isinstance(shape, Outline)
                and isinstance(mean, Outline)
                and not shape.closed
                and (shape.signed_area * mean.signed_area < 0) != mirrored
            )
            inward.append(shape.vertex_normals * (1 if is_flipped else -1))
        return cls(shapes, np.vstack(inward), space)


def widths_at(probe: Probe) -> FloatArray:
    """Returns the width at each point, (points,), which is NaN on an object that is not closed."""
    return np.concatenate(
        [
            np.full(len(shape.points), np.nan)
            if isinstance(shape, Points) or np.isnan(enclosed(shape))
            else widths_of(shape)
            for shape in probe.shapes.values()
        ]
    )


def intensity_at(depth: float | None, task: tuple[Probe, Any]) -> FloatArray | str:
    """Returns an image's mean from each point down to `depth`, (points,), or else why it cannot be used.

    The first voxel is mixed with what lies outside, so it is left out, up to half of the depth. Nor does the mean
    reach the far side of a thin part. With no depth, the image is read one voxel down.
    """
    probe, item = task
    if item is None:
        return "it has no image; give one with `images`"
    shapes, inward, scale = probe.shapes.values(), probe.inward, probe.space.scale
    points = np.vstack([shape.points for shape in shapes]) / scale
    if isinstance(image := image_for(item, points.shape[1], probe.space.space), str):
        return image
    voxel = 1 / np.maximum(lengths(image.to_indices(points + inward) - image.to_indices(points)), 1e-12)
    widths = widths_at(probe) / scale
    last = np.fmin(voxel if depth is None else depth / scale, np.maximum(widths - voxel, widths / 2))
    first = last if depth is None else np.minimum(voxel, last / 2)
    shares = (np.arange(SAMPLES_IN_DEPTH)[:, None] + 0.5) / SAMPLES_IN_DEPTH
    values = values_within(image, points + (first + shares * (last - first))[..., None] * inward)
    return values if isinstance(values, str) else values.mean(axis=0)


def items_of(source: Source) -> list[Any]:
    """Returns a source's files or shapes in memory, of which it has one, or one for each object."""
    return list(source.item.values()) if isinstance(source.item, Mapping) else [source.item]


def array_at(name: str, task: tuple[Probe, Source | None]) -> FloatArray | str:
    """Returns the input's array at the points, (points,), or else why there is none."""
    probe, source = task
    if source is None:
        return "its input has moved; give its new place as an INPUT"
    parts, others = [], []
    for object_name, shape in probe.shapes.items():
        try:
            carrier = carrier_in(source.item[object_name] if isinstance(source.item, Mapping) else source.item)
        except InputError as error:
            return str(error)
        others += carrier.names if carrier else []
        key = carrier.spelling(name) if carrier else None
        parts.append(_looked_up(carrier, key, shape, probe.space) if carrier and key else shape.points[:, 0] * np.nan)
    if name.casefold() not in map(str.casefold, others):
        return f"{source.name} has " + (f"only {listed(others, 10)}" if others else "no arrays")
    return np.concatenate(parts)


def _looked_up(carrier: Carrier, key: str, shape: Shape, space: Coordinates) -> FloatArray:
    """Returns an array at the nearest place to each point, and NaN where that is far, as over a filled hole."""
    dim = shape.points.shape[1]
    points = marks_in(space, Coordinates(space=carrier.space), dim).inverse()(shape.points / space.scale)
    points = np.pad(points, [(0, 0), (0, carrier.shape.points.shape[1] - dim)])
    places, cells = carrier.shape.closest(points)
    if key in carrier.at_points:
        weights = weights_at(carrier.shape, points)
        # A corner with no weight must not pass on its gap.
        weights.data[np.abs(weights.data) < 1e-6] = 0
        weights.eliminate_zeros()
        values = weights @ carrier.at_points[key]
    else:
        values = carrier.on_cells[key][cells]
    return np.where(np.isfinite(values) & (lengths(places - points) <= FAR * rms_radius(points)), values, np.nan)
