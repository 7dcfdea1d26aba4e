"""Testing hypotheses at every level of a study."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from morphfield.analysis.bootstrap import Tested, bootstrap_test, corrected_p
from morphfield.analysis.linear_model import LinearModel, distances_from_fit
from morphfield.analysis.tfce import tfce
from morphfield.covariates.hypothesis import Hypothesis
from morphfield.covariates.variables import SIZE_COLUMNS
from morphfield.geometry.arrays import FloatArray, IntArray, lengths
from morphfield.geometry.similarity import Similarity
from morphfield.pipeline.columns import Asked
from morphfield.study.levels import Level, forms, object_points
from morphfield.study.study import Study
from morphfield.work import Map

FIRST_COLUMNS = ["level", "object", "place", "effect", "statistic", "p", "p_corrected"]
# These are size itself, by another name.
SIZE_LEVELS = {*SIZE_COLUMNS, "complex"}


def levels_for(hypothesis: Hypothesis, levels: dict[str, Level], rows: IntArray) -> dict[str, Level]:
    """With the design's subjects alone, and with `spread`: how far each one's shape is from what the design expects."""
    design, sized = hypothesis.design, bool(set(hypothesis.design.variables) & set(SIZE_COLUMNS))
    own = {
        name: replace(level, values=level.values[rows])
        for name, level in levels.items()
        if not (sized and name in SIZE_LEVELS)
    }
    shape = own["shape"]
    distances = distances_from_fit(design.columns(design.terms), shape.values[:, 0], design.persons)
    return own | {"spread": Level(shape.places.assign(level="spread"), distances[:, None, None])}


def _tested(model: LinearModel, values: FloatArray, signs: IntArray, edges: IntArray) -> Tested:
    return bootstrap_test(model, values, signs, partial(tfce, edges) if len(edges) else None)


def tested_levels(
    hypotheses: Sequence[Hypothesis], asked: Asked, levels: dict[str, Level], signs: IntArray, enhance: bool, map_: Map
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """tests.csv and pairwise.csv. `signs` (draws, people) serve every hypothesis, so that all are corrected
    together.
    """
    jobs = {}
    for number, hypothesis in enumerate(hypotheses):
        own_signs = signs[:, asked.persons[hypothesis.design.table.index].unique()]
        for name, level in levels_for(hypothesis, levels, asked.positions(hypothesis.design)).items():
            jobs[number, name] = (
                level,
                (hypothesis.model, level.values, own_signs, level.edges[: None if enhance else 0]),
            )
    found = dict(
        zip(jobs, map_("Resampling", _tested, *zip(*(job for _, job in jobs.values()), strict=True)), strict=True)
    )
    corrected: dict[tuple[int, str], FloatArray] = {}
    for name in {name for _, name in jobs}:
        keys = [key for key in jobs if key[1] == name]
        corrected |= dict(zip(keys, corrected_p([found[key] for key in keys]), strict=True))
    tests, pairs = [], []
    for key, (level, _) in jobs.items():
        hypothesis = hypotheses[key[0]]
        places = level.places.assign(test=str(hypothesis.term), place=level.places.place.astype("Int64"))
        tests.append(_rows(places, found[key], corrected[key], np.array([0])))
        if count := len(found[key].f) - 1:
            rows = _rows(places, found[key], corrected[key], np.arange(1, count + 1))
            order = np.repeat(np.arange(count), len(places))
            pairs.append(rows.assign(contrast=np.array(hypothesis.contrasts)[order]).set_axis(key[0] * 10**6 + order))
    pairwise = pd.concat(pairs).sort_index(kind="stable").reset_index(drop=True) if pairs else pd.DataFrame()
    return pd.concat(tests, ignore_index=True), pairwise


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


def expected_shapes(study: Study, hypothesis: Hypothesis, rows: IntArray, level: str | None) -> dict[str, FloatArray]:
    """For each case. With a `level`, their differences along the normals are that level's map, object by object."""
    if level is None:
        parts = [forms(study)]
    else:
        places = map(
            Similarity.between,
            (o.model.mean for o in study.objects.values()),
            study.by_object(study.model.mean).values(),
        )
        parts = [
            place(points) for place, points in zip(places, object_points(study, level == "displacement"), strict=True)
        ]
    cases = hypothesis.cases()
    shapes = hypothesis.expected(np.hstack(parts)[rows].reshape(len(rows), -1), cases.values())
    return dict(zip(cases, shapes.reshape(len(cases), *study.model.mean.shape), strict=True))
