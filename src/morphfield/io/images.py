"""Grey-level images, and which subject each belongs to."""

from __future__ import annotations

from pathlib import Path

from morphfield.errors import InputError
from morphfield.geometry.volume import Volume
from morphfield.io import volumes
from morphfield.io.discovery import with_unique_ids
from morphfield.io.pictures import read_grey_picture
from morphfield.io.shapes import extension_of, opening

PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
EXTENSIONS = (*PICTURES, *volumes.READERS)


def find_images(folder: Path) -> dict[str, Path]:
    """By their names less the extension."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; --images takes a folder of images named like the subjects")
    files = [(path, extension_of(path.name, EXTENSIONS)) for path in sorted(folder.iterdir())]
    return with_unique_ids(
        (path.name[: -len(end)], path) for path, end in files if end and not path.name.startswith(".")
    )


def read_image(path: Path) -> Volume:
    extension = extension_of(path.name, EXTENSIONS)
    if not extension:
        raise InputError(f"this kind of image is not read; convert it to one of {', '.join(EXTENSIONS)}")
    with opening():
        return read_grey_picture(path) if extension in PICTURES else volumes.read_volume(path, extension)
