"""One subject as every later step takes it, or the reason why it cannot be taken."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from morphfield.geometry.shape import Shape
from morphfield.grooming.groomed import Groomed
from morphfield.imaging.features import SubjectImage

UNKNOWN_UNIT = "unknown"
Y_UP = "y-up"
"""The space of TPS files: the pixels of a picture, counted from its bottom."""
AS_STORED = "as-stored"
"""The space of ImageJ's files: the pixels of a picture that has not been turned as its EXIF says."""
FSL = "FSL"
"""The space of FSL's meshes, with x negated to make it right-handed: an image's indices times its voxel's size."""


@dataclass(frozen=True)
class Coordinates:
    """What a subject's numbers mean."""

    unit: str = UNKNOWN_UNIT  # or mm, or px
    space: str = ""  # LPS or RAS, where it is known; or one of those above
    scale: float = 1.0  # what the file's own numbers are multiplied by
    y_down: bool = False
    scaled: bool = False  # whether they are pixels of a known length
    notes: tuple[str, ...] = ()  # what its reader had to doubt or pass over

    @property
    def has_length(self) -> bool:
        return self.scaled or self.unit == "mm"

    def noting(self, *notes: str) -> Coordinates:
        """Returns the coordinates with those of these notes that are not empty added."""
        return replace(self, notes=(*self.notes, *filter(None, notes)))


PIXELS = Coordinates("px", y_down=True)
SCANNER = Coordinates("mm", "LPS")


@dataclass(frozen=True)
class Excluded:
    id: str
    name: str  # what to call it in a message
    file: str
    cause: str
    status: Literal["excluded", "failed", "passed over"] = "excluded"  # the last is no subject at all
    shapes: tuple[Shape, ...] = ()  # if it could be read, and is an error in the data
    enclosed: float | None = None  # the area or volume of an instance


@dataclass(frozen=True)
class Subject:
    id: str
    name: str  # what to call it in a message
    files: dict[str, str]  # by object; empty for data in memory
    objects: dict[str, Groomed]
    coordinates: Coordinates
    mirrored: bool | None = None  # if the user has said
    image: SubjectImage | None = None
    image_fault: str = ""  # why it has none, where it should
    largest_jump: float | None = None  # between its slices, if they are thick
    is_instance: bool = False  # one of many in its image
    is_other_side: bool = False  # the shapes are of its pair, from which it is to be completed

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: groomed.shape.bare() for name, groomed in self.objects.items()}

    @property
    def dim(self) -> int:
        return int(next(iter(self.objects.values())).shape.points.shape[1])

    def excluded(self, cause: str) -> Excluded:
        """Returns the record that this subject is left out for this cause."""
        return Excluded(self.id, self.name, "; ".join(dict.fromkeys(self.files.values())), cause)

    def changed(self, change: Callable[[str, Groomed], Groomed]) -> Subject:
        """Returns the subject with each object replaced by `change(name, object)`."""
        return replace(self, objects={name: change(name, groomed) for name, groomed in self.objects.items()})
