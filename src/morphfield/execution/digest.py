"""A fingerprint of a piece of work: of its function, its arguments, and the contents of the files that they name."""

import dataclasses
import hashlib
import types
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

# These lie beside a header that has their stem, or in the folder of one that has not.
_HEADERS = (".hdr", ".mhd", ".nhdr", ".asf", ".xml")


class Undigestible(TypeError):
    """A value holds something whose state cannot be seen."""


def digest(value: Any) -> str:
    """Returns the SHA-256 fingerprint of a value in hexadecimal, or raises `Undigestible`."""
    hasher = hashlib.sha256()
    _feed(hasher, value)
    return hasher.hexdigest()


def _feed(hasher: Any, value: Any) -> None:
    """Adds a value's type and contents to the hash."""
    hasher.update(f"<{type(value).__qualname__}>".encode())
    if value is None or isinstance(value, str | bytes | int | float | np.generic | slice):
        hasher.update(repr(value).encode(errors="backslashreplace"))
    elif isinstance(value, np.ndarray) and value.dtype != object:
        hasher.update(f"{value.dtype}{value.shape}".encode())
        hasher.update(np.ascontiguousarray(value).data if value.size else b"")
    elif isinstance(value, Path):
        _feed_files(hasher, value)
    elif isinstance(value, types.FunctionType | type) and "<" not in value.__qualname__:
        hasher.update(f"{value.__module__}.{value.__qualname__}".encode())
    else:
        parts = _parts(value)
        hasher.update(str(len(parts)).encode())
        for part in parts:
            _feed(hasher, part)


def _parts(value: Any) -> list[Any]:
    """Returns the values that make up the state of a compound value."""
    if dataclasses.is_dataclass(value):
        # Fields that start with an underscore are caches.
        return [getattr(value, field.name) for field in dataclasses.fields(value) if not field.name.startswith("_")]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, sparse.csr_array):
        return [value.shape, value.data, value.indices, value.indptr]
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if type(value).__module__.startswith("morphfield.") and not vars(value):
        return []
    raise Undigestible(type(value).__name__)


def _feed_files(hasher: Any, path: Path) -> None:
    """Adds a path and its file's contents to the hash.

    A header's companions count by their size and time, since any file in its folder could be one.
    """
    hasher.update(str(path).encode(errors="backslashreplace"))
    try:
        if path.is_file():
            with path.open("rb") as file:
                hasher.update(hashlib.file_digest(file, "sha256").digest())
        if path.is_dir() or any(suffix.lower() in _HEADERS for suffix in path.suffixes):
            for companion in sorted((path if path.is_dir() else path.parent).iterdir()):
                if companion.is_file():
                    hasher.update(
                        repr((companion.name, companion.stat().st_size, companion.stat().st_mtime_ns)).encode(
                            errors="backslashreplace"
                        )
                    )
    except OSError:
        hasher.update(b"unreadable")
