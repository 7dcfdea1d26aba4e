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
    """Returns the text with its options as the present user would type them."""
    flags = FLAGS.get({})

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups("True")
        if name not in flags:
            return match[0]
        if value == "True":
            return flags[name]
        return flags[name] + " " + value.strip("'")

    return re.sub(r"`([a-z_]+)(?:=([^`]*))?`", flag, text)


def counted(count: int, singular: str, plural: str = "") -> str:
    """Returns the count with its noun, such as "1 subject" or "3 subjects"."""
    plural = plural or singular + "s"
    return f"{count} {singular if count == 1 else plural}"


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def joined(names: Sequence[str]) -> str:
    """Returns all the names as a sentence has them, such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def listed(names: Sequence[str], most: int = 5) -> str:
    """Returns the first `most` names with commas between, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
