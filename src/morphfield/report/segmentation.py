"""The report of a segmentation: contours over slices."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from scipy import ndimage

from morphfield.geometry.raster import inside
from morphfield.geometry.shape import Shape
from morphfield.geometry.similarity import Similarity
from morphfield.geometry.volume import Volume
from morphfield.imaging.views import resampled
from morphfield.report.page import render

MOST_DRAWN = 200
SIDE = {2: 360, 3: 160}
COLOURS = ((255, 200, 0), (86, 180, 233), (0, 200, 140), (230, 120, 190), (240, 90, 20), (255, 255, 255))
# For each plane of a volume, in LPS: the directions to the right and down the picture.
PLANES = (((1, 0, 0), (0, 1, 0)), ((1, 0, 0), (0, 0, -1)), ((0, 1, 0), (0, 0, -1)))


def slices(image: Volume, surfaces: Sequence[Shape]) -> str:
    """Returns a JPEG, as base64, through the surfaces or else the whole image. A volume gets three planes."""
    from PIL import Image

    dim = image.values.ndim
    points = np.vstack(
        [surface.points for surface in surfaces] or [image.to_world(np.array([[0] * dim, image.values.shape]))]
    )
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    step = 1.3 * np.ptp(points, axis=0).max() / SIDE[dim]
    tiles = []
    for plane in PLANES if dim == 3 else (np.eye(2),):
        axes = step * np.transpose([*plane, np.cross(*plane)] if dim == 3 else plane)
        through = (
            centre
            if dim == 2 or not surfaces
            else centre + axes[:, 2] * np.median((points - centre) @ axes[:, 2]) / step**2
        )
        grid = Volume(
            np.empty((SIDE[dim],) * 2 + (1,) * (dim - 2)), axes, through - axes[:, :2].sum(axis=1) * SIDE[dim] / 2
        )
        view, covered = resampled(image, grid, Similarity.identity(dim))
        low, high = np.quantile(view.values, [0.01, 0.995])
        grey = (np.clip((view.values - low) / max(high - low, 1e-300), 0, 1) * covered).reshape(SIDE[dim], -1)
        tile = np.repeat((255 * grey).astype(np.uint8)[..., None], 3, axis=2)
        for number, surface in enumerate(surfaces):
            solid = inside(surface, grid).reshape(grey.shape)
            tile[solid & ~ndimage.binary_erosion(solid, iterations=4 - dim)] = COLOURS[number % len(COLOURS)]
        tiles.append(tile)
    file = io.BytesIO()
    Image.fromarray(np.vstack(tiles).swapaxes(0, 1)).save(file, "JPEG", quality=88, subsampling=0)
    return base64.b64encode(file.getvalue()).decode()


def segmentation_page(summary: dict[str, Any], subjects: pd.DataFrame, pictures: dict[str, str]) -> str:
    segmented = subjects[subjects.status != "excluded"]
    drawn = segmented.sort_values(["status", "confidence"], kind="stable")[:MOST_DRAWN]
    return render(
        "segmentation.html",
        subjects.file,
        data={},
        summary=summary,
        drawn=drawn,
        pictures={id_: Markup(picture) for id_, picture in pictures.items()},  # base64, whose slashes are no folders
        noted=subjects[subjects.note != ""],
    )
