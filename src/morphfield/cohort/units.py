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
    inherited: bool = False  # the scale is a study's, and is only for subjects that have none of their own
    needed: bool = False  # pixels of unknown length will not do

    def applied(self, source: Source, own: Coordinates) -> Coordinates:
        if own.has_length:
            if (source.scale or source.lacks_scale) and not self.inherited:
                raise InputError(f"{source.name} already gives its own scale; leave out `scale`, or that subject")
            return own
        if source.lacks_scale:
            raise InputError(source.lacks_scale)
        if source.scale:
            return replace(own, unit="mm", scale=source.scale, scaled=True)
        if self.needed and own.unit == "px":
            raise InputError(f"{source.name} is in pixels and the study is not; give `scale`")
        return own


def shared_coordinates(subjects: Sequence[Subject]) -> Coordinates:
    """What holds for all. Pixels of unknown length cannot stand beside known lengths."""
    pixels = [subject.name for subject in subjects if subject.coordinates.unit == "px"]
    if pixels and (others := [subject.name for subject in subjects if subject.coordinates.has_length]):
        raise InputError(
            f"only some subjects have a scale: {listed(others, 2)} has one, and {listed(pixels, 2)} is in pixels; "
            "give a scale to all of them, or build each kind apart"
        )
    units, spaces = {each.coordinates.unit for each in subjects}, {each.coordinates.space for each in subjects}
    unit = min(units) if len(units) == 1 else "px" if pixels else UNKNOWN_UNIT
    return Coordinates(
        unit, min(spaces) if len(spaces) == 1 else "", y_down=any(s.coordinates.y_down for s in subjects)
    )


def with_one_scale(subjects: Sequence[Subject]) -> list[Subject]:
    """Where only some pictures have a scale, all go back to pixels, and size is not used."""
    pixels = [subject.name for subject in subjects if subject.coordinates.unit == "px"]
    lengths = [subject.coordinates for subject in subjects if subject.coordinates.has_length]
    if not (pixels and lengths and all(own.scaled and own.space == Y_UP for own in lengths)):
        return list(subjects)
    log.warning(
        "%s has no scale and others have, so the model is of shape alone, and sizes are in pixels", listed(pixels, 2)
    )

    def in_pixels(subject: Subject) -> Subject:
        own, image = subject.coordinates, subject.image
        image = image and SubjectImage(partial(_unscaled, image.read, own.scale), image.pixel / own.scale)
        subject = subject.changed(lambda _, groomed: groomed.scaled(1 / own.scale))
        return replace(subject, coordinates=replace(own, unit="px", scale=1.0, scaled=False), image=image)

    return list(map(in_pixels, subjects))


def _unscaled(read: Callable[[], Volume], scale: float) -> Volume:
    return read().scaled(1 / scale)
