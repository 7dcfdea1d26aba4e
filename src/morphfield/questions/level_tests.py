"""Testing hypotheses at every level of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from morphfield.analysis.anova import ordinary_f, sequential_anova, squared_distances_from_means
from morphfield.analysis.bootstrap import Tested, bootstrap_test, corrected_p
from morphfield.analysis.gaps import Filled
from morphfield.analysis.linear_model import LinearModel, distances_from_fit
from morphfield.analysis.resistant import Realignment, resistant_alignment
from morphfield.analysis.tfce import tfce
from morphfield.covariates.hypothesis import Hypothesis
from morphfield.covariates.variables import SIZE_COLUMNS
from morphfield.errors import InputError
from morphfield.geometry.arrays import BoolArray, FloatArray, IntArray, centred, dots, lengths
from morphfield.geometry.procrustes import similarity_directions
from morphfield.study.canvas import Canvas
from morphfield.study.findings import ALPHA, leading_level
from morphfield.study.levels import Level, forms, placed_objects
from morphfield.study.selection import Selection
from morphfield.study.study import Study
from morphfield.work import Map

MOST_DRAWN_ROWS = 200_000_000
FIRST_COLUMNS = ["level", "object", "place", "effect", "statistic", "p", "p_corrected"]
# These are size itself, by another name.
SIZE_LEVELS = {*SIZE_COLUMNS, "complex"}


Alignments: TypeAlias = list[Realignment | None]
"""For each object; None where least squares stands."""


@dataclass(frozen=True)
class TestedLevels:
    """The tests of some hypotheses at every place of every level."""

    tests: pd.DataFrame  # as tests.csv
    pairs: pd.DataFrame  # as pairwise.csv
    alignments: dict[tuple[str, str], Alignments]  # by test and level, where a change was local

    def in_words(self, canvas: Canvas, test: str) -> str:
        """Returns a sentence if the test's leading map was aligned on its unchanged part, and otherwise nothing."""
        if (test, leading_level(canvas, self.tests[self.tests.test == test])) not in self.alignments:
            return ""
        return "The change is local, so for the map the subjects were aligned on the part that does not change."


def check_permutations(permutations: int, subjects: int) -> None:
    """Raises an InputError if the draws would not fit in memory."""
    most = MOST_DRAWN_ROWS // subjects
    if permutations > most:
        raise InputError(f"`permutations` is {permutations}, and the limit for this study is {most}; use fewer")


def levels_for(hypothesis: Hypothesis, levels: dict[str, Level], rows: IntArray) -> dict[str, Level]:
    """Returns the levels at which to test a hypothesis, with the design's subjects alone.

    They include `spread`: how far each one's shape is from what the design expects.
    """
    design = hypothesis.design
    sized = bool(set(design.variables) & set(SIZE_COLUMNS))
    chosen = {
        name: replace(level, values=hypothesis.fitted_rows(level.values[rows]))
        for name, level in levels.items()
        if not (sized and name in SIZE_LEVELS)
    }
    # Both of a pair have one asymmetry, and one alone has none.
    if "asymmetry" in chosen and not np.abs(hypothesis.model.reduced(chosen["asymmetry"].values[:, 0])).sum() > 1e-9:
        del chosen["asymmetry"]
    if hypothesis.brownian:
        return chosen
    shape = chosen["shape"]
    distances = distances_from_fit(design.columns(design.terms), shape.values[:, 0], design.persons)
    return chosen | {"spread": Level(shape.places.assign(level="spread"), distances[:, None, None])}


def _level_test(model: LinearModel, values: FloatArray, signs: IntArray, edges: IntArray) -> Tested:
    """Returns the bootstrap test of one level, with cluster enhancement if it has `edges`."""
    return bootstrap_test(model, values, signs, partial(tfce, edges) if len(edges) else None)


def tested_levels(
    hypotheses: Sequence[Hypothesis],
    selection: Selection,
    levels: dict[str, Level],
    signs: IntArray,
    enhance: bool,
    map_: Map,
) -> TestedLevels:
    """Returns the tests of every hypothesis at every level.

    `signs` (draws, individuals) serve every hypothesis, so that all are corrected together.
    """
    jobs: dict[tuple[int, str], tuple[Level, tuple[Any, ...]]] = {}
    filled: dict[tuple[int, str], Filled] = {}
    for number, hypothesis in enumerate(hypotheses):
        rows, complete = selection.positions(hypothesis.design), dict(levels)
        for name in selection.study.stored_values.keys() & levels.keys():
            if np.isnan(levels[name].values[rows]).any():
                gapless = Filled.of(hypothesis.model, hypothesis.fitted_rows, levels[name].values[rows, :, 0])
                values = np.zeros_like(levels[name].values)
                values[rows, :, 0] = gapless.values
                filled[number, name], complete[name] = gapless, replace(levels[name], values=values)
        design_signs = signs[:, selection.persons[hypothesis.design.table.index].unique()]
        for name, level in levels_for(hypothesis, complete, rows).items():
            edges = level.edges if enhance else level.edges[:0]
            jobs[number, name] = level, (hypothesis.model, level.values, design_signs, edges)

    def resampled(keys: Sequence[tuple[int, str]]) -> dict[tuple[int, str], Tested]:
        return dict(
            zip(keys, map_("Resampling", _level_test, *zip(*(jobs[key][1] for key in keys), strict=True)), strict=True)
        )

    results = resampled(list(jobs))
    corrected = _corrected_by_level(results)
    realigned = {}
    # Only a map that has found something is aligned again, so that can raise no false alarm.
    for key, (level, (model, values, *rest)) in jobs.items():
        alignments = _resistant_alignments(level, results[key], corrected[key][0] < ALPHA)
        if any(alignments):
            realigned[key] = alignments
            jobs[key] = level, (model, realigned_values(alignments, level, values), *rest)
    if realigned:
        results |= resampled(list(realigned))
        corrected = _corrected_by_level(results)
    results |= {key: gapless.restored(results[key]) for key, gapless in filled.items()}
    tests, pairs = [], []
    for key, (level, _) in jobs.items():
        hypothesis = hypotheses[key[0]]
        places = level.places.assign(test=str(hypothesis.term), place=level.places.place.astype("Int64"))
        tests.append(_table_of_tests(places, results[key], corrected[key], np.array([0])))
        if hypothesis.brownian and key[1] == "shape":
            tests[-1]["statistic"] = ordinary_f(hypothesis.model, level.values[:, 0])
        if count := len(results[key].f) - 1:
            table = _table_of_tests(places, results[key], corrected[key], np.arange(1, count + 1))
            order = np.repeat(np.arange(count), len(places))
            pairs.append(table.assign(contrast=np.array(hypothesis.contrasts)[order]).set_axis(key[0] * 10**6 + order))
    by_pair = pd.concat(pairs).sort_index(kind="stable").reset_index(drop=True) if pairs else pd.DataFrame()
    alignments_by_name = {
        (str(hypotheses[number].term), name): by_object for (number, name), by_object in realigned.items()
    }
    return TestedLevels(pd.concat(tests, ignore_index=True), by_pair, alignments_by_name)


def _corrected_by_level(results: Mapping[tuple[int, str], Tested]) -> dict[tuple[int, str], FloatArray]:
    """Returns the p of each hypothesis and level, corrected over the places and hypotheses of that level."""
    corrected: dict[tuple[int, str], FloatArray] = {}
    for name in {name for _, name in results}:
        keys = [key for key in results if key[1] == name]
        corrected |= dict(zip(keys, corrected_p([results[key] for key in keys]), strict=True))
    return corrected


def _places_of(level: Level) -> list[slice]:
    """Returns each object's slice of a level's places."""
    ends = np.cumsum([0, *(moves.shape[1] for moves in level.moves)])
    return [slice(start, end) for start, end in pairwise(ends)]


def _resistant_alignments(level: Level, tested: Tested, significant: BoolArray) -> Alignments:
    """Returns an alignment for each object whose significant change is local."""
    return [
        resistant_alignment(tested.effects[:, places], tested.errors[:, places], moves, significant[places])
        if significant[places].any()
        else None
        for places, moves in zip(_places_of(level), level.moves, strict=True)
    ]


def realigned_values(alignments: Alignments, level: Level, values: FloatArray) -> FloatArray:
    """Returns a level's values (rows, places, k) under each object's alignment."""
    rows = zip(alignments, _places_of(level), strict=True)
    return np.hstack([alignment(values[:, places]) if alignment else values[:, places] for alignment, places in rows])


def _table_of_tests(places: pd.DataFrame, tested: Tested, corrected: FloatArray, rows: IntArray) -> pd.DataFrame:
    """Returns the table for row 0 of the statistics, or for the rows of the contrasts.

    An effect with no sign has F, and any other has t.
    """
    is_whole = not rows[0]
    signed = tested.effects.shape[2] == 1 and (len(tested.f) == 1 or not is_whole)
    effects = tested.effects[..., 0] if signed else lengths(tested.effects)
    effects = effects.max(axis=0) if is_whole else effects.ravel()
    margins = tested.margins.ravel() if signed else np.nan
    f = tested.f[rows].ravel()
    table = places.iloc[np.tile(np.arange(len(places)), len(rows))].assign(
        effect=effects,
        statistic=np.sign(effects) * np.sqrt(f) if signed else f,
        p=tested.p[rows].ravel(),
        p_corrected=corrected[rows].ravel(),
        low=effects - margins,
        high=effects + margins,
        r_squared=tested.r_squared if is_whole else np.nan,
    )
    return table[[*FIRST_COLUMNS, *table.columns.difference([*FIRST_COLUMNS, "test"], sort=False), "test"]]


def expected_shapes(
    study: Study, hypothesis: Hypothesis, rows: IntArray, level: str | None, alignments: Alignments | None = None
) -> dict[str, FloatArray]:
    """Returns the expected points (points, dim) of each case, by its label.

    With a `level`, their differences along the normals are that level's map, object by object.
    """
    parts = [forms(study)] if level is None else placed_objects(study, level == "displacement")
    cases = hypothesis.cases()
    shapes = hypothesis.expected(np.hstack(parts)[rows].reshape(len(rows), -1), cases.values())
    shapes = shapes.reshape(len(cases), *study.model.mean.shape)
    if alignments:
        shapes = _realigned_shapes(study, shapes, alignments)
    return dict(zip(cases, shapes, strict=True))


def _realigned_shapes(study: Study, shapes: FloatArray, alignments: Alignments) -> FloatArray:
    """Returns the cases (cases, points, dim) moved about their own mean, as the values of their map were."""
    moved, means = [], study.shapes_of(study.model.mean).values()
    for points, mean, alignment in zip(study.by_object(shapes.swapaxes(0, 1)).values(), means, alignments, strict=True):
        points = points.swapaxes(0, 1)
        if alignment:
            moves = similarity_directions(centred(mean.points)).reshape(-1, *mean.points.shape)[: len(alignment.moves)]
            seen = [moves, points - points.mean(axis=0)]
            if len(mean.cells):
                seen = [dots(vectors, mean.vertex_normals)[..., None] for vectors in seen]
            points = points - np.tensordot(replace(alignment, moves=seen[0]).amounts(seen[1]), moves, 1)
        moved.append(points)
    return np.hstack(moved)


def anova_table(hypothesis: Hypothesis, coordinates: FloatArray) -> pd.DataFrame:
    """Returns the Procrustes ANOVA of tangent coordinates: sequential sums of squares, with the tested term last."""
    design, model = hypothesis.design, hypothesis.model
    terms = [*(term for term in design.terms if term != hypothesis.term), hypothesis.term]
    nested_columns = (hypothesis.fitted_rows(design.columns(terms[:count])) for count in range(len(terms) + 1))
    anova = sequential_anova(model, nested_columns, hypothesis.fitted_rows(coordinates))
    return pd.DataFrame(
        {
            "term": [*map(str, terms), "residuals", "total"],
            "df": anova.freedom,
            "sum_of_squares": anova.sums_of_squares,
            "r_squared": anova.r_squared,
            "f": anova.f,
            "test": str(hypothesis.term),
        }
    )


def disparities(hypothesis: Hypothesis, coordinates: FloatArray) -> pd.DataFrame:
    """Returns each tested group's Procrustes variance: the mean squared distance from its mean, and from everyone's."""
    design, names = hypothesis.design, hypothesis.term.columns
    if not all(design.variables[name].levels for name in names):
        return pd.DataFrame()
    groups, labels = pd.factorize(design.table[names].agg(", ".join, axis=1), sort=True)
    from_group, from_all = squared_distances_from_means(coordinates, groups)
    squares = {"procrustes_variance": from_group, "about_grand_mean": from_all}
    table = pd.DataFrame(squares).groupby(groups).mean()
    return table.assign(group=labels, subjects=np.bincount(groups), test=str(hypothesis.term))[
        ["group", "subjects", *squares, "test"]
    ]
