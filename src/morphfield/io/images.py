"""Grey-level images, and which subject each belongs to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.volume import Volume
from morphfield.io import pictures, volumes
from morphfield.io.discovery import ids_of, matching, with_unique_ids
from morphfield.io.names import file_name
from morphfield.io.pictures import read_grey_picture
from morphfield.io.shapes import extension_of, opening

EXTENSIONS = (*pictures.EXTENSIONS, *volumes.EXTENSIONS, ".dcm")


def find_images(place: Path, inputs: Sequence[Path] = (), match: str | None = None) -> dict[str, Path]:
    """By id, from a folder or a pattern. A pattern may also start inside the folders of the `inputs`.

    In a folder, they are its files; or else what `match` finds, a BIDS tree's T1w scans, or folders of DICOM slices.
    """
    if not place.is_dir():
        roots = [Path(place.anchor)] if place.anchor else [*inputs, Path()]
        match = place.relative_to(place.anchor).as_posix()
        found = [matching(root, match) for root in roots] if re.search(r"[*?\[]", match) else []
        files = next(filter(None, found), [])
        if not files:
            raise InputError(
                f"{place} is not a folder, and matches no file; --images takes a folder, or a pattern in quotes"
            )
    else:
        entries = [path for path in sorted(place.iterdir()) if not path.name.startswith(".")]
        files = [path for path in entries if path.is_file() and extension_of(path.name, EXTENSIONS)]
        if not files and match and place not in inputs:
            files = matching(place, match)
        files = files or matching(place, "sub-*/**/*_T1w.nii*") or [path for path in entries if path.is_dir()]
    files = [path for path in files if path.is_dir() or extension_of(path.name, EXTENSIONS)]
    names = [path.with_suffix(".png") if path.suffix.lower() == ".dcm" else path for path in files]
    return with_unique_ids(zip(ids_of(names, match), files, strict=True))


def image_files(inputs: Sequence[Path]) -> dict[str, Path]:
    """From folders and files."""
    files: list[tuple[str, Path]] = []
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist; check the path")
        name = path.name[: len(path.name) - len(extension_of(path.name, EXTENSIONS))]
        files += find_images(path).items() if path.is_dir() and not _is_series(path) else [(name, path)]
    if not files:
        raise InputError(f"{inputs[0]} has no images; the kinds are {', '.join(EXTENSIONS)}")
    return with_unique_ids(files)


def _is_series(folder: Path) -> bool:
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    return bool(files) and all(path.suffix.lower() in {".dcm", ".ima", ""} for path in files)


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
    if path.is_dir():
        return volumes.read_series(path)
    extension = extension_of(path.name, EXTENSIONS)
    if not extension:
        raise InputError(f"this kind of image is not read; convert it to one of {', '.join(EXTENSIONS)}")
    with opening():
        return read_grey_picture(path) if extension in pictures.EXTENSIONS else volumes.read_volume(path, extension)
