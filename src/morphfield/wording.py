"""What messages share.

A message names an option in backticks, as Python has it: `keep_size=True`. The command line spells that as its flag.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar

log = logging.getLogger("morphfield")
FLAGS: ContextVar[Mapping[str, str]] = ContextVar("flags")
"""While a command runs: each option's flag, by its name in Python."""


def spelled(text: str) -> str:
    """With its options as the present user would type them."""
    flags = FLAGS.get({})

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups("True")
        return match[0] if name not in flags else flags[name] + (value != "True") * (" " + value.strip("'"))

    return re.sub(r"`([a-z_]+)(?:=([^`]*))?`", flag, text)


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
