"""The short table of a comparison: each object's and side's size, measures and shape, group by group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from morphfield.covariates.design import Design
from morphfield.covariates.hypothesis import Hypothesis
from morphfield.covariates.variables import SIZE_COLUMNS
from morphfield.errors import InputError
from morphfield.geometry.arrays import FloatArray
from morphfield.questions.effects import compared_groups, group_moments, moments, with_cohens_d
from morphfield.questions.level_tests import TestedLevels
from morphfield.study.levels import Level, object_points
from morphfield.study.selection import Selection
from morphfield.study.study import Study

COLUMNS = [
    *("object", "side", "measure", "unit", "contrast"),
    *("group", "n", "mean", "sd", "reference", "n_reference", "mean_reference", "sd_reference"),
    *("effect", "low", "high", "cohens_d", "p", "p_corrected", "p_overall", "test"),
]
BOTH = "both"


def paper_table(
    selection: Selection,
    hypotheses: Sequence[Hypothesis],
    levels: Mapping[str, Level],
    tested: TestedLevels,
    run: Callable[..., TestedLevels],
    reference: str | None,
) -> pd.DataFrame:
    """Returns table.csv: a row for each test, object, side, measure and contrast.

    `tested` holds the tests of the `levels`, with Cohen's d. `run` tests others with the same random draws.
    """
    study = selection.study
    further = _further_levels(study)
    chosen = {name: levels[name] for name in ("volume", "area", "size") if name in levels}
    chosen = {name: level for name, level in chosen.items() if level.places.place.isna().all()}
    chosen |= further | {"shape": levels["shape"]}

    def tests_of(asked: Sequence[Hypothesis]) -> TestedLevels:
        return with_cohens_d(run(asked, levels=chosen), asked, selection, chosen)

    sides = sorted(selection.rows.side.unique()) if study.is_paired else [""]
    parts = {BOTH if len(sides) > 1 else sides[0]: (hypotheses, tests_of(hypotheses) if further else tested)}
    for side in sides if len(sides) > 1 else ():
        if of_side := list(_on_one_side(selection, hypotheses, side, reference)):
            parts[side] = of_side, tests_of(of_side)
    rows = [
        row | {"side": side}
        for side, (asked, results) in parts.items()
        for hypothesis in asked
        for row in _rows(selection, hypothesis, chosen, results)
    ]
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"n": "Int64", "n_reference": "Int64"})
    order = {"test": [str(hypothesis.term) for hypothesis in hypotheses], "object": ["", *study.objects]}
    return table.sort_values(
        list(order), key=lambda column: column.map(order[column.name].index), kind="stable", ignore_index=True
    )


def sides_in_words(selection: Selection, hypotheses: Sequence[Hypothesis]) -> str:
    """Returns a sentence if the two sides of each pair were averaged in any test, and otherwise nothing."""
    if not selection.study.is_paired:
        return ""
    averaged = []
    for hypothesis in hypotheses:
        design = hypothesis.design
        pairs = selection.rows.subject[design.table.index].to_numpy()
        is_one_individual = pd.Series(design.persons).groupby(pairs).nunique().max() == 1
        has_one_value = design.table[hypothesis.term.columns].groupby(pairs).nunique().max(axis=None) == 1
        if len(set(pairs)) < len(pairs) and is_one_individual and (has_one_value or not hypothesis.model.within):
            averaged.append(str(hypothesis.term))
    which = "" if len(averaged) == len(hypotheses) else f" to test {', '.join(averaged)}"
    return f"The left and right sides are averaged{which}; the table also gives each side." if averaged else ""


def _further_levels(study: Study) -> dict[str, Level]:
    """Returns what the table has and tests.csv has not: the stored measures, and a complex's objects one by one."""
    unit, recipes, names = study.space.unit, study.annotations.recipes, list(study.objects)
    levels = {}

    def add(key: str, values: FloatArray, owners: str | list[str], measure: str, its_unit: str) -> None:
        levels[key] = Level.of(values, level=key, object=owners, measure=measure, unit=its_unit)

    if study.complex and study.has_size:
        sizes = np.column_stack([item.column("size") for item in study.objects.values()])
        add("object size", sizes, names, "size", unit)
    for name, column in study.measured.items():
        power = recipes.power_of_length(name, study.dim) if name in recipes.measures else 0
        if (study.has_size or not power) and np.isfinite(column).all():
            owner = "" if study.complex else names[0]
            add(f"measure {name}", column.to_numpy()[:, None], owner, name, ("degrees", unit, f"{unit}²")[power])
    if study.complex:
        offsets = [
            (points - points.mean(axis=0)).reshape(len(points), -1) / np.sqrt(points.shape[1])
            for points in object_points(study, with_size=False)
        ]
        # Only distances between subjects matter, and coordinates that are all zero change no statistic.
        offsets = [rows @ np.linalg.qr(rows.T).Q for rows in offsets]
        width = max(rows.shape[1] for rows in offsets)
        padded = [np.pad(rows, [(0, 0), (0, width - rows.shape[1])]) for rows in offsets]
        add("object shape", np.stack(padded, axis=1), names, "shape", unit)
    return levels


def _on_one_side(
    selection: Selection, hypotheses: Sequence[Hypothesis], side: str, reference: str | None
) -> Iterator[Hypothesis]:
    """Yields each hypothesis for the subjects of one side, unless it is about the side or that side cannot test it."""
    rows = selection.rows[selection.rows.side == side]
    for hypothesis in hypotheses:
        adjusted = [term for term in hypothesis.adjusted if "side" not in term.columns]
        with suppress(InputError):
            design = Design.of([*adjusted, hypothesis.term], rows, selection.persons, selection.categorical)
            of_side = Hypothesis.of(hypothesis.term, adjusted, design, reference)
            if selection.species:
                of_side = of_side.on_tree(selection.species.brownian(design.table.index))
            of_side.check()
            yield of_side


def _rows(
    selection: Selection, hypothesis: Hypothesis, levels: Mapping[str, Level], tested: TestedLevels
) -> Iterator[dict[str, Any]]:
    """Yields one hypothesis's rows. What is in the design is no outcome, and has none."""
    design, test, groups = hypothesis.design, str(hypothesis.term), compared_groups(hypothesis)
    in_design = set(design.variables) | (set(SIZE_COLUMNS) if set(design.variables) & set(SIZE_COLUMNS) else set())
    has_several = len(hypothesis.contrasts) > 1
    for name, level in levels.items():
        measure = level.places.measure[0] if " " in name else name
        if measure in in_design:
            continue
        overall, results = (
            table[(table.test == test) & (table.level == name)]
            for table in (tested.tests, tested.pairs if has_several else tested.tests)
        )
        values = level.values[selection.positions(design), :, 0]
        by_group = group_moments(hypothesis, values) if groups else {"": moments(values, design.persons)}
        for number, row in enumerate(results.to_dict("records")):
            contrast, place = hypothesis.contrasts[number // len(overall)], number % len(overall)
            group, reference = groups.get(contrast, ("", ""))
            row |= {"measure": measure, "contrast": contrast, "group": group, "reference": reference}
            for suffix, label in [("", group), ("_reference", reference)][: 2 if groups else 1]:
                counts, means, sds = by_group[label]
                row |= {f"n{suffix}": counts[place], f"mean{suffix}": means[place], f"sd{suffix}": sds[place]}
            if level.values.shape[2] > 1:
                # A shape has many coordinates, and so no one mean.
                row |= dict.fromkeys(["mean", "sd", "mean_reference", "sd_reference"], np.nan)
            yield row | {"p_overall": overall.p_corrected.iloc[place] if has_several else np.nan}
