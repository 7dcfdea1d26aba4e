"""Which labels make which objects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from morphfield.errors import InputError
from morphfield.grooming.groomed import GroomingSettings
from morphfield.io.ids import id_key
from morphfield.options.groups import Labels
from morphfield.wording import listed

MOST_OBJECTS = 40


def parse_objects(label: Labels, pair: Labels, with_files: Sequence[str] = ()) -> dict[str, tuple[int | str, ...]]:
    """Returns each object's name and labels. `with_files` names the objects that have files of their own."""
    labelled, paired = _named_labels("`label`", label), _named_labels("`pair`", pair)
    if labelled and paired:
        raise InputError("`pair` makes two rows of each subject and `label` one; use one or the other")
    if is_each(label):
        return {"shape": ()}
    option = "`pair`" if paired else "`label`"
    named = labelled + paired
    if any(len(set(labels)) != 2 or len(labels) != 2 for _, labels in paired):
        raise InputError("`pair` takes the left and the right label of one structure, such as hippocampus=20,21")
    if with_files and all(
        not name and id_key(",".join(map(str, labels))) in map(id_key, with_files) for name, labels in named
    ):
        # The labels chose files, by their names.
        named = []
    if with_files and len(named) == 1 and not named[0][0]:
        return dict.fromkeys(with_files, named[0][1])
    names = [name or ("shape" if len(named) == 1 else "_".join(map(str, labels))) for name, labels in named]
    if repeated := [name for name in names if sum(id_key(name) == id_key(other) for other in names) > 1]:
        raise InputError(f"{option} names two objects '{repeated[0]}'; rename one, or join their labels with commas")
    objects = {name: labels for name, (_, labels) in zip(names, named, strict=True)}
    if with_files and (unknown := [name for name in names if name not in with_files]):
        raise InputError(
            f"{option} names '{unknown[0]}', but the objects are {listed(with_files, 30)}; use those names"
        )
    for (name, labels), (other, other_labels) in combinations(() if with_files else objects.items(), 2):
        if shared := set(labels) & set(other_labels):
            raise InputError(f"label {min(map(str, shared))} is in both {name} and {other}; give it to one of them")
    if len(with_files or objects) > MOST_OBJECTS:
        raise InputError(
            f"there are {len(with_files or objects)} objects and the limit is {MOST_OBJECTS}; build several studies"
        )
    return {name: objects.get(name, ()) for name in with_files or names or ["shape"]}


def is_all(labels: tuple[int | str, ...]) -> bool:
    """Returns whether the labels are just the word "all"."""
    return [str(label).casefold() for label in labels] == ["all"]


def is_each(label: Labels) -> bool:
    """Returns whether the option is the word "each", and refuses that word among other labels."""
    named = _named_labels("`label`", label)
    words = [str(part).casefold() for _, labels in named for part in labels]
    if "each" in words and (len(words) > 1 or named[0][0]):
        raise InputError("`label='each'` stands alone; to choose among the instances, use `where` or `exclude`")
    return "each" in words


def groomings_like(
    study: dict[str, GroomingSettings], label: Labels, with_files: Sequence[str]
) -> dict[str, GroomingSettings]:
    """Returns a study's settings for new subjects, who may have other labels.

    `with_files` is as in `parse_objects`.
    """
    if is_each(label) and len(study) > 1:
        raise InputError("`label='each'` makes subjects of one object, and the study has several; leave it out")
    if is_each(label):
        return {name: replace(settings, labels=(), instances=True) for name, settings in study.items()}
    if (with_files or len(study) > 1) and set(with_files or study) != set(study):
        raise InputError(
            f"the study's objects are {listed(list(study), 30)}, not {listed(with_files, 30)}; name them alike"
        )
    named = {
        name or next(iter(study)): labels
        for name, labels in _named_labels("`label`", label)
        if name or labels[0] not in with_files
    }
    if unknown := set(named) - set(study):
        raise InputError(f"`label` names '{min(unknown)}', but the objects are {listed(list(study), 30)}; use those")
    named = {name: () if is_all(labels) else labels for name, labels in named.items()}
    # If a new subject's labels are wrong, the model shows it.
    groomings = {
        name: replace(
            settings,
            labels=named.get(name, settings.labels),
            all_labels=True,
            instances=settings.instances and label is None,
        )
        for name, settings in study.items()
    }
    if len(study) > 1 and not with_files and not all(settings.labels for settings in groomings.values()):
        raise InputError(
            f"the study has several objects; give a table with a column of paths for each of {listed(list(study))}"
        )
    return groomings


def _named_labels(option: str, value: Labels) -> list[tuple[str, tuple[int | str, ...]]]:
    """Returns the name and the labels of each object in an option's value. A name may be empty.

    The value is like 17, [17, 53], "17,53" or "hippocampus=17", or is several such texts, or a dictionary.
    """

    def text_of(labels: Any) -> str:
        return ",".join(map(str, np.ravel(labels)))

    if isinstance(value, Mapping):
        texts = [f"{name}={text_of(labels)}" for name, labels in value.items()]
    elif value is None or (isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)):
        texts = list(map(str, value or ()))
    else:
        texts = [text_of(value)]
    named = []
    for text in texts:
        name, _, numbers = text.rpartition("=")
        parts = [part.strip() for part in numbers.split(",")]
        if not all(re.fullmatch(r"-?[0-9]{1,18}|.*[^\W\d].*", part) for part in parts):
            raise InputError(f"{option} is '{text}'; use whole numbers or segments' names, such as hippocampus=17,53")
        named.append((name.strip(), tuple(int(part) if re.fullmatch(r"-?[0-9]+", part) else part for part in parts)))
    return named
