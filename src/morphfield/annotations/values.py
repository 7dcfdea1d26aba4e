"""Taking values at each point of each subject: an array on its input, an intensity, a width or a Jacobian."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from morphfield.annotations.sampling import Probe, array_at, intensity_at, items_of, widths_at
from morphfield.cohort.images import paired_images
from morphfield.cohort.source import Source
from morphfield.covariates.selection import several
from morphfield.errors import InputError
from morphfield.execution.runner import Runner
from morphfield.geometry.arrays import FloatArray
from morphfield.geometry.shape import enclosed
from morphfield.io.point_arrays import carrier_in
from morphfield.options.groups import Valued
from morphfield.study.canvas import Surface
from morphfield.study.levels import forms
from morphfield.study.study import Study
from morphfield.study.values import INTENSITY, JACOBIAN, WIDTH, PointValues
from morphfield.wording import counted, listed, log

COMPUTED = (INTENSITY, WIDTH, JACOBIAN)
# An array that is named as another level or map gets an ending.
TAKEN = {"size", "shape", "point", "displacement", "area", "volume", "spread", "asymmetry", "posture", "object"}
TAKEN_IF_MEDIAL = {"thickness", "complex", "figure", "atom", "boundary"}


def asked_values(options: Valued, has_images: bool, is_medial: bool) -> dict[str, PointValues]:
    """Returns the values that the options ask for, by name and with no subjects yet."""
    names = [name.strip() for name in several(options.values)]
    sources = [name.casefold() if name.casefold() in COMPUTED else name for name in names]
    if options.depth is not None and INTENSITY not in sources:
        raise InputError("`depth` says how deep to read the images; add `values='intensity'`")
    if options.depth is not None and not 0 <= options.depth < np.inf:
        raise InputError(f"`depth` is {options.depth}; give a length of zero or more")
    if INTENSITY in sources and not has_images:
        raise InputError("`values='intensity'` needs grey-level images; give those with `images`")
    taken = TAKEN | TAKEN_IF_MEDIAL if is_medial else TAKEN
    return {
        f"{source} (array)" if source in taken else source: PointValues(
            source, options.depth if source == INTENSITY else None
        )
        for source in sources
    }


def check_arrays(asked: Mapping[str, PointValues], sources: Sequence[Source], runner: Runner) -> None:
    """Refuses the name of an array that no input has, before the long work of a build."""
    wanted = [values.source for values in asked.values() if values.source not in COMPUTED]
    seen: list[str] = []
    for item in (item for source in sources for item in items_of(source)):
        if not (wanted := [name for name in wanted if name.casefold() not in map(str.casefold, seen)]):
            return
        seen += runner.guarded("Reading", _names_in, [item], False)[0] or []
    if wanted := [name for name in wanted if name.casefold() not in map(str.casefold, seen)]:
        have = f"they have {listed(sorted(set(seen)), 20)}" if seen else "they have none with one number a point"
        raise InputError(f"no input has an array '{wanted[0]}'; {have}. `values` also takes {listed(COMPUTED)}")


def _names_in(item: Any) -> list[str]:
    with suppress(InputError):
        if carrier := carrier_in(item):
            return carrier.names
    return []


def with_values(
    study: Study,
    known: Mapping[str, PointValues],
    sources: Sequence[Source],
    images: Mapping[str, Any] | None,
    runner: Runner,
    strict: bool,
) -> Study:
    """Returns the study with these values, which are taken for each subject that is not `known` already.

    Subjects that have none are named. That is refused if `strict`, or if it is all of a cohort.
    """
    by_id, stored = {source.id: source for source in sources}, {}
    for name, values in known.items():
        ids = [id_ for id_ in study.ids if id_ not in values.by_id or values.source == JACOBIAN]
        taken = dict(zip(ids, _taken(study, values, ids, by_id, images, runner), strict=True)) if ids else {}
        rows = {id_: taken.get(id_, values.by_id.get(id_)) for id_ in study.ids}
        found = {id_: row for id_, row in rows.items() if isinstance(row, np.ndarray) and np.isfinite(row).any()}
        if lacking := [id_ for id_ in ids if id_ not in found]:
            cause = cause if isinstance(cause := rows[lacking[0]], str) else "it holds no numbers"
            words = (
                f"'{values.source}' is missing for {counted(len(lacking), 'subject')}: {listed(lacking)} "
                f"({lacking[0]}: {cause})"
            )
            if strict or not (found or study.maps):
                raise InputError(f"{words}; mend that, or leave it out of `values`")
            log.warning("%s", words)
        stored[name] = replace(values, by_id=found, norm=None)
    return replace(study, stored_values=stored)


def _taken(
    study: Study,
    values: PointValues,
    ids: list[str],
    sources: Mapping[str, Source],
    images: Mapping[str, Any] | None,
    runner: Runner,
) -> Sequence[FloatArray | str]:
    """Returns for each of these subjects its values (points,), or else why it has none."""
    means = study.shapes_of(study.model.mean).values()
    if values.source == JACOBIAN:
        if not len(study.model.cells):
            return ["landmarks have no area or length"] * len(ids)
        areas = [Surface.of([*study.shapes_of(points).values()]).areas for points in (study.model.mean, *forms(study))]
        return list(np.array(areas[1:]) / np.where(areas[0] > 0, areas[0], np.nan))
    probes = [Probe.of(study, id_) for id_ in ids]
    if values.source == WIDTH:
        if not study.has_size:
            return ["pixels are not a length, so build the study with `scale`"] * len(ids)
        if not any(np.isfinite(enclosed(shape)) for shape in means):
            return ["only a closed shape has a width"] * len(ids)
        return runner("Measuring widths", widths_at, probes)
    if values.source == INTENSITY:
        owners = list(study.owners[ids])
        paired: dict[str, Any] = {}
        with suppress(InputError):
            paired = paired_images(images or {}, owners)
        work = partial(intensity_at, values.depth)
        tasks = [(probe, paired.get(owner)) for probe, owner in zip(probes, owners, strict=True)]
        outcomes = runner.guarded("Sampling the images", work, tasks, bool(paired))
    else:
        inputs = [(probe, sources.get(id_)) for probe, id_ in zip(probes, ids, strict=True)]
        outcomes = runner.guarded("Reading arrays", partial(array_at, values.source), inputs, False)
    return ["the file is damaged" if outcome is None else outcome for outcome in outcomes]
