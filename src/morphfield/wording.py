"""What messages share."""

from __future__ import annotations

import logging
from collections.abc import Sequence

log = logging.getLogger("morphfield")


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
