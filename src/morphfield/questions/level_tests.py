"""Testing hypotheses at every level of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from morphfield.analysis.bootstrap import Tested, bootstrap_test, corrected_p
from morphfield.analysis.linear_model import LinearModel, distances_from_fit, person_means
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
    tests: pd.DataFrame  # as tests.csv
    pairs: pd.DataFrame  # as pairwise.csv
    alignments: dict[tuple[str, str], Alignments]  # by test and level, where a change was local

    def in_words(self, canvas: Canvas, test: str) -> str:
        if (test, leading_level(canvas, self.tests[self.tests.test == test])) not in self.alignments:
            return ""
        return "The change is local, so for the map the subjects were aligned on the part that does not change."


def check_permutations(permutations: int, subjects: int) -> None:
    if permutations > (most := MOST_DRAWN_ROWS // subjects):
        raise InputError(f"`permutations` is {permutations}, and the limit for this study is {most}; use fewer")


def levels_for(hypothesis: Hypothesis, levels: dict[str, Level], rows: IntArray) -> dict[str, Level]:
    """With the design's subjects alone, and with `spread`: how far each one's shape is from what the design expects."""
    design, sized = hypothesis.design, bool(set(hypothesis.design.variables) & set(SIZE_COLUMNS))
    own = {
        name: replace(level, values=hypothesis.fitted_rows(level.values[rows]))
        for name, level in levels.items()
        if not (sized and name in SIZE_LEVELS)
    }
    # Both of a pair have one asymmetry, and one alone has none.
    if "asymmetry" in own and not np.abs(hypothesis.model.reduced(own["asymmetry"].values[:, 0])).sum() > 1e-9:
        del own["asymmetry"]
    if hypothesis.brownian:
        return own
    shape = own["shape"]
    distances = distances_from_fit(design.columns(design.terms), shape.values[:, 0], design.persons)
    return own | {"spread": Level(shape.places.assign(level="spread"), distances[:, None, None])}


def _tested(model: LinearModel, values: FloatArray, signs: IntArray, edges: IntArray) -> Tested:
    return bootstrap_test(model, values, signs, partial(tfce, edges) if len(edges) else None)


def tested_levels(
    hypotheses: Sequence[Hypothesis],
    asked: Selection,
    levels: dict[str, Level],
    signs: IntArray,
    enhance: bool,
    map_: Map,
) -> TestedLevels:
    """`signs` (draws, people) serve every hypothesis, so that all are corrected together."""
    jobs: dict[tuple[int, str], tuple[Level, tuple[Any, ...]]] = {}
    for number, hypothesis in enumerate(hypotheses):
        own_signs = signs[:, asked.persons[hypothesis.design.table.index].unique()]
        for name, level in levels_for(hypothesis, levels, asked.positions(hypothesis.design)).items():
            jobs[number, name] = (
                level,
                (hypothesis.model, level.values, own_signs, level.edges[: None if enhance else 0]),
            )

    def resampled(keys: Sequence[tuple[int, str]]) -> dict[tuple[int, str], Tested]:
        return dict(
            zip(keys, map_("Resampling", _tested, *zip(*(jobs[key][1] for key in keys), strict=True)), strict=True)
        )

    found = resampled(list(jobs))
    corrected, realigned = _corrected(found), {}
    # Only a map that has found something is aligned again, so that can raise no false alarm.
    for key, (level, (model, values, *rest)) in jobs.items():
        if any(alignments := _resistant_alignments(level, found[key], corrected[key][0] < ALPHA)):
            realigned[key] = alignments
            jobs[key] = level, (model, _realigned(alignments, level, values), *rest)
    if realigned:
        corrected = _corrected(found := found | resampled(list(realigned)))
    tests, pairs = [], []
    for key, (level, _) in jobs.items():
        hypothesis = hypotheses[key[0]]
        places = level.places.assign(test=str(hypothesis.term), place=level.places.place.astype("Int64"))
        tests.append(_rows(places, found[key], corrected[key], np.array([0])))
        if hypothesis.brownian and key[1] == "shape":
            tests[-1]["statistic"] = _ordinary_f(hypothesis.model, level.values[:, 0])
        if count := len(found[key].f) - 1:
            rows = _rows(places, found[key], corrected[key], np.arange(1, count + 1))
            order = np.repeat(np.arange(count), len(places))
            pairs.append(rows.assign(contrast=np.array(hypothesis.contrasts)[order]).set_axis(key[0] * 10**6 + order))
    by_pair = pd.concat(pairs).sort_index(kind="stable").reset_index(drop=True) if pairs else pd.DataFrame()
    alignments_by_name = {(str(hypotheses[number].term), name): own for (number, name), own in realigned.items()}
    return TestedLevels(pd.concat(tests, ignore_index=True), by_pair, alignments_by_name)


def _corrected(found: Mapping[tuple[int, str], Tested]) -> dict[tuple[int, str], FloatArray]:
    corrected: dict[tuple[int, str], FloatArray] = {}
    for name in {name for _, name in found}:
        keys = [key for key in found if key[1] == name]
        corrected |= dict(zip(keys, corrected_p([found[key] for key in keys]), strict=True))
    return corrected


def _places_of(level: Level) -> list[slice]:
    ends = np.cumsum([0, *(moves.shape[1] for moves in level.moves)])
    return [slice(start, end) for start, end in pairwise(ends)]


def _resistant_alignments(level: Level, tested: Tested, found: BoolArray) -> Alignments:
    return [
        resistant_alignment(tested.effects[:, own], tested.errors[:, own], moves, found[own])
        if found[own].any()
        else None
        for own, moves in zip(_places_of(level), level.moves, strict=True)
    ]


def _realigned(alignments: Alignments, level: Level, values: FloatArray) -> FloatArray:
    rows = zip(alignments, _places_of(level), strict=True)
    return np.hstack([alignment(values[:, own]) if alignment else values[:, own] for alignment, own in rows])


def _rows(places: pd.DataFrame, tested: Tested, corrected: FloatArray, rows: IntArray) -> pd.DataFrame:
    """For row 0 of the statistics, or for those of the contrasts. An effect with no sign has F, and any other has t."""
    is_whole = not rows[0]
    signed = tested.effects.shape[2] == 1 and (len(tested.f) == 1 or not is_whole)
    effects = tested.effects[..., 0] if signed else lengths(tested.effects)
    effects = effects.max(axis=0) if is_whole else effects.ravel()
    margins, f = tested.margins.ravel() if signed else np.nan, tested.f[rows].ravel()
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
    """For each case. With a `level`, their differences along the normals are that level's map, object by object."""
    parts = [forms(study)] if level is None else placed_objects(study, level == "displacement")
    cases = hypothesis.cases()
    shapes = hypothesis.expected(np.hstack(parts)[rows].reshape(len(rows), -1), cases.values())
    shapes = shapes.reshape(len(cases), *study.model.mean.shape)
    if alignments:
        shapes = _realigned_shapes(study, shapes, alignments)
    return dict(zip(cases, shapes, strict=True))


def _realigned_shapes(study: Study, shapes: FloatArray, alignments: Alignments) -> FloatArray:
    """The cases (cases, points, dim) move about their own mean, as the values of their map did."""
    moved, means = [], study.shapes_of(study.model.mean).values()
    for own, mean, alignment in zip(study.by_object(shapes.swapaxes(0, 1)).values(), means, alignments, strict=True):
        own = own.swapaxes(0, 1)
        if alignment:
            moves = similarity_directions(centred(mean.points)).reshape(-1, *mean.points.shape)[: len(alignment.moves)]
            seen = [moves, own - own.mean(axis=0)]
            if len(mean.cells):
                seen = [dots(each, mean.vertex_normals)[..., None] for each in seen]
            own = own - np.tensordot(replace(alignment, moves=seen[0]).amounts(seen[1]), moves, 1)
        moved.append(own)
    return np.hstack(moved)


def _ordinary_f(model: LinearModel, values: FloatArray) -> float:
    residuals = model.null_residuals(values)
    explained = float(((model.tested_basis.T @ residuals) ** 2).sum())
    return explained / model.tested.shape[1] * model.residual_freedom / max((residuals**2).sum() - explained, 1e-300)


def anova_table(hypothesis: Hypothesis, coordinates: FloatArray) -> pd.DataFrame:
    """Procrustes ANOVA of the design's tangent coordinates: sequential sums of squares, with the tested term last."""
    design, model = hypothesis.design, hypothesis.model
    terms = [*(term for term in design.terms if term != hypothesis.term), hypothesis.term]
    values, left, ranks = hypothesis.fitted_rows(coordinates), [], []
    for count in range(len(terms) + 1):
        fitted = replace(model, nuisance=hypothesis.fitted_rows(design.columns(terms[:count])))
        left.append(float((fitted.null_residuals(values) ** 2).sum()))
        ranks.append(fitted.null_basis.shape[1])
    table = pd.DataFrame(
        {
            "term": [*map(str, terms), "residuals", "total"],
            "df": [*np.diff(ranks), model.residual_freedom, model.residual_freedom + ranks[-1] - ranks[0]],
            "sum_of_squares": [*-np.diff(left), left[-1], left[0]],
        }
    )
    means = table.sum_of_squares / table.df.where(table.df > 0)
    return table.assign(
        r_squared=table.sum_of_squares / left[0], f=means[:-2] / means.iloc[-2], test=str(hypothesis.term)
    )


def disparities(hypothesis: Hypothesis, coordinates: FloatArray) -> pd.DataFrame:
    """Each tested group's Procrustes variance: the mean squared distance from its own mean, and from everyone's."""
    design, names = hypothesis.design, hypothesis.term.columns
    if not all(design.variables[name].levels for name in names):
        return pd.DataFrame()
    groups, labels = pd.factorize(design.table[names].agg(", ".join, axis=1), sort=True)
    squares = {
        "procrustes_variance": lengths(coordinates - person_means(coordinates, groups)[groups]) ** 2,
        "about_grand_mean": lengths(coordinates - coordinates.mean(axis=0)) ** 2,
    }
    table = pd.DataFrame(squares).groupby(groups).mean()
    return table.assign(group=labels, subjects=np.bincount(groups), test=str(hypothesis.term))[
        ["group", "subjects", *squares, "test"]
    ]
