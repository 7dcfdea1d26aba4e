"""Named segments, in layers so that they can overlap."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile

import numpy as np

from morphfield.errors import Absent, InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.outline import Outline
from morphfield.geometry.raster import grid_around, inside
from morphfield.geometry.volume import Volume
from morphfield.io.limits import check_size

# Contours are filled at this many pixels across the widest.
PIXELS_ACROSS = 160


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
                raise (InputError if own else Absent)(f"{problem}; give one name with `label`")
            chosen += own
        return self._filled(chosen + whole)

    def _filled(self, chosen: Sequence[tuple[str, int, int]]) -> Volume:
        found = np.zeros(self.layers[0].values.shape, dtype=bool)
        for _, layer, value in chosen:
            found |= self.layers[layer].values == value
        return replace(self.layers[0], values=found.view(np.uint8))


@dataclass(frozen=True)
class Contours(Segments):
    """Segments that are drawn as polygons on slices. They have no grid until some are chosen."""

    rings: Mapping[int, Sequence[FloatArray]]  # by the segment's value

    def _filled(self, chosen: Sequence[tuple[str, int, int]]) -> Volume:
        rings = [ring for _, _, value in chosen for ring in self.rings[value]]
        if not rings or not np.isfinite(np.vstack(rings)).all():
            raise InputError("it has no closed contours; export the structure set again")
        longest = max(rings, key=len)
        frame = np.linalg.eigh(np.cov(longest.T))[1][:, ::-1]
        points = np.vstack(rings) @ frame
        gaps = np.diff(np.unique(points[:, 2].round(2)))
        if not (gaps > 0.05).any():
            raise InputError("its contours lie on one slice; a solid needs several")
        pixel = np.ptp(points[:, :2], axis=0).max() / PIXELS_ACROSS
        thickness = float(np.median(gaps[gaps > 0.05]))
        steps = np.array([pixel, pixel, thickness])
        check_size((np.ptp(points, axis=0) / steps + 7).astype(int).tolist())
        grid = grid_around(points, steps)
        plane = Volume(grid.values[..., 0], grid.axes[:2, :2], grid.origin[:2])
        for _, _, value in chosen:
            own = np.zeros_like(grid.values)
            # A contour inside another is a hole.
            for ring in (each @ frame for each in self.rings[value]):
                own[..., round(grid.to_indices(ring)[:, 2].mean())] ^= inside(Outline(ring[:, :2]).forwards(), plane)
            grid.values[own > 0] = 1
        return Volume(grid.values, frame @ grid.axes, frame @ grid.origin)
