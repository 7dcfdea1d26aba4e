"""HDF5 files as nested dictionaries of arrays."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np

Entries: TypeAlias = dict[str, Any]


@contextmanager
def new_hdf5(path: Path, **options: Any) -> Iterator[Any]:
    """Yields an HDF5 file, which is written to `path` when the block ends.

    It is put together in memory, since the library ends the process if the disk fills under it.
    """
    image = io.BytesIO()
    with h5py.File(image, "w", **options) as file:
        yield file
    path.write_bytes(image.getbuffer())


def write_group(group: Any, entries: Entries) -> None:
    """Writes the entries into an HDF5 group, less those that are None.

    Text has a fixed length, so that a damaged file cannot mislead its reader.
    """
    for name, value in entries.items():
        if isinstance(value, dict):
            write_group(group.create_group(name), value)
        elif value is not None:
            group[name] = np.bytes_(value) if isinstance(value, str) else value


def read_group(group: Any) -> Entries:
    return {name: read_group(entry) if isinstance(entry, h5py.Group) else entry[()] for name, entry in group.items()}


def checksum(entries: Entries) -> str:
    """Returns a hash of the names, sizes and values that `write_group` writes and `read_group` gives back."""
    hasher = hashlib.sha256()
    for name, value in sorted(entries.items()):
        if isinstance(value, dict):
            hasher.update(f"{name}/{checksum(value)}".encode())
        elif value is not None:
            array = np.asarray(np.bytes_(value) if isinstance(value, str) else value)
            hasher.update(f"{name}{array.shape}{array.dtype.kind}".encode() + array.tobytes())
    return hasher.hexdigest()


def numbered(entries: Entries) -> list[Any]:
    """Returns the entries that are named "0", "1" and so on, in order."""
    return [entries[str(number)] for number in range(len(entries))]
