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
"""Its name, layer and value."""


@dataclass(frozen=True)
class Segments:
    layers: Sequence[Volume]
    segments: Sequence[Segment]

    @classmethod
    def of(cls, layers: Sequence[Volume], header: Callable[[str], str | None]) -> Segments:
        """Before Slicer 4.11, each segment had a layer to itself, and the header did not say so."""
        names = takewhile(bool, (header(f"Segment{number}_Name") for number in count()))
        try:
            found = [
                (
                    str(name),
                    int(header(f"Segment{k}_Layer") or k * (len(layers) > 1)),
                    int(header(f"Segment{k}_LabelValue") or 1),
                )
                for k, name in enumerate(names)
            ]
        except ValueError:
            found = [("", -1, 0)]
        if any(not 0 <= layer < len(layers) for _, layer, _ in found):
            raise InputError("its header does not describe its segments; save it from 3D Slicer again")
        return cls(layers, found)

    def mask(self, labels: Sequence[int | str]) -> Volume:
        """Of the segments with these names or values, or of them all."""
        return self._filled(self.chosen(labels))

    def doubt(self, labels: Sequence[int | str]) -> str:
        """Returns what had to be guessed to make their mask, if anything."""
        return self._doubt(self.chosen(labels))

    def chosen(self, labels: Sequence[int | str]) -> list[Segment]:
        chosen = list(self.segments) * (not labels)
        # A name may hold commas, at which it was cut up.
        whole = [
            s
            for s in self.segments
            if s[0].replace(" ", "").casefold() == ",".join(map(str, labels)).replace(" ", "").casefold()
        ]
        for label in labels if not whole else ():
            own = [
                s
                for s in self.segments
                if (s[0].casefold() == label.casefold() if isinstance(label, str) else s[2] == label)
            ]
            if len(own) != 1:
                names = ", ".join(f"'{name}'" for name, _, _ in own or self.segments[:40])
                problem = f"'{label}' is {'more than one' if own else 'none'} of its segments ({names})"
                raise (InputError if own else Absent)(f"{problem}; give one name with `label`")
            chosen += own
        return chosen + whole

    def _doubt(self, chosen: Sequence[Segment]) -> str:
        return ""

    def _filled(self, chosen: Sequence[Segment]) -> Volume:
        found = np.zeros(self.layers[0].values.shape, dtype=bool)
        for _, layer, value in chosen:
            found |= self.layers[layer].values == value
        return replace(self.layers[0], values=found.view(np.uint8))
