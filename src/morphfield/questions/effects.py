"""How large the tested effects are beside the groups' own spread, and which way a landmark moves."""

from collections.abc import Mapping, Sequence
from itertools import combinations, islice

import numpy as np
import pandas as pd

from morphfield.covariates.hypothesis import Hypothesis
from morphfield.geometry.arrays import FloatArray, IntArray, unit
from morphfield.questions.level_tests import TestedLevels, levels_for, realigned_values
from morphfield.study.canvas import Canvas
from morphfield.study.levels import Level
from morphfield.study.selection import Selection

Moments = tuple[IntArray, FloatArray, FloatArray]
"""At each place, the number of individuals that have a value, their mean and their standard deviation."""


def compared_groups(hypothesis: Hypothesis) -> dict[str, tuple[str, str]]:
    """Returns the group and the reference of each contrast. It is empty unless the term is one grouping."""
    columns = hypothesis.term.columns
    groups = hypothesis.design.variables[columns[0]].levels if len(columns) == 1 else ()
    pairs = islice(combinations(groups, 2), len(hypothesis.contrasts))
    return {contrast: (second, first) for contrast, (first, second) in zip(hypothesis.contrasts, pairs, strict=False)}


def moments(values: FloatArray, persons: IntArray) -> Moments:
    """Returns the moments of values (rows, places), once each individual's rows are averaged."""
    means = pd.DataFrame(values).groupby(persons).mean()
    return means.count().to_numpy(), means.mean().to_numpy(), means.std().to_numpy()


def group_moments(hypothesis: Hypothesis, values: FloatArray) -> dict[str, Moments]:
    """Returns the moments of the design's values (rows, places) in each group of the one tested column."""
    design = hypothesis.design
    variable = design.variables[hypothesis.term.columns[0]]
    codes = variable.codes(variable.values)
    return {group: moments(values[codes == k], design.persons[codes == k]) for k, group in enumerate(variable.levels)}


def _pooled_sd(first: Moments, second: Moments) -> FloatArray:
    """Returns the pooled standard deviation of two groups, which is NaN where nothing varies but by rounding."""
    squares = (first[0] - 1) * first[2] ** 2 + (second[0] - 1) * second[2] ** 2
    pooled = np.sqrt(squares / np.maximum(first[0] + second[0] - 2, 1))
    return np.where(pooled > 1e-10 * np.abs(first[1]), pooled, np.nan)


def _tested_values(
    hypothesis: Hypothesis, name: str, levels: Mapping[str, Level], rows: IntArray, tested: TestedLevels
) -> FloatArray:
    """Returns a level's values (rows, places, k) in the design's rows, aligned as they were for the test."""
    if name == "spread":
        return levels_for(hypothesis, {"shape": levels["shape"]}, rows)[name].values
    alignments = tested.alignments.get((str(hypothesis.term), name))
    values = levels[name].values[rows]
    return realigned_values(alignments, levels[name], values) if alignments else values


def with_cohens_d(
    tested: TestedLevels, hypotheses: Sequence[Hypothesis], selection: Selection, levels: Mapping[str, Level]
) -> TestedLevels:
    """Returns the tests with `cohens_d`: each signed difference of two groups over their pooled standard deviation.

    The difference is the adjusted one. The standard deviation is between individuals, and is not adjusted.
    """
    tables = [tested.tests.copy(), tested.pairs.copy()]
    spreads = [np.full(len(table), np.nan) for table in tables]
    for hypothesis in hypotheses:
        if not (groups := compared_groups(hypothesis)):
            continue
        which = int(len(groups) > 1)
        rows, table = selection.positions(hypothesis.design), tables[which]
        is_signed = (table.test == str(hypothesis.term)) & table.low.notna()
        for name in table.level[is_signed].unique():
            by_group = group_moments(hypothesis, _tested_values(hypothesis, name, levels, rows, tested)[..., 0])
            # A level's rows go contrast by contrast, and within each place by place.
            spreads[which][(table.test == str(hypothesis.term)) & (table.level == name)] = np.concatenate(
                [_pooled_sd(by_group[group], by_group[reference]) for group, reference in groups.values()]
            )
    for table, spread in zip(tables, spreads, strict=True):
        if len(table):
            table.insert(table.columns.get_loc("test"), "cohens_d", table.effect / spread)
    return TestedLevels(tables[0], tables[1], tested.alignments)


def with_landmark_directions(
    regions: pd.DataFrame,
    canvas: Canvas,
    tested: TestedLevels,
    hypotheses: Sequence[Hypothesis],
    selection: Selection,
    levels: Mapping[str, Level],
) -> pd.DataFrame:
    """Returns the regions with the way that each landmark moves in its largest contrast. Others stay as they are."""
    regions = regions.copy()
    by_test = {str(hypothesis.term): hypothesis for hypothesis in hypotheses}
    for (test, name), found in regions[regions.direction == "apart"].groupby(["test", "level"]):
        hypothesis, model = by_test[test], by_test[test].model
        values = _tested_values(hypothesis, name, levels, selection.positions(hypothesis.design), tested)
        for index, landmark in found.vertex.items():
            residuals = model.null_residuals(hypothesis.fitted_rows(values[:, landmark]))
            moves = model.to_contrasts @ model.tested_basis.T @ residuals
            largest = moves[np.linalg.norm(moves, axis=1).argmax()]
            regions.loc[index, "direction"] = _move_in_words(canvas, landmark, largest)
    return regions


def _move_in_words(canvas: Canvas, landmark: int, move: FloatArray) -> str:
    """Returns the nearest named direction to a move (dim,), or else the landmark that it is most in line with."""
    up = -1 if canvas.y_down else 1
    flat = {"to the left": [-1, 0], "to the right": [1, 0], "upward": [0, up], "downward": [0, -up]}
    named = flat if canvas.dim == 2 else {f"to the {name}": axis for name, axis in canvas.directions.items()}
    if named:
        return list(named)[int((np.array(list(named.values())) @ move).argmax())]
    along = unit(canvas.mean.points - canvas.mean.points[landmark]) @ move
    other = int(np.abs(np.nan_to_num(along)).argmax())
    name = canvas.place_in_words(canvas.mean, other).removeprefix("at ")
    return f"{'towards' if along[other] > 0 else 'away from'} {name}"
