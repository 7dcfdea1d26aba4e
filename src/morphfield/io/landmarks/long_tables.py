"""Tables with a row for each point: which column names the subject, which the point, and in what order they are."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby

from morphfield.errors import InputError

_OF_A_LANDMARK = re.compile(r"(?i)(landmark|lmk?)([\W_]?(id|name|label|no|nr|num|number))?")
_OF_A_POINT = re.compile(r"(?i)landmark|coord|point|vertex|node|marker|fiducial|^(lmk?|pt|index|order|[intk])([\W_]|$)")
_OF_A_SUBJECT = re.compile(
    r"(?i)specimen|subject|individual|sample|patient|animal|shape|outline|object|image|file|(^|[\W_])id$"
)
_OF_A_PART = re.compile(r"(?i)curve|part(?!ic)|segment|region|side|type|desc")
_OF_EITHER = re.compile(r"(?i)name|label")
_NUMBERED = re.compile(r"(\D*)(\d{1,9})")
FEWEST_POINTS = 3


@dataclass(frozen=True)
class Roles:
    """The subject and the point that each row of a table belongs to."""

    subjects: list[str]  # for each row; all empty if the table is of one subject
    points: list[str] | None  # the name of each row's point, if a column has them
    are_landmarks: bool  # as that column's header says

    @classmethod
    def of(cls, columns: Mapping[str, Sequence[str]], count: int) -> Roles:
        """Returns the roles that are inferred from the `count` cells of each column that is not a coordinate."""
        varying = {name: list(cells) for name, cells in columns.items() if len(set(cells)) > 1}
        points = sorted(filter(_names_points, varying), key=lambda name: not _OF_A_LANDMARK.fullmatch(name))
        groups = [name for name, cells in varying.items() if name not in points and _makes_groups(name, cells)]
        subjects = _subjects({name: varying[name] for name in groups}, {name: varying[name] for name in points})
        only = (list(cells) for name, cells in columns.items() if name.casefold() == "id" and name not in varying)
        subjects = subjects or next(only, [""] * count)
        # Any column may name the points, if each subject has the same ones.
        points += [name for name in varying if _OF_EITHER.search(name) or name.casefold() == "id"]
        points += [name for name in groups if _is_a_grid(subjects, varying[name])]
        if points and _OF_A_LANDMARK.fullmatch(points[0]):
            return cls(subjects, varying[points[0]], True)
        named = (varying[name] for name in points if all(varying[name]) and _are_crossed(subjects, varying[name]))
        return cls(subjects, next(named, None), False)


def _names_points(name: str) -> bool:
    """Returns whether a column's header suggests that it names or numbers points."""
    return bool(_OF_A_POINT.search(name)) and not re.search("(?i)time", name)


def _makes_groups(name: str, cells: Sequence[str]) -> bool:
    """Returns whether a column could name subjects: its values recur enough, and its header names no part of one."""
    sizes = sorted(Counter(cells).values())
    return sizes[len(sizes) // 2] >= FEWEST_POINTS and not _OF_A_PART.search(name)


def _are_crossed(first: Sequence[str], second: Sequence[str]) -> bool:
    """Returns whether a row's cells in these two columns tell it from every other row."""
    return len(set(zip(first, second, strict=True))) == len(first)


def _is_a_grid(first: Sequence[str], second: Sequence[str]) -> bool:
    """Returns whether nearly every pair of the two columns' values occurs, and none twice."""
    return _are_crossed(first, second) and len(first) > 0.9 * len(set(first)) * len(set(second))


def _subjects(groups: Mapping[str, list[str]], points: Mapping[str, list[str]]) -> list[str] | None:
    """Returns each row's subject, from the columns that make groups and those that name points, or else None."""
    named = [name for name in groups if _OF_A_SUBJECT.search(name)]
    for first, second in combinations(named or ([] if points else groups), 2):
        if _is_a_grid(groups[first], groups[second]):
            # Beside a word such as specimen, a bare id is that of the point.
            if len(rest := [name for name in (first, second) if name.casefold() != "id"]) == 1:
                return groups[rest[0]]
            raise InputError(
                f"either '{first}' or '{second}' could name the subjects; call that column 'id', and the other "
                "'landmark', or 'point' for outlines"
            )
    if named:
        # Objects may be numbered within each image.
        cells, *others = sorted((groups[name] for name in named), key=lambda column: -len(set(column)))
        for outer in others:
            if len(set(zip(outer, cells, strict=True))) > len(set(cells)):
                cells = list(map("{}_{}".format, outer, cells))
        return cells
    if crossed := [
        cells for cells in groups.values() if any(_is_repeated(cells, point_names) for point_names in points.values())
    ]:
        return min(crossed, key=lambda cells: len(set(cells)))
    in_runs = [
        cells
        for cells in groups.values()
        if len(list(groupby(cells))) == len(set(cells)) > 2 and not cells[0].isdigit()
    ]
    return max(in_runs, key=lambda cells: len(set(cells)), default=None)


def _is_repeated(subjects: Sequence[str], points: Sequence[str]) -> bool:
    """Returns whether the points' names start again with each of these subjects."""
    return len(set(points)) < len(points) and _are_crossed(subjects, points)


def are_numbered(names: Sequence[str]) -> bool:
    """Returns whether the names differ only by a number at their end."""
    matches = [_NUMBERED.fullmatch(name) for name in names]
    return all(matches) and len({match[1].casefold() for match in matches if match}) == 1


def in_users_order(lists: Sequence[Sequence[str]]) -> list[str]:
    """Returns all names: by their numbers, or else as most of the fullest subjects list them."""
    fullest = max(map(len, lists))
    usual = Counter(tuple(subject_names) for subject_names in lists if len(subject_names) == fullest).most_common(1)[0][
        0
    ]
    names = list(dict.fromkeys([*usual, *(name for subject_names in lists for name in subject_names)]))
    return sorted(names, key=lambda name: int(re.sub(r"\D", "", name))) if are_numbered(names) else names
