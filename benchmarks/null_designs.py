"""Designs with no true effect, each of which breaks an assumption of permutation tests.

A design is a table, and a matrix that makes each of its rows from independent real subjects' residuals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class NullDesign:
    table: pd.DataFrame
    mixing: np.ndarray  # (rows, subjects)
    test: str
    adjust: tuple[str, ...] = ()
    equal_spread: bool = True


def groups(sizes: tuple[int, ...], spreads: tuple[float, ...]) -> Callable[[np.random.Generator], NullDesign]:
    table = pd.DataFrame({"group": np.repeat([*"abc"[: len(sizes)]], sizes)})
    return lambda rng: NullDesign(table, np.diag(np.repeat(spreads, sizes)), "group", (), len(set(spreads)) == 1)


def dose(rng: np.random.Generator, grows: bool = True) -> NullDesign:
    doses = rng.lognormal(0, 1, 60)
    return NullDesign(pd.DataFrame({"dose": doses}), np.diag(doses ** (0.5 * grows)), "dose", (), not grows)


def group_by_age(rng: np.random.Generator) -> NullDesign:
    table = pd.DataFrame({"group": np.repeat([*"ab"], [50, 25]), "age": rng.uniform(20, 80, 75)})
    return NullDesign(table, np.diag(np.repeat([1, 1.5], [50, 25])), "group:age", (), True)


def visits(rng: np.random.Generator, fewest: int, most: int) -> NullDesign:
    """Twenty people, each with a shape and a rate of change of their own, and noise at each visit."""
    counts = rng.integers(fewest, most + 1, 20)
    person, time = np.repeat(np.arange(20), counts), np.concatenate(list(map(np.arange, counts))) * 1.0
    table, own = (
        pd.DataFrame({"person": person, "time": time, "group": np.array([*"ab"])[person % 2]}),
        np.eye(20)[person],
    )
    return NullDesign(table, np.hstack([own, 0.2 * time[:, None] * own, 0.2 * np.eye(len(time))]), "group:time")


def confounder(rng: np.random.Generator) -> NullDesign:
    """Age goes with the group, and changes the shape as one more subject's residual does."""
    age = rng.standard_normal(60)
    table = pd.DataFrame({"age": age, "group": np.where(age + rng.standard_normal(60) > 0, "a", "b")})
    return NullDesign(table, np.column_stack([np.eye(60), age]), "group", ("age",))


def pairs(test: str) -> Callable[[np.random.Generator], NullDesign]:
    person = np.arange(60) // 2
    table = pd.DataFrame({"person": person, "side": [*"lr" * 30], "group": np.array([*"ab"])[person % 2]})
    return lambda rng: NullDesign(table, np.hstack([np.eye(60), np.eye(30)[person]]), test)


NULL_DESIGNS = {
    "60 against 20 with 1.5 times the spread": groups((60, 20), (1, 1.5)),
    "a log-normal dose, with spread that grows": dose,
    "group:time, 4 visits, own rates": partial(visits, fewest=4, most=4),
    "the same with 2 to 6 visits": partial(visits, fewest=2, most=6),
    "5 against 5": groups((5, 5), (1, 1)),
    "40, 25 and 15 with unequal spread": groups((40, 25, 15), (1, 1.25, 1.5)),
    "group:age with unequal spread": group_by_age,
    "30 against 30": groups((30, 30), (1, 1)),
    "an adjusted confounder": confounder,
    "pairs": pairs("side"),
    "whole people": pairs("group"),
    "an interaction in pairs": pairs("group:side"),
    "60 against 20": groups((60, 20), (1, 1)),
    "a log-normal dose": partial(dose, grows=False),
}
