"""Picture files, as masks and as grey-level images."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.volume import Volume
from morphfield.io.limits import MOST_PIXELS, check_file

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

EXTENSIONS = (".png", ".gif", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


@contextmanager
def _opened(path: Path, as_stored: bool = False) -> Iterator[Picture]:
    """Yields the open picture. A photograph is turned as its EXIF says, unless it is wanted `as_stored`."""
    from PIL import Image, ImageOps

    check_file(path)
    too_large = InputError(f"the picture has more than {MOST_PIXELS:,} pixels; crop it")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as picture:
            if picture.width * picture.height > MOST_PIXELS:
                raise too_large
            if not as_stored:
                ImageOps.exif_transpose(picture, in_place=True)
            yield picture
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError, TypeError, IndexError, EOFError, struct.error):
        raise InputError("the file is damaged or is not a picture; export it again as PNG") from None


def picture_size(path: Path) -> tuple[int, int]:
    """Returns the width and height in pixels, as stored."""
    with _opened(path, as_stored=True) as picture:
        return picture.size


def read_picture(path: Path) -> Volume:
    """Returns a mask of grey levels or palette indices. Colours count by how far they are from the background's."""
    with _opened(path) as picture:
        # JPEG's ringing differs between the channels, so only its brightness counts.
        values = np.array(picture.convert("L") if picture.format == "JPEG" else picture)
        has_alpha = picture.mode in {"LA", "RGBA"}
    if values.ndim == 2:
        return Volume.of_picture(values)
    colours = (values[..., :-1] if has_alpha else values).astype(np.int16)
    if (colours != colours[..., :1]).any():
        colours = np.abs(colours - np.median(colours[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0).astype(np.int16))
    levels = colours.max(axis=2)
    if has_alpha and not (opaque := values[..., -1] >= values[..., -1].max() / 2).all():
        levels = levels * opaque if levels[opaque].any() else opaque
    return Volume.of_picture(levels)


def read_grey_picture(path: Path, as_stored: bool = False) -> Volume:
    """Returns a picture's grey levels. Colours become their luma; sixteen-bit and real levels are kept as they are."""
    with _opened(path, as_stored) as picture:
        is_grey = len(picture.getbands()) == 1 and picture.mode != "P"
        return Volume.of_picture(np.array(picture if is_grey else picture.convert("RGB").convert("F")))
