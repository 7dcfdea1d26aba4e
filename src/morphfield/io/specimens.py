"""What the readers of traced points share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.grooming.subject import Coordinates
from morphfield.grooming.tracings import Tracing
from morphfield.io.segments import Segments
from morphfield.io.tables.delimited import is_number, parse_numbers

CLASS = "class"


@dataclass(frozen=True)
class Specimen:
    tracing: Tracing
    coordinates: Coordinates = field(default_factory=Coordinates)
    names: dict[str, str] = field(default_factory=dict)  # what each of its file's fields calls it
    path: Path | None = None
    columns: dict[str, str] = field(default_factory=dict)  # its covariates, such as its class
    mask: Segments | None = None  # if it was painted and not traced
    fault: InputError | None = None  # why it cannot be used, where the rest of its file can

    @property
    def is_annotation(self) -> bool:
        """Whether `label` chooses by its class. A column of a table of landmarks may have that name too."""
        return CLASS in self.columns and not self.tracing.is_stated

    @property
    def data(self) -> Tracing | Segments:
        if self.fault:
            raise self.fault
        return self.mask or self.tracing


def numbers_in(words: Sequence[str], where: str) -> FloatArray:
    """Returns the words as numbers. Spaces separated them, so a comma in one is its decimal mark."""
    if not_numbers := [word for word in words if not is_number(word)]:
        raise InputError(f"{where}: '{not_numbers[0][:40]}' is not a number; correct it, or export the file again")
    return np.array(parse_numbers(words, ";"), dtype=float)
