"""What a TIFF file holds beyond one picture: a stack of slices, and the spacing that ImageJ or OME states."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.volume import Volume
from morphfield.grooming.subject import PIXELS, Coordinates
from morphfield.io.length_units import in_unknown_unit, millimetres_in
from morphfield.io.limits import check_file, check_size

EXTENSIONS = (".tif", ".tiff")
# tifffile's names for slices, for plain pages, and for an axis that the file does not name.
_SLICES = "ZIQ"
_OTHER_AXES = {"T": "times", "C": "channels", "S": "colours"}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Yields the open TIFF file, and turns its reader's failures into InputError."""
    import tifffile

    check_file(path)
    logging.getLogger("tifffile").disabled = True
    try:
        with warnings.catch_warnings(action="ignore"), tifffile.TiffFile(path) as file:
            yield file
    except InputError:
        raise
    except Exception as error:  # tifffile lets through whatever a damaged file causes.
        raise InputError("the file is damaged or is not a picture; export it again as PNG") from error


def _page_count(file: Any) -> int:
    """Returns the number of pages, without thumbnails."""
    first = file.pages.first
    if (in_series := file.series[0].size // first.size) > 1 or file.is_imagej or file.is_ome:
        return int(in_series)
    return sum(page.shape == first.shape for page in file.pages)


def read_tiff(path: Path, read_picture: Callable[[Path], Volume]) -> tuple[Volume, Coordinates]:
    """Returns a stack, or else what `read_picture` makes of the one page, with any stated spacing."""
    image = _read_stack(path) or read_picture(path)
    steps, coordinates = read_spacing(path)
    return replace(image, axes=np.diag(steps)), coordinates


def _read_stack(path: Path) -> Volume | None:
    """Returns the slices of a TIFF of several pages, at unit steps; None for one of a single page."""
    with _opened(path) as file:
        series, page, pages = file.series[0], file.pages.first, _page_count(file)
        if pages < 2:
            return None
        check_size((*page.shape, pages))
        others = [_OTHER_AXES.get(axis, "series") for axis in series.axes if axis not in f"{_SLICES}YX"]
        if others or len(series.shape) > 3:
            raise InputError(
                f"the stack has several {' and '.join(others) or 'series'}, so it is not one solid; export one as a "
                "label map, or if its pages are slices, say so in its properties"
            )
        values = series.asarray() if len(series.shape) == 3 else file.asarray(key=range(pages))
    return Volume(values.T, np.eye(3), np.zeros(3))


def read_spacing(path: Path) -> tuple[FloatArray, Coordinates]:
    """Returns the steps along x, y and any z, and what they mean. A single picture stays in pixels, with a scale."""
    with _opened(path) as file:
        dim = 2 if _page_count(file) < 2 else 3
        stated = (_ome_spacing(file) if file.is_ome else _imagej_spacing(file))[:dim]
    plain = PIXELS if dim == 2 else Coordinates("px")
    steps, units = np.array([step for step, _ in stated]), [unit for _, unit in stated]
    if not (is_usable := np.isfinite(steps) & (steps > 0)).all():
        note = "states its spacing along only some axes, so it is read in pixels"
        return np.ones(dim), plain.noting(note) if is_usable.any() else plain
    lengths = [millimetres_in(unit) for unit in units]
    if None not in lengths:
        steps *= np.array(lengths)
        if dim == 3:
            return steps, Coordinates("mm")
        return steps / steps[0], replace(PIXELS, unit="mm", scale=float(steps[0]), scaled=True)
    if len(set(units)) > 1:
        raise InputError(f"its axes are in {', '.join(units)}, which are not all known lengths; correct its properties")
    return steps / steps[0], plain if units[0] in {"", "pixel", "pixels"} else _of_unknown_length(plain, units[0])


def _of_unknown_length(pixels: Coordinates, unit: str) -> Coordinates:
    """Returns pixel coordinates for a file that states its spacing in a unit that is not known."""
    return replace(in_unknown_unit(pixels, unit), unit=pixels.unit)


def _ome_spacing(file: Any) -> list[tuple[float, str]]:
    """Returns the step and the unit along x, y and z that OME's metadata states."""
    import tifffile

    images = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
    pixels = (images[0] if isinstance(images, list) else images)["Pixels"]
    return [
        (float(pixels.get(f"PhysicalSize{axis}", 0)), str(pixels.get(f"PhysicalSize{axis}Unit", "µm")))
        for axis in "XYZ"
    ]


def _imagej_spacing(file: Any) -> list[tuple[float, str]]:
    """Returns the step and the unit along x, y and z that ImageJ's metadata states.

    The resolution of any other TIFF is that of a screen or a printer, and says nothing of the object.
    """
    if not (metadata := file.imagej_metadata):
        return [(1.0, "")] * 3
    steps = [1 / resolution if resolution else 0.0 for resolution in file.pages.first.resolution]
    steps.append(abs(float(metadata.get("spacing", 1.0 if "unit" in metadata else steps[0]))))
    units = [str(metadata.get(key, metadata.get("unit", ""))).strip() for key in ("unit", "yunit", "zunit")]
    # ImageJ writes what is not ASCII as Java does.
    units = [re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), unit) for unit in units]
    return list(zip(steps, units, strict=True))
