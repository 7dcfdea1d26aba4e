"""What is measured on each subject at each level, for tests, classifiers and typicality."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from morphfield.analysis.asymmetry import Sides
from morphfield.geometry.arrays import FloatArray, IntArray, centred, dots, lengths, rms_radius
from morphfield.geometry.mesh import Mesh
from morphfield.geometry.procrustes import mirrored_coordinates, similarity_directions, tangent_coordinates
from morphfield.geometry.shape import edges_of, enclosed, side_by_side
from morphfield.geometry.similarity import Similarity
from morphfield.medial.atoms import ELONGATION
from morphfield.models.point_model import PointModel
from morphfield.registration.template import Stiffness, Template
from morphfield.study.postures import turn_columns
from morphfield.study.records import enclosed_name, move_columns
from morphfield.study.study import Study
from morphfield.study.values import WIDTH

DEGREES = 180 / np.pi
# What is narrower than about twice this share of the root of the area is detail.
DETAIL = Stiffness(0.06, 0)
_FIGURE_MEASURES = (
    "slide_along",
    "slide_across",
    "swing_along",
    "swing_across",
    "swing_about",
    "widening",
    "lengthening",
)


def _aligned(study: Study, model: PointModel, points: FloatArray) -> FloatArray:
    """Returns each subject's points superimposed on the model, (subjects, points, dim)."""
    aligned = np.array(list(map(model.superimpose, points, study.mirrored)))
    if study.has_size or model.size:
        return aligned
    # Pixels are not a size, even if the model kept it.
    return aligned * (rms_radius(model.mean) / rms_radius(aligned))[:, None, None]


def aligned_points(study: Study) -> FloatArray:
    """Returns all the objects together in the model's frame, (subjects, points, dim)."""
    return _aligned(study, study.model, study.modelled_points)


def forms(study: Study, as_posed: bool = False) -> FloatArray:
    """Returns the aligned points, (subjects, points, dim), with each subject at its true size if it has one.

    With `as_posed` each keeps its own posture, as a prior needs that is to find subjects in theirs.
    """
    points = study.posed_points if as_posed else study.modelled_points
    aligned = _aligned(study, study.model, points)
    return aligned * (rms_radius(points) / rms_radius(aligned))[:, None, None] if study.has_size else aligned


def object_points(study: Study, with_size: bool) -> list[FloatArray]:
    """Returns (subjects, points, dim) for each object, aligned by itself: as its model has it, or at its true size."""
    objects = []
    for item in study.objects.values():
        aligned = _aligned(study, item.model, item.modelled_points)
        objects.append(aligned * (item.column("size") / rms_radius(aligned))[:, None, None] if with_size else aligned)
    return objects


def placed_objects(study: Study, with_size: bool) -> list[FloatArray]:
    """Returns the `object_points`, each moved to where its object lies in the whole mean."""
    rows = zip(
        study.objects.values(), study.by_object(study.model.mean).values(), object_points(study, with_size), strict=True
    )
    return [Similarity.between(item.model.mean, place)(points) for item, place, points in rows]


def outward(study: Study, with_size: bool = False) -> FloatArray:
    """Returns how far each point lies outside the mean, (subjects, points), with each object aligned by itself."""
    means = [item.shape(item.model.mean) for item in study.objects.values()]
    rows = zip(object_points(study, with_size), means, strict=True)
    return np.hstack([dots(points - mean.points, mean.vertex_normals) for points, mean in rows])


def local_values(study: Study, with_size: bool = False) -> FloatArray:
    """Returns (subjects, points, k): `outward`, or for landmarks, which have no normals, their whole displacements."""
    if len(study.model.cells):
        return outward(study, with_size)[..., None]
    return (forms(study) if with_size else aligned_points(study)) - study.model.mean


def local_moves(study: Study, with_size: bool) -> list[FloatArray]:
    """Returns for each object what the small moves that aligned it do to its `local_values`: (moves, points, k)."""
    object_moves = []
    means = study.by_object(study.model.mean)
    for name, item in study.objects.items():
        mean = item.shape(item.model.mean if len(study.model.cells) else means[name])
        moves = similarity_directions(centred(mean.points)).reshape(-1, *mean.points.shape)
        moves = moves[:-1] if with_size or (study.has_size and item.model.size is None) else moves
        object_moves.append(dots(moves, mean.vertex_normals)[..., None] if len(study.model.cells) else moves)
    return object_moves


def log_sizes(study: Study) -> FloatArray:
    """Returns (subjects, objects): the logarithm of each object's volume or area, or radius if it has a border."""
    columns = []
    for item in study.objects.values() if study.has_size else ():
        sizes = np.array([enclosed(item.shape(points)) for points in item.points])
        columns.append(np.log(sizes if np.isfinite(enclosed(item.shape(item.model.mean))) else rms_radius(item.points)))
    return np.reshape(columns, (-1, len(study.ids))).T


def gross_shapes(study: Study) -> FloatArray:
    """Returns (subjects, points · dim): the displacements from the mean, without the fine detail of a matched surface.

    How much of that detail the points carry depends on the matcher, and a new subject may get a later one.
    """
    parts = study.by_object((aligned_points(study) - study.model.mean).swapaxes(0, 1))
    for name, item in study.objects.items():
        if isinstance(template := item.atlas.template, Mesh) and study.settings.method != "given":
            smooth = Template.shared(template).smoother(DETAIL, 1.0)
            count = len(template.points)
            parts[name] = smooth(smooth(parts[name].reshape(count, -1) / count) / count).reshape(parts[name].shape)
    return np.concatenate([*parts.values()]).swapaxes(0, 1).reshape(len(study.ids), -1)


def level_rows(study: Study) -> dict[str, FloatArray]:
    """Returns the values of each level, with a row for each subject."""
    rows = {"size": log_sizes(study)} if study.has_size else {}
    rows["shape"] = aligned_points(study).reshape(len(study.ids), -1)
    for level in study.residues[study.ids[0]].levels[1:] if study.is_medial else ():
        rows[level] = np.array([residues.flat(level) for residues in study.residues.values()])
    return rows


@dataclass(frozen=True)
class Level:
    """A level is what a test or a plot sees: a value, or a vector, for each subject at each place."""

    places: pd.DataFrame  # level, object, place, measure and unit
    values: FloatArray  # (subjects, places, k)
    edges: IntArray = field(default_factory=lambda: np.zeros((0, 2), dtype=int))  # between places that adjoin
    moves: tuple[FloatArray, ...] = ()  # if it rests on an alignment: `local_moves` of each object, in turn

    @classmethod
    def of(cls, values: FloatArray, edges: IntArray | None = None, **labels: object) -> Level:
        places = pd.DataFrame(labels, pd.RangeIndex(values.shape[1]), ["level", "object", "place", "measure", "unit"])
        level = cls(places, values if values.ndim == 3 else values[..., None])
        return level if edges is None else replace(level, edges=edges)

    @classmethod
    def joined(cls, parts: Sequence[Level]) -> Level:
        """Returns one level that has the places of all the parts, in order."""
        values, edges = side_by_side([part.values for part in parts], [part.edges for part in parts])
        return cls(
            pd.concat([part.places for part in parts], ignore_index=True),
            values,
            edges,
            sum((part.moves for part in parts), ()),
        )


def levels_of(study: Study) -> dict[str, Level]:
    """Returns every level that the study has, by name."""
    parts: dict[str, list[Level]] = {}
    for part in _level_parts(study):
        parts.setdefault(part.places.level[0], []).append(part)
    return {level: Level.joined(level_parts) for level, level_parts in parts.items()}


def _level_parts(study: Study) -> Iterator[Level]:
    """Yields the levels in parts, each of the whole or of one object."""
    unit = study.space.unit
    whole = "" if study.complex else next(iter(study.objects))
    if study.has_size:
        yield Level.of(study.whole.column("size")[:, None], level="size", object=whole, measure="radius", unit=unit)
    shapes = (aligned_points(study) - study.model.mean).reshape(len(study.ids), -1) / np.sqrt(len(study.model.mean))
    # Only distances between subjects matter, so there need be no more coordinates than subjects.
    shapes = shapes @ np.linalg.qr(shapes.T).Q
    yield Level.of(shapes[:, None], level="shape", object=whole, measure="rms_distance", unit=unit)
    local_levels = ["point", "displacement"] if study.has_size else ["point"]
    for level in local_levels:
        moves = dict(zip(study.objects, local_moves(study, level == "displacement"), strict=True))
        for name, values in study.by_object(local_values(study, level == "displacement").swapaxes(0, 1)).items():
            shape = study.objects[name].atlas.template
            edges = edges_of(shape) if len(shape.cells) else None
            labels = {
                "object": name,
                "place": range(len(values)),
                "measure": "distance" if edges is None else "outward",
            }
            yield replace(
                Level.of(values.swapaxes(0, 1), edges, level=level, unit=unit, **labels), moves=(moves[name],)
            )
    yield from _value_parts(study)
    for name, item in study.objects.items() if study.has_size else ():
        if np.isfinite(sizes := item.column("enclosed")).all():
            kind = enclosed_name(study.dim)
            power = "²" if study.dim == 2 else "³"
            yield Level.of(sizes[:, None], level=kind, object=name, measure=kind, unit=unit + power)
    if (scores := _asymmetries(study)) is not None:
        yield Level.of(scores[:, None], level="asymmetry", object=whole, measure="procrustes_distance", unit="")
    if study.posture:
        turns = study.measured[list(columns := turn_columns(study))]
        numbers = [int(study.posture.joints[joint, 1]) for joint, _ in columns.values()]
        owners = [list(study.objects)[number] for number in numbers]
        measures = [column.removeprefix(f"{owner}_") for column, owner in zip(columns, owners, strict=True)]
        yield Level.of(
            turns.to_numpy(), level="posture", object=owners, place=numbers, measure=measures, unit="degrees"
        )
    if study.is_medial:
        yield from _medial_parts(study, whole, unit)
    elif study.complex:
        moves = study.complex.table[move_columns(study.dim)]
        for number, name in enumerate(study.objects):
            object_moves = moves.xs(name, level="object").loc[list(study.ids)]
            object_moves = object_moves.assign(scale=100 * object_moves.log_scale).drop(columns="log_scale")
            units = [_unit_of(measure, unit) for measure in object_moves]
            yield Level.of(
                object_moves.to_numpy(),
                level="object",
                object=name,
                place=number,
                measure=object_moves.columns,
                unit=units,
            )


def _value_parts(study: Study) -> Iterator[Level]:
    """Yields each of the stored values, object by object. These levels alone may have gaps."""
    for level, rows in study.values.items():
        unit = study.space.unit if level == WIDTH else ""
        for name, values in study.by_object(rows.T).items():
            shape = study.objects[name].atlas.template
            edges = edges_of(shape) if len(shape.cells) else None
            yield Level.of(
                values.T, edges, level=level, object=name, place=range(len(values)), measure=level, unit=unit
            )


def with_mirror_images(study: Study) -> Study:
    """Returns a study of a bilateral study's subjects as they are, and then of their mirror images."""
    ((name, item),) = study.objects.items()
    assert item.partners is not None
    records = (*item.records, *(replace(record, mirrored=not record.mirrored) for record in item.records))
    both = replace(
        item, points=np.concatenate([item.points, item.partners]), partners=None, records=records, medial=None
    )
    ids = (*study.ids, *(f"{id_}\n(mirrored)" for id_ in study.ids))
    return replace(
        study,
        objects={name: both},
        ids=ids,
        stored_values={},
        covariates=pd.DataFrame(index=list(ids)),
        settings=replace(study.settings, person=None),
    )


def _asymmetries(study: Study) -> FloatArray | None:
    """Returns how far each subject is from its mirror image, or from the other of its pair.

    It is NaN for a subject that has neither, and None if the study has no sides.
    """
    if next(iter(study.objects.values())).partners is not None:
        return lengths(np.subtract(*np.split(mirrored_coordinates(aligned_points(with_mirror_images(study))), 2)))
    rows = study.covariates.loc[list(study.ids)]
    side = next((rows[name] for name in rows if name.casefold() == "side"), None)
    individuals = study.persons
    if study.is_paired:
        individuals = pd.factorize(rows.subject)[0]
    if (
        side is None
        or side.isna().any()
        or side.nunique() != 2
        or (side.groupby(individuals).nunique() < 2).mean() > 0.5
    ):
        return None
    has_both_sides = (side.groupby(individuals).transform("nunique") == 2).to_numpy()
    values = np.full(len(rows), np.nan)
    individuals = pd.factorize(individuals[has_both_sides])[0]
    sides = Sides(
        tangent_coordinates(aligned_points(study)[has_both_sides]), individuals, pd.factorize(side[has_both_sides])[0]
    )
    values[has_both_sides] = lengths(sides.differences)[individuals]
    return values


def _unit_of(measure: str, unit: str) -> str:
    if measure.startswith(("shift", "slide")):
        return unit
    return "degrees" if measure.startswith(("turn", "swing", "angle")) else "%"


def _level_of_nodes(level: str, values: FloatArray, radii: FloatArray, unit: str, **labels: object) -> Level:
    """Returns a level from residues (subjects, nodes, coordinates), whose shifts are in units of these `radii`."""
    moves = move_columns(2 if values.shape[2] in {4, 6} else 3)[:-1]
    measures_by_level = {
        "object": (*moves, "scale"),
        "figure": _FIGURE_MEASURES,
        "atom": (*moves, "width", "angle", "elongation"),
    }
    names = measures_by_level[level]
    nodes = len(radii)
    units = np.array([_unit_of(measure, unit) for measure in names])
    scaled = values * np.select([units == "degrees", units == "%"], [DEGREES, 100], radii[:, None])
    repeated_labels = {
        key: np.repeat(np.broadcast_to(np.array(label), nodes), len(units)) for key, label in labels.items()
    }
    measures, units = np.tile(names, nodes), np.tile(units, nodes)
    return Level.of(scaled.reshape(len(values), -1), level=level, measure=measures, unit=units, **repeated_labels)


def _medial_parts(study: Study, whole: str, unit: str) -> Iterator[Level]:
    """Yields the residues at each scale level of a medial study, and then each object's thickness."""
    hierarchy = study.hierarchy
    for level, name in study.residues[study.ids[0]].values:
        values = np.array([residues[level, name] for residues in study.residues.values()])
        places = range(values.shape[1])
        if level == "complex":
            yield Level.of(100 * values, level=level, object=whole, place=0, measure="scale", unit="%")
        elif level == "object":
            yield _level_of_nodes(
                level, values, hierarchy.arrangement.radii, unit, object=list(study.objects), place=places
            )
        elif level == "figure":
            radii = np.array([figure.atoms.radii.mean() for figure in hierarchy.parents[name].tree.figures[1:]])
            yield _level_of_nodes(level, values, radii, unit, object=name, place=np.add(places, 1))
        elif level == "atom":
            tree = hierarchy.parents[name].tree
            all_measures = _level_of_nodes(level, values, tree.atoms.radii, unit, object=name, place=places)
            applies = np.ones(values.shape[1:], bool)
            applies[:, ELONGATION] = tree.on_border
            yield Level(all_measures.places[applies.ravel()], all_measures.values[:, applies.ravel()])
        else:
            heights = values[..., 0] * hierarchy.parents[name].tree.boundary.radii
            yield Level.of(
                heights,
                hierarchy.parents[name].tree.vertex_neighbours,
                level=level,
                object=name,
                place=places,
                measure="outward",
                unit=unit,
            )
    for name, medial in study.medial_models.items():
        thickness = 2 * medial.atoms.radii
        yield Level.of(
            thickness,
            medial.mean_tree.neighbours,
            level="thickness",
            object=name,
            place=range(thickness.shape[1]),
            measure="thickness",
            unit=unit,
        )
