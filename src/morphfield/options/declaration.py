"""How an option is declared, checked, and made an argument of a public function."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import wraps
from numbers import Integral
from typing import Any, Literal, ParamSpec, TypeVar, dataclass_transform, get_args

from morphfield.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str | None
    reads: type | Literal["numbers", "scores"] | None  # what a typed value is taken as; by default, as the default is
    many: bool  # it may be repeated, and is a list in Python
    choices: tuple[str, ...]
    least: int | None  # for a whole number
    flags: tuple[str, ...]  # if they are not its name
    required: bool  # on the command line


def option(
    default: Any,
    help: str,
    metavar: str | None = None,
    *,
    reads: type | Literal["numbers", "scores"] | None = None,
    many: bool = False,
    choices: Any = None,
    least: int | None = None,
    flags: tuple[str, ...] = (),
    required: bool = False,
    positional: bool = False,
) -> Any:
    """Returns a field of a group of options. `choices` is a Literal, and a `default` of MISSING must be given."""
    if least is not None:
        reads = int
    required = required or default is MISSING
    declared = Option(help, metavar, reads, many, get_args(choices), least, flags, required)
    return field(default=default, kw_only=not positional, metadata={"option": declared})


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def options(cls: type[T]) -> type[T]:
    """Makes a class a group of options: a dataclass of keyword-only fields.

    scikit-learn needs its parameters to be writable, and to compare and print them itself.
    """
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


def declared(group: Any) -> Iterator[tuple[Any, Option]]:
    """Yields each field of a group that is on the command line too, with its declaration."""
    return ((member, member.metadata["option"]) for member in fields(group) if member.metadata)


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"`{name}` is '{value}'; use one of {', '.join(choices)}")


def task(group: Callable[P, T]) -> Callable[[Callable[[T], R]], Callable[P, R]]:
    """Makes a public function, whose arguments are the fields of `group`, from a function of that group."""

    def decorate(run: Callable[[T], R]) -> Callable[P, R]:
        @wraps(run)
        def function(*positional: P.args, **named: P.kwargs) -> R:
            arguments = group(*positional, **named)
            for member, rule in declared(arguments):
                value = getattr(arguments, member.name)
                if value is None and member.default is None:
                    continue
                if rule.choices:
                    check_choice(member.name, value, rule.choices)
                if rule.least is not None and not (isinstance(value, Integral) and int(value) >= rule.least):
                    raise InputError(f"`{member.name}` is {value}; use a whole number of {rule.least} or more")
            return run(arguments)

        signature = inspect.signature(group).replace(return_annotation=inspect.signature(run).return_annotation)
        vars(function)["__signature__"] = signature
        lines = "".join(f"\n{member.name}\n    {rule.help}" for member, rule in declared(group))
        function.__doc__ = f"{inspect.getdoc(run)}\n\nParameters\n----------{lines}"
        return function

    return decorate
