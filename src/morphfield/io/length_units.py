"""Units of length, as file formats spell them."""

_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "mm": 1.0, "um": 1e-3, "µm": 1e-3, "μm": 1e-3, "nm": 1e-6}
_MILLIMETRES |= {
    "meter": 1000.0,
    "micron": 1e-3,
    "micrometer": 1e-3,
    "millimeter": 1.0,
    "centimeter": 10.0,
    "inch": 25.4,
}


def millimetres_in(unit: str) -> float:
    """A unit that is not stated, or not known, is taken to be the millimetre."""
    return _MILLIMETRES.get(unit.strip().lower().removesuffix("s").replace("metre", "meter"), 1.0)
