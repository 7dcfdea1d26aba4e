"""Units of length, as file formats spell them."""

from dataclasses import replace

from morphfield.grooming.subject import UNKNOWN_UNIT, Coordinates

_MILLIMETRES = {"m": 1000.0, "dm": 100.0, "cm": 10.0, "mm": 1.0, "um": 1e-3, "μm": 1e-3, "nm": 1e-6, "pm": 1e-9}
_MILLIMETRES |= {"meter": 1000.0, "centimeter": 10.0, "millimeter": 1.0, "micrometer": 1e-3, "nanometer": 1e-6}
_MILLIMETRES |= {"micron": 1e-3, "μ": 1e-3, "å": 1e-7, "angstrom": 1e-7, "in": 25.4, "inch": 25.4, "inche": 25.4}


def millimetres_in(unit: str) -> float | None:
    """Returns the length of a unit, or None if it is not known."""
    # Case folding also turns the micro sign into a mu, and the ångström sign into a letter.
    return _MILLIMETRES.get(unit.strip().casefold().removesuffix("s").replace("metre", "meter"))


def in_unknown_unit(coordinates: Coordinates, unit: str) -> Coordinates:
    """Returns the coordinates of a file whose `unit` has no known length, with a note of that."""
    noted = coordinates.noting(f"states the unit '{unit[:40]}', which is not a known length; give one with `scale`")
    return replace(noted, unit=UNKNOWN_UNIT)


def with_unit(coordinates: Coordinates, unit: str) -> Coordinates:
    """Returns the coordinates of points whose file states this unit."""
    if (scale := millimetres_in(unit)) is None:
        return in_unknown_unit(coordinates, unit)
    return replace(coordinates, unit="mm", scale=scale, scaled=scale != 1)
