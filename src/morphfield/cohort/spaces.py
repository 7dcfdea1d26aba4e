"""Bringing a subject's other files, which are read in LPS or as pictures, into the space of its shape."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from morphfield.geometry.arrays import lengths
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.groomed import Finding
from morphfield.grooming.subject import FSL, Y_UP, Coordinates, Subject

HALF_TURN = Similarity.turning(np.diag([-1.0, -1, 1]))


def image_in(space: str, image: Volume) -> Volume:
    """Returns an image that was read in LPS or as a picture, placed in this space."""
    if space == "RAS" and image.values.ndim == 3:
        return Volume(image.values, HALF_TURN.rotation @ image.axes, HALF_TURN(image.origin))
    if space == FSL and image.values.ndim == 3:
        # FSL counts x from the far end of an image whose axes are right-handed.
        steps = lengths(image.axes.T)
        is_reversed = np.linalg.det(image.axes) > 0
        origin = np.array([(1 - image.values.shape[0]) * steps[0] if is_reversed else 0, 0, 0])
        return Volume(image.values, np.diag(steps * [1 if is_reversed else -1, 1, 1]), origin)
    if space == Y_UP and image.values.ndim == 2:
        return Volume(image.values, image.axes * [[1], [-1]], image.to_world(np.array([0, image.values.shape[1] - 1])))
    return image


def marks_in(host: Coordinates, marks: Coordinates, dim: int) -> Similarity:
    """Returns the move from the coordinates of a file of landmarks to those of the file that they were placed on."""
    scale = Similarity.scaling(dim, marks.scale / host.scale if marks.unit == host.unit == "mm" else 1.0)
    return scale.then(HALF_TURN) if dim == 3 and {host.space, marks.space} == {"LPS", "RAS"} else scale


def in_space(space: str, subject: Subject) -> Subject:
    """Returns the subject brought from RAS to LPS or back, if it is in the other of the two."""
    if {space, subject.coordinates.space} != {"LPS", "RAS"} or subject.dim != 3:
        return subject
    note = Finding(f"was brought from {subject.coordinates.space} into {space}", repaired=False)
    image = subject.image
    if image is not None:
        image = replace(image, read=partial(_read_half_turned, image.read))
    turned = subject.changed(lambda _, groomed: groomed.transformed(HALF_TURN).noting(note))
    return replace(turned, coordinates=replace(subject.coordinates, space=space), image=image)


def _read_half_turned(read: Callable[[], Volume]) -> Volume:
    return image_in("RAS", read())
