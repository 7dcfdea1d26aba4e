"""Change over time: each group's mean trajectory, and each individual's own rates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from morphfield.analysis.linear_model import person_slopes
from morphfield.covariates.hypothesis import Hypothesis
from morphfield.covariates.selection import as_numbers, as_text
from morphfield.covariates.table import apart_from
from morphfield.geometry.arrays import FloatArray, IntArray, lengths
from morphfield.study.records import enclosed_name, score_columns
from morphfield.study.selection import Selection

MODES = 3
STEPS = 9


@dataclass(frozen=True)
class Change:
    """How the measures change with a column that varies within individuals."""

    time: str
    groups: list[str]  # the other tested columns
    scans: pd.DataFrame  # for each scan: its individual, groups, time and measures
    trajectories: pd.DataFrame  # for each group and time: the expected measures
    rates: pd.DataFrame  # for each individual; empty if time is not a number

    @classmethod
    def of(cls, selection: Selection, hypothesis: Hypothesis, shapes: FloatArray) -> Change | None:
        """Returns the change over time, or None unless a tested column changes within individuals.

        `shapes` is the study's level of that name.
        """
        time = hypothesis.time
        if time is None or selection.person is None:
            return None
        study, design = selection.study, hypothesis.design
        rows = selection.positions(design)
        names = [enclosed_name(study.dim), "size"] if study.has_size else []
        names += score_columns(min(MODES, len(study.model.variances)))
        names = [name for name in names if name not in design.variables]
        measures = study.subjects.loc[design.table.index, names].dropna(axis=1)
        groups = [name for name in hypothesis.term.columns if name != time]
        times = as_numbers(selection.rows.loc[design.table.index, time])
        steps = 3 if any(not design.variables[name].levels for name in groups) else STEPS
        cases = list(hypothesis.cases(steps).values())
        expected = pd.DataFrame(hypothesis.expected(measures.to_numpy(dtype=float), cases), columns=measures.columns)
        trajectories = (
            pd.DataFrame(cases)[[*groups, time]]
            .join(expected)
            .sort_values(groups or time, kind="stable", key=_order_of_appearance)
        )
        individuals = as_text(selection.rows.loc[design.table.index, selection.person]).fillna(
            design.table.index.to_series()
        )
        scans = design.table[[*groups, time]].join(measures).set_axis(pd.Index(individuals, name=selection.person))
        rates = (
            pd.DataFrame()
            if times is None
            else _rates(scans, groups, times.to_numpy(), measures, shapes[rows], design.persons)
        )
        return cls(time, groups, scans, trajectories.reset_index(drop=True), rates)


def _order_of_appearance(values: pd.Series) -> pd.Series:
    """Returns a sort key that keeps values in the order in which they first appear."""
    return pd.Series(pd.factorize(values)[0], values.index)


def _rates(
    scans: pd.DataFrame,
    groups: list[str],
    times: FloatArray,
    measures: pd.DataFrame,
    shapes: FloatArray,
    persons: IntArray,
) -> pd.DataFrame:
    """Returns each individual's least-squares slopes.

    That of the shape is the root-mean-square speed of its points, with size taken out.
    """
    by_individual = pd.Series(times).groupby(persons)
    table = scans[groups].iloc[np.unique(persons, return_index=True)[1]]
    columns = {
        "scans": np.bincount(persons),
        "first": by_individual.min().to_numpy(),
        "last": by_individual.max().to_numpy(),
    }
    slopes = person_slopes(times, measures.to_numpy(dtype=float), persons)
    columns |= dict(zip(measures.add_suffix("_rate"), slopes.T, strict=True))
    rates = pd.DataFrame(columns | {"shape_rate": lengths(person_slopes(times, shapes, persons))}, table.index)
    return apart_from(table, set(rates)).join(rates)
