"""Finished pieces of work, kept in the output folder until the result is written, so that a killed run can resume.

They are pickles, and a folder may come from anyone. So each is signed with a secret that only this user has.
"""

import hmac
import os
import pickle
import secrets
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from morphfield.execution.digest import digest
from morphfield.version import __version__

_SIGNATURE_BYTES = 32


def _secret() -> bytes:
    """Returns this user's secret for signing. If none can be kept, the next run has another and starts afresh."""
    try:
        path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "morphfield" / "key"
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            suppress(FileExistsError),
            os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file,
        ):
            file.write(secrets.token_bytes(32))
        return path.read_bytes() or secrets.token_bytes(32)
    except (OSError, RuntimeError):
        return secrets.token_bytes(32)


class Cache:
    """A folder of signed results, by the digest of the work that gave them."""

    def __init__(self, folder: Path) -> None:
        self.resumed = folder.is_dir()
        self._folder = folder
        self._key = _secret() + digest([__version__, metadata.version("numpy"), metadata.version("scipy")]).encode()
        folder.mkdir(exist_ok=True)

    def _signature(self, key: str, data: bytes) -> bytes:
        return hmac.digest(self._key, key.encode() + data, "sha256")

    def get(self, key: str) -> list[Any]:
        """Returns the result in a list, which is empty if there is none. One cut short fails its signature."""
        try:
            data = (self._folder / key).read_bytes()
        except OSError:
            return []
        signature, data = data[:_SIGNATURE_BYTES], data[_SIGNATURE_BYTES:]
        return [pickle.loads(data)] if hmac.compare_digest(signature, self._signature(key, data)) else []

    def put(self, key: str, result: Any) -> None:
        """Keeps the result if it can be written, so that a full disk costs only the cache."""
        data = pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
        try:
            (self._folder / key).write_bytes(self._signature(key, data) + data)
        except OSError:
            with suppress(OSError):
                (self._folder / key).unlink()
