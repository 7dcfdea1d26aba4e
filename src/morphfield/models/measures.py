"""Declared measures: constructs built from landmarks and regions, and distances, radii, areas and angles of those."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

import numpy as np

from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray, lengths, rms_radius
from morphfield.geometry.constructs import Cloud, Line, Plane, Point, Sphere, angle_between, distance_between
from morphfield.models.places import Patch
from morphfield.wording import listed

# A sphere is refused if an error in its places moves its centre this many times as far.
LOOSEST_SPHERE = 10.0
# Places are in a line or a plane if they are this thin beside their length, and a line is a point if it is this short
# beside the shape's radius. An error of a hundredth of those turns it by tens of degrees.
THIN = 0.02

Geometry: TypeAlias = Point | Line | Plane | Patch
_NOUNS = {Point: "a point", Sphere: "a sphere", Line: "a line", Plane: "a plane", Patch: "a region"}


@dataclass(frozen=True)
class Recipe:
    """How one construct or measure is made."""

    kind: str
    parts: tuple[str, ...]
    options: dict[str, str] = field(default_factory=dict)

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.parts, *self.options.values())

    def __str__(self) -> str:
        options = "".join(f", {key.replace('_', ' ')} {name}" for key, name in self.options.items())
        return f"{self.kind} of {', '.join(self.parts)}{options}"


@dataclass(frozen=True)
class Measures:
    """The recipes of a study's constructs and measures, by name."""

    constructs: dict[str, Recipe] = field(default_factory=dict)
    measures: dict[str, Recipe] = field(default_factory=dict)

    @classmethod
    def from_json(cls, entries: Mapping[str, Any]) -> Measures:
        return cls(
            *(
                {name: Recipe(kind, tuple(parts), options) for name, (kind, parts, options) in entries[section].items()}
                for section in ("constructs", "measures")
            )
        )

    def as_json(self) -> dict[str, Any]:
        return {
            section: {name: [recipe.kind, list(recipe.parts), recipe.options] for name, recipe in recipes.items()}
            for section, recipes in {"constructs": self.constructs, "measures": self.measures}.items()
        }

    @property
    def marks(self) -> list[str]:
        """Returns the names of the landmarks and regions that the recipes use."""
        needs = (name for recipe in (*self.constructs.values(), *self.measures.values()) for name in recipe.needs)
        return [name for name in dict.fromkeys(needs) if name not in self.constructs]

    def marks_of(self, measure: str) -> set[str]:
        """Returns the names of the landmarks and regions that one measure rests on."""
        needs = set(self.measures[measure].needs)
        for name in reversed(self.in_order()):
            needs |= set(self.constructs[name].needs if name in needs else ())
        return needs - set(self.constructs)

    def in_order(self) -> list[str]:
        """Returns the constructs' names, each after those that it is built from."""
        graph = {name: recipe.needs for name, recipe in self.constructs.items()}
        try:
            return [name for name in TopologicalSorter(graph).static_order() if name in graph]
        except CycleError as error:
            cycle = " needs ".join(f"'{name}'" for name in reversed(error.args[1]))
            raise InputError(f"the constructs form a cycle: {cycle}; build one of them from landmarks") from None

    def power_of_length(self, name: str, dim: int) -> int:
        """Returns 0 for an angle, 1 for a length and 2 for an area."""
        return {"angle": 0, "area": dim - 1}.get(self.measures[name].kind, 1)

    def on(self, points: FloatArray, marks: Mapping[str, Point | Patch], checked: bool = False) -> Construction:
        """Returns the constructs on shapes (shapes, points, dim). If `checked`, any that is ill defined is refused."""
        construction = Construction(self, points, dict(marks), checked)
        for name in self.in_order():
            construction.known[name] = construction.made(f"construct '{name}'", self.constructs[name])
        return construction


@dataclass(frozen=True)
class Construction:
    """The landmarks, regions and constructs of some shapes."""

    recipes: Measures
    points: FloatArray
    known: dict[str, Geometry]
    checked: bool

    def values(self) -> dict[str, FloatArray]:
        """Returns each measure's value on each shape, (shapes,)."""
        return {name: self.made(f"measure '{name}'", recipe) for name, recipe in self.recipes.measures.items()}

    def made(self, title: str, recipe: Recipe) -> Any:
        """Returns the construct or the values of a recipe. A refusal begins with the `title`."""
        makers: dict[str, Callable[..., Any]] = {
            "mean": self._mean,
            "sphere": self._sphere,
            "line": self._line,
            "plane": self._plane,
            "distance": self._distance,
            "radius": self._radius,
            "area": self._area,
            "angle": self._angle,
        }
        try:
            return makers[recipe.kind](*recipe.parts, **recipe.options)
        except InputError as error:
            raise InputError(f"{title}: {error}") from None

    def _taken(self, name: str, *kinds: type) -> Any:
        geometry = self.known[name]
        if not isinstance(geometry, kinds):
            wanted = " or ".join(_NOUNS[kind] for kind in kinds)
            raise InputError(f"'{name}' is {_NOUNS[type(geometry)]}, and {wanted} is needed; name one")
        return geometry

    def _cloud(self, *names: str) -> Cloud:
        parts = [self._taken(name, Point, Patch) for name in names]
        return Cloud.pooled(
            [part.cloud(self.points) if isinstance(part, Patch) else Cloud.at(part.centre) for part in parts]
        )

    def _refuse(self, is_wrong: Any, cause: str) -> None:
        if self.checked and np.any(is_wrong):
            raise InputError(cause)

    def _mean(self, *names: str) -> Point:
        return Point(self._cloud(*names).centre)

    def _sphere(self, *names: str) -> Sphere:
        cloud, dim = self._cloud(*names), self.points.shape[2]
        self._refuse(cloud.places.shape[1] <= dim, f"a sphere needs {dim + 1} points or a region; add some")
        sphere, spreads = cloud.sphere(), cloud.principal_axes()[0]
        self._refuse(
            (spreads[:, 0] < THIN * spreads[:, -1]) | (cloud.looseness(sphere) > LOOSEST_SPHERE),
            f"the points of {listed(names, 10)} lie in a {'plane' if dim == 3 else 'line'}, or too nearly so to fix "
            "a sphere; add one that lies well off it",
        )
        return sphere

    def _line(self, *names: str, towards: str | None = None) -> Line:
        if len(names) == 1:
            line = self._taken(names[0], Patch).axis(self.points)
        else:
            centres = [self._cloud(name).centre for name in names]
            line = Line(centres[0], centres[-1])
            if len(names) > 2:
                line = Cloud.pooled(list(map(Cloud.at, centres))).line().pointing(line.direction)
        is_short = lengths(line.end - line.start) < THIN * rms_radius(self.points)
        self._refuse(is_short, f"{listed(names)} lie at almost one place, and fix no line; take points farther apart")
        return line if towards is None else line.pointing(self._cloud(towards).centre - (line.start + line.end) / 2)

    def _plane(self, *names: str) -> Plane:
        if self.points.shape[2] == 2:
            raise InputError("the study is 2D, so it has no planes; use a line")
        cloud = self._cloud(*names)
        spreads = cloud.principal_axes()[0]
        self._refuse(
            spreads[:, 1] <= THIN * spreads[:, 2],
            f"the points of {listed(names, 10)} lie in a line, and fix no plane; add one that lies well off it",
        )
        return cloud.plane()

    def _distance(self, *names: str) -> FloatArray:
        parts = [self._mean(name) if isinstance(self.known[name], Patch) else self.known[name] for name in names]
        first, second = sorted(parts, key=lambda part: not isinstance(part, Point))
        if not isinstance(first, Point) and Plane in (type(first), type(second)):
            raise InputError("a distance to a plane is from a point; name one")
        return distance_between(first, second)  # type: ignore[arg-type]

    def _radius(self, name: str) -> FloatArray:
        return self._taken(name, Sphere).radius

    def _area(self, *names: str) -> FloatArray:
        return np.sum([self._taken(name, Patch).extents(self.points).sum(axis=1) for name in names], axis=0)

    def _angle(self, *names: str, about: str | None = None, positive_towards: str | None = None) -> FloatArray:
        if len(names) == 3:
            first, second = (self._line(names[1], end) for end in names[::2])
        else:
            parts = [self._taken(name, Line, Plane) for name in names]
            first, second = sorted(parts, key=lambda part: isinstance(part, Line))
        axis = None if about is None else self._taken(about, Line, Plane)
        side = None if positive_towards is None else self._mean(positive_towards)
        if isinstance(second, Plane) and side:
            raise InputError("an angle between two planes has no sign; leave out 'positive_towards'")
        if axis:
            if self.points.shape[2] == 2:
                raise InputError("the study is 2D, so there is nothing to project; leave out 'about'")
            for part in (first, second):
                sines = lengths(np.cross(part.direction, axis.direction))
                self._refuse(sines < THIN, f"seen along '{about}', one of its lines is a point; name another axis")
        return angle_between(first, second, axis, side)
