"""Giving pixels their length. Subjects are scaled as they come in, and their files are written in their own units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from morphfield.cohort.source import Source
from morphfield.errors import InputError
from morphfield.geometry.volume import Volume
from morphfield.grooming.subject import UNKNOWN_UNIT, Y_UP, Coordinates, Subject
from morphfield.imaging.features import SubjectImage
from morphfield.wording import listed, log


@dataclass(frozen=True)
class ScaleRule:
    """How a cohort treats a subject's scale, or its lack of one."""

    inherited: bool = False  # the scale is a study's, and is only for subjects that have none of their own
    needed: bool = False  # pixels of unknown length will not do

    def applied(self, source: Source, coordinates: Coordinates) -> Coordinates:
        """Returns the coordinates with the source's scale, or raises InputError if it lacks one or has two."""
        if coordinates.has_length:
            if (source.scale or source.lacks_scale) and not self.inherited:
                raise InputError(f"{source.name} already gives its own scale; leave out `scale`, or that subject")
            return coordinates
        if source.lacks_scale:
            raise InputError(source.lacks_scale)
        if source.scale:
            return replace(coordinates, unit="mm", scale=source.scale, scaled=True)
        if self.needed and coordinates.unit == "px":
            raise InputError(f"{source.name} is in pixels and the study is not; give `scale`")
        return coordinates


def shared_coordinates(subjects: Sequence[Subject]) -> Coordinates:
    """Returns the coordinates that hold for all. Pixels of unknown length cannot stand beside known lengths."""
    pixels = [subject.name for subject in subjects if subject.coordinates.unit == "px"]
    if pixels and (others := [subject.name for subject in subjects if subject.coordinates.has_length]):
        raise InputError(
            f"only some subjects have a scale: {listed(others, 2)} has one, and {listed(pixels, 2)} is in pixels; "
            "give a scale to all of them, or build each kind apart"
        )
    units = {subject.coordinates.unit for subject in subjects}
    spaces = {subject.coordinates.space for subject in subjects}
    if len(units) == 1:
        unit = min(units)
    elif pixels:
        unit = "px"
    else:
        unit = UNKNOWN_UNIT
    return Coordinates(
        unit, min(spaces) if len(spaces) == 1 else "", y_down=any(subject.coordinates.y_down for subject in subjects)
    )


def with_one_scale(subjects: Sequence[Subject]) -> list[Subject]:
    """Returns the subjects, all back in pixels if only some of their pictures have a scale. Size is then not used."""
    pixels = [subject.name for subject in subjects if subject.coordinates.unit == "px"]
    with_length = [subject.coordinates for subject in subjects if subject.coordinates.has_length]
    if not (
        pixels and with_length and all(coordinates.scaled and coordinates.space == Y_UP for coordinates in with_length)
    ):
        return list(subjects)
    log.warning(
        "%s has no scale and others have, so the model is of shape alone, and sizes are in pixels", listed(pixels, 2)
    )

    def in_pixels(subject: Subject) -> Subject:
        """Returns the subject and its image with their scale undone."""
        coordinates, image = subject.coordinates, subject.image
        if image is not None:
            image = SubjectImage(partial(_unscaled, image.read, coordinates.scale), image.pixel / coordinates.scale)
        subject = subject.changed(lambda _, groomed: groomed.scaled(1 / coordinates.scale))
        return replace(subject, coordinates=replace(coordinates, unit="px", scale=1.0, scaled=False), image=image)

    return list(map(in_pixels, subjects))


def _unscaled(read: Callable[[], Volume], scale: float) -> Volume:
    """Reads an image, and returns it in pixels again."""
    return read().scaled(1 / scale)
