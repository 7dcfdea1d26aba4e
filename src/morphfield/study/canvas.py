"""What a result keeps of its study, so that it can be drawn and put into words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, IntArray, unit
from morphfield.geometry.points import Points
from morphfield.geometry.shape import Shape, shape_from_cells, side_by_side
from morphfield.geometry.viewing import broadest_view, line_of_sight, view_from
from morphfield.grooming.subject import UNKNOWN_UNIT, Y_UP
from morphfield.io.landmarks.groupings import landmark_labels, read_links
from morphfield.options.groups import TableLike
from morphfield.study.study import Study
from morphfield.study.values import WIDTH

# The two ends of each axis of LPS.
SIDES = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))


@dataclass(frozen=True)
class Surface:
    """A surface holds all the objects side by side, as one level's values lie on them."""

    points: FloatArray
    cells: IntArray
    objects: IntArray  # (points,): the number of each one's object
    places: IntArray  # (points,): and its place among that object's values

    @classmethod
    def of(cls, shapes: Sequence[Shape], places: Sequence[IntArray] = ()) -> Surface:
        points, cells = side_by_side([shape.points for shape in shapes], [shape.cells for shape in shapes])
        counts = [len(shape.points) for shape in shapes]
        return cls(
            points,
            cells,
            np.repeat(np.arange(len(counts)), counts),
            np.concatenate(places or list(map(np.arange, counts))),
        )

    def parts(self, points: FloatArray | None = None) -> list[Shape]:
        """Returns each object as a shape, at these points if they are given."""
        points = self.points if points is None else points
        owners = self.objects[self.cells[:, 0]]
        return [
            shape_from_cells(points[self.objects == k], self.cells[owners == k] - np.argmax(self.objects == k))
            for k in range(self.objects[-1] + 1)
        ]

    @cached_property
    def normals(self) -> FloatArray:
        return np.concatenate([part.vertex_normals for part in self.parts()])

    @cached_property
    def areas(self) -> FloatArray:
        """Returns the area that each point stands for, (points,). A landmark counts as one."""
        return np.concatenate(
            [np.ones(len(part.points)) if isinstance(part, Points) else part.vertex_areas for part in self.parts()]
        )


@dataclass(frozen=True)
class Canvas:
    """A canvas holds the mean shapes, names and orientation that results are drawn on and described by."""

    names: list[str]  # of the objects
    surfaces: dict[str, Surface]  # by level; "point" is the mean shape
    atoms: dict[str, list[str]]  # their names, for each object
    landmarks: list[str]  # their names, if the points have any
    unit: str
    space: str
    y_down: bool
    oriented: bool  # whether the mean lies in the scanner's axes
    value_units: dict[str, str] = field(default_factory=dict)  # by level of values; empty if it is not known
    links: IntArray = field(default_factory=lambda: np.zeros((0, 2), int))  # the wireframe of landmarks

    @classmethod
    def of(cls, study: Study) -> Canvas:
        mean = Surface.of([*study.shapes_of(study.model.mean).values()])
        space = study.space
        surfaces = {"displacement": mean, "point": mean}
        parents = study.hierarchy.parents if study.is_medial else {}
        if parents:
            surfaces["thickness"] = Surface.of(
                study.hierarchy.mean, [parent.tree.sections for parent in parents.values()]
            )
            surfaces["boundary"] = Surface.of(study.hierarchy.mean)
        surfaces |= dict.fromkeys(study.stored_values, mean)
        length = "input units" if space.unit == UNKNOWN_UNIT else space.unit
        # Outlines that lie on pictures are in the pictures' rows and columns.
        on_pictures = space.space != Y_UP and bool(
            study.appearance or any(item.atlas.features for item in study.objects.values())
        )
        return cls(
            list(study.objects),
            surfaces,
            {name: parent.tree.atom_names for name, parent in parents.items()},
            [name for item in study.objects.values() for name in item.grooming.names],
            length,
            space.space,
            study.dim == 2 and (space.y_down or on_pictures),
            study.dim == 3 and space.space in {"LPS", "RAS"} and study.shared_pose,
            {name: length if name == WIDTH else "" for name in study.stored_values},
        ).with_wireframe(study.settings.wireframe)

    def with_wireframe(self, table: TableLike) -> Canvas:
        """Returns the canvas with the links of this table, or as it is if there is none."""
        if table is None:
            return self
        if len(self.mean.cells):
            raise InputError("`wireframe` links landmarks, and these shapes are outlines or surfaces; leave it out")
        return replace(self, links=read_links(table, self.landmarks, len(self.mean.points)))

    @property
    def landmark_labels(self) -> list[str]:
        """Returns the name or else the number of each landmark. Outlines and surfaces have none."""
        return [] if len(self.mean.cells) else landmark_labels(self.landmarks, len(self.mean.points))

    def unit_of(self, level: str) -> str:
        return self.value_units.get(level, self.unit)

    def labelled(self, words: str, level: str) -> str:
        """Returns the words with a level's unit in brackets, if it has one."""
        return f"{words} ({unit})" if (unit := self.unit_of(level)) else words

    def ways_of(self, level: str) -> tuple[str, str]:
        """Returns the words for a negative and a positive effect on a level's map."""
        if level in {"thickness", WIDTH}:
            return "thinner", "thicker"
        return ("lower", "higher") if level in self.value_units else ("inward", "outward")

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
        """Returns the unit vectors of left, anterior and the other sides, if they are known."""
        axes = np.diag([-1.0, -1, 1]) if self.space == "RAS" else np.eye(3)
        pairs = zip(SIDES, axes, strict=True) if self.oriented else ()
        return {name: sign * axis for names, axis in pairs for name, sign in zip(names, (-1, 1), strict=True)}

    def view_from(self, towards: FloatArray) -> FloatArray:
        """Returns the view from a direction: upright if that is known, or else with the length across the picture."""
        if self.oriented and abs(unit(towards)[2]) < 0.8:
            return view_from(towards, np.cross([0, 0, 1], unit(towards)) / np.linalg.norm(unit(towards)[:2]))
        return view_from(towards, *broadest_view(self.mean.points))

    @cached_property
    def view(self) -> FloatArray:
        """Returns the first view, which is of the broadest side."""
        broadest = broadest_view(self.mean.points)
        if not self.oriented:
            return broadest
        return self.view_from(
            max(
                (self.directions[name] for name in ("left", "anterior", "superior")),
                key=lambda direction: abs(direction @ broadest[2]),
            )
        )

    def facing(self, surface: Surface, point: int) -> FloatArray:
        """Returns a view in which this point of the surface can be seen."""
        return (
            self.view
            if self.dim == 2 or not len(surface.cells)
            else self.view_from(line_of_sight(shape_from_cells(surface.points, surface.cells), point))
        )

    def place_in_words(self, surface: Surface, point: int) -> str:
        """Returns where a point lies, such as "on the superior side, towards the anterior end".

        A surface with no named sides has only the point's number, as files and pages count it, and how far along it is.
        """
        number, at = surface.objects[point], surface.points[point]
        object_points = surface.points[surface.objects == number]
        of_object = f" of {self.names[number]}" if len(self.names) > 1 else ""
        if not len(surface.cells):
            named = len(self.landmarks) == len(surface.points)
            return f"at landmark {self.landmarks[point] if named else surface.places[point] + 1}{of_object}"
        up = -1 if self.y_down else 1
        flat = {"left": [-1, 0], "right": [1, 0], "upper": [0, up], "lower": [0, -up]}
        directions: Mapping[str, Any] = flat if self.dim == 2 else self.directions
        longest = np.linalg.eigh(np.cov(object_points.T))[1][:, -1]
        along = 2 * (at @ longest - (object_points @ longest).min()) / np.ptp(object_points @ longest) - 1
        if not directions:
            part = "towards one end" if abs(along) > 1 / 3 else "near the middle"
            return f"{part}{of_object}, at point {point}"
        side = max(directions, key=lambda name: np.dot(directions[name], surface.normals[point]))
        end = max(directions, key=lambda name: np.dot(directions[name], along * longest))
        if end == side and abs(along) > 0.5:
            return f"at the {end} end{of_object}"
        return f"on the {side} side{of_object}, " + (
            f"towards the {end} end" if abs(along) > 1 / 3 else "near the middle"
        )

    def values_on(self, level: str, rows: pd.DataFrame) -> pd.DataFrame:
        """Returns a row for each point of a level's surface, from the rows of one test."""
        surface = self.surfaces[level]
        level_rows = rows[rows.level == level]
        starts = np.array([np.argmax(level_rows.object.to_numpy() == name) for name in self.names])
        return level_rows.iloc[starts[surface.objects] + surface.places]

    def maps_in(self, rows: pd.DataFrame) -> list[str]:
        """Returns the levels of these rows that can be drawn."""
        return [level for level in self.surfaces if (rows.level == level).any()]
