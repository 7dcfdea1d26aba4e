"""A Slicer segmentation: named segments, in layers so that they can overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.volume import Volume


@dataclass(frozen=True)
class Segments:
    layers: Sequence[Volume]
    segments: Sequence[tuple[str, int, int]]  # each one's name, layer and value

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
                raise InputError(f"{problem}; give one name with `label`")
            chosen += own
        inside = np.any([self.layers[layer].values == value for _, layer, value in chosen + whole], axis=0)
        return replace(self.layers[0], values=inside.astype(np.uint8))
