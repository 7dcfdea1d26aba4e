"""The largest inputs that are accepted. docs/reference/inputs.md lists them for users."""

import math
import zipfile
from collections.abc import Sequence
from pathlib import Path

from morphfield.errors import InputError

MOST_VOXELS = 2**31
MOST_PIXELS = 80_000_000
MOST_TEXT_BYTES = 100 * 2**20
MOST_MESH_BYTES = 2**30
MOST_MODEL_BYTES = 10 * 2**20
MOST_NESTING = 100
MOST_FACES = 20_000_000
MOST_SUBJECTS = 100_000
MOST_UNPACKED_BYTES = 400 * 2**20


def check_subjects(count: int) -> None:
    if count > MOST_SUBJECTS:
        raise InputError(f"there are {count:,} subjects and the limit is {MOST_SUBJECTS:,}; give fewer at a time")


def check_file(path: Path, most_bytes: int | None = None) -> None:
    """Refuses a file that is empty, or larger than `most_bytes`."""
    size = path.stat().st_size
    if not size:
        raise InputError("the file is empty; export it again")
    if most_bytes is not None and size > most_bytes:
        raise InputError(f"the file has {size / 2**20:,.0f} MB and the limit is {most_bytes // 2**20:,} MB; reduce it")


def check_size(size: Sequence[int]) -> None:
    """Refuses an image of this shape if it has too many voxels."""
    if math.prod(size) > MOST_VOXELS:
        raise InputError(f"the image has {' × '.join(map(str, size))} voxels and the limit is {MOST_VOXELS:,}; crop it")


def checked_archive(path: Path, most_bytes: int) -> zipfile.ZipFile:
    """Opens a zip file that unpacks to at most `most_bytes`. Python unpacks no more than a header declares."""
    check_file(path, most_bytes)
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise InputError(f"the file is damaged or is not a {path.suffix} file; save it again") from None
    if (size := sum(member.file_size for member in archive.infolist())) > most_bytes:
        archive.close()
        raise InputError(f"it unpacks to {size / 2**20:,.0f} MB and the limit is {most_bytes // 2**20:,} MB; reduce it")
    return archive
