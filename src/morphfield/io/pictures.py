"""Picture files, as masks and as grey-level images."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.volume import Volume
from morphfield.grooming.subject import Coordinates
from morphfield.io.length_units import millimetres_in
from morphfield.io.limits import MOST_PIXELS, check_file, check_size

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

EXTENSIONS = (".png", ".gif", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


@contextmanager
def _opened(path: Path) -> Iterator[Picture]:
    from PIL import Image

    check_file(path)
    too_large = InputError(f"the picture has more than {MOST_PIXELS:,} pixels; crop it")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as picture:
            if picture.width * picture.height > MOST_PIXELS:
                raise too_large
            if picture.format == "TIFF" and getattr(picture, "n_frames", 1) > 1:
                raise InputError("it is a stack of pictures, where one picture is needed; save it as NRRD or NIfTI")
            yield picture
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError, TypeError, IndexError, EOFError):
        raise InputError("the file is damaged or is not a picture; export it again as PNG") from None


def picture_size(path: Path) -> tuple[int, int]:
    with _opened(path) as picture:
        return picture.size


def read_picture(path: Path) -> Volume:
    """A mask: grey levels or palette indices. Colours count by how far they are from the background's."""
    with _opened(path) as picture:
        # JPEG's ringing differs between the channels, so only its brightness counts.
        values = np.array(picture.convert("L") if picture.format == "JPEG" else picture)
        has_alpha = picture.mode in {"LA", "RGBA"}
    if values.ndim == 2:
        return Volume.of_picture(values)
    colours = values[..., : values.shape[2] - has_alpha].astype(np.int16)
    if (colours != colours[..., :1]).any():
        colours = np.abs(colours - np.median(colours[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0).astype(np.int16))
    levels = colours.max(axis=2)
    if has_alpha and not (opaque := values[..., -1] >= values[..., -1].max() / 2).all():
        levels = levels * opaque if levels[opaque].any() else opaque
    return Volume.of_picture(levels)


def read_grey_picture(path: Path) -> Volume:
    """Colours become their luma. Sixteen-bit and real grey levels are kept as they are."""
    with _opened(path) as picture:
        is_grey = len(picture.getbands()) == 1 and picture.mode != "P"
        return Volume.of_picture(np.array(picture if is_grey else picture.convert("RGB").convert("F")))


def read_stack(path: Path) -> tuple[Volume, Coordinates] | None:
    """A TIFF of several pages, with the spacing that ImageJ or OME states; None for any other picture."""
    if path.suffix.lower() not in {".tif", ".tiff"}:
        return None
    import tifffile

    check_file(path)
    logging.getLogger("tifffile").disabled = True
    try:
        with warnings.catch_warnings(action="ignore"), tifffile.TiffFile(path) as file:
            series, page = file.series[0], file.pages.first
            pages = max(len(file.pages), series.size // page.size)
            if pages < 2:
                return None
            check_size((*page.shape, pages))
            if page.ndim != 2 or len(series.shape) > 3:
                raise InputError("the stack has several channels or times; export one as a label map")
            values = series.asarray() if len(series.shape) == 3 else file.asarray(key=range(pages))
            spacing = _stated_spacing(file)
    except InputError:
        raise
    except Exception as error:  # tifffile lets through whatever a damaged file causes.
        raise InputError("the file is damaged or is not a picture; export it again as PNG") from error
    if spacing is None or not all(0 < each < np.inf for each in spacing):
        return Volume(values.T, np.eye(3), np.zeros(3)), Coordinates("px")
    return Volume(values.T, np.diag(spacing), np.zeros(3)), Coordinates("mm")


def _stated_spacing(file: Any) -> list[float] | None:
    if file.is_ome:
        sizes = [re.search(rf'PhysicalSize{axis}="([^"]+)"', file.ome_metadata) for axis in "XYZ"]
        units = [re.search(rf'PhysicalSize{axis}Unit="([^"]+)"', file.ome_metadata) for axis in "XYZ"]
        found = [
            float(size[1]) * millimetres_in(own[1] if own else "um")
            for size, own in zip(sizes, units, strict=True)
            if size
        ]
        return found if len(found) == 3 else None
    stated = file.imagej_metadata or {}
    if (name := str(stated.get("unit", "pixel")).replace("\\u00B5", "u")).startswith("pixel"):
        return None
    across, down = file.pages.first.resolution
    return [millimetres_in(name) * each for each in (1 / across, 1 / down, stated.get("spacing", 1.0))]
