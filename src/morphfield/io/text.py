"""Text files, in the encodings that spreadsheets and digitising programs save."""

from pathlib import Path

from charset_normalizer import from_bytes

from morphfield.errors import InputError
from morphfield.io.limits import MOST_TEXT_BYTES, check_file


def text_of(path: Path) -> str:
    """With its lines ended by line feeds."""
    check_file(path, MOST_TEXT_BYTES)
    if (found := from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()) is None:
        raise InputError("the file is not text in UTF-8, UTF-16 or Windows-1252; save it as 'CSV UTF-8'")
    return str(found).replace("\r\n", "\n").replace("\r", "\n")
