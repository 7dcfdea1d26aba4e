"""What every result repeats of the study's decisions: who is out, who is an outlier, and what part was modelled."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from morphfield.cohort.sizes import AS_IF_IN_ANOTHER_UNIT
from morphfield.covariates.association import ALPHA, association_with
from morphfield.covariates.selection import as_clear_numbers, as_text, several
from morphfield.errors import InputError
from morphfield.options.groups import Selected
from morphfield.study.postures import turn_columns
from morphfield.study.study import Study
from morphfield.wording import counted, listed, log

Result = TypeVar("Result")
Options = TypeVar("Options", bound=Selected)
# A column of numbers with no more values than this is listed as groups.
MOST_GROUPS = 5
WITHOUT = "_without_outliers"


@dataclass(frozen=True)
class WithoutOutliers(Generic[Result]):
    """This is a question's second answer, for which the outliers are left out."""

    outliers: list[str]  # among the subjects that it was asked of
    result: Result | None  # none if there are no outliers, or too few others

    @classmethod
    def of(
        cls, study: Study, asked: Collection[str], options: Options, answer: Callable[[Options], Result]
    ) -> WithoutOutliers[Result]:
        """Returns the answer that naming the outliers in `exclude` would give."""
        outliers = [id_ for id_ in study.verdicts["outliers"] if id_ in asked]
        if not outliers:
            return cls([], None)
        try:
            with _silence():
                return cls(outliers, answer(replace(options, exclude=[*several(options.exclude), *outliers])))
        except InputError:
            return cls(outliers, None)

    def in_words(self, other_finding: str) -> str:
        """Returns what the outliers change. `other_finding` is empty if the second answer agrees with the first."""
        if not self.outliers:
            return ""
        named = f"the {'outlier' if len(self.outliers) == 1 else 'outliers'} {listed(self.outliers, 10)}"
        if self.result is None:
            return f"Without {named}, too few subjects are left to answer."
        if other_finding:
            return f"That includes {named}, and the answer depends on it. Without: {other_finding}"
        return f"The conclusion is the same without {named}."


@contextmanager
def _silence() -> Iterator[None]:
    """Suppresses the log, since the first answer has given the same messages."""

    def nothing(_: logging.LogRecord) -> bool:
        return False

    log.addFilter(nothing)
    try:
        yield
    finally:
        log.removeFilter(nothing)


def tests_with_both(tests: pd.DataFrame, others: pd.DataFrame | None) -> pd.DataFrame:
    """Returns the rows of tests.csv, with the effect and the corrected p that `others` has for each."""
    columns = ["effect", "p_corrected"]
    if others is None:
        return tests.assign(**{name + WITHOUT: np.nan for name in columns})

    def keys(table: pd.DataFrame) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([table.test, table.level, table.groupby(["test", "level"]).cumcount()])

    beside = others[columns].set_axis(keys(others)).reindex(keys(tests))
    return tests.join(beside.set_axis(tests.index).add_suffix(WITHOUT))


def tests_disagree(rows: pd.DataFrame) -> bool:
    """Returns whether a level of one test finds anything only with or only without outliers, or opposite effects."""
    significant, significant_without = rows.p_corrected < ALPHA, rows["p_corrected" + WITHOUT] < ALPHA
    is_reported = rows.level.isin(["shape", "size", "area", "volume", "point", "displacement"])
    is_reversed = significant & significant_without & (rows.effect * rows["effect" + WITHOUT] < 0)
    differs = (
        significant.groupby(rows.level[is_reported]).any() != significant_without.groupby(rows.level[is_reported]).any()
    )
    return bool(differs.any() or is_reversed[is_reported].any())


@dataclass(frozen=True)
class Decisions:
    """These are the study's decisions in words, as they bear on the columns of a question."""

    words: list[str]
    warnings: list[str]

    @classmethod
    def of(cls, study: Study, columns: pd.DataFrame, lacking: Mapping[str, list[str]] | None = None) -> Decisions:
        """Returns the decisions, and logs their warnings.

        The tested `columns` have a row for each subject that was asked about, and for each that was left out.
        `lacking` has, by column, the ids that the question could not use for want of a value.
        """
        words = []
        warnings = []
        left_out = [id_ for id_ in study.verdicts["left_out"] if id_ in columns.index]
        if left_out:
            by_group = "".join(_losses_by_group(values, left_out) for _, values in columns.items())
            words.append(
                f"{counted(len(left_out), 'subject was', 'subjects were')} left out ({listed(left_out)}){by_group}."
            )
            for name, p in _columns_going_with_losses(study, left_out, columns):
                warnings.append(f"Being left out goes with {name} (p = {p:.2g}), so the result may be biased.")
        elif not lacking:
            words.append("Nobody was left out." if not study.verdicts["left_out"] else "None of these was left out.")
        words += [
            f"{counted(len(ids), 'subject was', 'subjects were')} left out for having no {name} ({listed(ids)})."
            for name, ids in (lacking or {}).items()
        ]
        oddly_sized = [
            id_
            for id_, record in zip(study.ids, study.whole.records, strict=True)
            if AS_IF_IN_ANOTHER_UNIT in record.note
        ]
        if oddly_sized := [id_ for id_ in oddly_sized if id_ in columns.index]:
            words.append(f"The size of {listed(oddly_sized)} was taken as true, though it is {AS_IF_IN_ANOTHER_UNIT}.")
        for name, item in study.objects.items():
            if item.region:
                of_object = f" of {name}" if study.complex else ""
                least, most = item.region.kept
                words.append(
                    f"Only a region{of_object} was modelled, which is {least:.0%} to {most:.0%} of each subject."
                )
                shares = pd.Series(item.column("region_share"), study.ids).reindex(columns.index)
                for column, p in _associated_columns(shares, columns):
                    warnings.append(
                        f"The share{of_object} that was modelled goes with {column} (p = {p:.2g}), so a difference "
                        "may lie in the part that was cut away."
                    )
        if study.posture:
            words.append("Posture was taken out, so shape is that in the mean posture.")
            words += _turns_going_with(study, columns)
        for warning in warnings:
            log.warning("%s", warning)
        return cls(words, warnings)

    def after(self, *findings: str) -> str:
        """Returns the whole finding."""
        return " ".join(filter(None, [*findings, *self.words, *self.warnings]))


def _associated_columns(values: pd.Series, columns: pd.DataFrame) -> Sequence[tuple[str, float]]:
    """Returns the name and p of each column that is significantly associated with the values."""
    p_values = [(str(name), association_with(values, column)) for name, column in columns.items()]
    return [(name, p) for name, p in p_values if p < ALPHA]


def _columns_going_with_losses(study: Study, left_out: list[str], columns: pd.DataFrame) -> Sequence[tuple[str, float]]:
    """Returns each column that goes with being left out, and its p. For instances, the image is the unit."""
    is_out = pd.Series(columns.index.isin(left_out), columns.index)
    if not study.has_instances or columns.columns.empty:
        return _associated_columns(is_out, columns)
    images = study.owners[columns.index].to_numpy()
    by_image = columns.groupby(images)
    return _associated_columns(is_out.groupby(images).mean(), by_image.first().loc[:, by_image.nunique().max() <= 1])


def _turns_going_with(study: Study, columns: pd.DataFrame) -> list[str]:
    """Returns a sentence for each tested column that a turn goes with, with p corrected for the number of turns."""
    turns = study.measured[list(turn_columns(study))].reindex(columns.index)
    words = []
    for name in columns.columns.difference(turns.columns):
        p_values = {turn: len(turns.columns) * association_with(turns[turn], columns[name]) for turn in turns}
        if found := [f"{turn} (p = {p:.2g})" for turn, p in p_values.items() if p < ALPHA]:
            words.append(f"Posture goes with {name}: {listed(found)}.")
    return words


def _losses_by_group(values: pd.Series, left_out: Sequence[str]) -> str:
    """Returns how many each group lost, such as "; by group, 3 of 8 in patient, 0 of 20 in control"."""
    if values[values.index.isin(left_out)].isna().all() or (
        values.nunique() > MOST_GROUPS and as_clear_numbers(values) is not None
    ):
        return ""
    counts = pd.Series(values.index.isin(left_out), values.index).groupby(as_text(values)).agg(["sum", "size"])
    counts = counts.sort_values("sum", ascending=False, kind="stable")
    return f"; by {values.name}, " + listed(
        [f"{lost} of {total} in {level}" for level, lost, total in counts.itertuples()], 8
    )
