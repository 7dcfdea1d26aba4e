"""A complex's posture, as entries of model.h5."""

from dataclasses import asdict

from morphfield.io.hdf5 import Entries
from morphfield.models.posture import Posture


def posture_entries(posture: Posture | None) -> Entries:
    """Returns what a complex's posture adds to its entries."""
    return {"posture": posture and asdict(posture)}


def stored_posture(entries: Entries) -> Posture | None:
    """Returns the posture among a complex's entries, if it has one."""
    return Posture(**entries["posture"]) if "posture" in entries else None
