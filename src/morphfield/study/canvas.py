"""What a result keeps of its study, so that it can be drawn and put into words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from morphfield.geometry.arrays import FloatArray, IntArray, unit
from morphfield.geometry.points import Points
from morphfield.geometry.shape import Shape, shape_from_cells, side_by_side
from morphfield.geometry.viewing import broadest_view, line_of_sight, view_from
from morphfield.grooming.subject import UNKNOWN_UNIT, Y_UP
from morphfield.study.study import Study

# The two ends of each axis of LPS.
SIDES = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))


@dataclass(frozen=True)
class Surface:
    """All the objects, side by side, as one level's values lie on them."""

    points: FloatArray
    cells: IntArray
    objects: IntArray  # (points,): the number of each one's object
    places: IntArray  # (points,): and its place among that object's values

    @classmethod
    def of(cls, shapes: Sequence[Shape], places: Sequence[IntArray] = ()) -> Surface:
        points, cells = side_by_side([each.points for each in shapes], [each.cells for each in shapes])
        counts = [len(each.points) for each in shapes]
        return cls(
            points,
            cells,
            np.repeat(np.arange(len(counts)), counts),
            np.concatenate(places or list(map(np.arange, counts))),
        )

    def parts(self, points: FloatArray | None = None) -> list[Shape]:
        """Each object, at these points if they are given."""
        points, owners = self.points if points is None else points, self.objects[self.cells[:, 0]]
        return [
            shape_from_cells(points[self.objects == k], self.cells[owners == k] - np.argmax(self.objects == k))
            for k in range(self.objects[-1] + 1)
        ]

    @cached_property
    def normals(self) -> FloatArray:
        return np.concatenate([each.vertex_normals for each in self.parts()])

    @cached_property
    def areas(self) -> FloatArray:
        return np.concatenate(
            [np.ones(len(each.points)) if isinstance(each, Points) else each.vertex_areas for each in self.parts()]
        )


@dataclass(frozen=True)
class Canvas:
    names: list[str]  # of the objects
    surfaces: dict[str, Surface]  # by level; "point" is the mean shape
    atoms: dict[str, list[str]]  # their names, for each object
    landmarks: list[str]  # their names, if the points have any
    unit: str
    space: str
    y_down: bool
    oriented: bool  # whether the mean lies in the scanner's axes

    @classmethod
    def of(cls, study: Study) -> Canvas:
        mean, space = Surface.of([*study.shapes_of(study.model.mean).values()]), study.space
        surfaces, parents = {"displacement": mean, "point": mean}, study.hierarchy.parents if study.is_medial else {}
        if parents:
            surfaces["thickness"] = Surface.of(study.hierarchy.mean, [each.tree.sections for each in parents.values()])
            surfaces["boundary"] = Surface.of(study.hierarchy.mean)
        # Outlines that lie on pictures are in the pictures' rows and columns.
        on_pictures = space.space != Y_UP and bool(
            study.appearance or any(o.atlas.features for o in study.objects.values())
        )
        return cls(
            list(study.objects),
            surfaces,
            {name: parent.tree.atom_names for name, parent in parents.items()},
            [name for item in study.objects.values() for name in item.grooming.names],
            "input units" if space.unit == UNKNOWN_UNIT else space.unit,
            space.space,
            study.dim == 2 and (space.y_down or on_pictures),
            study.dim == 3 and space.space in {"LPS", "RAS"} and study.shared_pose,
        )

    @property
    def mean(self) -> Surface:
        return self.surfaces["point"]

    def landmarks_of(self, number: int) -> list[str]:
        """Returns the names of the points of the object with this number, if they all have one."""
        is_named = len(self.landmarks) == len(self.mean.points)
        return list(compress(self.landmarks, self.mean.objects == number)) if is_named else []

    @property
    def dim(self) -> int:
        return int(self.mean.points.shape[1])

    @property
    def directions(self) -> dict[str, FloatArray]:
        """Left, anterior and the rest, if they are known."""
        axes = np.diag([-1.0, -1, 1]) if self.space == "RAS" else np.eye(3)
        pairs = zip(SIDES, axes, strict=True) if self.oriented else ()
        return {name: sign * axis for names, axis in pairs for name, sign in zip(names, (-1, 1), strict=True)}

    def view_from(self, towards: FloatArray) -> FloatArray:
        """Upright if that is known, and otherwise with the length across the picture."""
        if self.oriented and abs(unit(towards)[2]) < 0.8:
            return view_from(towards, np.cross([0, 0, 1], unit(towards)) / np.linalg.norm(unit(towards)[:2]))
        return view_from(towards, *broadest_view(self.mean.points))

    @cached_property
    def view(self) -> FloatArray:
        """The first one: of the broadest side."""
        broadest = broadest_view(self.mean.points)
        if not self.oriented:
            return broadest
        return self.view_from(
            max(
                (self.directions[name] for name in ("left", "anterior", "superior")),
                key=lambda own: abs(own @ broadest[2]),
            )
        )

    def facing(self, surface: Surface, point: int) -> FloatArray:
        return (
            self.view
            if self.dim == 2
            else self.view_from(line_of_sight(shape_from_cells(surface.points, surface.cells), point))
        )

    def place_in_words(self, surface: Surface, point: int) -> str:
        """Such as "on the superior side, towards the anterior end"."""
        number, at = surface.objects[point], surface.points[point]
        own, of = surface.points[surface.objects == number], f" of {self.names[number]}" * (len(self.names) > 1)
        if not len(surface.cells):
            named = len(self.landmarks) == len(surface.points)
            return f"at landmark {self.landmarks[point] if named else surface.places[point] + 1}{of}"
        flat = {"left": [-1, 0], "right": [1, 0], "upper": [0, 1 - 2 * self.y_down], "lower": [0, 2 * self.y_down - 1]}
        directions: Mapping[str, Any] = flat if self.dim == 2 else self.directions
        if not directions:
            return f"near ({', '.join(f'{x:.3g}' for x in at)}) on the mean shape{of}"
        side = max(directions, key=lambda name: np.dot(directions[name], surface.normals[point]))
        longest = np.linalg.eigh(np.cov(own.T))[1][:, -1]
        along = 2 * (at @ longest - (own @ longest).min()) / np.ptp(own @ longest) - 1
        end = max(directions, key=lambda name: np.dot(directions[name], along * longest))
        if end == side and abs(along) > 0.5:
            return f"at the {end} end{of}"
        return f"on the {side} side{of}, " + (f"towards the {end} end" if abs(along) > 1 / 3 else "near the middle")

    def values_on(self, level: str, rows: pd.DataFrame) -> pd.DataFrame:
        """From a level's rows of one test, a row for each point of its surface."""
        surface, own = self.surfaces[level], rows[rows.level == level]
        starts = np.array([np.argmax(own.object.to_numpy() == name) for name in self.names])
        return own.iloc[starts[surface.objects] + surface.places]

    def maps_in(self, rows: pd.DataFrame) -> list[str]:
        """The levels of these rows that can be drawn."""
        return [level for level in self.surfaces if (rows.level == level).any()]
