"""Telling apart the instances of a label image, such as the cells of one field."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from morphfield.errors import InputError
from morphfield.geometry.volume import Volume

# A shape is at least four pixels, or three voxels, across.
FEWEST = {2: 16, 3: 27}
MARGIN = 3
# The share of neighbouring pixels that are equal within labels. In a photograph or a soft edge, few are.
FLAT = 0.7
CUT_BY_THE_EDGE = "the edge of its image cuts it"
TOO_SMALL = "it is too small to have a shape"
ROUTINE = {CUT_BY_THE_EDGE: "cut_by_the_edge", TOO_SMALL: "too_small"}
"""The causes that every image has, which are counted and are no errors, and their names in a summary."""
EACH = "if each is a subject, as cells are, use `label='each'`"


def fault_of(is_cut: bool, is_small: bool) -> str:
    """Returns why an instance is left out, or an empty string."""
    return CUT_BY_THE_EDGE if is_cut else TOO_SMALL if is_small else ""


def _flatness(values: NDArray[Any], counted: NDArray[np.bool_]) -> float:
    """Returns the share of the `counted` pixels that equal the next one along the first axis."""
    return int(((values[1:] == values[:-1]) & counted[1:]).sum()) / max(int(counted[1:].sum()), 1)


def plainly_holds_instances(values: NDArray[Any], count: int) -> bool:
    """Returns whether `count` non-zero values are even patches that mostly lie apart, unlike the parts of an organ."""
    inside = values != 0
    return _flatness(values, inside & (values != values.max())) > FLAT and ndimage.label(inside)[1] > max(count / 4, 2)


def instances_in(image: Volume) -> Iterator[tuple[str, Volume, bool]]:
    """Yields each instance's label, the box around it, and whether it reaches the image's edge.

    In a mask of one value that has several pieces of some size, the pieces are the instances, numbered from one.
    """
    values = image.values
    if values.dtype.kind == "f" and not (np.isfinite(values).all() and (values == np.rint(values)).all()):
        raise InputError("its values are not whole numbers, so it is not a label image; give the instances' labels")
    inside = values != 0
    labels, numbers = np.unique(values[inside], return_inverse=True)
    if len(labels) and inside.all():
        raise InputError("it has no background; give a label image in which the background is 0")
    if len(labels) > 1 and _flatness(values, inside) < FLAT / 2:
        raise InputError("it has grey levels, so it is not a label image; give the instances' labels, or use `match`")
    # Labels may be spread over 64 bits, and boxes are found by counting from one.
    numbered = np.zeros(values.shape, np.int32)
    numbered[inside] = numbers + 1
    if len(labels) == 1:
        pieces, count = ndimage.label(inside, ndimage.generate_binary_structure(values.ndim, 2))
        if np.count_nonzero(np.bincount(pieces[inside]) >= FEWEST[values.ndim]) > 1:
            numbered, labels = pieces, np.arange(1, count + 1)
    for number, box in enumerate(ndimage.find_objects(numbered), start=1):
        is_cut = any(side.start == 0 or side.stop == size for side, size in zip(box, values.shape, strict=True))
        corner = image.to_world(np.array([side.start for side in box]))
        yield str(int(labels[number - 1])), Volume(numbered[box] == number, image.axes, corner), is_cut
