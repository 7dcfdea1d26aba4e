"""Declared options as click's parameters."""

from collections.abc import Iterator
from dataclasses import MISSING
from pathlib import Path
from typing import Any

import click

from morphfield.options.declaration import declared


def _numbers(_context: click.Context, _option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"'{text}'; use numbers with commas between, such as 2,0.5,1") from None


def _scores(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | Path | None:
    is_file = text and (Path(text).is_file() or Path(text).suffix[1:].isalpha())
    return Path(text) if text and is_file else _numbers(context, option, text)


def _none_if_empty(_context: click.Context, _option: click.Parameter, values: tuple[Any, ...]) -> Any:
    return values or None


def parameters(group: type) -> Iterator[click.Parameter]:
    for each, rule in declared(group):
        shared: dict[str, Any] = {"metavar": rule.metavar, "required": rule.required}
        if isinstance(rule.reads, str):
            shared["callback"] = {"numbers": _numbers, "scores": _scores}[rule.reads]
        elif rule.choices:
            shared["type"] = click.Choice(rule.choices)
        else:
            shared["type"] = click.Path(path_type=Path, readable=False) if rule.reads is Path else rule.reads
        if not each.kw_only and not rule.flags:
            yield click.Argument([each.name], nargs=-1 if rule.many else 1, **shared)
            continue
        if each.default is False:
            shared["is_flag"] = True
        elif rule.many and each.default is None:
            shared["callback"] = _none_if_empty
        elif each.default not in (None, (), MISSING):
            shared |= {"default": each.default, "show_default": True}
        flags = rule.flags or ["--" + each.name.replace("_", "-")]
        yield click.Option([*flags, each.name], help=rule.help, multiple=rule.many, **shared)
