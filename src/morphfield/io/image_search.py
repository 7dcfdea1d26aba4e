"""Finding images, and which subject each belongs to."""

import re
from collections.abc import Sequence
from pathlib import Path

from morphfield.errors import InputError
from morphfield.io.discovery import ids_of, matching, with_unique_ids
from morphfield.io.formats import extension_of
from morphfield.io.images import EXTENSIONS


def find_images(place: Path, inputs: Sequence[Path] = (), match: str | None = None) -> dict[str, Path]:
    """Returns images by id, from a folder or a pattern. A pattern may also start inside the folders of the `inputs`.

    In a folder, they are its files; or else what `match` finds, a BIDS tree's T1w scans, or folders of DICOM slices.
    """
    if not place.is_dir():
        roots = [Path(place.anchor)] if place.anchor else [*inputs, Path()]
        match = place.relative_to(place.anchor).as_posix()
        matches_by_root = [matching(root, match) for root in roots] if re.search(r"[*?\[]", match) else []
        files = next(filter(None, matches_by_root), [])
        if not files:
            raise InputError(
                f"{place} is not a folder, and matches no file; `images` takes a folder, or a pattern in quotes"
            )
    else:
        entries = [path for path in sorted(place.iterdir()) if not path.name.startswith(".")]
        files = [path for path in entries if path.is_file() and extension_of(path.name, EXTENSIONS)]
        if not files and match and place not in inputs:
            files = matching(place, match)
        files = files or matching(place, "sub-*/**/*_T1w.nii*") or [path for path in entries if path.is_dir()]
    files = [path for path in files if path.is_dir() or extension_of(path.name, EXTENSIONS)]
    return with_unique_ids(zip(ids_of(files, match), files, strict=True))


def image_files(inputs: Sequence[Path]) -> dict[str, Path]:
    """Returns the images in these folders and files, by id."""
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
    """Returns whether a folder holds only DICOM slices."""
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    return bool(files) and all(path.suffix.lower() in {".dcm", ".ima", ""} for path in files)
