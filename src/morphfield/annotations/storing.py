"""Storing landmarks, regions, values and measures in a study, as places on its template."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from morphfield.annotations.hosts import Host
from morphfield.annotations.landmarks import HostLandmarks, held_out_places, place_at, places_on_template
from morphfield.annotations.measures_file import read_measures
from morphfield.annotations.painted_regions import painted
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.io.markings import Markings
from morphfield.models.places import Patch, Place
from morphfield.options.groups import PathName
from morphfield.study.marked import Marked
from morphfield.study.records import is_own_column
from morphfield.study.study import Study
from morphfield.wording import log


def with_markings(study: Study, marked: Sequence[tuple[Host, str, Markings]]) -> tuple[Study, list[str]]:
    """Returns the study with these markings stored, and their names.

    A landmark is placed by all the subjects that were ever marked with it. One on the mean replaces those.
    """
    spellings = {name.casefold(): name for name in study.annotations.landmarks}
    landmarked = [
        (host, file, {spellings.setdefault(name.casefold(), name): at for name, at in markings.landmarks.items()})
        for host, file, markings in marked
        if markings.landmarks
    ]
    places = places_on_template(study, landmarked) if landmarked else {}
    study = with_landmarks(study, places, forget=any(host.name not in study.ids for host, _, _ in landmarked))
    given = dict(study.marked.landmarks)
    for host, _, landmarks in landmarked:
        if host.name in study.ids:
            given[host.name] = given.get(host.name, {}) | {name: at.tolist() for name, at in landmarks.items()}
    study = placed_again(replace(study, marked=Marked(given)), places)
    arrays: dict[str, FloatArray] = {}
    regions = {}
    for host, file, markings in marked:
        for painting in markings.paintings:
            if painting.arrays and len(painting.points):
                values, shares = painted(host, painting, file)
                arrays |= values
                for name, in_cells in shares.items():
                    if in_cells.any():
                        regions[name] = Patch.of(host.cells, in_cells, study.model.mean)
                    else:
                        log.warning("%s: the region '%s' covers none of the study's points", file, name)
    stored = study.annotations
    stored = replace(stored, arrays=stored.arrays | arrays, regions=stored.regions | regions)
    if both := [name for name in stored.regions if name in stored.landmarks]:
        raise InputError(f"'{both[0]}' would be both a landmark and a region; rename one of them")
    return replace(study, annotations=stored), list(dict.fromkeys([*places, *regions, *arrays]))


def with_landmarks(study: Study, places: Mapping[str, Place], forget: bool = True) -> Study:
    """Returns the study with these landmarks. With `forget`, what subjects were marked with those names is dropped."""
    spellings = {name.casefold(): name for name in study.annotations.landmarks}
    places = {spellings.get(name.casefold(), name): place for name, place in places.items()}
    given = {
        id_: {name: at for name, at in landmarks.items() if not (forget and name in places)}
        for id_, landmarks in study.marked.landmarks.items()
    }
    return replace(
        study,
        annotations=replace(study.annotations, landmarks=study.annotations.landmarks | places),
        marked=Marked({id_: landmarks for id_, landmarks in given.items() if landmarks}),
    )


def placed_again(study: Study, names: Collection[str]) -> Study:
    """Returns the study with these landmarks where its marked subjects put them. Those that it has left out go."""
    given = {id_: landmarks for id_, landmarks in study.marked.landmarks.items() if id_ in study.ids}
    study = replace(study, marked=Marked(given))
    hosts = _hosts(study, names)
    return with_landmarks(study, places_on_template(study, hosts), forget=False) if hosts else study


def _hosts(study: Study, names: Collection[str]) -> list[HostLandmarks]:
    """Returns each subject that was marked with any of these landmarks."""
    hosts = []
    for id_, landmarks in study.marked.landmarks.items():
        if places := {name: np.array(at) for name, at in landmarks.items() if name in names}:
            hosts.append((Host.of(study, id_), f"the stored landmarks of {id_}", places))
    return hosts


def with_measures(study: Study, declared: PathName | Mapping[str, Any]) -> Study:
    """Returns the study with these measures in place of its earlier ones."""
    stored, named_points = study.annotations, _named_points(study)
    try:
        recipes = read_measures(declared, [*stored.landmarks, *stored.regions, *named_points])
        ends = {f"{name}_{end}" for name in recipes.measures for end in ("low", "high")}
        if taken := [name for name in recipes.measures if is_own_column(name) or name in ends]:
            raise InputError(f"measure '{taken[0]}' has the name of one of the study's own columns; rename it")
        lacking = [name for name in recipes.marks if name not in stored.landmarks and name not in stored.regions]
        places = {name: place_at(study, named_points[name]) for name in lacking}
        study = replace(study, annotations=replace(stored, landmarks=stored.landmarks | places, recipes=recipes))
        check_measures(study)
    except InputError as error:
        raise InputError(f"{'`measures`' if isinstance(declared, Mapping) else declared}: {error}") from None
    return study


def check_measures(study: Study) -> None:
    """Refuses a construct or a measure that is ill defined on the mean."""
    study.annotations.construction(study.model.mean[None], checked=True).values()


def _named_points(study: Study) -> dict[str, int]:
    """Returns the study's points that have names: those that a build pinned, and those of a study of landmarks."""
    named = {}
    for (name, item), numbers in zip(
        study.objects.items(), study.by_object(np.arange(len(study.model.mean))).values(), strict=True
    ):
        labels = item.grooming.names or [str(k + 1) for k in range(len(numbers) if item.grooming.as_landmarks else 0)]
        for label, number in zip(labels, numbers.tolist(), strict=False):
            named[f"{name} {label}" if study.complex else label] = number
    return named | study.anchors


def with_measure_errors(study: Study) -> Study:
    """Returns the study with each measure's error on each marked subject, when the others place its landmarks."""
    stored, errors = study.annotations, {}
    hosts = _hosts(study, stored.recipes.marks)
    needs = {name: stored.recipes.marks_of(name) - set(stored.regions) for name in stored.measures}
    for (host, _, given), places in zip(hosts, held_out_places(study, hosts), strict=True):
        points, scale = study.points[host.name][None], study.scales[host.name]
        true = stored.construction(points, {name: scale * at[None] for name, at in given.items()}).values()
        held_out = replace(stored, landmarks=stored.landmarks | places)
        errors[host.name] = {
            name: float(value[0] - true[name][0])
            for name, value in held_out.construction(points).values().items()
            if needs[name] and needs[name] <= set(given) & set(places)
        }
    return replace(study, marked=replace(study.marked, errors={id_: row for id_, row in errors.items() if row}))
