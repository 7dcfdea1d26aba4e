"""Giving pixels their length. Subjects are scaled as they come in, and their files are written in their own units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from morphfield.cohort.source import Source
from morphfield.errors import InputError
from morphfield.grooming.subject import UNKNOWN_UNIT, Coordinates, Subject
from morphfield.wording import listed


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
