"""The one way that a source becomes a subject."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from morphfield.cohort.norms import Norm
from morphfield.cohort.reading import checked_image, grey_image, grid_coordinates, read_item
from morphfield.cohort.segment_names import with_name_checked
from morphfield.cohort.source import Source
from morphfield.cohort.spaces import in_space
from morphfield.cohort.units import ScaleRule
from morphfield.correspondence.semilandmarks import Semilandmarks
from morphfield.errors import Absent, InputError, NotASubject
from morphfield.geometry.volume import Volume
from morphfield.grooming.foreground import check_merged, foreground
from morphfield.grooming.groom import groom
from morphfield.grooming.groomed import Finding, Groomed, GroomingSettings
from morphfield.grooming.jumps import Jumps
from morphfield.grooming.slices import thick_axis
from morphfield.grooming.subject import FSL, Y_UP, Coordinates, Excluded, Subject
from morphfield.grooming.tracings import Tracing
from morphfield.grooming.tunnels import with_genus
from morphfield.imaging.features import SubjectImage
from morphfield.imaging.jets import check_rectangular
from morphfield.io.formats import Data
from morphfield.io.instances import Instance
from morphfield.io.segments import Segments
from morphfield.medial.tree import FigureTree
from morphfield.regions.region import Region

# The share of a shape's points that may lie beyond its image's edge.
MOST_OUTSIDE = 0.02
DAMAGED = "damaged"
"""In place of an image that crashed its reader."""


@dataclass(frozen=True)
class Rules:
    """How every source of a cohort or a study is made into a subject."""

    groomings: dict[str, GroomingSettings]  # by object
    scale: ScaleRule = field(default_factory=ScaleRule)
    images: bool = False  # whether each subject should have one
    norms: dict[str, Norm] | None = None  # None until the cohort has been seen
    regions: Mapping[str, Region] = field(default_factory=dict)  # by object
    semilandmarks: Mapping[str, Semilandmarks] = field(default_factory=dict)  # likewise
    keep_slices: bool = False
    resample: bool = False  # traced curves, even though the points are given
    space: str = ""  # into which subjects in the other of LPS and RAS are brought


def prepare(source: Source, rules: Rules) -> Subject | Excluded:
    """Returns the source read and groomed, or the reason why it cannot be used.

    A subject is of use only with all of its objects. An error in the options or the table is raised.
    """
    files: dict[str, str] = {}
    where = ""
    other_side = False
    items: dict[str, _Item] = {}
    read: dict[str, tuple[Groomed, Coordinates]] = {}

    def named(name: str, is_shared: bool) -> str:
        return ", ".join(filter(None, [name if len(rules.groomings) > 1 else "", "" if is_shared else files[name]]))

    try:
        shared = None if isinstance(source.item, Mapping) else read_item(source.item)
        for name, settings in rules.groomings.items():
            item = source.item if shared else source.item.get(name)
            files[name] = replace(source, item=item).file
            where = named(name, bool(shared))
            try:
                if item is None:
                    raise Absent("there is no file for it; complete the table")
                data, coordinates = shared or read_item(item)
                items[name] = _Item.of(data, coordinates, settings, source.side)
            except Absent as absent:
                # What is missing is what `partial` is to find, from the other side or the other objects.
                if settings.fragment and source.side is not None and item is not None:
                    items[name] = _Item.of(data, coordinates, settings, 1 - source.side)
                    other_side = True
                elif not settings.fragment or (name == list(rules.groomings)[-1] and not items):
                    raise absent
        jumps = Jumps.of(
            [
                _mask_of(object_item.data, object_item.settings)
                for object_item in items.values()
                if _is_stack(object_item.data)
            ]
        )
        for name, object_item in items.items():
            where = named(name, bool(shared))
            groomed = replace(
                _groomed(object_item.data, object_item.settings, jumps), segment_name=object_item.segment_name
            )
            if isinstance(source.item, Instance) and source.item.enclosed is not None:
                groomed = replace(groomed, enclosed=source.item.enclosed)
            for note in object_item.coordinates.notes:
                groomed = groomed.noting(Finding(note, repaired=False))
            read[name] = groomed, replace(object_item.coordinates, notes=())
    except InputError as error:
        excluded = source.excluded(f"{where}: {error}" if where else str(error))
        return replace(excluded, status="passed over") if isinstance(error, NotASubject) else excluded
    units = {name: _with_its_row(source, rules, coordinates) for name, (_, coordinates) in read.items()}
    objects = {
        name: groomed.scaled(units[name].scale) if units[name].scaled else groomed
        for name, (groomed, _) in read.items()
    }
    subject = Subject(source.id, source.name, files, objects, next(iter(units.values())), source.mirrored)
    subject = replace(subject, is_other_side=other_side, largest_jump=jumps.largest if jumps else None)
    subject = replace(subject, is_instance=isinstance(source.item, Instance))
    subject = _with_image(subject, source.image) if rules.images else subject
    return subject if rules.norms is None else conformed(rules, subject)


def prepare_image(source: Source, rules: Rules, dim: int) -> tuple[Volume, Coordinates] | Excluded:
    """Reads a source that is an image to segment. It comes in the study's unit and space, as a shape would."""
    coordinates = _with_its_row(source, rules, grid_coordinates(source.item))
    # FSL's space has the directions of RAS.
    space = {"RAS": "RAS", FSL: "RAS", Y_UP: Y_UP}.get(rules.space, coordinates.space)
    coordinates = replace(coordinates, space=space, notes=())
    try:
        return checked_image(source.item, coordinates, dim), coordinates
    except InputError as error:
        return source.excluded(str(error))


def _with_its_row(source: Source, rules: Rules, coordinates: Coordinates) -> Coordinates:
    """Returns the coordinates with any scale from the table, and raises what is wrong with the subject's row."""
    if source.lacks_side:
        raise InputError(source.lacks_side)
    return rules.scale.applied(source, coordinates)


def conformed(rules: Rules, subject: Subject) -> Subject | Excluded:
    """Returns the subject cut to its regions and made like the norms, or the reason why it cannot be.

    This is the last step of `prepare`, which a build takes once it knows what is usual.
    """
    subject = in_space(rules.space, subject)
    objects = {}
    for name, norm in (rules.norms or {}).items():
        if name not in subject.objects:
            continue
        try:
            groomed = subject.objects[name]
            if (region := rules.regions.get(name)) and not rules.groomings[name].fragment:
                # The template has been cut too, so it cannot say what the whole should be like.
                groomed = region.cut_from(with_genus(norm.genus, groomed), subject.coordinates.unit != "px")
            repaired = norm.applied(groomed, rules.groomings[name])
            kept = {key: getattr(groomed, key) for key in ("cut_signs", "neighbours", "region_share", "segment_name")}
            if rules.groomings[name].instances:
                kept["enclosed"] = groomed.enclosed
            groomed = with_name_checked(rules.groomings[name].segment_name, replace(repaired, **kept))
            if name in rules.semilandmarks and not rules.groomings[name].fragment:
                groomed = rules.semilandmarks[name].slid(groomed)
        except InputError as error:
            prefix = f"{name}: " if len(subject.objects) > 1 else ""
            return subject.excluded(prefix + str(error))
        objects[name] = groomed
    return replace(subject, objects=objects)


@dataclass(frozen=True)
class _Item:
    """What holds one object, and the settings that find it there."""

    data: Data
    coordinates: Coordinates
    settings: GroomingSettings
    segment_name: str = ""  # what the file calls the values that chose it

    @classmethod
    def of(cls, data: Data, coordinates: Coordinates, settings: GroomingSettings, side: int | None) -> "_Item":
        """Returns the item for one object, or for one `side` of a pair. Raises `Absent` if the data lacks it."""
        if side is not None:
            settings = replace(settings, labels=(settings.labels[side],))
        labels = settings.labels
        if isinstance(data, Segments):
            check_merged([name for name, _, _ in data.segments if not labels], settings)
            is_by_value = bool(labels) and all(isinstance(label, int) for label in labels)
            name = " + ".join(name for name, _, _ in data.chosen(labels)) if is_by_value else ""
            return cls(data.mask(labels), coordinates.noting(data.doubt(labels)), replace(settings, labels=()), name)
        if labels and not isinstance(data, Volume | Tracing):
            raise InputError("it is not a label image, so `label` and `pair` do not apply; leave them out")
        if settings.fragment and labels and isinstance(data, Volume):
            foreground(data.values, settings)
        return cls(data, coordinates, settings)


def _is_stack(data: Data) -> TypeGuard[Volume]:
    return isinstance(data, Volume) and thick_axis(data) is not None


def _mask_of(image: Volume, settings: GroomingSettings) -> Volume:
    labels = [label for label in settings.labels if isinstance(label, int)]
    return replace(image, values=np.isin(image.values, labels) if labels else image.values > 0.5)


def _groomed(data: Data, settings: GroomingSettings, jumps: Jumps | None) -> Groomed:
    """Returns the data groomed, after any thick slices that jumped have been put back."""
    if isinstance(data, FigureTree):
        return replace(groom(data.boundary.mesh, settings), figures=data)
    assert not isinstance(data, Segments)
    if jumps and settings.jump_limit is not None and _is_stack(data):
        shifts = jumps.shifts(settings.jump_limit)
        if shifts.any():
            return groom(jumps.put_right(data, shifts), settings).noting(jumps.finding(shifts))
    return groom(data, settings)


def _with_image(subject: Subject, item: Any) -> Subject:
    """Returns the subject with its image. If that is missing or unusable, it gets a note and is matched by shape."""
    fault = "has no image" if item is None else "its image is damaged"
    try:
        if item is not None and not isinstance(item, str):
            image = checked_image(item, subject.coordinates, subject.dim)
            check_rectangular(image)
            indices = image.to_indices(
                np.vstack([shape.points[:: len(shape.points) // 1000 + 1] for shape in subject.shapes.values()])
            )
            outside = ((indices < -1) | (indices > image.values.shape)).any(axis=1).mean()
            if outside > MOST_OUTSIDE:
                raise InputError(
                    f"it does not cover the shape, {outside:.0%} of which lies outside it; check their spaces"
                )
            pixel = float(abs(np.linalg.det(image.axes)) ** (1 / subject.dim))
            read = partial(grey_image, item, subject.dim, subject.coordinates.scale, subject.coordinates.space)
            return replace(subject, image=SubjectImage(read, pixel))
    except InputError as error:
        file_name = f" {item.name}" if isinstance(item, Path) else ""
        fault = f"its image{file_name} was not used: {error}"
    noted = subject.changed(
        lambda _, groomed: groomed.noting(Finding(f"{fault}; matched by shape alone", repaired=False))
    )
    return replace(noted, image_fault=fault)
