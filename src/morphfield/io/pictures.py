"""2D masks in picture files."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.volume import Volume
from morphfield.io.limits import MOST_PIXELS, check_file


def read_picture(path: Path) -> Volume:
    """Grey levels or palette indices. A colour counts as its brightest channel, and a transparent pixel as 0."""
    from PIL import Image

    check_file(path)
    too_large = InputError(f"the picture has more than {MOST_PIXELS:,} pixels; crop it")
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as picture,
        ):
            if picture.width * picture.height > MOST_PIXELS:
                raise too_large
            values = np.array(picture)
            has_alpha = picture.mode in {"LA", "RGBA"}
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError):
        raise InputError("the file is damaged or is not a picture; export it again as PNG") from None
    if values.ndim == 3:
        opaque = values[..., -1] >= 128 if has_alpha else np.ones(values.shape[:2], dtype=bool)
        values = values[..., : values.shape[2] - has_alpha].max(axis=2) * opaque
        if not values.any() and not opaque.all():
            values = opaque
    return Volume.of_picture(values)
