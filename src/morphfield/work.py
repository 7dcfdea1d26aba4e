"""How numerical code asks for per-subject work without knowing where it runs or who watches."""

import atexit
import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from morphfield.errors import Crashed

T = TypeVar("T")


class Map(Protocol):
    """Like the built-in `map`, in order, with a name for the stage so that progress can be shown."""

    def __call__(self, stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]: ...


def serial_map(stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
    return [function(*row) for row in zip(*columns, strict=True)]


@dataclass(frozen=True)
class _Labelled:
    map_: Map
    label: str

    def __call__(self, stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
        return self.map_(f"{stage} ({self.label})", function, *columns)


def labelled(map_: Map, label: str) -> Map:
    """Returns a map that puts the label after the name of every stage."""
    return _Labelled(map_, label)


@dataclass(frozen=True)
class _OfSubjects:
    map_: Map
    numbers: Sequence[int]

    def __call__(self, stage: str, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
        try:
            return self.map_(stage, function, *columns)
        except Crashed as crash:
            crash.subject = self.numbers[crash.row] if len(columns[0]) == len(self.numbers) else None
            raise


def among(map_: Map, numbers: Sequence[int]) -> Map:
    """Returns a map for stages whose rows are these subjects, so that a crash names its subject. It may be nested."""
    if isinstance(map_, _OfSubjects):
        return _OfSubjects(map_.map_, [map_.numbers[k] for k in numbers])
    return _OfSubjects(map_, numbers)


def map_some(map_: Map, stage: str, function: Callable[..., T], subjects: Sequence[Any], numbers: list[int]) -> list[T]:
    """Returns the results of the function for the subjects with these numbers."""
    return among(map_, numbers)(stage, function, [subjects[k] for k in numbers])


def collect_garbage_rarely() -> None:
    """Makes the garbage collector run less often, and not at exit.

    Imports make many objects and no garbage; searching them all, now and at the end, is a tenth of a short run.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
