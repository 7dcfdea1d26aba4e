"""Outlines that were drawn as SVG, in the pixels at which the drawing is shown."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.errors import InputError, NotASubject
from morphfield.geometry.arrays import FloatArray
from morphfield.grooming.subject import PIXELS
from morphfield.grooming.tracings import Tracing
from morphfield.io.limits import check_file
from morphfield.io.specimens import Specimen
from morphfield.io.text import text_of

MOST_BYTES = 10 * 2**20
# Clones of clones multiply.
MOST_CLONES = 12
STEPS_IN_A_CURVE = 16
_INKSCAPE_LABEL = "{http://www.inkscape.org/namespaces/inkscape}label"


def read_svg(path: Path) -> list[Specimen]:
    """Returns one specimen, in which each stroke is a curve that is named by its label or its id."""
    import svgelements

    check_file(path, MOST_BYTES)
    text = text_of(path).strip()
    if text.count("<use") + text.count(":use") > MOST_CLONES:
        raise InputError(f"it has more than {MOST_CLONES} clones, which is the limit; unlink or remove them")
    try:
        drawing = svgelements.SVG.parse(io.StringIO(text), on_error="raise")
        curves, names = [], []
        for shape in drawing.elements():
            if isinstance(shape, svgelements.Shape) and not _is_background(shape, drawing):
                subpaths = abs(svgelements.Path(shape)).as_subpaths()
                strokes = [points for points in map(_points_along, subpaths) if len(points) > 2]
                curves += strokes
                names += [str(shape.values["attributes"].get(_INKSCAPE_LABEL) or shape.id or "path")] * len(strokes)
    except Exception as error:  # svgelements lets through whatever a damaged file causes.
        raise InputError("the file is damaged or is not an SVG drawing; save it again as plain SVG") from error
    if not curves:
        raise NotASubject("it holds no path; trace the outline as one")
    return [Specimen(Tracing(np.zeros((0, 2)), curves, curve_names=names), PIXELS)]


def _is_background(shape: Any, drawing: Any) -> bool:
    import svgelements

    if not isinstance(shape, svgelements.Rect) or not (box := shape.bbox()):
        return False
    return bool(box[2] - box[0] > 0.99 * drawing.width and box[3] - box[1] > 0.99 * drawing.height)


def _points_along(stroke: Any) -> FloatArray:
    """Returns the points (n, 2) along a stroke. A closed stroke ends where it began."""
    import svgelements

    steps = np.linspace(0, 1, STEPS_IN_A_CURVE + 1)[1:]
    parts = [
        np.array(segment.npoint(steps) if isinstance(segment, svgelements.Curve) else [tuple(segment.end)], dtype=float)
        for segment in stroke
    ]
    # SVG counts from the corner of the first pixel.
    return np.vstack(parts) - 0.5
