"""How numerical code asks for per-subject work without knowing where it runs or who watches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Map(Protocol):
    """Like the built-in `map`, in order, with a name for the stage so that progress can be shown."""

    def __call__(self, stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]: ...


def labelled(map_: Map, label: str) -> Map:
    """With the label after the name of every stage."""

    def mapped(stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
        return map_(f"{stage} ({label})", function, *columns)

    return mapped


def serial_map(stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
    return [function(*row) for row in zip(*columns, strict=True)]
