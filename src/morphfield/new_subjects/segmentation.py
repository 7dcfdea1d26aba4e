"""Segmenting one image with a study."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from morphfield.cohort.prepare import Rules, prepare_image
from morphfield.cohort.source import Source
from morphfield.correspondence.atlas import ObjectAtlas, Registered, RegisteredObject
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import enclosed
from morphfield.geometry.volume import Volume
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.subject import Coordinates, Excluded, Subject
from morphfield.medial.subject_fit import MedialFit
from morphfield.reconstruction.appearance import Appearance
from morphfield.reconstruction.segmentation import Segmented, Segmenter
from morphfield.report.slices import stacks_through
from morphfield.study.assembly import Figures
from morphfield.wording import listed


@dataclass(frozen=True)
class Grid:
    """An image, less its values."""

    shape: tuple[int, ...]
    axes: FloatArray
    origin: FloatArray


@dataclass(frozen=True)
class Outcome:
    """What was found in one image that could be read, or in one side of it."""

    source: Source
    coordinates: Coordinates
    grid: Grid
    found: Segmented | None
    failure: str
    picture: str  # its stacks of slices, as JSON

    def registered(self, names: Sequence[str]) -> tuple[Registered, Figures] | Excluded:
        """Returns what was found as a registered subject with objects of these `names`, or why it failed."""
        source, segmented = self.source, self.found
        if self.failure or not segmented:
            return replace(source.excluded(self.failure), status="failed")
        groomed = {
            name: Groomed(surface, 0.0, enclosed(surface))
            for name, surface in zip(names, segmented.surfaces, strict=True)
        }
        subject = Subject(source.id, source.name, dict.fromkeys(names, source.file), groomed, self.coordinates)
        objects = {name: RegisteredObject(shape.points) for name, shape in zip(names, segmented.shapes, strict=True)}
        figures = {name: MedialFit(shape.tree, 0.0, shape.displacements) for name, shape in segmented.medial.items()}
        return Registered(subject, segmented.to_own.rotation.T, objects), figures


@dataclass(frozen=True)
class SegmentationJob:
    """Reads and segments one image."""

    segmenter: Segmenter
    appearance: Appearance | None  # none for probabilities
    rules: Rules
    near: FloatArray | None
    atlases: dict[str, ObjectAtlas]

    def __call__(self, source: Source) -> Outcome | Excluded:
        read = prepare_image(source, self.rules, self.segmenter.model.prior.mean.shape[1])
        if isinstance(read, Excluded):
            return read
        image, coordinates = read
        try:
            segmented: Segmented | None
            if self.appearance:
                segmented = self.segmenter.in_image(
                    self.appearance, image, self._near_in(image, coordinates.scale), source.mirrored
                )
            else:
                labels = [
                    grooming.labels if source.side is None else (grooming.labels[source.side],)
                    for grooming in self.rules.groomings.values()
                ]
                segmented = self.segmenter.in_masks(_probabilities(image, labels), source.mirrored)
        except InputError as error:
            return source.excluded(str(error))
        failure = segmented.failure if segmented else "it shows no object"
        if segmented and segmented.medial and not failure:
            # Points that ride on a figure slide otherwise than the cohort's did, which would pass for an unusual shape.
            rows = zip(self.atlases.values(), segmented.medial.values(), segmented.shapes, strict=True)
            shapes = [
                shape.moved(atlas.points_near(medial.detailed, shape.points, segmented.to_own.mirrored))
                for atlas, medial, shape in rows
            ]
            segmented = replace(segmented, shapes=shapes)
        grid = Grid(image.values.shape, image.axes, image.origin)
        stacks = stacks_through(image, segmented.surfaces if segmented else [], coordinates.space)
        return Outcome(source, coordinates, grid, segmented, failure, json.dumps(stacks, separators=(",", ":")))

    def _near_in(self, image: Volume, scale: float) -> FloatArray | None:
        """Returns `near` in the image's scaled coordinates, and refuses a place outside the image."""
        if self.near is None:
            return None
        indices = image.to_indices(self.near * scale)
        if ((indices < -0.5) | (indices > np.array(image.values.shape) - 0.5)).any():
            raise InputError("`near` lies outside it; give pixels for a picture, and LPS millimetres for a volume")
        return self.near * scale


def _probabilities(image: Volume, labels: Sequence[tuple[int | str, ...]]) -> list[Volume]:
    """Returns for each object an image of the probability that a voxel is inside it.

    The `image` has the study's labels, or for one object may also be a mask, probabilities on any scale, or logits.
    """
    values = image.values
    corners = values[np.ix_(*[[0, -1]] * values.ndim)]
    if len(labels) == 1 and not labels[0] and np.median(corners) > (float(values.min()) + float(values.max())) / 2:
        # The object is dark on a light ground.
        values = -1.0 * values + (values.max() if values.min() >= 0 else 0)
    if (values == np.rint(values)).all() and len(present := np.unique(values)) < 200:
        if all(np.isin(object_labels, present).any() for object_labels in labels) and (
            len(labels) > 1 or len(present) > 2
        ):
            return [replace(image, values=1.0 * np.isin(values, object_labels)) for object_labels in labels]
        if len(labels) == 1 and len(present) <= 10 and not (labels[0] and len(present) > 2) and present[0] >= 0:
            return [replace(image, values=1.0 * (values > 0))]
        if len(labels) == 1 and labels[0] and present[-1] not in {100, 255} and len(present) > 2:
            raise InputError(f"it has no label {listed(list(map(str, labels[0])))}; give the right one with `label`")
    if len(labels) > 1:
        raise InputError("it lacks some of the objects' labels; give a label image, and its labels with `label`")
    top = float(values.max())
    return [replace(image, values=expit(values) if values.min() < -0.5 else np.maximum(values, 0) / max(top, 1))]
