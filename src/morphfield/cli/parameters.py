"""Declared options as click's parameters."""

from collections.abc import Iterator
from dataclasses import MISSING
from pathlib import Path
from typing import Any

import click

from morphfield.options.declaration import declared


def _numbers(_context: click.Context, _option: click.Parameter, text: str | None) -> list[float] | None:
    """Returns the numbers in a text that has commas between them."""
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"'{text}'; use numbers with commas between, such as 2,0.5,1") from None


def _scores(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | Path | None:
    """Returns a path if the text names a file, and otherwise the numbers in it."""
    is_file = text and (Path(text).is_file() or Path(text).suffix[1:].isalpha())
    return Path(text) if text and is_file else _numbers(context, option, text)


def _none_if_empty(_context: click.Context, _option: click.Parameter, values: tuple[Any, ...]) -> Any:
    return values or None


def parameters(group: type) -> Iterator[click.Parameter]:
    """Yields an argument or an option for each field of the group that is on the command line."""
    for field, rule in declared(group):
        keywords: dict[str, Any] = {"metavar": rule.metavar, "required": rule.required}
        if isinstance(rule.reads, str):
            keywords["callback"] = {"numbers": _numbers, "scores": _scores}[rule.reads]
        elif rule.choices:
            keywords["type"] = click.Choice(rule.choices)
        else:
            keywords["type"] = click.Path(path_type=Path, readable=False) if rule.reads is Path else rule.reads
        if not field.kw_only and not rule.flags:
            yield click.Argument([field.name], nargs=-1 if rule.many else 1, **keywords)
            continue
        if field.default is False:
            keywords["is_flag"] = True
        elif rule.many and field.default is None:
            keywords["callback"] = _none_if_empty
        elif field.default not in (None, (), MISSING):
            keywords |= {"default": field.default, "show_default": True}
        flags = rule.flags or ["--" + field.name.replace("_", "-")]
        yield click.Option([*flags, field.name], help=rule.help, multiple=rule.many, **keywords)
