"""How numerical code asks for per-subject work without knowing where it runs or who watches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")


class Map(Protocol):
    """Like the built-in `map`, in order, with a name for the stage so that progress can be shown."""

    def __call__(self, stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]: ...


@dataclass(frozen=True)
class Starred(Generic[T]):
    """A function that takes its arguments as one tuple."""

    function: Callable[..., T]

    def __call__(self, arguments: tuple[Any, ...]) -> T:
        return self.function(*arguments)


def labelled(map_: Map, label: str) -> Map:
    """With the label after the name of every stage."""

    def mapped(stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
        return map_(f"{stage} ({label})", function, *columns)

    return mapped


def serial_map(stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
    return [function(*row) for row in zip(*columns, strict=True)]
