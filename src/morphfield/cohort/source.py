"""One subject as it was handed over, with what its row of the table says. Workers import this, so it avoids pandas."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from morphfield.grooming.subject import Excluded
from morphfield.io.instances import Instance
from morphfield.io.specimens import Specimen

SIDES = ("left", "right")


@dataclass(frozen=True)
class Source:
    id: str
    item: Any  # a Path, or the data itself, or a dictionary of either for each object
    side: int | None = None  # which of the two labels of a pair it is
    image: Any = None
    scale: float | None = None  # the length of its pixels
    mirrored: bool | None = None
    lacks_scale: str = ""  # errors in its row of the table, which count only if it proves to be a subject
    lacks_side: str = ""

    @property
    def owner(self) -> str:
        """The id that its file, its image and its row in a table go by."""
        if isinstance(self.item, Instance):
            return self.item.image
        return self.id if self.side is None else self.id.removesuffix(f"_{SIDES[self.side]}")

    @property
    def paths(self) -> list[Path]:
        items = self.item.values() if isinstance(self.item, Mapping) else [self.item]
        paths = [item.path if isinstance(item, Specimen | Instance) else item for item in items]
        return [path for path in paths if isinstance(path, Path)]

    @property
    def file(self) -> str:
        return "; ".join(map(str, self.paths))

    @property
    def name(self) -> str:
        """What to call it in a message."""
        if isinstance(self.item, Instance):
            return self.id if self.item.name else self.file or self.id
        whole = str(self.item) if isinstance(self.item, Path) else f"subject {self.owner}"
        within = f" of {self.file}" if isinstance(self.item, Specimen) and self.file else ""
        return whole + within + ("" if self.side is None else f" ({SIDES[self.side]})")

    def excluded(self, cause: str) -> Excluded:
        """Returns the record that this source is left out for this cause."""
        enclosed = None
        if isinstance(self.item, Instance) and self.item.enclosed is not None:
            stated = self.item.coordinates
            given = np.nan if self.lacks_scale else self.scale or 1.0
            scale = (stated.scale if stated.scaled else 1.0) if stated.has_length else given
            enclosed = self.item.enclosed * scale**self.item.dim
        return Excluded(self.id, self.name, self.file, cause, enclosed=enclosed)
