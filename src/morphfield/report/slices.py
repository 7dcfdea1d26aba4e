"""Stacks of slices through a segmented image, small enough for a page to hold hundreds."""

import base64
import io
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import ndimage

from morphfield.geometry.arrays import BoolArray, FloatArray, lengths
from morphfield.geometry.raster import inside
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.grooming.subject import Y_UP
from morphfield.imaging.views import resampled

Stack: TypeAlias = dict[str, Any]
"""The slices of one plane, as JSON can hold them.

`base64` is a JPEG of the slices side by side, and `places` are their coordinates along the axis `across`. `letters`
name the left, right, top and bottom. `contours` has for each slice a list of [object, x, y, x, y...], in `UNITS`.
"""

SLICES = 15
# The fewest and the most pixels across a slice. Between these, a slice has the image's own resolution.
PIXELS = {2: (360, 512), 3: (48, 160)}
# Across a slice: the steps of a contour's coordinates, and the pixels on which it is traced.
UNITS, TRACED = 1000, {2: 360, 3: 128}
COLOURS = ("#ffc800", "#56b4e9", "#00c88c", "#e678be", "#f05a14", "#ffffff")
# In LPS, as radiologists view them: the directions to the right and down, and the letters around the picture.
PLANES = {
    "axial": ((1, 0, 0), (0, 1, 0), "RLAP"),
    "coronal": ((1, 0, 0), (0, 0, -1), "RLSI"),
    "sagittal": ((0, 1, 0), (0, 0, -1), "APSI"),
}


def stacks_through(image: Volume, surfaces: Sequence[Shape], space: str) -> list[Stack]:
    """Returns slices through the surfaces, or else the whole image: one of a picture, and three stacks of a volume."""
    dim = image.values.ndim
    corners = np.indices((2,) * dim).reshape(dim, -1).T * (np.array(image.values.shape) - 1)
    points = np.vstack([surface.points for surface in surfaces] or [image.to_world(corners)])
    centre, spans = (points.min(axis=0) + points.max(axis=0)) / 2, np.maximum(np.ptp(points, axis=0), 1e-9)
    width = 1.3 * spans.max()
    if dim == 2:
        plane = np.diag([1.0, -1.0 if space == Y_UP else 1.0])
        return [{"name": "", "letters": [], "across": ""} | _stack(image, surfaces, centre, width * plane)]
    stacks = []
    for name, (right, down, letters) in PLANES.items():
        plane = np.transpose([right, down]) * ([[-1], [-1], [1]] if space == "RAS" else 1)
        across = int(np.abs(plane).sum(axis=1).argmin())
        axes = np.column_stack([width * plane, 1.1 * spans[across] * np.eye(3)[across]])
        labels = {"name": name, "letters": list(letters), "across": "xyz"[across]}
        if space not in {"LPS", "RAS"}:
            ends = [sign * direction for direction in plane.T for sign in (-1, 1)]
            names = [("+" if end.sum() > 0 else "-") + "xyz"[np.abs(end).argmax()] for end in ends]
            labels |= {"name": "", "letters": names}
        stacks.append(labels | _stack(image, surfaces, centre, axes))
    return stacks


def _stack(image: Volume, surfaces: Sequence[Shape], centre: FloatArray, edges: FloatArray) -> Stack:
    """Returns the slices of a box, whose `edges` are the columns: to the right, down, and through the slices."""
    from PIL import Image

    dim = len(centre)

    def grid(pixels: int) -> Volume:
        size = np.array([pixels, pixels, SLICES][:dim])
        return Volume(np.empty(size, bool), edges / size, centre - edges / size @ (size - 1) / 2)

    pixels = int(np.clip(lengths(edges[:, 0]) / lengths(image.axes.T).min(), *PIXELS[dim]))
    shown, traced = grid(pixels), grid(TRACED[dim])
    if dim == 2:
        view, covered = resampled(image, shown, Similarity.identity(dim))
        values, places = view.values, [0.0]
    else:
        # Resampling would blur across the gaps between slices, so the image is read at the slices alone.
        indices = image.to_indices(shown.to_world(np.moveaxis(np.indices(shown.values.shape), 0, -1)))
        covered = ((indices > -0.5) & (indices < np.array(image.values.shape) - 0.5)).all(axis=-1)
        values = ndimage.map_coordinates(image.values, np.moveaxis(indices, -1, 0), float, order=1, mode="nearest")
        across = np.abs(edges[:, 2]).argmax()
        places = [float(f"{place:.4g}") for place in shown.origin[across] + shown.axes[across, 2] * np.arange(SLICES)]
    low, high = np.quantile(values[covered] if covered.any() else values, [0.01, 0.995])
    grey = (255 * np.clip((values - low) / max(high - low, 1e-300), 0, 1) * covered).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(np.hstack(list(np.atleast_3d(grey).T))).save(file, "JPEG", quality=82)
    solids = [np.atleast_3d(inside(surface, traced)) for surface in surfaces]
    contours = [
        [[number, *line] for number, solid in enumerate(solids) for line in _contours(solid[..., k])]
        for k in range(len(places))
    ]
    return {"base64": base64.b64encode(file.getvalue()).decode(), "places": places, "contours": contours}


def _contours(solid: BoolArray) -> list[list[int]]:
    """Returns the closed lines around a square mask, each as x, y, x, y and so on, in `UNITS`."""
    from skimage.measure import find_contours

    if not solid.any():
        return []
    rows, columns = np.flatnonzero(solid.any(axis=1)), np.flatnonzero(solid.any(axis=0))
    box = np.pad(solid[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].astype(np.float32), 1)
    lines = [line + np.array([rows[0], columns[0]]) for line in find_contours(ndimage.gaussian_filter(box, 0.8), 0.5)]
    thinned = (line[:: min(4, len(line) // 12 + 1)] for line in lines)
    return [np.rint((line - 0.5) * UNITS / len(solid)).astype(int).ravel().tolist() for line in thinned]


def slices_of(stack: Stack) -> FloatArray:
    """Returns a stack's grey levels (slices, rows, columns), from 0 to 1."""
    from PIL import Image

    strip = np.array(Image.open(io.BytesIO(base64.b64decode(stack["base64"])))) / 255
    return np.array(np.hsplit(strip, len(stack["places"])))
