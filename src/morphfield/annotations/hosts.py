"""Checking that what a user drew on one subject does lie on it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morphfield.cohort.spaces import marks_in
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray, rms_radius
from morphfield.geometry.shape import Shape, side_by_side
from morphfield.io.ids import subjects_named
from morphfield.io.markings import Markings, files_by_subject, landmarks_in, read_markings, subjects_in
from morphfield.io.tables.table import TABLE_EXTENSIONS, Table, read_table
from morphfield.study.study import Study
from morphfield.wording import listed

_UNITS = {1000.0: "metres", 10.0: "centimetres", 25.4: "inches", 0.001: "micrometres"}


@dataclass(frozen=True)
class Host:
    """One subject in its file's own coordinates, or the mean."""

    name: str
    points: FloatArray
    mirrored: bool
    shapes: list[Shape]

    @classmethod
    def of(cls, study: Study, name: str) -> Host:
        """Returns the study's subject of this name, or its mean for "mean"."""
        (id_,) = subjects_named([name], study.ids)
        if id_ is None and name.casefold() != "mean":
            study.need_subjects(f"the subject '{name}'")
            raise InputError(f"the model has no subject '{name}'; use mean, or one of {listed(study.ids)}")
        points = study.model.mean if id_ is None else study.points[id_] / study.scales[id_]
        mirrored = id_ is not None and study.transforms[id_].mirrored
        return cls(id_ or "the mean", points, mirrored, [*study.shapes_of(points, mirrored).values()])

    @property
    def cells(self) -> np.ndarray:
        return side_by_side([shape.points for shape in self.shapes], [shape.cells for shape in self.shapes])[1]

    def distances(self, points: FloatArray) -> FloatArray:
        """Returns the distance from each point to the nearest of the host's objects."""
        return np.min([shape.distances(points) for shape in self.shapes], axis=0)

    def check(self, what: str, points: FloatArray, share: float, measure: Callable[[FloatArray], float]) -> None:
        """Refuses points that do not lie on the host, and names any unit or axis convention that would explain it.

        `measure` gives a distance for the points in any coordinates, which may be this `share` of the radius.
        """
        limit = share * float(rms_radius(self.points))
        if (distance := measure(points)) <= limit:
            return
        flips = {"": np.ones(points.shape[1])}
        if points.shape[1] == 3:
            flips["in RAS, so negate x and y"] = np.array([-1, -1, 1])
        for scale, unit in {1.0: "", **_UNITS}.items():
            for flipped, signs in flips.items():
                if (flipped or unit) and measure(points * signs * scale) <= limit:
                    causes = [flipped] if flipped else []
                    if unit:
                        causes.append(f"in {unit}, so multiply it by {scale:g}")
                    raise InputError(
                        f"{what} lies {distance:.3g} from {self.name}; it seems to be {', and '.join(causes)}"
                    )
        raise InputError(f"{what} lies {distance:.3g} from {self.name}; it must be on that subject, in the same space")


def marked_subjects(
    study: Study, markings: Any, subjects: list[str], runner: Runner
) -> list[tuple[Host, str, Markings]]:
    """Returns each subject that was marked, the name of its file, and what is in that file."""
    source: Table | Path
    if isinstance(markings, Mapping):
        rows = pd.DataFrame([[name, *place] for name, place in markings.items()])
        markings = rows.rename(columns=dict(enumerate(["landmark", *"xyz"])))
    source = Table.of_frame(markings) if isinstance(markings, pd.DataFrame) else Path(markings).expanduser()
    if isinstance(source, Path) and source.suffix.lower() in TABLE_EXTENSIONS and not source.is_dir():
        source = read_table(source)
    hosts = {host.name: host for host in (Host.of(study, subject) for subject in subjects)}
    sources: Mapping[str, Table | Path]
    if isinstance(source, Path) and source.is_dir():
        sources = files_by_subject(source, study.ids)
    else:
        sources = dict.fromkeys(hosts if len(hosts) == 1 else subjects_in(source, study.ids), source)
    if not sources and not hosts:
        raise InputError("say whose landmarks, regions or values these are, with `subject`, an id or mean")
    if lacking := [name for name in hosts if name not in sources]:
        raise InputError(
            f"{source.name} has no landmarks that are named as those of {listed(lacking)}; check `subject`"
        )

    def read(origin: Table | Path, name: str) -> tuple[str, Markings]:
        if isinstance(origin, Table):
            return origin.name, landmarks_in(origin, name, study.dim)
        host_coordinates = replace(study.space, scale=study.scales.get(name, 1.0))
        file_markings = runner.alone("Reading", read_markings, origin, name, study.dim)
        return str(origin), file_markings.transformed(marks_in(host_coordinates, file_markings.coordinates, study.dim))

    return [(hosts.get(name) or Host.of(study, name), *read(sources[name], name)) for name in hosts or sources]
