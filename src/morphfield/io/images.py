"""Reading grey-level images and writing masks, in 2D and 3D."""

from pathlib import Path

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.volume import Volume
from morphfield.io.formats import extension_of, opening
from morphfield.io.names import file_name
from morphfield.io.shapes import pictures, tiffs, volumes
from morphfield.io.shapes.pictures import read_grey_picture

EXTENSIONS = (*pictures.EXTENSIONS, *volumes.EXTENSIONS, ".dcm")


def write_mask(folder: Path, id_: str, mask: Volume, as_picture: bool) -> None:
    """Writes a mask as PNG or as NIfTI. In a picture, a lone object is white."""
    from PIL import Image

    folder.mkdir(exist_ok=True)
    if as_picture:
        Image.fromarray(mask.values.T * np.uint8(255 if mask.values.max() == 1 else 1)).save(
            folder / file_name(id_, ".png")
        )
    else:
        volumes.write_volume(folder / file_name(id_, ".nii.gz"), mask)


def read_image(path: Path, as_stored: bool = False) -> Volume:
    if path.is_dir():
        return volumes.read_series(path)
    extension = extension_of(path.name, EXTENSIONS)
    if not extension:
        raise InputError(f"this kind of image is not read; convert it to one of {', '.join(EXTENSIONS)}")
    with opening():
        if extension not in pictures.EXTENSIONS:
            return volumes.read_volume(path, extension)
        if extension in tiffs.EXTENSIONS:
            return tiffs.read_tiff(path, read_grey_picture)[0]
        return read_grey_picture(path, as_stored)
