"""The one way that an id becomes a file name."""

import hashlib
import re

# What some file system refuses or reads as a path, a leading dot or dash, and the escape character itself.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*%]|^[.\- ]')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.I | re.S)
_LONGEST_BYTES = 200


def file_name(id_: str, extension: str) -> str:
    """Returns the name of the file for an id.

    Ordinary ids are unchanged. In others, unsafe characters are written as in a URL, so no two ids collide.
    """
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", id_)
    if _WINDOWS_DEVICE.fullmatch(name):
        name = f"%{ord(name[0]):02X}{name[1:]}"
    encoded = name.encode(errors="backslashreplace")
    if len(encoded) > _LONGEST_BYTES:
        name = f"{encoded[: _LONGEST_BYTES - 20].decode(errors='ignore')}%~{hashlib.sha256(encoded).hexdigest()[:16]}"
    return name + extension
