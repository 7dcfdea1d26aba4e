"""How a study's landmarks, regions, constructs and measures are drawn, on a page or in print."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from morphfield.geometry.arrays import FloatArray, lengths, rms_radius, unit
from morphfield.geometry.constructs import Line, Plane, Point, Sphere
from morphfield.models.annotations import Annotations
from morphfield.models.measures import Construction, Recipe
from morphfield.models.places import Patch
from morphfield.study.canvas import Canvas

ARC_POINTS = 17
# The length of an angle's arms as a share of the shape's radius, and the radius of its arc as a share of those.
ARM, ARC = 0.45, 0.6
# The angle with a plane is drawn where the line meets it, if that is within this many arms of the line's start.
FARTHEST_APEX = 8
# A measure's picture reaches at least this share of the radius each way, and names its landmarks if it has few parts.
LEAST_SHOWN, MOST_NAMED = 0.15, 8


@dataclass(frozen=True)
class Drawing:
    """One thing to draw on a shape."""

    name: str
    kind: str  # landmark, region, point, sphere, line, plane or measure
    at: FloatArray  # (dim,): where its label points
    path: FloatArray  # (points, dim): a line to draw, which may have no points
    radius: float = 0.0  # of a sphere about `at`


@dataclass(frozen=True)
class Scene:
    """The picture of one measure."""

    measure: Drawing
    parts: list[Drawing]  # all that it rests on
    named: set[str]  # those that get a label
    view: FloatArray  # (dim, dim)
    focus: FloatArray  # (places, dim): what the picture must hold


def constructs_drawn(annotations: Annotations, points: FloatArray) -> list[Drawing]:
    """Returns the drawing of each landmark, region and construct on a shape (points, dim)."""
    drawings = []
    for name, geometry in annotations.construction(points[None]).known.items():
        if isinstance(geometry, Sphere):
            drawings.append(Drawing(name, "sphere", geometry.centre[0], points[:0], float(geometry.radius[0])))
        elif isinstance(geometry, Point):
            kind = "landmark" if name in annotations.landmarks else "point"
            drawings.append(Drawing(name, kind, geometry.centre[0], points[:0]))
        elif isinstance(geometry, Line):
            ends = np.vstack([geometry.start, geometry.end])
            drawings.append(Drawing(name, "line", ends.mean(axis=0), ends))
        elif isinstance(geometry, Plane):
            square = np.array([[1, 0], [0, 1], [-1, 0], [0, -1], [1, 0]]) @ _spanning(geometry)
            corners = geometry.start + geometry.reach[0] * square
            drawings.append(Drawing(name, "plane", corners[:2].mean(axis=0), corners))
        else:
            drawings.append(Drawing(name, "region", _middle_of(geometry, points), points[:0]))
    return drawings


def measures_drawn(annotations: Annotations, points: FloatArray, across: FloatArray) -> list[Drawing]:
    """Returns each measure on a shape: the segment that is as long as it, or the arms and the arc of its angle.

    A radius is drawn along the unit vector `across`. An area has only a label.
    """
    construction, drawings = annotations.construction(points[None]), []
    for name, recipe in annotations.recipes.measures.items():
        first = construction.known[recipe.parts[0]]
        if recipe.kind == "angle":
            path = _angle_path(construction, recipe, ARM * float(rms_radius(points)))
            drawings.append(Drawing(name, "measure", path[3 + ARC_POINTS // 2], path))
        elif recipe.kind == "area" and isinstance(first, Patch):
            drawings.append(Drawing(name, "measure", _middle_of(first, points), points[:0]))
        else:
            if recipe.kind == "radius" and isinstance(first, Sphere):
                path = first.centre + np.outer([0, first.radius[0]], across)
            else:
                path = _shortest_segment(construction, recipe)
            drawings.append(Drawing(name, "measure", path.mean(axis=0), path))
    return drawings


def scene_of(annotations: Annotations, canvas: Canvas, constructs: list[Drawing], measure: Drawing) -> Scene:
    """Returns the picture of one measure on the mean, from the drawings of all the `constructs` there."""
    recipes, mean = annotations.recipes, canvas.mean.points
    recipe = recipes.measures[measure.name]
    names = set(recipe.needs)
    for name in reversed(recipes.in_order()):
        names.update(recipes.constructs[name].needs if name in names else ())
    parts = [drawing for drawing in constructs if drawing.name in names]
    named = names if len(names) <= MOST_NAMED else set(recipe.needs) | (names - set(annotations.landmarks))
    view, radius = _view_of(canvas, measure), float(rms_radius(mean))
    axes = np.vstack([view[:2], -view[:2]])
    places = [np.vstack([part.path, part.at + part.radius * axes]) for part in parts]
    places += [mean[annotations.regions[name].cells.ravel()] for name in names & set(annotations.regions)]
    focus = np.vstack([measure.path, measure.at + LEAST_SHOWN * radius * axes, *places])
    if recipe.kind == "angle":
        # A long axis may leave the picture, so that the angle is large, but some of each side stays in it.
        apex, nearest = measure.path[1], []
        for part in (part for part in parts if part.name in recipe.parts):
            along = np.linspace(part.path[0], part.path[1], 9) if part.kind == "line" else part.at[None]
            nearest.append(along[lengths(along - apex).argsort()[:2]])
        focus = np.vstack([focus[lengths((focus - apex) @ view[:2].T) < 2.5 * ARM * radius], *nearest])
    return Scene(measure, parts, named, view, focus)


def _view_of(canvas: Canvas, drawing: Drawing) -> FloatArray:
    """Returns the view that shows a measure at its true length or angle, or that faces its region."""
    if canvas.dim == 2:
        return canvas.view
    if not len(drawing.path):
        return canvas.facing(canvas.mean, int(lengths(canvas.mean.points - drawing.at).argmin()))
    first = canvas.view[2]
    spreads, axes = np.linalg.svd(drawing.path - drawing.path[0])[1:]
    if spreads[1] < 1e-3 * spreads[0]:
        towards = first - (first @ axes[0]) * axes[0]
        return canvas.view_from(towards if np.linalg.norm(towards) > 0.1 else canvas.view[1])
    # An angle at one end of the shape is seen from that end.
    height = axes[2] @ drawing.at / rms_radius(canvas.mean.points)
    return canvas.view_from(axes[2] * np.copysign(1, height if abs(height) > 0.5 else axes[2] @ first))


def painted_share(patch: Patch, canvas: Canvas) -> FloatArray:
    """Returns how much of the surface around each point is in the region, (points,), from 0 to 1."""
    count = len(canvas.mean.points)
    inside = np.bincount(patch.cells.ravel(), patch.shares.repeat(canvas.dim), count)
    return inside / np.maximum(np.bincount(canvas.mean.cells.ravel(), minlength=count), 1)


def _middle_of(patch: Patch, points: FloatArray) -> FloatArray:
    """Returns the place in a region that is nearest to its centre."""
    places = points[patch.cells[patch.shares >= patch.shares.max() / 2]].mean(axis=1)
    return places[lengths(places - patch.cloud(points[None]).centre).argmin()]


def _spanning(geometry: Line | Plane) -> FloatArray:
    """Returns the unit vector along a line (1, dim), or two in a plane (2, dim)."""
    return np.linalg.svd(geometry.direction)[2][1:] if isinstance(geometry, Plane) else geometry.direction


def _shortest_segment(construction: Construction, recipe: Recipe) -> FloatArray:
    """Returns the two ends (2, dim) of a distance."""
    origins, spans = [], []
    for name in recipe.parts:
        part = construction.known[name]
        if isinstance(part, Line | Plane):
            origins.append(part.start[0])
            spans.append(_spanning(part))
        else:
            origins.append(construction.made(name, Recipe("mean", (name,))).centre[0])
            spans.append(construction.points[0, :0])
    steps = np.linalg.pinv(np.vstack([spans[0], -spans[1]]).T) @ (origins[1] - origins[0])
    count = len(spans[0])
    return np.array([origins[0] + steps[:count] @ spans[0], origins[1] + steps[count:] @ spans[1]])


def _angle_path(construction: Construction, recipe: Recipe, length: float) -> FloatArray:
    """Returns a path from the end of one arm to the apex, to the end of the other, and then along the arc."""
    names = recipe.parts
    if len(names) == 3:
        parts = [construction.made(end, Recipe("line", (names[1], end))) for end in names[::2]]
    else:
        parts = [construction.known[name] for name in names]
    first, second = sorted(parts, key=lambda part: isinstance(part, Line))
    one, other, apex = first.direction[0], second.direction[0], second.start[0]
    height, slope = (first.start[0] - apex) @ one, one @ other
    if isinstance(first, Plane) and isinstance(second, Line) and abs(height) < FARTHEST_APEX * length * abs(slope):
        apex, other = apex + height / slope * other, -np.copysign(1, height * slope) * other
    axis = construction.known.get(recipe.options.get("about", ""))
    if isinstance(axis, Line | Plane):
        one, other = (unit(arm - (arm @ axis.direction[0]) * axis.direction[0]) for arm in (one, other))
    if isinstance(second, Plane):
        one = one * np.copysign(1, one @ other)
    elif isinstance(first, Plane):
        one = unit(other - (other @ one) * one)
    turns = np.linspace(np.arccos(np.clip(one @ other, -1, 1)), 0, ARC_POINTS)
    arc = np.outer(np.cos(turns), one) + np.outer(np.sin(turns), unit(other - (other @ one) * one))
    # The arms of an angle of three points end at those points.
    arms = [float(lengths(part.end - part.start)[0]) for part in parts] if len(names) == 3 else [length, length]
    return apex + np.vstack([arms[0] * one, 0 * one, arms[1] * other, ARC * min(length, *arms) * arc])
