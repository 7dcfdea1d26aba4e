"""Named segments, in layers so that they can overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import TypeAlias

import numpy as np

from morphfield.errors import Absent, InputError
from morphfield.geometry.volume import Volume

Segment: TypeAlias = tuple[str, int, int]
"""A segment's name, layer and value."""


@dataclass(frozen=True)
class Segments:
    layers: Sequence[Volume]
    segments: Sequence[Segment]

    @classmethod
    def of(cls, layers: Sequence[Volume], header: Callable[[str], str | None]) -> Segments:
        """Returns the segments that a .seg.nrrd describes. `header` gives the value of a key, or None.

        Before Slicer 4.11, each segment had a layer to itself, and the header did not say so.
        """
        names = takewhile(bool, (header(f"Segment{number}_Name") for number in count()))
        try:
            segments = [
                (
                    str(name),
                    int(header(f"Segment{k}_Layer") or (k if len(layers) > 1 else 0)),
                    int(header(f"Segment{k}_LabelValue") or 1),
                )
                for k, name in enumerate(names)
            ]
        except ValueError:
            segments = [("", -1, 0)]
        if any(not 0 <= layer < len(layers) for _, layer, _ in segments):
            raise InputError("its header does not describe its segments; save it from 3D Slicer again")
        return cls(layers, segments)

    def mask(self, labels: Sequence[int | str]) -> Volume:
        """Returns the mask of the segments with these names or values, or of them all if there are no labels."""
        return self._mask_of(self.chosen(labels))

    def doubt(self, labels: Sequence[int | str]) -> str:
        """Returns what had to be guessed to make their mask, if anything."""
        return self._doubt_about(self.chosen(labels))

    def chosen(self, labels: Sequence[int | str]) -> list[Segment]:
        """Returns the segments with these names or values, or all of them if there are no labels."""
        chosen = [] if labels else list(self.segments)
        # A name may hold commas, at which it was cut up.
        rejoined = ",".join(map(str, labels)).replace(" ", "").casefold()
        whole = [segment for segment in self.segments if segment[0].replace(" ", "").casefold() == rejoined]
        if whole:
            return chosen + whole
        for label in labels:
            if isinstance(label, str):
                matches = [segment for segment in self.segments if segment[0].casefold() == label.casefold()]
            else:
                matches = [segment for segment in self.segments if segment[2] == label]
            if len(matches) != 1:
                names = ", ".join(f"'{name}'" for name, _, _ in matches or self.segments[:40])
                problem = f"'{label}' is {'more than one' if matches else 'none'} of its segments ({names})"
                raise (InputError if matches else Absent)(f"{problem}; give one name with `label`")
            chosen += matches
        return chosen

    def _doubt_about(self, chosen: Sequence[Segment]) -> str:
        return ""

    def _mask_of(self, chosen: Sequence[Segment]) -> Volume:
        mask = np.zeros(self.layers[0].values.shape, dtype=bool)
        for _, layer, value in chosen:
            mask |= self.layers[layer].values == value
        return replace(self.layers[0], values=mask.view(np.uint8))
