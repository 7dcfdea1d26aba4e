"""previews.h5: light copies of the inputs that a study's report draws, so that an update need not read them again."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np

from morphfield.building.registrar import Inputs
from morphfield.geometry.shape import Shape, shape_from_cells
from morphfield.grooming.groomed import Groomed
from morphfield.grooming.subject import Subject
from morphfield.io.hdf5 import checksum, new_hdf5, read_group, write_group
from morphfield.report.drawn import DRAWN_VERTICES, light_copy
from morphfield.study.study import Study

PREVIEWS_FILE = "previews.h5"
Shapes = Mapping[str, Shape]


@dataclass(frozen=True)
class Previews:
    """The `Inputs` of a study's report. It reads only the subjects that it does not hold."""

    study: Study
    read: Inputs
    held: dict[str, Shapes] = field(default_factory=dict)  # by id
    drawn: dict[str, Shapes] = field(default_factory=dict)  # those that were asked for

    def __call__(self, ids: Sequence[str]) -> list[Subject]:
        if lacking := [id_ for id_ in ids if id_ not in self.held]:
            self.held.update({subject.id: _lightened(subject.shapes) for subject in self.read(lacking)})
        self.drawn.update({id_: self.held[id_] for id_ in ids if id_ in self.held})
        return [self._subject(id_) for id_ in ids if id_ in self.held]

    def _subject(self, id_: str) -> Subject:
        objects = {name: Groomed(shape, 0.0, np.nan) for name, shape in self.held[id_].items()}
        return Subject(id_, id_, dict.fromkeys(objects, ""), objects, self.study.space)

    def write(self, folder: Path) -> None:
        """Writes the copies that were drawn."""
        shapes = [shape for objects in self.drawn.values() for shape in objects.values()]
        if not shapes:
            return
        entries = {
            "of": json.dumps([self.study.fingerprint, list(self.drawn)]),
            "counts": np.array([(len(shape.points), len(shape.cells)) for shape in shapes]),
            "points": np.vstack([shape.points for shape in shapes]),
            "cells": np.vstack([shape.cells for shape in shapes]).astype(np.uint32),
        }
        with new_hdf5(folder / PREVIEWS_FILE, libver=("v108", "v108")) as file:
            write_group(file, entries | {"checksum": checksum(entries)})


def _lightened(shapes: Shapes) -> Shapes:
    vertices = int(DRAWN_VERTICES / np.sqrt(len(shapes)))
    return {name: shape_from_cells(*light_copy([shape], vertices)) for name, shape in shapes.items()}


def read_previews(folder: Path, study: Study, stale: Collection[str]) -> dict[str, Shapes]:
    """Returns the copies in a study's folder, less the `stale` ids. A bad file gives none: they can be remade."""
    try:
        with h5py.File(folder / PREVIEWS_FILE, "r") as file:
            entries = read_group(file)
        is_whole = entries.pop("checksum") == checksum(entries).encode()
        fingerprint, ids = json.loads(entries["of"])
    except (OSError, LookupError, ValueError, RuntimeError):
        return {}
    if not is_whole or fingerprint != study.fingerprint:
        return {}
    point_ends, cell_ends = entries["counts"].cumsum(axis=0)[:-1].T
    cells = np.split(entries["cells"].astype(int), cell_ends)
    shapes = map(shape_from_cells, np.split(entries["points"], point_ends), cells)
    previews: dict[str, Shapes] = {id_: {name: next(shapes) for name in study.objects} for id_ in ids}
    return {id_: objects for id_, objects in previews.items() if id_ not in stale}
