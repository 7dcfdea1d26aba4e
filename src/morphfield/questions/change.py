"""Change over time: each group's mean trajectory, and each person's own rates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from morphfield.analysis.linear_model import person_means, summing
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
    time: str
    groups: list[str]  # the other tested columns
    scans: pd.DataFrame  # for each scan: its person, groups, time and measures
    trajectories: pd.DataFrame  # for each group and time: the expected measures
    rates: pd.DataFrame  # for each person; empty if time is not a number

    @classmethod
    def of(cls, asked: Selection, hypothesis: Hypothesis, shapes: FloatArray) -> Change | None:
        """None unless a tested column changes within people. `shapes` is the study's level of that name."""
        if (time := hypothesis.time) is None or asked.person is None:
            return None
        study, design, rows = asked.study, hypothesis.design, asked.positions(hypothesis.design)
        names = [enclosed_name(study.dim), "size"] * study.has_size + score_columns(
            min(MODES, len(study.model.variances))
        )
        measures = study.subjects.loc[design.table.index, [n for n in names if n not in design.variables]].dropna(
            axis=1
        )
        groups, times = (
            [name for name in hypothesis.term.columns if name != time],
            as_numbers(asked.rows.loc[design.table.index, time]),
        )
        cases = list(
            hypothesis.cases(3 if any(not design.variables[name].levels for name in groups) else STEPS).values()
        )
        expected = pd.DataFrame(hypothesis.expected(measures.to_numpy(dtype=float), cases), columns=measures.columns)
        trajectories = (
            pd.DataFrame(cases)[[*groups, time]]
            .join(expected)
            .sort_values(groups or time, kind="stable", key=_in_order)
        )
        people = as_text(asked.rows.loc[design.table.index, asked.person]).fillna(design.table.index.to_series())
        scans = design.table[[*groups, time]].join(measures).set_axis(pd.Index(people, name=asked.person))
        rates = (
            pd.DataFrame()
            if times is None
            else _rates(scans, groups, times.to_numpy(), measures, shapes[rows], design.persons)
        )
        return cls(time, groups, scans, trajectories.reset_index(drop=True), rates)


def _in_order(values: pd.Series) -> pd.Series:
    return pd.Series(pd.factorize(values)[0], values.index)


def _rates(
    scans: pd.DataFrame,
    groups: list[str],
    times: FloatArray,
    measures: pd.DataFrame,
    shapes: FloatArray,
    persons: IntArray,
) -> pd.DataFrame:
    """Least-squares slopes. That of the shape is the root-mean-square speed of its points, with size taken out."""
    apart = times - person_means(times[:, None], persons)[persons, 0]
    by_person = pd.Series(times).groupby(persons)
    spans = np.where(by_person.nunique() > 1, np.bincount(persons, apart**2), np.nan)[:, None]

    def slopes(values: FloatArray) -> FloatArray:
        return summing(persons) @ (apart[:, None] * values) / spans

    table = scans[groups].iloc[np.unique(persons, return_index=True)[1]]
    columns = {"scans": np.bincount(persons), "first": by_person.min().to_numpy(), "last": by_person.max().to_numpy()}
    columns |= dict(zip(measures.add_suffix("_rate"), slopes(measures.to_numpy(dtype=float)).T, strict=True))
    own = pd.DataFrame(columns | {"shape_rate": lengths(slopes(shapes))}, table.index)
    return apart_from(table, set(own)).join(own)
