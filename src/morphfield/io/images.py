"""Grey-level images, and which subject each belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.volume import Volume
from morphfield.io import volumes
from morphfield.io.discovery import with_unique_ids
from morphfield.io.names import file_name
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


def image_files(inputs: Sequence[Path]) -> dict[str, Path]:
    """From folders and files."""
    files: list[tuple[str, Path]] = []
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist; check the path")
        name = path.name[: len(path.name) - len(extension_of(path.name, EXTENSIONS))]
        files += find_images(path).items() if path.is_dir() else [(name, path)]
    if not files:
        raise InputError(f"{inputs[0]} has no images; the kinds are {', '.join(EXTENSIONS)}")
    return with_unique_ids(files)


def write_mask(folder: Path, id_: str, mask: Volume, as_picture: bool) -> None:
    """In a picture, a lone object is white."""
    from PIL import Image

    folder.mkdir(exist_ok=True)
    if as_picture:
        Image.fromarray(mask.values.T * np.uint8(255 if mask.values.max() == 1 else 1)).save(
            folder / file_name(id_, ".png")
        )
    else:
        volumes.write_volume(folder / file_name(id_, ".nii.gz"), mask)


def read_image(path: Path) -> Volume:
    extension = extension_of(path.name, EXTENSIONS)
    if not extension:
        raise InputError(f"this kind of image is not read; convert it to one of {', '.join(EXTENSIONS)}")
    with opening():
        return read_grey_picture(path) if extension in PICTURES else volumes.read_volume(path, extension)
