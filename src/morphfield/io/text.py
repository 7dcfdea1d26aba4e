"""Text files, in the encodings that spreadsheets and digitising programs save."""

from pathlib import Path

from charset_normalizer import from_bytes

from morphfield.errors import InputError
from morphfield.io.limits import MOST_TEXT_BYTES, check_file

# In order of preference.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def text_of(path: Path, most_bytes: int = MOST_TEXT_BYTES) -> str:
    """Returns the text of a file, with its lines ended by line feeds."""
    check_file(path, most_bytes)
    # Columns of numbers look like no language, so none of the encodings is ruled out for how its text looks.
    if not (readings := from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=100)):
        raise InputError("the file is not text in UTF-8, UTF-16 or Windows-1252; save it as 'CSV UTF-8'")
    text = str(min(readings, key=lambda reading: ENCODINGS.index(reading.encoding)))
    if "\0" in text.rstrip("\0"):
        raise InputError("the file is binary, and text is needed here; save it as 'CSV UTF-8'")
    return text.replace("\r\n", "\n").replace("\r", "\n")
